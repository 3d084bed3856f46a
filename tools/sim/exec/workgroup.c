#include "tools/sim/exec/workgroup.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tools/sim/checks/lds_history.h"
#include "tools/sim/checks/waits.h"
#include "tools/sim/state/barrier.h"
#include "tools/sim/state/wave_start.h"

workgroup *workgroup_create(const sim_launch *launch) {
  workgroup *group = calloc(1, sizeof *group);
  if (!group) return NULL;
  group->launch = launch;
  size_t lanes = (size_t)launch->object->target->family->lanes;
  size_t waves = (launch->threads + lanes - 1) / lanes;
  group->waves = aligned_alloc(_Alignof(wave), waves * sizeof(wave));
  group->lds = malloc(launch->lds_bytes + 1);
  group->lds_history = lds_history_create(launch->lds_bytes, (int)waves);
  bool complete = group->waves && group->lds && group->lds_history;
  if (launch->options.profile) {
    group->profile = calloc((size_t)launch->program->count, sizeof *group->profile);
    complete = complete && group->profile;
  }
  while (complete && group->wave_count < (int)waves) {
    wave *w = &group->waves[group->wave_count];
    w->group = group;
    w->all_lanes = UINT64_MAX >> (LANES - lanes);
    w->id = group->wave_count++;
    w->scratch = malloc((size_t)launch->scratch_bytes * LANES + 1);
    complete = w->scratch != NULL;
  }
  if (complete) return group;
  workgroup_destroy(group);
  return NULL;
}

void workgroup_destroy(workgroup *group) {
  for (int i = 0; i < group->wave_count; i++)
    free(group->waves[i].scratch);
  free(group->waves);
  free(group->lds);
  lds_history_destroy(group->lds_history);
  free(group->profile);
  free(group);
}

// Under s_set_gpr_idx_on, M0 is added to the register numbers of vector instructions.
static const instruction *indexed(const wave *w, const instruction *in, instruction *moved) {
  const sim_kernel *kernel = w->group->launch->kernel;
  *moved = *in;
  for (int i = 0; *in->text == 'v' && i < in->operand_count; i++) {
    operand *used = &moved->operands[i];
    if (!(w->indexed_operands >> i & 1) || used->kind != OPERAND_VECTOR) continue;
    bool is_agpr = used->first >= FIRST_AGPR;
    uint32_t number = used->first % FIRST_AGPR + (w->s[SGPR_M0] & 0xff);
    if (number + used->count > (is_agpr ? kernel->agprs : kernel->vgprs))
      wave_fault(w, NO_LANE, SIM_ILLEGAL_ADDRESS, "register index out of bounds: %c%u",
                 is_agpr ? 'a' : 'v', number);
    used->first += w->s[SGPR_M0] & 0xff;
  }
  return moved;
}

INLINE void execute(wave *w, const instruction *in, bool checks_waits) {
  instruction moved;
  if (wave_skips(w, in)) return;
  if (w->indexed_operands) in = indexed(w, in, &moved);
  if (checks_waits) waits_check_operands(w, in);
  in->opcode->execute(w, in);
}

void wave_execute(wave *w, const instruction *in) {
  execute(w, in, false);
}

// Up to a barrier, the end, or so many instructions.
static void run_wave(wave *w, uint64_t turn) {
  const sim_launch *launch = w->group->launch;
  const sim_program *program = launch->program;
  instruction_profile *profile = w->group->profile;
  while (w->state == WAVE_RUNNING && turn--) {
    if ((uint32_t)w->next >= (uint32_t)program->count)
      wave_fault(w, NO_LANE, SIM_LAUNCH_FAILURE, "the wave leaves the kernel's code");
    w->current = w->next++;
    const instruction *in = &program->instructions[w->current];
    if (!in->opcode) wave_fault(w, NO_LANE, SIM_NOT_SUPPORTED, "unknown %s", in->unknown);
    if (++w->executed > launch->options.instruction_budget)
      wave_fault(w, NO_LANE, SIM_TIMEOUT,
                 "the kernel does not end: a wave has used its budget of %" PRIu64 " instructions",
                 launch->options.instruction_budget);
    if (profile) profile[w->current].executions++;
    execute(w, in, true);
  }
}

// SplitMix64.
static uint64_t next_random(uint64_t *state) {
  uint64_t x = *state += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

void shuffled_order(uint32_t *order, uint32_t count, uint64_t *seed) {
  for (uint32_t i = 0; i < count; i++) {
    uint32_t other = (uint32_t)(next_random(seed) % (i + 1));
    order[i] = other == i ? i : order[other];
    order[other] = i;
  }
}

// What a kernel with LDS races may count on: that its waves advance at about one pace.
static void run_in_step(workgroup *group, const uint32_t *order) {
  for (bool any_runs = true; any_runs;) {
    any_runs = false;
    for (int i = 0; i < group->wave_count; i++) {
      run_wave(&group->waves[order[i]], 1);
      any_runs |= group->waves[order[i]].state == WAVE_RUNNING;
    }
  }
}

static void run_waves(workgroup *group) {
  uint64_t seed = group->launch->options.seed ^ group->index << 32;
  uint32_t order[MAX_WAVES];
  do {
    shuffled_order(order, (uint32_t)group->wave_count, &seed);
    if (group->launch->options.waived & TS_SIM_LDS_RACES)
      run_in_step(group, order);
    else
      for (int i = 0; i < group->wave_count; i++)
        run_wave(&group->waves[order[i]], UINT64_MAX);
  } while (barrier_release(group));
}

void workgroup_place(workgroup *group, uint64_t index) {
  const uint32_t *grid = group->launch->grid;
  group->index = index;
  group->id[0] = (uint32_t)(index % grid[0]);
  group->id[1] = (uint32_t)(index / grid[0] % grid[1]);
  group->id[2] = (uint32_t)(index / grid[0] / grid[1]);
}

bool workgroup_run(workgroup *group, uint64_t index) {
  workgroup_place(group, index);
  group->synchronized = false;
  lds_history_reset(group->lds_history);
  if (group->launch->options.waived & TS_SIM_LDS_WRITTEN)
    poison(group->lds, group->launch->lds_bytes / 4);
  for (int i = 0; i < group->wave_count; i++)
    wave_start(&group->waves[i]);
  if (setjmp(group->on_fault)) return false;
  run_waves(group);
  group->statistics.workgroups++;
  for (int i = 0; i < group->wave_count; i++)
    group->statistics.instructions += group->waves[i].executed;
  return true;
}
