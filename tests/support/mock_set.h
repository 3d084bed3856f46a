// A registry written by hand, and the mock drivers that run it.
#ifndef TESTS_SUPPORT_MOCK_SET_H
#define TESTS_SUPPORT_MOCK_SET_H

#include "tests/mocks/mock_driver.h"

#define MOCK_HIP BUILD_DIR "/mocks/libhip.so"
#define MOCK_HIP_ROCM5 BUILD_DIR "/mocks/libhip_rocm5.so"
#define MOCK_CUDA BUILD_DIR "/mocks/libcuda.so"

// For gfx942: `bf16_any`, `f16_any`, `f32_any`, `i8_any`, `bf16_tiled`, `bf16_swish` (the epilogue
// `swish`, and the element operation `halve` on A) and `f16_unbuilt`. For sm_90: `bf16_any` and
// `bf16_boxed`, which takes three tensor maps.
extern const ts_set mock_set;

// Loads the library and resets its state.
mock_driver *mock_reset(const char *library);
ts_context *mock_open(const char *library);
ts_context *selecting_context(const ts_set *set, const char *arch);

// Made-up addresses that are aligned, and further apart than any tensor spans.
void *untouched(int index);
// Packed bf16 operands and a workspace at the first four of them.
ts_gemm_args untouched_gemm(int64_t m, int64_t n, int64_t k);

#endif
