#include "tools/sim/inspect/inspect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sim/hip/device.h"
#include "tools/sim/inspect/classes.h"
#include "tools/sim/inspect/cubin.h"
#include "tools/sim/inspect/loops.h"
#include "tools/sim/inspect/occupancy.h"
#include "tools/sim/isa/decode.h"
#include "tools/sim/state/profile.h"

// In the kernel descriptor: a workgroup may spread over a pair of compute units.
enum { USES_PAIR = 1 << 29 };

static void describe_resources(const code_object *object, const sim_kernel *kernel,
                               const ts_inspect_request *request, ts_inspection *inspection) {
  snprintf(inspection->arch, sizeof inspection->arch, "%s", object->target->name);
  inspection->vgprs = kernel->vgprs;
  inspection->agprs = kernel->agprs;
  inspection->sgprs = kernel->sgprs;
  inspection->scratch_bytes = kernel->descriptor.scratch_bytes;
  inspection->lds_bytes = kernel->descriptor.lds_bytes + request->dynamic_lds;
  const sim_target *target = object->target;
  const sim_family *family = target->family;
  uint32_t units = family->pairs_compute_units && kernel->descriptor.resources1 & USES_PAIR ? 2 : 1;
  bool lacks_sgprs = family->simd_sgprs && kernel->sgprs * family->most_waves > family->simd_sgprs;
  occupancy_limits limits = {
      .wave_size = (uint32_t)family->lanes,
      .simds = family->pairs_compute_units ? 2 * units : 4,
      .most_waves = family->most_waves - lacks_sgprs,
      .register_granule = target->register_granule,
      .register_capacity = target->lane_registers,
      // What is allocated, which a launch bound can raise above what is used.
      .registers = ((kernel->descriptor.resources1 & 63) + 1) * 8,
      .lds_bytes = inspection->lds_bytes,
      .lds_granule = target->lds_granule,
      .lds_capacity = units * target->lds_bytes};
  find_occupancy(limits, request->threads ? request->threads : kernel->max_threads, inspection);
}

static void add_costs(ts_memory_costs *sum, const instruction_profile *part) {
  sum->lds_cycles += part->lds_cycles;
  sum->lds_conflict_cycles += part->lds_conflict_cycles;
  sum->global_bytes_useful += part->global_bytes_useful;
  sum->global_bytes_moved += part->global_bytes_moved;
}

static void summarize_loop(ts_loop *loop) {
#define LETTER(enumerator, name, letter) letter,
  static const char letters[] = {TS_INSTRUCTION_CLASSES(LETTER)};
  uint32_t *counts = loop->counts;
  bool waits_for_all = false;
  for (uint32_t i = 0; i < loop->length; i++) {
    const ts_loop_instruction *in = &loop->instructions[i];
    counts[in->kind]++;
    loop->order[i] = letters[in->kind];
    waits_for_all |= waits_for_all_loads(in->text);
  }
  uint32_t mfmas = counts[TS_CLASS_MFMA];
  uint32_t others = loop->length - mfmas - counts[TS_CLASS_WAIT] - counts[TS_CLASS_NOP];
  loop->others_per_mfma = mfmas ? (double)others / mfmas : 0;
  loop->drains_prefetch =
      waits_for_all && counts[TS_CLASS_GLOBAL_LOAD] + counts[TS_CLASS_DIRECT_LOAD];
}

static bool describe_loop(const sim_program *program, const hot_loop *found,
                          const instruction_profile *profile, ts_loop *loop) {
  loop->instructions = calloc(found->length + 1, sizeof *loop->instructions);
  loop->order = calloc(found->length + 1, 1);
  if (!loop->instructions || !loop->order) return false;
  while (loop->length < found->length) {
    int32_t index = found->members[loop->length];
    const instruction *in = &program->instructions[index];
    ts_loop_instruction *entry = &loop->instructions[loop->length++];
    *entry =
        (ts_loop_instruction){strdup(in->text), in->address, class_of_instruction(in->text), {0}};
    if (!entry->text) return false;
    if (!profile) continue;
    loop->ran |= profile[index].executions > 0;
    add_costs(&entry->costs, &profile[index]);
    add_costs(&loop->costs, &profile[index]);
  }
  summarize_loop(loop);
  return true;
}

static bool describe_code(const sim_program *program, const sim_kernel *kernel, uint32_t loop_rank,
                          ts_inspection *inspection) {
  device_lock();
  instruction_profile *profile = profile_take(kernel->name, program->count);
  device_leave();
  inspection->profiled = profile != NULL;
  for (int32_t i = 0; profile && i < program->count; i++)
    add_costs(&inspection->costs, &profile[i]);
  hot_loop found;
  bool described =
      find_hot_loop(program, program_index_of(program, kernel->entry), loop_rank, &found) &&
      describe_loop(program, &found, profile, &inspection->loop);
  inspection->loop_count = found.loop_count;
  free(found.members);
  free(profile);
  return described;
}

static bool inspect_code_object(const ts_inspect_request *request, ts_inspection *inspection,
                                sim_error *error) {
  code_object object;
  sim_program program;
  if (!code_object_open(&object, request->code, request->size, error)) return false;
  const sim_kernel *kernel = code_object_kernel(&object, request->kernel, error);
  bool inspected = kernel && program_decode(&program, &object, error);
  if (inspected) {
    describe_resources(&object, kernel, request, inspection);
    inspected =
        describe_code(&program, kernel, request->loop_rank, inspection) || sim_out_of_memory(error);
    program_free(&program);
  }
  code_object_close(&object);
  return inspected;
}

bool ts_inspect(const ts_inspect_request *request, ts_inspection *inspection) {
  *inspection = (ts_inspection){0};
  sim_error error;
  elf_file elf;
  bool inspected =
      elf_open(&elf, request->code, request->size, &error) &&
      (elf.header->e_machine == EM_CUDA ? inspect_cubin(&elf, request, inspection, &error)
                                        : inspect_code_object(request, inspection, &error));
  elf_close(&elf);
  if (inspected) return true;
  ts_inspection_free(inspection);
  snprintf(inspection->error, sizeof inspection->error, "%.511s", error.text);
  return false;
}

void ts_inspection_free(ts_inspection *inspection) {
  for (uint32_t i = 0; i < inspection->loop.length; i++)
    free(inspection->loop.instructions[i].text);
  free(inspection->loop.instructions);
  free(inspection->loop.order);
  *inspection = (ts_inspection){0};
}
