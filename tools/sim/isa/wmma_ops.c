// WMMA: D = A x B + C on one 16 x 16 tile, in a wave of 32.
//
// Lane i of either half of the wave holds row i of A, column i of B and column i of D.
//   RDNA3: each half has all of K. Result r of half h is row 2r + h, and has a register to itself.
//   RDNA4: the halves take turns at 64 bits of K. Result r of half h is row 8h + r, and 16-bit
//          results are packed.
#include <math.h>

#include "tools/sim/isa/bits.h"
#include "tools/sim/isa/opcodes.h"
#include "tools/sim/isa/rdna3_dot.h"
#include "tools/sim/state/wave.h"

typedef enum element { F32, I32, F16, BF16, IU8, IU4, FP8, BF8 } element;

enum { TILE = 16, MAX_DEPTH = 32, RESULTS = TILE * TILE / NARROW_LANES };
enum { D, A, B, C };

#define VARIANT(depth, d, a, b) ((depth) << 24 | (b) << 8 * B | (a) << 8 * A | (d) << 8 * D)
#define EACH_LANE for (int lane = 0; lane < NARROW_LANES; lane++)

INLINE int depth_of(const instruction *in) {
  return (int)(in->opcode->variant >> 24);
}

INLINE element element_of(const instruction *in, int which) {
  return (element)(in->opcode->variant >> 8 * which & 0xff);
}

INLINE int bits_of(element type) {
  return type <= I32 ? 32 : type <= BF16 ? 16 : type == IU4 ? 4 : 8;
}

INLINE bool flag_of(const instruction *in, modifier list, int which) {
  return in->value[list] >> (which - A) & 1;
}

static void require_repeated(const wave *w, const instruction *in, int which) {
  const operand *input = &in->operands[which];
  for (int number = input->first; number < input->first + input->count; number++) {
    const uint32_t *low = w->v[number], *high = low + TILE;
    if (!memcmp(low, high, TILE * sizeof *low)) continue;
    int lane = 0;
    while (low[lane] == high[lane])
      lane++;
    wave_fault(w, TILE + lane, SIM_LAUNCH_FAILURE,
               "matrix operand not repeated: v%d of %c is 0x%08x here but 0x%08x in lane %d",
               number, which == A ? 'A' : 'B', high[lane], low[lane], lane);
  }
}

// Element `index` of every lane. For integers, neg_lo says that they are signed.
INLINE void unpack(const wave *w, const instruction *in, int which, int index, float *restrict to) {
  element type = element_of(in, which);
  int bits = bits_of(type), shift = index * bits % 32;
  const uint32_t *words = w->v[in->operands[which].first + index * bits / 32];
  uint32_t sign = flag_of(in, shift ? WITH_NEG_HI : WITH_NEG_LO, which) ? 0x8000 : 0;
  if (type == F16) {
    EACH_LANE to[lane] = float_of_half(words[lane] >> shift ^ sign);
  } else if (type == BF16) {
    EACH_LANE to[lane] = float_of_bf16(words[lane] >> shift ^ sign);
  } else if (type == IU8 || type == IU4) {
    int32_t kept = flag_of(in, WITH_NEG_LO, which) ? -1 : (1 << bits) - 1;
    EACH_LANE to[lane] =
        (float)((int32_t)(words[lane] << (32 - bits - shift)) >> (32 - bits) & kept);
  } else {
    const float *values = small_format_values(type == FP8 ? FORMAT_E4M3 : FORMAT_E5M2);
    EACH_LANE to[lane] = values[words[lane] >> shift & 0xff];
  }
}

