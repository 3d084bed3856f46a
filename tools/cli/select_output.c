#include "tools/cli/select_output.h"

#include <inttypes.h>

#include "gen/base/json_line.h"

static size_t shown_candidates(const finding *found) {
  const size_t most = found->runners_up + 1;
  return found->ranked.candidate_count < most ? found->ranked.candidate_count : most;
}

static const char *const basis_names[] = {[TS_BASIS_ESTIMATED] = "estimated",
                                          [TS_BASIS_NEARBY] = "nearby",
                                          [TS_BASIS_MEASURED] = "measured",
                                          [TS_BASIS_PREDICTED] = "predicted",
                                          [TS_BASIS_NEARBY_PREDICTED] = "nearby_predicted"};

const char *basis_name(ts_basis basis) {
  return basis_names[basis];
}

static json_t *time_json(double us) {
  return us ? json_real(us) : json_null();
}

static json_t *candidate_json(const candidate *c) {
  return json_pack(
      "{sssbsfsIsIsssoso}", "instance", c->selection.instance, "general", c->general,
      "estimated_us", c->selection.estimated_us, "split_k", (json_int_t)c->selection.split_k,
      "workspace_bytes", (json_int_t)c->selection.workspace_size, "basis",
      basis_names[c->selection.basis], "measured_us", time_json(c->selection.measured_us),
      "predicted_us", time_json(c->selection.predicted_us));
}

void print_finding_as_json(const finding *found) {
  const ranking *ranked = &found->ranked;
  json_t *runners_up = json_array(), *refused = json_array();
  json_t *line =
      json_pack("{sssssI}", "problem", problem_line(found->item), "arch", ts_arch(found->context),
                "compute_units", (json_int_t)ts_compute_units(found->context));
  json_object_update_new(
      line, ranked->message ? json_pack("{snso}", "instance", "error", json_text(ranked->message))
                            : candidate_json(ranked->candidates));
  for (size_t i = 1; i < shown_candidates(found); ++i)
    json_array_append_new(runners_up, candidate_json(&ranked->candidates[i]));
  for (const refusal_group *g = ranked->refusals; g < ranked->refusals + ranked->refusal_count; ++g)
    json_array_append_new(refused, json_pack("{sssIss}", "reason", g->reason, "count",
                                             (json_int_t)g->count, "example", g->example));
  // Programs know a specialised instance by the word of --require-tuned.
  const char *covered = found->covered == BY_SPECIALISED ? "tuned" : coverage_names[found->covered];
  if (*problem_role(found->item))
    json_object_set_new(line, "role", json_string(problem_role(found->item)));
  json_object_update_new(line, json_pack("{sssoss?soso}", "coverage", covered, "origin",
                                         json_text(problem_origin(found->item)), "config_line",
                                         found->wanted.line, "runners_up", runners_up, "refused",
                                         refused));
  print_json_line(line);
}

static void print_advice(const finding *found) {
  if (found->wanted.line) printf("  add        %s\n", found->wanted.line);
}

void print_finding_briefly(const finding *found) {
  printf("%-*s %s  %s", COVERAGE_WIDTH, coverage_names[found->covered], ts_arch(found->context),
         problem_line(found->item));
  const ts_selection *chosen = &found->ranked.candidates->selection;
  if (found->ranked.message)
    printf("\n  %s: %s\n", problem_origin(found->item), found->ranked.message);
  else if (chosen->basis != TS_BASIS_ESTIMATED)
    printf("  -> %s (%s)\n", chosen->instance, basis_names[chosen->basis]);
  else
    printf("  -> %s\n", chosen->instance);
  print_advice(found);
}

static void print_winner(const finding *found) {
  const ts_selection *chosen = &found->ranked.candidates->selection;
  printf("  %s\n  why        ", chosen->instance);
  if (found->forced)
    printf("forced by --instance\n");
  else if (chosen->basis == TS_BASIS_MEASURED)
    printf("measured: the tuning table's winner, in %.1f us\n", chosen->measured_us);
  else if (chosen->basis == TS_BASIS_NEARBY)
    printf("nearby: the tuning table's winner for similar sizes\n");
  else if (chosen->basis == TS_BASIS_PREDICTED)
    printf("predicted: the tuning table's winner, in a predicted %.1f us\n", chosen->predicted_us);
  else if (chosen->basis == TS_BASIS_NEARBY_PREDICTED)
    printf("nearby_predicted: the tuning table's predicted winner for similar sizes\n");
  else if (found->ranked.candidate_count > 1)
    printf("the lowest estimate of the %zu instances that serve it\n",
           found->ranked.candidate_count);
  else
    printf("no other instance serves it\n");
  printf("  estimate   %.1f us, split_k %" PRId64 ", workspace %zu bytes\n", chosen->estimated_us,
         chosen->split_k, chosen->workspace_size);
}

void print_finding_in_full(const finding *found) {
  const ranking *ranked = &found->ranked;
  printf("%s on %s (%" PRId64 " CUs)\n", problem_line(found->item), ts_arch(found->context),
         ts_compute_units(found->context));
  if (ranked->message)
    printf("  %s: %s\n", found->covered == LEFT_OUT ? "skipped" : "not served", ranked->message);
  else
    print_winner(found);
  for (size_t i = 1; i < shown_candidates(found); ++i) {
    const ts_selection *other = &ranked->candidates[i].selection;
    printf("  runner-up  %.1f us, split_k %" PRId64 ": %s\n", other->estimated_us, other->split_k,
           other->instance);
  }
  for (size_t i = 0; i < ranked->refusal_count; ++i)
    printf("  refused    by %zu: %s\n", ranked->refusals[i].count, ranked->refusals[i].reason);
  print_advice(found);
}
