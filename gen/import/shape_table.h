// AITER's tables of GEMM and mixture-of-experts shapes, and any other table with M, N and K.
#ifndef GEN_IMPORT_SHAPE_TABLE_H
#define GEN_IMPORT_SHAPE_TABLE_H

#include "gen/import/shape_row.h"

// What a heading means, or COLUMN_COUNT.
shape_column column_named(const char *cell);

bool is_shape_table(const char *text);
bool read_shape_table(reader *in, char *text, failure *why);

#endif
