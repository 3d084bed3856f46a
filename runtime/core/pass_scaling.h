// Where the scales of a single pass's quantised output come from. For host and device.
#ifndef TS_PASS_SCALING_H
#define TS_PASS_SCALING_H

typedef enum ts_scaling {
  TS_SCALING_NONE,        // the output is not quantised
  TS_SCALING_GIVEN,       // one, from the caller
  TS_SCALING_TENSOR,      // one, which a launch of its own prepares
  TS_SCALING_ROW,         // one for each row
  TS_SCALING_BLOCK,       // one for each TS_SCALING_BLOCK_COLUMNS of a row
  TS_SCALING_POWER_BLOCK, // likewise, in e8m0
  TS_SCALING_MX,          // one in e8m0 for each TS_SCALING_MX_COLUMNS of a row
} ts_scaling;

enum { TS_SCALING_BLOCK_COLUMNS = 128, TS_SCALING_MX_COLUMNS = 32 };

// It ends the kernel arguments of an operator that can quantise.
typedef struct ts_pass_scaler {
  float *magnitudes; // the workspace: the largest that each block has seen
  long long scaling;
} ts_pass_scaler;

#endif
