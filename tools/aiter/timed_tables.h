// Reads the files in which AITER publishes times.
#ifndef AITER_TIMED_TABLES_H
#define AITER_TIMED_TABLES_H

#include "tools/aiter/timed_rows.h"

// Appends the rows of `rows->kernels`. Of the omissions it makes those that one row can decide.
bool read_timed_tables(const char *checkout, timed_rows *rows, failure *why);

#endif
