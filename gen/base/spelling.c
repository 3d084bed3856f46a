#include "gen/base/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Longer words are compared by their beginning, which bounds the work on hostile input.
enum { COMPARED_LETTERS = 255 };

static bool same_letter(char a, char b) {
  return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t smaller(size_t a, size_t b) {
  return a < b ? a : b;
}

// Insertions, deletions, replacements and swaps of neighbours cost one each.
static size_t edit_distance(const char *a, const char *b) {
  size_t a_length = strnlen(a, COMPARED_LETTERS), b_length = strnlen(b, COMPARED_LETTERS);
  size_t rows[3][COMPARED_LETTERS + 1] = {{0}};
  for (size_t j = 0; j <= b_length; ++j)
    rows[0][j] = j;
  for (size_t i = 1; i <= a_length; ++i) {
    size_t *row = rows[i % 3];
    const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
    row[0] = i;
    for (size_t j = 1; j <= b_length; ++j) {
      row[j] = smaller(smaller(above[j], row[j - 1]) + 1,
                       above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
        row[j] = smaller(row[j], two_above[j - 2] + 1);
    }
  }
  return rows[a_length % 3][b_length];
}

const char *nearest_spelling(const char *word, const char *const *candidates, size_t count) {
  const char *nearest = NULL;
  size_t nearest_distance = SIZE_MAX;
  for (size_t i = 0; i < count; ++i) {
    size_t distance = edit_distance(word, candidates[i]);
    if (distance < nearest_distance) {
      nearest = candidates[i];
      nearest_distance = distance;
    }
  }
  return nearest;
}
