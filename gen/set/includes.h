// Which of a set's headers a kernel reads, going by the `#include "..."` lines. Conditions are not
// evaluated, so every such line counts. Paths are from the set's folder.
#ifndef GEN_INCLUDES_H
#define GEN_INCLUDES_H

#include <jansson.h>

// A new array of the paths that the text names itself.
json_t *direct_includes(const char *path, const char *text);

// A new array of the headers that it includes, directly or not. `headers` has the direct includes
// of each by its path, and gives the order. Threads may share it.
json_t *all_includes(const char *path, const char *text, const json_t *headers);

#endif
