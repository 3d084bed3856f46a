#include "tools/ops/moe/operands.h"

#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "runtime/core/status.h"
#include "tools/harness/pieces.h"
#include "tools/ops/gemm/weights.h"

enum {
  GUARD = 16 << 10,           // bytes before and after the weights
  POISONED_WEIGHTS = 64 << 20 // up to this many bytes of a matrix, every unused expert is poisoned
};
enum { NAN_BYTE = 0xff, FNUZ_NAN_BYTE = 0x80, HUGE_BYTE = 0x7a };

_Static_assert(SLOT_W2 + 1 <= DEVICE_SLOTS, "each operand has its own device memory");

static int poison_for(ts_type type, int run) {
  if (run > 0) return HUGE_BYTE;
  return ts_is_fnuz(type) ? FNUZ_NAN_BYTE : NAN_BYTE;
}

static void *room_for(const operand *item) {
  return allocate_zeroed(operand_packed_size(item) + 1, 1);
}

// ---- Describing the operands

static operand *describe(moe_device *d, moe_slot slot, const char *name, ts_type type, int64_t rows,
                         int64_t columns, int64_t ld) {
  d->operands[slot] = (operand){.name = name,
                                .type = type,
                                .batches = 1,
                                .rows = rows,
                                .columns = columns,
                                .row_stride = ld,
                                .offset = d->in->call->offset};
  return &d->operands[slot];
}

static operand *describe_words(moe_device *d, moe_slot slot, const char *name, int64_t count) {
  return describe(d, slot, name, TS_I32, 1, count, count);
}

static void copy_values(operand *item, const void *values) {
  item->values = memcpy(room_for(item), values, operand_packed_size(item));
}

static void describe_routing(moe_device *d) {
  const routes *r = &d->in->routing;
  const ts_moe_problem *p = &d->in->problem;
  copy_values(describe_words(d, SLOT_IDS, "ids", p->tokens * p->topk), r->ids);
  copy_values(describe_words(d, SLOT_IDS_WEIGHTS, "ids_weights", p->tokens * p->topk), r->weights);
  if (r->map) copy_values(describe_words(d, SLOT_MAP, "expert_map", p->global_experts), r->map);
  if (d->in->call->scope == MOE_LAYER) return;
  const int64_t size = d->in->call->args.sorted.block_size, rows = ts_moe_most_rows(p, size);
  describe_words(d, SLOT_TOKEN_IDS, "sorted.token_ids", rows)->written = true;
  describe_words(d, SLOT_SORTED_WEIGHTS, "sorted.weights", rows)->written = true;
  describe_words(d, SLOT_EXPERT_IDS, "sorted.expert_ids", rows / size)->written = true;
  describe_words(d, SLOT_NUM_VALID, "sorted.num_valid", 1)->written = true;
  describe_words(d, SLOT_FIRST_BLOCKS, "sorted.first_blocks", p->experts + 1)->written = true;
}

static void describe_input(moe_device *d, ts_moe_part product) {
  const ts_moe_problem *p = &d->in->problem;
  const ts_moe_args args = plan_moe_args(d->in->call, product);
  const ts_scale_shape shape = ts_moe_input_scales(p, product);
  const ts_type type = p->quantised_input ? p->dtype : p->x_type;
  const bool down = product == TS_MOE_DOWN;
  operand *input = down ? describe(d, SLOT_DOWN_INPUT, "intermediate", type, shape.rows,
                                   ts_elements_for(type, p->inter), args.intermediate.ld)
                        : describe(d, SLOT_X, "x", type, shape.rows,
                                   ts_elements_for(type, p->hidden), args.x.ld);
  input->values = room_for(input);
  if (!p->quantised_input) return;
  operand *scales = describe(d, down ? SLOT_DOWN_SCALES : SLOT_X_SCALES, "input_scale", shape.type,
                             shape.rows, shape.k_blocks, args.input_scale.row_stride);
  scales->values = room_for(scales);
}

static void set_input(const moe_device *d, const operand *input, operand *scales,
                      const void *values, int64_t columns) {
  const ts_moe_problem *p = &d->in->problem;
  if (!p->quantised_input) {
    memcpy(input->values, values, operand_packed_size(input));
    return;
  }
  float *floats = allocate_zeroed((size_t)(scales->rows * scales->columns) + 1, sizeof *floats);
  quantise_rows(moe_quantiser(p), p->x_type, values, input->rows, columns, input->values, floats,
                false);
  operand_set_floats(scales, floats);
  free(floats);
}

