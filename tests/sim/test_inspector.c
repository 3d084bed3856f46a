// The inspector, on kernels whose figures are known.
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/support/kernels.h"
#include "tools/sim/inspect/inspect.h"

#define MFMA "v_mfma_f32_16x16x4_f32 a[0:3], v0, v0, a[0:3];"
#define AGAIN(label) "s_cbranch_scc1 " #label "b;"

static ts_inspection inspect(binary code, uint32_t threads, uint32_t dynamic_lds, uint32_t rank) {
  ts_inspection found;
  if (!ts_inspect(&(ts_inspect_request){code.bytes, code.size, "k", threads, dynamic_lds, rank},
                  &found))
    fail_msg("%s", found.error);
  return found;
}

static void assert_order(binary code, uint32_t rank, uint32_t loop_count, const char *order) {
  ts_inspection found = inspect(code, 64, 0, rank);
  assert_int_equal(found.loop_count, loop_count);
  assert_string_equal(found.loop.order, order);
  ts_inspection_free(&found);
}

TEST(the_hot_loop_is_counted_by_class) {
  binary code = assemble(
      "gfx942",
      MFMA "1:" MFMA "global_load_dword v3, v1, s[6:7]; buffer_load_dword v1, s[8:11], 0 offen lds;"
           "ds_read_b32 v4, v1; ds_write_b32 v1, v0; global_atomic_add v1, v0, s[4:5]; "
           "v_cubeid_f32 v5, v0, v0, v0;"
           "v_accvgpr_read_b32 v5, a0; s_barrier; s_waitcnt vmcnt(1); s_nop 0;" MFMA AGAIN(1) MFMA);
  ts_inspection found = inspect(code, 64, 0, 0);
  assert_string_equal(found.loop.order, "MGDRWSvaBwnMs");
  for (int kind = 0; kind < TS_CLASS_COUNT; kind++)
    assert_int_equal(found.loop.counts[kind], kind == TS_CLASS_MFMA ? 2 : 1);
  assert_true(found.loop.others_per_mfma == 4.5);
  assert_string_equal(found.loop.instructions[3].text, "ds_read_b32 v4, v1");
  assert_false(found.loop.drains_prefetch || found.profiled);
  ts_inspection_free(&found);
  free(code.bytes);
}

TEST(a_wait_for_all_loads_drains_the_prefetch) {
  for (int loads = 0; loads < 2; loads++) {
    binary code = assemble(
        "gfx942", loads ? "1: global_load_dword v3, v1, s[6:7]; s_waitcnt vmcnt(0);" AGAIN(1)
                        : "1: s_waitcnt vmcnt(0);" AGAIN(1));
    ts_inspection found = inspect(code, 64, 0, 0);
    assert_int_equal(found.loop.drains_prefetch, loads);
    ts_inspection_free(&found);
    free(code.bytes);
  }
}

TEST(radeon_loops_are_counted_by_class) {
  static const struct {
    const char *arch, *body, *order;
    bool drains;
  } cases[] = {
      {"gfx1100",
       "v_wmma_f32_16x16x16_f16 v[8:15], v[16:23], v[16:23], v[8:15]; s_clause 1;"
       "ds_load_2addr_b32 v[4:5], v1; ds_store_b32 v1, v0; s_delay_alu instid0(VALU_DEP_1);"
       "v_dual_mov_b32 v4, v0 :: v_dual_mov_b32 v5, v1; s_waitcnt_vscnt null, 0; barrier",
       "GMnRWnvwBs", false},
      {"gfx1201", "s_wait_loadcnt_dscnt 0x100; s_wait_dscnt 0; s_wait_alu 0; barrier", "GwwnBBs",
       false},
      {"gfx1201", "s_wait_loadcnt_dscnt 0x1", "Gws", true},
      {"gfx1201", "s_wait_loadcnt 0", "Gws", true},
  };
  for (size_t i = 0; i < COUNT(cases); i++) {
    char body[512];
    snprintf(body, sizeof body, "1: global_load_b32 v3, v1, s[6:7]; %s;" AGAIN(1), cases[i].body);
    binary code = assemble(cases[i].arch, body);
    ts_inspection found = inspect(code, 64, 0, 0);
    assert_string_equal(found.loop.order, cases[i].order);
    assert_int_equal(found.loop.drains_prefetch, cases[i].drains);
    ts_inspection_free(&found);
    free(code.bytes);
  }
}

