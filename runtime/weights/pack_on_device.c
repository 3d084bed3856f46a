// Packs weights that are on the device, with the kernel that every general product carries.
#include <stdlib.h>

#include "checkpoint.h"
#include "context.h"
#include "request.h"

enum { BLOCKS_A_UNIT = 16 };

static const ts_instance *find_packer(const ts_context *context) {
  const ts_set *set = context->set;
  for (const ts_instance *it = set->instances; it < set->instances + set->instance_count; ++it)
    if (it->general && it->code && strcmp(it->arch, context->machine.target->arch) == 0 &&
        (strcmp(it->op, "flatmm") == 0 || strcmp(it->op, "moe") == 0))
      return it;
  return NULL;
}

// `host` has room for three rows of K: each side's g_idx, and the order.
static ts_status write_order(ts_context *context, const ts_pack_job *job, const int32_t *g_idx[2],
                             int64_t matrix, int32_t *host) {
  const size_t bytes = (size_t)job->k * sizeof *host;
  int32_t *up = g_idx[1] ? host + job->k : NULL, *order = host + 2 * job->k;
  TS_TRY(ts_copy_to_host(context, host, g_idx[0] + matrix * job->k, bytes));
  if (up) TS_TRY(ts_copy_to_host(context, up, g_idx[1] + matrix * job->k, bytes));
  TS_TRY(ts_sort_columns(job, host, up, order));
  return ts_copy_to_device(context, job->packed + matrix * job->at.bytes + job->at.tail, order,
                           (size_t)ts_padded_k(job) * sizeof *order);
}

static ts_status write_orders(ts_context *context, const ts_pack_job *job, const int32_t *g_idx[2],
                              void *stream) {
  TS_TRY(ts_synchronize(context, stream));
  int32_t *host = malloc(3 * (size_t)ts_padded_k(job) * sizeof *host);
  if (!host) return ts_fail(TS_OUT_OF_MEMORY, "no host memory to sort g_idx");
  ts_status status = TS_OK;
  for (int64_t matrix = 0; status == TS_OK && matrix < job->count; ++matrix)
    status = write_order(context, job, g_idx, matrix, host);
  free(host);
  // A copy from pageable memory may return before it has arrived.
  return status == TS_OK ? ts_synchronize(context, NULL) : status;
}

ts_status ts_load_weights_on_device(ts_context *context, const ts_packing *packing,
                                    const ts_checkpoint *checkpoint, void *packed,
                                    size_t packed_size, float *scales, void *stream) {
  ts_pack_job job;
  const int32_t *g_idx[2];
  TS_TRY(ts_check_context(context));
  TS_TRY(ts_plan_loading(packing, checkpoint, packed, packed_size, scales, &job, g_idx));
  const ts_instance *packer = find_packer(context);
  if (!packer)
    return ts_fail(TS_NOT_SERVED, "the set has no flatmm or moe instance, whose kernels pack");
  if (!job.count) return TS_OK;
  if (job.permuted) TS_TRY(write_orders(context, &job, g_idx, stream));
  const int64_t bands = job.count * job.sides * (ts_entry_rows(&job) / TS_BAND_ROWS);
  const int64_t most = BLOCKS_A_UNIT * context->machine.compute_units;
  job.blocks = (unsigned)(bands < most ? bands : most);
  const ts_step step = {.entry = TS_ENTRY_PACK,
                        .blocks = job.blocks,
                        .threads = TS_PACK_THREADS,
                        .args_size = sizeof job,
                        .pack = job};
  return ts_launch_step(context, packer, &step, stream);
}
