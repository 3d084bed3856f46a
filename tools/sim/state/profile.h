// What each instruction cost in a profiled run: LDS cycles and global cache lines.
#ifndef SIM_PROFILE_H
#define SIM_PROFILE_H

#include "tools/sim/target.h"

typedef struct instruction_profile {
  uint64_t executions;
  uint64_t lds_cycles, lds_conflict_cycles;
  uint64_t global_bytes_useful, global_bytes_moved;
} instruction_profile;

void profile_add(instruction_profile *sum, const instruction_profile *part);

// A kernel's sums, which outlive its module. NULL when out of memory.
instruction_profile *profile_of_kernel(const char *name, int32_t instruction_count);
// Hands them over, for the caller to free. NULL if the kernel has not run.
instruction_profile *profile_take(const char *name, int32_t instruction_count);
void profile_clear(void);

typedef enum lds_pattern { LDS_PLAIN_READ, LDS_PAIRED_READ, LDS_ANY_WRITE } lds_pattern;

// One instruction's `size` bytes for each of `lanes`.
void profile_lds(instruction_profile *profile, const sim_target *target, lds_pattern pattern,
                 const uint32_t addresses[LANES], uint64_t lanes, uint32_t size);
void profile_global(instruction_profile *profile, const uint64_t addresses[LANES],
                    const uint8_t sizes[LANES], uint64_t lanes);

#endif
