#include "machine.h"

#include "tables.h"

// A partition is a whole number of a card's XCDs. HIP reports that number only from ROCm 7 on, and
// asking an older one would leave an error behind for the caller's next hipGetLastError.
ts_machine ts_machine_of(const ts_target *target, int64_t compute_units) {
  ts_machine machine = {
      target, compute_units, 1, target->memory_gbps, target->cache_gbps, target->fabric_gbps};
  const ts_card *largest = NULL, *card = NULL;
  for (const ts_card *c = ts_cards; !card && c->arch; ++c) {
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
  machine.fabric_gbps *= (double)machine.xcds / (double)largest->xcds;
  if (card) machine.memory_gbps *= (double)machine.xcds / (double)card->xcds;
  return machine;
}

// A cluster lies within one GPC, and those have uneven counts of units, though in pairs.
int64_t ts_clusters_at_once(const ts_machine *machine, int64_t blocks) {
  // Of an H100's 132, by the cluster's size.
  static const int64_t usable[] = {132, 132, 132, 117, 120, 110, 102, 105, 120};
  return machine->compute_units * usable[blocks] / usable[1] / blocks;
}
