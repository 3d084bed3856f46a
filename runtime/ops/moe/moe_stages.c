#include "moe_stages.h"

#include "moe_check.h"
#include "names.h"

// Up to this many entries, every sorting block counts them all, which saves a launch.
enum { FEW_ENTRIES = 8192, MOST_SEGMENTS = 128, REGION_ALIGNMENT = 256 };
enum { FEW_TOKENS = 8, SORTING_BYTES = 6 << 20 };

static int64_t round_up(int64_t value, int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

static ts_gemm_operand in_workspace(int64_t rows, int64_t columns, ts_type type) {
  const int32_t bytes = ts_type_bytes(type);
  columns = ts_elements_for(type, columns);
  return (ts_gemm_operand){.rows = rows,
                           .columns = columns,
                           .ld = round_up(columns, TS_CHUNK_BYTES),
                           .element_bytes = bytes,
                           .alignment = TS_CHUNK_BYTES};
}

// Unsorted, an expert's weights are read once for each of its tokens. Sorting takes as long as
// reading a few megabytes.
static bool is_not_worth_sorting(const ts_moe_problem *layer) {
  const int64_t entries = layer->tokens * layer->topk;
  if (layer->tokens == 1) return true;
  if (!entries || layer->tokens > FEW_TOKENS || entries > least(layer->experts, TS_MOST_UNSORTED))
    return false;
  const double experts = larger((double)layer->global_experts, (double)layer->experts);
  const double repeats = (double)(entries * (entries - layer->topk)) / (2 * experts);
  return repeats * ((double)layer->packed1.bytes + (double)layer->packed2.bytes) < SORTING_BYTES;
}

static void plan_sorting(ts_moe_stages *stages) {
  const int64_t entries = stages->layer->tokens * stages->layer->topk;
  const int64_t chunks = entries ? divide_up(entries, TS_HELPER_THREADS) : 1;
  const int64_t per_segment = divide_up(chunks, MOST_SEGMENTS);
  stages->segments = divide_up(chunks, per_segment);
  stages->segment_size = per_segment * TS_HELPER_THREADS;
  stages->tallies = entries > FEW_ENTRIES;
}

static void finish_product(const ts_moe_stages *stages, ts_gemm_problem *product) {
  const int64_t entries = stages->layer->tokens * stages->layer->topk;
  if (stages->permutes) {
    product->k = round_up(product->k, TS_PACKED_K_MULTIPLE);
    product->a = in_workspace(entries, product->k, product->dtype);
  }
  ts_count_k_in_elements(product);
}

static void plan_products(ts_moe_stages *stages, const ts_moe_row *row) {
  const ts_moe_problem *layer = stages->layer;
  const int64_t entries = layer->tokens * layer->topk;
  const bool whole = layer->part == TS_MOE_LAYER;
  // Scaled 8-bit values have f32's range, which f16 would cut short.
  stages->intermediate_type =
      whole && layer->x_type == TS_F16 && ts_moe_is_quantised(layer) ? TS_F32 : layer->x_type;
  const int64_t x_rows = stages->presorts_x ? stages->rows : layer->tokens;
  const int64_t inter_rows = stages->presorts_intermediate ? stages->rows : entries;
  const ts_gemm_operand intermediate =
      whole ? in_workspace(inter_rows, layer->inter, stages->intermediate_type)
            : layer->intermediate;
  ts_gemm_problem *first = &stages->gate_up_problem, *second = &stages->down_problem;
  *first = (ts_gemm_problem){.m = stages->rows,
                             .batch = 1,
                             .dtype = layer->dtype,
                             .scale = layer->scale,
                             .weights = layer->weights,
                             .zeros = layer->zeros,
                             .act_order = layer->act_order};
  *second = *first;

  first->n = second->k = layer->inter;
  first->k = second->n = layer->hidden;
  first->split_k = stages->fused ? 1 : layer->split_k;
  first->a = copies_x(stages) ? in_workspace(x_rows, layer->hidden, layer->dtype) : layer->x;
  first->b = layer->w1;
  first->e = intermediate;
  first->out = stages->intermediate_type;
  first->packed = layer->packed1;
  first->group_shift = layer->group_shift1;
  first->scales_apart = layer->scales_apart1;
  first->gate = layer->gated ? layer->act : (ts_gate){0};

  const int64_t k_tiles =
      layer->inter ? divide_up(ts_elements_for(layer->dtype, layer->inter), row->down.tile_k) : 1;
  const int64_t wanted = stages->fused ? k_tiles : layer->split_k ? layer->split_k : 1;
  stages->down_slices = divide_up(k_tiles, divide_up(k_tiles, wanted));
  second->split_k = stages->down_slices;
  second->a = layer->dtype != layer->x_type && (stages->quantises_intermediate || stages->fused)
                  ? in_workspace(inter_rows, layer->inter, layer->dtype)
                  : intermediate;
  second->b = layer->w2;
  second->e = layer->output;
  second->reduce = layer->reduce;
  second->packed = layer->packed2;
  second->group_shift = layer->group_shift2;
  second->scales_apart = layer->scales_apart2;
  stages->permutes = ts_must_permute(&row->gate_up, layer->part == TS_MOE_DOWN ? second : first);
  finish_product(stages, first);
  finish_product(stages, second);
  stages->atomic = stages->runs_down && layer->reduce == TS_REDUCE_ATOMIC;
  // Only a slot's whole term may be rounded before it is added, and only to a type of f32's range.
  const bool partial =
      (stages->fused && !row->gate_up.quantises) || stages->down_slices > 1 || stages->atomic;
  second->out = stages->term_type = partial || layer->out == TS_F16 ? TS_F32 : layer->out;
  stages->term_rows = !stages->atomic        ? (double)entries * (double)stages->down_slices
                      : layer->out == TS_F32 ? 0
                                             : (double)layer->tokens;
}

void ts_moe_plan_stages(const ts_instance *instance, const ts_moe_problem *layer,
                        ts_moe_stages *stages) {
  const ts_moe_row *row = &instance->row.moe;
  const bool whole = layer->part == TS_MOE_LAYER, scaled = ts_moe_is_quantised(layer);
  stages->layer = layer;
  stages->fused = whole && strcmp(row->form, "fused") == 0;
  stages->presorts_x = whole && row->gate_up.box_a;
  stages->presorts_intermediate = whole && row->down.box_a;
  stages->unsorted = whole && (!stages->fused || row->gate_up.quantises) && !row->down.box_a &&
                     row->gate_up.cluster_m == 1 && is_not_worth_sorting(layer);
  stages->sorts = (whole && !stages->unsorted) || layer->part == TS_MOE_SORT;
  stages->runs_gate_up = whole || layer->part == TS_MOE_GATE_UP;
  stages->runs_down = whole || layer->part == TS_MOE_DOWN;
  stages->quantises_x = scaled && stages->runs_gate_up && !layer->quantised_input;
  stages->quantises_intermediate =
      scaled && stages->runs_down && !stages->fused && (whole || !layer->quantised_input);
  stages->block_size = whole ? block_rows(&row->gate_up) : layer->block_size;
  stages->rows = stages->unsorted ? layer->tokens * layer->topk * stages->block_size
                                  : ts_moe_most_rows(layer, stages->block_size);
  stages->atomic = stages->permutes = false;
  plan_sorting(stages);
  if (layer->part == TS_MOE_SORT) return;
  plan_products(stages, row);
  stages->gate_up = (ts_product){&row->gate_up,
                                 &stages->gate_up_problem,
                                 instance->threads,
                                 instance->dynamic_lds,
                                 instance->blocks_per_cu,
                                 layer->experts,
                                 true};
  stages->down = (ts_product){&row->down,
                              &stages->down_problem,
                              row->down_threads,
                              row->down_dynamic_lds,
                              row->down_blocks_per_cu,
                              layer->experts,
                              true};
}

ts_scale_shape ts_moe_widened_scales(const ts_moe_problem *layer, int index) {
  const ts_moe_part first = layer->part == TS_MOE_DOWN ? TS_MOE_DOWN : TS_MOE_GATE_UP;
  if (index == 2)
    return layer->quantised_input ? ts_moe_input_scales(layer, first) : (ts_scale_shape){0};
  const ts_moe_part product = index ? TS_MOE_DOWN : TS_MOE_GATE_UP;
  return ts_moe_includes(layer->part, product) ? ts_moe_weight_scales(layer, product)
                                               : (ts_scale_shape){0};
}

// In doubles, since a forced split can make the sizes absurd.
static int64_t reserve(ts_moe_workspace *map, bool needed, double bytes) {
  const int64_t offset = map->size;
  if (needed)
    map->size += round_up(bytes < 0x1p56 ? (int64_t)bytes : INT64_C(1) << 56, REGION_ALIGNMENT);
  return offset;
}

ts_moe_workspace ts_moe_map_workspace(const ts_moe_stages *stages, int64_t gate_up_slices) {
  const ts_moe_problem *layer = stages->layer;
  const bool whole = layer->part == TS_MOE_LAYER;
  const double rows = (double)stages->rows, experts = (double)layer->experts;
  ts_moe_workspace map = {0};
  map.token_ids = reserve(&map, whole, 4 * rows);
  map.weights = reserve(&map, whole, 4 * rows);
  map.expert_ids = reserve(&map, whole, 4 * rows / (double)stages->block_size);
  map.first_blocks = reserve(&map, whole, 4 * (experts + 1));
  map.num_valid = reserve(&map, whole, 4);
  map.tallies =
      reserve(&map, stages->sorts && stages->tallies, 4 * (double)stages->segments * experts);
  if (layer->part == TS_MOE_SORT) return map;
  const double entries = (double)(layer->tokens * layer->topk);
  map.expert_rows = reserve(&map, whole && stages->gate_up.row->least_height, 4 * experts);
  map.pair_rows = reserve(&map, stages->presorts_intermediate, 4 * entries);

  const ts_gemm_operand *x = &stages->gate_up_problem.a, *inter = &stages->down_problem.a;
  const ts_gemm_operand *activated = &stages->gate_up_problem.e;
  const double x_rows =
      copies_x(stages) || (stages->permutes && stages->runs_gate_up) ? (double)x->rows : 0;
  const double inter_rows =
      stages->quantises_intermediate || (stages->permutes && stages->runs_down)
          ? (double)inter->rows
          : 0;
  map.quantised = reserve(&map, true,
                          larger(x_rows * (double)(x->ld * x->element_bytes),
                                 inter_rows * (double)(inter->ld * inter->element_bytes)));
  map.scales = reserve(&map, ts_moe_is_quantised(layer),
                       (ts_is_mx(layer->dtype) ? 1 : 4) *
                           larger(x_rows * (double)scales_in_row(layer, layer->hidden),
                                  inter_rows * (double)scales_in_row(layer, layer->inter)));
  for (int i = 0; layer->e8m0 && i < 3; ++i) {
    const ts_scale_shape shape = ts_moe_widened_scales(layer, i);
    map.widened[i] = reserve(
        &map, true, 4 * (i < 2 ? experts : 1) * (double)shape.rows * (double)shape.k_blocks);
  }
  map.sums = reserve(&map, stages->runs_gate_up && gate_up_slices > 1,
                     slice_bytes(&stages->gate_up_problem) * (double)gate_up_slices);
  map.intermediate =
      reserve(&map, whole && !stages->fused,
              (double)activated->rows * (double)(activated->ld * activated->element_bytes));
  const int64_t term_bytes = terms_ld(layer) * ts_type_bytes(stages->term_type);
  map.terms = reserve(&map, stages->runs_down, stages->term_rows * (double)term_bytes);
  return map;
}
