// The state of a running wave, and of the workgroup around it.
#ifndef SIM_WAVE_H
#define SIM_WAVE_H

#include <setjmp.h>

#include "tools/sim/state/device_memory.h"
#include "tools/sim/state/launch.h"
#include "tools/sim/state/numbers.h"

typedef enum wave_state { WAVE_RUNNING, WAVE_AT_BARRIER, WAVE_ENDED } wave_state;

enum { NO_LANE = -1 };

typedef struct workgroup workgroup;
typedef struct lds_history lds_history;

struct wave {
  _Alignas(32) uint32_t v[FIRST_SGPR][LANES];
  uint32_t s[SGPR_COUNT];
  uint64_t all_lanes; // a bit for each that the wave has
  bool scc;
  bool has_signalled;       // the barrier that has not been released yet
  uint8_t indexed_operands; // while s_set_gpr_idx_on holds
  bool skips_vector;        // while s_setvskip holds
  wave_state state;
  int id;
  int32_t current, next; // indices into the program
  uint64_t executed;
  workgroup *group;
  unsigned char *scratch; // lane after lane

  uint32_t issued[QUEUE_COUNT];    // the last ticket given out
  uint32_t finished[QUEUE_COUNT];  // the last ticket that a wait has covered
  uint32_t signalled[QUEUE_COUNT]; // `finished` when the wave last signalled the barrier
  uint32_t published[QUEUE_COUNT]; // `signalled` at the last release: what other waves may rely on
  uint8_t awaited[REGISTER_COUNT]; // a bit for each queue that may still write the register
  struct {
    uint32_t ticket[QUEUE_COUNT];
    int32_t instruction;
  } last_load[REGISTER_COUNT];
};

// Each host thread has one, and runs workgroup after workgroup in it.
struct workgroup {
  const sim_launch *launch;
  uint64_t index;
  uint32_t id[3];
  wave *waves;
  int wave_count;
  unsigned char *lds;
  lds_history *lds_history;
  // It has acquired something from another workgroup, so their writes may be ordered.
  bool synchronized;
  memory_span readable, writable; // the last that were found
  unsigned char stray[16];        // the last read out of bounds, where that is waived
  ts_sim_statistics statistics;
  instruction_profile *profile; // NULL, or one for each instruction
  sim_error fault;
  jmp_buf on_fault;
};

// Ends the workgroup with a report that says where the wave is.
_Noreturn void wave_fault(const wave *w, int lane, sim_status status, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

// Faults unless EXEC is full. `what` is the instruction, as in "a WMMA".
void wave_require_all_lanes(const wave *w, const char *what);

// An instruction's text and address, for reports that name a second one.
typedef struct instruction_label {
  char text[288];
} instruction_label;
instruction_label label_of(const wave *w, int32_t index);

INLINE const sim_family *family_of(const wave *w) {
  return w->group->launch->object->target->family;
}

INLINE bool flushes_f32_denormals(const wave *w) {
  return !(w->group->launch->kernel->descriptor.resources1 & KEEPS_F32_DENORMALS);
}

INLINE bool is_waived(const wave *w, ts_sim_rule rule) {
  return w->group->launch->options.waived & rule;
}

INLINE uint64_t sgpr_pair(const wave *w, int first) {
  return w->s[first] | (uint64_t)w->s[first + 1] << 32;
}

INLINE void set_sgpr_pair(wave *w, int first, uint64_t value) {
  w->s[first] = (uint32_t)value;
  w->s[first + 1] = (uint32_t)(value >> 32);
}

INLINE uint64_t active_lanes(const wave *w) {
  return sgpr_pair(w, SGPR_EXEC) & w->all_lanes;
}

// Any operand but a vector register.
INLINE uint64_t read_scalar(const wave *w, const operand *source) {
  if (source->kind != OPERAND_SCALAR) return source->kind == OPERAND_SCC ? w->scc : source->bits;
  int first = source->first - FIRST_SGPR;
  return source->count > 1 ? sgpr_pair(w, first) : w->s[first];
}

INLINE void write_scalar(wave *w, const operand *result, uint64_t value) {
  if (result->count > 1)
    set_sgpr_pair(w, result->first - FIRST_SGPR, value);
  else
    w->s[result->first - FIRST_SGPR] = (uint32_t)value;
}

// Up to 64 bits of any operand, as one lane sees it.
INLINE uint64_t read_lane(const wave *w, const operand *source, int lane) {
  if (source->kind != OPERAND_VECTOR) return read_scalar(w, source);
  uint64_t high = source->count > 1 ? w->v[source->first + 1][lane] : 0;
  return w->v[source->first][lane] | high << 32;
}

#define FOR_EACH_LANE(lane, mask)                                                                  \
  for (uint64_t lanes_left = (mask); lanes_left; lanes_left &= lanes_left - 1)                     \
    for (int lane = __builtin_ctzll(lanes_left), once = 1; once; once = 0)

#endif
