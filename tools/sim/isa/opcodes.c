#include "tools/sim/isa/opcodes.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPCODES = 2048 };

static const opcode *sorted[MAX_OPCODES];
static size_t sorted_count;

static int by_name(const void *left, const void *right) {
  return strcmp((*(const opcode *const *)left)->name, (*(const opcode *const *)right)->name);
}

static void build_index(void) {
  const opcode_table *const tables[] = {&control_opcodes,
                                        &scalar_opcodes,
                                        &integer_opcodes,
                                        &float_opcodes,
                                        &conversion_opcodes,
                                        &scaled_conversion_opcodes,
                                        &compare_opcodes,
                                        &cross_lane_opcodes,
                                        &matrix_opcodes,
                                        &wmma_opcodes,
                                        &lds_opcodes,
                                        &memory_opcodes,
                                        NULL};
  for (const opcode_table *const *table = tables; *table; table++) {
    assert(sorted_count + (*table)->count <= MAX_OPCODES);
    for (size_t i = 0; i < (*table)->count; i++)
      sorted[sorted_count++] = &(*table)->rows[i];
  }
  qsort((void *)sorted, sorted_count, sizeof(const opcode *), by_name);
}

const opcode *opcode_named(const char *name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, build_index);
  const opcode *key = &(opcode){.name = name};
  const opcode *const *found = (const opcode *const *)bsearch(
      (const void *)&key, (const void *)sorted, sorted_count, sizeof(const opcode *), by_name);
  return found ? *found : NULL;
}
