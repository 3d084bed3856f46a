// Set cover: few candidates, such that each need has one that meets it.
#ifndef GEN_COVER_H
#define GEN_COVER_H

#include <stdbool.h>
#include <stddef.h>

// Starts zeroed but for `candidate_count`.
typedef struct cover {
  size_t candidate_count;
  bool *needs; // for each, a flag for each candidate that meets it
  size_t need_count, capacity;
} cover;

void cover_add_need(cover *table, const bool *met_by);
// Sets further flags in `chosen`, none of which could be cleared again.
void cover_choose(const cover *table, bool *chosen);
void cover_free(cover *table);

#endif
