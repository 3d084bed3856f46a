#include "tools/sim/timing/sampler.h"

#include <stdlib.h>

#include "tools/sim/exec/workgroup.h"
#include "tools/sim/isa/addressing.h"
#include "tools/sim/isa/transfer.h"
#include "tools/sim/state/wave_start.h"

enum { MOST_STEPS = 1 << 21, SECTOR_TABLE_BITS = 17 };

bool sampler_open(sampler *self, const sim_launch *launch, const operation *operations) {
  *self = (sampler){.launch = launch, .operations = operations, .allocation_count = 1};
  self->group = workgroup_create(launch);
  self->streams = calloc((size_t)launch->program->count, sizeof *self->streams);
  self->seen_sectors = malloc(sizeof *self->seen_sectors << SECTOR_TABLE_BITS);
  if (!self->group || !self->streams || !self->seen_sectors) return false;
  // Skipped iterations would look like races.
  lds_history_destroy(self->group->lds_history);
  self->group->lds_history = NULL;
  for (int i = 0; i < self->group->wave_count; i++)
    if (!(self->skippers[i] = loop_skipper_create())) return false;
  return true;
}

void sampler_close(sampler *self) {
  for (int i = 0; i < MAX_WAVES; i++) {
    loop_skipper_destroy(self->skippers[i]);
    trace_free(&self->traces[i]);
  }
  if (self->group) workgroup_destroy(self->group);
  free(self->streams);
  free(self->seen_sectors);
}

static uint8_t allocation_at(sampler *self, uint64_t address) {
  for (int i = 1; i < self->allocation_count; i++)
    if (address >= self->allocations[i].begin && address < self->allocations[i].end)
      return (uint8_t)i;
  if (self->allocation_count == MOST_ALLOCATIONS ||
      !memory_find_allocation(address, &self->allocations[self->allocation_count]))
    return 0;
  return (uint8_t)self->allocation_count++;
}

// Addresses differ from run to run, and so would the sectors that the table below forgets.
static uint64_t sector_number(const sampler *self, uint8_t allocation, uint64_t sector) {
  return sector - self->allocations[allocation].begin / SECTOR_BYTES + ((uint64_t)allocation << 40);
}

// The table forgets a sector when another takes its place, as a cache does.
static bool is_new(sampler *self, uint64_t sector, bool writing) {
  const uint64_t hash = (2 * sector + writing) * 0x9e3779b97f4a7c15;
  uint32_t *entry = &self->seen_sectors[hash >> (64 - SECTOR_TABLE_BITS)];
  const uint32_t tag = (uint32_t)(hash >> 8) | 1, before = *entry;
  *entry = tag;
  return before != tag;
}

static void count_sectors(sampler *self, const lane_addresses *lanes, unit kind, step *taken) {
  uint64_t sectors[2 * LANES];
  int count = 0;
  FOR_EACH_LANE (lane, lanes->global) {
    const uint64_t last = (lanes->address[lane] + lanes->size[lane] - 1) / SECTOR_BYTES;
    for (uint64_t sector = lanes->address[lane] / SECTOR_BYTES; sector <= last; sector++) {
      int known = count;
      while (known && sectors[known - 1] != sector)
        known--;
      if (known) continue;
      sectors[count++] = sector;
      const uint64_t number = sector_number(self, taken->allocation, sector);
      taken->new_sectors += kind == UNIT_ATOMIC || is_new(self, number, kind == UNIT_STORE);
    }
  }
  if (count > taken->cycles) taken->cycles = (uint16_t)count;
}

static void clear_result(wave *w, const operand *result, uint64_t lanes) {
  if (lanes == w->all_lanes) {
    memset(w->v + result->first, 0, result->count * sizeof *w->v);
    return;
  }
  for (int word = 0; word < result->count; word++)
    FOR_EACH_LANE (lane, lanes)
      w->v[result->first + word][lane] = 0;
}

static void load_indices(wave *w, const instruction *in, const lane_addresses *lanes,
                         const memory_span *from) {
  FOR_EACH_LANE (lane, lanes->global)
    if (lanes->address[lane] >= from->begin &&
        lanes->address[lane] + transfer_bytes(in) <= from->end)
      transfer_load(w, in, in->operands[SLOT_RESULT].first, lane,
                    host_pointer(lanes->address[lane]));
}

static void access_memory(sampler *self, wave *w, const instruction *in, unit kind, step *taken) {
  lane_addresses lanes;
  addressing_resolve(w, in, &lanes);
  if (lanes.scratch | lanes.lds) { // these may hold a loop's counter
    wave_execute(w, in);
    return;
  }
  clear_result(w, &in->operands[SLOT_RESULT], active_lanes(w));
  if (!lanes.global) return;
  const uint64_t address = lanes.address[__builtin_ctzll(lanes.global)];
  taken->allocation = allocation_at(self, address);
  if (self->depth == SAMPLE_COSTS) count_sectors(self, &lanes, kind, taken);
  if (!w->id) {
    stream *own = &self->streams[w->current];
    *own = (stream){own->first ? own->first : address, address};
  }
  const memory_span *from = &self->allocations[taken->allocation];
  if (kind == UNIT_LOAD && taken->allocation && memory_has_copies(from->owner))
    load_indices(w, in, &lanes, from);
}

