#include "activations.h"

#include <math.h>
#include <stdio.h>

#include "names.h"

enum { FIRST_ACTIVATION = TS_STEP_BILINEAR + 1 };

ts_gate ts_gate_of(int step) {
  const ts_activation *built_in = &ts_activations[step - FIRST_ACTIVATION];
  return (ts_gate){built_in->name, built_in->expr, step, built_in->limit};
}

// No other name in an expression contains "up" or "limit".
bool ts_gate_takes_up(const ts_gate *gate) {
  return strstr(gate->expr, "up") != NULL;
}

static void list_name(ts_step_list *list, const char *name) {
  const size_t used = strlen(list->text);
  if (name) snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? ", " : "", name);
}

ts_status ts_find_gate(const ts_set *set, const char *key, const char *name, ts_gate *gate) {
  for (int step = FIRST_ACTIVATION; step < TS_STEP_DEFINED; ++step)
    if (strcmp((*gate = ts_gate_of(step)).name, name) == 0) return TS_OK;
  const ts_definition *defined = ts_definition_named(set, "activation", name);
  if (defined) {
    *gate = (ts_gate){defined->name, defined->expr, TS_STEP_DEFINED, INFINITY};
    return TS_OK;
  }
  ts_step_list known = {""};
  for (const ts_activation *built_in = ts_activations; built_in->name; ++built_in)
    list_name(&known, built_in->name);
  return TS_INVALID("%s '%.64s' is not an activation (%s), nor one that the config defined", key,
                    name, known.text);
}

ts_status ts_check_limit(const ts_gate *gate, float limit, bool cuts_any) {
  if (!(limit >= 0))
    return TS_INVALID("limit (%g) must be positive, or 0 for the activation's own", (double)limit);
  const bool names_it = gate->step == TS_STEP_DEFINED && strstr(gate->expr, "limit");
  if (names_it && limit == 0) return TS_INVALID("the activation %s needs a limit", gate->name);
  if (names_it || limit == 0 || isinf(limit)) return TS_OK;
  if (gate->step == TS_STEP_END) return TS_INVALID("limit goes only with an activation");
  if (gate->step != TS_STEP_DEFINED && (cuts_any || isfinite(gate->usual_limit))) return TS_OK;
  return TS_INVALID("limit (%g) is given, but the activation %s has none, as silu_clamp has",
                    (double)limit, gate->name);
}

const char *ts_step_name(int step) {
  static const char *const with_d[FIRST_ACTIVATION] = {[TS_STEP_BIAS] = "bias",
                                                       [TS_STEP_ADD] = "add",
                                                       [TS_STEP_MUL] = "mul",
                                                       [TS_STEP_BILINEAR] = "bilinear"};
  if (step < FIRST_ACTIVATION) return with_d[step];
  if (step >= TS_STEP_DEFINED) return NULL;
  const ts_gate gate = ts_gate_of(step);
  return ts_gate_takes_up(&gate) || isfinite(gate.usual_limit) ? NULL : gate.name;
}

ts_step_list ts_step_names(void) {
  ts_step_list list = {""};
  for (int step = TS_STEP_END; step < TS_STEP_DEFINED; ++step)
    list_name(&list, ts_step_name(step));
  return list;
}
