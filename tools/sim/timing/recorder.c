#include "tools/sim/timing/recorder.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/sim/inspect/resources.h"
#include "tools/sim/isa/bits.h"
#include "tools/sim/timing/steady_state.h"
#include "tools/sim/timing/survey.h"

// A load this near to a whole number of workgroups needs no second replay.
static const double NEARLY = 0.1;

static struct {
  bool is_on;
  ts_timing_options device;
  ts_recording recording;
  // What the call's earlier launches have left in the memory-side cache.
  struct {
    uint64_t allocation;
    double bytes;
  } written[MOST_ALLOCATIONS];
} recorder;

void recorder_begin(const ts_timing_options *options) {
  ts_recording_free(&recorder.recording);
  memset(&recorder, 0, sizeof recorder);
  recorder.is_on = true;
  recorder.device = *options;
}

bool recorder_is_on(void) {
  return recorder.is_on;
}

ts_recording recorder_end(void) {
  const ts_recording made = recorder.recording;
  memset(&recorder, 0, sizeof recorder);
  return made;
}

void ts_recording_free(ts_recording *recording) {
  for (size_t i = 0; i < recording->count; i++)
    free(recording->launches[i].instructions);
  free(recording->launches);
  *recording = (ts_recording){0};
}

// Bytes of one workgroup.
typedef struct traffic {
  double read, written, atomic;
  double surveyed, unshared; // of `read`
} traffic;

static void add_step(ts_launch_record *record, const operation *op, const step *taken, double times,
                     double unshared, traffic *moved) {
  record->instructions[taken->instruction].executions += times;
  double *busy = record->busy;
  if (op->unit == UNIT_MATRIX) {
    busy[TS_STALL_MATRIX] += times * op->pipe / SIMDS;
    busy[TS_STALL_VECTOR] += times * TURN / SIMDS;
  }
  if (op->unit == UNIT_VECTOR) busy[TS_STALL_VECTOR] += times * op->pipe / SIMDS;
  if (op->unit == UNIT_LDS) busy[TS_STALL_LDS] += times * taken->cycles;
  if (!is_vector_memory(op)) return;
  busy[TS_STALL_L1] += times * taken->cycles;
  const double bytes = times * taken->new_sectors * SECTOR_BYTES;
  if (op->unit == UNIT_STORE || op->unit == UNIT_ATOMIC) {
    *(op->unit == UNIT_STORE ? &moved->written : &moved->atomic) += bytes;
    return;
  }
  moved->read += bytes;
  moved->surveyed += unshared > 0 ? bytes : 0;
  moved->unshared += unshared * bytes;
}

static double *written_to(uint64_t allocation) {
  int at = 0;
  while (at < MOST_ALLOCATIONS - 1 && recorder.written[at].allocation &&
         recorder.written[at].allocation != allocation)
    at++;
  recorder.written[at].allocation = allocation;
  return &recorder.written[at].bytes;
}

// A tensor comes from memory once. One that fits in half of L2 crosses the fabric once an XCD.
static void add_traffic(ts_launch_record *record, const memory_span *allocation,
                        const traffic *moved) {
  const ts_timing_options *device = &recorder.device;
  const double size = (double)(allocation->end - allocation->begin), count = record->workgroups;
  double fabric =
      count * moved->read * (moved->surveyed > 0 ? moved->unshared / moved->surveyed : 1);
  if (size <= device->l2_bytes / 2) fabric = fmin(fabric, size * device->xcds);
  double *written = written_to(allocation->begin);
  const double cached = *written <= device->cache_bytes / 2 ? *written : 0;
  record->l2_bytes += count * moved->read;
  record->fabric_bytes += fabric;
  record->memory_bytes += fmax(fmin(fabric, size) - cached, 0);
  record->written_bytes += count * moved->written;
  record->atomic_bytes += count * moved->atomic;
  *written += count * moved->written;
}

static bool count_work(ts_launch_record *record, const sampler *longest, const survey *others) {
  traffic moved[MOST_ALLOCATIONS] = {{0}};
  for (int i = 0; i < longest->group->wave_count; i++) {
    const trace *path = &longest->traces[i];
    double *weights = trace_weights(path);
    if (!weights) return false;
    for (const step *taken = path->steps; taken < path->steps + path->count; taken++)
      add_step(record, &longest->operations[taken->instruction], taken,
               weights[taken - path->steps], others->unshared[taken->instruction],
               &moved[taken->allocation]);
    free(weights);
  }
  for (int i = 1; i < longest->allocation_count; i++)
    add_traffic(record, &longest->allocations[i], &moved[i]);
  return true;
}

