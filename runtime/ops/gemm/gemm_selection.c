// gemm and flatmm as the core sees them: which instances serve a problem, their cost and launches.
#include "cut.h"
#include "input_passes.h"
#include "names.h"
#include "realign.h"

static const char *kind_refusal(const ts_instance *instance, const ts_gemm_problem *problem) {
  const ts_gemm_row *row = &instance->row.gemm;
  if (strcmp(row->dtype, ts_type_name(problem->dtype)) != 0) return "it is for another dtype";
  if (strcmp(row->a_op, problem->a_op) != 0) return "it has another a_op";
  if (strcmp(row->b_op, problem->b_op) != 0) return "it has another b_op";
  if (strcmp(row->weights, weights_word(problem->weights)) != 0) return "it is for other weights";
  if (row->zeros != problem->zeros) return "it differs in zero points";
  const bool any_scale = problem->scale != TS_SCALE_BLOCK && strcmp(row->scale, "any") == 0;
  if (!any_scale && strcmp(row->scale, ts_scale_name(problem->scale)) != 0)
    return "it is for another scale";
  const bool any_gate = instance->general && problem->gate.step != TS_STEP_DEFINED;
  const char *gate = !problem->gate.step ? "none" : any_gate ? "any" : problem->gate.name;
  if (strcmp(row->gated, gate) != 0) return "it is gated differently";
  const char *epilogue =
      instance->general && !problem->defined_epilogue ? "any" : problem->epilogue;
  if (strcmp(row->epilogue, epilogue) != 0) return "it has another epilogue";
  if (instance->general) return NULL;
  if (strcmp(row->out, ts_type_name(problem->out)) != 0) return "it has another output type";
  if (strcmp(row->layout, ts_layout_name(ts_multiplied_layout(problem))) != 0)
    return "it is for another layout";
  return NULL;
}

const char *ts_gemm_refusal(const ts_instance *instance, const void *checked) {
  const ts_gemm_problem *problem = checked;
  const ts_gemm_row *row = &instance->row.gemm;
  const char *why = kind_refusal(instance, problem);
  if (why || instance->general) return why;
  ts_prepared prepared;
  problem = ts_prepare_inputs(row, problem, &prepared);
  const int64_t a_rows = a_is_transposed(problem) ? row->tile_k : row->tile_m;
  if (!row->realigns) return ts_product_refusal(row, problem, a_rows);
  ts_realigned copies;
  ts_realign(row, problem, &copies);
  why = ts_realign_refusal(&copies);
  return why ? why : ts_product_refusal(row, &copies.problem, a_rows);
}

static ts_product product_of(const ts_instance *instance, const ts_gemm_problem *problem) {
  return (ts_product){&instance->row.gemm,
                      problem,
                      instance->threads,
                      instance->dynamic_lds,
                      instance->blocks_per_cu,
                      problem->batch,
                      false};
}

static bool has_wide_rows(const ts_gemm_operand *operand) {
  return has_whole_vectors(operand, TS_CHUNK_BYTES / operand->element_bytes);
}

// Not every general instance can transpose bytes.
static bool must_gather(const ts_gemm_problem *problem) {
  return !has_wide_rows(&problem->a) || !has_wide_rows(&problem->b) ||
         (problem->a.element_bytes == 1 && problem->layout != TS_NT);
}

// An XCD's L2 fetches each row and column of the tiles that run on it together. Unless the order
// undoes it, consecutive tiles of a column go to different XCDs.
static double fabric_bytes(const ts_product *product, const ts_machine *machine, int64_t down,
                           int64_t across, double a_bytes, double b_bytes) {
  const ts_gemm_row *row = product->row;
  const int64_t group = least(row->group_rows, down);
  if (!group || !across || !machine->fabric_gbps) return 0;
  const double xcds = (double)machine->xcds;
  const double places = (double)(machine->compute_units * product->blocks_per_cu);
  const double tiles = larger(1, smaller((double)down * (double)across, places) / xcds);
  const int64_t period = least(group & -group, machine->xcds & -machine->xcds);
  const double own_rows =
      row->by_xcd ? smaller((double)group, tiles) : (double)group / (double)period;
  const double spread = row->by_xcd ? tiles / own_rows : tiles * smaller(1, xcds / (double)group);
  const double columns = larger(1, smaller((double)across, spread));
  const double rows = smaller(tiles, larger(own_rows, tiles / columns));
  return (a_bytes * rows + b_bytes * columns) / tiles;
}

