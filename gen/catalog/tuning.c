#include "gen/catalog/tuning.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/problem/problem_syntax.h"
#include "runtime/dispatch/context.h"

#define UNUSABLE(...) fail_with(why, EXIT_CHECK_FAILED, __VA_ARGS__)

// Rows are sorted by device, so one context at a time will do.
typedef struct resolver {
  const ts_set *registry;
  ts_context *context;
} resolver;

static bool turn_to_device(resolver *r, const tuning_row *row) {
  if (r->context && !strcmp(ts_arch(r->context), row->arch) &&
      ts_compute_units(r->context) == row->compute_units)
    return true;
  ts_close(r->context);
  const ts_options options = {
      .size = sizeof options, .select_for_arch = row->arch, .compute_units = row->compute_units};
  return ts_open(r->registry, &options, &r->context) == TS_OK;
}

// The problem is served, so its type resolves.
static ts_tuning_key key_of(const problem *item, const ts_target *target) {
  _Alignas(max_align_t) char checked[TS_MAX_PROBLEM_BYTES];
  item->syntax->on_target(item->fields, target, checked);
  return ts_tuning_key_of(item->op, checked);
}

static bool resolve_problem(const resolver *r, const tuning_row *row, const problem *item,
                            ts_winner *result, failure *why) {
  const char *reason = item->syntax->why_not_tuned ? item->syntax->why_not_tuned(item->fields) : 0;
  if (reason) return UNUSABLE("%s", reason);
  ts_selection winner, untuned;
  r->context->trial_split = row->split;
  if (problem_select(item, r->context, row->instance, &winner) != TS_OK ||
      problem_select(item, r->context, NULL, &untuned) != TS_OK)
    return UNUSABLE("%s", ts_last_error());
  if (!ts_workspace_is_modest(winner.workspace_size, untuned.workspace_size))
    return UNUSABLE("split=%" PRId64 " needs a workspace of %zu bytes", row->split,
                    winner.workspace_size);
  uint32_t index = 0;
  while (r->registry->instances[index].name != winner.instance ||
         strcmp(r->registry->instances[index].arch, row->arch) != 0)
    ++index;
  const double behind = untuned.estimated_us > 0 ? winner.estimated_us / untuned.estimated_us : 1;
  const double gain = fmax(row->untuned_us / row->us, 1);
  *result = (ts_winner){.key = key_of(item, r->context->machine.target),
                        .instance = index,
                        .compute_units = (int32_t)row->compute_units,
                        .split = (int32_t)row->split,
                        .us = row->us,
                        .leeway = ceil(behind * gain * 1000) / 1000, // as a registry has it
                        .predicted = row->predicted};
  return true;
}

static bool resolve(const resolver *r, const tuning_row *row, ts_winner *result, failure *why) {
  problem_list parsed = {0};
  const bool usable = problem_list_add_pruned(&parsed, row->problem, "", r->registry, why) &&
                      resolve_problem(r, row, parsed.items[0], result, why);
  problem_list_free(&parsed);
  return usable;
}

const tuning_row **attach_tuning(ts_set *registry, const tuning_table *table) {
  ts_winner *winners = allocate_zeroed(table->count + 1, sizeof *winners);
  const tuning_row **sources =
      (const tuning_row **)allocate_zeroed(table->count + 1, sizeof(tuning_row *));
  resolver r = {registry, NULL};
  size_t count = 0;
  for (size_t i = 0; i < table->count; ++i) {
    const tuning_row *row = &table->rows[i];
    failure why;
    if (turn_to_device(&r, row) && resolve(&r, row, &winners[count], &why)) sources[count++] = row;
  }
  ts_close(r.context);
  registry->winners = winners;
  registry->winner_count = count;
  return sources;
}

void note_unused_tuning(const ts_set *registry, const char *arch, int64_t compute_units) {
  buffer counts = {0};
  int32_t last = 0;
  bool used = false;
  for (size_t i = 0; i < registry->winner_count; ++i) {
    const ts_winner *row = &registry->winners[i];
    if (strcmp(registry->instances[row->instance].arch, arch) != 0) continue;
    used |= row->compute_units == compute_units;
    if (row->compute_units != last)
      buffer_printf(&counts, "%s%" PRId32, last ? " or " : "", row->compute_units);
    last = row->compute_units;
  }
  if (last && !used)
    (void)fprintf(
        stderr,
        "tilesmith: note: the tuning rows of %s are for %s CUs, and go unused on a device "
        "with %" PRId64 "\n",
        arch, counts.data, compute_units);
  buffer_free(&counts);
}

void report_unusable_tuning(const ts_set *registry, const tuning_table *table) {
  resolver r = {registry, NULL};
  ts_winner *winners = allocate_zeroed(table->count + 1, sizeof *winners);
  ts_set tuned = *registry;
  tuned.winners = winners;
  tuned.winner_count = 0;
  bool any_applies = false;
  for (size_t i = 0; i < table->count; ++i) {
    const tuning_row *row = &table->rows[i];
    failure why;
    if (!turn_to_device(&r, row)) continue;
    any_applies = true;
    if (resolve(&r, row, &winners[tuned.winner_count], &why))
      ++tuned.winner_count;
    else
      (void)fprintf(stderr, "tilesmith: %s: row left out: %s\n", row->origin, why.message);
  }
  ts_close(r.context);
  for (size_t t = 0; t < registry->target_count; ++t)
    note_unused_tuning(&tuned, registry->targets[t].arch, registry->targets[t].compute_units);
  free(winners);
  if (!any_applies)
    (void)fputs("tilesmith: note: no tuning row is for the set's architectures\n", stderr);
}

char *winner_initialiser(const ts_winner *row) {
  buffer text = {0};
  buffer_printf(&text, ".key = {0x%016" PRIx64 "U, {", row->key.kind);
  for (int i = 0; i < TS_KEY_SIZES; ++i)
    buffer_printf(&text, "%s%" PRId64, i ? ", " : "", row->key.sizes[i]);
  buffer_printf(&text,
                "}}, .instance = %" PRIu32 ", .compute_units = %" PRId32 ", .split = %" PRId32
                ", .us = %.2f, .leeway = %.3f",
                row->instance, row->compute_units, row->split, row->us, row->leeway);
  if (row->predicted) buffer_printf(&text, ", .predicted = true");
  return text.data;
}
