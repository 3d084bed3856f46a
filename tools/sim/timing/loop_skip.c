#include "tools/sim/timing/loop_skip.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_LOOPS = 6, MOST_COMPARISONS = 1024 };
// In iterations. Rings of buffers repeat after a few.
static const int PERIODS[] = {1, 1, 2, 2, 6, 12, 20};
enum { PERIOD_COUNT = sizeof PERIODS / sizeof *PERIODS };

// The wave as it was at the start of a period.
typedef struct mark {
  uint32_t position; // in the trace
  double work;
  uint32_t s[SGPR_COUNT], v[FIRST_AGPR][LANES];
  double gaps[MOST_COMPARISONS];
} mark;

typedef struct loop {
  int32_t head;
  unsigned attempts;
  int countdown, marked;
  mark *marks[2]; // the older first
} loop;

struct loop_skipper {
  loop loops[MOST_LOOPS];
  int loop_count;
  // Between the operands of the last execution of each comparison, by its place in the program.
  double gaps[MOST_COMPARISONS];
  mark storage[MOST_LOOPS][2];
};

loop_skipper *loop_skipper_create(void) {
  loop_skipper *skipper = calloc(1, sizeof *skipper);
  for (int i = 0; skipper && i < MOST_LOOPS; i++)
    skipper->loops[i] = (loop){.marks = {&skipper->storage[i][0], &skipper->storage[i][1]}};
  return skipper;
}

void loop_skipper_destroy(loop_skipper *skipper) {
  free(skipper);
}

void loop_skipper_reset(loop_skipper *skipper) {
  skipper->loop_count = 0;
}

static double compared_value(const wave *w, const operand *source, value_type type, int lane) {
  const uint64_t bits = read_lane(w, source, lane);
  return type == TYPE_I32   ? (double)(int32_t)bits
         : type == TYPE_U32 ? (double)(uint32_t)bits
                            : (double)(int64_t)bits;
}

void note_comparison(loop_skipper *skipper, const wave *w, const operation *op) {
  const instruction *in = &w->group->launch->program->instructions[w->current];
  const operand *left = &in->operands[in->operand_count - 2];
  const int lane = active_lanes(w) ? __builtin_ctzll(active_lanes(w)) : 0;
  const value_type type = op->compared_type;
  // s_cmpk's signed constant is spelt in 16 bits.
  const double right = in->opcode->types[1] == TYPE_I16 ? (int16_t)left[1].bits
                                                        : compared_value(w, left + 1, type, lane);
  skipper->gaps[w->current % MOST_COMPARISONS] = compared_value(w, left, type, lane) - right;
}

static void forget(loop_skipper *skipper, int index) {
  const loop freed = skipper->loops[index];
  const int later = --skipper->loop_count - index;
  memmove(&skipper->loops[index], &skipper->loops[index + 1], (size_t)later * sizeof freed);
  skipper->loops[skipper->loop_count] = freed;
}

// The loops inside it begin anew.
static loop *loop_of(loop_skipper *skipper, int32_t head, int32_t latch) {
  for (int i = skipper->loop_count - 1; i >= 0; i--)
    if (skipper->loops[i].head > head && skipper->loops[i].head <= latch) forget(skipper, i);
  for (int i = 0; i < skipper->loop_count; i++)
    if (skipper->loops[i].head == head) return &skipper->loops[i];
  if (skipper->loop_count == MOST_LOOPS) forget(skipper, 0);
  loop *added = &skipper->loops[skipper->loop_count++];
  *added = (loop){.head = head, .countdown = 1, .marks = {added->marks[0], added->marks[1]}};
  return added;
}

static size_t vector_words(const wave *w) {
  const uint32_t vgprs = w->group->launch->kernel->vgprs;
  return (size_t)(vgprs < FIRST_AGPR ? vgprs : FIRST_AGPR) * LANES;
}

static void set_mark(const loop_skipper *skipper, loop *active, const wave *w, const trace *path) {
  mark *newest = active->marks[0];
  active->marks[0] = active->marks[1];
  active->marks[1] = newest;
  active->marked++;
  newest->position = path->count;
  newest->work = path->work;
  memcpy(newest->s, w->s, sizeof w->s);
  memcpy(newest->v, w->v, vector_words(w) * sizeof **w->v);
  memcpy(newest->gaps, skipper->gaps, sizeof skipper->gaps);
}

