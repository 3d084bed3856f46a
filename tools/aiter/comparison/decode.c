#include "tools/aiter/comparison/decode.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/core/names.h"
#include "tools/aiter/calls/decode_call.h"
#include "tools/predict/predictor.h"

enum { MOST_SPLITS = 128, LEAST_SPLIT_KEYS = 64, PAGE = 16 };

typedef struct decode {
  kernel_kind kind;
  attention_shape shape;
  bool has_fp8;
} decode;

// Llama's and Qwen's groups, and DeepSeek's heads on eight ranks and on one.
static const decode forms[] = {
    {KIND_PAGED, {.heads = 64, .kv_heads = 8, .q_len = 1}, false},
    {KIND_PAGED, {.heads = 16, .kv_heads = 1, .q_len = 1}, false},
    {KIND_PAGED, {.heads = 64, .kv_heads = 8, .q_len = 1}, true},
    {KIND_MLA, {.heads = 16, .kv_heads = 1, .q_len = 1}, false},
    {KIND_MLA, {.heads = 16, .kv_heads = 1, .q_len = 4}, false},
    {KIND_MLA, {.heads = 128, .kv_heads = 1, .q_len = 1}, false},
    {KIND_MLA, {.heads = 16, .kv_heads = 1, .q_len = 1}, true},
    {KIND_MLA, {.heads = 128, .kv_heads = 1, .q_len = 1}, true},
};
static const struct {
  int64_t batch, kv_len;
} sizes[] = {{1, 8192}, {32, 4096}, {128, 4096}};
enum {
  SIZE_COUNT = sizeof sizes / sizeof *sizes,
  CASE_COUNT = sizeof forms / sizeof *forms * SIZE_COUNT
};

static decode case_at(size_t index) {
  decode own = forms[index / SIZE_COUNT];
  own.shape.batch = sizes[index % SIZE_COUNT].batch,
  own.shape.kv_len = sizes[index % SIZE_COUNT].kv_len;
  return own;
}

static char *line_of(const decode *own) {
  const attention_shape *s = &own->shape;
  return new_string("attention batch=%lld heads=%lld kv_heads=%lld q_len=%lld kv_len=%lld %s%s%s",
                    (long long)s->batch, (long long)s->heads, (long long)s->kv_heads,
                    (long long)s->q_len, (long long)s->kv_len,
                    own->kind == KIND_MLA ? "dim=576 v_dim=512 latent=1 page=1" : "dim=128 page=16",
                    s->q_len > 1 ? " mask=causal" : "", own->has_fp8 ? " kv=fp8" : "");
}

// Persistent kernels want a plan from AITER's host code, and are left out.
static bool serves(const aiter_kernel *kernel, const device_model *card, const decode *own) {
  const attention_shape *s = &own->shape;
  if (kernel->kind != own->kind || strcmp(kernel->arch, card->arch) != 0 ||
      kernel_fact(kernel, "ps") || kernel_fact(kernel, "prefill") ||
      kernel_fact(kernel, "Gqa") != s->heads / s->kv_heads ||
      decode_type(kernel, "kvType") != (own->has_fp8 ? fp8_of(kernel) : TS_BF16))
    return false;
  if (own->kind == KIND_PAGED)
    return decode_type(kernel, "qType") == TS_BF16 && kernel_fact(kernel, "blkSz") == PAGE &&
           !kernel_fact(kernel, "Mtp");
  const int64_t q_len = kernel_fact(kernel, "qSeqLen");
  return (q_len ? q_len : 1) == s->q_len;
}

// AITER adds the splits in Triton. That counts as the least that a launch takes to read them.
static double merging_us(const device_model *card, const attention_shape *s, int64_t splits) {
  const double units = card->compute_units,
               bytes = (double)(s->batch * s->q_len * s->heads * splits) * MLA_V_DIM * 4;
  const ts_launch_record reading = {.workgroups = units,
                                    .rounds = {{1, units, 1, {0}}},
                                    .l2_bytes = bytes,
                                    .fabric_bytes = bytes};
  return splits > 1 ? launch_us(card, &reading) : 0;
}

static double cache_bytes(const decode *own) {
  const attention_shape *s = &own->shape;
  const double row = own->kind == KIND_MLA ? MLA_DIM : 2 * PAGED_DIM;
  return (double)(s->batch * s->kv_len * s->kv_heads) * row * (own->has_fp8 ? 1 : 2);
}

