// A small decoder layer with experts, built like Qwen3's.
#ifndef LAYER_H
#define LAYER_H

#include <stdint.h>
#include <string.h>

enum { HIDDEN = 128, HEADS = 4, KV_HEADS = 2, DIM = 64, EXPERTS = 8, TOPK = 2, INTER = 64 };
enum { Q_SIZE = HEADS * DIM, KV_SIZE = KV_HEADS * DIM, QKV_SIZE = Q_SIZE + 2 * KV_SIZE };
enum { TOKENS = 6 };

typedef uint16_t bf16;

// As a checkpoint has them.
typedef struct weights {
  bf16 attention_norm[HIDDEN], q_norm[DIM], k_norm[DIM], experts_norm[HIDDEN];
  bf16 qkv[QKV_SIZE][HIDDEN], output[HIDDEN][Q_SIZE], router[EXPERTS][HIDDEN];
  bf16 gate_up[EXPERTS][2 * INTER][HIDDEN], down[EXPERTS][HIDDEN][INTER];
} weights;

static inline float from_bf16(bf16 value) {
  const uint32_t bits = (uint32_t)value << 16;
  float wide;
  memcpy(&wide, &bits, sizeof wide);
  return wide;
}

// The angle by which a head's pair turns at a position.
double angle(int position, int pair);
// The layer's output for one sequence, on the host and in double precision.
void reference(const weights *w, const bf16 *input, double output[TOKENS][HIDDEN]);

#endif
