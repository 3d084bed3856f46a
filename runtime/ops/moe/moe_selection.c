// Which instances serve a layer of experts, and at what cost.
#include "moe_check.h"
#include "moe_stages.h"
#include "names.h"

// A fused kernel's waves each take this many columns of the output, and no part of them.
enum { FUSED_WIDTH_MULTIPLE = 64 };
// A launch that only waits for the one before it.
static const double HELPER_US = 2.0, HELPER_LOADS = 6, SORTING_LOADS = 14;

// The share of an expert's weights that each of its further blocks misses in L2.
static const double REREAD = 0.27, PERSISTENT_REREAD = 0.45;
// With a cache before the memory: the shares that miss an XCD's L2, and that cache too.
static const double XCD_REREAD = 0.12, CACHED_REREAD = 0.05;
static const double DEVIATIONS = 1.3, COMBINING_PASSES = 1.75;
// Presorting writes x once for each of its slots.
static const double PRESORT_PASSES = 1.65;

static bool differs(const char *own, const char *wanted) {
  return strcmp(own, "any") != 0 && strcmp(own, wanted) != 0;
}

static const char *kind_refusal(const ts_moe_row *row, const ts_moe_problem *layer) {
  const ts_scale scale = layer->scale == TS_SCALE_TENSOR ? TS_SCALE_ROW : layer->scale;
  if (differs(row->dtype, ts_type_name(layer->dtype))) return "it is for another dtype";
  if (differs(row->weights, weights_word(layer->weights))) return "it is for other weights";
  if (differs(row->scale, ts_scale_name(scale))) return "it is for another scale";
  if (differs(row->x_type, ts_type_name(layer->x_type))) return "it is for another x_type";
  if (differs(row->out, ts_type_name(layer->out))) return "it has another output type";
  if (layer->act.step == TS_STEP_DEFINED ? strcmp(row->act, layer->act.name) != 0
                                         : differs(row->act, ts_moe_kernel_act(layer)))
    return "it has another activation";
  if (row->gate_up.zeros != layer->zeros) return "it differs in zero points";
  if (row->gated != layer->gated) return "it is gated differently";
  return layer->bias && !row->takes_bias ? "it takes no bias" : NULL;
}

static const char *fused_refusal(const ts_moe_row *row, const ts_moe_stages *stages) {
  const ts_moe_problem *layer = stages->layer;
  if (layer->part != TS_MOE_LAYER) return "a fused instance runs only whole layers";
  if (layer->split_k > 1) return "a fused instance does not split K";
  if ((strcmp(row->reduce, "atomic") == 0) != stages->atomic) return "it is for another reduce";
  if (!layer->hidden || !layer->inter || (layer->hidden | layer->inter) % FUSED_WIDTH_MULTIPLE) {
    return "hidden and inter must be multiples of 64";
  }
  return !row->gate_up.quantises &&
                 4 * stages->term_rows * (double)terms_ld(layer) > (double)TS_LARGEST_INDEX
             ? "its terms must span less than 2 GiB"
             : NULL;
}

// Rows are gathered from anywhere. Only the producer pipeline addresses them in 64 bits.
static const char *stage_refusal(const ts_product *product) {
  const int64_t a_rows = product->row->persistent ? 1 : product->problem->a.rows;
  return ts_product_refusal(product->row, product->problem, a_rows);
}

const char *ts_moe_refusal(const ts_instance *instance, const void *checked) {
  const ts_moe_problem *layer = checked;
  const ts_moe_row *row = &instance->row.moe;
  if (layer->part == TS_MOE_SORT) return NULL;
  const char *why = kind_refusal(row, layer);
  if (why || instance->general) return why;
  const bool fused = strcmp(row->form, "fused") == 0;
  if (layer->form == (fused ? TS_FORM_STAGED : TS_FORM_FUSED)) return "it has the other form";
  if (layer->block_size % block_rows(&row->gate_up))
    return "its tile's rows do not divide the block size";
  if (row->down.box_a && layer->part != TS_MOE_LAYER)
    return "it presorts rows, which only a whole layer can";
  if (row->gate_up.box_a && layer->quantised_input)
    return "it presorts x, which it must then quantise itself";
  if (row->down.box_a && !(layer->tokens && layer->topk))
    return "it presorts rows, and there are none";
  ts_moe_stages stages;
  ts_moe_plan_stages(instance, layer, &stages);
  if (stages.permutes && row->down.box_a) return "it presorts rows, which must be permuted";
  if (fused) why = fused_refusal(row, &stages);
  if (!why && stages.runs_gate_up) why = stage_refusal(&stages.gate_up);
  if (!why && stages.runs_down) why = stage_refusal(&stages.down);
  return why;
}

