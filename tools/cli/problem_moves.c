#include "tools/cli/problem_moves.h"

#include <string.h>

#include "gen/base/json_line.h"
#include "gen/config/lua_json.h"
#include "runtime/dispatch/context.h"

enum { OLD, NEW, SIDES };

typedef struct tracker {
  const move_query *asked;
  ts_context *contexts[SIDES]; // NULL without the architecture
  json_t *changed_instances;   // their names as keys
  json_t *same_code;           // by name, whether it is, for the instances met so far
} tracker;

// The member of a move that is one only if its predicted time changes.
#define SUSPECTED "suspected"

static bool open_side(const move_query *asked, const ts_set *set, ts_context **context,
                      failure *why) {
  const ts_options options = {.size = sizeof options,
                              .select_for_arch = asked->arch,
                              .compute_units = asked->compute_units};
  const ts_status status = ts_open(set, &options, context);
  return status == TS_OK || status == TS_WRONG_ARCHITECTURE ||
         fail_with(why, EXIT_CHECK_FAILED, "%s", ts_last_error());
}

// Without an instance if the set does not serve it, or does not define one of its names.
static ts_selection selection_in(ts_context *context, const problem *item) {
  ts_selection selection;
  if (context && problem_select(item, context, NULL, &selection) == TS_OK) return selection;
  return (ts_selection){0};
}

static const char *kind_of_move(const tracker *t, const char *old, const char *new) {
  if (!old || !new) return old ? "lost" : new ? "gained" : NULL;
  if (strcmp(old, new) != 0) return "moved";
  return json_object_get(t->changed_instances, new) ? "changed" : NULL;
}

static json_t *side_json(const ts_selection *selection) {
  if (!selection->instance) return json_null();
  return json_pack("{sssIsf}", "instance", selection->instance, "split_k",
                   (json_int_t)selection->split_k, "estimated_us", selection->estimated_us);
}

// A header, the compiler or another split can change the speed of an instance that is as it was.
static bool may_change_speed(const tracker *t, const ts_selection *old, const ts_selection *new) {
  if (!t->asked->speed || !new->instance) return false;
  if (!json_object_get(t->same_code, new->instance))
    json_object_set_new(t->same_code, new->instance,
                        json_boolean(has_same_code(t->asked->speed, new->instance)));
  return old->split_k != new->split_k ||
         json_is_false(json_object_get(t->same_code, new->instance));
}

// NULL if the problem stays where it was.
static json_t *move_of(const tracker *t, const problem *item) {
  const ts_selection old = selection_in(t->contexts[OLD], item);
  const ts_selection new = selection_in(t->contexts[NEW], item);
  const char *change = kind_of_move(t, old.instance, new.instance);
  if (!change && !may_change_speed(t, &old, &new)) return NULL;
  return json_pack("{sssssssssosososo*}", "change", change ? change : "changed", "kind", "problem",
                   "arch", t->asked->arch, "problem", problem_line(item), "origin",
                   json_text(problem_origin(item)), "old", side_json(&old), "new", side_json(&new),
                   SUSPECTED, change ? NULL : json_true());
}

static bool same_instance(const json_t *left, const json_t *right, const char *side) {
  return !strcmp(text_member(json_object_get(left, side), "instance"),
                 text_member(json_object_get(right, side), "instance"));
}

// A model's problem stands for a range of token counts. Each run of them that moves alike is one
// change, with the line of its largest count.
static bool add_counts(const tracker *t, const problem *item, json_t *moves, failure *why) {
  const count_range counts = problem_counts(item);
  problem_list one = {0};
  json_t *previous = NULL;
  bool ok = true;
  for (int64_t count = counts.first, first = count; count <= counts.last; ++count) {
    if (!(ok = problem_list_add_count(&one, item, count, t->asked->names, why))) break;
    json_t *move = move_of(t, one.items[0]);
    problem_list_drop_last(&one);
    if (move && previous && same_instance(move, previous, "old") &&
        same_instance(move, previous, "new"))
      json_array_remove(moves, json_array_size(moves) - 1);
    else
      first = count;
    previous = move;
    if (!move) continue;
    json_object_set_new(move, "tokens", json_pack("[II]", (json_int_t)first, (json_int_t)count));
    json_array_append_new(moves, move);
  }
  problem_list_free(&one);
  return ok;
}

static json_t *changed_instances(const json_t *changes, const char *arch) {
  json_t *names = json_object();
  for (size_t i = 0; i < json_array_size(changes); ++i) {
    const json_t *c = json_array_get(changes, i);
    if (!strcmp(text_member(c, "kind"), "instance") && !strcmp(text_member(c, "arch"), arch))
      json_object_set_new(names, text_member(c, "name"), json_true());
  }
  return names;
}

// `found` has an array of moves for each problem.
static bool predict_speeds(const speed_query *speed, const json_t *found, failure *why) {
  json_t *served = allocated(json_array());
  for (size_t i = 0; i < json_array_size(found); ++i) {
    const json_t *moves = json_array_get(found, i);
    for (size_t m = 0; m < json_array_size(moves); ++m) {
      json_t *move = json_array_get(moves, m);
      if (json_is_object(json_object_get(move, "old")) &&
          json_is_object(json_object_get(move, "new")))
        json_array_append(served, move);
    }
  }
  const bool ok = predict_moves(speed, served, why);
  json_decref(served);
  return ok;
}

// Returns whether any of one problem's moves has proved to be one.
static bool add_confirmed(const move_query *asked, const json_t *moves, json_t *changes) {
  const size_t before = json_array_size(changes);
  for (size_t m = 0; m < json_array_size(moves); ++m) {
    json_t *move = json_array_get(moves, m);
    if (!json_object_get(move, SUSPECTED) ||
        json_number_value(json_object_get(move, "predicted_slowdown")) != 0 ||
        (asked->must_predict && json_object_get(move, "unpredicted")))
      json_array_append(changes, move);
    json_object_del(move, SUSPECTED);
  }
  return json_array_size(changes) > before;
}

bool add_problem_moves(const move_query *asked, const problem_list *problems, json_t *changes,
                       size_t *unmoved, failure *why) {
  tracker t = {.asked = asked,
               .changed_instances = changed_instances(changes, asked->arch),
               .same_code = allocated(json_object())};
  json_t *found = allocated(json_array());
  bool ok = open_side(asked, asked->old, &t.contexts[OLD], why) &&
            open_side(asked, asked->new, &t.contexts[NEW], why);
  const ts_context *either = t.contexts[t.contexts[NEW] ? NEW : OLD];
  if (ok && either) note_fallbacks(problems, either->machine.target);
  for (size_t i = 0; ok && i < problems->count; ++i) {
    const problem *item = problems->items[i];
    if (either) item = problem_on(item, either->machine.target);
    json_t *moves = allocated(json_array()), *move = NULL;
    json_array_append_new(found, moves);
    if (problem_counts(item).last)
      ok = add_counts(&t, item, moves, why);
    else if ((move = move_of(&t, item)))
      json_array_append_new(moves, move);
  }
  ok = ok && (!asked->speed || predict_speeds(asked->speed, found, why));
  for (size_t i = 0; ok && i < problems->count; ++i)
    *unmoved += !add_confirmed(asked, json_array_get(found, i), changes);
  ts_close(t.contexts[OLD]);
  ts_close(t.contexts[NEW]);
  json_decref(t.changed_instances);
  json_decref(t.same_code);
  json_decref(found);
  return ok;
}
