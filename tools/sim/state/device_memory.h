// Global memory: sparse allocations, the operands inside them, and who wrote what in this launch.
//
// Only the look-ups and memory_claim run on several threads, during a launch.
#ifndef SIM_DEVICE_MEMORY_H
#define SIM_DEVICE_MEMORY_H

#include "tools/sim/error.h"
#include "tools/sim/sim.h"

typedef struct allocation allocation;

// Consecutive bytes that a kernel may touch.
typedef struct memory_span {
  uint64_t begin, end;
  allocation *owner;
} memory_span;

static inline void *host_pointer(uint64_t address) {
  return (void *)(uintptr_t)address;
}

void *memory_allocate(size_t size, sim_error *error);
// False if no allocation starts there.
bool memory_free(void *base);

typedef enum memory_place { IN_HOST_MEMORY, IN_ALLOCATION, ACROSS_BOUNDS } memory_place;
memory_place memory_place_of(const void *pointer, size_t size);
// Zeroing gives whole pages back, so that it keeps memory sparse.
void memory_fill(void *to, const void *pattern, size_t pattern_size, size_t count);
// Either side may be host memory.
void memory_copy(void *to, const void *from, size_t size);
bool memory_has_copies(const allocation *owner);
// The whole of the one that holds the address, whatever its regions.
bool memory_find_allocation(uint64_t address, memory_span *span);

bool memory_declare_region(const ts_sim_region *region, sim_error *error);
void memory_clear_regions(void);

// A span that holds all `size` bytes; false if the kernel may not touch one of them.
bool memory_find_span(uint64_t address, uint64_t size, bool writing, memory_span *span);
// Why memory_find_span refused.
void memory_explain(uint64_t address, uint64_t size, bool writing, char *text, size_t text_size);

// Records that a workgroup wrote these bytes. Returns another one that has written any of them in
// this launch, modulo WRITER_MODULUS, or NO_WRITER; WRITERS_UNKNOWN when out of memory.
enum { NO_WRITER = -1, WRITERS_UNKNOWN = -2, WRITER_MODULUS = 65535 };
int32_t memory_claim(allocation *owner, uint64_t address, uint64_t size, uint64_t workgroup);
void memory_forget_writers(void);

#endif
