// MFMA: D = A x B + C on one T x T tile, T being 16 or 32.
//
// The wave is 64 / T groups of T lanes. Lane i of group g holds row i of A, column i of B and
// column i of D. Of A and B it holds the g-th run of K; of D, in register r, row
// (r / 4 * groups + g) * 4 + r % 4. EXEC is ignored.
#include <float.h>
#include <math.h>

#include "tools/sim/isa/bits.h"
#include "tools/sim/isa/opcodes.h"
#include "tools/sim/state/wave.h"

typedef enum element {
  F32,
  F16,
  BF16,
  I8,
  FP8,
  BF8,
  CHOSEN // by cbsz for A and by blgp for B
} element;

enum { MAX_ELEMENTS = 2048, MAX_RESULTS = 16, SCALE_BLOCK = 32 };
enum { D, A, B, C, SCALE_A, SCALE_B };

// An opcode's `flags`. A sparse one adds to D, and has A's indices in place of C.
enum { DENSE, SPARSE };
enum { INDICES = C };

typedef struct matrix_shape {
  int tile, depth;
} matrix_shape;

#define VARIANT(tile, depth, a, b) ((tile) << 24 | (depth) << 16 | (a) << 8 | (b))

static matrix_shape shape_of(const opcode *op) {
  return (matrix_shape){(int)(op->variant >> 24), (int)(op->variant >> 16 & 0xff)};
}

static element element_of(const opcode *op, int which) {
  return (element)(op->variant >> (which == A ? 8 : 0) & 0xff);
}

static small_format format_of(const instruction *in, int which, bool fnuz) {
  element type = element_of(in->opcode, which);
  if (type == CHOSEN) return (small_format)in->value[which == A ? WITH_CBSZ : WITH_BLGP];
  return type == FP8 ? fp8_format(fnuz) : bf8_format(fnuz);
}

#define EACH_LANE for (int lane = 0; lane < LANES; lane++)

// Element `index` of every lane.
INLINE void unpack(const wave *w, const instruction *in, int which, int index, float *restrict to) {
  const sim_target *target = w->group->launch->object->target;
  const uint32_t (*from)[LANES] = &w->v[in->operands[which].first];
  element type = element_of(in->opcode, which);
  if (type == F32) { // the only inputs that follow the kernel's denormal mode
    bool flushes = flushes_f32_denormals(w);
    EACH_LANE to[lane] =
        float_of_bits(flushes ? flushed_bits(from[index][lane]) : from[index][lane]);
  } else if (type == F16 || type == BF16) {
    const uint32_t *words = from[index / 2];
    int shift = index % 2 * 16;
    float tiny = type == F16 ? 0x1p-14f : FLT_MIN;
    if (type == F16)
      EACH_LANE to[lane] = float_of_half(words[lane] >> shift);
    else
      EACH_LANE to[lane] = float_of_bf16(words[lane] >> shift);
    if (target->flushes_matrix_denormals)
      EACH_LANE to[lane] =
          float_of_bits(bits_of_float(to[lane]) & -(uint32_t)!(fabsf(to[lane]) < tiny));
  } else if (type == I8) {
    const uint32_t *words = from[index / 4];
    int shift = 24 - index % 4 * 8;
    EACH_LANE to[lane] = (float)((int32_t)(words[lane] << shift) >> 24);
  } else {
    small_format format = format_of(in, which, target->fnuz);
    const float *values = small_format_values(format);
    int bits = small_format_bits(format), at = index * bits;
    const uint32_t *low = from[at / 32], *high = from[(at + bits - 1) / 32];
    EACH_LANE to[lane] =
        values[(low[lane] | (uint64_t)high[lane] << 32) >> at % 32 & low_bits(bits)];
  }
}

// Leaves element k of row (or column) i at to[k * T + i].
INLINE void load_operand(const wave *w, const instruction *in, int which, int tile, float *to) {
  int groups = LANES / tile, per_lane = shape_of(in->opcode).depth / groups, run = per_lane;
  // With 32 bytes a lane, the second 16 come from the second half of K.
  if (in->opcode->flags == SPARSE ||
      (element_of(in->opcode, which) == CHOSEN && format_of(in, which, false) <= FORMAT_E5M2))
    run = 16;
  for (int start = 0; start < per_lane; start += run) {
    for (int i = 0; i < run; i++) {
      _Alignas(32) float values[LANES];
      unpack(w, in, which, start + i, values);
      for (int group = 0; group < groups; group++)
        memcpy(&to[(start * groups + group * run + i) * tile], &values[group * tile],
               sizeof(float) * (size_t)tile);
    }
  }
}

