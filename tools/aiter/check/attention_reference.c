#include "tools/aiter/check/attention_reference.h"

#include <math.h>
#include <string.h>

#include "tools/aiter/check/matrix.h"
#include "tools/harness/numbers.h"

typedef struct key_weight {
  double value, variance;
} key_weight;

// Of a value among others up to `largest`, which sets the scale of integers and denormals.
static double noise_of(ts_type type, double value, double largest) {
  if (type == TS_I8) return rounding_noise(type, 0) * largest / 127;
  return relative_noise(type) * fmax(value, largest * type_smallest_normal(type));
}

// Softmax of one query's scores. Returns the logarithm of their sum.
static double weigh_keys(const attention_problem *p, const float *q, const float *k, int64_t keys,
                         key_weight *weights) {
  const double scale = 1 / sqrt((double)p->dim);
  double sum = 0, largest = 0;
  for (int64_t j = 0; j < keys; ++j) {
    const dot score = dot_product(q, k + j * p->shape.kv_heads * p->dim, p->dim);
    const double size = scale * sqrt(score.squares), noise = noise_of(p->queries, size, 2 * size);
    weights[j] = (key_weight){exp(scale * score.sum), noise * noise};
    sum += weights[j].value;
    largest = fmax(largest, weights[j].value);
  }
  for (key_weight *w = weights; w < weights + keys; ++w) {
    const double rounding =
        hypot(noise_of(p->products, w->value, largest), p->exp_noise * w->value) / sum;
    w->value /= sum;
    w->variance = w->variance * w->value * w->value + rounding * rounding;
  }
  return log(sum);
}

void judge_attention(trial *t, const attention_problem *p, const float *out, const float *lse) {
  const attention_shape *s = &p->shape;
  key_weight *weights = trial_array(t, s->kv_len, sizeof *weights);
  double *sums = trial_array(t, 2 * p->v_dim, sizeof *sums), *variances = sums + p->v_dim;
  for (int64_t row = 0; row < s->batch * s->q_len * s->heads; ++row) {
    const int64_t batch = row / s->heads / s->q_len, token = row / s->heads % s->q_len;
    const int64_t first =
        batch * s->kv_len * s->kv_heads + row % s->heads / (s->heads / s->kv_heads);
    const int64_t keys =
        (p->kv_lens ? p->kv_lens[batch] : s->kv_len) - (p->causal ? s->q_len - 1 - token : 0);
    const double log_sum = weigh_keys(p, p->q + row * p->dim, p->k + first * p->dim, keys, weights);
    double sum_variance = 0;
    memset(sums, 0, 2 * (size_t)p->v_dim * sizeof *sums);
    for (int64_t j = 0; j < keys; ++j) {
      const float *v = p->v + (first + j * s->kv_heads) * p->v_stride;
      sum_variance += weights[j].variance;
      for (int64_t d = 0; d < p->v_dim; ++d) {
        sums[d] += weights[j].value * v[d];
        variances[d] += weights[j].variance * v[d] * v[d];
      }
    }
    for (int64_t d = 0, i = row * p->v_dim; d < p->v_dim; ++d, ++i) {
      const double noise = sqrt(variances[d] + sum_variance * sums[d] * sums[d]);
      trial_judge(t, i, out[i], sums[d], hypot(noise, rounding_noise(p->out, sums[d])));
    }
    if (lse) trial_judge(t, -1 - row, lse[row], log_sum, sqrt(sum_variance));
  }
}

float *widened(trial *t, ts_type type, const void *elements, int64_t count) {
  float *values = trial_array(t, count, sizeof *values);
  for (int64_t i = 0; i < count; ++i)
    values[i] = (float)load_element(type, elements, i);
  return values;
}
