// How a product is cut into tiles and those into slices of K, and where the slices meet.
#ifndef TS_CUT_H
#define TS_CUT_H

#include "product.h"

// The last to arrive reads the others' sums alone, so unless those are few, many slices are better
// left to a launch.
enum { TS_FEW_SLICES = 4 };

// Depths count K tiles. A cluster that shares operands counts as one block with one tile.
typedef struct ts_cut {
  ts_joining joining;
  int64_t slices;
  int64_t tiles, height;          // the latter in rows
  int64_t depth, lead;            // of a slice, and what the first has more; the last has the rest
  int64_t whole_tiles, cut_tiles; // only stream-K leaves some tiles whole
  int64_t tails;                  // how many of the short last slices a spare block takes, or 0
  int64_t places;                 // for blocks, all at once
} ts_cut;

// `tiles` counts those of full height. Into at most `wanted` slices, none of them empty. Wanting
// the result's `slices` gives it again.
ts_cut ts_cut_tiles(const ts_product *product, const ts_machine *machine, int64_t tiles,
                    int64_t wanted);
// Of one tile.
int64_t ts_sums_bytes(const ts_product *product);
// The slices that meet in one launch, where a tile has few sums.
int64_t ts_most_joined(const ts_product *product);
// Where the slices' sums wait for each other.
double ts_cut_bytes(const ts_product *product, const ts_cut *cut);
// Completes what ts_product_args gave for the cut's slices.
void ts_apply_cut(const ts_product *product, const ts_cut *cut, ts_gemm_kernel_args *args);

#endif