// A lane holds two of each four elements of its run of K, and two bits for each that say which.
INLINE void load_sparse_operand(const wave *w, const instruction *in, int tile, float *to) {
  int depth = shape_of(in->opcode).depth, run = depth / (LANES / tile);
  const uint32_t *indices = w->v[in->operands[INDICES].first];
  memset(to, 0, sizeof(float) * (size_t)(tile * depth));
  for (int i = 0; i < run / 2; i++) {
    _Alignas(32) float values[LANES];
    unpack(w, in, A, i, values);
    EACH_LANE {
      int k = lane / tile * run + i / 2 * 4 + (int)(indices[lane] >> 2 * i & 3);
      to[k * tile + lane % tile] += values[lane];
    }
  }
}

INLINE int row_of(int tile, int result, int group) {
  return (result / 4 * (LANES / tile) + group) * 4 + result % 4;
}

// Four rows by 16 columns at a time, which stay in the host's registers.
INLINE void sum_products(float (*restrict sums)[LANES], const float *a, const float *b, int tile,
                         int depth) {
  enum { ROWS = 4, COLUMNS = 16 };
  for (int first = 0; first < tile * tile / LANES; first += ROWS) {
    for (int lane = 0; lane < LANES; lane += COLUMNS) {
      const float *rows = a + row_of(tile, first, lane / tile), *columns = b + lane % tile;
      float block[ROWS][COLUMNS];
#define EACH_SUM                                                                                   \
  _Pragma("GCC unroll 4") for (int i = 0; i < ROWS; i++)                                           \
      _Pragma("GCC unroll 16") for (int j = 0; j < COLUMNS; j++)
      EACH_SUM block[i][j] = 0;
      for (int k = 0; k < depth; k++, rows += tile, columns += tile)
        EACH_SUM block[i][j] = fmaf(rows[i], columns[j], block[i][j]);
      EACH_SUM sums[first + i][lane + j] = block[i][j];
    }
  }
}

// Lane i of group g holds the E8M0 scale of block g of row i, in the byte that op_sel_hi:op_sel
// names.
static double scale_of(const wave *w, const instruction *in, int which, int lane) {
  int bit = which - SCALE_A;
  int byte = (in->value[WITH_OP_SEL] >> bit & 1) + 2 * (in->value[WITH_OP_SEL_HI] >> bit & 1);
  int code = (int)(read_lane(w, &in->operands[which], lane) >> 8 * byte & 0xff);
  return code == 0xff ? NAN : ldexp(1, code - 127);
}

VECTORIZED static void sum_scaled_products(const wave *w, const instruction *in,
                                           float (*sums)[LANES], const float *a, const float *b) {
  int tile = shape_of(in->opcode).tile;
  double scales_a[LANES], scales_b[LANES];
  EACH_LANE {
    scales_a[lane] = scale_of(w, in, SCALE_A, lane);
    scales_b[lane] = scale_of(w, in, SCALE_B, lane);
  }
  memset(sums, 0, MAX_RESULTS * sizeof *sums);
  for (int first = 0; first < LANES; first += tile) {
    float block[MAX_RESULTS][LANES];
    sum_products(block, &a[first * SCALE_BLOCK], &b[first * SCALE_BLOCK], tile, SCALE_BLOCK);
    for (int r = 0; r < tile * tile / LANES; r++)
      EACH_LANE sums[r][lane] =
          (float)(sums[r][lane] + block[r][lane] * scales_a[first + row_of(tile, r, lane / tile)] *
                                      scales_b[first + lane % tile]);
  }
}

INLINE void multiply(wave *w, const instruction *in, int tile) {
  _Alignas(32) float a[MAX_ELEMENTS], b[MAX_ELEMENTS], sums[MAX_RESULTS][LANES];
  _Alignas(32) uint32_t constant[LANES];
  bool is_sparse = in->opcode->flags == SPARSE;
  if (is_sparse)
    load_sparse_operand(w, in, tile, a);
  else
    load_operand(w, in, A, tile, a);
  load_operand(w, in, B, tile, b);
  if (in->operand_count > SCALE_A)
    sum_scaled_products(w, in, sums, a, b);
  else
    sum_products(sums, a, b, tile, shape_of(in->opcode).depth);

  const operand *addend = &in->operands[is_sparse ? D : C];
  int results = tile * tile / LANES;
  if (addend->kind != OPERAND_VECTOR) EACH_LANE constant[lane] = (uint32_t)read_scalar(w, addend);
  for (int r = 0; r < results; r++) {
    const uint32_t *c = addend->kind == OPERAND_VECTOR ? w->v[addend->first + r] : constant;
    // Sums of up to 64 products of bytes are exact in f32.
    if (element_of(in->opcode, A) == I8)
      EACH_LANE sums[r][lane] = float_of_bits(c[lane] + (uint32_t)(int32_t)sums[r][lane]);
    else
      EACH_LANE sums[r][lane] += float_of_bits(c[lane]);
  }
  memcpy(&w->v[in->operands[D].first], sums, sizeof *sums * (size_t)results);
  w->group->statistics.matrix_instructions++;
}

