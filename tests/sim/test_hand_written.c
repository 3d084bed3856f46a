// What only kernels written by hand need: sparing descriptions, other float modes, waived rules.
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/support/planted.h"
#include "tools/sim/loader/code_object.h"

// It has no size of the function or of the arguments, and by default flushes f32 denormals.
static binary sparing_kernel(const char *body, const char *directives, const char *counts) {
  char *text;
  assert_true(
      asprintf(&text,
               ".text\n.globl k\n.type k,@function\n.p2align 8\nk:\n"
               "s_load_dwordx4 s[4:7], s[0:1], 0\ns_waitcnt lgkmcnt(0)\nv_mov_b32 v7, 0\n%s\n"
               "global_store_dword v7, v10, s[4:5]\ns_endpgm\n.rodata\n.p2align 6\n"
               ".amdhsa_kernel k\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n"
               ".amdhsa_next_free_vgpr 512\n.amdhsa_accum_offset 200\n.amdhsa_next_free_sgpr 32\n"
               "%s\n.end_amdhsa_kernel\n.amdgpu_metadata\n"
               "{ amdhsa.version: [1, 0], amdhsa.kernels: [{ .name: k, .symbol: k.kd,\n"
               "  .kernarg_segment_size: 12, .kernarg_segment_align: 4, .sgpr_count: 32, %s,\n"
               "  .group_segment_fixed_size: 0, .private_segment_fixed_size: 0,\n"
               "  .wavefront_size: 64, .max_flat_workgroup_size: 64,\n"
               "  .args: [{ .offset: 0, .size: 8, .value_kind: global_buffer },\n"
               "          { .offset: 8, .size: 8, .value_kind: global_buffer }] }] }\n"
               ".end_amdgpu_metadata\n",
               body, directives, counts) > 0);
  binary code =
      output_of(text, "clang-22 -target amdgcn-amd-amdhsa -mcpu=gfx942 -x assembler $IN -o $OUT");
  free(text);
  return code;
}

TEST(the_descriptor_counts_registers_where_the_note_is_silent_or_wrong) {
  static const char *const notes[] = {".vgpr_count: 512", ".vgpr_count: 252, .agpr_count: 204"};
  for (size_t i = 0; i < COUNT(notes); i++) {
    binary code = sparing_kernel("", "", notes[i]);
    code_object object;
    sim_error error;
    assert_true(code_object_open(&object, code.bytes, code.size, &error));
    assert_int_equal(object.kernels->vgprs, 200);
    assert_int_equal(object.kernels->agprs, 256);
    assert_int_equal(object.kernels->descriptor.argument_bytes, 16);
    code_object_close(&object);
    free(code.bytes);
  }
}

static sim_status run_sparing(const char *body, const char *directives, uint32_t *v10) {
  use_device((ts_sim_options){.arch = "gfx942"});
  sim_module *module = load(sparing_kernel(body, directives, ".vgpr_count: 512"));
  uint32_t *out = device_copy(NULL, 4);
  sim_status status = launch(module, "k", 1, 1, out, NULL);
  *v10 = *out;
  assert_ok(hipFree(out) || hipModuleUnload(module));
  return status;
}

#define DENORMAL "v_mov_b32 v4, 0x80400000\n"
#define KEEP ".amdhsa_float_denorm_mode_32 3"

TEST(float_modes_decide_denormals_and_clamped_nan) {
  static const struct {
    const char *body, *mode;
    uint32_t by_default, in_mode;
  } cases[] = {
      {DENORMAL "v_mul_f32 v10, 4.0, v4", KEEP, 0x80000000, 0x81000000},
      {"v_mov_b32 v4, 0x00800000\nv_mul_f32 v10, 0.5, v4", KEEP, 0, 0x00400000},
      {DENORMAL "v_mov_b32 v5, v4\nv_pk_add_f32 v[10:11], v[4:5], v[4:5]", KEEP, 0x80000000,
       0x80800000},
      {DENORMAL "v_cmp_eq_f32 vcc, 0, v4\nv_cndmask_b32 v10, 0, 1, vcc", KEEP, 1, 0},
      {DENORMAL "v_cmp_class_f32 vcc, v4, 16\nv_cndmask_b32 v10, 0, 1, vcc", KEEP, 1, 1},
      {DENORMAL "v_mov_b32 v10, v4", KEEP, 0x80400000, 0x80400000},
      {"s_mov_b64 exec, -1\n" DENORMAL "v_mov_b32 v5, 1.0\ns_mov_b64 exec, 1\n"
       "v_mfma_f32_16x16x4_f32 v[10:13], v4, v5, 0",
       KEEP, 0, 0x81000000},
      {"v_mov_b32 v4, 0x7fc00000\nv_add_f32_e64 v10, v4, v4 clamp",
       ".amdhsa_dx10_clamp 0\n.amdhsa_ieee_mode 0", 0, 0x7fc00000},
  };
  for (size_t i = 0; i < COUNT(cases); i++) {
    uint32_t by_default, in_mode;
    assert_ok(run_sparing(cases[i].body, "", &by_default));
    assert_ok(run_sparing(cases[i].body, cases[i].mode, &in_mode));
    if (by_default != cases[i].by_default || in_mode != cases[i].in_mode)
      fail_msg("%s: %#x and %#x", cases[i].body, by_default, in_mode);
  }
}

TEST(other_float_modes_are_refused) {
  static const char *const modes[] = {".amdhsa_float_round_mode_32 3",
                                      ".amdhsa_float_denorm_mode_32 1",
                                      ".amdhsa_float_denorm_mode_16_64 0"};
  for (size_t i = 0; i < COUNT(modes); i++)
    assert_fails(run_sparing("", modes[i], &(uint32_t){0}), SIM_NOT_SUPPORTED, "is not simulated");
}

