#include "tools/sim/state/device_memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/sim/state/region.h"

// Unmapped space on both sides, so that a stray access seldom lands in a neighbour.
#define GUARD_BYTES ((uint64_t)64 << 20)
#define MAX_ALLOCATION ((uint64_t)1 << 44)

struct allocation {
  uint64_t base, size;
  sim_region *regions;
  size_t region_count;
  bool has_copies;
  uint16_t *writers; // for each byte: 0, or 1 + the workgroup that wrote it; mapped on first use
};

static allocation *allocations; // by address
static size_t allocation_count;

static void *map_sparse(uint64_t size, int protection) {
  void *mapped = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) return NULL;
  // One touched byte of a huge page would cost 2 MiB.
  madvise(mapped, size, MADV_NOHUGEPAGE);
  return mapped;
}

void *memory_allocate(size_t size, sim_error *error) {
  allocation *grown = realloc(allocations, (allocation_count + 1) * sizeof *grown);
  if (grown) allocations = grown;
  char *mapped =
      grown && size <= MAX_ALLOCATION ? map_sparse(size + 2 * GUARD_BYTES, PROT_NONE) : NULL;
  if (!mapped || mprotect(mapped + GUARD_BYTES, size, PROT_READ | PROT_WRITE)) {
    if (mapped) munmap(mapped, size + 2 * GUARD_BYTES);
    sim_reject(error, SIM_OUT_OF_MEMORY, "cannot reserve %zu bytes of host address space", size);
    return NULL;
  }
  uint64_t base = (uintptr_t)mapped + GUARD_BYTES;
  size_t at = allocation_count++;
  for (; at && allocations[at - 1].base > base; at--)
    allocations[at] = allocations[at - 1];
  allocations[at] = (allocation){.base = base, .size = size};
  return mapped + GUARD_BYTES;
}

// The allocation that the address lies in or beside.
static allocation *allocation_near(uint64_t address) {
  size_t low = 0, high = allocation_count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    allocation *found = &allocations[middle];
    if (address < found->base - GUARD_BYTES)
      high = middle;
    else if (address >= found->base + found->size + GUARD_BYTES)
      low = middle + 1;
    else
      return found;
  }
  return NULL;
}

static bool holds(const allocation *owner, uint64_t address, uint64_t size) {
  return address - owner->base <= owner->size && size <= owner->size - (address - owner->base);
}

bool memory_free(void *base) {
  allocation *found = allocation_near((uintptr_t)base);
  if (!found || found->base != (uintptr_t)base) return false;
  munmap((char *)base - GUARD_BYTES, found->size + 2 * GUARD_BYTES);
  free(found->regions);
  allocation_count--;
  memmove(found, found + 1, (size_t)(allocations + allocation_count - found) * sizeof *found);
  if (!allocation_count) {
    free(allocations);
    allocations = NULL;
  }
  return true;
}

memory_place memory_place_of(const void *pointer, size_t size) {
  const allocation *found = allocation_near((uintptr_t)pointer);
  if (!found) return IN_HOST_MEMORY;
  return holds(found, (uintptr_t)pointer, size) ? IN_ALLOCATION : ACROSS_BOUNDS;
}

void memory_fill(void *to, const void *pattern, size_t pattern_size, size_t count) {
  unsigned char *bytes = to, first = *(const unsigned char *)pattern;
  if (memcmp(pattern, (const char *)pattern + 1, pattern_size - 1) != 0) {
    for (size_t i = 0; i < count; i++)
      memcpy(bytes + i * pattern_size, pattern, pattern_size);
    return;
  }
  size_t size = count * pattern_size, page = (size_t)sysconf(_SC_PAGESIZE);
  size_t head = -(uintptr_t)to % page, whole = size > head ? (size - head) / page * page : 0;
  if (first || !whole || madvise(bytes + head, whole, MADV_DONTNEED)) head = whole = 0;
  memset(bytes, first, head);
  memset(bytes + head + whole, first, size - head - whole);
}

void memory_copy(void *to, const void *from, size_t size) {
  allocation *owner = allocation_near((uintptr_t)to);
  if (owner) owner->has_copies = true;
  memmove(to, from, size);
}

bool memory_has_copies(const allocation *owner) {
  return owner->has_copies;
}

bool memory_find_allocation(uint64_t address, memory_span *span) {
  allocation *owner = allocation_near(address);
  if (!owner || !holds(owner, address, 1)) return false;
  *span = (memory_span){owner->base, owner->base + owner->size, owner};
  return true;
}

