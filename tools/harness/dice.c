#include "tools/harness/dice.h"

#include "runtime/core/arithmetic.h"
#include "tools/harness/numbers.h"

int64_t roll(dice *d, int64_t limit) {
  return (int64_t)(mix_bits(d->seed, d->thrown++) % (uint64_t)limit);
}

int64_t random_size(dice *d, int64_t tile, int64_t most_tiles) {
  if (roll(d, 2)) return 1 + roll(d, tile * most_tiles);
  const int64_t tiles = 1 + roll(d, most_tiles);
  return greatest(1, tiles * tile + roll(d, 5) - 2);
}
