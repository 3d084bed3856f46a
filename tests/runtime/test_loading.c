// Checkpoints against their formulas, the loader's errors, and the device's packer against the
// host's.
#include <math.h>
#include <stdio.h>

#include "tests/support/consumer.h"
#include "tools/harness/device.h"
#include "tools/harness/numbers.h"

enum { ROOM = 1 << 16, SCALES = 1024, GROUP = 32, COUNT = 2 };
// Neither fills its last band, word of zero points or group.
enum { N = 20, K = 72, GROUPS = 3, PADDED_N = 32, PADDED_K = 96, N_WORDS = 3, K_WORDS = 9 };

// In one struct, so that the device's copy has each at the same offset.
typedef struct memory {
  uint32_t weight[2][ROOM / 4], zero_point[2][SCALES];
  float scale[2][SCALES], global_scale[2][COUNT];
  int32_t g_idx[COUNT * K];
  uint8_t packed[ROOM];
  float scales[SCALES];
} memory;

static memory host;
static const ts_weight_order shuffle = {"shuffle16x16", 1}, nibbles = {"nibbles16x32", 1};

// The scales are finite as f32, bf16 and f16.
static void fill(memory *m, uint8_t unwritten) {
  for (size_t i = 0; i < sizeof *m; ++i)
    ((uint8_t *)m)[i] = (uint8_t)mix_bits(1, i);
  const size_t scale_bytes = sizeof m->scale;
  for (size_t i = 1; i < scale_bytes; i += 2)
    ((uint8_t *)m->scale)[i] = 0x38 + i % 7;
  for (int i = 0; i < COUNT * K; ++i)
    m->g_idx[i] = i % K * (i < K ? 5 : 7) % K / GROUP;
  memcpy(m->global_scale, (float[]){3, 0.25F, 7, 5}, sizeof m->global_scale);
  memset(m->packed, unwritten, sizeof m->packed);
  memset(m->scales, unwritten, sizeof m->scales);
}

typedef struct loading {
  ts_packing packing;
  ts_checkpoint checkpoint;
  bool apart;
} loading;

static void point_into(loading *l, memory *m) {
  const ts_packing *p = &l->packing;
  const bool scaled = l->checkpoint.scale || p->order.name != shuffle.name;
  l->packing.size = sizeof l->packing, l->checkpoint.size = sizeof l->checkpoint;
  for (int side = 0; side <= l->apart; ++side)
    *(side ? &l->checkpoint.up : &l->checkpoint.matrix) = (ts_checkpoint_matrix){
        m->weight[side], scaled ? m->scale[side] : NULL, p->zeros ? m->zero_point[side] : NULL,
        p->act_order ? m->g_idx : NULL,
        p->weights == TS_WEIGHTS_NVFP4 ? m->global_scale[side] : NULL};
}

// Returns the bytes of one matrix.
static size_t load(loading l) {
  size_t size = 0;
  fill(&host, 0xcd);
  point_into(&l, &host);
  if (ts_packed_size(&l.packing, &size) ||
      ts_load_weights(&l.packing, &l.checkpoint, host.packed, ROOM,
                      l.checkpoint.scale ? host.scales : NULL))
    fail_msg("%s", ts_last_error());
  return size;
}

// ---- int4

static loading int4_of(ts_checkpoint_format format, bool act_order) {
  return (loading){.packing = {0, N, K, TS_F16, TS_WEIGHTS_INT4, GROUP, .order = nibbles,
                               .zeros = 1, .act_order = act_order},
                   {.format = format, .count = COUNT}};
}

static int nibble(uint32_t word, int place) {
  return (int)(word >> 4 * place & 15);
}

static int awq_nibble(const uint32_t *line, int n, ts_checkpoint_format format) {
  static const int places[8] = {0, 4, 1, 5, 2, 6, 3, 7};
  return nibble(line[n / 8], places[n % 8]) ^ (format == TS_CHECKPOINT_AWQ_SIGNED ? 8 : 0);
}

