#include "tools/sim/exec/dispatch.h"

#include <stdlib.h>
#include <string.h>

#include "tools/sim/state/device_memory.h"

enum { DYNAMIC_STACK_BYTES = 1024 };
// Compilers widen scalar loads past the last argument.
enum { ARGUMENT_SLACK = 64 };
// Round to nearest, denormals kept, NaN clamped to zero, IEEE: what HIP compiles for by default.
enum { FLOAT_MODE = 0xaf0000 };

// The parts of an HSA dispatch packet that kernels read.
typedef struct dispatch_packet {
  uint16_t header, dimensions, block[3], reserved;
  uint32_t threads[3], scratch_bytes, lds_bytes;
  uint64_t rest[4];
} dispatch_packet;

static bool is_hidden(const kernel_argument *argument) {
  return !strncmp(argument->kind, "hidden_", 7);
}

static size_t explicit_bytes(const sim_kernel *kernel) {
  size_t end = 0;
  for (size_t i = 0; i < kernel->argument_count; i++) {
    const kernel_argument *argument = &kernel->arguments[i];
    if (!is_hidden(argument) && argument->offset + argument->size > end)
      end = argument->offset + argument->size;
  }
  return end;
}

static bool check_shape(const sim_launch *launch, sim_error *error) {
  const sim_kernel *kernel = launch->kernel;
  const uint32_t *grid = launch->grid, *block = launch->block, *required = kernel->required_threads;
  double threads = 1;
  for (int axis = 0; axis < 3; axis++) {
    if (!grid[axis] || !block[axis] || (uint64_t)grid[axis] * block[axis] > UINT32_MAX)
      return sim_reject(error, SIM_INVALID_CONFIGURATION,
                        "kernel %s is launched with %u workgroups of %u threads along %c; there "
                        "must be 1 to 4294967295 threads",
                        kernel->name, grid[axis], block[axis], 'x' + axis);
    if (axis && grid[axis] > UINT16_MAX + 1 &&
        launch->object->target->family->ids_in_trap_registers)
      return sim_reject(
          error, SIM_INVALID_CONFIGURATION,
          "kernel %s is launched with %u workgroups along %c; %s numbers them in 16 bits",
          kernel->name, grid[axis], 'x' + axis, launch->object->target->name);
    threads *= block[axis];
  }
  if (threads > kernel->max_threads)
    return sim_reject(error, SIM_INVALID_CONFIGURATION,
                      "kernel %s is launched with %.0f threads but compiled for at most %u",
                      kernel->name, threads, kernel->max_threads);
  if (required[0] && memcmp(required, block, sizeof launch->block) != 0)
    return sim_reject(error, SIM_INVALID_CONFIGURATION,
                      "kernel %s is launched with %ux%ux%u threads but requires %ux%ux%u",
                      kernel->name, block[0], block[1], block[2], required[0], required[1],
                      required[2]);
  return true;
}

static bool check_resources(const sim_launch *launch, sim_error *error) {
  const sim_kernel *kernel = launch->kernel;
  const sim_target *target = launch->object->target;
  if ((uint64_t)kernel->descriptor.lds_bytes + launch->dynamic_lds > target->lds_bytes)
    return sim_reject(error, SIM_INVALID_CONFIGURATION,
                      "kernel %s needs %u static and %u dynamic bytes of LDS; %s has %u",
                      kernel->name, kernel->descriptor.lds_bytes, launch->dynamic_lds, target->name,
                      target->lds_bytes);
  // IEEE mode matters only to signalling NaNs, which are not told apart.
  uint32_t mode = kernel->descriptor.resources1 | CLAMPS_NAN | IEEE_MODE;
  if (!(mode & KEEPS_F32_DENORMALS)) mode |= KEEPS_F32_DENORMALS;
  if ((mode ^ FLOAT_MODE) & target->family->float_mode_bits)
    return sim_reject(error, SIM_NOT_SUPPORTED,
                      "kernel %s does not round to nearest, or flushes denormals in a way that is "
                      "not simulated",
                      kernel->name);
  if (launch->options.waived & TS_SIM_ARGUMENT_SIZE) return true;
  size_t needed = explicit_bytes(kernel), given = launch->packed ? launch->packed_size : 0;
  // A host struct may be padded at its end.
  if (!launch->parameters && (given < needed || given > (needed + 15) / 16 * 16))
    return sim_reject(error, SIM_INVALID_VALUE,
                      "kernel %s takes %zu bytes of arguments but is given %zu", kernel->name,
                      needed, given);
  return true;
}

