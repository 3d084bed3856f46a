// Each check catches a planted bug, and lets the same kernel pass once it is mended.
#include "tests/sim/support/planted.h"

#define LGKM0 "s_waitcnt lgkmcnt(0);"
#define VM0 "s_waitcnt vmcnt(0);"
#define SYNC LGKM0 "s_barrier;"
#define WRITE_OWN "ds_write_b32 v1, v0;"
#define READ_OTHER "v_xor_b32 v3, 256, v1; ds_read_b32 v4, v3;"
#define DIRECT "s_lshl_b32 m0, s3, 8; buffer_load_dword v2, s[8:11], 0 offen lds;"
#define LOAD(register) "global_load_dword " register ", v1, s[6:7];"

static const planted_bug bugs[] = {
    {"global read past the end", "global_load_dword v3, v1, s[6:7] offset:<516|512>",
     "global read out of bounds: 4 bytes at offset 1024 of an allocation of 1024 bytes"},
    {"global read before the start", "global_load_ubyte v3, v1, s[6:7] offset:<-1|0>",
     "1 bytes at offset -1 of an allocation"},
    {"global write that straddles the end",
     "v_mov_b32 v3, <1020|1016>; s_cmp_eq_u32 s2, 0; s_cbranch_scc1 1f; global_store_dwordx2 v3, "
     "v[0:1], s[4:5]; 1:",
     "global write out of bounds: 8 bytes at offset 1020"},
    {"null pointer", "s_mov_b64 s[6:7], <0|s[4:5]>;" LOAD("v3"), "in no allocation"},
    {"scalar read past the end", "s_load_dwordx2 s[12:13], s[6:7], <1020|1016>",
     "8 bytes at offset 1020"},
    {"misaligned scalar read", "s_load_dword s12, s[6:7], <2|4>", "misaligned scalar load"},
    {"misaligned atomic", "global_atomic_add v1, v0, s[4:5] offset:<2|4>", "misaligned atomic"},
    {"read in a gap", "v_and_b32 v3, 0x1bc, v1; global_load_dword v3, v3, s[6:7] offset:<1|0>",
     "of the input, outside its rows"},
    {"write to an input", "v_and_b32 v3, 60, v1; global_atomic_add v3, v0, <s[6:7]|s[4:5]>",
     "of the input, which is read-only"},
    {"buffer longer than its memory",
     "s_mov_b32 s10, <2048|1024>; buffer_load_dword v3, v1, s[8:11], 0 offen offset:800",
     "global read out of bounds"},
    {"buffer that relies on the scalar offset's check",
     "buffer_load_dword v3, v2, s[8:11], <16 offen|0 offen offset:16>",
     "with the scalar offset 16"},
    {"buffer offset that wraps",
     "v_mov_b32 v3, <-1|0x80000000>; buffer_load_dword v3, v3, s[8:11], 0 offen offset:17",
     "wraps it at 32 bits"},
    {"buffer without a format", "<s_mov_b32 s11, 0|>; buffer_load_dword v3, v2, s[8:11], 0 offen",
     "not a linear buffer descriptor"},
    {"scratch past the end", "s_mov_b32 s12, <16|12>; scratch_store_dword off, v0, s12",
     "scratch access out of bounds"},
    {"two workgroups write the same bytes",
     "v_lshl_add_u32 v3, s2, <0|1>, v1; global_store_short v3, v0, s[4:5]", "global write race"},
    {"the same after invalidating only their own cache",
     "buffer_inv <sc0|sc1>; global_store_dword v1, v0, s[4:5]", "global write race"},
    {"the same after an atomic on their own LDS",
     WRITE_OWN LGKM0
     "s_mov_b64 s[12:13], <src_shared_base|s[6:7]>; v_add_u32 v4, s12, v1;"
     "v_mov_b32 v5, s13; flat_atomic_add v3, v[4:5], v0 sc0; s_waitcnt vmcnt(0) lgkmcnt(0);"
     "global_store_dword v1, v0, s[4:5]",
     "global write race"},

    {"LDS past the end", "ds_write_b32 v1, v0 offset:<3588|3584>",
     "LDS access out of bounds: 4 bytes at 4096, and the workgroup has 4096"},
    {"LDS before the start", "v_add_u32 v3, -4, v1; ds_write_b32 v3, v0 offset:<0|4>",
     "4 bytes at -4"},
    {"direct load past the end",
     ONLY_WAVE(0, "s_mov_b32 m0, <3844|3840>; buffer_load_dword v2, s[8:11], 0 offen lds;"),
     "LDS access out of bounds"},
    {"unwritten LDS", WRITE_OWN SYNC "ds_read_b32 v3, v1 offset:<4|0>",
     "nothing has written byte 512"},
    {"half-written LDS", "ds_write_b16 v1, v0; ds_read_<b32|u16> v3, v1", "read of unwritten LDS"},
    {"LDS that only another workgroup wrote",
     "s_cmp_eq_u32 s2, <1|2>; s_cbranch_scc1 1f;" WRITE_OWN "1: ds_read_b32 v3, v1",
     "read of unwritten LDS"},

    {"read after write without a barrier",
     WRITE_OWN SYNC WRITE_OWN LGKM0 "<|s_barrier>;" READ_OTHER, "LDS race"},
    {"write after read without a barrier",
     WRITE_OWN SYNC READ_OTHER LGKM0 "<|s_barrier>;" WRITE_OWN, "LDS race"},
    {"write after write", "ds_write_b32 <v2|v1>, v0", "LDS race: the wave writes byte 0"},
    {"bytes of one word", "v_add_u32 v3, s3, v2; ds_write_<b16|b8> v3, v0", "LDS race"},
    {"write not waited for before the barrier", WRITE_OWN "<|" LGKM0 ">s_barrier;" LGKM0 READ_OTHER,
     "without an s_waitcnt lgkmcnt and then a barrier"},
    {"read not waited for before the barrier",
     WRITE_OWN SYNC READ_OTHER "<|" LGKM0 ">s_barrier;" LGKM0 WRITE_OWN, "read by `ds_read_b32"},
    {"wait that leaves the write out",
     "ds_write_b32 v1, v0 offset:512;" WRITE_OWN "s_waitcnt lgkmcnt(<1|0>); s_barrier;" READ_OTHER,
     "LDS race"},
    {"race that outlives a split of the history",
     "v_lshlrev_b32 v5, 4, v0; ds_write_b128 v5, v[8:11];" SYNC "v_xor_b32 v3, 1024, v5;"
     "ds_read_b128 v[8:11], v3; <|" LGKM0 "> s_barrier; ds_write_b8 v5, v0 offset:13",
     "read by `ds_read_b128"},
    {"read beside atomics",
     WRITE_OWN SYNC "ds_add_u32 v2, v0;" LGKM0 "<|s_barrier>; ds_read_b32 v3, v2", "LDS race"},
    {"atomic on unwritten LDS", "<|" WRITE_OWN "> ds_add_u32 v1, v0", "read of unwritten LDS"},
    {"groups one barrier apart that share a buffer",
     WRITE_OWN SYNC ONLY_WAVE(1, "s_barrier;") WRITE_OWN SYNC
     "<" READ_OTHER "|ds_read_b32 v4, v1;>" SYNC ONLY_WAVE(0, "s_barrier;"),
     "LDS race"},

    {"direct load read by its own wave too soon", DIRECT "<" LGKM0 "|" VM0 "> ds_read_b32 v3, v1",
     "missing wait: the wave reads LDS byte"},
    {"direct load waited for after the barrier",
     DIRECT "<s_barrier;" VM0 "|" VM0 "s_barrier;>" READ_OTHER,
     "without an s_waitcnt vmcnt and then a barrier"},
    {"direct load with a count one too high",
     DIRECT LOAD("v5") "s_waitcnt vmcnt(<2|1>); s_barrier;" READ_OTHER, "LDS race"},
    {"direct load over the wave's own unfinished read",
     WRITE_OWN "ds_read_b32 v3, v1; <|" LGKM0 ">" DIRECT,
     "missing wait: the wave loads directly to LDS"},

    {"load used without a wait", LOAD("v3") "<|" VM0 "> v_mov_b32 v4, v3",
     "missing wait: v3 is used before s_waitcnt vmcnt(0) covers its load by `global_load_dword"},
    {"load overwritten without a wait", LOAD("v3") "<|" VM0 "> v_mov_b32 v3, 0",
     "missing wait: v3"},
    {"count one too high",
     LOAD("v3") LOAD("v4") LOAD("v5") "s_waitcnt vmcnt(<2|1>); v_mov_b32 v6, v4", "vmcnt(1)"},
    {"stores count too",
     OWN_OUTPUT LOAD(
         "v4") "<|global_store_dword v3, v0, s[4:5]>; s_waitcnt vmcnt(1); v_mov_b32 v5, v4",
     "missing wait: v4"},
    {"the wrong counter", WRITE_OWN "ds_read_b32 v3, v1; <" VM0 "|" LGKM0 "> v_mov_b32 v4, v3",
     "lgkmcnt(0)"},
    {"a barrier is no wait", LOAD("v3") "<|" VM0 "> s_barrier; v_mov_b32 v4, v3", "missing wait"},
    {"scalar loads return out of order",
     "s_load_dword s12, s[6:7], 0; s_load_dword s13, s[6:7], 4; s_waitcnt lgkmcnt(<1|0>); "
     "s_mov_b32 s14, s12",
     "missing wait: s12"},
    {"a scalar load may overtake an LDS read",
     WRITE_OWN "ds_read_b32 v3, v1; <s_load_dword s12, s[6:7], 0|ds_read_b32 v5, v1>; s_waitcnt "
               "lgkmcnt(1); v_mov_b32 v4, v3",
     "missing wait: v3"},
    {"two queues load one register", WRITE_OWN LOAD("v3") "<ds_read_b32 v3, v1|" LOAD("v3") ">",
     "missing wait: v3"},
    {"matrix operand in an AGPR",
     LOAD("a3") "<|" VM0 "> v_mfma_f32_16x16x4_f32 a[0:3], v0, v0, a[0:3]", "missing wait: a3"},
    {"branch on a loaded VCC",
     "s_load_dwordx2 vcc, s[6:7], 0; <|" LGKM0 "> s_cbranch_vccz 1f; 1:", "missing wait"},
    {"lane exchange", "ds_bpermute_b32 v3, v2, v0; <|" LGKM0 "> v_mov_b32 v4, v3",
     "missing wait: v3"},

    {"barrier that one wave skips", ONLY_WAVE(1, "s_barrier;") "<|" ONLY_WAVE(0, "s_barrier;") ">",
     "barrier not reached by all waves: wave 0 ends without it"},
    {"endless loop",
     "s_mov_b32 s12, 9; 1: s_sub_u32 s12, s12, <2|1>; s_cmp_lg_u32 s12, 0; s_cbranch_scc1 1b",
     "the kernel does not end"},
    {"endless barriers", "1: s_barrier; <s_branch 1b|>", "the kernel does not end"},
    {"jump out of the code", "s_branch <1000|0>", "leaves the kernel's code"},
    {"trap", "<s_trap 2|>", "traps with code 2"},
    {"register index",
     "s_set_gpr_idx_on <60|59>, gpr_idx(SRC0); v_mov_b32 v3, v4; s_set_gpr_idx_off",
     "register index out of bounds"},
    {"AGPR index",
     "s_set_gpr_idx_on <12|11>, gpr_idx(SRC0); v_accvgpr_read_b32 v3, a4; s_set_gpr_idx_off",
     "register index out of bounds: a16"},
    {"LDS read that a full counter does not cover",
     WRITE_OWN "ds_read_b32 v3, v1; .rept <14|15>;" WRITE_OWN ".endr; v_mov_b32 v4, v3",
     "v3 is used before s_waitcnt lgkmcnt(14)"},
    {"wait that counts a skipped load",
     LOAD("v3") "s_setvskip <1|0>, 0;" LOAD("v4") "s_setvskip 0, 0; wait_loads 1; v_mov_b32 v5, v3",
     "v3 is used before s_waitcnt vmcnt(0)"},
    {"result of a scalar atomic", "s_atomic_add s12, s[4:5], 0 <glc|>; s_mov_b32 s13, s12",
     "s12 is used before s_waitcnt lgkmcnt(0)"},
    {"scalar stores that race", "s_lshl_b32 s12, <0|s2>, 2; s_store_dword s2, s[4:5], s12",
     "global write race"},
    {"swizzled buffer", "<s_bitset1_b32 s9, 31|>; buffer_load_dword v3, v2, s[8:11], 0 offen",
     "not a linear buffer descriptor"},
    {"transposing read with a lane off",
     WRITE_OWN SYNC "v_mov_b32 v3, 0; <s_mov_b32 exec_lo, -2|>; ds_read_b64_tr_b16 v[4:5], v3",
     "needs all lanes"},
    {"misaligned transposing read",
     WRITE_OWN SYNC "v_mov_b32 v3, <4|8>; ds_read_b64_tr_b16 v[4:5], v3", "misaligned"},

    {"unknown opcode",
     "<|s_branch 1f>; v_cubeid_f32 v3, v0, v0, v0; 1:", "unknown opcode v_cubeid_f32"},
    {"unknown modifier", "v_add_f32_e64 v3, v0, v0 <mul:2|>", "unknown operand or modifier mul:2"},
    {"modifier of another opcode", "v_mfma_f32_16x16x4_f32 a[0:3], v0, v0, 0 <blgp:1|>",
     "unknown operand or modifier blgp:1"},
    {"unknown operand", "s_mov_b32 s12, <ttmp0|s2>", "unknown operand or modifier ttmp0"},
    {"clamp that is not simulated", "v_mad_u32_u24 v3, v0, v0, v0 <clamp|>",
     "unknown form of v_mad_u32_u24"},
    {"bytes that are no instruction", "<.long 0xffffffff|>", "unknown opcode 0xffffffff"},
    {"literal where there is no room for one", "<.long 0xd29800ff, 0x003a00ff|>",
     "unknown opcode 0xd29800ff"},
    {"SDWA field that does not exist", "<.long 0x570200f9, 0x00002f00|>",
     "unknown opcode 0x570200f9"},
};

