#include "tools/predict/device_model.h"

#include <math.h>
#include <string.h>

#include "tools/predict/calibration.h"

const device_model device_models[] = {
    {"gfx942", "MI300X", 304, 8, 2.1, 5.3, 192e9, true, FITTED_TO_MI300X},
    {"gfx942", "MI308X", 80, 4, 1.42, 5.3, 192e9, false, FITTED_TO_MI308X},
    {"gfx950", "MI355X", 256, 8, 2.4, 8, 288e9, false, FITTED_TO_MI355X},
    {0}};

const device_model *device_model_of(const char *arch, int64_t compute_units) {
  for (const device_model *model = device_models; model->arch; ++model)
    if (!strcmp(model->arch, arch) && (!compute_units || compute_units == model->compute_units))
      return model;
  return NULL;
}

ts_timing_options timing_options_of(const device_model *model) {
  return (ts_timing_options){.compute_units = model->compute_units,
                             .xcds = model->xcds,
                             .l2_bytes = 4 << 20,
                             .cache_bytes = 256 << 20,
                             .stall_latency = 1e3 * model->fitted.latency_us * model->gigahertz};
}

const char *stall_name(ts_stall cause) {
#define NAME(enumerator, name) name,
  static const char *const names[] = {TS_STALLS(NAME)};
  return names[cause];
}

static double cycles_at(const ts_round *round, double latency) {
  int point = 0;
  while (point < TS_LATENCY_POINTS - 2 && latency > TS_LEAST_LATENCY << (point + 1))
    ++point;
  const double place = latency / (TS_LEAST_LATENCY << point) - 1;
  return round->cycles[point] + place * (round->cycles[point + 1] - round->cycles[point]);
}

// In microseconds, for one repeat of a round.
typedef struct round_time {
  double core, memory, fabric, l2, atomics, writes, whole;
  double cycles;
} round_time;

static round_time time_round(const device_model *model, const ts_launch_record *launch,
                             const ts_round *round) {
  const device_constants *c = &model->fitted;
  const double megabytes =
      round->workgroups / launch->workgroups * 1e-6; // for each of the launch's
  round_time time = {
      .memory = megabytes * (launch->memory_bytes + launch->written_bytes) / c->memory_tbps,
      .fabric = megabytes * (launch->fabric_bytes + launch->written_bytes) / c->fabric_tbps,
      .atomics = megabytes * launch->atomic_bytes / c->atomic_tbps,
      .writes = megabytes * launch->written_bytes / c->write_tbps};
  const double streaming = fmax(time.memory, time.fabric),
               busiest = round->load / launch->workgroups;
  const double hits = busiest * (launch->l2_bytes - launch->fabric_bytes) / c->hit_bytes_per_cycle;
  const double misses_us = busiest * launch->fabric_bytes / (1e3 * c->miss_gbps);
  const double *busy = launch->busy;
  const double active = (busy[TS_STALL_MATRIX] + busy[TS_STALL_VECTOR] + busy[TS_STALL_LDS]) *
                        round->workgroups / model->compute_units;
  // Busy pipes lower the clock and busy memory answers later, which changes how busy they are.
  double megahertz = 1e3 * model->gigahertz, latency_us = c->latency_us;
  for (int pass = 0; pass < 4; ++pass) {
    time.cycles = fmax(cycles_at(round, latency_us * megahertz), 1);
    time.core = time.cycles / megahertz;
    time.l2 = hits / megahertz + misses_us;
    const double moving = fmax(fmax(streaming, time.atomics), time.l2);
    time.whole = time.core * pow(1 + pow(moving / time.core, c->overlap), 1 / c->overlap) +
                 time.writes + c->round_us;
    const double activity = (active / megahertz + streaming) / time.whole;
    megahertz = 1e3 * model->gigahertz / (1 + c->throttling * activity);
    latency_us = c->latency_us * (1 + streaming / time.whole);
  }
  return time;
}

static double starting_us(const device_model *model, const ts_launch_record *launch) {
  return model->fitted.launch_us + model->fitted.fetch_us_per_kib * launch->code_bytes / 1024;
}

double launch_us(const device_model *model, const ts_launch_record *launch) {
  double us = starting_us(model, launch);
  for (const ts_round *round = launch->rounds; round < launch->rounds + 2; ++round)
    if (round->repeats > 0) us += round->repeats * time_round(model, launch, round).whole;
  return us;
}

// A pipe that is this busy is the limit. Otherwise it is what the waves wait for longest.
static const double SATURATED = 0.7;

static const char *core_bound(const ts_launch_record *launch, double load, double cycles) {
  ts_stall busiest = 0, longest = 0;
  for (ts_stall pipe = 0; pipe < (ts_stall)TS_PIPE_COUNT; ++pipe)
    if (launch->busy[pipe] > launch->busy[busiest]) busiest = pipe;
  if (launch->busy[busiest] * load >= SATURATED * cycles) return stall_name(busiest);
  double waited[TS_STALL_COUNT] = {0};
  for (uint32_t i = 0; i < launch->instruction_count; ++i) {
    const ts_timed_instruction *timed = &launch->instructions[i];
    waited[TS_STALL_ISSUE] += timed->executions * timed->issue;
    for (ts_stall cause = 0; cause < TS_STALL_COUNT; ++cause)
      waited[cause] += timed->executions * timed->stalls[cause];
  }
  for (ts_stall cause = 0; cause < TS_STALL_COUNT; ++cause)
    if (waited[cause] > waited[longest]) longest = cause;
  return stall_name(longest);
}

double matrix_share(const device_model *model, const ts_launch_record *launch) {
  const ts_round *round = ts_first_round(launch);
  return launch->busy[TS_STALL_MATRIX] * round->load / time_round(model, launch, round).cycles;
}

kernel_time time_launch(const device_model *model, const ts_launch_record *launch) {
  const ts_round *round = ts_first_round(launch);
  const round_time time = time_round(model, launch, round);
  const double rounds = launch->rounds[0].repeats + launch->rounds[1].repeats;
  const kernel_time parts[] = {
      {time.core, core_bound(launch, round->load, time.cycles)},
      {time.memory, "memory bandwidth"},
      {time.fabric, "cache bandwidth"},
      {time.l2, "l2 bandwidth"},
      {time.atomics, "atomics"},
      {time.writes, "writes"},
      {starting_us(model, launch) / rounds + model->fitted.round_us, "launch"}};
  const kernel_time *largest = parts;
  for (const kernel_time *part = parts; part < parts + sizeof parts / sizeof *parts; ++part)
    if (part->us > largest->us) largest = part;
  return (kernel_time){launch_us(model, launch), largest->bound};
}