TEST(loops_are_innermost_and_ranked_by_their_mfmas) {
  binary code =
      assemble("gfx942",
               "1:" MFMA MFMA MFMA "2:" MFMA AGAIN(2) AGAIN(1) // the outer one loses
               "3: v_nop; v_nop; v_nop; v_nop; v_nop;" AGAIN(3) "4:" MFMA "5: v_nop;" AGAIN(5)
                   MFMA AGAIN(4));
  assert_order(code, 0, 2, "MnsMs");
  assert_order(code, 1, 2, "Ms");
  assert_order(code, 2, 2, "");
  free(code.bytes);
}

TEST(loops_follow_the_control_flow_and_not_addresses) {
  // The head comes after the latch, and the jump back from 4 to 3 closes no loop.
  binary code = assemble("gfx942", "s_branch 4f; 3: s_branch 2f; 1: s_barrier; s_cbranch_scc0 5f;"
                                   "2:" MFMA "s_branch 1b; 4:" MFMA MFMA "s_branch 3b; 5:");
  assert_order(code, 0, 1, "MsBs");
  free(code.bytes);
}

TEST(occupancy_is_that_of_the_scarcest_resource) {
  binary code = assemble("gfx942", "");
  static const struct {
    uint32_t threads, dynamic_lds, waves;
    const char *limit;
  } cases[] = {{256, 0, 6, "registers"},
               {256, 12288, 4, "lds"},
               {256, 12289, 3, "lds"},
               {512, 28672, 4, "lds"},
               {64, 0, 4, "lds"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    ts_inspection found = inspect(code, cases[i].threads, cases[i].dynamic_lds, 0);
    assert_true(found.vgprs == 64 && found.agprs == 16 && found.sgprs == 32 &&
                found.scratch_bytes == 16);
    assert_int_equal(found.lds_bytes, ASSEMBLY_LDS + cases[i].dynamic_lds);
    assert_int_equal(found.waves_per_simd, cases[i].waves);
    assert_string_equal(found.limited_by, cases[i].limit);
    ts_inspection_free(&found);
  }
  free(code.bytes);
}

// 80 registers take 96 of 1,536, or 80 of 1,024. Two compute units share 128 KiB of LDS.
TEST(a_radeon_holds_workgroups_in_pairs_of_compute_units) {
  static const struct {
    const char *arch;
    uint32_t dynamic_lds, waves;
    const char *limit;
  } cases[] = {{"gfx1100", 0, 16, "hardware"},
               {"gfx1102", 0, 12, "registers"},
               {"gfx1201", 28672, 8, "lds"},
               {"gfx1201", 28673, 6, "lds"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    binary code = assemble(cases[i].arch, "");
    ts_inspection found = inspect(code, 256, cases[i].dynamic_lds, 0);
    assert_true(found.vgprs == 80 && found.agprs == 0);
    assert_int_equal(found.waves_per_simd, cases[i].waves);
    assert_string_equal(found.limited_by, cases[i].limit);
    ts_inspection_free(&found);
    free(code.bytes);
  }
}

// Runs `access` once, as the only loop, after all of LDS has been written.
static ts_memory_costs costs_of(const char *arch, const char *addresses, const char *access) {
  char body[1024];
  snprintf(
      body, sizeof body,
      "v_lshlrev_b32 v3, 6, v0; .irp at,0,16,32,48; ds_write_b128 v3, v[8:11] offset:\\at; .endr;"
      "wait_lds 0; barrier; %s; s_cmp_eq_u32 0, 1; 1: %s;" AGAIN(1),
      addresses, access);
  use_device((ts_sim_options){.arch = arch, .profile = true});
  binary code = assemble(arch, body);
  sim_module *module;
  void *in = device_copy(NULL, 1 << 16);
  assert_ok(hipModuleLoadData(&module, code.bytes) || launch(module, "k", 1, 64, NULL, in));
  assert_ok(hipModuleUnload(module) || hipFree(in));
  ts_inspection found = inspect(code, 64, 0, 0);
  ts_memory_costs costs = found.loop.costs;
  assert_true(found.profiled && found.loop.ran);
  // The four writes above take 8 groups of 4 cycles each.
  assert_int_equal(found.costs.lds_cycles, costs.lds_cycles + 128);
  ts_inspection_free(&found);
  free(code.bytes);
  return costs;
}

// Lane l reads 16 bytes at unit l / 16 of row l % 16, in rows of 128 bytes.
#define FRAGMENT(swizzle)                                                                          \
  "v_and_b32 v4, 15, v0; v_lshrrev_b32 v5, 4, v0; v_and_b32 v6, " #swizzle ", v0;"                 \
  "v_xor_b32 v5, v5, v6; v_lshl_add_u32 v3, v4, 3, v5; v_lshlrev_b32 v3, 4, v3"
// Lanes 0 to 7 cover all banks, but lanes 20 to 23 are in those of lanes 0 to 3.
#define CROSSED                                                                                    \
  "v_bfe_u32 v4, v0, 4, 1; v_lshlrev_b32 v4, 2, v4; v_xor_b32 v3, v4, v0; v_lshlrev_b32 v3, 4, v3"
#define STRIDE(bytes) "v_mul_u32_u24 v3, " #bytes ", v0"

TEST(bank_conflicts_follow_the_lane_groups) {
  static const struct {
    const char *arch, *addresses, *access;
    uint64_t cycles, conflicts;
  } cases[] = {
      {"gfx942", STRIDE(4), "ds_read_b32 v8, v3", 2, 0},
      {"gfx942", STRIDE(0), "ds_read_b32 v8, v3", 2, 0}, // a broadcast
      {"gfx942", STRIDE(2), "ds_read_u16 v8, v3", 2, 0},
      {"gfx942", STRIDE(8), "ds_read_b32 v8, v3", 4, 2},
      {"gfx942", STRIDE(8), "ds_read_b64 v[8:9], v3", 4, 0},
      {"gfx942", STRIDE(16), "ds_write_b128 v3, v[8:11]", 8, 0},
      {"gfx942", FRAGMENT(0), "ds_read_b128 v[8:11], v3", 32, 24}, // the known four-way conflict
      {"gfx942", FRAGMENT(0), "ds_write_b128 v3, v[8:11]", 64, 56},
      {"gfx942", FRAGMENT(7), "ds_read_b128 v[8:11], v3", 8, 0},
      {"gfx950", STRIDE(16), "ds_read_b128 v[8:11], v3", 4, 0},
      {"gfx950", FRAGMENT(0), "ds_read_b128 v[8:11], v3", 16, 12},
      {"gfx950", STRIDE(8), "ds_read_b64 v[8:9], v3", 2, 0},
      {"gfx950", STRIDE(8), "ds_write_b64 v3, v[8:9]", 4, 0},
      {"gfx1100", STRIDE(8), "ds_load_b32 v8, v3", 4, 2},
      {"gfx1100", CROSSED, "ds_load_b128 v[8:11], v3", 16, 8},
      {"gfx1201", CROSSED, "ds_load_b128 v[8:11], v3", 8, 0},
  };
  for (size_t i = 0; i < COUNT(cases); i++) {
    ts_memory_costs costs = costs_of(cases[i].arch, cases[i].addresses, cases[i].access);
    assert_int_equal(costs.lds_cycles, cases[i].cycles);
    assert_int_equal(costs.lds_conflict_cycles, cases[i].conflicts);
  }
}

TEST(useful_bytes_are_a_share_of_whole_lines) {
  static const struct {
    const char *addresses, *access;
    uint64_t useful, moved;
  } cases[] = {
      {STRIDE(4), "global_load_dword v8, v3, s[6:7]", 256, 256},
      {STRIDE(4), "global_load_dword v8, v3, s[6:7] offset:2", 256, 320},
      {STRIDE(0), "global_load_dword v8, v3, s[6:7]", 4, 64},
      {STRIDE(128), "global_store_short v3, v0, s[6:7]", 128, 4096},
      {STRIDE(8), "buffer_load_dword v8, v3, s[8:11], 0 offen", 128, 256}, // half are out of range
  };
  for (size_t i = 0; i < COUNT(cases); i++) {
    ts_memory_costs costs = costs_of("gfx942", cases[i].addresses, cases[i].access);
    assert_int_equal(costs.global_bytes_useful, cases[i].useful);
    assert_int_equal(costs.global_bytes_moved, cases[i].moved);
  }
}

TEST(bad_requests_are_explained) {
  binary code = assemble("gfx942", "");
  ts_inspection found;
  assert_false(ts_inspect(&(ts_inspect_request){code.bytes, code.size, .kernel = "other"}, &found));
  assert_contains(found.error, "no kernel other");
  assert_false(ts_inspect(&(ts_inspect_request){code.bytes, code.size - 1, .kernel = "k"}, &found));
  assert_contains(found.error, "truncated");
  free(code.bytes);
}

static uint32_t number_after(const char *text, const char *words) {
  assert_contains(text, words);
  return (uint32_t)strtoul(strstr(text, words) + strlen(words), NULL, 10);
}

TEST(a_cubin_has_the_figures_that_its_compiler_printed) {
  if (!is_installed("nvcc")) skip();
  const char *source = "extern \"C\" __global__ void k(float *out, int n) {\n"
                       "  __shared__ float shared[1000];\n"
                       "  float own[300];\n"
                       "  for (int i = 0; i < n; i++) own[i] = out[i];\n"
                       "  shared[threadIdx.x] = own[n / 2];\n"
                       "  __syncthreads();\n"
                       "  out[threadIdx.x] = shared[n];\n"
                       "}\n";
#define NVCC "nvcc -x cu -gencode=arch=compute_90a,code=sm_90a -cubin $IN "
  binary code = output_of(source, NVCC "-o $OUT");
  binary said = output_of(source, NVCC "-Xptxas -v -o $IN.cubin 2>$OUT && rm $IN.cubin");
  ts_inspection found = inspect(code, 256, 100000, 0);
  assert_string_equal(found.arch, "sm_90");
  assert_int_equal(found.vgprs, number_after((char *)said.bytes, "Used "));
  assert_int_equal(found.scratch_bytes, 1200);
  assert_int_equal(found.lds_bytes, 104000);
  assert_int_equal(found.waves_per_simd, 4);
  free(code.bytes);
  free(said.bytes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_hot_loop_is_counted_by_class),
      cmocka_unit_test(a_wait_for_all_loads_drains_the_prefetch),
      cmocka_unit_test(radeon_loops_are_counted_by_class),
      cmocka_unit_test(a_radeon_holds_workgroups_in_pairs_of_compute_units),
      cmocka_unit_test(loops_are_innermost_and_ranked_by_their_mfmas),
      cmocka_unit_test(loops_follow_the_control_flow_and_not_addresses),
      cmocka_unit_test(occupancy_is_that_of_the_scarcest_resource),
      cmocka_unit_test(bank_conflicts_follow_the_lane_groups),
      cmocka_unit_test(useful_bytes_are_a_share_of_whole_lines),
      cmocka_unit_test(bad_requests_are_explained),
      cmocka_unit_test(a_cubin_has_the_figures_that_its_compiler_printed),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