static int stored_weight(ts_checkpoint_format format, long e, int n, int k) {
  const uint32_t *words = host.weight[0];
  if (format == TS_CHECKPOINT_ROWS || format == TS_CHECKPOINT_COMPRESSED)
    return nibble(words[(e * N + n) * K_WORDS + k / 8], k % 8);
  if (format <= TS_CHECKPOINT_GPTQ_V2) return nibble(words[(e * K_WORDS + k / 8) * N + n], k % 8);
  return awq_nibble(words + (e * K + k) * N_WORDS, n, format);
}

static int stored_zero(ts_checkpoint_format format, long e, int n, int g) {
  const uint32_t *words = host.zero_point[0], *line = words + (e * GROUPS + g) * N_WORDS;
  if (format == TS_CHECKPOINT_ROWS) return ((const uint8_t *)words)[(e * N + n) * GROUPS + g] & 15;
  if (format == TS_CHECKPOINT_COMPRESSED)
    return nibble(words[(e * N_WORDS + n / 8) * GROUPS + g], n % 8);
  if (format > TS_CHECKPOINT_GPTQ_V2) return awq_nibble(line, n, format);
  return (nibble(line[n / 8], n % 8) + (format == TS_CHECKPOINT_GPTQ)) % 16;
}

static uint32_t word_at(const void *bytes, long offset, size_t size) {
  uint32_t word = 0;
  memcpy(&word, (const char *)bytes + offset, size);
  return word;
}

static int packed_nibble(const uint8_t *packed, int n, int k) {
  const int word = n / 16 * 2 * PADDED_K + k / 32 * 64 + n % 16 * 4 + k % 8 / 2;
  return nibble(word_at(packed, 4L * word, 4), k % 32 / 8 + k % 2 * 4);
}

static void assert_int4_row(ts_checkpoint_format format, bool act_order, const uint8_t *packed,
                            long e, int n) {
  const uint8_t *entries = packed + PADDED_N * PADDED_K / 2,
                *order = entries + 4L * PADDED_N * GROUPS;
  const bool by_rows = format == TS_CHECKPOINT_ROWS || format == TS_CHECKPOINT_COMPRESSED;
  for (int place = 0; place < PADDED_K; ++place) {
    const int g = place / GROUP, k = act_order ? (int)word_at(order, 4L * place, 4) : place;
    const int zero = stored_zero(format, e, n, g);
    const long scale = e * N * GROUPS + (by_rows ? n * GROUPS + g : g * N + n);
    if (act_order && place < K) assert_int_equal(host.g_idx[e * K + k], g);
    assert_int_equal(packed_nibble(packed, n, place),
                     place < K ? stored_weight(format, e, n, k) : zero);
    assert_int_equal(word_at(entries, 4L * ((n / 16 * GROUPS + g) * 16 + n % 16), 4),
                     word_at(host.scale, 2 * scale, 2) | (uint32_t)zero << 16);
  }
}

TEST(reads_each_librarys_int4) {
  for (ts_checkpoint_format f = TS_CHECKPOINT_ROWS; f <= TS_CHECKPOINT_COMPRESSED; ++f)
    for (int act_order = 0; act_order <= 1; ++act_order) {
      const size_t size = load(int4_of(f, act_order));
      assert_int_equal(size, PADDED_N * (PADDED_K / 2 + 4 * GROUPS) + act_order * 4 * PADDED_K);
      for (int i = 0; i < COUNT * N; ++i)
        assert_int4_row(f, act_order, host.packed + i / N * size, i / N, i % N);
      assert_int_equal(host.packed[COUNT * size], 0xcd);
    }
}

// ---- Floats

static loading nvfp4_of(ts_checkpoint_format format) {
  return (loading){{0, N, K, TS_BF16, TS_WEIGHTS_NVFP4, .gated = 1, .order = nibbles},
                   {.format = format, .count = COUNT},
                   .apart = true};
}

