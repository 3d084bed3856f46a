#include "tuning.h"

#include <stdlib.h>

// The distance of two problems is the product of the factors by which their sizes differ.
static const double FARTHEST = 2;

typedef struct entry {
  uint64_t kind;
  double volume, sizes[TS_KEY_SIZES]; // the former is the product of the latter
  const ts_winner *row;
} entry;

struct ts_tuning {
  const ts_set *set;
  const ts_operator *op;
  const ts_machine *machine;
  size_t count, measured_count;
  entry entries[]; // the measured ones first; by kind, then volume
};

static uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return hash ^ hash >> 29;
}

ts_tuning_key ts_tuning_key_of(const ts_operator *op, const void *problem) {
  ts_tuning_key key = {.kind = 1};
  const char *traits[TS_MAX_TRAITS];
  const int trait_count = ts_problem_traits(op, problem, traits);
  const ts_tuning_facts facts = op->tuning_facts(problem);
  memcpy(key.sizes, facts.sizes, sizeof key.sizes);
  for (int i = 0; i < trait_count; ++i) {
    for (const char *c = traits[i]; c && *c; ++c)
      key.kind = mixed(key.kind, (unsigned char)*c);
    key.kind = mixed(key.kind, 0);
  }
  for (int i = 0; i < TS_MAX_FEATURES; ++i)
    key.kind = mixed(key.kind, (uint64_t)facts.features[i]);
  return key;
}

static entry entry_of(const ts_tuning_key *key, const ts_winner *row) {
  entry made = {.kind = key->kind, .volume = 1, .row = row};
  for (int i = 0; i < TS_KEY_SIZES; ++i) {
    made.sizes[i] = key->sizes[i] > 0 ? (double)key->sizes[i] : 1;
    made.volume *= made.sizes[i];
  }
  return made;
}

static bool comes_before(const entry *a, const entry *b) {
  return a->kind != b->kind ? a->kind < b->kind : a->volume < b->volume;
}

static int compare_entries(const void *left, const void *right) {
  const entry *a = left, *b = right;
  if (a->row->predicted != b->row->predicted) return a->row->predicted ? 1 : -1;
  if (comes_before(a, b)) return -1;
  return comes_before(b, a) ? 1 : (a->row > b->row) - (a->row < b->row);
}

static bool applies(const ts_set *set, const ts_winner *row, const ts_operator *op,
                    const ts_machine *machine) {
  const ts_instance *winner = &set->instances[row->instance];
  return row->compute_units == machine->compute_units &&
         strcmp(winner->arch, machine->target->arch) == 0 &&
         strcmp(winner->op, op->schema->name) == 0;
}

ts_tuning *ts_tuning_build(const ts_set *set, const ts_operator *op, const ts_machine *machine) {
  size_t count = 0;
  for (size_t i = 0; i < set->winner_count; ++i)
    count += applies(set, &set->winners[i], op, machine);
  ts_tuning *tuning = malloc(sizeof *tuning + count * sizeof(entry));
  if (!tuning) return NULL;
  *tuning = (ts_tuning){set, op, machine, 0, 0};
  for (size_t i = 0; i < set->winner_count; ++i) {
    const ts_winner *row = &set->winners[i];
    if (!applies(set, row, op, machine)) continue;
    tuning->entries[tuning->count++] = entry_of(&row->key, row);
    tuning->measured_count += !row->predicted;
  }
  qsort(tuning->entries, count, sizeof(entry), compare_entries);
  return tuning;
}

void ts_tuning_free(ts_tuning *tuning) {
  free(tuning);
}

bool ts_tuning_is_empty(const ts_tuning *tuning) {
  return !tuning->count;
}

typedef struct search {
  const ts_tuning *tuning;
  const void *problem;
  entry wanted;
  const ts_winner *nearest;
  double distance;
} search;

// False once this entry, and so all further out, differ too much in volume alone.
static bool consider(search *s, const entry *other) {
  const entry *wanted = &s->wanted;
  if (other->kind != wanted->kind || other->volume > s->distance * wanted->volume ||
      wanted->volume > s->distance * other->volume)
    return false;
  double larger = 1, smaller = 1;
  for (int i = 0; i < TS_KEY_SIZES; ++i) {
    larger *= other->sizes[i] > wanted->sizes[i] ? other->sizes[i] : wanted->sizes[i];
    smaller *= other->sizes[i] < wanted->sizes[i] ? other->sizes[i] : wanted->sizes[i];
  }
  if (s->nearest ? larger >= s->distance * smaller : larger > s->distance * smaller) return true;
  if (s->tuning->op->refusal(&s->tuning->set->instances[other->row->instance], s->problem))
    return true;
  s->nearest = other->row;
  s->distance = larger / smaller;
  return true;
}

static void find_nearest(search *s, const entry *entries, size_t count) {
  size_t low = 0, high = count;
  while (low < high) {
    const size_t middle = (low + high) / 2;
    if (comes_before(&entries[middle], &s->wanted))
      low = middle + 1;
    else
      high = middle;
  }
  // Larger ones go first, and win a tie: a tile that suits 32 rows suits 24 too.
  while (high < count && consider(s, &entries[high]))
    ++high;
  while (low && consider(s, &entries[low - 1]))
    --low;
}

// Whether the nearest of these entries has replaced the choice.
static bool improve_from(const ts_tuning *tuning, const entry *entries, size_t count,
                         const void *problem, ts_choice *choice) {
  if (!count) return false;
  const ts_tuning_key key = ts_tuning_key_of(tuning->op, problem);
  search s = {tuning, problem, entry_of(&key, NULL), NULL, FARTHEST};
  find_nearest(&s, entries, count);
  const ts_winner *row = s.nearest;
  if (!row) return false;
  const ts_instance *winner = &tuning->set->instances[row->instance];
  const ts_estimate estimate = tuning->op->cost(winner, problem, tuning->machine, row->split);
  if (!ts_workspace_is_modest(estimate.workspace_size, choice->estimate.workspace_size))
    return false;
  const ts_basis exact = row->predicted ? TS_BASIS_PREDICTED : TS_BASIS_MEASURED;
  const ts_basis nearby = row->predicted ? TS_BASIS_NEARBY_PREDICTED : TS_BASIS_NEARBY;
  if (memcmp(key.sizes, row->key.sizes, sizeof key.sizes) == 0)
    *choice = (ts_choice){winner, estimate, exact, row->us};
  else if (estimate.us + estimate.doubt_us <= row->leeway * choice->estimate.us)
    *choice = (ts_choice){winner, estimate, nearby, 0};
  else
    return false;
  return true;
}

void ts_tuning_improve(const ts_tuning *tuning, const void *problem, ts_choice *choice) {
  const size_t measured = tuning->measured_count;
  if (!improve_from(tuning, tuning->entries, measured, problem, choice))
    improve_from(tuning, tuning->entries + measured, tuning->count - measured, problem, choice);
}
