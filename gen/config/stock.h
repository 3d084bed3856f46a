// The stock configs and tuning tables, which users name without a path or an ending.
#ifndef GEN_STOCK_H
#define GEN_STOCK_H

#include "gen/base/failure.h"

// The file of the stock config `name`, or NULL. The caller frees it.
char *stock_config(const char *name, failure *why);

// The file that a command's CONFIG means, or NULL. The caller frees it.
char *locate_config(const char *name_or_path, failure *why);
// Likewise for --tuning.
char *locate_tuning(const char *name_or_path, failure *why);

#endif
