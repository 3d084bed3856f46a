// How problem lines, configs and the registry spell the public enumerators.
#ifndef TS_NAMES_H
#define TS_NAMES_H

#include <stdbool.h>

#include "kernel_args.h"
#include "registry.h"
#include "tables.h"

// NULL for a value that is not one of the enumerators.
const char *ts_type_name(ts_type type);
const char *ts_scale_name(ts_scale scale);
const char *ts_weights_name(ts_weights weights);

// TS_TYPE_DEFAULT for an unknown name.
ts_type ts_type_named(const char *name);
// TS_WEIGHTS_DTYPE for an unknown name.
ts_weights ts_weights_named(const char *name);
// An element of mxfp4 is a byte, and holds two values.
int ts_type_bytes(ts_type type);
int64_t ts_elements_for(ts_type type, int64_t values);
bool ts_is_mx(ts_type type);
bool ts_is_fp8(ts_type type);
bool ts_is_fnuz(ts_type type);
ts_type ts_default_out(ts_type dtype);
// Whether a product whose A has this type takes such a B.
bool ts_takes_weights(ts_type dtype, ts_weights weights);
// The weights of an MX type's own are the format of that name.
ts_weights ts_resolve_weights(ts_type dtype, ts_weights weights);
// The same fp8 format in the other encoding, OCP or FNUZ; TS_TYPE_DEFAULT for other types.
ts_type ts_fp8_twin(ts_type type);
// Turns TS_FP8 into the target's own e4m3. TS_NOT_SERVED for a type that the target lacks.
ts_status ts_resolve_type(const ts_target *target, ts_type *type);

// True for NULL, "" and "none".
bool ts_is_none(const char *name);

// NULL if the config defined no such name. `set` may be NULL.
const ts_definition *ts_definition_named(const ts_set *set, const char *kind, const char *name);

#endif
