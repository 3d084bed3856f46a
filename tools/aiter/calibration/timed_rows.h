// The times that AITER publishes for its assembly kernels, each with the launch that was timed.
#ifndef AITER_TIMED_ROWS_H
#define AITER_TIMED_ROWS_H

#include "gen/base/lists.h"
#include "tools/aiter/calls/experts_call.h"
#include "tools/aiter/calls/gemm_call.h"
#include "tools/aiter/calls/prefill_call.h"
#include "tools/predict/fit.h"

typedef struct timed_row {
  const char *arch;
  int32_t compute_units;
  const char *family; // gemm_fp4, gemm_bf16, gemm_block, gemm_i8, moe or attention
  const char *kernel; // its symbol
  char problem[112];
  double us;
  // Not 0 where the timed call also fills so many bytes with zeros, in a launch of its own.
  int64_t filled_bytes;

  aiter_kernel *code;
  union {
    gemm_shape gemm;
    experts_shape experts;
    attention_shape attention;
  };
} timed_row;

// Why a row is left out. It is counted under the first that applies.
typedef enum omission {
  OMITTED_FOREIGN,   // its kernel is not written in assembly
  OMITTED_UNTIMED,   // its time is not above 0
  OMITTED_REFUSED,   // the kernel is not in the checkout, or its host code refuses the shape
  OMITTED_COMPOSITE, // the time may include other kernels than this one and a fill
  OMITTED_DUPLICATE, // of another row's device, kernel, problem and time
  OMITTED_COPIED,    // another problem has the very same time with this kernel and device
  OMITTED_TOO_FAST,  // for reading its weights once at the datasheet's bandwidth
  OMISSION_COUNT,
  NOT_OMITTED
} omission;

typedef struct timed_rows {
  timed_row *items; // by device, family, kernel and time
  size_t count, capacity;
  size_t omitted[OMISSION_COUNT];
  kernel_list kernels;
} timed_rows;

// Free the rows even on failure.
bool read_timed_rows(const char *checkout, timed_rows *rows, failure *why);
void timed_rows_free(timed_rows *rows);

// Configures the simulator as the row's device, and makes the one launch at full size. Only index
// tensors are written, and no workgroup waits for another. Kernels stay loaded until the rows are
// freed.
bool launch_timed_row(const timed_row *row, failure *why);
// Records that launch and the row's fill, for the card's model to time.
bool record_timed_row(const device_model *card, const timed_row *row, timed_call *timed,
                      failure *why);

// How many experts the routing of a timed launch reaches.
int64_t reached_experts(const experts_shape *shape);
// Whether the row's time is too short for its device to read so many bytes.
bool is_too_fast(const timed_row *row, double bytes);

// `tilesmith-aiter rows`.
bool list_timed_rows(const char *checkout, word_list words, failure *why);

#endif
