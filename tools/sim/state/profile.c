#include "tools/sim/state/profile.h"

#include <stdlib.h>
#include <string.h>

#include "tools/sim/state/wave.h"

enum { LINE_BYTES = 64, BANK_BYTES = 4, MAX_BANKS = 64 };

void profile_add(instruction_profile *sum, const instruction_profile *part) {
  sum->executions += part->executions;
  sum->lds_cycles += part->lds_cycles;
  sum->lds_conflict_cycles += part->lds_conflict_cycles;
  sum->global_bytes_useful += part->global_bytes_useful;
  sum->global_bytes_moved += part->global_bytes_moved;
}

typedef struct kernel_profile {
  struct kernel_profile *next;
  instruction_profile *instructions;
  int32_t count;
  char name[];
} kernel_profile;

static kernel_profile *kernels;

// The link to the kernel, or the end of the list.
static kernel_profile **link_to(const char *name, int32_t count) {
  kernel_profile **link = &kernels;
  while (*link && ((*link)->count != count || strcmp((*link)->name, name) != 0))
    link = &(*link)->next;
  return link;
}

instruction_profile *profile_of_kernel(const char *name, int32_t instruction_count) {
  kernel_profile **link = link_to(name, instruction_count);
  if (*link) return (*link)->instructions;
  kernel_profile *kernel = malloc(sizeof *kernel + strlen(name) + 1);
  instruction_profile *instructions = calloc((size_t)instruction_count, sizeof *instructions);
  if (!kernel || !instructions) {
    free(kernel);
    free(instructions);
    return NULL;
  }
  *kernel = (kernel_profile){.instructions = instructions, .count = instruction_count};
  memcpy(kernel->name, name, strlen(name) + 1);
  *link = kernel;
  return instructions;
}

static instruction_profile *unlink_kernel(kernel_profile **link) {
  kernel_profile *kernel = *link;
  instruction_profile *instructions = kernel->instructions;
  *link = kernel->next;
  free(kernel);
  return instructions;
}

instruction_profile *profile_take(const char *name, int32_t instruction_count) {
  kernel_profile **link = link_to(name, instruction_count);
  return *link ? unlink_kernel(link) : NULL;
}

void profile_clear(void) {
  while (kernels)
    free(unlink_kernel(&kernels));
}

// The lanes that are served together. Lanes 32 to 63 are grouped as lanes 0 to 31 are.
typedef struct lane_groups {
  uint32_t banks;
  uint32_t masks[4];
} lane_groups;

static lane_groups groups_for(const sim_target *target, lds_pattern pattern, uint32_t size) {
  bool all_banks = target->lds_banks == 64 && pattern == LDS_PLAIN_READ;
  if (all_banks && size == 16) return (lane_groups){64, {0x0ff0f00f, 0xf00f0ff0}};
  if (all_banks && size == 8) return (lane_groups){64, {0xffffffff}};
  if (size <= 4) return (lane_groups){32, {0xffffffff}};
  if (size == 8) return (lane_groups){32, {0x0000ffff, 0xffff0000}};
  if (pattern == LDS_ANY_WRITE || target->family->reads_lds_in_lane_order)
    return (lane_groups){32, {0xff, 0xff00, 0xff0000, 0xff000000}};
  return (lane_groups){32, {0x00f0000f, 0x000f00f0, 0xf0000f00, 0x0f00f000}};
}

// As many as the fullest bank has distinct words: lanes that share a word share a cycle.
static uint32_t group_cycles(const uint32_t addresses[LANES], uint64_t lanes, uint32_t size,
                             uint32_t banks) {
  uint32_t words[MAX_BANKS][LANES / 2], depth[MAX_BANKS] = {0}, cycles = 0;
  FOR_EACH_LANE (lane, lanes) {
    uint32_t last = (addresses[lane] + size - 1) / BANK_BYTES;
    for (uint32_t word = addresses[lane] / BANK_BYTES; word <= last; word++) {
      uint32_t bank = word % banks, at = 0;
      while (at < depth[bank] && words[bank][at] != word)
        at++;
      if (at == depth[bank]) words[bank][depth[bank]++] = word;
      if (depth[bank] > cycles) cycles = depth[bank];
    }
  }
  return cycles;
}

void profile_lds(instruction_profile *profile, const sim_target *target, lds_pattern pattern,
                 const uint32_t addresses[LANES], uint64_t lanes, uint32_t size) {
  lane_groups groups = groups_for(target, pattern, size);
  for (int i = 0; i < 8; i++) {
    uint64_t together = lanes & (uint64_t)groups.masks[i % 4] << (i / 4 * 32);
    if (!together) continue;
    uint32_t cycles = group_cycles(addresses, together, size, groups.banks);
    profile->lds_cycles += cycles;
    profile->lds_conflict_cycles += cycles - 1;
  }
}

void profile_global(instruction_profile *profile, const uint64_t addresses[LANES],
                    const uint8_t sizes[LANES], uint64_t lanes) {
  struct {
    uint64_t number, bytes;
  } lines[2 * LANES];
  int count = 0;
  FOR_EACH_LANE (lane, lanes) {
    for (uint64_t at = addresses[lane], end = at + sizes[lane]; at < end;) {
      uint64_t offset = at % LINE_BYTES, size = end - at;
      if (size > LINE_BYTES - offset) size = LINE_BYTES - offset;
      int line = count - 1;
      while (line >= 0 && lines[line].number != at / LINE_BYTES)
        line--;
      if (line < 0) {
        line = count++;
        lines[line].number = at / LINE_BYTES;
        lines[line].bytes = 0;
      }
      lines[line].bytes |= ((1ull << size) - 1) << offset;
      at += size;
    }
  }
  profile->global_bytes_moved += (uint64_t)count * LINE_BYTES;
  while (count--)
    profile->global_bytes_useful += (uint64_t)__builtin_popcountll(lines[count].bytes);
}
