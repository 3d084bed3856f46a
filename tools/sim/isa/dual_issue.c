// VOPD: two vector instructions in one, both of which read before either writes.
#include "tools/sim/checks/waits.h"
#include "tools/sim/isa/opcodes.h"

static void execute_both(wave *w, const instruction *in) {
  const instruction *x = &in->pair[0], *y = &in->pair[1];
  waits_check_operands(w, x);
  waits_check_operands(w, y);
  // The encoding gives them different destinations.
  uint32_t *destination = w->v[x->operands[0].first], before[NARROW_LANES], after[NARROW_LANES];
  memcpy(before, destination, sizeof before);
  x->opcode->execute(w, x);
  memcpy(after, destination, sizeof after);
  memcpy(destination, before, sizeof before);
  y->opcode->execute(w, y);
  memcpy(destination, after, sizeof after);
}

const opcode dual_issue_opcode = {"v_dual", .execute = execute_both};
