// Known answers for the instructions and modifiers that C expressions do not reach.
#include "tests/sim/support/answers.h"

#define MASK(code) code "; v_cndmask_b32 v10, 0, 1, vcc"
#define GLOBAL(code) code "; global_load_dword v10, v7, s[16:17]"
#define LDS(code) code "; ds_read_b32 v10, v7"
#define BUFFER(bytes) "s_mov_b64 s[8:9], s[16:17]; s_mov_b32 s10, " #bytes ";"
#define STRIDED(stride, records)                                                                   \
  "global_store_dword v7, v5, s[16:17] offset:4;" BUFFER(records) "s_or_b32 s9, s9, " #stride      \
                                                                  " << 16;"
#define SKIPPING(code) "s_setvskip s12, s13;" code "; s_setvskip 0, 0"
#define SDWA(dst, unused, first, second)                                                           \
  " dst_sel:" #dst " dst_unused:UNUSED_" #unused " src0_sel:" #first " src1_sel:" #second

static const known_answer on_gfx950[] = {
    {SCC("s_add_i32 s20, s12, s13"), 0x7fffffff, 1, 0, 1},
    {SCC("s_add_i32 s20, s12, s13"), 0xffffffff, 1, 0, 0},
    {SCC("s_sub_u32 s20, s12, s13"), 1, 2, 0, 1},
    {SCC("s_lshl_b32 s20, s12, 1"), 0x80000000, 0, 0, 0},
    {SCC("s_min_u32 s20, s12, s13"), 1, 2, 0, 1},
    {SCC("s_cmpk_lt_i32 s12, 0xffff"), 0, 0, 0, 0},
    {SCC("s_cmpk_lt_u32 s12, 0xffff"), 0x10000, 0, 0, 0},
    {SCC("s_bitcmp1_b64 s[12:13], 33"), 0, 2, 0, 1},
    {SCALAR("s_mov_b32 s20, s12; s_mulk_i32 s20, 0xfffe"), 5, 0, 0, (uint32_t)-10},
    {SCALAR("s_mov_b32 s20, s12; s_addk_i32 s20, 0x8000"), 0x10000, 0, 0, 0x8000},
    {SCALAR("s_absdiff_i32 s20, s12, s13"), 2, 7, 0, 5},
    {SCALAR("s_ff0_i32_b32 s20, s12"), 0xffffffff, 0, 0, 0xffffffff},
    {SCALAR("s_flbit_i32 s20, s12"), 0xffff0000, 0, 0, 16},
    {SCALAR("s_bcnt0_i32_b32 s20, s12"), 7, 0, 0, 29},
    {SCALAR("s_brev_b32 s20, s12"), 6, 0, 0, 0x60000000},
    {SCALAR("s_pack_hh_b32_b16 s20, s12, s13"), 0x11112222, 0x33334444, 0, 0x33331111},
    {SCALAR("s_cmp_eq_u32 0, 1; s_mov_b32 s20, 5; s_cmov_b32 s20, s12"), 9, 0, 0, 5},
    {"s_andn2_saveexec_b64 s[20:21], -1; v_mov_b32 v10, 1; s_mov_b64 exec, s[20:21]", 0, 0, 0,
     0xdddddddd},
    {"v_cmpx_lt_u32 vcc, v4, v5; v_mov_b32 v10, 1; s_mov_b64 exec, 1", 2, 1, 0, 0xdddddddd},
    {"s_set_gpr_idx_on s14, gpr_idx(SRC0); v_mov_b32 v10, v4; s_set_gpr_idx_off", 7, 8, 1, 8},
    {"s_set_gpr_idx_on s14, gpr_idx(DST); v_mov_b32 v8, v4; s_set_gpr_idx_off", 7, 8, 2, 7},
    {"v_accvgpr_write_b32 a3, v4; s_set_gpr_idx_on s14, gpr_idx(SRC0); v_accvgpr_read_b32 v10, a1;"
     "s_set_gpr_idx_off",
     7, 0, 2, 7},
    {SKIPPING("v_mov_b32 v10, 1"), 4, 2, 0, 0xdddddddd},
    {SKIPPING("v_mov_b32 v10, 1"), 4, 1, 0, 1},
    {SCALAR("s_mov_b32 s20, 0;" SKIPPING("s_mov_b32 s20, 1")), 4, 2, 0, 1},
    {GLOBAL(SKIPPING("global_atomic_add v7, v5, s[16:17]")), 4, 2, 0, 4},
    {LDS(SKIPPING("ds_write_b32 v7, v5")), 4, 2, 0, 4},

    {GLOBAL("s_store_dword s13, s[16:17], 0 glc"), 1, 2, 0, 2},
    {GLOBAL("s_store_dwordx2 s[12:13], s[16:17], 0") " offset:4", 1, 2, 0, 2},
    {GLOBAL("s_atomic_dec s13, s[16:17], 0"), 5, 9, 0, 4},
    {GLOBAL("s_atomic_dec s13, s[16:17], 0"), 0, 9, 0, 9},
    {GLOBAL("s_atomic_inc s13, s[16:17], 0"), 9, 9, 0, 0},
    {"s_atomic_add s13, s[16:17], 0 glc" WAIT "v_mov_b32 v10, s13", 5, 9, 0, 5},
    {GLOBAL("s_mov_b32 s15, s12; s_atomic_cmpswap s[14:15], s[16:17], 0"), 5, 0, 7, 7},

    // Memory holds a and then b, and v6 is the index or the offset.
    {STRIDED(4, 2) "buffer_load_dword v10, v6, s[8:11], 0 idxen", 1, 2, 1, 2},
    {STRIDED(4, 1) "buffer_load_dword v10, v6, s[8:11], 0 idxen", 1, 2, 1, 0},
    {STRIDED(4, 1) "buffer_load_dword v10, v6, s[8:11], 4 idxen", 1, 2, 0, 2},
    {STRIDED(2, 2) "v_mov_b32 v7, 2; buffer_load_dword v10, v[6:7], s[8:11], 0 idxen offen;"
                   "v_mov_b32 v7, 0",
     1, 2, 1, 2},
    {STRIDED(4, 8) "buffer_load_dword v10, v6, s[8:11], 0 offen", 1, 2, 4, 2},
    {STRIDED(4, 4) "buffer_load_dword v10, v6, s[8:11], 0 offen", 1, 2, 4, 0},

    {"v_cvt_pk_u8_f32 v10, v4, v5, v6", TWO, 2, 0x11223344, 0x11023344},
    {"v_cvt_pk_u8_f32 v10, v4, v5, v6", 0x43c80000, 4, 0x11223344, 0x112233ff}, // 400
    // 1 and 5, then 10 and -40, over a scale of 2 or 2.5. A tie goes to the even code.
    {"v_cvt_scalef32_pk_fp4_f32 v10, v4, v5, v6", ONE, 0x40a00000, TWO, 0xdddddd41},
    {"v_cvt_scalef32_pk_fp4_f32 v10, v4, -v5, v6 op_sel:[0,0,1,0]", 0x41200000, 0x42200000,
     0x40200000, 0xddddf6dd},
    {"v_cvt_scalef32_pk_fp4_bf16 v10, v4, v6 op_sel:[0,0,0,1]", 0x40a03f80, 0, TWO, 0xdd41dddd},
    {"v_cvt_scalef32_pk_fp8_f32 v10, v4, v5, v6 op_sel:[0,0,0,1]", TWO, FOUR, TWO, 0x4038dddd},
    {"v_cvt_scalef32_pk_bf8_f16 v10, v4, v6 op_sel:[0,0,1]", 0xc4004000, 0, TWO, 0xc03cdddd},
    {"v_cvt_scalef32_pk_bf16_fp8 v10, v4, v6 op_sel:[1,0,0]", 0xc0380000, 0, FOUR, 0xc1004080},
    {"v_cvt_scalef32_pk_f16_bf8 v10, v4, v6", 0xc03c, 0, TWO, 0xc4004000},
    {"v_cvt_scalef32_pk_bf16_fp4 v10, v4, v6 op_sel:[0,1,0]", 0x00f10000, 0, TWO, 0xc1403f80},
    {HIGH("v_cvt_scalef32_pk_f32_fp4 v[10:11], v4, 0.5 op_sel:[1,0,0]"), 0x6100, 0, 0, TWO},

    {"v_perm_b32 v10, v4, v5, v6", 0x80112233, 0x44556677, 0x0b0c0d04, 0xff00ff33},
    {"v_perm_b32 v10, v4, v5, v6", 0x00008000, 0x80000000, 0x0b0a0908, 0x00ffff00},
    {"v_bitop3_b32 v10, v4, v5, v6 bitop3:0x6c", 0xf0, 0xcc, 0xaa, 0x6c},
    {"v_alignbyte_b32 v10, v4, v5, v6", 0x11223344, 0x55667788, 1, 0x44556677},
    {"v_bfe_i32 v10, v4, v5, v6", 0x00000f00, 8, 4, 0xffffffff},
    {"v_bfrev_b32 v10, v4", 6, 0, 0, 0x60000000},
    {"v_ffbh_i32 v10, v4", 0xffffffff, 0, 0, 0xffffffff},
    {"v_mad_u32_u16 v10, v4, v5, v6 op_sel:[1,0,0,0]", 0x00030001, 0x00070005, 1, 16},
    {"v_mad_i16 v10, v4, v5, v6 op_sel:[0,0,0,1] clamp", 300, 300, 0, 0x7fffdddd},
    {"v_add_u16 v10, v4, v5", 0x1ffff, 2, 0, 1},
    {"v_pk_sub_i16 v10, v4, v5 clamp", 0x80000005, 0x00010007, 0, 0x8000fffe},
    {"v_pk_add_u16 v10, v4, -1 op_sel_hi:[1,0]", 0x00050000, 0, 0, 0x0004ffff},
    {"v_pk_max_i16 v10, v4, v5", 0xffff0001, 0x0000fffe, 0, 0x00000001},
    {"v_dot4_i32_i8 v10, v4, v5, v6", 0xff020304, 0x05060708, 100, 160},
    {"v_dot8_u32_u4 v10, v4, v5, v6", 0xf0000001, 0x20000003, 1, 34},
    {"v_mov_b32 v10, v6; v_dot2c_i32_i16 v10, v4, v5", 0xffff0002, 0x00030004, 10, 15},
    {"v_cvt_pk_i16_i32 v10, v4, v5", 70000, (uint32_t)-2, 0, 0xfffe7fff},
    {"v_ashr_pk_i8_i32 v10, v4, v5, v6", 4000, (uint32_t)-8, 2, 0xddddfe7f},
    {MASK("v_mad_u64_u32 v[10:11], vcc, v4, v5, -1"), 1, 1, 0, 1},
    {"v_add_u32_sdwa v10, sext(v4), v5" SDWA(DWORD, PAD, BYTE_2, WORD_1), 0x00fe0000, 0x00050000, 0,
     3},
    {"v_add_u32_sdwa v10, v4, v5" SDWA(BYTE_1, PRESERVE, DWORD, DWORD), 0x100, 0x23, 0, 0xdddd23dd},
    {"v_add_u32_sdwa v10, v4, v5" SDWA(BYTE_1, SEXT, DWORD, DWORD), 0x80, 1, 0, 0xffff8100},
    {"v_add_f16_sdwa v10, -v4, |v5|" SDWA(WORD_1, PAD, WORD_1, WORD_0), 0x3c000000, 0xc400, 0,
     0x42000000},

    {"v_exp_f32 v10, v4", 0xbf800000, 0, 0, 0x3f000000},
    {"v_exp_f32 v10, v4", 0xc2fe0000, 0, 0, 0}, // 2^-127 is flushed
    {"v_log_f32 v10, v4", FOUR, 0, 0, TWO},
    {"v_rsq_f32 v10, v4", FOUR, 0, 0, 0x3f000000},
    {"v_sqrt_f16 v10, v4", 0x4400, 0, 0, 0x4000},
    {"v_sin_f32 v10, v4", 0x3e800000, 0, 0, ONE},
    {"v_fract_f32 v10, v4", 0x80000001, 0, 0, 0x3f7fffff},
    {"v_frexp_mant_f32 v10, v4", 0x40c00000, 0, 0, 0x3f400000},
    {"v_frexp_exp_i32_f32 v10, v4", 0x40c00000, 0, 0, 3},
    {"v_max_f32 v10, v4, v5", 0x80000000, 0, 0, 0},
    {"v_min_f32 v10, v4, v5", QUIET_NAN, TWO, 0, TWO},
    {"v_med3_f32 v10, v4, v5, v6", FOUR, QUIET_NAN, TWO, TWO},
    {"v_maximum3_f32 v10, v4, v5, v6", FOUR, QUIET_NAN, TWO, QUIET_NAN},
    {"v_add_f32_e64 v10, v4, v5 clamp", QUIET_NAN, 0, 0, 0},
    {"v_mul_f32 v10, 0.15915494, v4", ONE, 0, 0, 0x3e22f983},
    {"v_fma_f16 v10, v4, v5, 1.0 op_sel:[1,0,0,0]", 0x40000000, 0x4200, 0, 0xdddd4700},
    {"v_pk_add_f16 v10, v4, v5 neg_hi:[0,1]", 0x44004400, 0x3c003c00, 0, 0x42004500},
    {"v_dot2_f32_f16 v10, v4, v5, v6", 0x3c004000, 0x3c003c00, ONE, FOUR},
    {"v_dot2_f32_bf16 v10, v4, v5, v6", 0x3f804000, 0x3f803f80, ONE, FOUR},
    {HIGH("v_pk_mov_b32 v[10:11], v[4:5], v[4:5] op_sel:[1,0]"), 7, 8, 0, 7},
    {HIGH("v_cvt_f64_f32 v[10:11], v4; v_fmac_f64 v[10:11], 0x40080000, v[10:11]"), ONE, 0, 0,
     0x40100000},
    {MASK("v_cmp_class_f32 vcc, v4, v5"), 0x80000001, 0x10, 0, 1},
    {MASK("v_cmp_class_f16 vcc, v4, v5"), 0x7c01, 0x3fe, 0, 0},
    {"v_cvt_i32_f32 v10, v4", 0x7f800000, 0, 0, 0x7fffffff},
    {"v_cvt_u32_f32 v10, v4", QUIET_NAN, 0, 0, 0},
    {"v_cvt_off_f32_i4 v10, v4", 8, 0, 0, 0xbf000000},
    {"v_cvt_pkrtz_f16_f32 v10, v4, v5", 0x3f803fff, 0xc8000000, 0, 0xfbff3c01},
    {"v_cvt_pk_bf16_f32 v10, v4, v5", 0x3f808000, 0x3f818000, 0, 0x3f823f80},
    {"v_cvt_f32_bf16 v10, v4", 0x12343f80, 0, 0, ONE},
    {"v_cvt_f32_fp8_sdwa v10, v4 src0_sel:BYTE_2", 0x00380000, 0, 0, ONE},
    {HIGH("v_cvt_pk_f32_bf8_sdwa v[10:11], v4 src0_sel:WORD_1"), 0x403c0000, 0, 0, TWO},
    {"v_cvt_pk_fp8_f32 v10, v4, v5 op_sel:[0,0,1]", ONE, 0x43e00000, 0, 0x7e38dddd},

    {"global_load_sbyte v10, v7, s[16:17] offset:1", 0x8000, 0, 0, 0xffffff80},
    {"global_load_short_d16_hi v10, v7, s[16:17]", 0x1234, 0, 0, 0x12340000}, // with ECC
    {"ds_read_i8_d16 v10, v7", 0x80, 0, 0, 0xff80},
    {GLOBAL("global_store_byte_d16_hi v7, v5, s[16:17] offset:1"), 0x11111111, 0x00220000, 0,
     0x11112211},
    {LDS("ds_write_b16_d16_hi v7, v5"), 0x11111111, 0x22330000, 0, 0x11112233},
    {"ds_write2st64_b32 v7, v5, v6 offset0:1 offset1:2; ds_read_b32 v10, v7 offset:512", 0, 5, 6,
     6},
    {HIGH("ds_write_b32 v7, v5 offset:12; ds_read2_b32 v[10:11], v7 offset1:3"), 0, 5, 0, 5},
    {BUFFER(4) "buffer_load_dwordx2 v[10:11], off, s[8:11], 0", 7, 0, 0, 7},
    {HIGH(BUFFER(7) "global_store_dword v7, v5, s[16:17] offset:4; buffer_load_dwordx2 v[10:11], "
                    "off, s[8:11], 0"),
     7, 8, 0, 0},
    {BUFFER(0) "buffer_load_ubyte v10, off, s[8:11], 0", 7, 0, 0, 0},
    {GLOBAL(BUFFER(3) "buffer_store_dword v5, off, s[8:11], 0"), 7, 8, 0, 7},
    {BUFFER(0) "s_mov_b32 m0, 0" WAIT "buffer_load_dword off, s[8:11], 0 lds" WAIT LDS(""), 7, 0, 0,
     0},
    {"s_mov_b32 m0, 60; v_mov_b32 v8, 0; s_sub_u32 s20, s16, 4; s_subb_u32 s21, s17, 0;"
     "global_load_lds_ushort v8, s[20:21] offset:4" WAIT "ds_read_b32 v10, v7 offset:64",
     0x12345678, 0, 0, 0x5678},
    {"s_mov_b64 s[20:21], src_shared_base; v_mov_b64 v[8:9], s[20:21]; flat_load_dword v10, v[8:9]",
     7, 0, 0, 7},
    {"scratch_store_dword v7, v4, off offset:8; s_mov_b32 s20, 8; scratch_load_dword v10, off, s20",
     7, 0, 0, 7},
    {"global_atomic_sub v10, v7, v5, s[16:17] sc0", 7, 2, 0, 7},
    {GLOBAL("global_atomic_sub v7, v5, s[16:17]"), 7, 2, 0, 5},
    {GLOBAL("global_atomic_smin v7, v5, s[16:17]"), 7, 0xffffffff, 0, 0xffffffff},
    {GLOBAL("global_atomic_umin v7, v5, s[16:17]"), 7, 0xffffffff, 0, 7},
    {GLOBAL("global_atomic_inc v7, v5, s[16:17]"), 7, 7, 0, 0},
    {GLOBAL("global_atomic_dec v7, v5, s[16:17]"), 0, 7, 0, 7},
    {GLOBAL("v_mov_b32 v7, v4; v_mov_b32 v8, 0; global_atomic_cmpswap v8, v[6:7], s[16:17]; "
            "v_mov_b32 v7, 0"),
     7, 0, 9, 9},
    {GLOBAL(
         "global_atomic_cmpswap v7, v[4:5], s[16:17]; global_atomic_cmpswap v7, v[0:1], s[16:17]"),
     7, 8, 0, 7},
    {GLOBAL("global_atomic_add_f32 v7, v5, s[16:17]"), TWO, TWO, 0, FOUR},
    {GLOBAL("global_atomic_pk_add_f16 v7, v5, s[16:17]"), 0x3c004000, 0x3c004000, 0, 0x40004400},
    {GLOBAL("global_atomic_pk_add_bf16 v7, v5, s[16:17]"), 0x3f804000, 0x3f804000, 0, 0x40004080},
    {"global_atomic_add_x2 v7, v[4:5], s[16:17]; global_load_dword v10, v7, s[16:17] offset:4",
     0x80000000, 2, 0, 3},
    {BUFFER(4) "v_mov_b32 v10, v5; buffer_atomic_swap v10, off, s[8:11], 0 sc0", 7, 8, 0, 7},
    {LDS("ds_cmpst_b32 v7, v5, v6"), 7, 7, 9, 9},
    {LDS("ds_max_f32 v7, v5"), TWO, FOUR, 0, FOUR},
    {"ds_xor_rtn_b32 v10, v7, v5", 7, 1, 0, 7},
};

