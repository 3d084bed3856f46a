#include "tools/reference/matrix_unit.h"

#include "tools/harness/numbers.h"

matrix_unit matrix_unit_of(const char *arch) {
  const bool cdna2 = strcmp(arch, "gfx90a") == 0, rdna3 = strncmp(arch, "gfx11", 5) == 0;
  return (matrix_unit){.flushes_f16 = cdna2, .flushes_bf16 = cdna2 || rdna3, .never_exact = rdna3};
}

double flushed_below(matrix_unit unit, ts_type type) {
  const bool flushes = type == TS_F16 ? unit.flushes_f16 : type == TS_BF16 && unit.flushes_bf16;
  return flushes ? type_smallest_normal(type) : 0;
}