// Leaves element k of row (or column) i at to[k][i].
INLINE void load_operand(const wave *w, const instruction *in, int which, float (*to)[TILE]) {
  bool repeated = in->family->repeats_matrix_inputs;
  int per_lane = repeated ? depth_of(in) : depth_of(in) / 2;
  int run = repeated ? per_lane : LESSER(per_lane, 64 / bits_of(element_of(in, which)));
  if (repeated) require_repeated(w, in, which);
  for (int start = 0; start < per_lane; start += run) {
    for (int i = 0; i < run; i++) {
      _Alignas(32) float values[NARROW_LANES];
      unpack(w, in, which, start + i, values);
      memcpy(to[2 * start + i], values, sizeof *to);
      if (!repeated) memcpy(to[2 * start + run + i], values + TILE, sizeof *to);
    }
  }
}

// Four rows at a time, which stay in the host's registers.
INLINE void sum_products(const instruction *in, float (*a)[TILE], float (*b)[TILE],
                         float (*restrict sums)[NARROW_LANES]) {
  enum { ROWS = 4 };
  bool alternate = in->family->repeats_matrix_inputs;
  for (int first = 0; first < TILE; first += ROWS) {
    float block[ROWS][TILE];
#define EACH_SUM                                                                                   \
  _Pragma("GCC unroll 4") for (int i = 0; i < ROWS; i++)                                           \
      _Pragma("GCC unroll 16") for (int j = 0; j < TILE; j++)
    EACH_SUM block[i][j] = 0;
    for (int k = 0; k < depth_of(in); k++)
      EACH_SUM block[i][j] = fmaf(a[k][first + i], b[k][j], block[i][j]);
    float *rows[ROWS];
    for (int i = 0, row = first; i < ROWS; i++, row++)
      rows[i] =
          alternate ? &sums[row / 2][row % 2 * TILE] : &sums[row % RESULTS][row / RESULTS * TILE];
    EACH_SUM rows[i][j] = block[i][j];
  }
}

// Where a lane's result r lies among the registers of C and of D.
typedef struct place {
  int word, shift;
} place;

INLINE place place_of(const instruction *in, int r) {
  if (in->operands[D].count < RESULTS) return (place){r / 2, r % 2 * 16};
  return (place){r, 16 * flag_of(in, WITH_OP_SEL, C)};
}

// Turns result r's sums of products into D's bits. For C, neg_hi takes the absolute value.
INLINE void add_c(const wave *w, const instruction *in, int r, const float *sums,
                  uint32_t *restrict to) {
  element type = element_of(in, D);
  const operand *addend = &in->operands[C];
  place at = place_of(in, r);
  _Alignas(32) uint32_t c[NARROW_LANES];
  if (addend->kind == OPERAND_VECTOR)
    EACH_LANE c[lane] = w->v[addend->first + at.word][lane] >> at.shift;
  else
    EACH_LANE c[lane] = (uint32_t)addend->bits;
  if (type == I32) { // sums of up to 32 products of bytes are exact in f32
    if (has_modifier(in, WITH_CLAMP))
      EACH_LANE to[lane] =
          (uint32_t)GREATER(LESSER((int32_t)c[lane] + (int64_t)sums[lane], INT32_MAX), INT32_MIN);
    else
      EACH_LANE to[lane] = c[lane] + (uint32_t)(int32_t)sums[lane];
    return;
  }
  if (type != F32 && addend->kind != OPERAND_FLOAT) // an inline float has been read as f32
    EACH_LANE c[lane] = type == F16 ? bits_of_float(float_of_half(c[lane])) : c[lane] << 16;
  uint32_t keep = flag_of(in, WITH_NEG_HI, C) ? INT32_MAX : UINT32_MAX;
  uint32_t flip = (uint32_t)flag_of(in, WITH_NEG_LO, C) << 31;
  EACH_LANE to[lane] = bits_of_float(sums[lane] + float_of_bits((c[lane] & keep) ^ flip));
  if (type == F16) EACH_LANE to[lane] = half_of_double(float_of_bits(to[lane]));
  if (type == BF16) EACH_LANE to[lane] = bf16_of_float(float_of_bits(to[lane]));
}

