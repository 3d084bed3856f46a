// Fault reports.
#include "tools/sim/state/wave.h"

#include <stdarg.h>
#include <stdio.h>

instruction_label label_of(const wave *w, int32_t index) {
  const instruction *in = &w->group->launch->program->instructions[index];
  instruction_label label;
  snprintf(label.text, sizeof label.text, "`%s` at 0x%x", in->text, in->address);
  return label;
}

void wave_fault(const wave *w, int lane, sim_status status, const char *format, ...) {
  workgroup *group = w->group;
  char what[768], which_lane[24] = "";
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  if (lane != NO_LANE) snprintf(which_lane, sizeof which_lane, ", lane %d", lane);
  sim_reject(&group->fault, status, "%s; in kernel %s, workgroup (%u,%u,%u), wave %d%s, %s", what,
             group->launch->kernel->name, group->id[0], group->id[1], group->id[2], w->id,
             which_lane, label_of(w, w->current).text);
  longjmp(group->on_fault, 1);
}

void wave_require_all_lanes(const wave *w, const char *what) {
  if (active_lanes(w) != w->all_lanes)
    wave_fault(w, __builtin_ctzll(~active_lanes(w)), SIM_LAUNCH_FAILURE,
               "%s needs all lanes active", what);
}
