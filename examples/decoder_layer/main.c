// Runs a decoder layer on a prompt, then on one more token, and checks both. From this folder:
//   tilesmith build full --arch gfx942 --for problems.txt -o set
//   cc main.c reference.c -Iset/runtime -Lset -ltilesmith -Wl,-rpath,"$PWD/set" -lm -o layer
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "layer.h"
#include "tilesmith.h"

enum { PROMPT = TOKENS - 1, PAGE = 4, PAGES = 3, SEQUENCE_PAGES = 2, WORKSPACE = 16 << 20 };

// All that is on the device, in one allocation.
typedef struct memory {
  weights w;
  float cos_sin[TOKENS][DIM];
  bf16 k_cache[PAGES][PAGE][KV_SIZE], v_cache[PAGES][PAGE][KV_SIZE];
  // Of one step. The layer's output is stream + added: the next layer's first norm would add them.
  bf16 stream[TOKENS][HIDDEN], added[TOKENS][HIDDEN];
  bf16 x[TOKENS][HIDDEN], qkv[TOKENS][QKV_SIZE], attended[TOKENS][Q_SIZE];
  float logits[TOKENS][EXPERTS], routed_weights[TOKENS][TOPK];
  int32_t ids[TOKENS][TOPK];
  struct step {
    int32_t positions[TOKENS], slots[TOKENS], page_table[SEQUENCE_PAGES], length;
  } step;
} memory;

static ts_context *context;
static memory *on_device; // the host only takes its members' addresses
static ts_expert_weights gate_up, down;
static ts_weight_order order;
static void *workspace; // the calls run one after another, so they share it

static void check(ts_status status) {
  if (status == TS_OK) return;
  (void)fprintf(stderr, "%s: %s\n", ts_status_name(status), ts_last_error());
  exit(1);
}

// ---- The layer

// x = norm(from + residual), and the residual becomes that sum.
static void norm(int tokens, const void *from, const bf16 *weight, void *residual) {
  ts_norm_args args = ts_norm_defaults();
  args.rows = tokens, args.columns = HIDDEN;
  args.x = (ts_input){from, HIDDEN, 0};
  args.weight.data = weight;
  args.residual = (ts_output){residual, HIDDEN, 0};
  args.y = (ts_output){on_device->x, HIDDEN, 0};
  check(ts_norm(context, &args, NULL));
}

static void project(int tokens, const void *from, const void *matrix, int n, int k, void *to,
                    ts_type out) {
  ts_gemm_args args = ts_gemm_defaults();
  args.m = tokens, args.n = n, args.k = k, args.out = out;
  args.a = (ts_input){from, k, 0};
  args.b = (ts_input){matrix, k, 0};
  args.e = (ts_output){to, n, 0};
  args.workspace = workspace, args.workspace_size = WORKSPACE;
  check(ts_gemm(context, &args, NULL));
}

// Q is rotated where it lies, and K and V go to the cache.
static void rope(memory *m, int tokens) {
  ts_rope_args args = ts_rope_defaults();
  args.tokens = tokens, args.heads = HEADS, args.kv_heads = KV_HEADS, args.dim = DIM;
  args.q = (ts_input){m->qkv[0], DIM, QKV_SIZE};
  args.k = (ts_input){m->qkv[0] + Q_SIZE, DIM, QKV_SIZE};
  args.v = (ts_input){m->qkv[0] + Q_SIZE + KV_SIZE, DIM, QKV_SIZE};
  args.q_out = (ts_output){m->qkv[0], DIM, QKV_SIZE};
  args.qk_norm = 1, args.q_weight.data = m->w.q_norm, args.k_weight.data = m->w.k_norm;
  args.cos_sin = (ts_input){m->cos_sin, DIM, 0}, args.table_rows = TOKENS;
  args.positions.data = m->step.positions, args.slots.data = m->step.slots;
  args.pages = PAGES, args.page = PAGE;
  args.k_cache = (ts_attention_output){m->k_cache, (int64_t)PAGE * KV_SIZE, DIM, KV_SIZE};
  args.v_cache = (ts_attention_output){m->v_cache, (int64_t)PAGE * KV_SIZE, DIM, KV_SIZE};
  check(ts_rope(context, &args, NULL));
}

static void attention(memory *m, int tokens) {
  ts_attention_args args = ts_attention_defaults();
  args.heads = HEADS, args.kv_heads = KV_HEADS, args.dim = DIM, args.mask = TS_MASK_CAUSAL;
  args.q_len = tokens, args.kv_len = (int64_t)SEQUENCE_PAGES * PAGE, args.kv_lens = &m->step.length;
  args.pages = PAGES, args.page = PAGE;
  args.page_table = m->step.page_table, args.page_table_stride = SEQUENCE_PAGES;
  args.q = (ts_attention_input){m->qkv, 0, DIM, QKV_SIZE};
  args.k = (ts_attention_input){m->k_cache, (int64_t)PAGE * KV_SIZE, DIM, KV_SIZE};
  args.v = (ts_attention_input){m->v_cache, (int64_t)PAGE * KV_SIZE, DIM, KV_SIZE};
  args.o = (ts_attention_output){m->attended, 0, DIM, Q_SIZE};
  args.workspace = workspace, args.workspace_size = WORKSPACE;
  check(ts_attention(context, &args, NULL));
}

static void route(memory *m, int tokens) {
  ts_route_args args = ts_route_defaults();
  args.tokens = tokens, args.experts = EXPERTS, args.topk = TOPK, args.dtype = TS_F32;
  args.logits = (ts_input){m->logits, EXPERTS, 0};
  args.ids = (ts_output){m->ids, TOPK, 0};
  args.weights = (ts_output){m->routed_weights, TOPK, 0};
  check(ts_route(context, &args, NULL));
}

