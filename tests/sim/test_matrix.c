// Each MFMA multiplies matrices whose elements lie where the layout says: by the ISA's rule, and by
// the tables of AMD's Matrix Instruction Calculator if they are in ../shared/layouts.
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/support/matrices.h"

static void lay_out_by_rule(product *p) {
  int groups = 64 / p->tile, per_lane = p->depth / groups;
  for (int lane = 0; lane < 64; lane++) {
    int line = lane % p->tile, group = lane / p->tile;
    for (int matrix = A; matrix <= B; matrix++) {
      int bits = bits_of(p->types[matrix]);
      for (int i = 0; i < per_lane; i++) {
        int k = per_lane * bits > 192 ? i / 16 * p->depth / 2 + group * 16 + i % 16
                                      : group * per_lane + i;
        add_place(p, matrix, (place){line, k, lane, i * bits});
      }
    }
    for (int r = 0; r < p->tile * p->tile / 64; r++)
      add_place(p, D, (place){r / 4 * 8 + group * 4 + r % 4, line, lane, r * 32});
  }
}

TEST(every_instruction_follows_the_rule) {
  // The 16x16 instruction, and the 32x32 one of half its depth.
  static const struct {
    const char *arch, *prefix;
    int depth;
    const char *suffix, *a, *b, *modifiers;
  } families[] = {
      {"gfx90a", "f32", 4, "f32", "f32", "f32", ""},
      {"gfx90a", "f32", 16, "f16", "f16", "f16", ""},
      {"gfx90a", "f32", 8, "bf16", "bf16", "bf16", ""},
      {"gfx90a", "f32", 16, "bf16_1k", "bf16", "bf16", ""},
      {"gfx90a", "i32", 16, "i8", "i8", "i8", ""},
      {"gfx942", "f32", 4, "_f32", "f32", "f32", ""},
      {"gfx942", "f32", 16, "_f16", "f16", "f16", ""},
      {"gfx942", "f32", 16, "_bf16", "bf16", "bf16", ""},
      {"gfx942", "i32", 32, "_i8", "i8", "i8", ""},
      {"gfx942", "f32", 32, "_fp8_fp8", "fp8", "fp8", ""},
      {"gfx942", "f32", 32, "_bf8_fp8", "bf8", "fp8", ""},
      {"gfx950", "f32", 32, "_fp8_bf8", "fp8", "bf8", ""},
      {"gfx950", "f32", 32, "_bf8_bf8", "bf8", "bf8", ""},
      {"gfx950", "f32", 32, "_f16", "f16", "f16", ""},
      {"gfx950", "f32", 32, "_bf16", "bf16", "bf16", ""},
      {"gfx950", "i32", 64, "_i8", "i8", "i8", ""},
      {"gfx950", "f32", 128, "_f8f6f4", "fp8", "bf8", " blgp:1"},
      {"gfx950", "f32", 128, "_f8f6f4", "fp6", "bf6", " cbsz:2 blgp:3"},
      {"gfx950", "scale_f32", 128, "_f8f6f4", "fp8", "fp4",
       ", v40, v41 op_sel:[1,0,0] op_sel_hi:[0,1,0] blgp:4"},
  };
  static product p;
  for (size_t i = 0; i < 2 * COUNT(families); i++) {
    __typeof__(*families) *f = &families[i / 2];
    p = (product){f->arch, .types = {f->a, f->b, *f->a == 'i' ? "i32" : "f32"}, f->modifiers,
                  .tile = 16 << i % 2, .depth = f->depth >> i % 2};
    snprintf(p.mnemonic, sizeof p.mnemonic, "v_mfma_%s_%dx%dx%d%s", f->prefix, p.tile, p.tile,
             p.depth, f->suffix);
    lay_out_by_rule(&p);
    check_product(&p);
  }
}

TEST(instructions_follow_amds_tables) {
  glob_t tables;
  if (glob("../shared/layouts/cdna?_v_mfma_*.csv", 0, NULL, &tables)) skip();
  static product p;
  for (size_t i = 0; i < tables.gl_pathc; i++) {
    const char *path = tables.gl_pathv[i], *name = strstr(path, "v_mfma");
    const char *const *type = (const char *[]){"bf16", "f16", "i8", "fp8", "f32"};
    while (!strstr(name, *type))
      type++;
    p = (product){strstr(path, "cdna2") ? "gfx90a" : "gfx942",
                  .types = {*type, *type, **type == 'i' ? "i32" : "f32"}, ""};
    snprintf(p.mnemonic, sizeof p.mnemonic, "%.*s", (int)strcspn(name, "."), name);
    assert_true(read_table(path, &p));
    check_product(&p);
  }
  globfree(&tables);
}

