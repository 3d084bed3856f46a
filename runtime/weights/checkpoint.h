// Turns a checkpoint's tensors into a job for the packer, which the host and the device run alike.
#ifndef TS_CHECKPOINT_H
#define TS_CHECKPOINT_H

#include "pack_job.h"
#include "packing.h"

// Checks a checkpoint against a packing, and says where each tensor's entries lie. `g_idx` gets
// each side's, or NULL.
ts_status ts_plan_loading(const ts_packing *packing, const ts_checkpoint *checkpoint, void *packed,
                          size_t packed_size, float *scales, ts_pack_job *job,
                          const int32_t *g_idx[2]);
// The same for plain rows that lie `ld` weights apart. `packs` says which end is written.
ts_status ts_plan_plain_rows(const ts_packing *packing, const void *plain, int64_t ld,
                             const void *group_scales, void *packed, size_t packed_size, bool packs,
                             ts_pack_job *job);

// From one matrix's `g_idx` on the host, the columns in the order of their groups: as many as K
// has when it is padded. `up` is NULL, or must be the same.
ts_status ts_sort_columns(const ts_pack_job *job, const int32_t *g_idx, const int32_t *up,
                          int32_t *order);

static inline int64_t ts_padded_k(const ts_pack_job *job) {
  return (job->k + TS_PACKED_K_MULTIPLE - 1) & -TS_PACKED_K_MULTIPLE;
}

#endif