ts_estimate ts_gemm_cost(const ts_instance *instance, const void *checked,
                         const ts_machine *machine, int64_t split) {
  ts_prepared prepared;
  const ts_gemm_problem *problem = ts_prepare_inputs(&instance->row.gemm, checked, &prepared);
  const ts_product product = product_of(instance, problem);
  const double m = (double)problem->m, n = (double)problem->n, batch = (double)problem->batch;
  const double k_bytes = (double)problem->k * problem->a.element_bytes;
  const double b_rows = n * (double)sides(problem) / (double)weight_density(problem);
  const int64_t down = tiles_down(product.row, problem),
                across = tiles_across(product.row, problem);
  const ts_workload load = {
      .tiles = down * across * problem->batch,
      .filled_rows = m / larger(1, (double)(down * product.row->cluster_m)),
      .memory_bytes = batch * ((m + b_rows) * k_bytes + m * n * problem->e.element_bytes),
      .written_bytes = batch * m * n * problem->e.element_bytes,
      .shares_weights = down > 1,
      .cache_bytes = batch * k_bytes * (m * (double)across + b_rows * (double)down),
      .fabric_bytes =
          batch * k_bytes *
          fabric_bytes(&product, machine, down, across, m * (double)across, b_rows * (double)down),
  };
  if (load.tiles == 0) return (ts_estimate){.us = instance->general, .split_k = 1};
  ts_estimate estimate = ts_product_cost(&product, &load, machine, split);
  if (instance->general && must_gather(problem)) estimate.us *= TS_GATHERING;
  if (product.row->realigns) {
    ts_realigned copies;
    ts_realign(product.row, problem, &copies);
    ts_add_realign_cost(&copies, machine, &estimate);
  }
  ts_add_input_passes(&prepared, machine, &estimate);
  return estimate;
}

int ts_gemm_steps(const ts_instance *instance, const void *checked, const ts_machine *machine,
                  const ts_estimate *estimate, const void *call, ts_step steps[TS_MAX_STEPS]) {
  ts_prepared prepared;
  const ts_gemm_problem *problem = ts_prepare_inputs(&instance->row.gemm, checked, &prepared);
  if (problem->m == 0 || problem->n == 0 || problem->batch == 0) return 0;
  ts_gemm_args operands = *(const ts_gemm_args *)call;
  ts_step passes[TS_MOST_INPUT_PASSES + 1];
  int pass_count =
      ts_input_steps(&instance->row.gemm, checked, &prepared, machine, &operands, passes);
  ts_realigned copies;
  if (instance->row.gemm.realigns) {
    ts_realign(&instance->row.gemm, problem, &copies);
    pass_count += ts_realign_step(problem, &copies, &operands, &passes[pass_count]);
    problem = &copies.problem;
  }
  const ts_product product = product_of(instance, problem);
  ts_gemm_kernel_args args = ts_product_args(&product, &operands, estimate->split_k);
  if (args.slices > 1 || product.row->least_height) {
    const ts_cut cut = ts_cut_tiles(&product, machine, args.work_items / args.slices, args.slices);
    ts_apply_cut(&product, &cut, &args);
  }
  ts_step *step = steps;
  for (int i = 0; i < pass_count; ++i)
    *step++ = passes[i];
  // The epilogue of zero reads the scales too, which a pass may write.
  if (args.destination == TS_TO_ATOMICS) ts_finish_step(&product, machine, &args, 0, step++);
  ts_product_step(&product, machine, &args, step);
  step++->starts_early = pass_count > 0;
  if (args.destination == TS_TO_WORKSPACE)
    ts_finish_step(&product, machine, &args, args.slices, step++);
  return (int)(step - steps);
}

void ts_product_wanted_row(const void *checked, ts_any_row *wanted) {
  const ts_gemm_problem *p = checked;
  ts_gemm_row *row = &wanted->gemm;
  row->dtype = ts_type_name(p->dtype);
  row->out = ts_type_name(p->out);
  row->layout = ts_layout_name(ts_multiplied_layout(p));
  row->epilogue = p->epilogue;
  row->a_op = p->a_op;
  row->b_op = p->b_op;
  row->scale = ts_scale_name(p->scale);
  row->weights = weights_word(p->weights);
  row->gated = p->gate.step ? p->gate.name : "none";
}

ts_tuning_facts ts_product_tuning_facts(const void *checked) {
  const ts_gemm_problem *p = checked;
  return (ts_tuning_facts){
      .features = {p->split_k, p->reduce, p->group_shift, p->a.alignment, p->b.alignment,
                   p->e.alignment, p->d_count > 0 ? p->d[0].alignment : 0, p->zeros},
      // The launches before a product add to its time, but leave its winner as it is.
      .sizes = {p->m, p->n, p->k, p->batch, p->x_type || p->act_order || p->e8m0},
  };
}
