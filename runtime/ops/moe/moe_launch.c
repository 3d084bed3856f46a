// The launches of a layer of experts, or of one of its parts.
#include "moe_stages.h"
#include "names.h"

// Up to this many blocks of quantising ride along with the sort, whose LDS would slow more of them.
enum { FEW_QUANTISING_BLOCKS = 256 };

typedef struct launcher {
  const ts_moe_stages *stages;
  const ts_moe_args *call;
  const ts_machine *machine;
  ts_moe_workspace map;
  ts_moe_kernel_args common; // all but the product
  ts_step *next;
} launcher;

// Preparing has no workspace yet.
static void *region(const launcher *l, int64_t offset) {
  return l->call->workspace ? (char *)l->call->workspace + offset : NULL;
}

static ts_routing routing_of(const launcher *l) {
  const ts_moe_problem *layer = l->stages->layer;
  const bool whole = layer->part == TS_MOE_LAYER;
  const ts_sorted_tokens own = {.token_ids = region(l, l->map.token_ids),
                                .weights = region(l, l->map.weights),
                                .expert_ids = region(l, l->map.expert_ids),
                                .num_valid = region(l, l->map.num_valid),
                                .first_blocks = region(l, l->map.first_blocks)};
  const ts_sorted_tokens unsorted = {.weights = (float *)l->call->ids_weights};
  const ts_sorted_tokens *sorted = l->stages->unsorted ? &unsorted
                                   : whole             ? &own
                                                       : &l->call->sorted;
  return (ts_routing){
      .ids = l->stages->sorts || l->stages->unsorted ? l->call->ids : NULL,
      .expert_map = l->call->expert_map,
      .ids_weights = l->call->ids_weights,
      .token_ids = sorted->token_ids,
      .expert_ids = sorted->expert_ids,
      .num_valid = sorted->num_valid,
      .first_blocks = sorted->first_blocks,
      .token_count = l->call->token_count,
      .expert_rows = whole && l->stages->sorts && l->stages->gate_up.row->least_height
                         ? region(l, l->map.expert_rows)
                         : NULL,
      .pair_rows = l->stages->presorts_intermediate ? region(l, l->map.pair_rows) : NULL,
      .weights = sorted->weights,
      .tallies = l->stages->tallies ? region(l, l->map.tallies) : NULL,
      .tokens = (int)layer->tokens,
      .topk = (int)layer->topk,
      .topk_reciprocal = layer->topk ? 65536 / (int)layer->topk + 1 : 0,
      .experts = (int)layer->experts,
      .global_experts = (int)layer->global_experts,
      .block_size = (int)l->stages->block_size,
      .segments = (int)l->stages->segments,
      .segment_size = (int)l->stages->segment_size};
}

// Turns a product's step into one of this layer.
static ts_moe_kernel_args *adopt(launcher *l, ts_entry entry) {
  ts_step *step = l->next++;
  const ts_gemm_kernel_args product = step->args.gemm;
  step->entry = entry;
  step->args_size = sizeof step->args.moe;
  step->args.moe = l->common;
  step->args.moe.product = product;
  return &step->args.moe;
}

static ts_moe_kernel_args *add_helper(launcher *l, ts_entry entry, int64_t blocks) {
  *l->next = (ts_step){.blocks = (uint32_t)least(blocks, TS_MOST_HELPER_BLOCKS),
                       .threads = TS_HELPER_THREADS};
  l->next->args.gemm.blocks = l->next->blocks;
  return adopt(l, entry);
}

// What a product reads: a call's own rows, or what a job made of them.
typedef struct input {
  const void *data;
  ts_scales scale;
  ts_quantising job;
  bool by_pairs; // x has a row for each token and slot
} input;

// Rows in the workspace. The scales of presorted ones lie as a stage wants them, side by side.
static input input_at(const launcher *l, const ts_product *product, char *data, char *scales) {
  const ts_moe_problem *layer = l->stages->layer;
  const ts_gemm_operand *to = &product->problem->a;
  const int64_t columns = product == &l->stages->down ? layer->inter : layer->hidden;
  const bool presorted = product->row->box_a;
  const int64_t row_stride = presorted ? 1 : scales_in_row(layer, columns);
  const int64_t k_stride = presorted ? to->rows : 1;
  return (input){.data = data,
                 .scale = {scales, row_stride, k_stride, 0},
                 .job = {.to = {data, to->ld, 1, 0},
                         .scales = {scales, row_stride, k_stride, 0},
                         .columns = columns,
                         .powers_of_two = (unsigned)layer->e8m0}};
}

