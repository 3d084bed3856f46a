#include "tools/sim/state/wave_start.h"

#define POISON 0x7ff57ff5u

void poison(void *memory, size_t words) {
  uint32_t *word = memory;
  for (size_t i = 0; i < words; i++)
    word[i] = POISON;
}

// Of Y and Z, one that the kernel has not asked for is 0.
static void set_trap_registers(wave *w, uint32_t axes) {
  const uint32_t *id = w->group->id;
  if (axes & 1) w->s[SGPR_TTMP + 9] = id[0];
  if (axes & 6) w->s[SGPR_TTMP + 7] = (axes & 2 ? id[1] : 0) | (axes & 4 ? id[2] << 16 : 0);
  w->s[SGPR_TTMP + 8] = (uint32_t)w->id << 25;
}

static void set_scalar_registers(wave *w) {
  const sim_launch *launch = w->group->launch;
  const kernel_descriptor *descriptor = &launch->kernel->descriptor;
  // In the order of their bits in `properties`.
  const struct {
    int count;
    uint64_t value;
  } user_registers[] = {
      {4, (uint64_t)BUFFER_IS_SCRATCH << 32},
      {2, launch->dispatch_packet},
      {2, 0}, // the queue
      {2, launch->arguments},
      {2, 0}, // the dispatch's number
      {2, 0}, // flat scratch
      {1, launch->scratch_bytes},
  };
  int next = 0;
  for (size_t i = 0; i < sizeof user_registers / sizeof *user_registers; i++) {
    if (!(descriptor->properties >> i & 1)) continue;
    for (int word = 0; word < user_registers[i].count; word++)
      w->s[next++] = word < 2 ? (uint32_t)(user_registers[i].value >> 32 * word) : 0;
  }
  // Arguments are never preloaded: such kernels begin with code that loads them instead.
  next = (int)(descriptor->resources2 >> 1 & 31);
  uint32_t axes = descriptor->resources2 >> 7 & 7;
  if (family_of(w)->ids_in_trap_registers) {
    set_trap_registers(w, axes);
    return;
  }
  for (int axis = 0; axis < 3; axis++)
    if (axes >> axis & 1) w->s[next++] = w->group->id[axis];
  if (descriptor->resources2 >> 10 & 1)
    w->s[next++] = (uint32_t)(w->id == 0) << 31 | (uint32_t)w->group->wave_count;
  if (descriptor->resources2 & 1) w->s[next] = 0; // the wave's offset into scratch
}

static void set_thread_ids(wave *w) {
  const sim_launch *launch = w->group->launch;
  const uint32_t *block = launch->block;
  uint32_t extra_axes = launch->kernel->descriptor.resources2 >> 11 & 3;
  uint32_t lanes = (uint32_t)family_of(w)->lanes;
  uint64_t active = 0;
  for (uint32_t lane = 0, id = (uint32_t)w->id * lanes; lane < lanes && id < launch->threads;
       lane++, id++) {
    uint32_t y = extra_axes > 0 ? id / block[0] % block[1] : 0;
    uint32_t z = extra_axes > 1 ? id / block[0] / block[1] : 0;
    w->v[0][lane] = id % block[0] | y << 10 | z << 20;
    active |= 1ull << lane;
  }
  set_sgpr_pair(w, SGPR_EXEC, active);
}

void wave_start(wave *w) {
  const sim_launch *launch = w->group->launch;
  poison(w->v, (size_t)launch->kernel->vgprs * LANES);
  poison(w->v + FIRST_AGPR, (size_t)launch->kernel->agprs * LANES);
  poison(w->s, SGPR_COUNT);
  poison(w->scratch, (size_t)launch->scratch_bytes * LANES / 4);
  memset(w->awaited, 0, sizeof w->awaited);
  for (queue which = 0; which < QUEUE_COUNT; which++)
    w->issued[which] = w->finished[which] = w->published[which] = 0;
  w->scc = w->has_signalled = w->skips_vector = false;
  w->indexed_operands = 0;
  w->executed = 0;
  w->state = WAVE_RUNNING;
  w->current = w->next = program_index_of(launch->program, launch->kernel->entry);
  set_scalar_registers(w);
  set_thread_ids(w);
}
