#include "index.h"

#include <stdio.h>
#include <stdlib.h>

#include "status.h"

enum { ANY = 0 };

// Traits are compared by hash. A collision only adds candidates, which `refusal` then turns down.
typedef struct trait_hashes {
  uint32_t of[TS_MAX_TRAITS];
} trait_hashes;

// qsort passes no context, so each member carries its operator.
typedef struct member {
  const ts_instance *instance;
  const ts_operator *op;
  trait_hashes traits;
} member;

// The candidates that share their traits.
typedef struct family {
  trait_hashes traits;
  uint32_t first, end;
} family;

struct ts_index {
  const ts_operator *op;
  const ts_machine *machine;
  const ts_instance **by_name, **candidates;
  family *families;
  uint32_t instance_count, family_count;
  int trait_count;
};

static trait_hashes hash_traits(const char *const *traits, int count, bool any_is_wild) {
  trait_hashes hashes = {{0}};
  for (int i = 0; i < count; ++i) {
    if (!traits[i]) continue;
    uint32_t hash = 2166136261U;
    for (const char *c = traits[i]; *c; ++c)
      hash = (hash ^ (unsigned char)*c) * 16777619U;
    hashes.of[i] = any_is_wild && strcmp(traits[i], "any") == 0 ? ANY : hash | 1;
  }
  return hashes;
}

// Instances that compare equal here have the same refusals and costs.
static int compare_behaviour(const member *left, const member *right) {
  int order = memcmp(&left->traits, &right->traits, sizeof left->traits);
  if (order) return order;
  const ts_instance *a = left->instance, *b = right->instance;
#define COMPARE_INT(name)                                                                          \
  if (a->name != b->name) return a->name < b->name ? -1 : 1;
#define COMPARE_TEXT(name) // the name differs by design, and arch and op are the index's own
#define COMPARE(kind, name) COMPARE_##kind(name)
  TS_INSTANCE_FIELDS(COMPARE)
  for (const ts_field *f = left->op->schema->fields; !order && f->name; ++f)
    order = f->kind == TS_TEXT ? strcmp(ts_text_in(&a->row, f), ts_text_in(&b->row, f))
                               : (ts_int_in(&a->row, f) > ts_int_in(&b->row, f)) -
                                     (ts_int_in(&a->row, f) < ts_int_in(&b->row, f));
  return order;
}

// The model cannot tell sequencers apart. `spread` is the one that is meant to hide the loads.
static bool wins_tie(const ts_instance *one, const ts_instance *other) {
  if (one->general != other->general) return other->general;
  const bool spreads = strstr(one->name, "_spread") != NULL;
  return spreads != (strstr(other->name, "_spread") != NULL) ? spreads : one < other;
}

static int compare_members(const void *left, const void *right) {
  const member *a = left, *b = right;
  int order = compare_behaviour(a, b);
  return order ? order : wins_tie(b->instance, a->instance) - wins_tie(a->instance, b->instance);
}

static int compare_names(const void *left, const void *right) {
  return strcmp((*(const ts_instance *const *)left)->name,
                (*(const ts_instance *const *)right)->name);
}

static void collect_members(ts_index *index, const ts_set *set, member *members) {
  const ts_operator *op = index->op;
  for (size_t i = 0; i < set->instance_count; ++i) {
    const ts_instance *instance = &set->instances[i];
    if (strcmp(instance->arch, index->machine->target->arch) != 0 ||
        strcmp(instance->op, op->schema->name) != 0)
      continue;
    const char *traits[TS_MAX_TRAITS];
    for (int t = 0; t < index->trait_count; ++t)
      traits[t] = ts_text_in(&instance->row, op->schema->traits[t]);
    members[index->instance_count] =
        (member){instance, op, hash_traits(traits, index->trait_count, true)};
    index->by_name[index->instance_count++] = instance;
  }
}

static void form_families(ts_index *index, const member *sorted) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < index->instance_count; ++i) {
    if (i && compare_behaviour(&sorted[i - 1], &sorted[i]) == 0) continue; // would lose every tie
    if (!i || memcmp(&sorted[i - 1].traits, &sorted[i].traits, sizeof sorted[i].traits) != 0)
      index->families[index->family_count++] = (family){sorted[i].traits, count, count};
    index->candidates[count++] = sorted[i].instance;
    index->families[index->family_count - 1].end = count;
  }
}

ts_index *ts_index_build(const ts_set *set, const ts_operator *op, const ts_machine *machine) {
  ts_index *index = calloc(1, sizeof *index);
  if (!index) return NULL;
  size_t room = set->instance_count + 1;
  index->op = op;
  while (op->schema->traits[index->trait_count])
    ++index->trait_count;
  index->machine = machine;
  index->by_name = (const ts_instance **)calloc(room, sizeof(const ts_instance *));
  index->candidates = (const ts_instance **)calloc(room, sizeof(const ts_instance *));
  index->families = calloc(room, sizeof(family));
  member *members = calloc(room, sizeof *members);
  if (index->by_name && index->candidates && index->families && members) {
    collect_members(index, set, members);
    qsort(members, index->instance_count, sizeof *members, compare_members);
    qsort((void *)index->by_name, index->instance_count, sizeof(const ts_instance *),
          compare_names);
    form_families(index, members);
  } else {
    ts_index_free(index);
    index = NULL;
  }
  free(members);
  return index;
}

void ts_index_free(ts_index *index) {
  if (!index) return;
  free((void *)index->by_name);
  free((void *)index->candidates);
  free(index->families);
  free(index);
}

static bool trait_fits(const family *group, const trait_hashes *wanted, int trait) {
  return group->traits.of[trait] == wanted->of[trait] || group->traits.of[trait] == ANY ||
         wanted->of[trait] == ANY;
}

