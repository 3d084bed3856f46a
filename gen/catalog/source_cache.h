// Parks texts in a nameless temporary file. It only saves work: a text that finds no room is not
// kept, and its owner makes it again. Threads may share a cache.
#ifndef GEN_SOURCE_CACHE_H
#define GEN_SOURCE_CACHE_H

#include <stddef.h>

typedef struct source_cache source_cache;

// Zeroed, it stands for a text that was not kept.
typedef struct cache_entry {
  size_t offset, size;
} cache_entry;

// NULL if there is no temporary folder to write in.
source_cache *source_cache_new(void);
// Takes NULL.
void source_cache_free(source_cache *store);

// `text` may be NULL.
cache_entry source_cache_put(source_cache *store, const char *text);
// NULL if the text was not kept. The caller frees it.
char *source_cache_get(const source_cache *store, cache_entry place);

#endif
