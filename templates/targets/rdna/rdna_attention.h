// What attention needs of AMD's RDNA3 and RDNA4 families beyond rdna.h.
#pragma once

#include "rdna.h"

#include "amd_attention.h"

// Issues nothing. Where clang 19 sees that a constant shares no bit with a swizzled LDS offset, it
// adds it before the XOR, and then keeps a register for every address.
TS_DEVICE int ts_hide_bits(int offset) {
#if __clang_major__ < 22
  __asm__("" : "+v"(offset));
#endif
  return offset;
}

// For values from 0 up. There is no conversion, and ties round up: they are too rare to bias a sum.
TS_DEVICE unsigned ts_pack_weights(ts_bf16, float low, float high) {
  return ts_pick_bytes(ts_as_bits(low) + 0x8000, ts_as_bits(high) + 0x8000, 2, 3, 6, 7);
}
