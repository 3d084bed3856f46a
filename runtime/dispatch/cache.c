// A set-associative table of sequence locks: a reader copies an entry, then checks that its
// version has not moved. Every word is atomic, so a racing read is stale but never undefined.
#include "cache.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { SETS = 512, WAYS = 4, CHOICE_WORDS = sizeof(ts_choice) / sizeof(uint64_t) };
_Static_assert(sizeof(ts_choice) % sizeof(uint64_t) == 0, "a choice is copied in whole words");

// The words of an entry. Its version is 0 while empty and odd while being written.
enum { VERSION, CHOICE, KEY = CHOICE + CHOICE_WORDS };

typedef _Atomic uint64_t word;

struct ts_cache {
  size_t key_words;
  atomic_uint evictions;
  word hashes[SETS][WAYS]; // a hint, apart from the entries so that a miss reads one cache line
  word entries[];
};

ts_cache *ts_cache_create(size_t key_size) {
  size_t key_words = key_size / sizeof(uint64_t);
  ts_cache *cache = calloc(1, sizeof *cache + sizeof(word) * SETS * WAYS * (KEY + key_words));
  if (cache) cache->key_words = key_words;
  return cache;
}

void ts_cache_free(ts_cache *cache) {
  free(cache);
}

static uint64_t word_at(const void *bytes, size_t index) {
  uint64_t value;
  memcpy(&value, (const char *)bytes + index * sizeof value, sizeof value);
  return value;
}

static uint64_t read_word(const word *at) {
  return atomic_load_explicit(at, memory_order_acquire);
}

static void write_word(word *at, uint64_t value) {
  atomic_store_explicit(at, value, memory_order_release);
}

// Never 0. The products are independent of each other, so they pipeline.
static uint64_t hash_key(const ts_cache *cache, const void *key) {
  uint64_t hash = 0, factor = 0x9e3779b97f4a7c15U;
  for (size_t i = 0; i < cache->key_words; ++i, factor += 0xda942042e4dd58b6U) {
    uint64_t product = word_at(key, i) * factor;
    hash += product ^ (product >> 29);
  }
  return ((hash ^ (hash >> 32)) * 0xd6e8feb86659fd93U) | 1;
}

static size_t set_of(uint64_t hash) {
  return (hash >> 40) % SETS;
}

static size_t entry_start(const ts_cache *cache, size_t set, size_t way) {
  return (set * WAYS + way) * (KEY + cache->key_words);
}

static bool read_entry(const word *entry, const void *key, size_t key_words, ts_choice *choice) {
  uint64_t version = read_word(&entry[VERSION]), difference = 0, words[CHOICE_WORDS];
  if (version == 0 || version % 2) return false;
  for (size_t i = 0; i < key_words; ++i)
    difference |= read_word(&entry[KEY + i]) ^ word_at(key, i);
  for (size_t i = 0; i < CHOICE_WORDS; ++i)
    words[i] = read_word(&entry[CHOICE + i]);
  if (difference || read_word(&entry[VERSION]) != version) return false;
  memcpy(choice, words, sizeof *choice);
  return true;
}

bool ts_cache_find(const ts_cache *cache, const void *key, ts_choice *choice) {
  uint64_t hash = hash_key(cache, key);
  size_t set = set_of(hash);
  for (size_t way = 0; way < WAYS; ++way)
    if (read_word(&cache->hashes[set][way]) == hash &&
        read_entry(&cache->entries[entry_start(cache, set, way)], key, cache->key_words, choice))
      return true;
  return false;
}

void ts_cache_store(ts_cache *cache, const void *key, const ts_choice *choice) {
  uint64_t hash = hash_key(cache, key);
  size_t set = set_of(hash), way = 0;
  while (way < WAYS && read_word(&cache->hashes[set][way]))
    ++way;
  if (way == WAYS) way = atomic_fetch_add(&cache->evictions, 1) % WAYS;

  word *entry = &cache->entries[entry_start(cache, set, way)];
  uint64_t version = read_word(&entry[VERSION]);
  if (version % 2 || !atomic_compare_exchange_strong(&entry[VERSION], &version, version + 1))
    return;
  for (size_t i = 0; i < cache->key_words; ++i)
    write_word(&entry[KEY + i], word_at(key, i));
  for (size_t i = 0; i < CHOICE_WORDS; ++i)
    write_word(&entry[CHOICE + i], word_at(choice, i));
  write_word(&cache->hashes[set][way], hash);
  write_word(&entry[VERSION], version + 2);
}
