// From a checkpoint's tensors, or plain rows, to the packer's job.
#include <stdlib.h>

#include "arithmetic.h"
#include "checkpoint.h"
#include "names.h"
#include "overlap.h"
#include "status.h"

enum { WORD_BYTES = 4, NIBBLES_A_WORD = 8 };

typedef struct loading {
  ts_packed_plan plan;
  ts_checkpoint given;
  int64_t rows; // of one of its matrices
  ts_footprint tensors;
  bool packs;
} loading;

static bool is_int4(const loading *l) {
  return l->plan.packing.weights == TS_WEIGHTS_INT4;
}

// ---- Where entries lie

// [rows][columns], in whole words if `in_words`.
static ts_stored by_rows(const void *data, int64_t rows, int64_t columns, int bits, bool in_words) {
  const int64_t unit = in_words ? WORD_BYTES : 1;
  const int64_t row_bytes = divide_up(columns * bits, 8 * unit) * unit;
  return (ts_stored){data, row_bytes, bits == 4 ? WORD_BYTES : bits / 8, rows * row_bytes,
                     .bits = bits};
}

static ts_stored transposed(ts_stored m) {
  const long long stride = m.row_stride;
  m.row_stride = m.column_stride, m.column_stride = stride;
  m.words_run_down = m.bits == 4;
  return m;
}

// Words that run along one axis, and lie side by side along the other.
static ts_stored words_down(const void *data, int64_t rows, int64_t columns) {
  const int64_t line = columns * WORD_BYTES;
  return (ts_stored){data,       line,
                     WORD_BYTES, divide_up(rows, NIBBLES_A_WORD) * line,
                     .bits = 4,  .words_run_down = 1};
}

static void place_tensors(const loading *l, const ts_checkpoint_matrix *m, int64_t scale_rows,
                          int64_t scale_columns, ts_stored_side *side) {
  const ts_checkpoint_format format = l->given.format;
  const int64_t n = l->rows, k = l->plan.packing.k;
  const int scale_bits = 8 * ts_type_bytes(l->given.scale_type);
  if (format == TS_CHECKPOINT_ROWS || format == TS_CHECKPOINT_COMPRESSED) {
    const bool in_words = format == TS_CHECKPOINT_COMPRESSED && is_int4(l);
    side->weights = by_rows(m->weight, n, k, l->plan.weight_bits, in_words);
    side->scales = by_rows(m->scale, scale_rows, scale_columns, scale_bits, false);
    side->zero_points = in_words ? words_down(m->zero_point, n, scale_columns)
                                 : by_rows(m->zero_point, n, scale_columns, 8, false);
    return;
  }
  side->scales = transposed(by_rows(m->scale, scale_columns, n, scale_bits, false));
  side->zero_points = transposed(by_rows(m->zero_point, scale_columns, n, 4, true));
  if (format == TS_CHECKPOINT_GPTQ || format == TS_CHECKPOINT_GPTQ_V2) {
    side->weights = transposed(words_down(m->weight, k, n));
    side->weights.words_run_down = 0;
    side->zero_points.addend = format == TS_CHECKPOINT_GPTQ;
    return;
  }
  side->weights = transposed(by_rows(m->weight, k, n, 4, true));
  side->weights.evens_first = side->zero_points.evens_first = 1;
  side->weights.addend = side->zero_points.addend = format == TS_CHECKPOINT_AWQ_SIGNED ? 8 : 0;
}

// ---- Checks

static ts_status check_tensor(const char *side, const char *name, const void *data, bool needed,
                              const char *reason) {
  if (!data == !needed) return TS_OK;
  return TS_INVALID("%s.%s is %s, but %s", side, name, data ? "given" : "null", reason);
}

