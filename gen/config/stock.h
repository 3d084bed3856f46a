// The stock configs and tuning tables, which users name without a path or an ending.
#ifndef GEN_STOCK_H
#define GEN_STOCK_H

#include <jansson.h>

#include "gen/config/assets.h"

// The file of the stock config `name`, or NULL. The caller frees it.
char *stock_config(const char *name, failure *why);

// The file that a command's CONFIG means, or NULL. The caller frees it.
char *locate_config(const char *name_or_path, failure *why);
// Likewise for --tuning.
char *locate_tuning(const char *name_or_path, failure *why);

// The files of model families, as objects with `path` and `is_embedded`: those in the stock folder,
// or the program's own copies where it was moved without that.
json_t *stock_families(const assets *sources);

#endif
