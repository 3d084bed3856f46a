// A checked layer of experts as a problem line.
#include <stdio.h>

#include "moe_check.h"
#include "problem_line.h"
#include "product.h"

enum { FULL_ALIGNMENT = 16, MAX_GAP = 1 << 20 };

static int64_t expert_gap(const ts_moe_problem *p) {
  int64_t gap = 0, worst = FULL_ALIGNMENT + 1;
  const ts_gemm_operand *const operands[] = {&p->w1, &p->w2, &p->bias1, &p->bias2};
  for (int i = 0; i < 4; ++i) {
    const ts_moe_part product = i % 2 ? TS_MOE_DOWN : TS_MOE_GATE_UP;
    if (!operands[i]->batch_stride || operands[i]->alignment >= worst) continue;
    const int64_t used = i < 2 ? ts_moe_weight_bytes(p, product) / operands[i]->element_bytes
                               : ts_moe_weight_rows(p, product);
    if (operands[i]->batch_stride == used) continue;
    gap = operands[i]->batch_stride - used;
    worst = operands[i]->alignment;
  }
  return gap > MAX_GAP ? MAX_GAP - FULL_ALIGNMENT + gap % FULL_ALIGNMENT : gap;
}

static void set_products(const ts_moe_problem *p, const ts_moe_args *args, const ts_target *target,
                         ts_moe_line *line) {
  line->hidden = p->hidden, line->inter = p->inter;
  line->x_type = ts_type_unless(p->x_type, ts_default_out(p->dtype));
  line->out = ts_type_unless(p->out, p->x_type);
  const int64_t shift = p->part == TS_MOE_GATE_UP ? p->group_shift1
                        : p->part == TS_MOE_DOWN  ? p->group_shift2
                                                  : least(p->group_shift1, p->group_shift2);
  line->weights = ts_line_weights(p->dtype, p->weights);
  line->weight_order = ts_line_order(target, p->dtype, p->weights,
                                     p->part == TS_MOE_DOWN ? &p->packed2 : &p->packed1);
  line->zeros = p->zeros, line->act_order = p->act_order;
  line->scale_type = p->e8m0 ? TS_E8M0 : TS_TYPE_DEFAULT;
  line->group = ts_line_group(p->weights, shift, p->hidden > p->inter ? p->hidden : p->inter);
  line->scale = p->scale, line->quantised = p->quantised_input;
  snprintf(line->act, sizeof line->act, "%s", p->act.name);
  if (p->act.step == TS_STEP_DEFINED && strstr(p->act.expr, "limit")) line->limit = args->limit;
  line->gated = p->gated, line->bias = p->bias, line->weight_on = p->weight_on;
  line->form = p->form, line->reduce = p->reduce, line->invariant = p->invariant;
  line->split_k = p->invariant ? 0 : p->split_k;
  line->ldx = ts_line_ld(&p->x);
  line->ldi = ts_line_ld(&p->intermediate);
  line->ldo = ts_line_ld(&p->output);
  line->expert_gap = expert_gap(p);
  const ts_gemm_operand *const operands[] = {&p->x,  &p->intermediate, &p->output, &p->w1,
                                             &p->w2, &p->bias1,        &p->bias2};
  for (size_t i = 0; i < sizeof operands / sizeof *operands; ++i)
    ts_note_matrix(&line->offset, operands[i]);
}

void ts_moe_to_line(const void *problem, const void *args, const ts_target *target, void *to) {
  const ts_moe_problem *p = problem;
  ts_moe_line *line = to;
  line->tokens = p->tokens, line->experts = p->experts, line->topk = p->topk;
  if (p->global_experts)
    line->global_experts = p->global_experts > p->experts ? p->global_experts : p->experts;
  line->dtype = ts_portable_type(p->dtype, target);
  if (p->part != TS_MOE_SORT) set_products(p, args, target, line);
  if (p->part == TS_MOE_LAYER) return;
  line->part = p->part == TS_MOE_SORT ? TS_MOE_LINE_PART_SORT : TS_MOE_LINE_PART_PARTS;
  line->block_size = p->block_size;
}
