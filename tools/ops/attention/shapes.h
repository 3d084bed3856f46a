// Problem lines of attention that are made for one instance.
#ifndef VERIFY_ATTENTION_SHAPES_H
#define VERIFY_ATTENTION_SHAPES_H

#include "gen/base/memory.h"
#include "runtime/core/registry.h"

// Appends one whole tile of queries and `steps` whole steps of keys, unmasked and densely laid out.
void attention_write_whole_tile(buffer *line, const ts_instance *instance, int steps);

#endif
