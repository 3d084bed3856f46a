#include "tests/support/host_passes.h"

#include <float.h>
#include <math.h>

#include "tests/support/host_operands.h"
#include "tools/harness/numbers.h"

static long long place_of(const ts_kernel_matrix *matrix, long long row, long long batch_rows,
                          long long column) {
  const long long batch = batch_rows ? row / batch_rows : 0;
  return host_index(matrix, batch, row - batch * batch_rows, column);
}

static float value_at(const ts_quantising *job, long long row, long long column) {
  return (float)load_element(job->from_type == TS_OUT_F16 ? TS_F16 : TS_BF16, job->from.data,
                             place_of(&job->from, row, job->batch_rows, column));
}

static float scale_of(const ts_quantising *job, float limit, long long row, long long first,
                      long long end) {
  if (job->scales_given)
    return ((float *)job->scales.data)[place_of(&job->scales, row, job->batch_rows, 0)];
  float largest = 0;
  for (long long k = first; k < end; ++k)
    largest = isfinite(value_at(job, row, k)) && !isnan(largest)
                  ? fmaxf(largest, fabsf(value_at(job, row, k)))
                  : NAN;
  if (!(largest > 0)) return largest == 0 ? 1 : NAN;
  if (!job->powers_of_two) return fmaxf(largest / limit, FLT_MIN);
  return (float)fmax(exp2(ceil(log2((double)largest / limit))), 0x1p-127);
}

static void quantise(const ts_quantising *job, ts_type type, bool in_blocks) {
  const float limit = (float)type_largest(type), lowest = type == TS_I8 ? -128 : -limit;
  const long long width = in_blocks ? TS_SCALE_BLOCK_SIZE : job->columns + 1;
  for (long long row = 0; row < job->rows; ++row)
    for (long long first = 0; first < job->columns + !in_blocks; first += width) {
      const long long end = first + width < job->columns ? first + width : job->columns;
      const float scale = scale_of(job, limit, row, first, end);
      if (!job->scales_given)
        ((float *)job->scales.data)[host_index(&job->scales, 0, row, first / width)] = scale;
      for (long long k = first; k < end; ++k) {
        float value = value_at(job, row, k) / scale;
        if (planted(TRUNCATES_QUANTISED) && type == TS_I8) value = truncf(value);
        value = !isnan(value) ? fmaxf(lowest, fminf(value, limit)) : type == TS_I8 ? 0 : NAN;
        store_element(type, job->to.data, row * job->to.row_stride + k, round_to_type(type, value));
      }
    }
}

static void permute(const ts_permuting *job) {
  for (long long row = 0; row < job->rows; ++row)
    for (long long place = 0; place < (job->columns + 31) / 32 * 32; ++place) {
      int32_t k = (int32_t)(place / 32 * 32 + place % 8 / 2 * 8 + place % 2 * 4 + place % 32 / 8);
      const long long matrix = planted(SHARES_PERMUTATION) ? 0 : row / job->batch_rows;
      if (job->order) memcpy(&k, job->order + matrix * job->order_stride + 4 * place, sizeof k);
      ((uint16_t *)job->to.data)[row * job->to.row_stride + place] =
          k < job->columns
              ? ((uint16_t *)job->from.data)[place_of(&job->from, row, job->batch_rows, k)]
              : 0;
    }
}

static void widen(const ts_widening *job) {
  for (long long i = 0; i < job->count; ++i)
    job->to[i] =
        (float)load_element(TS_E8M0, job->from.data,
                            place_of(&job->from, i / job->columns, job->rows, i % job->columns));
}

bool host_input_pass(const mock_launch *launch, ts_type type) {
  union {
    ts_quantising quantising;
    ts_permuting permuting;
    ts_widening_args widening;
  } args;
  memcpy(&args, &launch->args, sizeof args);
  const char *entry = strrchr(launch->kernel, '_');
  if (!strcmp(entry, "_quantise"))
    quantise(&args.quantising, type, strstr(launch->kernel, "_block"));
  else if (!strcmp(entry, "_permute"))
    permute(&args.permuting);
  else if (!strcmp(entry, "_widen"))
    for (int i = 0; i < 3; ++i)
      widen(&args.widening.jobs[i]);
  else
    return false;
  return true;
}
