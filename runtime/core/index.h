// One operator's instances for one architecture, arranged so that selection looks at few of them.
#ifndef TS_INDEX_H
#define TS_INDEX_H

#include "operator.h"

enum { TS_MAX_TRAITS = 12, TS_MAX_FEATURES = 12 };

// What a problem must share with a measured one besides its traits, and where it may differ.
typedef struct ts_tuning_facts {
  int64_t features[TS_MAX_FEATURES], sizes[TS_KEY_SIZES];
} ts_tuning_facts;

// An operator as the index sees it. Traits are the text fields of its rows: an instance can only
// serve a problem if each of its traits equals the problem's or is "any". A problem's trait
// is NULL where it does not matter.
typedef struct ts_indexed_operator {
  const ts_operator *op;
  size_t problem_size;
  int trait_count;
  const char *const *trait_names;
  void (*instance_traits)(const ts_instance *instance, const char **traits);
  void (*problem_traits)(const void *problem, const char **traits);
  ts_tuning_facts (*tuning_facts)(const void *problem);
  // Orders the rows of one operator by all their fields, like strcmp.
  int (*compare_rows)(const ts_instance *left, const ts_instance *right);
} ts_indexed_operator;

// The operators, in the order of ts_context.selectors.
typedef enum ts_operator_id {
  TS_GEMM,
  TS_FLATMM,
  TS_MOE,
  TS_ATTENTION,
  TS_OPERATOR_COUNT
} ts_operator_id;
extern const ts_indexed_operator ts_indexed_gemm, ts_indexed_flatmm, ts_indexed_moe,
    ts_indexed_attention;

typedef struct ts_choice {
  const ts_instance *instance;
  ts_estimate estimate;
  ts_basis basis;
  double measured_us;
} ts_choice;

typedef struct ts_index ts_index;

// NULL when out of memory. `machine` must outlive the index.
ts_index *ts_index_build(const ts_set *set, const ts_indexed_operator *kind,
                         const ts_machine *machine);
void ts_index_free(ts_index *index);

// The instance with the lowest cost. Among equals, one with the sequencer `spread`, then the
// earlier.
ts_status ts_index_cheapest(const ts_index *index, const void *problem, ts_choice *choice);
// `split` is a suggestion, as to the operator's `cost`.
ts_status ts_index_named(const ts_index *index, const void *problem, const char *name,
                         int64_t split, ts_choice *choice);

#endif
