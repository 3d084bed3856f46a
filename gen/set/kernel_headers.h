// The headers of a set that is about to be written: which its kernels include, and which does each.
#ifndef GEN_KERNEL_HEADERS_H
#define GEN_KERNEL_HEADERS_H

#include "gen/catalog/catalog.h"

// Thousands of kernels share a few lists, so the build files name each list once.
typedef struct kernel_headers {
  json_t *all;        // the paths that any kernel includes
  json_t *lists;      // each has a `name` and `paths`
  json_t *list_names; // one for each instance
} kernel_headers;

// Renders every instance. `files` has the text of those that the set may carry, by their path.
bool find_kernel_headers(kernel_headers *found, const catalog *all, json_t *files, workers *team,
                         failure *why);
void kernel_headers_free(kernel_headers *found);

bool is_included(const kernel_headers *found, const char *path);

#endif
