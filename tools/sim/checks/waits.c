#include "tools/sim/checks/waits.h"

// A counter's largest value is how the encoding says "do not wait".
enum { LARGEST_COUNT = 63 };

static void check_queue(wave *w, int number, queue which) {
  uint32_t ticket = w->last_load[number].ticket[which];
  if (ticket <= w->finished[which] || is_waived(w, TS_SIM_WAITS)) return;
  int file = number >= FIRST_SGPR ? FIRST_SGPR : number >= FIRST_AGPR ? FIRST_AGPR : 0;
  wave_fault(w, NO_LANE, SIM_LAUNCH_FAILURE,
             "missing wait: %c%d is used before %s(%u) covers its load by %s",
             "vas"[file / FIRST_AGPR], number - file, family_of(w)->waits[which],
             which == QUEUE_SCALAR ? 0 : w->issued[which] - ticket,
             label_of(w, w->last_load[number].instruction).text);
}

void waits_check_register(wave *w, int number) {
  for (queue which = 0; which < QUEUE_COUNT; which++)
    if (w->awaited[number] >> which & 1) check_queue(w, number, which);
  w->awaited[number] = 0;
}

static void leave_at_most(wave *w, queue which, uint32_t outstanding) {
  if (outstanding < LARGEST_COUNT && w->issued[which] - w->finished[which] > outstanding)
    w->finished[which] = w->issued[which] - outstanding;
}

void waits_issue(wave *w, queue which, const operand *result) {
  uint32_t ticket = ++w->issued[which];
  // A full counter stalls the wave until the oldest operation is done. CDNA's has only four bits.
  if (which == QUEUE_LDS) leave_at_most(w, which, family_of(w)->largest_lgkmcnt);
  bool lands_in_order =
      which == QUEUE_LDS || (which == QUEUE_VECTOR && !family_of(w)->loads_land_in_any_order);
  for (int number = result->first; number < result->first + result->count; number++) {
    // Two loads may share a register only if they land in order, or are one flat instruction.
    for (queue other = 0; other < QUEUE_COUNT; other++) {
      bool in_order = other == which && lands_in_order;
      bool same = other != which && w->last_load[number].instruction == w->current;
      if (w->awaited[number] >> other & 1 && !in_order && !same) check_queue(w, number, other);
    }
    w->awaited[number] |= 1 << which;
    w->last_load[number].ticket[which] = ticket;
    w->last_load[number].instruction = w->current;
  }
}

void waits_execute_waitcnt(wave *w, const instruction *in) {
  uint32_t vmcnt = (uint32_t)in->value[WITH_VMCNT], lgkmcnt = (uint32_t)in->value[WITH_LGKMCNT];
  if (has_modifier(in, WITH_VMCNT)) leave_at_most(w, QUEUE_VECTOR, vmcnt);
  if (!has_modifier(in, WITH_LGKMCNT) || lgkmcnt == in->family->largest_lgkmcnt) return;
  // Scalar loads share the counter, but they may have finished first or last: they make no LDS
  // operation more certain, and only zero says anything about them.
  leave_at_most(w, QUEUE_LDS, lgkmcnt);
  if (!lgkmcnt) leave_at_most(w, QUEUE_SCALAR, 0);
}

void waits_execute_separate(wave *w, const instruction *in) {
  uint32_t queues = in->opcode->variant, counts = (uint32_t)in->operands[0].bits;
  // A combined wait has the count for LDS in its low byte, and the other above that.
  uint32_t loads = queues & 1 << QUEUE_LDS ? counts >> 8 : counts;
  if (queues & 1 << QUEUE_VECTOR) leave_at_most(w, QUEUE_VECTOR, loads & LARGEST_COUNT);
  if (queues & 1 << QUEUE_LDS) leave_at_most(w, QUEUE_LDS, counts & LARGEST_COUNT);
  if (queues & 1 << QUEUE_SCALAR && !counts) leave_at_most(w, QUEUE_SCALAR, 0);
}