TEST(keeps_nvfp4s_scales_in_pairs_and_each_sides_factor_last) {
  enum { STORED_GROUPS = 5 };
  for (int divides = 0; divides <= 1; ++divides) {
    const size_t size = load(nvfp4_of(divides ? TS_CHECKPOINT_COMPRESSED : TS_CHECKPOINT_ROWS));
    const uint8_t *second = host.packed + size,
                  *of_up = second + PADDED_N * (PADDED_K + 2L * GROUPS);
    for (int n = 0; n < N; ++n)
      for (int g = 0; g < 2 * GROUPS; ++g)
        assert_int_equal(of_up[((n / 16 * GROUPS + g / 2) * 16 + n % 16) * 2 + g % 2],
                         g < STORED_GROUPS ? word_at(host.scale[1], (N + n) * STORED_GROUPS + g, 1)
                                           : 0);
    const float factors[4] = {divides ? 4 : 0.25F, divides ? 0.2F : 5};
    assert_memory_equal(second + size - sizeof factors, factors, sizeof factors);
  }
}

static loading fp8_of(ts_scale scale, int64_t block_rows, int64_t block_columns) {
  return (loading){.packing = {0, 130, 130, TS_E4M3FNUZ, .order = shuffle},
                   {.weight_type = TS_E4M3, block_rows, block_columns, scale}};
}

TEST(keeps_the_values_of_ocps_fp8_in_fnuz) {
  for (ts_type ocp = TS_E4M3; ocp <= TS_E5M2; ++ocp) {
    loading l = fp8_of(TS_SCALE_TENSOR, 0, 0);
    l.checkpoint.weight_type = ocp, l.packing.dtype = ocp == TS_E4M3 ? TS_E4M3FNUZ : TS_E5M2FNUZ;
    load(l);
    assert_true(host.scales[0] == 2 * host.scale[0][0]);
    for (int n = 0; n < 130; ++n)
      for (int k = 0; k < 130; ++k) {
        const int at = n / 16 * 16 * 160 + k / 16 * 256 + n % 16 * 16 + k % 16;
        const double was = load_element(ocp, host.weight, n * 130 + k);
        const double is = 2 * load_element(l.packing.dtype, host.packed, at);
        assert_true(isfinite(was) ? is == was : isnan(is));
      }
  }
}

TEST(spreads_scales_over_the_calls) {
  loading l = fp8_of(TS_SCALE_BLOCK, 128, 0);
  l.checkpoint.scale_type = TS_E8M0;
  load(l);
  for (int i = 0; i < 4; ++i)
    assert_true(host.scales[i] == ldexpf(2, (int)word_at(host.scale, i / 2, 1) - 127));
  l = fp8_of(TS_SCALE_ROW, 1, 0);
  l.packing.gated = l.checkpoint.interleaved = 1, l.checkpoint.scale_type = TS_BF16;
  load(l);
  for (int i = 0; i < 260; ++i)
    assert_true(host.scales[i] == 2 * load_element(TS_BF16, host.scale, i % 130 * 2 + i / 130));
}

static loading mx_of(ts_weights weights, const char *order) {
  return (loading){.packing = {0, 40, 288, TS_BF16, weights, .gated = 1, .order = {order, 1}}};
}

// Where a band of one side lies among the weights, and among the scales.
static void assert_mx_band(bool paired, int bytes, int side, int band) {
  const int row_bytes = 9 * bytes, place = paired ? 2 * band + side : 3 * side + band;
  const int among_scales = paired ? place : 4 * side + band;
  const uint8_t *scales = host.packed + 6L * 16 * row_bytes;
  for (int n = 0; n < 16 && 16 * band + n < 40; ++n) {
    const int row = 40 * side + 16 * band + n;
    for (int b = 0; b < row_bytes; ++b)
      assert_int_equal(host.packed[place * 16 * row_bytes + b / 16 * 256 + n * 16 + b % 16],
                       word_at(host.weight, row * row_bytes + b, 1));
    for (int g = 0; g < 16; ++g)
      assert_int_equal(scales[among_scales / 2 * 512 + g / 8 * 256 + g % 4 * 64 + n * 4 +
                              g / 4 % 2 * 2 + among_scales % 2],
                       g < 9 ? word_at(host.scale, row * 9 + g, 1) : 127);
  }
}