static bool predict_launch(const device_model *card, aiter_kernel *kernel, const decode *own,
                           int64_t splits, double *us, failure *why) {
  ts_timing_options options = timing_options_of(card);
  options.stall_latency = 0;
  call c = {.kernel = kernel, .compute_units = card->compute_units};
  if (own->kind == KIND_PAGED)
    paged_call(&c, &own->shape, NULL);
  else
    mla_call(&c, &own->shape, splits);
  ts_recording recording;
  ts_timing_begin(&options);
  const bool launched = call_launch(&c, UINT32_MAX, why); // a sample can break any rule
  ts_timing_end(&recording);
  if (launched) {
    // Sampled splits may seem to share their keys, but all of the cache is read.
    ts_launch_record *launch = recording.launches;
    launch->memory_bytes = fmax(launch->memory_bytes, cache_bytes(own));
    launch->fabric_bytes = fmax(launch->fabric_bytes, launch->memory_bytes);
    launch->l2_bytes = fmax(launch->l2_bytes, launch->memory_bytes);
    *us = launch_us(card, launch) + merging_us(card, &own->shape, splits);
  }
  ts_recording_free(&recording);
  call_free(&c);
  return launched || fail_within(why, "%s", kernel->path);
}

// The best of its kernels and splits; infinite if it has none.
static bool predict_theirs(const kernel_list *kernels, const device_model *card, const decode *own,
                           double *best, failure *why) {
  const int64_t most = own->kind == KIND_PAGED ? 1 : own->shape.kv_len / LEAST_SPLIT_KEYS;
  *best = INFINITY;
  for (aiter_kernel *kernel = kernels->items; kernel < kernels->items + kernels->count; ++kernel) {
    if (!serves(kernel, card, own)) continue;
    for (int64_t splits = 1; splits <= most && splits <= MOST_SPLITS;
         splits += splits < 10 ? 1 : splits / 2) {
      if (splits > 1 && splits * own->shape.batch > 4 * (int64_t)card->compute_units) break;
      double us = INFINITY;
      if (!predict_launch(card, kernel, own, splits, &us, why)) return false;
      *best = fmin(*best, us);
    }
  }
  return true;
}

static bool compare_case(const kernel_list *kernels, predictor *tool, const decode *own,
                         failure *why) {
  char *line = line_of(own);
  problem_list problems = {0};
  prediction ours = {0};
  double theirs;
  const bool ok = predict_theirs(kernels, tool->model, own, &theirs, why) &&
                  problem_list_add_line(&problems, line, &tool->dev->one_target, why) &&
                  predict(tool, problems.items[0], NULL, 0, &ours, why);
  if (ok && isfinite(theirs))
    printf("| %s | `%s` | %.1f | %.1f | %.2f |\n", tool->model->arch, line, ours.us, theirs,
           theirs / ours.us);
  else if (ok)
    printf("| %s | `%s` | %.1f | | |\n", tool->model->arch, line, ours.us);
  prediction_free(tool, &ours);
  problem_list_free(&problems);
  free(line);
  return ok;
}

static bool compare_set(const kernel_list *kernels, const char *path, failure *why) {
  kernel_set *files = kernel_set_open(path, why);
  if (!files) return false;
  const ts_set *set = kernel_set_registry(files);
  bool ok = true;
  for (size_t t = 0; ok && t < set->target_count; ++t) {
    const device_model *card = find_device_model(set->targets[t].arch, 0, why);
    predictor tool;
    if (!(ok = card &&
               predictor_open(&tool, (device_options){.registry = set, .files = files}, card, why)))
      break;
    for (size_t i = 0; ok && i < CASE_COUNT; ++i) {
      const decode own = case_at(i);
      ok = compare_case(kernels, &tool, &own, why);
    }
    predictor_close(&tool);
  }
  kernel_set_close(files);
  return ok;
}

bool compare_decode(const char *checkout, word_list sets, failure *why) {
  kernel_list kernels;
  bool ok = read_kernel_list(checkout, &kernels, why);
  for (size_t i = 0; ok && !sets.count && i < CASE_COUNT; ++i) {
    const decode own = case_at(i);
    char *line = line_of(&own);
    puts(line);
    free(line);
  }
  if (ok && sets.count)
    puts("| Target | Problem | Ours, predicted µs | AITER's, predicted µs | Ratio "
         "|\n|---|---|---|---|---|");
  for (size_t i = 0; ok && i < sets.count; ++i)
    ok = compare_set(&kernels, sets.items[i], why);
  kernel_list_free(&kernels);
  return ok;
}
