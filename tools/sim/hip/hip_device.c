// HIP's calls about the device, and about errors.
#include <stdio.h>
#include <string.h>

#include "tools/sim/hip/device.h"
#include "tools/sim/hip/hip.h"

#define NAME_FORMAT "Tilesmith simulated %s"
#define MEMORY_BYTES ((size_t)192 << 30)
enum { NAME_SIZE = 256 };

// NULL unless the ordinal is that of the one device, and `result` is somewhere to write.
static sim_device *enter_for(int ordinal, const void *result) {
  sim_device *device = device_enter();
  if (device && ordinal)
    sim_reject(&device->error, SIM_INVALID_DEVICE, "there is no device %d, only device 0", ordinal);
  else if (device && !result)
    sim_reject(&device->error, SIM_INVALID_VALUE, "the pointer for the result is null");
  else
    return device;
  return NULL;
}

sim_status hipInit(unsigned flags) {
  sim_device *device = device_enter();
  if (device && flags) sim_reject(&device->error, SIM_INVALID_VALUE, "hipInit takes no flags");
  return device_leave();
}

sim_status hipGetDeviceCount(int *count) {
  if (enter_for(0, count)) *count = 1;
  return device_leave();
}

sim_status hipDeviceGet(int *handle, int ordinal) {
  if (enter_for(ordinal, handle)) *handle = 0;
  return device_leave();
}

sim_status hipGetDevice(int *ordinal) {
  return hipDeviceGet(ordinal, 0);
}

sim_status hipSetDevice(int ordinal) {
  return hipDeviceGet(&(int){0}, ordinal);
}

sim_status hipDeviceGetName(char *name, int size, int ordinal) {
  const sim_device *device = enter_for(ordinal, size > 0 ? name : NULL);
  if (device) snprintf(name, (size_t)size, NAME_FORMAT, device->target->name);
  return device_leave();
}

typedef enum layout { ROCM_5, ROCM_6 } layout;

// A number about the device: its hipDeviceAttribute_t, and its offset in either hipDeviceProp_t.
typedef struct device_fact {
  int attribute, offset[2], value;
} device_fact;

enum { FACT_COUNT = 13 };

static device_fact fact(const sim_device *device, int index) {
  const sim_target *target = device->target;
  const int rows = target->family->ids_in_trap_registers ? UINT16_MAX + 1 : INT32_MAX;
  const device_fact facts[FACT_COUNT] = {
      {5, {308, 348}, target->megahertz * 1000},
      {23, {328, 360}, target->major},
      {61, {332, 364}, target->minor},
      {26, {284, 324}, MAX_GROUP_THREADS}, // the block's limits along x, y and z
      {27, {288, 328}, MAX_GROUP_THREADS},
      {28, {292, 332}, MAX_GROUP_THREADS},
      {29, {296, 336}, INT32_MAX}, // the grid's
      {30, {300, 340}, rows},
      {31, {304, 344}, rows},
      {56, {280, 320}, MAX_GROUP_THREADS},
      {63, {336, 388}, device->options.compute_units},
      {74, {264, 296}, (int)target->lds_bytes},
      {87, {276, 308}, target->family->lanes},
  };
  return facts[index];
}

sim_status hipDeviceGetAttribute(int *value, int attribute, int ordinal) {
  sim_device *device = enter_for(ordinal, value);
  int index = 0;
  while (device && index < FACT_COUNT && fact(device, index).attribute != attribute)
    index++;
  if (index == FACT_COUNT)
    sim_reject(&device->error, SIM_NOT_SUPPORTED, "device attribute %d is not simulated",
               attribute);
  else if (device)
    *value = fact(device, index).value;
  return device_leave();
}

static sim_status get_properties(char *properties, int ordinal, layout which) {
  static const struct {
    size_t size, memory, arch;
  } offsets[] = {[ROCM_5] = {792, 256, 396}, [ROCM_6] = {1472, 288, 1160}};
  const sim_device *device = enter_for(ordinal, properties);
  if (!device) return device_leave();
  memset(properties, 0, offsets[which].size);
  snprintf(properties, NAME_SIZE, NAME_FORMAT, device->target->name);
  snprintf(properties + offsets[which].arch, NAME_SIZE, "%s%s", device->target->name,
           device->target->family->device_features);
  memcpy(properties + offsets[which].memory, &(size_t){MEMORY_BYTES}, sizeof(size_t));
  for (int i = 0; i < FACT_COUNT; i++) {
    device_fact known = fact(device, i);
    memcpy(properties + known.offset[which], &known.value, sizeof known.value);
  }
  return device_leave();
}

sim_status hipGetDeviceProperties(void *properties, int ordinal) {
  return get_properties(properties, ordinal, ROCM_5);
}

sim_status hipGetDevicePropertiesR0600(void *properties, int ordinal) {
  return get_properties(properties, ordinal, ROCM_6);
}

const char *hipGetErrorName(sim_status status) {
#define NAME_OF(name, hip_name, number, meaning)                                                   \
  if (status == (name)) return #hip_name;
  SIM_STATUSES(NAME_OF)
  return "hipErrorUnknown";
}

// hipGetLastError resets the status, and its caller then asks what that status meant.
static _Thread_local sim_status taken_status;

const char *hipGetErrorString(sim_status status) {
  const sim_error *last = device_last_error();
  if (status && status == (last->status ? last->status : taken_status)) return last->text;
#define MEANING_OF(name, hip_name, number, meaning)                                                \
  if (status == (name)) return meaning;
  SIM_STATUSES(MEANING_OF)
  return "unknown error";
}

sim_status hipPeekAtLastError(void) {
  return device_last_error()->status;
}

sim_status hipGetLastError(void) {
  sim_status status = device_last_error()->status;
  if (status) taken_status = status;
  device_last_error()->status = SIM_SUCCESS;
  return status;
}
