#include "tools/sim/inspect/inspect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sim/hip/device.h"
#include "tools/sim/inspect/classes.h"
#include "tools/sim/inspect/cubin.h"
#include "tools/sim/inspect/loops.h"
#include "tools/sim/inspect/resources.h"
#include "tools/sim/isa/decode.h"
#include "tools/sim/state/profile.h"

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
    describe_resources(&object, kernel, request->threads, request->dynamic_lds, inspection);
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
