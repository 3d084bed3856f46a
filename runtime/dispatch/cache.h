// Recent selections of one operator. Fixed in size, and no thread ever waits for another.
#ifndef TS_CACHE_H
#define TS_CACHE_H

#include "index.h"

typedef struct ts_cache ts_cache;

// A key is `key_size` bytes, a multiple of 8. NULL when out of memory.
ts_cache *ts_cache_create(size_t key_size);
void ts_cache_free(ts_cache *cache);

bool ts_cache_find(const ts_cache *cache, const void *key, ts_choice *choice);
// May push out another entry, or do nothing while another thread writes the same one.
void ts_cache_store(ts_cache *cache, const void *key, const ts_choice *choice);

#endif
