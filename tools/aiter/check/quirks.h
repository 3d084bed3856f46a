// Faults of single kernels, which their trials steer round. Each can be read in the kernel's code.
#ifndef AITER_QUIRKS_H
#define AITER_QUIRKS_H

#include "tools/aiter/checkout/kernels.h"

typedef enum quirk {
  QUIRK_NONE,
  QUIRK_WHOLE_TILES,
  QUIRK_SCALES_TWICE,
  QUIRK_UNSCALED_V,
  QUIRK_NOT_CAUSAL,
  QUIRK_FEW_KEYS,
  QUIRK_MISLABELLED, // from here on, no problem would give a right result
  QUIRK_UNWRITTEN_SUMS,
} quirk;

quirk quirk_of(const aiter_kernel *kernel);
const char *quirk_text(quirk which);

#endif
