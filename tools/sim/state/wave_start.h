// The registers that a wave starts with, as its kernel's descriptor asks for them.
#ifndef SIM_WAVE_START_H
#define SIM_WAVE_START_H

#include "tools/sim/state/wave.h"

// A buffer descriptor's "swizzle" bit, in its second word. Only scratch has it.
#define BUFFER_IS_SCRATCH 0x80000000u

// What nothing has written is NaN as f32, f16 and bf16, and a wild address.
void poison(void *memory, size_t words);

void wave_start(wave *w);

#endif