TEST(writes_the_mx_orders_by_the_formula) {
  for (int paired = 0; paired <= 1; ++paired)
    for (int bytes = 16; bytes <= 32; bytes += 16) {
      const size_t size = load(mx_of(bytes == 16 ? TS_WEIGHTS_MXFP4 : TS_WEIGHTS_MXFP8,
                                     paired ? "mx16x32_paired" : "mx16x32"));
      assert_int_equal(size, 6 * 16 * 9 * bytes + (paired ? 3 : 4) * 512);
      for (int i = 0; i < 6; ++i)
        assert_mx_band(paired, bytes, i / 3, i % 3);
    }
}

// ---- Errors

// The arguments after the message change a valid call.
#define REFUSED(valid, message, ...)                                                               \
  do {                                                                                             \
    loading l = valid;                                                                             \
    fill(&host, 0);                                                                                \
    point_into(&l, &host);                                                                         \
    ts_checkpoint *c = &l.checkpoint;                                                              \
    struct {                                                                                       \
      void *packed;                                                                                \
      size_t size;                                                                                 \
      float *scales;                                                                               \
    } to = {host.packed, ROOM, c->scale ? host.scales : NULL};                                     \
    __VA_ARGS__;                                                                                   \
    assert_int_equal(ts_load_weights(&l.packing, c, to.packed, to.size, to.scales),                \
                     TS_INVALID_ARGUMENT);                                                         \
    assert_contains(ts_last_error(), message);                                                     \
  } while (0)

TEST(names_what_is_wrong_with_int4) {
  const loading gptq = int4_of(TS_CHECKPOINT_GPTQ, true);
  REFUSED(gptq, "sizeof(ts_checkpoint)", c->size = 0);
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  REFUSED(gptq, "format (6) is not", c->format = (ts_checkpoint_format)6);
  REFUSED(gptq, "count is negative", c->count = -1);
  REFUSED(gptq, "overflow", c->count = INT64_C(1) << 47);
  REFUSED(gptq, "take 4608 bytes", to.size = 4607);
  REFUSED(gptq, "packed weights are null", to.packed = NULL);
  REFUSED(gptq, "in place", to.packed = host.weight);
  REFUSED(gptq, "matrix.weight is null", c->matrix.weight = NULL);
  REFUSED(gptq, "matrix.scale is null", c->matrix.scale = NULL);
  REFUSED(gptq, "zero_point is given", l.packing.zeros = 0);
  REFUSED(gptq, "g_idx is null", c->matrix.g_idx = NULL);
  REFUSED(gptq, "only nvfp4 has one", c->matrix.global_scale = host.scales);
  REFUSED(gptq, "g_idx[8] is 3, which is no group", host.g_idx[K + 8] = 3);
  REFUSED(gptq, "one too many", host.g_idx[0] = 2);
  REFUSED(gptq, "need a gated packing", c->interleaved = 1);
  REFUSED(gptq, "up.weight is null", l.packing.gated = 1, c->up.scale = host.scale);
  REFUSED(gptq, "different g_idx", l.packing.gated = 1, c->count = 1, c->up = c->matrix,
          c->up.g_idx += K);
  REFUSED(gptq, "scale_type must be f32, bf16", c->scale_type = TS_I8);
  REFUSED(gptq, "cannot be packed as int4", c->weight_type = TS_I8);
  REFUSED(gptq, "only with fp8 and i8", c->scale = TS_SCALE_ROW);
  REFUSED(gptq, "need a scale", to.scales = host.scales);
}

