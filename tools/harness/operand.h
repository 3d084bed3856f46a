// One operand on the device, with poison in its gaps and in guards around it.
#ifndef HARNESS_OPERAND_H
#define HARNESS_OPERAND_H

#include "tools/harness/device.h"

// Bytes of the allocation that are filled and checked, and their place in a host image of them.
typedef struct window {
  size_t begin, end, in_image;
} window;

typedef struct operand {
  const char *name;
  ts_type type;
  int64_t batches, rows, columns, batch_stride, row_stride, offset; // in elements
  // If not NULL, the first element of each row of a single batch, in place of the strides. The
  // operand is then `span` elements long, and its owner declares its regions to the simulator.
  int64_t *row_places, span;
  bool written; // by the kernel; anything else must stay as it is
  void *values; // packed, [batches][rows][columns]; NULL leaves the elements poisoned too
  char *memory; // the allocation
  window *windows;
  size_t window_count, image_size;
} operand;

// Random values of either sign. Half reach up to each of the two magnitudes.
typedef struct distribution {
  uint64_t seed;
  double magnitudes[2];
  double grid;          // if not 0, values are multiples of it
  double positive_from; // if not 0, values are positive, from this share of their magnitude up
} distribution;

size_t operand_packed_size(const operand *item);
// Where the first element lies on the device.
void *operand_data(const operand *item);

// Its values as floats, which the caller frees, and from floats that its type holds.
float *operand_as_floats(const operand *item);
void operand_set_floats(operand *item, const float *floats);

// Elements that share an address get the same value. False when out of memory.
bool operand_draw_values(operand *item, distribution from);
// Takes the device's device memory `slot`, and tells the simulator which bytes are the operand.
bool operand_place(operand *item, device *dev, int slot, failure *why);
void operand_free(operand *item);

// The byte that fills what a kernel must not use, on the first run and on later ones.
int operand_poison(const operand *item, int run);
bool operand_upload(const operand *item, device *dev, int poison, failure *why);
// After changes to `values`: makes those that share an address agree.
void operand_settle(const operand *item, device *dev);
// Fails if a byte changed that should not have. Copies the elements to `packed`, unless NULL.
bool operand_download(const operand *item, device *dev, int poison, void *packed, failure *why);

#endif
