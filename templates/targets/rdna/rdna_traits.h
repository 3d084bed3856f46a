// What amd.h must know of RDNA.
#pragma once

#ifdef __GFX12__
#define TS_RDNA4 1
#else
#define TS_RDNA4 0
#endif

#define TS_WAVE_LANES 32
// Besides a 32-bit format, it selects the range check of raw buffers.
#define TS_DESCRIPTOR_FORMAT 0x31004000
#define TS_NONTEMPORAL (TS_RDNA4 ? 1 : 2)
#define TS_HAS_SAFE_FLOAT_ATOMIC TS_RDNA4
// With half registers, clang 22 moves a 16-bit value as soon as it is asked for, and so waits for
// it. 21 uses one half while a load into the other is in flight.
#if defined(__GFX11__) && (__clang_major__ == 21 || __clang_major__ == 22)
#define TS_KERNEL_FEATURES , target("no-real-true16")
#endif
