#include "machine.h"

// A partition is a whole number of a card's XCDs. HIP reports that number only from ROCm 7 on, and
// asking an older one would leave an error behind for the caller's next hipGetLastError.
static const struct card {
  const char *arch;
  int64_t xcd_units, xcds;
} cards[] = {
    {"gfx942", 38, 8}, // MI300X and MI325X
    {"gfx942", 38, 6}, // MI300A
    {"gfx942", 20, 4}, // MI308X
    {"gfx950", 32, 8}, // MI350X and MI355X
};

ts_machine ts_machine_of(const ts_target *target, int64_t compute_units) {
  ts_machine machine = {target, compute_units, 1, target->memory_gbps, target->cache_gbps};
  const struct card *largest = NULL, *card = NULL;
  for (const struct card *c = cards; !card && c < cards + sizeof cards / sizeof *cards; ++c) {
    if (strcmp(c->arch, target->arch) != 0) continue;
    if (!largest) largest = c;
    if (compute_units % c->xcd_units == 0 && c->xcds % (compute_units / c->xcd_units) == 0)
      card = c;
  }
  if (!largest) return machine;
  // Any other count is a whole card with some units masked.
  machine.xcds = card ? compute_units / card->xcd_units : largest->xcds;
  // Each XCD has an L2 of its own, and partitions share their card's memory.
  machine.cache_gbps *= (double)machine.xcds / (double)largest->xcds;
  if (card) machine.memory_gbps *= (double)machine.xcds / (double)card->xcds;
  return machine;
}