void moe_set_down_input(moe_device *d, const void *intermediate) {
  const operand *input = &d->operands[SLOT_DOWN_INPUT];
  const size_t row_bytes =
      (size_t)d->in->problem.inter * (size_t)ts_type_bytes(d->in->problem.x_type);
  char *rows = allocate_zeroed((size_t)input->rows * row_bytes + 1, 1);
  memcpy(rows, intermediate, (size_t)input->rows * row_bytes);
  for (int64_t row = 0; row < input->rows; ++row)
    if (d->in->routing.local[row] < 0) memset(rows + (size_t)row * row_bytes, NAN_BYTE, row_bytes);
  set_input(d, input, &d->operands[SLOT_DOWN_SCALES], rows, d->in->problem.inter);
  free(rows);
}

static const ts_expert_weights *layout_of(const moe_device *d, const expert_bank *bank) {
  return bank->product == TS_MOE_DOWN ? &d->in->call->args.w2 : &d->in->call->args.w1;
}

static void describe_scales_and_bias(moe_device *d, const expert_bank *bank) {
  const ts_moe_problem *p = &d->in->problem;
  const ts_expert_weights *at = layout_of(d, bank);
  const bool down = bank->product == TS_MOE_DOWN;
  if (bank->bias)
    copy_values(describe(d, down ? SLOT_BIAS2 : SLOT_BIAS1, down ? "w2.bias" : "w1.bias", p->x_type,
                         p->experts, ts_moe_weight_rows(p, bank->product), at->bias_stride),
                bank->bias);
  if (!bank->scales) return;
  const ts_scale_shape shape = ts_moe_weight_scales(p, bank->product);
  operand *scales =
      describe(d, down ? SLOT_W2_SCALES : SLOT_W1_SCALES, down ? "w2.scale" : "w1.scale",
               shape.type, shape.rows, shape.k_blocks, at->scale.row_stride);
  scales->batches = p->experts;
  scales->batch_stride = at->scale.batch_stride;
  operand_set_floats(scales, bank->scales);
}

static void describe_products(moe_device *d) {
  const ts_moe_problem *p = &d->in->problem;
  const ts_moe_args *args = &d->in->call->args;
  describe_input(d, TS_MOE_GATE_UP);
  set_input(d, &d->operands[SLOT_X], &d->operands[SLOT_X_SCALES], d->in->x, p->hidden);
  describe_scales_and_bias(d, &d->in->w1);
  describe_scales_and_bias(d, &d->in->w2);
  describe(d, SLOT_OUTPUT, "output", p->out, p->tokens, p->hidden, args->output.ld)->written = true;
  if (d->in->call->scope == MOE_LAYER) return;
  describe_input(d, TS_MOE_DOWN);
  describe(d, SLOT_INTERMEDIATE, "intermediate", p->x_type, p->tokens * p->topk, p->inter,
           args->intermediate.ld)
      ->written = true;
}

// ---- The weights

typedef struct extent {
  size_t lead, matrix, stride; // bytes: before the first expert, of one, and to the next
} extent;

static extent extent_of(const moe_device *d, const expert_bank *bank) {
  const size_t bytes = (size_t)ts_type_bytes(d->in->problem.dtype);
  const ts_gemm_operand *b = &problem_gemm_call(bank->flatmm.items[0])->checked.b;
  return (extent){GUARD + (size_t)d->in->call->offset * bytes,
                  (size_t)(b->rows * b->columns) * bytes,
                  (size_t)layout_of(d, bank)->expert_stride * bytes};
}

static bool place_weights(moe_device *d, const expert_bank *bank, moe_slot slot, char **first,
                          failure *why) {
  const extent at = extent_of(d, bank);
  const size_t experts = (size_t)d->in->problem.experts;
  char *memory;
  if (!device_device_memory(d->dev, (int)slot, at.lead + experts * at.stride + GUARD,
                            (void **)&memory, why))
    return false;
  *first = memory + at.lead;
  const ts_sim_region region = {.name = slot == SLOT_W1 ? "w1" : "w2",
                                .base = *first,
                                .row_bytes = at.matrix,
                                .rows = experts,
                                .row_stride = at.stride,
                                .batches = 1,
                                .read_only = true};
  return !d->dev->simulated || d->dev->simulator.declare_region(&region) ||
         fail_with(why, EXIT_CHECK_FAILED, "%s", d->dev->simulator.fault());
}

static bool copy_in(const moe_device *d, char *to, const void *from, size_t bytes, failure *why) {
  return ts_copy_to_device(d->dev->context, to, from, bytes) == TS_OK ||
         fail_with(why, EXIT_CHECK_FAILED, "copying the weights: %s", ts_last_error());
}

