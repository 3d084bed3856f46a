// Spells a checked problem as the line that the command line reads back.
#ifndef TS_PROBLEM_LINE_H
#define TS_PROBLEM_LINE_H

#include "context.h"

enum { TS_LINE_SIZE = 1024 };

typedef struct ts_line {
  char text[TS_LINE_SIZE];
  size_t length;
} ts_line;

// The canonical line of what selection sees; so without alpha, beta, limit, softmax_scale and the
// scales' strides. Where a line has one key for several operands, the least aligned one decides.
// The target's own e4m3 is spelled `fp8`. It may overwrite ts_last_error().
void ts_spell_request(const ts_request *request, const ts_target *target, ts_line *line);

#endif
