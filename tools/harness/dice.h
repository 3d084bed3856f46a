// Seeded draws for random shapes.
#ifndef HARNESS_DICE_H
#define HARNESS_DICE_H

#include <stdint.h>

typedef struct dice {
  uint64_t seed, thrown;
} dice;

// From 0 to `limit` - 1.
int64_t roll(dice *d, int64_t limit);
// At least 1. Half of the sizes lie within two of a whole number of tiles.
int64_t random_size(dice *d, int64_t tile, int64_t most_tiles);

#endif
