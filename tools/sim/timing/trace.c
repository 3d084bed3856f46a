#include "tools/sim/timing/trace.h"

#include <stdlib.h>

static void *doubled(wave *w, void *items, uint32_t *capacity, size_t size) {
  const uint32_t wanted = *capacity ? 2 * *capacity : 1024;
  void *grown = realloc(items, wanted * size);
  if (!grown) wave_fault(w, NO_LANE, SIM_OUT_OF_MEMORY, "there is no memory for its trace");
  *capacity = wanted;
  return grown;
}

void trace_grow(wave *w, trace *path) {
  path->steps = doubled(w, path->steps, &path->capacity, sizeof *path->steps);
}

void trace_repeat(wave *w, trace *path, repeat skipped) {
  if (path->repeat_count == path->repeat_capacity)
    path->repeats = doubled(w, path->repeats, &path->repeat_capacity, sizeof skipped);
  path->repeats[path->repeat_count++] = skipped;
}

double *trace_weights(const trace *path) {
  double *weights = malloc((path->count + 1) * sizeof *weights);
  if (!weights) return NULL;
  for (uint32_t i = 0; i < path->count; i++)
    weights[i] = 1;
  for (uint32_t r = 0; r < path->repeat_count; r++)
    for (uint32_t i = path->repeats[r].begin; i < path->repeats[r].end; i++)
      weights[i] *= 1 + path->repeats[r].times;
  return weights;
}

bool repeat_is_innermost(const trace *path, uint32_t index) {
  return !index || path->repeats[index - 1].end <= path->repeats[index].begin;
}

void trace_free(trace *path) {
  free(path->steps);
  free(path->repeats);
}
