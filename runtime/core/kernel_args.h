// What the operators' kernel arguments share, for host and device. Includes nothing, to keep
// kernels quick to compile.
#ifndef TS_KERNEL_ARGS_H
#define TS_KERNEL_ARGS_H

// The finish kernel's block, and the sums in one 16-byte access to the workspace.
enum { TS_FINISH_THREADS = 256, TS_WORKSPACE_RUN = 4 };

// The values along K under one block scale, which B's also spans in rows; and under one of MX.
enum { TS_SCALE_BLOCK_SIZE = 128, TS_MX_BLOCK = 32 };

enum { TS_OUT_BF16, TS_OUT_F16, TS_OUT_F32, TS_OUT_I32 };

// Strides in elements. For A and B a row is one index of M or N, and a column one of K.
typedef struct ts_kernel_matrix {
  char *data;
  long long row_stride, column_stride, batch_stride;
} ts_kernel_matrix;

// A ts_input or a ts_output.
typedef struct ts_kernel_rows {
  char *data;
  long long ld, batch_stride;
} ts_kernel_rows;

#endif