// The routing is only known on the device, so cost takes it to be uniform and random.
typedef struct traffic {
  double entries, busy_experts;
  int64_t blocks;
  double deviation; // of the blocks
} traffic;

// About the chance that a Poisson count with this mean exceeds `rows`.
static double exceeds(double mean, double rows) {
  const double excess = mean - rows - 0.5;
  const double sure = 0.5 * excess * excess / (excess * excess + 0.4 * mean + 1e-9);
  return excess > 0 ? 0.5 + sure : 0.5 - sure;
}

// Of an expert that has any rows, where all experts have `each` on average.
static double blocks_of_expert(double each, double tile_m) {
  // Its last block is half full, once its rows vary by as much as a block.
  if (each > tile_m * tile_m / 4) return each / tile_m + 0.5;
  const double whole = (double)(int64_t)(each / tile_m);
  return (whole ? whole + exceeds(each, whole * tile_m) : 1) + exceeds(each, (whole + 1) * tile_m);
}

static double power(double base, int64_t exponent) {
  double result = 1;
  for (; exponent; exponent /= 2, base *= base)
    if (exponent % 2) result *= base;
  return result;
}

// Within a few percent. The runtime has no libm.
static double square_root(double square) {
  double root = 1;
  while (root * root < square)
    root *= 2;
  for (int i = 0; i < 2; ++i)
    root = (root + square / root) / 2;
  return root;
}

static traffic expected_traffic(const ts_moe_stages *stages, const ts_machine *machine) {
  const ts_moe_problem *layer = stages->layer;
  const double experts = larger(1, (double)layer->experts);
  const double share = larger(1, (double)layer->global_experts / experts);
  const double entries = (double)(layer->tokens * layer->topk) / share, each = entries / experts;
  // The H100's constants were fitted with the rougher one, which is about e^-each.
  const double idle =
      machine->fabric_gbps
          ? power(larger(0, 1 - (double)layer->topk / (experts * share)), layer->tokens)
          : 1 / (1 + each * (1 + each / 2 * (1 + each / 3)));
  const double busy = layer->tokens == 1 || stages->unsorted ? entries : experts * (1 - idle);
  const double blocks = busy * blocks_of_expert(each, (double)block_rows(stages->gate_up.row));
  const double odd = blocks / experts - (double)(int64_t)(blocks / experts); // chance of one more
  const double variance = stages->unsorted ? 0 : experts * odd * (1 - odd) * smaller(1, each / 2);
  return (traffic){entries, busy, (int64_t)blocks + 1, square_root(variance)};
}

static ts_workload workload_of(const ts_product *product, const ts_machine *machine, traffic routed,
                               double output_bytes) {
  const ts_gemm_problem *problem = product->problem;
  const double k_bytes = (double)problem->k * problem->a.element_bytes;
  const double weight_bytes =
      machine->fabric_gbps
          ? (double)problem->packed.bytes // with their scales
          : (double)(problem->n * sides(problem)) * k_bytes / (double)weight_density(problem);
  const double further = (double)routed.blocks - routed.busy_experts;
  const double reread = product->row->persistent ? PERSISTENT_REREAD
                        : machine->fabric_gbps   ? CACHED_REREAD
                                                 : REREAD;
  const double reads = routed.busy_experts + reread * further;
  const int64_t across = tiles_across(product->row, problem);
  return (ts_workload){
      .tiles = routed.blocks * (across ? across : 1),
      .filled_rows = routed.entries / (double)(routed.blocks * product->row->cluster_m),
      .memory_bytes = reads * weight_bytes +
                      smaller((double)problem->a.rows, routed.entries) * k_bytes + output_bytes + 1,
      .cache_bytes =
          (double)routed.blocks * weight_bytes + routed.entries * k_bytes * (double)across,
      .fabric_bytes =
          (routed.busy_experts + XCD_REREAD * further) * weight_bytes + routed.entries * k_bytes,
      .written_bytes = output_bytes,
      .shares_weights = further > routed.busy_experts / 2,
  };
}