static bool family_fits(const family *group, const trait_hashes *wanted, int trait_count) {
  for (int trait = 0; trait < trait_count; ++trait)
    if (!trait_fits(group, wanted, trait)) return false;
  return true;
}

// The earliest instance among those with the fewest wrong traits.
static const ts_instance *nearest_miss(const ts_index *index, const trait_hashes *wanted,
                                       bool only_specialised) {
  const ts_instance *nearest = NULL;
  int fewest = TS_MAX_TRAITS + 1;
  for (uint32_t f = 0; f < index->family_count; ++f) {
    const family *group = &index->families[f];
    int wrong = 0;
    for (int trait = 0; trait < index->trait_count; ++trait)
      wrong += !trait_fits(group, wanted, trait);
    for (uint32_t i = group->first; wrong <= fewest && i < group->end; ++i) {
      if (only_specialised && index->candidates[i]->general) continue;
      if (wrong < fewest || index->candidates[i] < nearest) {
        fewest = wrong;
        nearest = index->candidates[i];
      }
    }
  }
  return nearest;
}

static void explain_miss(const ts_index *index, const void *problem, bool only_specialised,
                         char *message, size_t size) {
  const ts_operator *op = index->op;
  const char *arch = index->machine->target->arch, *kind = only_specialised ? "specialised " : "";
  const char *traits[TS_MAX_TRAITS];
  ts_problem_traits(op, problem, traits);
  const trait_hashes wanted = hash_traits(traits, index->trait_count, false);
  const ts_instance *nearest = nearest_miss(index, &wanted, only_specialised);
  if (!nearest) {
    snprintf(message, size, "the set has no %s%s instance for %s", kind, op->schema->name, arch);
    return;
  }
  char text[TS_MESSAGE_SIZE / 2] = "";
  for (int i = 0; i < index->trait_count; ++i) {
    size_t used = strlen(text);
    if (traits[i] && strcmp(traits[i], "none") != 0)
      snprintf(text + used, sizeof text - used, " %s=%s", op->schema->traits[i]->name, traits[i]);
  }
  const char *refusal = op->refusal(nearest, problem);
  snprintf(message, size, "no %s%s instance serves this %s%s; the nearest is %s: %s", kind, arch,
           op->schema->name, text, nearest->name, refusal ? refusal : "other traits");
}

// Its instance is NULL if none serves.
static ts_choice cheapest(const ts_index *index, const void *problem, bool only_specialised) {
  const ts_operator *op = index->op;
  const char *traits[TS_MAX_TRAITS];
  ts_problem_traits(op, problem, traits);
  trait_hashes wanted = hash_traits(traits, index->trait_count, false);
  ts_choice best = {0};
  for (uint32_t f = 0; f < index->family_count; ++f) {
    const family *group = &index->families[f];
    if (!family_fits(group, &wanted, index->trait_count)) continue;
    for (uint32_t i = group->first; i < group->end; ++i) {
      const ts_instance *instance = index->candidates[i];
      if ((only_specialised && instance->general) || op->refusal(instance, problem)) continue;
      ts_estimate estimate = op->cost(instance, problem, index->machine, 0);
      if (!best.instance || estimate.us < best.estimate.us ||
          (estimate.us == best.estimate.us && wins_tie(instance, best.instance)))
        best = (ts_choice){.instance = instance, .estimate = estimate};
    }
  }
  return best;
}

// The problem by which an instance is chosen for this one.
static const void *deciding(const ts_operator *op, const void *problem, ts_any_problem *room) {
  return op->typical && op->typical(problem, room) ? room : problem;
}

bool ts_is_invariant(const ts_operator *op, const void *problem) {
  ts_any_problem typical;
  return deciding(op, problem, &typical) != problem;
}

ts_status ts_index_cheapest(const ts_index *index, const void *problem, ts_choice *choice) {
  ts_any_problem typical;
  const void *const decides = deciding(index->op, problem, &typical);
  *choice = cheapest(index, decides, false);
  if (!choice->instance) {
    char message[TS_MESSAGE_SIZE];
    explain_miss(index, decides, false, message, sizeof message);
    return ts_fail(TS_NOT_SERVED, "%s", message);
  }
  if (decides == problem) return TS_OK;
  if (ts_index_named(index, problem, choice->instance->name, 0, choice) == TS_OK) return TS_OK;
  return ts_fail(TS_NOT_SERVED, "every batch of an invariant call takes one instance, and %s",
                 ts_last_error());
}

void ts_index_why_general(const ts_index *index, const void *problem, char *message, size_t size) {
  ts_any_problem typical;
  problem = deciding(index->op, problem, &typical);
  const ts_instance *other = cheapest(index, problem, true).instance;
  if (other)
    snprintf(message, size, "it is expected to be faster than %s", other->name);
  else
    explain_miss(index, problem, true, message, size);
}

ts_status ts_index_named(const ts_index *index, const void *problem, const char *name,
                         int64_t split, ts_choice *choice) {
  const ts_operator *op = index->op;
  const ts_instance key = {.name = name}, *key_pointer = &key;
  const ts_instance *const *found = (const ts_instance *const *)bsearch(
      (const void *)&key_pointer, (const void *)index->by_name, index->instance_count,
      sizeof(const ts_instance *), compare_names);
  if (!found)
    return ts_fail(TS_NOT_SERVED, "the set has no %s instance called '%s' for %s", op->schema->name,
                   name, index->machine->target->arch);
  const char *refusal = op->refusal(*found, problem);
  if (refusal) return ts_fail(TS_NOT_SERVED, "%s does not serve this problem: %s", name, refusal);
  *choice =
      (ts_choice){.instance = *found, .estimate = op->cost(*found, problem, index->machine, split)};
  return TS_OK;
}
