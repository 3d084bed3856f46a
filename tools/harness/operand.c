#include "tools/harness/operand.h"

#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "tools/harness/numbers.h"
#include "tools/harness/tasks.h"

enum {
  GUARD = 16 << 10,       // bytes before and after an operand
  MARGIN = 1 << 10,       // bytes watched at each end of a gap that is too large to watch whole
  WATCHED_GAPS = 16 << 20 // gaps are watched whole up to this many bytes in all
};

static size_t element_bytes(const operand *item) {
  return (size_t)ts_type_bytes(item->type);
}
static size_t row_bytes(const operand *item) {
  return (size_t)item->columns * element_bytes(item);
}
static int64_t row_count(const operand *item) {
  return item->columns ? item->batches * item->rows : 0;
}

size_t operand_packed_size(const operand *item) {
  return (size_t)row_count(item) * row_bytes(item);
}

// Rows count through all batches.
static int64_t first_element(const operand *item, int64_t row) {
  if (item->row_places) return item->row_places[row];
  return row / item->rows * item->batch_stride + row % item->rows * item->row_stride;
}

static size_t data_start(const operand *item) {
  return GUARD + (size_t)item->offset * element_bytes(item);
}

static size_t row_start(const operand *item, int64_t row) {
  return data_start(item) + (size_t)first_element(item, row) * element_bytes(item);
}

static size_t allocation_size(const operand *item) {
  if (item->row_places) return data_start(item) + (size_t)item->span * element_bytes(item) + GUARD;
  int64_t rows = row_count(item);
  return (rows ? row_start(item, rows - 1) + row_bytes(item) : data_start(item)) + GUARD;
}

void *operand_data(const operand *item) {
  return item->memory + data_start(item);
}

typedef struct drawing {
  operand *item;
  distribution from;
} drawing;

static void draw_row(void *shared, int64_t row) {
  const drawing *d = shared;
  const operand *item = d->item;
  int64_t first = first_element(item, row);
  // Floats keep away from zero, because some matrix units flush subnormal inputs.
  double least = is_integer_type(item->type) ? 0 : 1.0 / 64;
  if (d->from.positive_from) least = d->from.positive_from;
  const uint64_t sign_bit = d->from.positive_from ? 0 : 2;
  for (int64_t column = 0; column < item->columns; ++column) {
    uint64_t bits = mix_bits(d->from.seed, (uint64_t)(first + column));
    double fraction = least + (1 - least) * (double)(int64_t)(bits >> 32) * 0x1p-32;
    double value = fraction * d->from.magnitudes[bits & 1] * (1 - (int)(bits & sign_bit));
    if (d->from.grid) value = round_to_type(TS_I32, value / d->from.grid) * d->from.grid;
    store_element(item->type, item->values, row * item->columns + column,
                  round_to_type(item->type, value));
  }
}

float *operand_as_floats(const operand *item) {
  const int64_t count = row_count(item) * item->columns;
  float *floats = allocate_zeroed((size_t)count + 1, sizeof *floats);
  for (int64_t i = 0; i < count; ++i)
    floats[i] = (float)load_element(item->type, item->values, i);
  return floats;
}

void operand_set_floats(operand *item, const float *floats) {
  if (!item->values) item->values = allocate_zeroed(operand_packed_size(item) + 1, 1);
  for (int64_t i = 0; i < row_count(item) * item->columns; ++i)
    store_element(item->type, item->values, i, floats[i]);
}

bool operand_draw_values(operand *item, distribution from) {
  item->values = malloc(operand_packed_size(item) + 1);
  if (item->values)
    run_tasks(row_count(item), 8.0 * (double)item->columns, draw_row, &(drawing){item, from});
  return item->values != NULL;
}

static int compare_windows(const void *left, const void *right) {
  size_t a = ((const window *)left)->begin, b = ((const window *)right)->begin;
  return (a > b) - (a < b);
}

static bool choose_windows(operand *item) {
  size_t size = allocation_size(item);
  bool whole = size <= 2 * operand_packed_size(item) + WATCHED_GAPS;
  size_t count = (whole ? 0 : (size_t)row_count(item)) + 2; // and the guards
  window *windows = item->windows = calloc(count, sizeof *windows);
  if (!windows) return false;
  for (size_t row = 0; row < count - 2; ++row) {
    size_t start = row_start(item, (int64_t)row);
    windows[row] = (window){.begin = start - MARGIN, .end = start + row_bytes(item) + MARGIN};
  }
  windows[count - 2] = (window){.end = whole ? size : data_start(item)};
  windows[count - 1] = (window){.begin = size - GUARD, .end = size};
  qsort(windows, count, sizeof *windows, compare_windows);

  window *last = windows;
  for (size_t i = 1; i < count; ++i) {
    if (windows[i].begin > last->end) {
      windows[i].in_image = last->in_image + last->end - last->begin;
      *++last = windows[i];
    }
    if (windows[i].end > last->end) last->end = windows[i].end;
  }
  item->window_count = (size_t)(last - windows) + 1;
  item->image_size = last->in_image + last->end - last->begin;
  return true;
}