// Two waves run each. `in` holds the words 0 to 63, and the answer is v10 of the last thread.
static const struct {
  ts_sim_rule rule;
  const char *body, *report;
  uint32_t answer;
} breaches[] = {
    {TS_SIM_WAITS, "global_load_dword v3, v2, s[6:7]; v_mov_b32 v10, v3", "missing wait", 63},
    // The second wave reads the first one's word between that one's two writes.
    {TS_SIM_LDS_RACES,
     "ds_write_b32 v1, v1; wait_all; barrier; ds_write_b32 v1, v0; s_nop 0; ds_read_b32 v10, v2; "
     "s_nop 0;"
     "ds_write_b32 v1, v1",
     "LDS race", 63},
    {TS_SIM_LDS_WRITTEN, "ds_read_b32 v10, v1", "read of unwritten LDS", 0x7ff57ff5},
    {TS_SIM_SCALAR_OFFSET, "buffer_load_dword v10, v2, s[8:11], 4 offen", "scalar offset 4", 0},
    {TS_SIM_READ_BOUNDS,
     "global_load_dwordx2 v[10:11], v2, s[6:7]; wait_all; v_sub_u32 v10, v10, v11",
     "global read out of bounds", 64},
    {TS_SIM_BARRIERS, "v_mov_b32 v10, 5;" ONLY_WAVE(1, "barrier;"), "barrier not reached", 5},
};

TEST(each_rule_is_waived_only_by_its_own_bit) {
  use_device((ts_sim_options){.arch = "gfx942"});
  uint32_t *out = device_copy(NULL, 512), *in = device_copy(NULL, 256);
  for (uint32_t i = 0; i < 64; i++)
    in[i] = i;
  for (size_t i = 0; i < COUNT(breaches); i++) {
    char body[512];
    snprintf(body, sizeof body, "%s; wait_all; global_store_dword v1, v10, s[4:5]",
             breaches[i].body);
    sim_module *module = load(assemble("gfx942", body));
    for (uint64_t seed = 1; seed <= 4; seed++) {
      use_device((ts_sim_options){.arch = "gfx942", .seed = seed, .waived = ~breaches[i].rule});
      assert_int_not_equal(launch(module, "k", 1, 128, out, in), SIM_SUCCESS);
      assert_contains(ts_sim_fault(), breaches[i].report);
      use_device((ts_sim_options){.arch = "gfx942", .seed = seed, .waived = breaches[i].rule});
      out[127] = 99;
      assert_ok(launch(module, "k", 1, 128, out, in));
      assert_int_equal(out[127], breaches[i].answer);
    }
    assert_ok(hipModuleUnload(module));
  }
  use_device((ts_sim_options){.arch = "gfx942", .waived = UINT32_MAX});
  assert_fails(run_assembly("gfx942", "global_store_dword v1, v0, s[6:7]", 1, 128, out, in),
               SIM_ILLEGAL_ADDRESS, "global write out of bounds");
  assert_ok(hipFree(out) || hipFree(in));
}

// Each workgroup spins until the one before it has counted.
TEST(workgroups_in_order_may_wait_for_earlier_ones) {
  ts_sim_options options = {.arch = "gfx942", .threads = 1, .instruction_budget = 1000};
  use_device(options);
  sim_module *module = load(assemble("gfx942", "1: s_load_dword s12, s[4:5], 0 glc; wait_all;"
                                               "s_cmp_eq_u32 s12, s2; s_cbranch_scc0 1b;"
                                               "s_mov_b32 s12, 1; s_atomic_add s12, s[4:5], 0"));
  uint32_t *count = device_copy(NULL, 4);
  assert_fails(launch(module, "k", 16, 1, count, NULL), SIM_TIMEOUT, "does not end");
  options.waived = TS_SIM_ANY_ORDER;
  use_device(options);
  *count = 0;
  assert_ok(launch(module, "k", 16, 1, count, NULL));
  assert_int_equal(*count, 16);
  assert_ok(hipFree(count) || hipModuleUnload(module));
}

TEST(arguments_of_another_size_are_cut_or_padded) {
  use_device((ts_sim_options){.arch = "gfx942", .waived = TS_SIM_ARGUMENT_SIZE});
  sim_module *module = load(assemble("gfx942", "s_store_dword s6, s[4:5], 0"));
  sim_function *function;
  assert_ok(hipModuleGetFunction(&function, module, "k"));
  uint32_t *out = device_copy(NULL, 4);
  uint64_t arguments[64] = {(uintptr_t)out, 7};
  for (size_t size = sizeof arguments; size >= 8; size /= 64) {
    void *extra[] = {(void *)EXTRA_BUFFER_POINTER, arguments, (void *)EXTRA_BUFFER_SIZE, &size,
                     (void *)EXTRA_END};
    assert_ok(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
    assert_int_equal(*out, size > 8 ? 7 : 0);
  }
  assert_ok(hipFree(out) || hipModuleUnload(module));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_descriptor_counts_registers_where_the_note_is_silent_or_wrong),
      cmocka_unit_test(float_modes_decide_denormals_and_clamped_nan),
      cmocka_unit_test(other_float_modes_are_refused),
      cmocka_unit_test(each_rule_is_waived_only_by_its_own_bit),
      cmocka_unit_test(workgroups_in_order_may_wait_for_earlier_ones),
      cmocka_unit_test(arguments_of_another_size_are_cut_or_padded)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
