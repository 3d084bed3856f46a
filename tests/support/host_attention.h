// Stands in for kernels of attention: computes in f32 on the host, with a fault of choice.
#ifndef TESTS_SUPPORT_HOST_ATTENTION_H
#define TESTS_SUPPORT_HOST_ATTENTION_H

#include "runtime/dispatch/context.h"

typedef enum attention_fault {
  ATTENDS_RIGHTLY,
  // Inexact, but what a correct kernel may do.
  SUMS_ROUNDED_WEIGHTS,
  // Wrong.
  HAS_COARSE_TANH,
  DROPS_KV_BLOCK,
  DROPS_LAST_KEY,
  SEES_ONE_KEY_AHEAD,
  SEES_ONE_KEY_BEHIND,
  ALIGNS_TOP_LEFT,
  COUNTS_SINK_PER_SPLIT,
  SCALES_SINK,
  TAKES_PAGES_IN_ORDER,
  READS_NEXT_TABLE_ENTRY,
  WRAPS_AT_4_GIB,
  MASKS_VALUES_BY_WEIGHT,
  INTERLEAVES_GROUPS,
  USES_FIRST_SCALE,
  CAPS_AFTER_BIAS,
  SHIFTS_ALIBI,
  SHIFTS_CHUNKS,
  ROUNDS_BY_THE_BATCH,
  KEEPS_NO_MAXIMUM,
  SUBTRACTS_INFINITIES,
  WRITES_LSE_IN_BASE_2,
  TRUNCATES_WEIGHTS,
  TRUNCATES_OUTPUT,
  ADDS_TO_OLD_WORKSPACE,
  WRITES_PAST_A_SEQUENCE,
  LEAVES_SPARE_TOKENS,
  // Wrong only on hard values.
  FLUSHES_SMALL_WEIGHTS,
  MERGES_BY_LSE,
  HIDES_NAN_SCORES,
  OVERFLOWS_BEFORE_DIVIDING,
} attention_fault;

extern attention_fault host_attention_fault;

// For gfx942: `bf16_any`, `f16_any`, `fp8_any`, `bf16_d64` and `bf16_d64_softcap_paged`. For sm_90:
// `bf16_any`.
extern const ts_set attention_mock_set;

// From now on the context's attention runs on the host, which must be able to read its memory.
void attend_on_host(ts_context *context);

#endif
