// Runs one workgroup: each wave up to its next barrier, in a shuffled order, until all have ended.
#ifndef SIM_WORKGROUP_H
#define SIM_WORKGROUP_H

#include "tools/sim/state/wave.h"

// NULL when out of memory.
workgroup *workgroup_create(const sim_launch *launch);
void workgroup_destroy(workgroup *group);

// Makes it the one with this number in the grid.
void workgroup_place(workgroup *group, uint64_t index);
// False with a report in `group->fault`.
bool workgroup_run(workgroup *group, uint64_t index);

// Under s_setvskip only scalar instructions issue, so the others raise no counter either.
INLINE bool wave_skips(const wave *w, const instruction *in) {
  return w->skips_vector && !starts_with(in->text, "s_");
}

// Executes a known instruction as s_setvskip and s_set_gpr_idx_on have it, without checking that
// its operands have been waited for.
void wave_execute(wave *w, const instruction *in);

// Fills `order` with a permutation of 0 to count - 1, and advances `seed`.
void shuffled_order(uint32_t *order, uint32_t count, uint64_t *seed);

#endif
