#include "gen/base/cover.h"

#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"

static bool *need_at(const cover *table, size_t index) {
  return table->needs + index * table->candidate_count;
}

// Neighbouring needs are mostly the same, and count once.
void cover_add_need(cover *table, const bool *met_by) {
  const size_t size = table->candidate_count * sizeof *met_by;
  if (table->need_count && !memcmp(need_at(table, table->need_count - 1), met_by, size)) return;
  table->needs = with_room(table->needs, &table->capacity, table->need_count + 1, size);
  memcpy(need_at(table, table->need_count++), met_by, size);
}

// For each candidate, the needs that it meets and that `others` chosen candidates meet.
static void count_needs(const cover *table, const bool *chosen, size_t others, size_t *counts) {
  memset(counts, 0, table->candidate_count * sizeof *counts);
  for (size_t i = 0; i < table->need_count; ++i) {
    const bool *met_by = need_at(table, i);
    size_t met = 0;
    for (size_t c = 0; c < table->candidate_count; ++c)
      met += met_by[c] && chosen[c];
    for (size_t c = 0; met == others && c < table->candidate_count; ++c)
      counts[c] += met_by[c];
  }
}

void cover_choose(const cover *table, bool *chosen) {
  if (!table->need_count) return;
  size_t *counts = allocate_zeroed(table->candidate_count, sizeof *counts);
  size_t *added = allocate_zeroed(table->candidate_count, sizeof *added), added_count = 0;
  for (;;) {
    count_needs(table, chosen, 0, counts);
    size_t best = 0;
    for (size_t c = 1; c < table->candidate_count; ++c)
      if (counts[c] > counts[best]) best = c;
    if (!counts[best]) break;
    chosen[added[added_count++] = best] = true;
  }
  // Later choices may together meet all that an early one does.
  for (size_t i = 0; i < added_count; ++i) {
    count_needs(table, chosen, 1, counts);
    chosen[added[i]] = counts[added[i]];
  }
  free(added);
  free(counts);
}

void cover_free(cover *table) {
  free(table->needs);
}
