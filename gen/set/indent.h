// Lays out rendered C++, so that templates can be indented for their own readers.
#ifndef GEN_INDENT_H
#define GEN_INDENT_H

#include "gen/base/memory.h"

// Appends `source` with two spaces for each open brace and four more on a continuation line, and
// without trailing blanks or needless blank lines.
void reindent(const char *source, buffer *out);

#endif