static uint16_t dimensions(const sim_launch *launch) {
  uint16_t count = 3;
  while (count > 1 && launch->grid[count - 1] == 1 && launch->block[count - 1] == 1)
    count--;
  return count;
}

// The others (remainders, offsets, and pointers to services that are not simulated) are zero.
static uint64_t hidden_value(const sim_launch *launch, const char *kind) {
  unsigned axis = (unsigned)(kind[strlen(kind) - 1] - 'x');
  if (axis < 3 && !strncmp(kind, "hidden_block_count_", 19)) return launch->grid[axis];
  if (axis < 3 && !strncmp(kind, "hidden_group_size_", 18)) return launch->block[axis];
  if (!strcmp(kind, "hidden_grid_dims")) return dimensions(launch);
  if (!strcmp(kind, "hidden_dynamic_lds_size")) return launch->dynamic_lds;
  return 0;
}

static bool write_arguments(const sim_launch *launch, unsigned char *to, sim_error *error) {
  const sim_kernel *kernel = launch->kernel;
  size_t needed = explicit_bytes(kernel);
  if (!launch->parameters && launch->packed)
    memcpy(to, launch->packed, needed < launch->packed_size ? needed : launch->packed_size);
  for (size_t i = 0; i < kernel->argument_count; i++) {
    const kernel_argument *argument = &kernel->arguments[i];
    if (is_hidden(argument)) {
      uint64_t value = hidden_value(launch, argument->kind);
      memcpy(to + argument->offset, &value, argument->size < 8 ? argument->size : 8);
    } else if (launch->parameters) {
      if (!launch->parameters[i])
        return sim_reject(error, SIM_INVALID_VALUE, "parameter %zu of kernel %s is a null pointer",
                          i, kernel->name);
      memcpy(to + argument->offset, launch->parameters[i], argument->size);
    }
  }
  return true;
}

static void write_packet(const sim_launch *launch, dispatch_packet *packet) {
  packet->dimensions = dimensions(launch);
  for (int axis = 0; axis < 3; axis++) {
    packet->block[axis] = (uint16_t)launch->block[axis];
    packet->threads[axis] = launch->block[axis] * launch->grid[axis];
  }
  packet->scratch_bytes = launch->scratch_bytes;
  packet->lds_bytes = launch->lds_bytes;
}

bool launch_run(sim_launch *launch, launch_runner *run, ts_sim_statistics *statistics,
                sim_error *error) {
  if (!check_shape(launch, error) || !check_resources(launch, error)) return false;
  const kernel_descriptor *descriptor = &launch->kernel->descriptor;
  launch->threads = launch->block[0] * launch->block[1] * launch->block[2];
  launch->lds_bytes = descriptor->lds_bytes + launch->dynamic_lds;
  launch->scratch_bytes = descriptor->scratch_bytes +
                          (descriptor->properties & USES_DYNAMIC_STACK ? DYNAMIC_STACK_BYTES : 0);

  size_t size = sizeof(dispatch_packet) + descriptor->argument_bytes + ARGUMENT_SLACK;
  unsigned char *block = memory_allocate(size, error);
  if (!block) return false;
  launch->dispatch_packet = (uintptr_t)block;
  launch->arguments = (uintptr_t)block + sizeof(dispatch_packet);
  write_packet(launch, (dispatch_packet *)block);
  ts_sim_region constants = {"the kernel's arguments", block, size, 1, 0, 1, 0, true};
  bool passed = write_arguments(launch, block + sizeof(dispatch_packet), error) &&
                memory_declare_region(&constants, error) && run(launch, statistics, error);
  memory_forget_writers();
  memory_free(block);
  return passed;
}
