#include "tools/inspect/stall_report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/base/json_line.h"
#include "tools/predict/cards.h"

// Less would be printed as 0.0.
static const double LEAST_SHOWN = 0.05;

// Fills `order` with the causes that are worth showing, the longest first, and counts them.
static int rank_causes(const loop_cycles *cycles, ts_stall order[TS_STALL_COUNT]) {
  int count = 0;
  for (ts_stall cause = 0; cause < TS_STALL_COUNT; ++cause) {
    if (cycles->stalls[cause] < LEAST_SHOWN) continue;
    int at = count++;
    for (; at && cycles->stalls[order[at - 1]] < cycles->stalls[cause]; --at)
      order[at] = order[at - 1];
    order[at] = cause;
  }
  return count;
}

void print_stall_summary(const loop_stalls *found) {
  if (found->error) printf("  predicted  nothing: %s\n", found->error);
  if (!found->instructions) return;
  const double total = found->sum.issue + stalled_cycles(&found->sum);
  char *title = card_title(found->card);
  printf("  predicted  %s\n             on %s, at full occupancy\n", found->problem, title);
  free(title);
  printf("             the matrix unit is busy for %.0f%% of the kernel's predicted cycles\n",
         100 * found->matrix_busy);
  printf("             one wave's iteration takes a predicted %.0f cycles:\n", total);
  printf("    %-26s %7.1f %5.1f%%\n", "issuing", found->sum.issue, 100 * found->sum.issue / total);
  ts_stall order[TS_STALL_COUNT];
  for (int i = 0, count = rank_causes(&found->sum, order); i < count; ++i) {
    const double cycles = found->sum.stalls[order[i]];
    printf("    stalled on %-15s %7.1f %5.1f%%\n", stall_name(order[i]), cycles,
           100 * cycles / total);
  }
}

void print_stall_causes(const loop_cycles *cycles) {
  ts_stall order[TS_STALL_COUNT];
  for (int i = 0, count = rank_causes(cycles, order); i < count; ++i)
    printf("%s%s %.1f", i ? ", " : "  <- predicted: ", stall_name(order[i]),
           cycles->stalls[order[i]]);
}

static json_t *tenths(double value) {
  return json_real(round(10 * value) / 10);
}

static json_t *cycles_json(const loop_cycles *cycles) {
  json_t *stalls = allocated(json_object());
  ts_stall order[TS_STALL_COUNT];
  for (int i = 0, count = rank_causes(cycles, order); i < count; ++i)
    json_object_set_new(stalls, stall_name(order[i]), tenths(cycles->stalls[order[i]]));
  return allocated(
      json_pack("{soso}", "issue_cycles", tenths(cycles->issue), "stall_cycles", stalls));
}

// What rounding leaves over goes to the next instruction, so that the sums stay right.
static long whole_cycles(double cycles, double *left_over) {
  const long whole = lround(fmax(*left_over + cycles, 0));
  *left_over += cycles - (double)whole;
  return whole;
}

// A page holds thousands of these, so each instruction is one short word: "4a12c3" issues for 4
// cycles, after stalling for 12 on the first of the `causes` and for 3 on the third.
static json_t *timeline_json(const loop_stalls *found, uint32_t length) {
  ts_stall order[TS_STALL_COUNT];
  const int count = rank_causes(&found->sum, order);
  json_t *causes = allocated(json_array());
  for (int c = 0; c < count; ++c)
    json_array_append_new(causes, json_string(stall_name(order[c])));
  buffer words = {0};
  loop_cycles left_over = {0};
  for (uint32_t i = 0; i < length; ++i) {
    const loop_cycles *own = &found->instructions[i];
    buffer_printf(&words, "%s%ld", i ? " " : "", whole_cycles(own->issue, &left_over.issue));
    for (int c = 0; c < count; ++c) {
      const long cycles = whole_cycles(own->stalls[order[c]], &left_over.stalls[c]);
      if (cycles) buffer_printf(&words, "%c%ld", 'a' + c, cycles);
    }
  }
  json_t *timeline = json_pack("{soss}", "causes", causes, "steps", words.data);
  buffer_free(&words);
  return timeline;
}

json_t *stalls_json(const loop_stalls *found, uint32_t loop_length, bool listing) {
  if (!found->card) return json_null();
  if (found->error) return json_pack("{so}", "error", json_text(found->error));
  json_t *result = allocated(
      json_pack("{sssisbsssfso}", "card", found->card->card, "compute_units",
                found->card->compute_units, "weakly_calibrated", found->card->is_weak, "problem",
                found->problem, "matrix_busy", round(1000 * found->matrix_busy) / 1000, "cycles",
                tenths(found->sum.issue + stalled_cycles(&found->sum))));
  json_object_update_new(result, cycles_json(&found->sum));
  if (!listing) {
    json_object_set_new(result, "timeline", timeline_json(found, loop_length));
    return result;
  }
  json_t *instructions = allocated(json_array());
  for (uint32_t i = 0; i < loop_length; ++i)
    json_array_append_new(instructions, cycles_json(&found->instructions[i]));
  json_object_set_new(result, "listing", instructions);
  return result;
}