static const known_answer on_gfx942[] = {
    {"v_cvt_f32_fp8 v10, v4", 0x40, 0, 0, ONE},
    {"v_cvt_pk_bf8_f32 v10, v4, v5", ONE, 0x80000000, 0, 0xdddd0040},
};

// Without ECC, and so with d16 loads that merge.
static const known_answer on_gfx90a[] = {
    {"global_load_short_d16_hi v10, v7, s[16:17]", 0x1234, 0, 0, 0x1234dddd},
    {"ds_read_u8_d16 v10, v7", 0x80, 0, 0, 0xdddd0080},
    {"v_mad_f32 v10, v4, v5, v6", 0x00400000, FOUR, 0, 0},
    {SCALAR("s_getreg_b32 s20, hwreg(HW_REG_SH_MEM_BASES, 16, 16); s_lshl_b32 s20, s20, "
            "16") "; v_mov_b32 v8, 0; v_mov_b32 v9, v10; flat_load_dword v10, v[8:9]",
     7, 0, 0, 7},
};

TEST(answers_on_gfx950) {
  check_answers("gfx950", "", on_gfx950, COUNT(on_gfx950));
}
TEST(answers_on_gfx942) {
  check_answers("gfx942", "", on_gfx942, COUNT(on_gfx942));
}
TEST(answers_on_gfx90a) {
  check_answers("gfx90a", ":sramecc-", on_gfx90a, COUNT(on_gfx90a));
}