// Each row of `from` stands for `pairs` of a token and a slot.
static input copy_of(const launcher *l, const ts_product *product, ts_kernel_matrix from,
                     ts_type type, int64_t rows, int64_t pairs) {
  const ts_moe_problem *layer = l->stages->layer;
  input copy = input_at(l, product, region(l, l->map.quantised), region(l, l->map.scales));
  ts_quantising *job = &copy.job;
  job->from = from;
  job->rows = rows;
  job->sorted_copies = product->row->box_a ? (unsigned)pairs : 0;
  if (ts_moe_is_quantised(layer))
    ts_size_quantising(job, type, ts_moe_scale_width(layer), l->machine);
  else
    job->blocks =
        ts_helper_blocks(rows * divide_up(job->columns * ts_type_bytes(type), TS_CHUNK_BYTES));
  return copy;
}

static void add_copying(launcher *l, const input *from) {
  const ts_entry entry =
      ts_moe_is_quantised(l->stages->layer) ? TS_ENTRY_QUANTISE : TS_ENTRY_GATHER;
  if (from->job.blocks) add_helper(l, entry, from->job.blocks)->quantising = from->job;
}

// It walks the sorted rows, which know their experts.
static input add_permuting(launcher *l, const ts_product *product, const void *rows, int64_t ld) {
  const ts_moe_problem *layer = l->stages->layer;
  const bool down = product == &l->stages->down;
  ts_permuting job = {.from = {(char *)rows, ld, 1, 0},
                      .to = {region(l, l->map.quantised), product->problem->a.ld, 1, 0},
                      .rows = l->stages->rows,
                      .columns = down ? layer->inter : layer->hidden};
  ts_size_permuting(&job, product->row, product->problem,
                    down ? l->call->w2.data : l->call->w1.data);
  if (job.blocks) {
    ts_moe_kernel_args *args = add_helper(l, TS_ENTRY_PERMUTE, job.blocks);
    args->permuting = job;
    args->product.m = job.rows;
    args->reads_pairs = down;
  }
  return (input){.data = job.to.data, .by_pairs = true};
}

// `call` then has the floats.
static void add_widening(launcher *l, ts_moe_args *call) {
  const ts_moe_problem *layer = l->stages->layer;
  ts_scales *const scales[] = {&call->w1.scale, &call->w2.scale, &call->input_scale};
  ts_widening_args args = {0};
  for (int i = 0; i < 3; ++i)
    ts_add_widening(&args, scales[i], ts_moe_widened_scales(layer, i), i < 2 ? layer->experts : 1,
                    region(l, l->map.widened[i]));
  if (args.blocks) *l->next++ = ts_helper_step(TS_ENTRY_WIDEN, args.blocks, &args, sizeof args);
}

static void add_sorting(launcher *l, const input *x) {
  const bool together = x->job.blocks <= FEW_QUANTISING_BLOCKS && !x->job.sorted_copies;
  if (l->stages->tallies) add_helper(l, TS_ENTRY_TALLY, l->stages->segments);
  add_helper(l, TS_ENTRY_SORT, l->stages->segments + (together ? x->job.blocks : 0))->quantising =
      x->job;
  if (!together) add_copying(l, x);
}

static ts_kernel_matrix bias_of(const ts_expert_weights *weights) {
  return (ts_kernel_matrix){(char *)weights->bias, 0, 1, weights->bias_stride};
}

static ts_gemm_kernel_args product_args(const launcher *l, const ts_product *product,
                                        const input *a, const ts_expert_weights *weights,
                                        int64_t slices) {
  const ts_gemm_args call = {.a.data = a->data,
                             .b.data = weights->data,
                             .b_scale = weights->scale,
                             .workspace = region(l, l->map.sums)};
  ts_gemm_kernel_args args = ts_product_args(product, &call, slices);
  // All experts share A, and its scales are by rows even where the weights' are by tensors.
  args.a.batch_stride = 0;
  args.a_scale = ts_kernel_scales(&a->scale);
  args.a_scale.batch_stride = 0;
  args.d[0] = bias_of(weights);
  args.gate = (unsigned)l->stages->layer->act.step;
  return args;
}