static ts_status check_tensors(const loading *l, const char *side, const ts_checkpoint_matrix *m) {
  const ts_packing *packing = &l->plan.packing;
  const bool scaled = l->plan.groups.count || l->given.scale != TS_SCALE_NONE;
  const bool nvfp4 = packing->weights == TS_WEIGHTS_NVFP4;
  if (!m->weight) return TS_INVALID("%s.weight is null", side);
  TS_TRY(check_tensor(side, "scale", m->scale, scaled,
                      scaled ? "these weights have scales" : "scale is TS_SCALE_NONE"));
  TS_TRY(check_tensor(side, "zero_point", m->zero_point, packing->zeros,
                      packing->zeros ? "the packing has zeros" : "the packing's zeros is 0"));
  TS_TRY(check_tensor(side, "g_idx", m->g_idx, packing->act_order,
                      m->g_idx ? "the packing's act_order is 0" : "the packing has act_order"));
  TS_TRY(check_tensor(side, "global_scale", m->global_scale, nvfp4,
                      nvfp4 ? "nvfp4 has one" : "only nvfp4 has one"));
  if (((uintptr_t)m->g_idx | (uintptr_t)m->global_scale) % WORD_BYTES == 0) return TS_OK;
  return TS_INVALID("%s.g_idx or global_scale is not aligned to 4 bytes", side);
}

static int stored_type(ts_type type) {
  return type == TS_BF16  ? TS_STORED_BF16
         : type == TS_F16 ? TS_STORED_F16
         : type == TS_F32 ? TS_STORED_F32
                          : TS_STORED_BYTE;
}

static ts_status choose_scale_type(loading *l, ts_pack_job *job) {
  const ts_packing *packing = &l->plan.packing;
  const ts_type own = is_int4(l)                             ? packing->dtype
                      : packing->weights == TS_WEIGHTS_NVFP4 ? TS_E4M3
                      : l->plan.groups.scale_bytes           ? TS_E8M0
                                                             : TS_F32;
  if (l->given.scale_type && !l->plan.groups.scale_bytes && l->given.scale == TS_SCALE_NONE)
    return TS_INVALID("scale_type is given, but these weights have no scales");
  const ts_type type = l->given.scale_type = l->given.scale_type ? l->given.scale_type : own;
  job->scale_type = stored_type(type), job->packed_scale_type = stored_type(own);
  const bool converts = job->packed_scale_type != TS_STORED_BYTE;
  if (type == own || (converts && (job->scale_type != TS_STORED_BYTE || type == TS_E8M0)))
    return TS_OK;
  return TS_INVALID("scale_type must be %s for weights=%s",
                    converts ? "f32, bf16, f16 or e8m0" : ts_type_name(own),
                    ts_weights_name(packing->weights));
}

static ts_status choose_encoding(const loading *l, ts_pack_job *job) {
  const ts_packing *packing = &l->plan.packing;
  const ts_type own = packing->weights == TS_WEIGHTS_FP8     ? TS_E4M3
                      : packing->weights == TS_WEIGHTS_I8    ? TS_I8
                      : packing->weights == TS_WEIGHTS_DTYPE ? packing->dtype
                                                             : TS_TYPE_DEFAULT;
  const ts_type type = l->given.weight_type;
  job->scale_factor = 1;
  if (!type || type == own) return TS_OK;
  if (own == TS_FP8)
    return TS_INVALID("with a weight_type, the packing must name its fp8: e4m3 or e4m3fnuz");
  if (!ts_is_fnuz(own) || ts_fp8_twin(own) != type)
    return TS_INVALID("weights of %s cannot be packed as %s",
                      ts_type_name(type) ? ts_type_name(type) : "an unknown type",
                      own ? ts_type_name(own) : ts_weights_name(packing->weights));
  if (l->given.scale == TS_SCALE_NONE)
    return TS_INVALID("OCP's fp8 becomes FNUZ only with scales, which are doubled");
  job->to_fnuz = 1, job->scale_factor = 2;
  job->nan_from = (int)ts_types[type].format.largest + 1;
  return TS_OK;
}