static void time_round(ts_round *round, const steady_state *longest) {
  const int fewer = (int)(round->load + NEARLY);
  const double rest = round->load - fewer;
  for (int point = 0; round->repeats > 0 && point < TS_LATENCY_POINTS; point++) {
    const int64_t latency = TS_LEAST_LATENCY << point;
    const double cycles = fewer ? steady_cycles(longest, fewer, latency) : 0;
    round->cycles[point] =
        fewer && rest < NEARLY
            ? cycles * round->load / fewer
            : cycles + rest * (steady_cycles(longest, fewer + 1, latency) - cycles);
  }
}

static void plan_rounds(ts_launch_record *record, const survey *sampled, int resident) {
  const ts_timing_options *device = &recorder.device;
  const double places = (double)device->compute_units * resident;
  record->workgroups = device->fills_device ? places : survey_total(sampled);
  const double busiest =
      device->fills_device ? resident : survey_busiest(sampled, device->compute_units);
  const double full = floor(record->workgroups / places);
  const double rest = record->workgroups - full * places, load = busiest - full * resident;
  // Uneven workgroups may leave the last ones more than a round.
  const double repeats = rest > 0 && load > 0 ? fmax(load / resident, 1) : 0;
  record->rounds[0] = (ts_round){full, places, resident, {0}};
  record->rounds[1] = (ts_round){repeats, rest / fmax(repeats, 1), fmin(load, resident), {0}};
}

// Leaves only the instructions that ran.
static bool describe_instructions(ts_launch_record *record, const steady_state *longest) {
  const sim_program *program = longest->recorded->launch->program;
  const ts_round *first = ts_first_round(record);
  if (recorder.device.stall_latency > 0 &&
      !steady_stalls(longest, GREATER((int)(first->load + NEARLY), 1),
                     (int64_t)recorder.device.stall_latency, record->instructions))
    return false;
  for (int32_t i = 0; i < program->count; i++) {
    ts_timed_instruction timed = record->instructions[i];
    if (timed.executions == 0) continue;
    timed.address = program->instructions[i].address;
    timed.issue = longest->recorded->operations[i].issue;
    record->instructions[record->instruction_count++] = timed;
    record->code_bytes += program->instructions[i].size;
  }
  return true;
}

static bool record_launch(ts_launch_record *record, sampler *runner, sim_error *error) {
  const sim_launch *launch = runner->launch;
  ts_inspection resources = {0};
  describe_resources(launch->object, launch->kernel, launch->threads, launch->dynamic_lds,
                     &resources);
  const int resident = (int)GREATER(resources.workgroups_per_cu, 1);
  survey sampled;
  steady_state longest = {0};
  bool ok = survey_launch(&sampled, runner, &recorder.device, resident);
  if (!ok) {
    *error = runner->group->fault;
  } else if (steady_state_prepare(&longest, runner)) {
    plan_rounds(record, &sampled, resident);
    time_round(&record->rounds[0], &longest);
    time_round(&record->rounds[1], &longest);
    ok = (count_work(record, runner, &sampled) && describe_instructions(record, &longest)) ||
         sim_out_of_memory(error);
  } else {
    ok = sim_out_of_memory(error);
  }
  steady_state_free(&longest);
  survey_free(&sampled);
  return ok;
}

static ts_launch_record *add_record(const sim_launch *launch) {
  ts_recording *all = &recorder.recording;
  ts_launch_record *grown = realloc(all->launches, (all->count + 1) * sizeof *grown);
  if (!grown) return NULL;
  all->launches = grown;
  ts_launch_record *record = &grown[all->count++];
  *record = (ts_launch_record){
      .instructions = calloc((size_t)launch->program->count, sizeof *record->instructions)};
  snprintf(record->kernel, sizeof record->kernel, "%s", launch->kernel->name);
  return record->instructions ? record : NULL;
}

bool recorder_run(const sim_launch *given, ts_sim_statistics *statistics, sim_error *error) {
  (void)statistics;
  const sim_target *target = given->object->target;
  if (target->major != 9 || target->minor < 4)
    return sim_reject(error, SIM_NOT_SUPPORTED, "there is no timing model of %s", target->name);
  sim_launch launch = *given;
  launch.options.profile = true;
  ts_launch_record *record = add_record(&launch);
  operation *operations = describe_operations(launch.program, target);
  sampler runner = {0};
  const bool ok = record && operations && sampler_open(&runner, &launch, operations)
                      ? record_launch(record, &runner, error)
                      : sim_out_of_memory(error);
  sampler_close(&runner);
  free(operations);
  return ok;
}