// One block runs both loops, so the second counts as the first one's epilogue.
static ts_estimate fused_cost(const ts_moe_stages *stages, traffic routed, double term_bytes,
                              const ts_machine *machine) {
  const ts_gemm_row *down = stages->down.row;
  ts_gemm_row row = *stages->gate_up.row;
  ts_product product = stages->gate_up;
  product.row = &row;
  ts_workload load = workload_of(&product, machine, routed, term_bytes);
  const ts_workload second = workload_of(&stages->down, machine, routed, 0);
  load.memory_bytes += second.memory_bytes;
  load.cache_bytes += second.cache_bytes;
  load.fabric_bytes += second.fabric_bytes;
  const double turns =
      (double)row.tile_k * (double)(stages->layer->dtype == TS_MXFP4 ? 2 : 1) / down->tile_n;
  row.step_cycles += (int32_t)(turns * down->step_cycles);
  row.wait_cycles += (int32_t)(turns * down->wait_cycles);
  return ts_product_cost(&product, &load, machine, 0);
}

static ts_estimate products_cost(const ts_moe_stages *stages, traffic routed, double term_bytes,
                                 const ts_machine *machine, int64_t split) {
  if (stages->fused) return fused_cost(stages, routed, term_bytes, machine);
  ts_estimate total = {.split_k = 1};
  if (stages->runs_gate_up) {
    const ts_workload load = workload_of(&stages->gate_up, machine, routed,
                                         2 * routed.entries * (double)stages->layer->inter);
    total = ts_product_cost(&stages->gate_up, &load, machine, split);
  }
  if (stages->runs_down) {
    const ts_workload load = workload_of(&stages->down, machine, routed, term_bytes);
    total.us += ts_product_cost(&stages->down, &load, machine, 0).us;
    if (!machine->fabric_gbps) total.us -= HELPER_US; // it starts while the first one ends
  }
  return total;
}

static traffic with_more_blocks(traffic routed, double more) {
  more = larger(more, 1 - routed.busy_experts);
  routed.busy_experts += more;
  routed.blocks = (int64_t)larger(1, (double)routed.blocks + more);
  return routed;
}

// One block too many takes a round of its own, so a busy and a quiet routing count alike.
static ts_estimate likely_cost(const ts_moe_stages *stages, traffic routed, double term_bytes,
                               const ts_machine *machine, int64_t split) {
  if (stages->unsorted) return products_cost(stages, routed, term_bytes, machine, split);
  const double more = DEVIATIONS * routed.deviation;
  ts_estimate busy =
      products_cost(stages, with_more_blocks(routed, more), term_bytes, machine, split);
  const ts_estimate quiet =
      products_cost(stages, with_more_blocks(routed, -more), term_bytes, machine, busy.split_k);
  busy.us = (busy.us + quiet.us) / 2;
  return busy;
}

ts_estimate ts_moe_cost(const ts_instance *instance, const void *checked, const ts_machine *machine,
                        int64_t split) {
  const ts_moe_problem *layer = checked;
  ts_moe_stages stages;
  ts_moe_plan_stages(instance, layer, &stages);
  ts_estimate total = {.split_k = 1};
  if (layer->part != TS_MOE_SORT) {
    const traffic routed = expected_traffic(&stages, machine);
    const double term_bytes = routed.entries * (double)(stages.down_slices * layer->hidden *
                                                        ts_type_bytes(stages.term_type));
    total = machine->fabric_gbps ? likely_cost(&stages, routed, term_bytes, machine, split)
                                 : products_cost(&stages, routed, term_bytes, machine, split);
    if (stages.presorts_x) {
      const double bytes = routed.entries * (double)(layer->hidden * ts_type_bytes(layer->dtype));
      total.us += HELPER_US + PRESORT_PASSES * bytes / (machine->memory_gbps * 1e3);
    }
    if (stages.permutes)
      total.us += 2 * HELPER_US + 4 * routed.entries * (double)(layer->hidden + layer->inter) /
                                      (machine->memory_gbps * 1e3);
    // Summing waits for a token's terms slice by slice.
    if (stages.runs_down)
      total.us +=
          HELPER_US +
          (machine->fabric_gbps ? COMBINING_PASSES : 1) * term_bytes /
              (machine->memory_gbps * 1e3) +
          waiting_us(machine,
                     HELPER_LOADS +
                         0.4 * (double)(stages.atomic ? 1 : stages.down_slices * layer->topk));
    if (stages.quantises_intermediate && !folds_quantising(&stages, total.split_k))
      total.us += HELPER_US + waiting_us(machine, HELPER_LOADS);
  }
  if (stages.sorts) total.us += 2 * HELPER_US + waiting_us(machine, SORTING_LOADS);
  total.workspace_size = (size_t)ts_moe_map_workspace(&stages, total.split_k).size;
  return total;
}