// Each of the call's scales must lie within one of the checkpoint's.
static ts_status plan_call_scales(const loading *l, const float *scales, ts_pack_job *job) {
  const ts_checkpoint *c = &l->given;
  const char *kind = ts_scale_name(c->scale);
  if (!kind) return TS_INVALID("scale (%d) is not a ts_scale", (int)c->scale);
  if (c->scale == TS_SCALE_NONE)
    return scales || c->block_rows || c->block_columns
               ? TS_INVALID("scales, block_rows and block_columns need a scale")
               : TS_OK;
  if (l->plan.weight_bits != 8 || l->plan.groups.scale_bytes)
    return TS_INVALID("scale=%s goes only with fp8 and i8 weights", kind);
  TS_TRY(ts_check_size("block_rows", c->block_rows));
  TS_TRY(ts_check_size("block_columns", c->block_columns));
  if (!job->n || !job->k) return TS_OK;
  if (!scales || (uintptr_t)scales % sizeof *scales)
    return TS_INVALID("the place for the scales is null, or not aligned to 4 bytes");
  job->block_rows = c->block_rows ? c->block_rows : l->rows;
  job->block_columns = c->block_columns ? c->block_columns : job->k;
  const bool one_row = job->block_rows >= l->rows, one_column = job->block_columns >= job->k;
  const bool stacked = l->rows > job->n, blocks = c->scale == TS_SCALE_BLOCK;
  const bool whole_blocks = job->block_rows % TS_SCALE_BLOCK_SIZE == 0 && !c->interleaved &&
                            (!stacked || job->n % TS_SCALE_BLOCK_SIZE == 0);
  const bool fits = blocks ? (one_row || whole_blocks) &&
                                 (one_column || job->block_columns % TS_SCALE_BLOCK_SIZE == 0)
                           : one_column && (c->scale == TS_SCALE_ROW || (one_row && !c->up.weight));
  if (!fits)
    return TS_INVALID("scale=%s cannot hold scales for %lld x %lld weights each%s", kind,
                      job->block_rows, job->block_columns,
                      job->sides > 1 ? " of this gate and up" : "");
  job->rows_a_scale = blocks ? TS_SCALE_BLOCK_SIZE : c->scale == TS_SCALE_ROW;
  job->scale_rows = job->rows_a_scale ? divide_up(job->n, job->rows_a_scale) : 1;
  job->scale_columns = blocks ? divide_up(job->k, TS_SCALE_BLOCK_SIZE) : 1;
  return TS_OK;
}

static ts_status begin_job(loading *l, void *packed, size_t packed_size, ts_pack_job *job) {
  const ts_packed_plan *plan = &l->plan;
  const ts_checkpoint *c = &l->given;
  TS_TRY(ts_check_size("count", c->count));
  *job = (ts_pack_job){.at = plan->at,
                       .packed = packed,
                       .n = plan->packing.n,
                       .k = plan->packing.k,
                       .row_step = c->interleaved ? 2 : 1,
                       .groups = plan->groups.count,
                       .count = c->count ? c->count : 1,
                       .sides = plan->sides,
                       .group_shift = plan->groups.shift,
                       .entry_bytes = plan->groups.scale_bytes,
                       .pads_with_eights = is_int4(l),
                       .permuted = plan->packing.act_order != 0,
                       .inverts_global_scale = c->format == TS_CHECKPOINT_COMPRESSED};
  l->rows = c->up.weight ? job->n : job->n * job->sides;
  int64_t bytes;
  if (__builtin_mul_overflow(job->count, job->at.bytes, &bytes) || bytes > TS_MAX_BYTES)
    return TS_INVALID("the packed weights overflow 2^48 bytes");
  if (packed_size >= (size_t)bytes) return choose_scale_type(l, job);
  return TS_INVALID("packed_size is %zu, but these weights take %lld bytes", packed_size,
                    (long long)bytes);
}

static void add_stored(loading *l, const char *name, const ts_stored *m, int64_t count) {
  ts_add_view(&l->tensors, ts_array(name, m->data, 1, count * m->matrix_stride), !l->packs);
}

static ts_status end_job(loading *l, ts_pack_job *job) {
  const ts_packed_geometry *at = &job->at;
  const ts_axis bands = {job->sides * at->bands, at->band_stride}, all = {job->count, at->bytes};
  ts_add_view(&l->tensors,
              l->plan.packing.ld ? ts_matrices("packed", job->packed, 1, at->band_bytes, bands, all)
                                 : ts_array("packed", job->packed, 1, job->count * at->bytes),
              l->packs);
  uint64_t bits = (uintptr_t)job->packed;
  for (int side = 0; side < job->sides; ++side) {
    const ts_stored *m = &job->from[side].weights;
    bits |= (uintptr_t)m->data | (uint64_t)(m->row_stride | m->matrix_stride);
  }
  job->whole_words = bits % WORD_BYTES == 0;
  if (ts_check_overlap(&l->tensors) == TS_OK) return TS_OK;
  return TS_INVALID("weights cannot be packed or unpacked in place: %s", ts_last_error());
}

