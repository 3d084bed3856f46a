#include "tools/sweep/sample.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"
#include "gen/config/lua_json.h"
#include "tools/harness/numbers.h"

enum { ANYWHERE, EVERYWHERE, SCOPES };

typedef struct candidate {
  size_t index;   // in the catalog
  uint64_t lot;   // breaks ties, and orders what the cover does not need
  size_t *values; // SCOPES numbers for each key of its operator
  size_t key_count;
} candidate;

typedef struct sampler {
  candidate *candidates; // sorted by lot
  size_t count;
  json_t *numbers[SCOPES]; // from a value's description to its number
  bool *covered[SCOPES];
  size_t covered_count[SCOPES];
} sampler;

// For each operator, an object with the keys that any of its instances sets.
static json_t *keys_of_operators(const catalog *all) {
  json_t *keys = json_object();
  for (size_t i = 0; i < all->count; ++i) {
    const combination *origin = &all->instances[i].origin;
    if (!json_object_get(keys, origin->op)) json_object_set_new(keys, origin->op, json_object());
    json_object_update_new(json_object_get(keys, origin->op), json_loads(origin->choices, 0, NULL));
  }
  return keys;
}

// Takes over `description`.
static size_t number_of(json_t *numbers, char *description) {
  if (!json_object_get(numbers, description))
    json_object_set_new(numbers, description, json_integer((json_int_t)json_object_size(numbers)));
  size_t number = size_member(numbers, description);
  free(description);
  return number;
}

static void number_values(sampler *s, candidate *c, const combination *origin, json_t *keys) {
  json_t *choices = allocated(json_loads(origin->choices, 0, NULL));
  c->key_count = json_object_size(keys);
  size_t *number = c->values = allocate_zeroed(c->key_count * SCOPES, sizeof *c->values);
  for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
    const char *key = json_object_iter_key(at);
    const json_t *value = json_object_get(choices, key);
    char *spelled = value ? allocated(canonical_json(value)) : new_string("its default");
    *number++ = number_of(s->numbers[ANYWHERE], new_string("%s %s = %s", origin->op, key, spelled));
    *number++ = number_of(s->numbers[EVERYWHERE],
                          new_string("%s %s = %s on %s", origin->op, key, spelled, origin->arch));
    free(spelled);
  }
  json_decref(choices);
}

static int by_lot(const void *left, const void *right) {
  const candidate *a = left, *b = right;
  return (a->lot > b->lot) - (a->lot < b->lot);
}

static sampler sampler_for(const catalog *all, uint64_t seed) {
  sampler s = {.candidates = allocate_zeroed(all->count + 1, sizeof(candidate)),
               .count = all->count,
               .numbers = {json_object(), json_object()}};
  json_t *keys = keys_of_operators(all);
  for (size_t i = 0; i < all->count; ++i) {
    const instance *item = &all->instances[i];
    s.candidates[i].index = i;
    s.candidates[i].lot = mix_text(mix_text(seed, item->row.arch), item->row.name);
    number_values(&s, &s.candidates[i], &item->origin, json_object_get(keys, item->origin.op));
  }
  json_decref(keys);
  qsort(s.candidates, s.count, sizeof *s.candidates, by_lot);
  for (int scope = 0; scope < SCOPES; ++scope)
    s.covered[scope] = allocate_zeroed(json_object_size(s.numbers[scope]) + 1, sizeof(bool));
  return s;
}

static void sampler_free(sampler *s) {
  for (size_t i = 0; i < s->count; ++i)
    free(s->candidates[i].values);
  free(s->candidates);
  for (int scope = 0; scope < SCOPES; ++scope) {
    json_decref(s->numbers[scope]);
    free(s->covered[scope]);
  }
}

// A value that no architecture has seen yet outweighs any number that only this one lacks.
static uint64_t gain_of(const sampler *s, const candidate *c) {
  uint64_t gains[SCOPES] = {0};
  for (size_t i = 0; i < c->key_count * SCOPES; ++i)
    gains[i % SCOPES] += !s->covered[i % SCOPES][c->values[i]];
  return gains[ANYWHERE] << 32 | gains[EVERYWHERE];
}

// NULL once everything is covered.
static const candidate *most_useful(const sampler *s) {
  const candidate *best = NULL;
  uint64_t best_gain = 0;
  for (const candidate *c = s->candidates; c < s->candidates + s->count; ++c) {
    uint64_t gain = gain_of(s, c);
    if (gain > best_gain) best = c, best_gain = gain;
  }
  return best;
}

static void cover(sampler *s, const candidate *c) {
  for (size_t i = 0; i < c->key_count * SCOPES; ++i) {
    bool *covered = &s->covered[i % SCOPES][c->values[i]];
    s->covered_count[i % SCOPES] += !*covered;
    *covered = true;
  }
}

static void measure(const sampler *s, int scope, coverage *reach) {
  reach->values = json_object_size(s->numbers[scope]);
  reach->covered = s->covered_count[scope];
  *reach->lacking = 0;
  const char *description;
  const json_t *number;
  json_object_foreach(s->numbers[scope], description, number) {
    if (s->covered[scope][json_integer_value(number)]) continue;
    (void)snprintf(reach->lacking, sizeof reach->lacking, "%s", description);
    return;
  }
}

sample_reach draw_sample(const catalog *all, size_t size, uint64_t seed, bool *kept) {
  sampler s = sampler_for(all, seed);
  sample_reach reach = {0};
  coverage *scopes[SCOPES] = {&reach.anywhere, &reach.everywhere};
  // The greedy cover goes on past `size`, to learn how many would have been enough.
  for (const candidate *next; (next = most_useful(&s));) {
    bool taken = !size || reach.size < size;
    for (int scope = 0; scope < SCOPES; ++scope)
      scopes[scope]->enough += s.covered_count[scope] < json_object_size(s.numbers[scope]);
    cover(&s, next);
    if (!taken) continue;
    kept[next->index] = true;
    ++reach.size;
    for (int scope = 0; scope < SCOPES; ++scope)
      measure(&s, scope, scopes[scope]);
  }
  for (size_t i = 0; i < s.count && reach.size < size; ++i) {
    reach.size += !kept[s.candidates[i].index];
    kept[s.candidates[i].index] = true;
  }
  sampler_free(&s);
  return reach;
}
