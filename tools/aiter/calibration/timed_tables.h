// Reads the files in which AITER publishes times.
#ifndef AITER_TIMED_TABLES_H
#define AITER_TIMED_TABLES_H

#include "tools/aiter/calibration/timed_rows.h"

#define ATTENTION_RATES "op_tests/cpp/mha/README.md"

// `cause` is one of the omissions that a single row can decide. The row's texts last only for the
// call, and that of another library's kernel has only its device and the kernel's name.
typedef void row_visitor(void *state, table_row *from, const timed_row *row, omission cause);

// Visits each row, and fails on one that it or the visitor refuses.
bool read_timed_tables(const char *checkout, const kernel_list *kernels, row_visitor *visit,
                       void *state, failure *why);

#endif