static void experts(memory *m, int tokens) {
  ts_moe_args args = ts_moe_defaults();
  args.tokens = tokens, args.hidden = HIDDEN, args.inter = INTER;
  args.experts = EXPERTS, args.topk = TOPK;
  args.ids = m->ids[0], args.ids_weights = m->routed_weights[0];
  args.w1 = gate_up, args.w2 = down, args.order = order;
  args.x = (ts_input){m->x, HIDDEN, 0};
  args.output = (ts_output){m->added, HIDDEN, 0};
  args.workspace = workspace, args.workspace_size = WORKSPACE;
  check(ts_moe(context, &args, NULL));
}

// Nothing here waits for the device, so after the calls' _prepare functions a graph can hold it.
static void layer(memory *m, int tokens) {
  norm(tokens, m->stream, m->w.attention_norm, NULL);
  project(tokens, m->x, m->w.qkv, QKV_SIZE, HIDDEN, m->qkv, TS_BF16);
  rope(m, tokens);
  attention(m, tokens);
  project(tokens, m->attended, m->w.output, HIDDEN, Q_SIZE, m->added, TS_BF16);
  norm(tokens, m->added, m->w.experts_norm, m->stream);
  project(tokens, m->x, m->w.router, EXPERTS, HIDDEN, m->logits, TS_F32);
  route(m, tokens);
  experts(m, tokens);
}

// ---- Its weights and its inputs

// Evenly between `middle` - `spread` and `middle` + `spread`.
static void draw(void *values, size_t bytes, float middle, float spread) {
  static uint32_t state = 1;
  for (size_t i = 0; i < bytes / sizeof(bf16); ++i) {
    state = state * 1664525 + 1013904223;
    const float value = middle + spread * ((float)(state >> 8) * 0x1p-23F - 1);
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    ((bf16 *)values)[i] = (bf16)(bits >> 16);
  }
}

static ts_expert_weights pack_experts(const void *plain, int n, int k, int gated) {
  const ts_packing packing = {sizeof packing, n, k, TS_BF16, .gated = gated, .order = order};
  const ts_checkpoint checkpoint = {sizeof checkpoint, .matrix.weight = plain, .count = EXPERTS};
  size_t bytes;
  void *packed;
  check(ts_packed_size(&packing, &bytes));
  check(ts_malloc(context, EXPERTS * bytes, &packed));
  check(ts_load_weights_on_device(context, &packing, &checkpoint, packed, EXPERTS * bytes, NULL,
                                  NULL));
  return (ts_expert_weights){.data = packed, .expert_stride = (int64_t)(bytes / sizeof(bf16))};
}

static void load(memory *host) {
  draw(&host->w, sizeof host->w, 0, 0.15F);
  draw(&host->w, offsetof(weights, qkv), 1, 0.5F); // the norms'
  for (int position = 0; position < TOKENS; ++position)
    for (int pair = 0; pair < DIM / 2; ++pair) {
      host->cos_sin[position][pair] = (float)cos(angle(position, pair));
      host->cos_sin[position][DIM / 2 + pair] = (float)sin(angle(position, pair));
    }
  check(ts_malloc(context, WORKSPACE, &workspace));
  check(ts_malloc(context, sizeof *host, (void **)&on_device));
  check(ts_copy_to_device(context, on_device, host, sizeof *host));
  check(ts_weight_order_for(context, TS_WEIGHTS_DTYPE, &order));
  gate_up = pack_experts(on_device->w.gate_up, INTER, HIDDEN, 1);
  down = pack_experts(on_device->w.down, HIDDEN, INTER, 0);
}

// Runs the tokens from `first` on. Returns the largest error of a token, as a share of its size.
static double step(memory *host, const void *input, int first, int tokens,
                   double expected[][HIDDEN]) {
  struct step *own = &host->step;
  *own = (struct step){.page_table = {2, 0}, .length = first + tokens};
  for (int i = 0, position = first; i < tokens; ++i, ++position) {
    own->positions[i] = position;
    own->slots[i] = own->page_table[position / PAGE] * PAGE + position % PAGE;
  }
  check(ts_copy_to_device(context, &on_device->step, own, sizeof *own));
  check(ts_copy_to_device(context, on_device->stream, input, tokens * sizeof *host->stream));
  layer(on_device, tokens);
  check(ts_copy_to_host(context, host, on_device, sizeof *host)); // waits for the null stream

  double worst = 0;
  for (int token = 0; token < tokens; ++token) {
    double error = 0, size = 0;
    for (int i = 0; i < HIDDEN; ++i) {
      const double found = from_bf16(host->stream[token][i]) + from_bf16(host->added[token][i]);
      error = hypot(error, found - expected[first + token][i]);
      size = hypot(size, expected[first + token][i]);
    }
    worst = isnan(error) ? INFINITY : fmax(worst, error / size);
  }
  return worst;
}

int main(void) {
  static memory host;
  static bf16 input[TOKENS][HIDDEN];
  static double expected[TOKENS][HIDDEN];
  check(ts_open(ts_linked_set(), NULL, &context));
  load(&host);
  draw(input, sizeof input, 0, 1);
  reference(&host.w, (const bf16 *)input, expected);

  const double prompt = step(&host, input, 0, PROMPT, expected);
  const double next = step(&host, input[PROMPT], PROMPT, 1, expected);
  const int is_right = fmax(prompt, next) < 0x1p-6; // a few roundings to bf16
  printf("%s: the prompt is off by %.2f%%, and the next token by %.2f%%: %s\n",
         ts_device_name(context), 100 * prompt, 100 * next, is_right ? "right" : "wrong");
  ts_close(context);
  return !is_right;
}
