#include "tests/sim/support/matrices.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/sim/state/numbers.h"

enum { LANE_WORDS = 48, SCALES = 32 };
// Where each matrix is among a lane's words, which the kernel loads into v8 on.
static const int first_word[] = {0, 8, 16};

void add_place(product *p, int matrix, place at) {
  p->places[matrix][p->counts[matrix]++] = at;
}

static int format_named(const char *type, const char *arch) {
  static const char *const names[] = {"fp8", "bf8", "fp6", "bf6", "fp4"};
  for (int i = 0; i < (int)COUNT(names); i++)
    if (!strcmp(type, names[i]))
      return strcmp(arch, "gfx942") ? i : i ? FORMAT_E5M2_FNUZ : FORMAT_E4M3_FNUZ;
  return -1;
}

int bits_of(const char *type) {
  return (int)strtol(type + strcspn(type, "123468"), NULL, 10);
}

static uint32_t mask_of(const char *type) {
  return (uint32_t)((1ull << bits_of(type)) - 1);
}

// For integers, and floats of 16 bits or more.
static uint32_t encoded(const char *type, double value) {
  if (strchr("iu", *type)) return (uint32_t)(int32_t)value & mask_of(type);
  if (!strcmp(type, "f16")) return half_of_double(value);
  return *type == 'b' ? bf16_of_float((float)value) : bits_of_float((float)value);
}

// Values are small, so that every order of summation is exact.
static uint32_t draw(const char *type, const char *arch, double *value) {
  int format = format_named(type, arch);
  if (format >= 0) {
    uint32_t code;
    do {
      code = (uint32_t)random() % (1u << bits_of(type));
      *value = small_format_values(format)[code];
    } while (!(fabs(*value) <= 8) || fmod(*value, 0.5) != 0);
    return code;
  }
  long range = bits_of(type) == 4 ? 16 : 256;
  long number = random() % range - (*type == 'u' ? 0 : range / 2);
  *value = (double)number;
  return encoded(type, *value);
}

// The registers that the places reach.
static int words_of(const product *p, int matrix) {
  int words = 0;
  for (const place *at = p->places[matrix]; at < p->places[matrix] + p->counts[matrix]; at++) {
    int end = (at->bit + bits_of(p->types[matrix]) + 31) / 32;
    if (end > words) words = end;
  }
  return words;
}

static void write_kernel(const product *p, char *body, size_t size) {
  FILE *text = fmemopen(body, size, "w");
  fprintf(text, "v_mul_u32_u24 v3, %d, v0;", 4 * LANE_WORDS);
  for (int word = 0; word < LANE_WORDS; word += 4)
    fprintf(text, "global_load_dwordx4 v[%d:%d], v3, s[6:7] offset:%d;", 8 + word, 11 + word,
            4 * word);
  int last = 23 + words_of(p, D);
  fprintf(text, "wait_loads 0; %s v[24:%d], v[8:%d], v[16:%d], v[24:%d]%s;", p->mnemonic, last,
          7 + words_of(p, A), 15 + words_of(p, B), last, p->modifiers);
  for (int word = 16; word < 32; word += 4)
    fprintf(text, "global_store_dwordx4 v3, v[%d:%d], s[4:5] offset:%d;", 8 + word, 11 + word,
            4 * word);
  fclose(text);
}

// The scaled products below take A's scale from byte 1 of one word, and B's from byte 2 of the
// next.
static double scale_at(const product *p, uint32_t (*in)[LANE_WORDS], int matrix, int line, int k) {
  if (!strstr(p->mnemonic, "scale")) return 1;
  return ldexp(1, (int)(in[k / 32 * p->tile + line][SCALES + matrix] >> 8 * (matrix + 1) & 0xff) -
                      127);
}

void check_product(const product *p) {
  use_device((ts_sim_options){.arch = p->arch});
  uint32_t (*in)[LANE_WORDS] = device_copy(NULL, 64 * sizeof *in);
  uint32_t (*out)[LANE_WORDS] = device_copy(NULL, 64 * sizeof *out);
  static double values[3][32][128];
  for (int matrix = A; matrix <= D; matrix++) {
    int length = matrix == D ? p->tile : p->depth;
    static uint32_t codes[32][128];
    for (int line = 0; line < p->tile; line++)
      for (int i = 0; i < length; i++)
        codes[line][i] = draw(p->types[matrix], p->arch, &values[matrix][line][i]);
    assert_true(p->counts[matrix] && p->counts[matrix] % (p->tile * length) == 0);
    for (const place *at = p->places[matrix]; at < p->places[matrix] + p->counts[matrix]; at++) {
      uint64_t code = (uint64_t)codes[at->line][at->index] << at->bit % 32;
      in[at->lane][first_word[matrix] + at->bit / 32] |= (uint32_t)code;
      in[at->lane][first_word[matrix] + at->bit / 32 + 1] |= (uint32_t)(code >> 32);
    }
  }
  for (int i = 0; i < 128; i++)
    in[i / 2][SCALES + i % 2] = 0x7e7e7e7e + ((uint32_t)random() & 0x03030303);
  char body[2048];
  write_kernel(p, body, sizeof body);
  assert_ok(run_assembly(p->arch, body, 1, lanes_of(p->arch), out, in));
  for (const place *at = p->places[D]; at < p->places[D] + p->counts[D]; at++) {
    double expected = values[D][at->line][at->index];
    for (int k = 0; k < p->depth; k++)
      expected += values[A][at->line][k] * scale_at(p, in, A, at->line, k) *
                  values[B][at->index][k] * scale_at(p, in, B, at->index, k);
    uint32_t found =
        out[at->lane][first_word[D] + at->bit / 32] >> at->bit % 32 & mask_of(p->types[D]);
    if (found != encoded(p->types[D], expected))
      fail_msg("%s%s: D[%d][%d] is %#x, not %g", p->mnemonic, p->modifiers, at->line, at->index,
               found, expected);
  }
  assert_ok(hipFree(in) || hipFree(out));
}

// Its lines are: matrix, row, column, lane, register, bit offset, bits.
bool read_table(const char *path, product *p) {
  FILE *table = fopen(path, "r");
  if (!table) return false;
  for (char line[128]; fgets(line, sizeof line, table);) {
    if (line[1] != ',') continue;
    int matrix = *line == 'A' ? A : *line == 'B' ? B : D, field[5];
    char *rest = line + 1;
    for (int i = 0; i < 5; i++)
      field[i] = (int)strtol(rest + 1, &rest, 10);
    place at = {field[matrix == B], field[matrix != B], field[2], field[3] * 32 + field[4]};
    add_place(p, matrix, at);
    if (at.line >= p->tile) p->tile = at.line + 1;
    if (matrix == A && at.index >= p->depth) p->depth = at.index + 1;
  }
  fclose(table);
  return true;
}