static ts_kernel_matrix output_of(const launcher *l) {
  return (ts_kernel_matrix){l->call->output.data, l->stages->layer->output.ld, 1, 0};
}

static ts_kernel_matrix terms_of(const launcher *l) {
  return (ts_kernel_matrix){region(l, l->map.terms), terms_ld(l->stages->layer), 1, 0};
}

static bool adds_to_output(const launcher *l) {
  return l->stages->atomic && l->stages->layer->out == TS_F32;
}

// Rows of `out` elements. Without `slices`, they are cleared.
static ts_moe_kernel_args *add_combining(launcher *l, ts_kernel_matrix to, int64_t rows,
                                         int64_t columns) {
  const int64_t runs = rows * (columns / l->stages->down.row->vector_e);
  ts_moe_kernel_args *args = add_helper(l, TS_ENTRY_COMBINE, divide_up(runs, TS_HELPER_THREADS));
  args->product.e = to;
  args->product.n = columns;
  args->product.work_items = runs;
  args->product.out = kernel_out(l->stages->layer->out);
  return args;
}

// Each token's row becomes the sum of its terms. Atomics have left one, which is only rounded.
static void add_summing(launcher *l) {
  const ts_moe_stages *stages = l->stages;
  ts_moe_kernel_args *args =
      add_combining(l, output_of(l), stages->layer->tokens, stages->layer->hidden);
  args->product.a = terms_of(l);
  args->product.slices = stages->atomic ? 1 : stages->down_slices;
  args->term_type = kernel_out(stages->term_type);
  if (stages->atomic) args->routing = (ts_routing){.topk = 1};
}

// Atomics begin at zero. And without the ids, summing cannot tell which terms were written.
static void add_clearing(launcher *l) {
  const ts_moe_stages *stages = l->stages;
  const ts_moe_problem *layer = stages->layer;
  if (adds_to_output(l)) {
    add_combining(l, output_of(l), layer->tokens, layer->hidden);
  } else if (stages->term_rows && (stages->atomic || layer->part == TS_MOE_DOWN)) {
    ts_kernel_matrix terms = terms_of(l);
    terms.row_stride *= ts_type_bytes(stages->term_type) / ts_type_bytes(layer->out);
    add_combining(l, terms, (int64_t)stages->term_rows, terms.row_stride);
  }
}

static void aim_at_output(const launcher *l, ts_gemm_kernel_args *args) {
  args->e = adds_to_output(l) ? output_of(l) : terms_of(l);
  args->destination = l->stages->atomic ? TS_TO_ATOMICS : TS_TO_OUTPUT;
}

// Quantised, the intermediate leaves room for its scales behind it.
static input folded_intermediate(const launcher *l) {
  const ts_gemm_operand *codes = &l->stages->down_problem.a;
  return input_at(l, &l->stages->down, region(l, l->map.intermediate),
                  region(l, l->map.intermediate + codes->rows * codes->ld));
}

static void add_gate_up(launcher *l, const input *x, void *intermediate, int64_t slices) {
  const ts_product *product = &l->stages->gate_up;
  const bool weighted = l->stages->layer->weight_on == TS_WEIGHT_ON_INPUT;
  ts_gemm_kernel_args args = product_args(l, product, x, &l->call->w1, slices);
  args.e.data = intermediate;
  if (l->stages->fused) aim_at_output(l, &args);
  if (!args.work_items) return;
  ts_product_step(product, l->machine, &args, l->next);
  ts_moe_kernel_args *launched = adopt(l, TS_ENTRY_MAIN);
  launched->weighted = weighted;
  launched->reads_pairs = x->by_pairs;
  if (folds_quantising(l->stages, slices)) launched->quantising = folded_intermediate(l).job;
  if (l->stages->fused) {
    const ts_gemm_kernel_args down = product_args(l, &l->stages->down, x, &l->call->w2, 1);
    launched->w2 = down.b;
    launched->w2_scale = ts_is_mx(l->stages->layer->dtype) ? down.groups : down.b_scale;
    launched->product.out = down.out;
    launched->quantising.powers_of_two = (unsigned)l->stages->layer->e8m0;
    launched->product.d[1] = down.d[0];
  } else if (slices > 1) {
    ts_finish_step(product, l->machine, &args, slices, l->next);
    adopt(l, TS_ENTRY_FINISH)->weighted = weighted;
  }
}