static void share_with_up(ts_pack_job *job) {
  job->from[1] = job->from[0];
  job->from[1].first_row = job->row_step == 2 ? 1 : job->n;
}

static ts_status check_arrangement(const loading *l) {
  const ts_checkpoint *c = &l->given;
  const ts_checkpoint_matrix *up = &c->up;
  const bool apart = up->weight || up->scale || up->zero_point || up->g_idx || up->global_scale;
  if ((unsigned)c->format > TS_CHECKPOINT_COMPRESSED)
    return TS_INVALID("format (%d) is not a ts_checkpoint_format", (int)c->format);
  if (c->format != TS_CHECKPOINT_ROWS && c->format != TS_CHECKPOINT_COMPRESSED && !is_int4(l))
    return TS_INVALID("the words of GPTQ and AWQ hold int4, not weights=%s",
                      ts_weights_name(l->plan.packing.weights));
  if ((apart || c->interleaved) && !l->plan.packing.gated)
    return TS_INVALID("up and interleaved need a gated packing");
  if (apart && c->interleaved) return TS_INVALID("up is given, but the rows are interleaved");
  return apart && !up->weight ? TS_INVALID("up.weight is null") : TS_OK;
}

static ts_status add_side(loading *l, int side, ts_pack_job *job) {
  const ts_checkpoint_matrix *m = side ? &l->given.up : &l->given.matrix;
  const ts_packing *packing = &l->plan.packing;
  ts_stored_side *from = &job->from[side];
  TS_TRY(check_tensors(l, side ? "up" : "matrix", m));
  const int64_t scale_columns = job->scale_rows ? divide_up(job->k, job->block_columns)
                                : packing->weights == TS_WEIGHTS_NVFP4
                                    ? divide_up(job->k, ts_default_group(packing->weights))
                                    : job->groups;
  place_tensors(l, m, job->scale_rows ? divide_up(l->rows, job->block_rows) : l->rows,
                scale_columns, from);
  from->global_scales = m->global_scale;
  add_stored(l, "weight", &from->weights, job->count);
  add_stored(l, "scale", &from->scales, job->count);
  add_stored(l, "zero_point", &from->zero_points, job->count);
  ts_add_input(&l->tensors, ts_words("g_idx", m->g_idx, job->count * job->k));
  ts_add_input(&l->tensors, ts_words("global_scale", m->global_scale, job->count));
  return TS_OK;
}

ts_status ts_plan_loading(const ts_packing *packing, const ts_checkpoint *checkpoint, void *packed,
                          size_t packed_size, float *scales, ts_pack_job *job,
                          const int32_t *g_idx[2]) {
  loading l = {.packs = true};
  TS_TRY(ts_plan_packing(packing, &l.plan));
  TS_TRY(ts_read_struct("ts_checkpoint", checkpoint, TS_SIZE_THROUGH(ts_checkpoint, scale),
                        &l.given, sizeof l.given));
  TS_TRY(check_arrangement(&l));
  TS_TRY(begin_job(&l, packed, packed_size, job));
  TS_TRY(choose_encoding(&l, job));
  TS_TRY(plan_call_scales(&l, scales, job));
  g_idx[0] = l.given.matrix.g_idx, g_idx[1] = l.given.up.g_idx;
  if (!job->n || !job->k) return job->count = 0, TS_OK;
  if (!packed) return TS_INVALID("the packed weights are null");
  TS_TRY(add_side(&l, 0, job));
  if (l.given.up.weight)
    TS_TRY(add_side(&l, 1, job));
  else
    share_with_up(job);
  job->scales = scales;
  const int64_t sides = job->rows_a_scale ? job->sides : 1;
  ts_add_output(&l.tensors, ts_words("scales", scales,
                                     job->count * sides * job->scale_rows * job->scale_columns));
  return end_job(&l, job);
}

