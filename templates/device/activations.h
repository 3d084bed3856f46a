// Arithmetic on single values. `real` is float, or double where 32-bit integers must stay exact.
// Included by common.h.
#pragma once

constexpr float TS_LOG2_E = 1.44269504f;

template <class real> TS_DEVICE real ts_saturate(real x, real low, real high) {
  return ts_min(ts_max(x, low), high);
}

// As in BLAS, what has a factor of 0 is not used: it may be NaN.
template <class real> TS_DEVICE real ts_times(real factor, real x) {
#ifdef TS_HAS_LEGACY_PRODUCT
  if constexpr (sizeof(real) == 4) return ts_legacy_product(factor, x);
#endif
  return factor * (factor == 0 ? real(0) : x);
}

// A sum of products of 8-bit codes, in the units of the values that they stand for.
template <class real> TS_DEVICE real ts_scaled(real sum, float a_scale, float b_scale) {
  return sum * a_scale * b_scale;
}

// Unlike ts_min and ts_max, these keep NaN.
template <class real> TS_DEVICE real ts_minimum(real x, real y) { return x < y || x != x ? x : y; }
template <class real> TS_DEVICE real ts_maximum(real x, real y) { return x > y || x != x ? x : y; }
template <class real> TS_DEVICE real ts_clamp(real x, real low, real high) {
  return ts_minimum(ts_maximum(x, low), high);
}

// What a limit makes of gate and up. NaN stays.
template <class real> TS_DEVICE real ts_limit_gate(real gate, float limit) {
  return gate > limit ? limit : gate;
}
template <class real> TS_DEVICE real ts_limit_up(real up, float limit) {
  return up > limit ? limit : up < -limit ? -limit : up;
}

template <class real> TS_DEVICE real ts_relu(real x) { return x < 0 ? real(0) : x; }
template <class real> TS_DEVICE real ts_exp(real x) { return ts_exp2((float)x * TS_LOG2_E); }
template <class real> TS_DEVICE real ts_log(real x) { return ts_natural_log((float)x); }
template <class real> TS_DEVICE real ts_sqrt(real x) { return ts_square_root((float)x); }
template <class real> TS_DEVICE real ts_rsqrt(real x) { return ts_reciprocal(ts_sqrt((float)x)); }
template <class real> TS_DEVICE real ts_sigmoid(real x) {
  return ts_reciprocal(1 + ts_exp2((float)x * -TS_LOG2_E));
}
template <class real> TS_DEVICE real ts_silu(real x) { return x * ts_sigmoid(x); }

template <class real> TS_DEVICE real ts_tanh(real value) {
  const float x = (float)value, square = x * x;
  // Near zero the sigmoid form cancels.
  const float series =
      x + x * square * (-1.f / 3 + square * (2.f / 15 + square * (-17.f / 315 + square * .0218f)));
  return square < 1.f / 16 ? series : 2 * ts_sigmoid(2 * x) - 1;
}

template <class real> TS_DEVICE real ts_gelu_tanh(real value) {
  constexpr float SLOPE = -2 * 0.797884561f * TS_LOG2_E;
  const float x = (float)value;
  return value * ts_reciprocal(1 + ts_exp2(x * (SLOPE + SLOPE * 0.044715f * x * x)));
}

template <class real> TS_DEVICE real ts_gelu(real value) {
  // The normal distribution's tail is t * 2^(p(t) - x^2 / ln 4); the fit p is within 1e-7 of it.
  const float x = (float)value, t = ts_reciprocal(1 + 0.4f * ts_abs(x));
  float p = 0.273907705f * t - 1.40268026f;
  p = ((p * t + 2.80086739f) * t - 2.51480554f) * t + 0.773950186f;
  p = (((p * t - 0.258337758f) * t + 0.536006034f) * t + 1.43861545f) * t - 2.64752309f;
  const float tail = t * ts_exp2(p - x * x * (TS_LOG2_E / 2));
  return value * (x < 0 ? tail : 1 - tail);
}
