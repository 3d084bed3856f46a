// The constant table that describes a generated set. Private: a set carries its own runtime.
//
// Every field is a constant of an instance's plan. The lists below name them once for the
// structs and for the manifest's reader; X(kind, name) has the kinds INT and TEXT.
#ifndef TS_REGISTRY_H
#define TS_REGISTRY_H

#include "operators.h"

#define TS_FIELD_INT int32_t
#define TS_FIELD_TEXT const char *
#define TS_DECLARE_FIELD(kind, name) TS_FIELD_##kind name;

#define TS_INSTANCE_FIELDS(X)                                                                      \
  X(TEXT, name)                                                                                    \
  X(TEXT, arch)                                                                                    \
  X(TEXT, op)                                                                                      \
  X(INT, general) /* takes every problem of its types */                                           \
  X(INT, threads)                                                                                  \
  X(INT, dynamic_lds)   /* bytes that the launch must ask for */                                   \
  X(INT, blocks_per_cu) /* by LDS and the plan's register estimate */

typedef struct ts_instance {
  TS_INSTANCE_FIELDS(TS_DECLARE_FIELD)
  const unsigned char *code; // the code object; NULL where it has not been compiled
  ts_any_row row;            // the member that `op` names
} ts_instance;

// An architecture of the set, with the figures of its largest part for the cost model.
#define TS_TARGET_FIELDS(X)                                                                        \
  X(TEXT, arch)                                                                                    \
  X(TEXT, driver)   /* "hip" or "cuda" */                                                          \
  X(TEXT, fp8)      /* the type that `fp8` means here, or "none" */                                \
  X(INT, lacks_f32) /* as the type of a product's inputs */                                        \
  X(INT, compute_units)                                                                            \
  X(INT, megahertz)                                                                                \
  X(INT, memory_gbps)                                                                              \
  X(INT, cache_gbps)                                                                               \
  X(INT, crowded_stride) /* bytes; rows a multiple apart share few of memory's channels. Or 0 */   \
  X(INT, fabric_gbps)    /* from the memory-side cache to all L2s; 0 without one */                \
  X(INT, latency_ns)     /* of a load in a small kernel, where a launch does not hide it. Or 0 */  \
  X(INT, launch_ns)      /* to start a kernel and fetch its first code, where that is fitted */    \
  X(INT, hit_gbps)       /* that one CU can read of L2's hits, where that is fitted. Or 0 */       \
  X(INT, miss_gbps)      /* likewise of its misses */                                              \
  X(INT, write_gbps)     /* of a kernel's output, which nothing hides */                           \
  X(INT, has_mx)         /* a matrix instruction for the MX types */

typedef struct ts_target {
  TS_TARGET_FIELDS(TS_DECLARE_FIELD)
} ts_target;

// An epilogue, an element operation or an activation that the config defined.
typedef struct ts_definition {
  const char *kind; // "epilogue", "elementwise" or "activation"
  const char *name;
  const char *expr;
  int32_t d_count;
  struct {
    const char *shape; // "full", "row" (one value a row) or "column"
    const char *type;  // a type's name, or "out"
  } d[TS_MAX_D];
} ts_definition;

enum { TS_KEY_SIZES = 6 };

typedef struct ts_tuning_key {
  uint64_t kind; // a hash of all that two problems must share for one's winner to suit the other
  int64_t sizes[TS_KEY_SIZES];
} ts_tuning_key;

// A tuning table's winner.
typedef struct ts_winner {
  ts_tuning_key key;
  uint32_t instance; // its place in the set
  int32_t compute_units, split;
  double us;
  // Its estimate over the lowest one where it was measured, times its measured gain. At other sizes
  // it should still win as long as that ratio of estimates is no larger.
  double leeway;
  bool predicted; // its times are, and were not measured
} ts_winner;

struct ts_set {
  const ts_target *targets;
  size_t target_count;
  const ts_definition *definitions;
  size_t definition_count;
  const ts_instance *instances;
  size_t instance_count;
  const ts_winner *winners;
  size_t winner_count;
  // A user's, for a program that was built without them. NULL, or ends with NULL.
  const ts_operator *const *own_operators;
};

#endif
