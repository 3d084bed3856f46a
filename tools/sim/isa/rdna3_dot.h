// How RDNA3 adds two 16-bit products to an f32, of which its WMMA is a chain. Even sums of small
// integers may be a last bit off. The model is that of ROCm/rocm-systems issue 12056.
#ifndef SIM_RDNA3_DOT_H
#define SIM_RDNA3_DOT_H

#include <stdbool.h>

// c + a[0] b[0] + a[1] b[1], for factors that are all f16 or all bf16.
float rdna3_dot2(const float a[2], const float b[2], float c, bool bf16);

#endif