VECTORIZED static void multiply_16(wave *w, const instruction *in) {
  multiply(w, in, 16);
}
VECTORIZED static void multiply_32(wave *w, const instruction *in) {
  multiply(w, in, 32);
}

static bool prepare(instruction *in) {
  return in->operands[A].kind == OPERAND_VECTOR && in->operands[B].kind == OPERAND_VECTOR &&
         in->value[WITH_CBSZ] <= FORMAT_E2M1 && in->value[WITH_BLGP] <= FORMAT_E2M1;
}

#define ROW(name, tile, depth, a, b, modifiers)                                                    \
  {name, multiply_##tile, prepare, modifiers, .variant = VARIANT(tile, depth, a, b)}
// The 16x16 instruction of a depth, and the 32x32 one of half that depth.
#define BOTH(prefix, depth, half, suffix, a, b, modifiers)                                         \
  ROW(prefix "_16x16x" #depth suffix, 16, depth, a, b, modifiers),                                 \
      ROW(prefix "_32x32x" #half suffix, 32, half, a, b, modifiers)
#define SPARSE_ROW(suffix, a, b)                                                                   \
  {"v_smfmac_f32_16x16x128" suffix, multiply_16, prepare, .flags = SPARSE,                         \
   .variant = VARIANT(16, 128, a, b)}
#define FORMATS (ACCEPT(CBSZ) | ACCEPT(BLGP))

static const opcode rows[] = {
    // gfx90a's spellings
    BOTH("v_mfma_f32", 4, 2, "f32", F32, F32, 0),
    BOTH("v_mfma_f32", 16, 8, "f16", F16, F16, 0),
    BOTH("v_mfma_f32", 8, 4, "bf16", BF16, BF16, 0),
    BOTH("v_mfma_f32", 16, 8, "bf16_1k", BF16, BF16, 0),
    BOTH("v_mfma_i32", 16, 8, "i8", I8, I8, 0),
    // gfx942
    BOTH("v_mfma_f32", 4, 2, "_f32", F32, F32, 0),
    BOTH("v_mfma_f32", 16, 8, "_f16", F16, F16, 0),
    BOTH("v_mfma_f32", 16, 8, "_bf16", BF16, BF16, 0),
    BOTH("v_mfma_i32", 32, 16, "_i8", I8, I8, 0),
    BOTH("v_mfma_f32", 32, 16, "_fp8_fp8", FP8, FP8, 0),
    BOTH("v_mfma_f32", 32, 16, "_fp8_bf8", FP8, BF8, 0),
    BOTH("v_mfma_f32", 32, 16, "_bf8_fp8", BF8, FP8, 0),
    BOTH("v_mfma_f32", 32, 16, "_bf8_bf8", BF8, BF8, 0),
    // gfx950
    BOTH("v_mfma_f32", 32, 16, "_f16", F16, F16, 0),
    BOTH("v_mfma_f32", 32, 16, "_bf16", BF16, BF16, 0),
    BOTH("v_mfma_i32", 64, 32, "_i8", I8, I8, 0),
    BOTH("v_mfma_f32", 128, 64, "_f8f6f4", CHOSEN, CHOSEN, FORMATS),
    BOTH("v_mfma_scale_f32", 128, 64, "_f8f6f4", CHOSEN, CHOSEN,
         FORMATS | ACCEPT(OP_SEL) | ACCEPT(OP_SEL_HI)),
    SPARSE_ROW("_fp8_fp8", FP8, FP8),
    SPARSE_ROW("_fp8_bf8", FP8, BF8),
    SPARSE_ROW("_bf8_fp8", BF8, FP8),
    SPARSE_ROW("_bf8_bf8", BF8, BF8),
};
OPCODE_TABLE(matrix_opcodes, rows);
