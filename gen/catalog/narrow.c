#include "gen/catalog/narrow.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/cover.h"
#include "gen/base/memory.h"
#include "gen/catalog/tuning.h"

// How much longer than the best instance a kept one may take, by their estimates.
static const double TOLERANCE = 1.03;

ts_set catalog_registry(const catalog *all, const config *source) {
  ts_target *targets = allocate_zeroed(source->target_count, sizeof *targets);
  ts_instance *rows = allocate_zeroed(all->count, sizeof *rows);
  size_t target_count = 0;
  for (size_t i = 0; i < all->count; ++i) {
    rows[i] = all->instances[i].row;
    if (i == 0 || rows[i].arch != rows[i - 1].arch)
      targets[target_count++] = config_target(source, rows[i].arch)->row;
  }
  return (ts_set){.targets = targets,
                  .target_count = target_count,
                  .definitions = source->names.definitions,
                  .definition_count = source->names.definition_count,
                  .own_operators = source->names.own_operators,
                  .instances = rows,
                  .instance_count = all->count};
}

void catalog_registry_free(ts_set *registry) {
  free((void *)registry->targets);
  free((void *)registry->instances);
  free((void *)registry->winners);
}

// The flags have one spare at their end, for a general instance that --only has dropped.
typedef struct narrowing {
  const catalog *all;
  const ts_set *registry;
  bool *kept;
  size_t unserved;
  failure *why;
  // On the architecture at hand:
  const ts_target *target;
  ts_context *context;
  bool *is_winner;    // at some count of a model's call
  size_t *candidates; // the winners and what is kept anyway, as indices into the catalog
  cover needs;
} narrowing;

// A model's call with all its samples, or any other problem by itself.
typedef struct call {
  const problem *first, *last; // as the architecture at hand runs them
  size_t sample_count;
  int64_t largest_count; // 0 for a problem by itself
  bool is_served;
} call;

static call call_at(const problem_list *problems, size_t first, const ts_target *target) {
  size_t end = first + 1;
  while (end < problems->count && problem_counts(problems->items[end]).first > 1)
    ++end;
  const problem *last = problem_on(problems->items[end - 1], target);
  return (call){problem_on(problems->items[first], target), last, end - first,
                problem_counts(last).last, false};
}

static size_t index_of(const narrowing *state, const char *name) {
  return catalog_find(state->all, state->target->arch, name);
}

static bool has_type_somewhere(const ts_set *registry, const problem *item) {
  for (size_t t = 0; t < registry->target_count; ++t)
    if (problem_type_exists(item, &registry->targets[t])) return true;
  return false;
}

static const char *advice_on_type(const problem *item, const ts_target *target) {
  if (problem_type_exists(item, target)) return "";
  if (*problem_role(item)) return "; --dtype gives a model another type";
  return strstr(problem_line(item), "dtype=e4m3")
             ? "; --dtype fp8 reads a table's or log's e4m3 as the architecture's own"
             : "";
}

static void report_unserved(narrowing *state, const problem *item, ts_status status) {
  const char *role = problem_role(item);
  if (state->unserved++) (void)fprintf(stderr, "tilesmith: %s\n", state->why->message);
  fail_with(state->why, status == TS_NOT_SERVED ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT,
            "%s: %s%sthe config does not serve `%s` on %s: %s%s", problem_origin(item), role,
            *role ? ": " : "", problem_line(item), state->target->arch, ts_last_error(),
            advice_on_type(item, state->target));
}

// The call at one count, in `scratch` if need be.
static const problem *at_count(const narrowing *state, const call *each, int64_t count,
                               problem_list *scratch) {
  if (!each->largest_count) return each->first;
  if (scratch->count) problem_list_drop_last(scratch);
  failure why;
  // A call's limits are upper ones, and its largest count has been read.
  if (!problem_list_add_count(scratch, each->first, count, state->registry, &why)) abort();
  return scratch->items[0];
}

static void note_general(const narrowing *state, const call *each, int64_t count) {
  const problem *last = each->last;
  (void)fprintf(stderr,
                "tilesmith: %s: note: on %s, the %s gets the slow general instance at %lld of "
                "%lld token counts, up to `%s`\n",
                problem_origin(last), state->target->arch, problem_role(last), (long long)count,
                (long long)each->largest_count, problem_line(last));
}

static void find_winners(narrowing *state, call *each) {
  const problem *first = each->first;
  if (has_type_somewhere(state->registry, first) && !problem_type_exists(first, state->target)) {
    const char *role = problem_role(first);
    (void)fprintf(stderr, "tilesmith: %s: %s%sleft out: %s\n", problem_origin(first), role,
                  *role ? " " : "", ts_last_error());
    return;
  }
  problem_list scratch = {0};
  int64_t count = 0, general_count = 0;
  do {
    const problem *item = at_count(state, each, ++count, &scratch);
    ts_selection best;
    const ts_status status = problem_select(item, state->context, NULL, &best);
    each->is_served = status == TS_OK;
    if (!each->is_served) {
      report_unserved(state, item, status);
      break;
    }
    const size_t winner = index_of(state, best.instance);
    (each->largest_count ? state->is_winner : state->kept)[winner] = true;
    general_count += state->all->instances[winner].row.general;
  } while (count < each->largest_count);
  if (each->is_served && each->largest_count && general_count)
    note_general(state, each, general_count);
  problem_list_free(&scratch);
}

static void keep_measured_on(narrowing *state, ts_context *context, const call *each) {
  problem_list scratch = {0};
  int64_t count = 0;
  do {
    ts_selection best;
    if (problem_select(at_count(state, each, ++count, &scratch), context, NULL, &best) == TS_OK &&
        best.basis != TS_BASIS_ESTIMATED)
      state->kept[index_of(state, best.instance)] = true;
  } while (count < each->largest_count);
  problem_list_free(&scratch);
}

