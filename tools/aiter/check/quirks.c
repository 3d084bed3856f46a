#include "tools/aiter/check/quirks.h"

#include <fnmatch.h>

static const struct {
  const char *path;
  quirk which;
} quirks[] = {
    {"*/fmoe_fp16_noquant*", QUIRK_MISLABELLED},
    {"*/fmoe_*Int8_g1u1_tkw1_*", QUIRK_MISLABELLED},
    {"*/fmoe_fp16_pertokenFp8_g1u1_vs_?[ie]lu_1tg_32x128.co", QUIRK_UNWRITTEN_SUMS},
    {"*/gfx950/*/fmoe_bf16_pertokenFp8_g1u1_vs_?[ie]lu_1tg_32x128.co", QUIRK_UNWRITTEN_SUMS},
    {"*/f4gemm_*_noBpreShuffle_256x256.co", QUIRK_WHOLE_TILES},
    {"*/MI300/fwd_hd128_fp8_causal*", QUIRK_SCALES_TWICE},
    {"*/gfx942/mla/mla_a8w8_qh8_qseqlen1_gqaratio8_v1.co", QUIRK_UNSCALED_V},
    {"*/mla_a16w16_qh8_qseqlen2_gqaratio8.co", QUIRK_NOT_CAUSAL},
    {"*/gfx950/mla/mla_a8w8_qh64_qseqlen4_gqaratio16*", QUIRK_FEW_KEYS},
};

quirk quirk_of(const aiter_kernel *kernel) {
  for (size_t i = 0; i < sizeof quirks / sizeof *quirks; ++i)
    if (!fnmatch(quirks[i].path, kernel->path, 0)) return quirks[i].which;
  return QUIRK_NONE;
}

const char *quirk_text(quirk which) {
  static const char *const texts[] = {
      [QUIRK_MISLABELLED] = "its matrix instructions are not of the type in its name",
      [QUIRK_UNWRITTEN_SUMS] = "one copy of its last loop does not write the sums that it reads",
      [QUIRK_WHOLE_TILES] = "it writes whole tiles whatever m is, so m is a multiple",
      [QUIRK_SCALES_TWICE] = "it applies the scales of Q and K again for a second tile, so their "
                             "product is 1",
      [QUIRK_UNSCALED_V] = "it does not apply the cache's scale to V, so that scale is 1",
      [QUIRK_NOT_CAUSAL] = "its manifest calls it causal, but it has no mask",
      [QUIRK_FEW_KEYS] = "all splits write the same rows, and its main loop needs a load to be "
                         "late, so it has one split of at most 128 keys",
  };
  return texts[which];
}
