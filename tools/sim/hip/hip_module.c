// HIP's modules and launches.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sim/exec/dispatch.h"
#include "tools/sim/exec/scheduler.h"
#include "tools/sim/hip/device.h"
#include "tools/sim/hip/hip.h"
#include "tools/sim/isa/decode.h"
#include "tools/sim/state/device_memory.h"
#include "tools/sim/timing/recorder.h"

// A sim_function is the address of one of the object's kernels.
struct sim_module {
  sim_module *next;
  code_object object;
  sim_program program;
  unsigned char *image; // in device memory, for the constants that kernels read
};

static sim_module *modules;

static void destroy_module(sim_module *module) {
  if (module->image) memory_free(module->image);
  program_free(&module->program);
  code_object_close(&module->object);
  free(module);
}

static bool check_target(sim_device *device, const code_object *object) {
  return object->target == device->target ||
         sim_reject(&device->error, SIM_NO_BINARY,
                    "the code object is for %s, but the simulated device is %s (TILESMITH_SIM_ARCH "
                    "chooses it)",
                    object->target->name, device->target->name);
}

static bool load_module(sim_device *device, sim_module **loaded, const void *image, size_t size) {
  sim_error *error = &device->error;
  if (!loaded || !image) return sim_reject(error, SIM_INVALID_VALUE, "the module or image is null");
  sim_module *module = calloc(1, sizeof *module);
  if (!module) return sim_out_of_memory(error);
  code_object *object = &module->object;
  if (code_object_open(object, image, size, error) && check_target(device, object) &&
      program_decode(&module->program, object, error))
    module->image = memory_allocate(code_object_span(object) + 1, error);
  if (!module->image || !code_object_place(object, module->image, error)) {
    destroy_module(module);
    return false;
  }
  module->next = modules;
  *loaded = modules = module;
  return true;
}

sim_status hipModuleLoadData(sim_module **module, const void *image) {
  sim_device *device = device_enter();
  if (device) load_module(device, module, image, ELF_SIZE_UNKNOWN);
  return device_leave();
}

sim_status hipModuleLoad(sim_module **module, const char *path) {
  sim_device *device = device_enter();
  if (!device) return device_leave();
  FILE *file = path ? fopen(path, "rb") : NULL;
  const char *cause = path && !file ? strerror(errno) : "it is no regular file under 2 GiB";
  long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
  char *image = size >= 0 && size < INT32_MAX ? malloc((size_t)size + 1) : NULL;
  if (image && !fseek(file, 0, SEEK_SET) && fread(image, 1, (size_t)size, file) == (size_t)size)
    load_module(device, module, image, (size_t)size);
  else
    sim_reject(&device->error, SIM_NO_FILE, "cannot read %s: %s", path ? path : "a null path",
               cause);
  free(image);
  if (file) fclose(file);
  return device_leave();
}

static sim_module **link_to(const sim_module *module, sim_error *error) {
  for (sim_module **link = &modules; *link; link = &(*link)->next)
    if (*link == module) return link;
  sim_reject(error, SIM_INVALID_HANDLE, "%p is not a loaded module", (const void *)module);
  return NULL;
}

sim_status hipModuleUnload(sim_module *module) {
  sim_device *device = device_enter();
  sim_module **link = device ? link_to(module, &device->error) : NULL;
  if (link) {
    *link = module->next;
    destroy_module(module);
  }
  return device_leave();
}

sim_status hipModuleGetFunction(sim_function **function, sim_module *module, const char *name) {
  sim_device *device = device_enter();
  if (device && (!function || !name))
    sim_reject(&device->error, SIM_INVALID_VALUE, "the function or its name is null");
  else if (device && link_to(module, &device->error))
    *function = (sim_function *)code_object_kernel(&module->object, name, &device->error);
  return device_leave();
}

static bool find_kernel(sim_launch *launch, const sim_function *function, sim_error *error) {
  for (const sim_module *module = modules; module; module = module->next) {
    for (size_t i = 0; i < module->object.kernel_count; i++) {
      if ((const void *)&module->object.kernels[i] != function) continue;
      launch->object = &module->object;
      launch->program = &module->program;
      launch->kernel = &module->object.kernels[i];
      launch->image = (uintptr_t)module->image;
      return true;
    }
  }
  sim_reject(error, SIM_INVALID_HANDLE, "%p is not a function of a loaded module",
             (const void *)function);
  return false;
}

static bool read_extra(sim_launch *launch, void *const *extra, sim_error *error) {
  if (extra && launch->parameters)
    return sim_reject(error, SIM_INVALID_VALUE, "a launch takes kernelParams or extra, not both");
  for (; extra && (uintptr_t)extra[0] != EXTRA_END; extra += 2) {
    if ((uintptr_t)extra[0] == EXTRA_BUFFER_POINTER)
      launch->packed = extra[1];
    else if ((uintptr_t)extra[0] == EXTRA_BUFFER_SIZE && extra[1])
      launch->packed_size = *(const size_t *)extra[1];
    else
      return sim_reject(error, SIM_INVALID_VALUE, "a launch's extra has the unknown key %p",
                        extra[0]);
  }
  return true;
}

sim_status hipModuleLaunchKernel(sim_function *function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned dynamic_lds, void *stream,
                                 void **parameters, void **extra) {
  sim_device *device = device_enter();
  if (!device) return device_leave();
  sim_error *error = &device->error;
  sim_launch launch = {.grid = {grid_x, grid_y, grid_z},
                       .block = {block_x, block_y, block_z},
                       .dynamic_lds = dynamic_lds,
                       .parameters = parameters,
                       .options = device->options};
  if (find_kernel(&launch, function, error) && check_target(device, launch.object) &&
      stream_check(stream, error) && read_extra(&launch, extra, error))
    launch_run(&launch, recorder_is_on() ? recorder_run : scheduler_run, &device->statistics,
               error);
  return device_leave();
}
