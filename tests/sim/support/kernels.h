// Builds small kernels, and runs them through the simulator's HIP calls.
#ifndef TESTS_SIM_KERNELS_H
#define TESTS_SIM_KERNELS_H

#include "tests/support/unit.h"
#include "tools/sim/hip/hip.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct binary {
  unsigned char *bytes; // the caller frees them
  size_t size;
} binary;

// Runs a shell command that writes the file "$OUT", and returns that file. `input` is in "$IN".
binary output_of(const char *input, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool is_installed(const char *program);

// HIP source, which may include files of the repository.
binary compile_hip(const char *compiler, const char *arch, const char *source);

// A kernel `k(out, in)` with ASSEMBLY_LDS bytes of LDS and 16 of scratch. `body` starts with
// s2 = the workgroup, s3 = the wave, s[4:5] = out, s[6:7] = in, s[8:11] = a buffer of the first 256
// bytes of `in`, v0 = the thread, v1 = 4 * v0 and v2 = 4 * the lane. Semicolons separate lines.
// It may use the macros `wait_all`, `wait_loads N`, `wait_lds N`, `wait_scalars N` and `barrier`,
// and on RDNA `fetch_add RESULT`, an atomic on the thread's word of `out`.
enum { ASSEMBLY_LDS = 4096 };
binary assemble(const char *arch, const char *body);
unsigned lanes_of(const char *arch);

// Quiet, and otherwise as the options say.
void use_device(ts_sim_options options);
// Frees the binary.
sim_module *load(binary code);
void *device_copy(const void *bytes, size_t size);
sim_status launch(sim_module *module, const char *kernel, unsigned blocks, unsigned threads,
                  void *out, const void *in);

// Assembles, loads and launches on the present device, which must be `arch`.
sim_status run_assembly(const char *arch, const char *body, unsigned blocks, unsigned threads,
                        void *out, const void *in);

#define assert_ok(call)                                                                            \
  do {                                                                                             \
    sim_status status_ = (call);                                                                   \
    if (status_) fail_msg("%s: %s", #call, ts_sim_fault() ? ts_sim_fault() : "no fault");          \
  } while (0)

#define assert_fails(call, status, part)                                                           \
  do {                                                                                             \
    assert_int_equal(call, status);                                                                \
    assert_contains(hipGetErrorString(status), part);                                              \
  } while (0)

#endif