static bool declare_region(const operand *item, device *dev, failure *why) {
  // An empty operand has a region too, or its whole allocation would be open to the kernel.
  bool empty = !row_count(item);
  ts_sim_region region = {.name = item->name,
                          .base = operand_data(item),
                          .row_bytes = empty ? 0 : row_bytes(item),
                          .rows = empty ? 1 : (uint64_t)item->rows,
                          .row_stride = (uint64_t)item->row_stride * element_bytes(item),
                          .batches = empty ? 1 : (uint64_t)item->batches,
                          .batch_stride = (uint64_t)item->batch_stride * element_bytes(item),
                          .read_only = !item->written};
  return dev->simulator.declare_region(&region) ||
         fail_with(why, EXIT_CHECK_FAILED, "%s", dev->simulator.fault());
}

bool operand_place(operand *item, device *dev, int slot, failure *why) {
  if (!choose_windows(item) || !device_staging(dev, item->image_size))
    return fail_with(why, EXIT_CHECK_FAILED, "out of host memory for %s", item->name);
  return device_device_memory(dev, slot, allocation_size(item), (void **)&item->memory, why) &&
         (!dev->simulated || item->row_places || declare_region(item, dev, why));
}

void operand_free(operand *item) {
  free(item->values);
  free(item->windows);
  free(item->row_places);
}

static char *row_in_image(const operand *item, char *image, int64_t row) {
  size_t start = row_start(item, row), low = 0, high = item->window_count;
  while (high - low > 1) {
    size_t middle = (low + high) / 2;
    *(item->windows[middle].begin <= start ? &low : &high) = middle;
  }
  return image + item->windows[low].in_image + (start - item->windows[low].begin);
}

static bool transfer(const operand *item, device *dev, bool to_device, failure *why) {
  for (const window *w = item->windows; w < item->windows + item->window_count; ++w) {
    char *host = (char *)dev->staging.pointer + w->in_image, *device = item->memory + w->begin;
    if ((to_device ? ts_copy_to_device(dev->context, device, host, w->end - w->begin)
                   : ts_copy_to_host(dev->context, host, device, w->end - w->begin)) != TS_OK)
      return fail_with(why, EXIT_CHECK_FAILED, "copying %s: %s", item->name, ts_last_error());
  }
  return true;
}

// The first is NaN in every float type. The second is huge instead, since max and min drop a NaN.
int operand_poison(const operand *item, int run) {
  if (run > 0) return 0x7a;
  return ts_is_fnuz(item->type) ? 0x80 : 0xff;
}

static void stage_values(const operand *item, char *image) {
  size_t bytes = row_bytes(item);
  for (int64_t row = 0; item->values && row < row_count(item); ++row)
    memcpy(row_in_image(item, image, row), (char *)item->values + (size_t)row * bytes, bytes);
}

bool operand_upload(const operand *item, device *dev, int poison, failure *why) {
  stage_values(item, memset(dev->staging.pointer, poison, item->image_size));
  return transfer(item, dev, true, why);
}

void operand_settle(const operand *item, device *dev) {
  char *image = dev->staging.pointer;
  size_t bytes = row_bytes(item);
  stage_values(item, image);
  for (int64_t row = 0; item->values && row < row_count(item); ++row)
    memcpy((char *)item->values + (size_t)row * bytes, row_in_image(item, image, row), bytes);
}

static bool check_poison(const operand *item, const unsigned char *image, int poison,
                         failure *why) {
  if (image[0] == poison && memcmp(image, image + 1, item->image_size - 1) == 0) return true;
  size_t at = 0;
  while (image[at] == poison)
    ++at;
  const window *w = &item->windows[item->window_count - 1];
  while (w->in_image > at)
    --w;
  size_t address = w->begin + (at - w->in_image);
  const char *place = address < data_start(item)                 ? "before the start"
                      : address >= allocation_size(item) - GUARD ? "past the end"
                                                                 : "in a gap";
  return fail_with(why, EXIT_CHECK_FAILED, "wrote %s of %s, at byte %lld from its first element",
                   place, item->name, (long long)address - (long long)data_start(item));
}

bool operand_download(const operand *item, device *dev, int poison, void *packed, failure *why) {
  if (!transfer(item, dev, false, why)) return false;
  char *image = dev->staging.pointer;
  size_t bytes = row_bytes(item);
  for (int64_t row = 0; row < row_count(item); ++row) {
    const char *now = row_in_image(item, image, row);
    if (packed) memcpy((char *)packed + (size_t)row * bytes, now, bytes);
    if (!item->written && memcmp(now, (char *)item->values + (size_t)row * bytes, bytes) != 0)
      return fail_with(why, EXIT_CHECK_FAILED, "changed the input %s, in row %lld of batch %lld",
                       item->name, (long long)(row % item->rows), (long long)(row / item->rows));
  }
  for (int64_t row = 0; row < row_count(item); ++row)
    memset(row_in_image(item, image, row), poison, bytes);
  return check_poison(item, (const unsigned char *)image, poison, why);
}
