// Shared libraries opened at run time, so that a set links against no GPU software.
#ifndef TS_LIBRARY_H
#define TS_LIBRARY_H

#include <stdbool.h>

#include "tilesmith.h"

// NULL for `path` is the process itself. On failure returns NULL, and ts_last_error() has the
// loader's words. Libraries stay mapped for good: drivers start threads that outlive a context.
void *ts_library_open(const char *path);
// NULL unless some part of the process has already loaded `soname`.
void *ts_library_if_loaded(const char *soname);
void ts_library_close(void *library);

// Stores the address of `name` in the function pointer at `function`. False if there is none.
bool ts_library_find(void *library, const char *name, void *function);

// For a driver's list of calls, X(result, name, parameters).
#define TS_DECLARE_CALL(result, name, parameters) result(*name) parameters;

#endif