static bool has_same_path(const loop *active, const trace *path) {
  const uint32_t first = active->marks[0]->position, second = active->marks[1]->position;
  if (second - first != path->count - second) return false;
  for (uint32_t i = 0; i < second - first; i++)
    if (path->steps[first + i].instruction != path->steps[second + i].instruction) return false;
  return true;
}

// Until the first comparison changes its outcome: INFINITY if none will, 0 if it cannot be told.
// Those of loaded values never settle, so in the end they are taken to keep their outcome.
static double periods_left(const loop_skipper *skipper, const loop *active) {
  double left = INFINITY;
  for (int i = 0; i < MOST_COMPARISONS; i++) {
    const double gap = skipper->gaps[i], stride = gap - active->marks[1]->gaps[i];
    if (stride != active->marks[1]->gaps[i] - active->marks[0]->gaps[i]) {
      if (active->attempts < PERIOD_COUNT - 2) return 0;
    } else if (stride != 0 && gap * stride <= 0) {
      left = fmin(left, -gap / stride);
    }
  }
  return left;
}

typedef struct registers {
  uint32_t *now;
  const uint32_t *oldest, *older;
  size_t count;
} registers;

// 0 unless it has grown evenly.
INLINE int32_t stride_of(const registers *file, size_t i) {
  const uint32_t stride = file->now[i] - file->older[i];
  return stride == file->older[i] - file->oldest[i] ? (int32_t)stride : 0;
}

// A carry into the next register is left to the code itself.
static double periods_to_carry(const registers *file) {
  double left = INFINITY;
  for (size_t i = 0; i < file->count; i++) {
    const int32_t stride = stride_of(file, i);
    if (!stride) continue;
    const double room = stride > 0 ? (double)(UINT32_MAX - file->now[i]) : -(double)file->now[i];
    if (room / stride < left) left = room / stride;
  }
  return left;
}

static void advance(const registers *file, uint32_t periods) {
  for (size_t i = 0; i < file->count; i++)
    file->now[i] += (uint32_t)stride_of(file, i) * periods;
}

static bool stands_still(const registers *file) {
  return !memcmp(file->now, file->older, file->count * sizeof *file->now);
}

// It waits for another workgroup, which is taken to be done: its last decision goes the other way.
static void leave_spin(wave *w, const trace *path, uint32_t begin) {
  const instruction *program = w->group->launch->program->instructions;
  int32_t next = w->next;
  for (uint32_t i = path->count; i-- > begin; next = path->steps[i].instruction) {
    const int32_t at = path->steps[i].instruction;
    if (!starts_with(program[at].text, "s_cbranch_")) continue;
    w->next = next == at + 1 ? program[at].target : at + 1;
    return;
  }
}

static bool skip(const loop_skipper *skipper, const loop *active, wave *w, trace *path) {
  if (!has_same_path(active, path)) return false;
  const mark *oldest = active->marks[0], *older = active->marks[1];
  const registers scalar = {w->s, oldest->s, older->s, SGPR_COUNT};
  const registers vector = {(uint32_t *)w->v, (const uint32_t *)oldest->v,
                            (const uint32_t *)older->v, vector_words(w)};
  double left = periods_left(skipper, active);
  if (isinf(left) && stands_still(&scalar) && stands_still(&vector)) {
    leave_spin(w, path, older->position);
    return true;
  }
  if (isinf(left) || left < 2) return false;
  left = fmin(ceil(left) - 1, fmin(periods_to_carry(&scalar), periods_to_carry(&vector)));
  const uint32_t periods = (uint32_t)fmin(left, UINT32_MAX);
  if (!periods) return false;
  advance(&scalar, periods);
  advance(&vector, periods);
  trace_repeat(w, path, (repeat){older->position, path->count, periods});
  path->work += periods * (path->work - older->work);
  return true;
}

static int period_of(unsigned attempts) {
  return PERIODS[attempts < PERIOD_COUNT ? attempts : PERIOD_COUNT - 1 - attempts / 2 % 2];
}

void note_back_edge(loop_skipper *skipper, wave *w, trace *path) {
  loop *active = loop_of(skipper, w->next, w->current);
  if (--active->countdown) return;
  if (active->marked >= 2) {
    const int period = period_of(active->attempts);
    if (skip(skipper, active, w, path)) {
      active->marked = 0;
      active->countdown = 1;
      return;
    }
    if (period_of(++active->attempts) != period) active->marked = 0;
  }
  set_mark(skipper, active, w, path);
  active->countdown = period_of(active->attempts);
}