// No estimate can tell that another instance comes near a measured one.
static void keep_measured(narrowing *state, const call *calls, size_t call_count) {
  const ts_set *set = state->registry;
  ts_options options = {.size = sizeof options, .select_for_arch = state->target->arch};
  for (size_t i = 0; i < set->winner_count; ++i) { // sorted by device
    const ts_winner *row = &set->winners[i];
    if (set->instances[row->instance].arch != state->target->arch ||
        row->compute_units == options.compute_units)
      continue;
    options.compute_units = row->compute_units;
    ts_context *context = NULL;
    if (ts_open(set, &options, &context) != TS_OK) exit_out_of_memory();
    for (size_t c = 0; c < call_count; ++c)
      if (calls[c].is_served) keep_measured_on(state, context, &calls[c]);
    ts_close(context);
  }
}

static double estimate(const narrowing *state, const problem *item, const char *instance) {
  ts_selection selection;
  return problem_select(item, state->context, instance, &selection) == TS_OK
             ? selection.estimated_us
             : INFINITY;
}

// A candidate meets the need if it is near the best, and selection would prefer it to the general
// instance. Only those in `worth_asking` are tried.
static void add_need(narrowing *state, const problem *item, const bool *worth_asking,
                     bool *met_by) {
  ts_selection best;
  (void)problem_select(item, state->context, NULL, &best);
  const size_t winner = index_of(state, best.instance);
  const double general = estimate(state, item, state->all->instances[winner].general_name);
  const double bar = fmin(TOLERANCE * best.estimated_us, general);
  for (size_t c = 0; c < state->needs.candidate_count; ++c) {
    const size_t index = state->candidates[c];
    met_by[c] =
        index == winner ||
        (worth_asking[c] && estimate(state, item, state->all->instances[index].row.name) < bar);
  }
  cover_add_need(&state->needs, met_by);
}

static void add_needs(narrowing *state, const call *each) {
  const size_t candidate_count = state->needs.candidate_count;
  bool *worth_asking = allocate_zeroed(2 * candidate_count, sizeof(bool));
  for (size_t c = 0; c < candidate_count; ++c)
    worth_asking[c] = isfinite(
        estimate(state, each->first, state->all->instances[state->candidates[c]].row.name));
  problem_list scratch = {0};
  for (int64_t count = 1; count <= each->largest_count; ++count)
    add_need(state, at_count(state, each, count, &scratch), worth_asking,
             worth_asking + candidate_count);
  problem_list_free(&scratch);
  free(worth_asking);
}

static void keep_cover(narrowing *state, const call *calls, size_t call_count) {
  size_t count = 0;
  for (size_t i = 0; i < state->all->count; ++i)
    if (state->all->instances[i].row.arch == state->target->arch &&
        (state->is_winner[i] || state->kept[i]))
      state->candidates[count++] = i;
  state->needs = (cover){.candidate_count = count};
  for (size_t i = 0; i < call_count; ++i)
    if (calls[i].is_served && calls[i].largest_count) add_needs(state, &calls[i]);
  bool *chosen = allocate_zeroed(count + 1, sizeof *chosen);
  for (size_t c = 0; c < count; ++c)
    chosen[c] = state->kept[state->candidates[c]];
  cover_choose(&state->needs, chosen);
  for (size_t c = 0; c < count; ++c) {
    if (!chosen[c]) continue;
    const size_t index = state->candidates[c];
    state->kept[index] = true;
    state->kept[index_of(state, state->all->instances[index].general_name)] = true;
  }
  free(chosen);
  cover_free(&state->needs);
}

static bool narrow_on_target(narrowing *state, const problem_list *problems) {
  const ts_options options = {.size = sizeof options, .select_for_arch = state->target->arch};
  if (ts_open(state->registry, &options, &state->context) != TS_OK)
    return fail_with(state->why, EXIT_CHECK_FAILED, "%s", ts_last_error());
  note_fallbacks(problems, state->target);
  call *calls = allocate_zeroed(problems->count, sizeof *calls);
  size_t call_count = 0;
  for (size_t i = 0; i < problems->count; i += calls[call_count++].sample_count) {
    calls[call_count] = call_at(problems, i, state->target);
    find_winners(state, &calls[call_count]);
  }
  keep_measured(state, calls, call_count);
  keep_cover(state, calls, call_count);
  free(calls);
  ts_close(state->context);
  return true;
}

bool narrow_to_problems(catalog *all, const config *source, const problem_list *problems,
                        narrowing_options options, failure *why) {
  ts_set registry = catalog_registry(all, source);
  narrowing state = {.all = all,
                     .registry = &registry,
                     .kept = allocate_zeroed(all->count + 1, sizeof(bool)),
                     .why = why,
                     .is_winner = allocate_zeroed(all->count + 1, sizeof(bool)),
                     .candidates = allocate_zeroed(all->count + 1, sizeof(size_t))};
  free((void *)attach_tuning(&registry, options.tuning));
  bool ok = true;
  for (size_t t = 0; ok && t < registry.target_count; ++t) {
    state.target = &registry.targets[t];
    ok = narrow_on_target(&state, problems);
  }
  // The last report is still in `why`.
  if (ok && state.unserved) {
    ok = options.skip_unserved && memchr(state.kept, true, all->count);
    if (ok) (void)fprintf(stderr, "tilesmith: %s\n", why->message);
  }
  if (ok) catalog_keep(all, state.kept);
  free(state.candidates);
  free(state.is_winner);
  free(state.kept);
  catalog_registry_free(&registry);
  return ok;
}