bool memory_declare_region(const ts_sim_region *declared, sim_error *error) {
  sim_region region;
  uint64_t extent;
  allocation *owner = allocation_near((uintptr_t)declared->base);
  if (!region_from(declared, &region, &extent) || !owner || !holds(owner, region.base, extent))
    return sim_reject(error, SIM_INVALID_VALUE, "%s does not lie inside one allocation",
                      region.name);
  sim_region *grown = realloc(owner->regions, (owner->region_count + 1) * sizeof *grown);
  if (!grown) return sim_out_of_memory(error);
  owner->regions = grown;
  owner->regions[owner->region_count++] = region;
  return true;
}

void memory_clear_regions(void) {
  for (size_t i = 0; i < allocation_count; i++)
    allocations[i].region_count = 0;
}

static const sim_region *region_at(const allocation *owner, uint64_t address, bool writing,
                                   uint64_t *begin, uint64_t *end) {
  for (size_t i = 0; i < owner->region_count; i++) {
    const sim_region *region = &owner->regions[i];
    if (!(writing && region->read_only) && region_find_run(region, address, begin, end))
      return region;
  }
  return NULL;
}

// On failure inside an allocation, `span->end` is the first byte that is refused.
bool memory_find_span(uint64_t address, uint64_t size, bool writing, memory_span *span) {
  allocation *owner = allocation_near(address);
  *span = (memory_span){address, address, owner};
  if (!owner || !holds(owner, address, size)) return false;
  if (!owner->region_count) *span = (memory_span){owner->base, owner->base + owner->size, owner};
  while (span->end < address + size) {
    uint64_t begin;
    if (!region_at(owner, span->end, writing, &begin, &span->end)) return false;
    if (begin < span->begin) span->begin = begin;
  }
  return true;
}

// The region that starts nearest before the address, or else the first.
static const sim_region *nearest_region(const allocation *owner, uint64_t address) {
  const sim_region *nearest = owner->regions;
  for (size_t i = 1; i < owner->region_count; i++)
    if (address - owner->regions[i].base < address - nearest->base) nearest = &owner->regions[i];
  return nearest;
}

void memory_explain(uint64_t address, uint64_t size, bool writing, char *text, size_t text_size) {
  memory_span span;
  memory_find_span(address, size, writing, &span);
  const allocation *owner = span.owner;
  if (!owner) {
    snprintf(text, text_size, "at 0x%" PRIx64 ", in no allocation", address);
  } else if (!owner->regions || !owner->region_count) {
    snprintf(text, text_size, "at offset %" PRId64 " of an allocation of %" PRIu64 " bytes",
             (int64_t)(address - owner->base), owner->size);
  } else {
    uint64_t begin, end;
    const sim_region *input = region_at(owner, span.end, false, &begin, &end);
    const sim_region *region = input ? input : nearest_region(owner, address);
    snprintf(text, text_size, "at offset %" PRId64 " of %s, %s", (int64_t)(address - region->base),
             region->name,
             writing && input && input->read_only ? "which is read-only" : "outside its rows");
  }
}

static uint16_t *writers_of(allocation *owner) {
  uint16_t *writers = __atomic_load_n(&owner->writers, __ATOMIC_ACQUIRE);
  if (writers) return writers;
  uint16_t *mapped = map_sparse(owner->size * sizeof *mapped, PROT_READ | PROT_WRITE);
  if (!mapped || __atomic_compare_exchange_n(&owner->writers, &writers, mapped, false,
                                             __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
    return mapped;
  munmap(mapped, owner->size * sizeof *mapped);
  return writers;
}

int32_t memory_claim(allocation *owner, uint64_t address, uint64_t size, uint64_t workgroup) {
  uint16_t *writers = writers_of(owner), mine = (uint16_t)(workgroup % WRITER_MODULUS + 1);
  if (!writers) return WRITERS_UNKNOWN;
  for (uint64_t at = address - owner->base, end = at + size; at < end;) {
    // Exchanging, so that two threads cannot both miss each other; four bytes at a time if
    // possible.
    bool word = at % 4 == 0 && end - at >= 4;
    uint64_t before = word ? __atomic_exchange_n((uint64_t *)&writers[at],
                                                 mine * 0x0001000100010001ull, __ATOMIC_RELAXED)
                           : __atomic_exchange_n(&writers[at], mine, __ATOMIC_RELAXED);
    for (; before; before >>= 16)
      if ((uint16_t)before && (uint16_t)before != mine) return (uint16_t)before - 1;
    at += word ? 4 : 1;
  }
  return NO_WRITER;
}

void memory_forget_writers(void) {
  for (size_t i = 0; i < allocation_count; i++) {
    allocation *owner = &allocations[i];
    if (owner->writers) munmap(owner->writers, owner->size * sizeof *owner->writers);
    owner->writers = NULL;
  }
}
