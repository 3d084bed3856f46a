#include "tools/tune/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/base/json_line.h"
#include "gen/base/progress.h"
#include "tools/predict/cards.h"

// One run may predict for several cards. Takes over `line`.
static void print_line(const tuning_report *report, json_t *line) {
  if (report->card)
    json_object_update_new(line, json_pack("{sssi}", "arch", report->card->arch, "compute_units",
                                           report->card->compute_units));
  print_json_line(line);
}

static void print_problem(const tuning_report *report, FILE *to, const problem *item) {
  (void)fprintf(to, "%s%s%s%s: ", to == stderr ? "tilesmith: " : "", problem_line(item),
                report->card ? " on " : "", report->card ? report->card->arch : "");
}

static void print_measurement(const tuning_report *report, const problem *item,
                              const measurement *result, const candidate *entry) {
  json_t *line = json_pack("{sssssIsf}", "problem", problem_line(item), "instance",
                           entry->instance->name, "split", (json_int_t)entry->selection.split_k,
                           "estimated_us", entry->selection.estimated_us);
  if (report->card)
    json_object_set_new(line, "predicted_us", entry->wrong ? json_null() : json_real(entry->us));
  else
    json_object_update_new(line, json_pack("{sosi}", "us",
                                           entry->sample_count ? json_real(entry->us) : json_null(),
                                           "samples", entry->sample_count));
  json_object_update_new(line, json_pack("{sbsb}", "untuned", entry == result->field.items, "won",
                                         entry == result->winner));
  if (entry->wrong) json_object_set_new(line, "wrong", json_text(entry->wrong));
  print_line(report, line);
}

static void print_winner(const tuning_report *report, const problem *item,
                         const measurement *result) {
  const candidate *winner = result->winner, *untuned = result->field.items;
  print_problem(report, stdout, item);
  printf("%s%.1f us, ", report->card ? "predicted " : "", winner->us);
  if (winner == untuned || untuned->wrong)
    printf("%s", untuned->wrong ? "untuned wrong" : "as untuned");
  else
    printf("%.2fx untuned", untuned->us / winner->us);
  printf(", %s split=%" PRId64 " (of %zu)\n", winner->instance->name, winner->selection.split_k,
         result->field.count);
}

static void report_wrong(tuning_report *report, const problem *item, const candidates *field) {
  for (const candidate *entry = field->items; entry < field->items + field->count; ++entry) {
    const candidate *first = field->items;
    while (first->instance != entry->instance)
      ++first;
    if (!entry->wrong || first != entry) continue;
    ++report->wrong;
    print_problem(report, stderr, item);
    (void)fprintf(stderr, "%s is wrong: %s\n", entry->instance->name, entry->wrong);
  }
}

static void report_unmeasured(tuning_report *report, const problem *item,
                              const measurement *result) {
  const bool failed = result->outcome == MEASUREMENT_FAILED;
  ++*(failed ? &report->failed : &report->skipped);
  if (report->json)
    print_line(report, json_pack("{ssso}", "problem", problem_line(item),
                                 failed ? "error" : "skipped", json_text(result->why.message)));
  if (report->json && !failed) return;
  FILE *to = failed ? stderr : stdout;
  print_problem(report, to, item);
  (void)fprintf(to, "%s: %s\n", failed ? "not tuned" : "skipped", result->why.message);
}

static void report_won(tuning_report *report, const problem *item, const measurement *result) {
  const candidate *untuned = result->field.items;
  ++report->tuned;
  report->improved += result->winner != untuned;
  if (!untuned->wrong && untuned->us > 0) {
    report->share_sum += result->best_us / untuned->us;
    ++report->share_count;
  }
  if (!report->json) print_winner(report, item, result);
  for (size_t i = 0; report->json && i < result->field.count; ++i)
    print_measurement(report, item, result, &result->field.items[i]);
}

void report_measurement(tuning_report *report, const problem *item, const measurement *result) {
  progress_clear();
  report_wrong(report, item, &result->field);
  if (result->outcome == MEASUREMENT_WON)
    report_won(report, item, result);
  else if (result->outcome == MEASUREMENT_OUT_OF_TIME)
    ++report->left;
  else
    report_unmeasured(report, item, result);
  (void)fflush(stdout);
}

void report_summary(const tuning_report *r, double seconds) {
  progress_clear();
  const double share = r->share_count ? r->share_sum / (double)r->share_count : 0;
  if (r->json) {
    json_t *line = json_pack("{sososIsIsIsIsIsIsIsosf}", "table", json_text(r->table), "device",
                             json_text(r->device), "tuned", (json_int_t)r->tuned, "improved",
                             (json_int_t)r->improved, "known", (json_int_t)r->known, "skipped",
                             (json_int_t)r->skipped, "failed", (json_int_t)r->failed, "left",
                             (json_int_t)r->left, "wrong", (json_int_t)r->wrong, "untuned_share",
                             r->share_count ? json_real(share) : json_null(), "seconds", seconds);
    if (r->card)
      json_object_update_new(line,
                             json_pack("{sbsbsI}", "predicted", true, "weakly_calibrated",
                                       r->card->is_weak, "measured", (json_int_t)r->measured));
    print_line(r, line);
    return;
  }
  if (r->share_count)
    printf("Untuned selection reached %.1f%% of the best %s speed on average.\n", 100 * share,
           r->card ? "predicted" : "measured");
  if (r->left) printf("Run it again for the problems that are left.\n");
  char *title = r->card ? card_title(r->card) : NULL;
  printf("%s: %zu %s %s in %.1f s, %zu improved", r->table, r->tuned,
         title ? "predicted for" : "tuned on", title ? title : r->device, seconds, r->improved);
  free(title);
  const struct {
    size_t count;
    const char *words;
  } others[] = {{r->known - r->measured, "in the table already"},
                {r->measured, "measured already"},
                {r->skipped, "skipped"},
                {r->failed, "failed"},
                {r->left, "left"},
                {r->wrong, "wrong"}};
  for (size_t i = 0; i < sizeof others / sizeof *others; ++i)
    if (others[i].count) printf(", %zu %s", others[i].count, others[i].words);
  putchar('\n');
}
