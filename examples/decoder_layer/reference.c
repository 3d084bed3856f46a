// The layer in plain loops, to check the kernels' result.
#include <math.h>

#include "layer.h"

double angle(int position, int pair) {
  return position * pow(10000, -2.0 * pair / DIM);
}

static void norm(const double *x, const bf16 *weight, int count, double *y) {
  double square = 0;
  for (int i = 0; i < count; ++i)
    square += x[i] * x[i] / count;
  for (int i = 0; i < count; ++i)
    y[i] = x[i] / sqrt(square + 1e-6) * from_bf16(weight[i]);
}

// y += factor * matrix * x
static void multiply(const void *matrix, int rows, int columns, const double *x, double factor,
                     double *y) {
  for (int i = 0; i < rows * columns; ++i)
    y[i / columns] += factor * from_bf16(((const bf16 *)matrix)[i]) * x[i % columns];
}

static void rotate(double *head, int position) {
  for (int i = 0; i < DIM / 2; ++i) {
    const double a = head[i], b = head[i + DIM / 2], turn = angle(position, i);
    head[i] = a * cos(turn) - b * sin(turn);
    head[i + DIM / 2] = b * cos(turn) + a * sin(turn);
  }
}

static void attend(double qkv[][QKV_SIZE], int token, int head, double *out) {
  const int q = head * DIM, k = Q_SIZE + head / (HEADS / KV_HEADS) * DIM, v = k + KV_SIZE;
  double total = 0;
  for (int key = 0; key <= token; ++key) {
    double score = 0;
    for (int i = 0; i < DIM; ++i)
      score += qkv[token][q + i] * qkv[key][k + i] / sqrt(DIM);
    total += exp(score);
    for (int i = 0; i < DIM; ++i)
      out[q + i] += exp(score) * qkv[key][v + i];
  }
  for (int i = 0; i < DIM; ++i)
    out[q + i] /= total;
}

static void add_experts(const weights *w, const double *x, double *y) {
  double logits[EXPERTS] = {0}, scores[EXPERTS], total = 0;
  multiply(w->router, EXPERTS, HIDDEN, x, 1, logits);
  for (int e = 0; e < EXPERTS; ++e) {
    int better = 0;
    for (int other = 0; other < EXPERTS; ++other)
      better += logits[other] > logits[e];
    total += scores[e] = better < TOPK ? exp(logits[e]) : 0;
  }
  for (int e = 0; e < EXPERTS; ++e) {
    double inner[2 * INTER] = {0};
    multiply(w->gate_up[e], 2 * INTER, HIDDEN, x, 1, inner);
    for (int i = 0; i < INTER; ++i)
      inner[i] = inner[i] / (1 + exp(-inner[i])) * inner[INTER + i];
    multiply(w->down[e], HIDDEN, INTER, inner, scores[e] / total, y);
  }
}

void reference(const weights *w, const bf16 *input, double output[TOKENS][HIDDEN]) {
  double qkv[TOKENS][QKV_SIZE] = {{0}};
  for (int token = 0; token < TOKENS; ++token) {
    double *stream = output[token], normed[HIDDEN], attended[Q_SIZE] = {0};
    for (int i = 0; i < HIDDEN; ++i)
      stream[i] = from_bf16(*input++);
    norm(stream, w->attention_norm, HIDDEN, normed);
    multiply(w->qkv, QKV_SIZE, HIDDEN, normed, 1, qkv[token]);
    for (int at = 0; at < Q_SIZE + KV_SIZE; at += DIM) {
      norm(&qkv[token][at], at < Q_SIZE ? w->q_norm : w->k_norm, DIM, &qkv[token][at]);
      rotate(&qkv[token][at], token);
    }
    for (int head = 0; head < HEADS; ++head)
      attend(qkv, token, head, attended);
    multiply(w->output, HIDDEN, Q_SIZE, attended, 1, stream);
    norm(stream, w->experts_norm, HIDDEN, normed);
    add_experts(w, normed, stream);
  }
}
