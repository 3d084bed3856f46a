// Users' files are UTF-8, or what their byte order mark says.
#ifndef GEN_ENCODING_H
#define GEN_ENCODING_H

#include "gen/base/memory.h"

// Leaves a string. Returns NULL, or why the bytes are not text.
const char *convert_to_utf8(buffer *bytes);

#endif
