// Each WMMA multiplies matrices whose elements lie where the layout says: by the ISA's rule, and by
// the tables of AMD's Matrix Instruction Calculator if they are in ../shared/layouts.
#include <stdio.h>

#include "tests/sim/support/matrices.h"
#include "tools/sim/isa/rdna3_dot.h"

static bool is_rdna3(const product *p) {
  return !strncmp(p->arch, "gfx11", 5);
}

static void lay_out_by_rule(product *p) {
  int bits = bits_of(p->types[A]), result_bits = bits_of(p->types[D]);
  for (int line = 0; line < 16; line++) {
    for (int k = 0; k < p->depth; k++) {
      int at = k * bits, turn = p->depth * bits == 64 ? 32 : 64;
      for (int matrix = A; matrix <= B; matrix++) {
        if (is_rdna3(p)) {
          add_place(p, matrix, (place){line, k, line, at});
          add_place(p, matrix, (place){line, k, 16 + line, at});
        } else {
          add_place(p, matrix,
                    (place){line, k, at / turn % 2 * 16 + line, at / turn / 2 * turn + at % turn});
        }
      }
    }
    int half = strstr(p->modifiers, "op_sel") ? 16 : 0;
    for (int row = 0; row < 16; row++)
      add_place(p, D,
                is_rdna3(p) ? (place){row, line, row % 2 * 16 + line, row / 2 * 32 + half}
                            : (place){row, line, row / 8 * 16 + line, row % 8 * result_bits});
  }
}

TEST(every_instruction_follows_the_rule) {
  static const struct {
    const char *arch, *d;
    int depth;
    const char *suffix, *a, *b, *modifiers;
  } cases[] = {
      {"gfx1100", "f32", 16, "f16", "f16", "f16", ""},
      {"gfx1100", "f32", 16, "bf16", "bf16", "bf16", ""},
      {"gfx1100", "f16", 16, "f16", "f16", "f16", " op_sel:[0,0,1]"},
      {"gfx1100", "bf16", 16, "bf16", "bf16", "bf16", ""},
      {"gfx1100", "i32", 16, "iu8", "i8", "i8", " neg_lo:[1,1,0]"},
      {"gfx1100", "i32", 16, "iu8", "u8", "i8", " neg_lo:[0,1,0]"},
      {"gfx1100", "i32", 16, "iu4", "i4", "u4", " neg_lo:[1,0,0]"},
      {"gfx1201", "f32", 16, "f16", "f16", "f16", ""},
      {"gfx1201", "f32", 16, "bf16", "bf16", "bf16", ""},
      {"gfx1201", "f16", 16, "f16", "f16", "f16", ""},
      {"gfx1201", "bf16", 16, "bf16", "bf16", "bf16", ""},
      {"gfx1201", "i32", 16, "iu8", "i8", "u8", " neg_lo:[1,0,0]"},
      {"gfx1201", "i32", 16, "iu4", "u4", "u4", ""},
      {"gfx1201", "i32", 32, "iu4", "i4", "i4", " neg_lo:[1,1,0]"},
      {"gfx1201", "f32", 16, "fp8_fp8", "fp8", "fp8", ""},
      {"gfx1201", "f32", 16, "fp8_bf8", "fp8", "bf8", ""},
      {"gfx1201", "f32", 16, "bf8_fp8", "bf8", "fp8", ""},
      {"gfx1201", "f32", 16, "bf8_bf8", "bf8", "bf8", ""},
  };
  static product p;
  for (size_t i = 0; i < COUNT(cases); i++) {
    __typeof__(*cases) *c = &cases[i];
    p = (product){c->arch, .types = {c->a, c->b, c->d}, c->modifiers, .tile = 16,
                  .depth = c->depth};
    snprintf(p.mnemonic, sizeof p.mnemonic, "v_wmma_%s_16x16x%d_%s", c->d, c->depth, c->suffix);
    lay_out_by_rule(&p);
    check_product(&p);
  }
}

TEST(instructions_follow_amds_tables) {
  static product p;
  for (int generation = 3; generation <= 4; generation++) {
    char path[64];
    p = (product){generation == 3 ? "gfx1100" : "gfx1201",
                  "v_wmma_f32_16x16x16_f16",
                  {"f16", "f16", "f32"},
                  "",
                  .tile = 0};
    snprintf(path, sizeof path, "../shared/layouts/rdna%d_v_wmma_f32_16x16x16_f16.csv", generation);
    if (!read_table(path, &p)) skip();
    check_product(&p);
  }
}

// The sums are those that users have reported from gfx1100 and gfx1151.
TEST(rdna3_leaves_a_residue_where_terms_cancel) {
  static const struct {
    float terms[16], sum;
  } cases[] = {{{1, -1}, -0x1p-24F},    {{8, -8}, -0x1p-21F}, {{2, -1, -1}, -0x3p-24F},
               {{1, 2, -3}, -0x1p-23F}, {{1, -1, 1, -1}, 0},  {{2}, 2}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    float sum = 0;
    for (int k = 0; k < 16; k += 2)
      sum = rdna3_dot2(cases[i].terms + k, (float[]){1, 1}, sum, true);
    if (sum != cases[i].sum) fail_msg("case %zu gives %a, not %a", i, sum, cases[i].sum);
  }
}

TEST(a_wmma_is_inexact_only_on_request) {
  for (int inexact = 0; inexact <= 1; inexact++) {
    use_device((ts_sim_options){.arch = "gfx1100", .inexact_wmma = inexact});
    float *out = device_copy(NULL, 32 * sizeof *out);
    assert_ok(run_assembly("gfx1100",
                           ".irp r,9,10,11,12,13,14,15,17,18,19,20,21,22,23; v_mov_b32 v\\r, 0; "
                           ".endr; v_mov_b32 v8, 0xbc003c00; v_mov_b32 v16, 0x3c003c00; "
                           "v_wmma_f32_16x16x16_f16 v[24:31], v[8:15], v[16:23], 0; "
                           "global_store_b32 v1, v24, s[4:5]",
                           1, 32, out, out));
    assert_true(out[31] == (inexact ? -0x1p-24F : 0));
    assert_ok(hipFree(out));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_instruction_follows_the_rule),
                                     cmocka_unit_test(instructions_follow_amds_tables),
                                     cmocka_unit_test(rdna3_leaves_a_residue_where_terms_cancel),
                                     cmocka_unit_test(a_wmma_is_inexact_only_on_request)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
