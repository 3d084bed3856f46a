// The tables that are rendered from gen/lua: hardware/types.lua, activations.lua and
// hardware/targets.lua.
#ifndef TS_TABLES_H
#define TS_TABLES_H

#include <stdbool.h>

#include "tilesmith.h"

typedef struct ts_float_format {
  int bits, fraction_bits, bias;
  uint32_t largest; // the code of the largest finite value
  uint32_t nan;     // FNUZ has it in the place of minus zero
} ts_float_format;

typedef struct ts_type_facts {
  const char *name;
  int bits;
  // As a product's A: what E may be, with the default first, and B beside this type. Each has an
  // end.
  ts_type outputs[5];
  const char *const *weights;
  ts_type twin;           // the same fp8 format in the other encoding, OCP or FNUZ
  ts_float_format format; // zeroed unless it is a float of fewer than 32 bits
  bool is_mx;
} ts_type_facts;

// By ts_type.
extern const ts_type_facts ts_types[];
extern const size_t ts_type_count;

typedef struct ts_weight_format {
  const char *name;
  int bits;               // 0 for A's own type
  int group, scale_bytes; // of an entry among its packed scales, the former by default; or 0
  bool has_mx_order;
} ts_weight_format;

// By ts_weights.
extern const ts_weight_format ts_weight_formats[];
extern const size_t ts_weight_format_count;

typedef struct ts_activation {
  const char *name;
  const char *expr; // of gate, and perhaps of up; a config's own may name limit too
  float limit;      // the default of one that cuts gate and up first, else infinity
} ts_activation;

// These two end with a zeroed entry.
extern const ts_activation ts_activations[];

// An architecture's largest comes first.
typedef struct ts_card {
  const char *arch;
  int64_t xcd_units, xcds;
} ts_card;
extern const ts_card ts_cards[];

#endif
