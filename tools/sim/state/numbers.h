// The floating-point formats of the GPU, and their bits.
#ifndef SIM_NUMBERS_H
#define SIM_NUMBERS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Loops over lanes are compiled twice, and the processor picks. The loader cannot do that under
// ThreadSanitizer.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORIZED
#endif

// A helper that is not inlined would run with the default instruction set.
#define INLINE static inline __attribute__((always_inline))

INLINE uint32_t bits_of_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

INLINE float float_of_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

INLINE uint64_t bits_of_double(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

INLINE double double_of_bits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Of the low 16 bits. It has no branch, so that loops over it vectorise.
INLINE float float_of_half(uint32_t bits) {
  uint32_t magnitude = bits & 0x7fff;
  uint32_t is_tiny = -(uint32_t)(magnitude < 0x400), is_special = -(uint32_t)(magnitude >= 0x7c00);
  uint32_t tiny = bits_of_float((float)(int32_t)magnitude * 0x1p-24f);
  uint32_t normal = ((magnitude << 13) + (112u << 23)) | (is_special & 0x7f800000);
  return float_of_bits((tiny & is_tiny) | (normal & ~is_tiny) | (bits & 0x8000) << 16);
}

INLINE float float_of_bf16(uint32_t bits) {
  return float_of_bits(bits << 16);
}

INLINE uint32_t bf16_of_float(float value) {
  uint32_t bits = bits_of_float(value);
  return value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// A denormal f32 becomes a zero of its sign.
INLINE uint32_t flushed_bits(uint32_t bits) {
  return bits & 0x7f800000 ? bits : bits & 0x80000000;
}

// Rounds to nearest, ties to even.
uint32_t half_of_double(double value);
uint32_t half_toward_zero(float value);

// The first five are numbered as the f8f6f4 matrix instructions number them.
typedef enum small_format {
  FORMAT_E4M3,
  FORMAT_E5M2,
  FORMAT_E2M3,
  FORMAT_E3M2,
  FORMAT_E2M1,
  FORMAT_E4M3_FNUZ,
  FORMAT_E5M2_FNUZ,
  SMALL_FORMAT_COUNT
} small_format;

INLINE small_format fp8_format(bool fnuz) {
  return fnuz ? FORMAT_E4M3_FNUZ : FORMAT_E4M3;
}
INLINE small_format bf8_format(bool fnuz) {
  return fnuz ? FORMAT_E5M2_FNUZ : FORMAT_E5M2;
}

int small_format_bits(small_format format);
// The value of each code.
const float *small_format_values(small_format format);
// Rounds to nearest even. Too large is infinity if there is one, else NaN, else the largest value.
uint32_t small_of_float(small_format format, double value);

#endif
