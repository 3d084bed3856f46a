// What the core needs from a GPU driver. HIP and CUDA each implement it over dlopen.
#ifndef TS_DRIVER_H
#define TS_DRIVER_H

#include "operator.h"

typedef struct ts_driver ts_driver;

// The first member of each driver's own state.
typedef struct ts_device {
  const ts_driver *driver;
  void *library, *calls; // the latter is a ts_hip_calls or a ts_cuda_calls, from the former
  char arch[32], name[256];
  int64_t compute_units;
} ts_device;

typedef enum ts_direction { TS_HOST_TO_DEVICE, TS_DEVICE_TO_HOST } ts_direction;

// What the calling thread had current before `enter`.
typedef struct ts_visit {
  bool switched;
  int previous_device;
} ts_visit;

struct ts_driver {
  const char *name; // as in ts_target.driver
  // Opens the calling thread's current device. `library` may be NULL.
  ts_status (*open)(const char *library, ts_device **device);
  void (*close)(ts_device *device);
  // Every call below lies between these two, which make the device current on this thread.
  ts_status (*enter)(ts_device *device, ts_visit *visit);
  void (*leave)(ts_device *device, const ts_visit *visit);

  ts_status (*load)(ts_device *device, const void *code, void **module);
  void (*unload)(ts_device *device, void *module);
  ts_status (*find_kernel)(ts_device *device, void *module, const char *name, const ts_step *step,
                           void **kernel);
  // kernels[i] runs steps[i]. Whatever can fail without launching comes before the first launch.
  ts_status (*launch)(ts_device *device, const ts_step *steps, void *const *kernels, int count,
                      void *stream);

  ts_status (*allocate)(ts_device *device, size_t bytes, void **pointer);
  ts_status (*release)(ts_device *device, void *pointer);
  ts_status (*copy)(ts_device *device, void *to, const void *from, size_t bytes,
                    ts_direction direction);
  ts_status (*synchronize)(ts_device *device, void *stream);
};

extern const ts_driver ts_hip_driver, ts_cuda_driver;

#endif