TEST(names_what_is_wrong_with_floats) {
  const loading nvfp4 = nvfp4_of(TS_CHECKPOINT_ROWS), fp8 = fp8_of(TS_SCALE_BLOCK, 128, 128);
  REFUSED(nvfp4, "hold int4, not weights=nvfp4", c->format = TS_CHECKPOINT_AWQ);
  REFUSED(nvfp4, "up.global_scale is null", c->up.global_scale = NULL);
  REFUSED(nvfp4, "rows are interleaved", c->interleaved = 1);
  REFUSED(nvfp4, "scale_type must be e4m3", c->scale_type = TS_F32);
  REFUSED(fp8, "place for the scales is null", to.scales = NULL);
  REFUSED(fp8, "scale=row cannot hold", c->scale = TS_SCALE_ROW);
  REFUSED(fp8, "for 64 x 128 weights", c->block_rows = 64);
  REFUSED(fp8, "of this gate and up", l.packing.gated = 1);
  REFUSED(fp8, "must name its fp8", l.packing.dtype = TS_FP8);
  REFUSED(fp8, "e5m2 cannot be packed as e4m3fnuz", c->weight_type = TS_E5M2);
  REFUSED(fp8, "FNUZ only with scales", c->scale = TS_SCALE_NONE);
}

// ---- With a context

static ts_type dtype_on(const ts_set *set, const char *arch, ts_type activations) {
  ts_context *context;
  ts_type dtype = TS_I32;
  const ts_options options = {sizeof options, .select_for_arch = arch};
  assert_int_equal(ts_open(set, &options, &context), TS_OK);
  assert_int_equal(ts_dtype_for(context, TS_E8M0, &dtype), TS_INVALID_ARGUMENT);
  assert_int_equal(ts_dtype_for(context, activations, &dtype), TS_OK);
  ts_close(context);
  return dtype;
}

TEST(says_which_activations_an_architecture_has) {
  put_file("c.lua", "flatmm { arch = each { 'gfx90a', 'gfx942', 'gfx950' }, general = true }");
  assert_runs("tilesmith generate c.lua -o set");
  failure why;
  kernel_set *files = kernel_set_open("set", &why);
  assert_non_null(files);
  static const char *const archs[] = {"gfx90a", "gfx942", "gfx950"};
  static const ts_type types[][4] = {{TS_I8, TS_I8, TS_I8, TS_I8},
                                     {TS_FP8, TS_TYPE_DEFAULT, TS_E4M3FNUZ, TS_E4M3},
                                     {TS_E5M2, TS_TYPE_DEFAULT, TS_E5M2FNUZ, TS_E5M2},
                                     {TS_E4M3FNUZ, TS_TYPE_DEFAULT, TS_E4M3FNUZ, TS_E4M3},
                                     {TS_MXFP4, TS_TYPE_DEFAULT, TS_TYPE_DEFAULT, TS_MXFP4}};
  for (size_t i = 0; i < 3 * sizeof types / sizeof *types; ++i)
    assert_int_equal(dtype_on(kernel_set_registry(files), archs[i % 3], types[i / 3][0]),
                     types[i / 3][1 + i % 3]);
  kernel_set_close(files);
}

// The device's packed weights begin with other bytes than the host's, so that both must write them
// all.
static void assert_same_on_device(ts_context *context, memory *there, loading l) {
  static memory back;
  const size_t size = load(l) * (l.checkpoint.count ? l.checkpoint.count : 1);
  fill(&back, 0x11);
  memset(back.packed + size, 0xcd, ROOM - size);
  memset(back.scales, 0xcd, sizeof back.scales);
  point_into(&l, there);
  if (ts_copy_to_device(context, there, &back, sizeof back) ||
      ts_load_weights_on_device(context, &l.packing, &l.checkpoint, there->packed, size,
                                l.checkpoint.scale ? there->scales : NULL, NULL) ||
      ts_synchronize(context, NULL) || ts_copy_to_host(context, &back, there, sizeof back))
    fail_msg("%s", ts_last_error());
  assert_memory_equal(&back, &host, sizeof host);
}

