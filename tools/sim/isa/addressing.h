// Where each lane of a buffer, global, flat or scratch instruction points, and whether it may.
#ifndef SIM_ADDRESSING_H
#define SIM_ADDRESSING_H

#include "tools/sim/checks/lds_history.h"

// A memory opcode's `flags`.
typedef enum address_mode { MODE_BUFFER, MODE_GLOBAL, MODE_FLAT, MODE_SCRATCH } address_mode;

typedef struct lane_addresses {
  uint64_t address[LANES];
  uint8_t size[LANES];           // fewer bytes than the instruction's where a buffer ends
  uint64_t global, lds, scratch; // the lanes in each memory; one that has no bytes is in none
} lane_addresses;

void addressing_resolve(const wave *w, const instruction *in, lane_addresses *lanes);

// These fault unless the access is allowed, and return where the bytes are.
void *addressing_touch_global(wave *w, int lane, uint64_t address, uint32_t size, memory_use use);
void *addressing_touch(wave *w, const lane_addresses *lanes, int lane, memory_use use);

#endif
