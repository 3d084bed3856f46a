// Who last touched each byte of LDS, to find races and reads of what nothing wrote.
//
// An access is ordered before another wave's only if its own wave waited for it and then signalled
// a barrier that the other has passed. Within a wave, LDS instructions run in order, and so do
// direct-to-LDS loads; between the two kinds it takes a wait. None of this depends on the order in
// which waves happen to run.
#ifndef SIM_LDS_HISTORY_H
#define SIM_LDS_HISTORY_H

#include "tools/sim/state/wave.h"

typedef enum memory_use {
  MEMORY_READ,
  MEMORY_WRITE,
  MEMORY_ATOMIC,
  MEMORY_DIRECT_WRITE
} memory_use;

lds_history *lds_history_create(uint32_t bytes, int waves);
void lds_history_destroy(lds_history *history);
void lds_history_reset(lds_history *history);

// Checks and records one lane's access by the instruction that took the last ticket of its queue.
// Returns where the bytes are. A workgroup without a history has only its bounds checked.
unsigned char *lds_touch(wave *w, int lane, uint32_t address, uint32_t size, memory_use use);

#endif