static void assert_all_same_on_device(ts_context *context) {
  void *there;
  assert_int_equal(ts_malloc(context, sizeof(memory), &there), TS_OK);
  for (ts_checkpoint_format f = TS_CHECKPOINT_ROWS; f <= TS_CHECKPOINT_COMPRESSED; ++f) {
    loading l = int4_of(f, f % 2);
    l.packing.gated = 1, l.apart = f % 3 == 1, l.checkpoint.interleaved = f % 3 == 2;
    l.packing.dtype = f < TS_CHECKPOINT_AWQ ? TS_F16 : TS_BF16;
    l.checkpoint.scale_type = (ts_type[]){TS_F32, TS_BF16, TS_F16}[f % 3];
    assert_same_on_device(context, there, l);
  }
  loading gated_rows = fp8_of(TS_SCALE_ROW, 0, 0), gated_blocks = fp8_of(TS_SCALE_BLOCK, 128, 128);
  gated_rows.packing.gated = gated_blocks.packing.gated = 1;
  gated_rows.apart = gated_blocks.apart = true;
  gated_blocks.checkpoint.scale_type = TS_E8M0;
  const loading others[] = {nvfp4_of(TS_CHECKPOINT_COMPRESSED),
                            fp8_of(TS_SCALE_TENSOR, 0, 0),
                            gated_rows,
                            gated_blocks,
                            mx_of(TS_WEIGHTS_MXFP4, "mx16x32"),
                            mx_of(TS_WEIGHTS_MXFP4, "nibbles16x32"),
                            mx_of(TS_WEIGHTS_MXFP8, "mx16x32_paired"),
                            {.packing = {0, 3, 7, TS_BF16, .order = shuffle}, {.count = 40}}};
  for (size_t i = 0; i < sizeof others / sizeof *others; ++i)
    assert_same_on_device(context, there, others[i]);
  assert_int_equal(ts_free(context, there), TS_OK);
}

// With one CU, a block takes several bands.
TEST(the_device_packs_the_hosts_bytes) {
  skip_when_sanitized();
  assert_runs("printf %%s \"$(dirname \"$TILESMITH\")/libtilesmith-sim.so\"");
  char simulator[4096];
  (void)snprintf(simulator, sizeof simulator, "%s", shell_output());
  put_file("c.lua", "flatmm { arch = each { 'gfx942', 'gfx1100' }, general = true }");
  assert_runs("tilesmith build c.lua -o set");
  failure why;
  kernel_set *files = kernel_set_open("set", &why);
  assert_non_null(files);
  const ts_set *set = kernel_set_registry(files);
  for (size_t i = 0; i < set->instance_count; ++i) {
    const device_options options = {
        set, files, set->instances[i].arch, simulator, .compute_units = 1, .simulate = true};
    device *dev = device_open(&options, &why);
    if (!dev || !device_load_instance(dev, set->instances[i].name, &why)) {
      fail_msg("%s", why.message);
      return;
    }
    assert_all_same_on_device(dev->context);
    device_close(dev);
  }
  kernel_set_close(files);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_each_librarys_int4),
      cmocka_unit_test(keeps_nvfp4s_scales_in_pairs_and_each_sides_factor_last),
      cmocka_unit_test(keeps_the_values_of_ocps_fp8_in_fnuz),
      cmocka_unit_test(spreads_scales_over_the_calls),
      cmocka_unit_test(writes_the_mx_orders_by_the_formula),
      cmocka_unit_test(names_what_is_wrong_with_int4),
      cmocka_unit_test(names_what_is_wrong_with_floats),
      in_scratch(says_which_activations_an_architecture_has),
      in_scratch(the_device_packs_the_hosts_bytes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