typedef struct sparse_lane {
  uint8_t a[16], b[32];
  uint32_t indices, unused[3];
} sparse_lane;

// Gives the lane elements from 1 to 4, and puts them in their places in the dense matrices.
static sparse_lane random_sparse_lane(int lane, const uint8_t *codes_of_a,
                                      const uint8_t *codes_of_b, int a[16][128], int b[16][128]) {
  static const uint32_t pairs[] = {0x4, 0x8, 0xc, 0x9, 0xd, 0xe}; // two of four, ascending
  static unsigned seed = 1;
  sparse_lane own = {.indices = 0};
  for (int i = 0; i < 8; i++)
    own.indices |= pairs[rand_r(&seed) % 6] << 4 * i;
  for (int i = 0; i < 16; i++) {
    int value = 1 + rand_r(&seed) % 4;
    own.a[i] = codes_of_a[value - 1];
    a[lane % 16][lane / 16 * 32 + i / 2 * 4 + (own.indices >> 2 * i & 3)] = value;
  }
  for (int i = 0; i < 32; i++) {
    int value = 1 + rand_r(&seed) % 4;
    own.b[i] = codes_of_b[value - 1];
    b[lane % 16][i / 16 * 64 + lane / 16 * 16 + i % 16] = value;
  }
  return own;
}

TEST(sparse_products_add_to_their_result) {
  static const char *const types[] = {"fp8", "bf8"};
  static const uint8_t codes[2][4] = {{0x38, 0x40, 0x44, 0x48}, {0x3c, 0x40, 0x42, 0x44}};
  use_device((ts_sim_options){.arch = "gfx950"});
  sparse_lane *in = device_copy(NULL, 64 * sizeof *in);
  float *out = device_copy(NULL, 256 * sizeof *out);
  for (int form = 0; form < 4; form++) {
    int a[16][128] = {{0}}, b[16][128];
    for (int lane = 0; lane < 64; lane++)
      in[lane] = random_sparse_lane(lane, codes[form / 2], codes[form % 2], a, b);
    char body[512];
    snprintf(body, sizeof body,
             "v_lshlrev_b32 v3, 6, v0; .irp i, 0, 4, 8, 12;"
             "global_load_dwordx4 v[8+\\i:11+\\i], v3, s[6:7] offset:4*\\i; .endr; wait_all;"
             ".irp i, 4, 5, 6, 7; v_mov_b32 v\\i, 0.5; .endr;"
             "v_smfmac_f32_16x16x128_%s_%s v[4:7], v[8:11], v[12:19], v20;"
             "v_lshlrev_b32 v3, 4, v0; global_store_dwordx4 v3, v[4:7], s[4:5]",
             types[form / 2], types[form % 2]);
    assert_ok(run_assembly("gfx950", body, 1, 64, out, in));
    for (int i = 0; i < 256; i++) {
      int sum = 0;
      for (int k = 0; k < 128; k++)
        sum += a[i / 64 * 4 + i % 4][k] * b[i / 4 % 16][k];
      assert_true(out[i] == (float)sum + 0.5f);
    }
  }
  assert_ok(hipFree(in) || hipFree(out));
}

// All of A is 2^-24 and all of B is 1, so each result is 16 * 2^-24 plus the constant.
static float product_of_denormals(const char *arch, const char *mnemonic) {
  char body[512];
  snprintf(body, sizeof body,
           "v_mov_b32 v4, 0x10001; v_mov_b32 v5, v4; v_mov_b32 v6, 0x3c003c00; v_mov_b32 v7, v6;"
           "%s a[0:3], v[4:5], v[6:7], 1.0; global_store_dword v1, a3, s[4:5]",
           mnemonic);
  use_device((ts_sim_options){.arch = arch});
  float *out = device_copy(NULL, 256);
  assert_ok(run_assembly(arch, body, 1, 64, out, NULL));
  float result = out[63];
  assert_ok(hipFree(out));
  return result;
}

TEST(only_gfx90a_flushes_denormal_inputs) {
  assert_true(product_of_denormals("gfx90a", "v_mfma_f32_16x16x16f16") == 1);
  assert_true(product_of_denormals("gfx942", "v_mfma_f32_16x16x16_f16") == 1 + 0x1p-20f);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_instruction_follows_the_rule),
                                     cmocka_unit_test(instructions_follow_amds_tables),
                                     cmocka_unit_test(sparse_products_add_to_their_result),
                                     cmocka_unit_test(only_gfx90a_flushes_denormal_inputs)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