static const int sampled_lanes[SAMPLES] = {0, 1, 6, 15, 16, 37, 63};

static const lane_move lane_moves[] = {
    {"v_mov_b32_dpp v10, v0 quad_perm:[1,0,3,2]", {1, 0, 7, 14, 17, 36, 62}},
    {"v_mov_b32_dpp v10, v0 row_shr:2", {99, 99, 4, 13, 99, 35, 61}},
    {"v_mov_b32_dpp v10, v0 row_shl:2 bound_ctrl:1", {2, 3, 8, 0, 18, 39, 0}},
    {"v_mov_b32_dpp v10, v0 row_ror:4", {12, 13, 2, 11, 28, 33, 59}},
    {"v_mov_b32_dpp v10, v0 wave_shr:1", {99, 0, 5, 14, 15, 36, 62}},
    {"v_mov_b32_dpp v10, v0 wave_rol:1", {1, 2, 7, 16, 17, 38, 0}},
    {"v_mov_b32_dpp v10, v0 row_mirror", {15, 14, 9, 0, 31, 42, 48}},
    {"v_mov_b32_dpp v10, v0 row_half_mirror bank_mask:0x2", {99, 99, 1, 99, 99, 34, 99}},
    {"v_mov_b32_dpp v10, v0 row_bcast:15 row_mask:0xa", {99, 99, 99, 99, 15, 99, 47}},
    {"v_add_u32_dpp v10, v0, v0 row_bcast:31 row_mask:0xc", {99, 99, 99, 99, 99, 68, 94}},
    {"v_mov_b32_dpp v10, v0 row_newbcast:3", {3, 3, 3, 3, 19, 35, 51}},
    {"s_mov_b32 exec_lo, -2; v_mov_b32_dpp v10, v0 row_shr:1", {99, 99, 5, 14, 99, 36, 62}},
    {"ds_swizzle_b32 v10, v0 offset:swizzle(SWAP,16)", {16, 17, 22, 31, 0, 53, 47}},
    {"ds_swizzle_b32 v10, v0 offset:swizzle(QUAD_PERM,3,3,0,1)", {3, 3, 4, 13, 19, 39, 61}},
    {"ds_bpermute_b32 v10, v1, v0 offset:8", {2, 3, 8, 17, 18, 39, 1}},
    {"ds_permute_b32 v10, v1, v0 offset:8", {62, 63, 4, 13, 14, 35, 61}},
    {"v_mov_b32 v11, v0; v_permlane32_swap_b32 v10, v11", {99, 99, 99, 99, 99, 5, 31}},
    {"v_mov_b32 v11, v0; v_permlane16_swap_b32 v11, v10", {16, 17, 22, 31, 99, 53, 99}},
    {"v_readlane_b32 s20, v1, 5; v_writelane_b32 v10, s20, 37", {99, 99, 99, 99, 99, 20, 99}},
    {"s_mov_b32 exec_lo, 0x10000; v_readfirstlane_b32 s20, v0; v_mov_b32 v10, s20",
     {99, 99, 99, 99, 16, 16, 16}},
    {"v_mbcnt_lo_u32_b32 v10, 33, 0; v_mbcnt_hi_u32_b32 v10, -1, v10", {0, 1, 2, 2, 2, 7, 33}},
    // LDS holds the halves 0 to 255 in order; the answer is the second half that a lane gets.
    {"v_mov_b32 v8, 0x10001; v_mul_lo_u32 v8, v1, v8; v_add_u32 v8, 0x10000, v8;"
     "v_add_u32 v9, 0x20002, v8; v_lshlrev_b32 v3, 3, v0; ds_write_b64 v3, v[8:9];"
     "ds_read_b64_tr_b16 v[8:9], v3" WAIT "v_lshrrev_b32 v10, 16, v8",
     {16, 17, 22, 31, 80, 149, 223}},
    // The same with bytes.
    {"v_lshlrev_b32 v3, 3, v0; v_mov_b32 v8, 0; v_perm_b32 v8, v3, v3, v8; v_add_u32 v8, "
     "0x03020100, v8;"
     "v_add_u32 v9, 0x04040404, v8; ds_write_b64 v3, v[8:9]; ds_read_b64_tr_b8 v[8:9], v3" WAIT
     "v_bfe_u32 v10, v8, 8, 8",
     {16, 17, 22, 31, 144, 21, 159}},
    // Nibble i of lane l is i ^ (3l + l / 16); the answer is the ninth and tenth that a lane gets.
    {"v_lshrrev_b32 v3, 4, v0; v_mad_u32_u24 v3, v0, 3, v3; v_and_b32 v3, 15, v3;"
     "v_mov_b32 v8, 0x11111111; v_mul_lo_u32 v3, v3, v8; v_xor_b32 v8, 0x76543210, v3;"
     "v_xor_b32 v9, 0xfedcba98, v3; v_lshlrev_b32 v3, 3, v0; ds_write_b64 v3, v[8:9];"
     "ds_read_b64_tr_b4 v[8:9], v3" WAIT "v_and_b32 v10, 255, v9",
     {0xb8, 0xa9, 0xde, 0x47, 0xc9, 0x8f, 0x14}},
    // Each lane fetches the four that its mirror image would.
    {"s_mov_b32 s10, 1008; s_mov_b32 m0, 1024; v_xor_b32 v3, 63, v0; v_lshlrev_b32 v3, 4, v3;"
     "buffer_load_dwordx4 v3, s[8:11], 0 offen lds" WAIT "v_lshlrev_b32 v3, 4, v0;"
     "ds_read_b32 v10, v3 offset:1028",
     {0, 249, 229, 193, 189, 105, 1}},
};

TEST(values_move_between_lanes) {
  check_lane_moves("gfx950", sampled_lanes, lane_moves, COUNT(lane_moves));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(answers_on_gfx950), cmocka_unit_test(answers_on_gfx942),
      cmocka_unit_test(answers_on_gfx90a), cmocka_unit_test(values_move_between_lanes)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