static bool upload_expert(const moe_device *d, trial *t, char *to, extent at, const char *poison,
                          failure *why) {
  if (!t) return copy_in(d, to, poison, at.stride, why);
  const bool copied = weights_pack(t, (unsigned char)*poison, why) &&
                      copy_in(d, to, t->operands[B].values, at.matrix, why) &&
                      copy_in(d, to + at.matrix, poison, at.stride - at.matrix, why);
  free(t->operands[B].values);
  t->operands[B].values = NULL;
  return copied;
}

// Of large weights, only the unused experts that a wrong index finds first are poisoned.
static bool upload_weights(const moe_device *d, const expert_bank *bank, char *first, int run,
                           failure *why) {
  const int64_t experts = d->in->problem.experts;
  const extent at = extent_of(d, bank);
  const size_t all = (size_t)experts * at.stride;
  char *poison = allocated(malloc(at.lead + at.stride));
  memset(poison, poison_for(d->in->problem.dtype, run), at.lead + at.stride);
  bool copied = copy_in(d, first - at.lead, poison, at.lead, why) &&
                copy_in(d, first + all, poison, GUARD, why);
  for (int64_t e = 0; copied && at.matrix && e < experts; ++e)
    if (all <= POISONED_WEIGHTS || !e || bank->experts[e - 1] || bank->experts[e] ||
        bank->experts[e + 1])
      copied = upload_expert(d, bank->experts[e], first + (size_t)e * at.stride, at, poison, why);
  free(poison);
  return copied;
}

// ---- Placing and calling

bool moe_device_place(moe_device *d, size_t workspace_size, failure *why) {
  const bool multiplies = d->in->call->scope != MOE_SORT_ONLY;
  describe_routing(d);
  if (multiplies) describe_products(d);
  if (workspace_size) {
    const int64_t size = (int64_t)workspace_size;
    describe(d, SLOT_WORKSPACE, "the workspace", TS_I8, 1, size, size)->written = true;
    d->operands[SLOT_WORKSPACE].offset = 0;
  }
  for (int slot = 0; slot < MOE_OPERANDS; ++slot) {
    operand *item = &d->operands[slot];
    if (item->written && slot != SLOT_WORKSPACE) d->results[slot] = room_for(item);
    if (item->name && !operand_place(item, d->dev, slot, why)) return false;
  }
  return !multiplies || (place_weights(d, &d->in->w1, SLOT_W1, &d->w1, why) &&
                         place_weights(d, &d->in->w2, SLOT_W2, &d->w2, why));
}

void moe_device_free(moe_device *d) {
  for (int slot = 0; slot < MOE_OPERANDS; ++slot) {
    operand_free(&d->operands[slot]);
    free(d->results[slot]);
  }
}

static ts_sorted_tokens sorted_at(const moe_device *d, void *const *arrays, bool first_blocks) {
  return (ts_sorted_tokens){d->in->call->args.sorted.block_size,
                            arrays[SLOT_TOKEN_IDS],
                            arrays[SLOT_SORTED_WEIGHTS],
                            arrays[SLOT_EXPERT_IDS],
                            arrays[SLOT_NUM_VALID],
                            first_blocks ? arrays[SLOT_FIRST_BLOCKS] : NULL};
}

ts_sorted_tokens moe_sorted_results(const moe_device *d, int run) {
  return sorted_at(d, d->results, run == 0);
}

ts_sorted_tokens moe_sorted_inputs(moe_device *d, int run) {
  void *arrays[MOE_OPERANDS] = {0};
  for (int slot = SLOT_TOKEN_IDS; slot <= SLOT_FIRST_BLOCKS; ++slot) {
    operand *item = &d->operands[slot];
    if (!item->values) item->values = room_for(item);
    arrays[slot] = memset(item->values, poison_for(item->type, run), operand_packed_size(item));
  }
  return sorted_at(d, arrays, true);
}

static bool takes(ts_moe_part part, int slot) {
  if (slot <= SLOT_MAP) return ts_moe_includes(part, TS_MOE_SORT);
  if (slot <= SLOT_FIRST_BLOCKS || slot == SLOT_WORKSPACE) return true;
  return ts_moe_includes(part, slot <= SLOT_INTERMEDIATE ? TS_MOE_GATE_UP : TS_MOE_DOWN);
}

