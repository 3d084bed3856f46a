// The HIP calls that the simulator implements, with HIP's binary interface in plain C types.
#ifndef SIM_HIP_H
#define SIM_HIP_H

#include "tools/sim/error.h"
#include "tools/sim/sim.h"

typedef struct sim_module sim_module;
typedef struct sim_function sim_function;

// The keys of hipModuleLaunchKernel's `extra`.
enum { EXTRA_BUFFER_POINTER = 1, EXTRA_BUFFER_SIZE = 2, EXTRA_END = 3 };

TS_SIM_API sim_status hipInit(unsigned flags);
TS_SIM_API sim_status hipGetDeviceCount(int *count);
TS_SIM_API sim_status hipGetDevice(int *ordinal);
TS_SIM_API sim_status hipSetDevice(int ordinal);
TS_SIM_API sim_status hipDeviceGet(int *handle, int ordinal);
TS_SIM_API sim_status hipDeviceGetAttribute(int *value, int attribute, int ordinal);
TS_SIM_API sim_status hipDeviceGetName(char *name, int size, int ordinal);
TS_SIM_API sim_status hipGetDeviceProperties(void *properties, int ordinal);
TS_SIM_API sim_status hipGetDevicePropertiesR0600(void *properties, int ordinal);

TS_SIM_API const char *hipGetErrorName(sim_status status);
// For the status of this thread's last failed call, that call's whole report.
TS_SIM_API const char *hipGetErrorString(sim_status status);
TS_SIM_API sim_status hipGetLastError(void);
TS_SIM_API sim_status hipPeekAtLastError(void);

TS_SIM_API sim_status hipModuleLoad(sim_module **module, const char *path);
TS_SIM_API sim_status hipModuleLoadData(sim_module **module, const void *image);
TS_SIM_API sim_status hipModuleUnload(sim_module *module);
TS_SIM_API sim_status hipModuleGetFunction(sim_function **function, sim_module *module,
                                           const char *name);
TS_SIM_API sim_status hipModuleLaunchKernel(sim_function *function, unsigned grid_x,
                                            unsigned grid_y, unsigned grid_z, unsigned block_x,
                                            unsigned block_y, unsigned block_z,
                                            unsigned dynamic_lds, void *stream, void **parameters,
                                            void **extra);

TS_SIM_API sim_status hipMalloc(void **pointer, size_t size);
TS_SIM_API sim_status hipFree(void *pointer);
TS_SIM_API sim_status hipHostMalloc(void **pointer, size_t size, unsigned flags);
TS_SIM_API sim_status hipHostFree(void *pointer);
TS_SIM_API sim_status hipMemcpy(void *to, const void *from, size_t size, int kind);
TS_SIM_API sim_status hipMemcpyAsync(void *to, const void *from, size_t size, int kind,
                                     void *stream);
TS_SIM_API sim_status hipMemcpyWithStream(void *to, const void *from, size_t size, int kind,
                                          void *stream);
TS_SIM_API sim_status hipMemcpyHtoD(void *to, const void *from, size_t size);
TS_SIM_API sim_status hipMemcpyDtoH(void *to, const void *from, size_t size);
TS_SIM_API sim_status hipMemcpyDtoD(void *to, const void *from, size_t size);
TS_SIM_API sim_status hipMemcpyHtoDAsync(void *to, const void *from, size_t size, void *stream);
TS_SIM_API sim_status hipMemcpyDtoHAsync(void *to, const void *from, size_t size, void *stream);
TS_SIM_API sim_status hipMemcpyDtoDAsync(void *to, const void *from, size_t size, void *stream);
TS_SIM_API sim_status hipMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                                  size_t width, size_t height, int kind);
TS_SIM_API sim_status hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from,
                                       size_t from_pitch, size_t width, size_t height, int kind,
                                       void *stream);
TS_SIM_API sim_status hipMemset(void *to, int value, size_t size);
TS_SIM_API sim_status hipMemsetD8(void *to, unsigned char value, size_t count);
TS_SIM_API sim_status hipMemsetD16(void *to, unsigned short value, size_t count);
TS_SIM_API sim_status hipMemsetD32(void *to, int value, size_t count);
TS_SIM_API sim_status hipMemsetAsync(void *to, int value, size_t size, void *stream);
TS_SIM_API sim_status hipMemsetD8Async(void *to, unsigned char value, size_t count, void *stream);
TS_SIM_API sim_status hipMemsetD16Async(void *to, unsigned short value, size_t count, void *stream);
TS_SIM_API sim_status hipMemsetD32Async(void *to, int value, size_t count, void *stream);

TS_SIM_API sim_status hipStreamCreate(void **stream);
TS_SIM_API sim_status hipStreamCreateWithFlags(void **stream, unsigned flags);
TS_SIM_API sim_status hipStreamDestroy(void *stream);
TS_SIM_API sim_status hipStreamQuery(void *stream);
TS_SIM_API sim_status hipStreamSynchronize(void *stream);
TS_SIM_API sim_status hipDeviceSynchronize(void);

// For the calls that take a stream, between device_enter and device_leave.
bool stream_check(const void *stream, sim_error *error);

#endif