TEST(a_report_names_kernel_workgroup_wave_lane_and_instruction) {
  use_device((ts_sim_options){.arch = "gfx942"});
  void *in = device_copy(NULL, 3 * 512 - 8);
  assert_fails(
      run_assembly("gfx942", OWN_OUTPUT "global_load_dword v4, v3, s[6:7]", 3, 128, NULL, in),
      SIM_ILLEGAL_ADDRESS,
      "in kernel k, workgroup (2,0,0), wave 1, lane 62, `global_load_dword v4, v3, s[6:7]` at 0x");
  assert_ok(hipFree(in));
}

TEST(lanes_of_one_wave_exchange_through_lds_without_a_barrier) {
  use_device((ts_sim_options){.arch = "gfx942"});
  uint32_t *out = device_copy(NULL, 512);
  assert_ok(run_assembly("gfx942",
                         WRITE_OWN "v_xor_b32 v3, 252, v1; ds_read_b32 v4, v3;" WRITE_OWN LGKM0
                                   "global_store_dword v1, v4, s[4:5]",
                         1, 128, out, NULL));
  for (uint32_t thread = 0; thread < 128; thread++)
    assert_int_equal(out[thread], thread ^ 63);
  assert_ok(hipFree(out));
}

TEST(workgroups_that_synchronise_may_write_the_same_bytes) {
  use_device((ts_sim_options){.arch = "gfx942"});
  void *out = device_copy(NULL, 512);
  assert_ok(run_assembly("gfx942",
                         "global_atomic_add v3, v1, v0, s[4:5] offset:256 sc0;" VM0
                         "global_store_dword v1, v3, s[4:5]",
                         4, 64, out, NULL));
  assert_ok(hipFree(out));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_report_names_kernel_workgroup_wave_lane_and_instruction),
      cmocka_unit_test(lanes_of_one_wave_exchange_through_lds_without_a_barrier),
      cmocka_unit_test(workgroups_that_synchronise_may_write_the_same_bytes)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_planted_bugs("gfx950", bugs, COUNT(bugs));
}