// The sorted arrays are the results of one part, and inputs of the others.
static operand as_taken(const moe_device *d, ts_moe_part part, int slot) {
  operand item = takes(part, slot) ? d->operands[slot] : (operand){0};
  if (slot >= SLOT_TOKEN_IDS && slot <= SLOT_FIRST_BLOCKS) item.written = part == TS_MOE_SORT;
  if (item.written) item.values = NULL;
  return item;
}

static ts_moe_args device_args(const moe_device *d, ts_moe_part part, int run) {
  void *at[MOE_OPERANDS] = {0};
  for (int slot = 0; slot < MOE_OPERANDS; ++slot)
    if (d->operands[slot].name && takes(part, slot)) at[slot] = operand_data(&d->operands[slot]);
  const bool down = part == TS_MOE_DOWN;
  ts_moe_args args = plan_moe_args(d->in->call, part);
  args.ids = at[SLOT_IDS];
  args.ids_weights = at[SLOT_IDS_WEIGHTS];
  args.expert_map = at[SLOT_MAP];
  args.sorted = sorted_at(d, at, run == 0);
  args.x.data = at[SLOT_X];
  args.input_scale.data = at[down ? SLOT_DOWN_SCALES : SLOT_X_SCALES];
  args.w1.data = ts_moe_includes(part, TS_MOE_GATE_UP) ? d->w1 : NULL;
  args.w1.scale.data = at[SLOT_W1_SCALES];
  args.w1.bias = at[SLOT_BIAS1];
  args.intermediate.data = at[down ? SLOT_DOWN_INPUT : SLOT_INTERMEDIATE];
  args.w2.data = ts_moe_includes(part, TS_MOE_DOWN) ? d->w2 : NULL;
  args.w2.scale.data = at[SLOT_W2_SCALES];
  args.w2.bias = at[SLOT_BIAS2];
  args.output.data = at[SLOT_OUTPUT];
  args.instance = d->instance;
  args.workspace = at[SLOT_WORKSPACE];
  args.workspace_size = (size_t)d->operands[SLOT_WORKSPACE].columns;
  return args;
}

static ts_status enqueue(ts_context *context, const void *args) {
  return ts_moe(context, args, NULL);
}

// Each token has a row of x, of its scales, of the routing and of the output.
static ts_status enqueue_in_pieces(ts_context *context, const void *call) {
  const moe_device *d = call;
  const ts_moe_problem *p = &d->in->problem;
  const ts_moe_args whole = device_args(d, TS_MOE_LAYER, 1);
  const ts_scale_shape scales = ts_moe_input_scales(p, TS_MOE_GATE_UP);
  for (int i = 0; i < PIECES; ++i) {
    const int64_t first = piece_start(i, p->tokens);
    ts_moe_args piece = whole;
    piece.tokens = piece_start(i + 1, p->tokens) - first;
    if (!piece.tokens) continue;
    piece.ids += first * p->topk, piece.ids_weights += first * p->topk;
    piece.x.data = further(whole.x.data, first * p->x.ld, p->x.element_bytes);
    piece.output.data = further(whole.output.data, first * p->output.ld, p->output.element_bytes);
    piece.input_scale = later_scales(whole.input_scale, scales, first);
    TS_TRY(launch_piece(context, &ts_moe_operator, &whole, &piece));
  }
  return TS_OK;
}

bool moe_runs_in_pieces(const moe_device *d, int run) {
  return run > 0 && d->in->problem.invariant && d->in->call->scope == MOE_LAYER;
}

bool moe_device_call(moe_device *d, ts_moe_part part, int run, failure *why) {
  if (ts_moe_includes(part, TS_MOE_GATE_UP) && !upload_weights(d, &d->in->w1, d->w1, run, why))
    return false;
  if (ts_moe_includes(part, TS_MOE_DOWN) && !upload_weights(d, &d->in->w2, d->w2, run, why))
    return false;
  for (int slot = 0; slot < MOE_OPERANDS; ++slot) {
    const operand item = as_taken(d, part, slot);
    if (item.name && !operand_upload(&item, d->dev, poison_for(item.type, run), why)) return false;
  }
  const ts_moe_args args = device_args(d, part, run);
  if (!(moe_runs_in_pieces(d, run) ? device_launch(d->dev, enqueue_in_pieces, d, d->what, why)
                                   : device_launch(d->dev, enqueue, &args, d->what, why)))
    return false;
  for (int slot = 0; slot < MOE_OPERANDS; ++slot) {
    const operand item = as_taken(d, part, slot);
    if (item.name && !operand_download(&item, d->dev, poison_for(item.type, run),
                                       item.written ? d->results[slot] : NULL, why))
      return false;
  }
  return true;
}