// Turns result r, which holds C, into D as RDNA3's hardware would.
static void add_products_inexactly(float (*a)[TILE], float (*b)[TILE], bool bf16, int r,
                                   uint32_t *result) {
  EACH_LANE {
    const int row = 2 * r + lane / TILE, column = lane % TILE;
    float sum = float_of_bits(result[lane]);
    for (int k = 0; k < TILE; k += 2)
      sum = rdna3_dot2((float[]){a[k][row], a[k + 1][row]},
                       (float[]){b[k][column], b[k + 1][column]}, sum, bf16);
    result[lane] = bits_of_float(sum);
  }
}

VECTORIZED static void multiply(wave *w, const instruction *in) {
  if (!active_lanes(w)) return; // compilers let a wave run through short branches that it skips
  wave_require_all_lanes(w, "a WMMA");
  _Alignas(32) float a[MAX_DEPTH][TILE], b[MAX_DEPTH][TILE], sums[RESULTS][NARROW_LANES];
  _Alignas(32) uint32_t results[RESULTS][NARROW_LANES];
  load_operand(w, in, A, a);
  load_operand(w, in, B, b);
  const bool inexact = w->group->launch->options.inexact_wmma &&
                       in->family->repeats_matrix_inputs && element_of(in, D) == F32;
  if (inexact)
    memset(sums, 0, sizeof sums);
  else
    sum_products(in, a, b, sums);
  for (int r = 0; r < RESULTS; r++) {
    add_c(w, in, r, sums[r], results[r]);
    if (inexact) add_products_inexactly(a, b, element_of(in, A) == BF16, r, results[r]);
  }
  for (int r = 0; r < RESULTS; r++) {
    place at = place_of(in, r);
    uint32_t *to = w->v[in->operands[D].first + at.word];
    uint32_t kept = ~((uint32_t)low_bits(bits_of(element_of(in, D))) << at.shift);
    EACH_LANE to[lane] = (to[lane] & kept) | results[r][lane] << at.shift;
  }
  w->group->statistics.matrix_instructions++;
}

static bool prepare(instruction *in) {
  return in->operands[A].kind == OPERAND_VECTOR && in->operands[B].kind == OPERAND_VECTOR &&
         in->operands[C].kind != OPERAND_SCALAR && !(in->value[WITH_OP_SEL] & 3);
}

#define ROW(name, depth, d, a, b, modifiers)                                                       \
  {"v_wmma_" name, multiply, prepare, modifiers, .variant = VARIANT(depth, d, a, b)}
#define SIGNS (ACCEPT(NEG_LO) | ACCEPT(NEG_HI))

static const opcode rows[] = {
    ROW("f32_16x16x16_f16", 16, F32, F16, F16, SIGNS),
    ROW("f32_16x16x16_bf16", 16, F32, BF16, BF16, SIGNS),
    ROW("f16_16x16x16_f16", 16, F16, F16, F16, SIGNS | ACCEPT(OP_SEL)),
    ROW("bf16_16x16x16_bf16", 16, BF16, BF16, BF16, SIGNS | ACCEPT(OP_SEL)),
    ROW("i32_16x16x16_iu8", 16, I32, IU8, IU8, ACCEPT(NEG_LO) | ACCEPT(CLAMP)),
    ROW("i32_16x16x16_iu4", 16, I32, IU4, IU4, ACCEPT(NEG_LO) | ACCEPT(CLAMP)),
    // RDNA4
    ROW("i32_16x16x32_iu4", 32, I32, IU4, IU4, ACCEPT(NEG_LO) | ACCEPT(CLAMP)),
    ROW("f32_16x16x16_fp8_fp8", 16, F32, FP8, FP8, SIGNS),
    ROW("f32_16x16x16_fp8_bf8", 16, F32, FP8, BF8, SIGNS),
    ROW("f32_16x16x16_bf8_fp8", 16, F32, BF8, FP8, SIGNS),
    ROW("f32_16x16x16_bf8_bf8", 16, F32, BF8, BF8, SIGNS),
};
OPCODE_TABLE(wmma_opcodes, rows);