static void add_down(launcher *l, void *intermediate, bool folded) {
  const ts_moe_stages *stages = l->stages;
  input a = {.data = intermediate, .scale = l->call->input_scale};
  if (folded) {
    a = folded_intermediate(l);
  } else if (stages->quantises_intermediate) {
    const ts_kernel_matrix from = {intermediate, stages->gate_up_problem.e.ld, 1, 0};
    a = copy_of(l, &stages->down, from, stages->intermediate_type,
                stages->layer->tokens * stages->layer->topk, 1);
  }
  add_copying(l, &a);
  if (stages->permutes)
    a = add_permuting(l, &stages->down, intermediate, stages->gate_up_problem.e.ld);
  ts_gemm_kernel_args args = product_args(l, &stages->down, &a, &l->call->w2, stages->down_slices);
  aim_at_output(l, &args);
  if (!args.work_items) return;
  ts_product_step(&stages->down, l->machine, &args, l->next);
  adopt(l, TS_ENTRY_DOWN)->weighted = stages->layer->weight_on == TS_WEIGHT_ON_OUTPUT;
}

static void add_products(launcher *l, int64_t slices) {
  const ts_moe_stages *stages = l->stages;
  const ts_moe_problem *layer = stages->layer;
  if (!layer->tokens || (stages->runs_down && !layer->hidden)) return;
  const bool whole = layer->part == TS_MOE_LAYER;
  void *intermediate = whole ? region(l, l->map.intermediate) : l->call->intermediate.data;
  const bool folded = folds_quantising(stages, slices);
  l->common.sorts_output =
      stages->presorts_intermediate && (folded || !stages->quantises_intermediate);
  input x = {.data = l->call->x.data, .scale = l->call->input_scale};
  if (copies_x(stages)) {
    const ts_kernel_matrix from = {(char *)x.data, layer->x.ld, 1, 0};
    x = copy_of(l, &stages->gate_up, from, layer->x_type, layer->tokens, layer->topk);
    x.job.beside_sort = stages->sorts && !stages->presorts_x;
  }
  if (stages->sorts) {
    add_sorting(l, &x);
  } else {
    add_copying(l, &x);
  }
  if (stages->permutes && stages->runs_gate_up)
    x = add_permuting(l, &stages->gate_up, x.data, layer->x.ld);
  if (stages->runs_down) add_clearing(l);
  if (stages->runs_gate_up) add_gate_up(l, &x, intermediate, slices);
  if (stages->runs_down && !stages->fused) add_down(l, intermediate, folded);
  if (stages->runs_down && !adds_to_output(l)) add_summing(l);
}

int ts_moe_steps(const ts_instance *instance, const void *problem, const ts_machine *machine,
                 const ts_estimate *estimate, const void *call, ts_step steps[TS_MAX_STEPS]) {
  const ts_moe_problem *layer = problem;
  ts_moe_stages stages;
  ts_moe_plan_stages(instance, layer, &stages);
  launcher l = {.stages = &stages,
                .call = call,
                .machine = machine,
                .map = ts_moe_map_workspace(&stages, estimate->split_k),
                .next = steps};
  l.common = (ts_moe_kernel_args){.routing = routing_of(&l), .x_type = kernel_out(layer->x_type)};
  ts_moe_pass_on(l.call, &l.common);
  ts_moe_args widened;
  if (layer->e8m0 && layer->tokens) {
    widened = *l.call, l.call = &widened;
    add_widening(&l, &widened);
  }
  const ts_step *const first = l.next;
  if (layer->part == TS_MOE_SORT) {
    add_sorting(&l, &(input){0});
  } else {
    add_products(&l, estimate->split_k);
  }
  // Every kernel begins by waiting for the one before it. The weights' scales are read sooner.
  for (ts_step *step = steps; step < l.next; ++step)
    step->starts_early = step > first;
  return (int)(l.next - steps);
}
