#include "tools/ops/rope/operands.h"

#include "gen/base/memory.h"
#include "tools/harness/numbers.h"

#define TENSOR(name, member) [TS_ROPE_##name] = {#member, offsetof(ts_rope_args, member)}

static const struct {
  const char *name;
  size_t offset;
} tensors[TS_ROPE_TENSORS] = {
    TENSOR(Q, q),
    TENSOR(K, k),
    TENSOR(V, v),
    TENSOR(Q_OUT, q_out),
    TENSOR(K_OUT, k_out),
    TENSOR(K_CACHE, k_cache),
    TENSOR(V_CACHE, v_cache),
    TENSOR(Q_WEIGHT, q_weight),
    TENSOR(K_WEIGHT, k_weight),
    TENSOR(COS_SIN, cos_sin),
    TENSOR(POSITIONS, positions),
    TENSOR(SLOTS, slots),
    TENSOR(K_SCALE, k_scale),
    TENSOR(V_SCALE, v_scale),
};

ts_status rope_plan_on(const rope_plan *plan, const ts_target *target, rope_plan *own) {
  *own = *plan;
  TS_TRY(rope_syntax.on_target(plan, target, &own->checked));
  own->args.kv_type = (ts_type)own->checked.kv_type;
  return TS_OK;
}

void **rope_pointer(ts_rope_args *args, int tensor) {
  return (void **)((char *)args + tensors[tensor].offset);
}

static int overwritten(const rope_plan *plan, int tensor) {
  if (!plan->line.in_place) return tensor;
  return tensor == TS_ROPE_Q_OUT ? TS_ROPE_Q : tensor == TS_ROPE_K_OUT ? TS_ROPE_K : tensor;
}

int rope_home(const rope_plan *plan, int tensor) {
  tensor = overwritten(plan, tensor);
  return plan->line.qkv == TS_ROPE_LINE_QKV_FUSED && tensor <= TS_ROPE_V ? TS_ROPE_Q : tensor;
}

int64_t rope_first_column(const rope_plan *plan, int tensor) {
  const ts_rope_args *a = &plan->args;
  tensor = overwritten(plan, tensor);
  if (rope_home(plan, tensor) == tensor) return 0;
  return (a->heads + (tensor == TS_ROPE_V ? a->kv_heads : 0)) * a->dim;
}

void rope_point_into_homes(const rope_plan *plan, ts_rope_args *args) {
  for (int tensor = 0; tensor < TS_ROPE_TENSORS; ++tensor)
    if (*rope_pointer(args, tensor))
      *rope_pointer(args, tensor) = (uint16_t *)*rope_pointer(args, rope_home(plan, tensor)) +
                                    rope_first_column(plan, tensor);
}

static operand heads_operand(const rope_plan *plan, int tensor) {
  const ts_rope_args *a = &plan->args;
  const ts_input *given = (const ts_input *)((const char *)a + tensors[tensor].offset);
  const bool is_output = tensor >= TS_ROPE_Q_OUT;
  operand item = {.type = a->dtype,
                  .batches = a->tokens,
                  .rows = tensor == TS_ROPE_Q || tensor == TS_ROPE_Q_OUT ? a->heads : a->kv_heads,
                  .columns = tensor == TS_ROPE_V ? a->v_dim : a->dim,
                  .batch_stride = given->batch_stride,
                  .row_stride = given->ld,
                  .offset = plan->line.offset,
                  .written = is_output || (plan->line.in_place && tensor != TS_ROPE_V)};
  if (is_output || plan->line.qkv != TS_ROPE_LINE_QKV_FUSED) return item;
  item.rows = 1, item.row_stride = given->batch_stride;
  item.columns = (a->heads + a->kv_heads) * a->dim + a->kv_heads * a->v_dim;
  return item;
}

static operand cache_operand(const rope_plan *plan, ts_attention_output cache, int64_t dim) {
  const ts_rope_args *a = &plan->args;
  const int64_t columns = a->kv_layout ? dim * a->page : dim;
  return (operand){.type = a->kv_type,
                   .batches = a->pages,
                   .rows = a->kv_heads * (a->kv_layout ? 1 : a->page),
                   .columns = columns,
                   .batch_stride = cache.batch_stride,
                   .row_stride = columns + plan->line.gap,
                   .offset = plan->line.offset,
                   .written = true};
}

static operand matrix(ts_type type, int64_t rows, int64_t columns, int64_t ld) {
  return (operand){.type = type, .batches = 1, .rows = rows, .columns = columns, .row_stride = ld};
}

static operand shape_of(const rope_plan *plan, int tensor) {
  const ts_rope_args *a = &plan->args;
  switch (tensor) {
  case TS_ROPE_K_CACHE:
    return cache_operand(plan, a->k_cache, a->dim);
  case TS_ROPE_V_CACHE:
    return cache_operand(plan, a->v_cache, a->v_dim);
  case TS_ROPE_Q_WEIGHT:
  case TS_ROPE_K_WEIGHT:
    return matrix(a->dtype, 1, a->dim, a->dim);
  case TS_ROPE_COS_SIN:
    return matrix(a->table_type, a->table_rows, a->rotary, a->cos_sin.ld);
  case TS_ROPE_POSITIONS:
    return matrix(a->position_type, 1, a->tokens, a->tokens);
  case TS_ROPE_SLOTS:
    return matrix(a->slot_type, 1, a->tokens, a->tokens);
  case TS_ROPE_K_SCALE:
  case TS_ROPE_V_SCALE:
    return matrix(TS_F32, 1, a->scale_count, a->scale_count);
  default:
    return heads_operand(plan, tensor);
  }
}

operand rope_operand(const rope_plan *plan, int tensor) {
  if (!*rope_pointer((ts_rope_args *)&plan->args, tensor) || rope_home(plan, tensor) != tensor)
    return (operand){0};
  operand item = shape_of(plan, tensor);
  const bool is_fused = tensor == TS_ROPE_Q && plan->line.qkv == TS_ROPE_LINE_QKV_FUSED;
  item.name = is_fused ? "qkv" : tensors[tensor].name;
  return item;
}

int64_t rope_index(const operand *item, int64_t token) {
  if (!item->name) return token;
  return item->type == TS_I64 ? ((int64_t *)item->values)[token] : ((int32_t *)item->values)[token];
}

void rope_set_index(ts_type type, void *elements, int64_t token, int64_t index) {
  if (type == TS_I64)
    ((int64_t *)elements)[token] = index;
  else
    ((int32_t *)elements)[token] = (int32_t)index;
}

int64_t *rope_shuffled(int64_t count, uint64_t seed) {
  int64_t *numbers = allocate_zeroed((size_t)count + 1, sizeof *numbers);
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t other = mix_bits(seed, (uint64_t)i) % (uint64_t)(i + 1);
    numbers[i] = numbers[other];
    numbers[other] = i;
  }
  return numbers;
}