// Wide accesses carry only data, so they are made just for their bank conflicts.
static void access_lds(sampler *self, wave *w, const instruction *in, step *taken) {
  if (self->depth != SAMPLE_COSTS && transfer_bytes(in) > 8) return;
  instruction_profile *profile = &w->group->profile[w->current];
  profile->lds_cycles = 0;
  wave_execute(w, in);
  if (profile->lds_cycles > taken->cycles) taken->cycles = (uint16_t)profile->lds_cycles;
}

static void access_scalar_memory(sampler *self, wave *w, const instruction *in, step *taken) {
  const operand *result = &in->operands[SLOT_RESULT];
  const uint64_t address = read_scalar(w, &in->operands[SLOT_BASE]) +
                           read_scalar(w, &in->operands[SLOT_EXTRA]) +
                           (uint64_t)in->value[WITH_OFFSET];
  const uint64_t number = sector_number(self, allocation_at(self, address), address / SECTOR_BYTES);
  // Only the arguments are in every CU's cache after the first.
  taken->new_sectors =
      self->depth == SAMPLE_COSTS && is_new(self, number + ((uint64_t)w->id << 48), false);
  if (strstr(in->opcode->name, "_load_"))
    wave_execute(w, in);
  else if (result->kind == OPERAND_SCALAR)
    write_scalar(w, result, 0);
}

static void run_to_barrier(sampler *self, wave *w) {
  const sim_program *program = self->launch->program;
  trace *path = &self->traces[w->id];
  while (w->state == WAVE_RUNNING) {
    if ((uint32_t)w->next >= (uint32_t)program->count)
      wave_fault(w, NO_LANE, SIM_LAUNCH_FAILURE, "the wave leaves the kernel's code");
    w->current = w->next++;
    const instruction *in = &program->instructions[w->current];
    const operation *op = &self->operations[w->current];
    if (!in->opcode) wave_fault(w, NO_LANE, SIM_NOT_SUPPORTED, "unknown %s", in->unknown);
    if (path->count == MOST_STEPS)
      wave_fault(w, NO_LANE, SIM_TIMEOUT, "a loop is too long, and too irregular to shorten");
    if (wave_skips(w, in)) continue;
    step *taken = trace_append(w, path);
    taken->cycles = op->pipe;
    path->work += work_cycles(op);
    if (op->compared_type) note_comparison(self->skippers[w->id], w, op);
    if (op->unit == UNIT_MATRIX)
      clear_result(w, &in->operands[0], w->all_lanes);
    else if (is_vector_memory(op))
      access_memory(self, w, in, op->unit, taken);
    else if (op->unit == UNIT_LDS)
      access_lds(self, w, in, taken);
    else if (op->unit == UNIT_SCALAR_MEMORY)
      access_scalar_memory(self, w, in, taken);
    else
      wave_execute(w, in);
    if (op->unit == UNIT_BRANCH && in->target == w->next && w->next <= w->current)
      note_back_edge(self->skippers[w->id], w, path);
  }
}

// As on hardware, a wave that has ended counts as being at the barrier.
static void run_waves(sampler *self, int count) {
  for (bool any_left = true; any_left;) {
    for (int i = 0; i < count; i++)
      run_to_barrier(self, &self->group->waves[i]);
    any_left = false;
    for (wave *w = self->group->waves; w < self->group->waves + count; w++) {
      if (w->state == WAVE_ENDED) continue;
      w->state = WAVE_RUNNING;
      w->has_signalled = false;
      any_left = true;
    }
  }
}

bool sampler_run(sampler *self, uint64_t index, sample_depth depth) {
  workgroup *group = self->group;
  const int count = depth == SAMPLE_FIRST_WAVE ? 1 : group->wave_count;
  self->depth = depth;
  workgroup_place(group, index);
  memset(group->lds, 0, self->launch->lds_bytes);
  memset(self->streams, 0, (size_t)self->launch->program->count * sizeof *self->streams);
  if (depth == SAMPLE_COSTS)
    memset(self->seen_sectors, 0, sizeof *self->seen_sectors << SECTOR_TABLE_BITS);
  for (int i = 0; i < count; i++) {
    wave_start(&group->waves[i]);
    loop_skipper_reset(self->skippers[i]);
    trace *path = &self->traces[i];
    path->work = path->count = path->repeat_count = 0;
  }
  // An address that was made from missing data is no fault of the kernel's, so the run goes on.
  if (setjmp(group->on_fault) && group->fault.status != SIM_ILLEGAL_ADDRESS) return false;
  run_waves(self, count);
  return true;
}