// ---- Plain rows

static ts_status check_plain_rows(const loading *l, int64_t ld) {
  const ts_packing *packing = &l->plan.packing;
  const int64_t bits = l->plan.weight_bits;
  if (packing->zeros || packing->act_order || packing->weights == TS_WEIGHTS_NVFP4)
    return TS_INVALID("plain rows and group scales cannot hold zero points, act_order or nvfp4: "
                      "ts_load_weights packs those from a checkpoint's tensors");
  TS_TRY(ts_check_size("ld", ld));
  if (ld && ld < packing->k)
    return TS_INVALID("ld (%lld) is shorter than a row of %lld weights", (long long)ld,
                      (long long)packing->k);
  if (bits == 4 && ld % 2)
    return TS_INVALID("ld (%lld) is odd, but a row of 4-bit weights begins a byte", (long long)ld);
  int64_t span;
  if (__builtin_mul_overflow(l->plan.sides * packing->n, ld * bits / 8, &span) ||
      span > TS_MAX_BYTES)
    return TS_INVALID("the plain weights overflow 2^48 bytes");
  return TS_OK;
}

ts_status ts_plan_plain_rows(const ts_packing *packing, const void *plain, int64_t ld,
                             const void *group_scales, void *packed, size_t packed_size, bool packs,
                             ts_pack_job *job) {
  loading l = {.packs = packs};
  TS_TRY(ts_plan_packing(packing, &l.plan));
  TS_TRY(check_plain_rows(&l, ld));
  TS_TRY(begin_job(&l, packed, packed_size, job));
  if (!job->n || !job->k) return job->count = 0, TS_OK;
  if (!plain || !packed) return TS_INVALID("the %s weights are null", plain ? "packed" : "plain");
  if (job->groups && !group_scales)
    return TS_INVALID("group_scales is null, but 4-bit and MX weights have them");
  if (!job->groups && group_scales)
    return TS_INVALID("only 4-bit and MX weights have group_scales; other scales go to the call");
  ts_stored_side *from = job->from;
  place_tensors(&l, &(ts_checkpoint_matrix){.weight = plain, .scale = group_scales}, l.rows,
                job->groups, from);
  const int64_t row_bytes = from->weights.row_stride;
  if (ld) from->weights.row_stride = ld * l.plan.weight_bits / 8;
  share_with_up(job);
  const ts_axis rows = {l.rows, from->weights.row_stride};
  ts_add_view(&l.tensors, ts_matrices("plain", plain, 1, row_bytes, rows, (ts_axis){1, 0}), !packs);
  add_stored(&l, "group_scales", &from->scales, 1);
  return end_job(&l, job);
}

// ---- act_order

ts_status ts_sort_columns(const ts_pack_job *job, const int32_t *g_idx, const int32_t *up,
                          int32_t *order) {
  if (up && memcmp(g_idx, up, (size_t)job->k * sizeof *up) != 0)
    return TS_INVALID("gate and up have different g_idx: load them as two ungated matrices");
  int64_t *filled = calloc((size_t)job->groups, sizeof *filled);
  if (!filled) return ts_fail(TS_OUT_OF_MEMORY, "no host memory to sort g_idx");
  ts_status status = TS_OK;
  for (int64_t k = 0; status == TS_OK && k < job->k; ++k) {
    const int64_t group = g_idx[k];
    const bool exists = group >= 0 && group < job->groups;
    const int64_t place = exists ? (group << job->group_shift) + filled[group]++ : job->k;
    if (place < job->k && place >> job->group_shift == group)
      order[place] = (int32_t)k;
    else
      status = TS_INVALID("g_idx[%lld] is %lld, %s", (long long)k, (long long)group,
                          exists ? "one too many for that group: a slice of K cannot be loaded"
                                 : "which is no group");
  }
  for (int64_t k = job->k; k < ts_padded_k(job); ++k)
    order[k] = (int32_t)k;
  free(filled);
  return status;
}
