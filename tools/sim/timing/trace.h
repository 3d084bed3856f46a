// The instructions that one wave executed, with the parts that stand for skipped iterations.
#ifndef TIMING_TRACE_H
#define TIMING_TRACE_H

#include "tools/sim/state/wave.h"

typedef struct step {
  int32_t instruction;
  uint16_t cycles; // of its pipe
  // Of global memory: sectors that the workgroup had not touched yet, and in which allocation.
  uint8_t new_sectors, allocation;
} step;

// The steps from `begin` up to `end` would have run `times` more.
typedef struct repeat {
  uint32_t begin, end;
  double times;
} repeat;

typedef struct trace {
  step *steps;
  repeat *repeats; // an inner one comes before the one around it
  uint32_t count, repeat_count;
  uint32_t capacity, repeat_capacity;
  double work; // cycles of issue and of the matrix pipe, skipped ones included
} trace;

// These fault when out of memory.
void trace_grow(wave *w, trace *path);
void trace_repeat(wave *w, trace *path, repeat skipped);

INLINE step *trace_append(wave *w, trace *path) {
  if (path->count == path->capacity) trace_grow(w, path);
  path->steps[path->count] = (step){.instruction = w->current};
  return &path->steps[path->count++];
}

// How often each step would have run. NULL when out of memory.
double *trace_weights(const trace *path);
bool repeat_is_innermost(const trace *path, uint32_t index);
void trace_free(trace *path);

#endif
