// A list of words, and a share of a list.
#ifndef GEN_LISTS_H
#define GEN_LISTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Borrowed.
typedef struct word_list {
  const char *const *items;
  size_t count;
} word_list;

// `--shard I/N`. Zeroed, it takes everything.
typedef struct shard {
  int64_t index, count;
} shard;

// Whether the shard takes the item at `position`, counted from 0.
static inline bool shard_takes(shard part, size_t position) {
  return !part.count || position % (size_t)part.count == (size_t)part.index - 1;
}

#endif
