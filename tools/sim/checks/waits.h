// What the waits guarantee. A load writes its registers at once in the simulator, so nothing may
// touch them until a wait has covered it.
#ifndef SIM_WAITS_H
#define SIM_WAITS_H

#include "tools/sim/state/wave.h"

// Gives the current instruction the next ticket of a queue. `result` may have no registers.
void waits_issue(wave *w, queue which, const operand *result);

void waits_execute_waitcnt(wave *w, const instruction *in);
// RDNA4's, whose opcode's `variant` has a bit for each queue that it covers.
void waits_execute_separate(wave *w, const instruction *in);

// Faults if a load may still write the register.
void waits_check_register(wave *w, int number);

INLINE void waits_check_operands(wave *w, const instruction *in) {
  for (int i = in->result_is_late; i < in->operand_count; i++) {
    const operand *used = &in->operands[i];
    for (int number = used->first; number < used->first + used->count; number++)
      if (w->awaited[number]) waits_check_register(w, number);
  }
}

#endif
