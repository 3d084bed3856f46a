// What amd.h must know of CDNA.
#pragma once

#define TS_WAVE_LANES 64
#define TS_DESCRIPTOR_FORMAT 0x00020000
#define TS_NONTEMPORAL 2
#ifdef __gfx90a__
#define TS_HAS_SAFE_FLOAT_ATOMIC 0
#else
#define TS_HAS_SAFE_FLOAT_ATOMIC 1
#endif
