// Reads and writes of runs. An access is aligned to its size, or to 16 bytes. Included by common.h.
#pragma once

template <class Value> TS_DEVICE Value ts_read_lds(const char *at) { return *(const Value *)at; }
template <class Value> TS_DEVICE void ts_write_lds(char *at, Value value) { *(Value *)at = value; }

template <class T, int COUNT> TS_DEVICE ts_run<T, COUNT> ts_read(const char *at) {
  constexpr int BYTES = COUNT * T::BYTES;
  ts_run<T, COUNT> run;
  if constexpr (BYTES == 1) {
    run[0] = *(const TS_GLOBAL unsigned char *)at;
  } else if constexpr (BYTES == 2) {
    run[0] = *(const TS_GLOBAL unsigned short *)at;
  } else if constexpr (BYTES <= 16) {
    run = *(const TS_GLOBAL ts_run<T, COUNT> *)at;
  } else {
    TS_UNROLL for (int first = 0; first < BYTES / 4; first += 4) {
      const ts_words<4> part = *(const TS_GLOBAL ts_words<4> *)(at + 4 * first);
      TS_UNROLL for (int i = 0; i < 4; ++i) run[first + i] = part[i];
    }
  }
  return run;
}

template <class T, int COUNT> TS_DEVICE void ts_write(char *at, ts_run<T, COUNT> run) {
  if constexpr (COUNT * T::BYTES == 2) {
    *(TS_GLOBAL unsigned short *)at = (unsigned short)run[0];
  } else {
    *(TS_GLOBAL ts_run<T, COUNT> *)at = run;
  }
}

template <class T> TS_DEVICE auto ts_read_element(const char *at) {
  return ts_element<T>(ts_read<T, 1>(at), 0);
}

template <class T> TS_DEVICE void ts_write_element(char *at, float value) {
  ts_write<T, 1>(at, ts_pack<T, 1>(&value));
}

// 16 bytes' worth of elements that lie `stride` bytes apart, at any alignment. Only the first
// `count` are read; the others are unspecified.
template <class T> TS_DEVICE ts_words<4> ts_gather(const char *at, long long stride, int count) {
  constexpr int COUNT = 16 / T::BYTES;
  if (count <= 0) return ts_words<4>{};
  if (count >= COUNT && stride == T::BYTES && (unsigned long long)at % 16 == 0) {
    return ts_read<T, COUNT>(at);
  }
  // The last element is read again rather than branched around, so that all loads overlap.
  ts_run<T, 1> elements[COUNT];
  TS_UNROLL for (int i = 0; i < COUNT; ++i) {
    elements[i] = ts_read<T, 1>(at);
    at += i + 1 < count ? stride : 0;
  }
  return ts_column<T, COUNT>(elements, 0);
}

// 16 bytes at any address, cut from the two aligned chunks around them. Both must be readable.
TS_DEVICE ts_words<4> ts_read_astride(const char *at) {
  const unsigned skipped = (unsigned long long)at % 16;
  const ts_words<8> both = ts_read<ts_f32, 8>(at - skipped);
  // Masks, since clang makes an index of a choice, and then keeps the words in scratch.
  const unsigned by_two = -(skipped >> 3), by_one = -(skipped >> 2 & 1);
  unsigned pairs[6], words[5];
  TS_UNROLL for (int i = 0; i < 6; ++i) pairs[i] = (both[i + 2] & by_two) | (both[i] & ~by_two);
  TS_UNROLL for (int i = 0; i < 5; ++i) words[i] = (pairs[i + 1] & by_one) | (pairs[i] & ~by_one);
  ts_words<4> run;
  TS_UNROLL for (int i = 0; i < 4; ++i) {
    run[i] = ((unsigned long long)words[i + 1] << 32 | words[i]) >> skipped % 4 * 8;
  }
  return run;
}

// ---- Outputs whose type, TS_OUT_..., is a run-time argument

TS_DEVICE int ts_bytes_of(unsigned out) { return out < TS_OUT_F32 ? 2 : 4; }

template <class real> TS_DEVICE real ts_unpack_as(unsigned out, unsigned word) {
  if (ts_bytes_of(out) == 2)
    return out == TS_OUT_F16 ? ts_f16::get(word, 0) : ts_bf16::get(word, 0);
  return out == TS_OUT_I32 ? (real)ts_i32::get(word, 0) : (real)ts_f32::get(word, 0);
}

template <class real> TS_DEVICE real ts_read_as(unsigned out, const char *at) {
  const unsigned word =
      ts_bytes_of(out) == 2 ? ts_read<ts_f16, 1>(at)[0] : ts_read<ts_f32, 1>(at)[0];
  return ts_unpack_as<real>(out, word);
}

// The word that begins with x[0]; a 16-bit type takes x[1] too.
template <class real> TS_DEVICE unsigned ts_pack_as(unsigned out, const real *x) {
  if constexpr (sizeof(real) == 8) {
    if (out == TS_OUT_I32) return ts_i32::pack(x);
  }
  return out == TS_OUT_F32   ? ts_f32::pack(x)
         : out == TS_OUT_F16 ? ts_f16::pack(x)
                             : ts_bf16::pack(x);
}

template <class real> TS_DEVICE void ts_write_as(unsigned out, char *at, real value) {
  const real pair[2] = {value, 0};
  const ts_words<1> word = {ts_pack_as(out, pair)};
  if (ts_bytes_of(out) == 2) {
    ts_write<ts_f16, 1>(at, word);
  } else {
    ts_write<ts_f32, 1>(at, word);
  }
}

// The first `count` of COUNT adjacent elements, at any alignment.
template <class T, int COUNT, class real>
TS_DEVICE void ts_scatter(char *at, const real *values, int count) {
  const ts_run<T, COUNT> run = ts_pack<T, COUNT>(values);
  if (count >= COUNT && (unsigned long long)at % sizeof run == 0) {
    return ts_write<T, COUNT>(at, run);
  }
  TS_UNROLL for (int i = 0; i < COUNT; ++i) {
    const ts_words<1> word = {run[i / T::PER_WORD] >> i % T::PER_WORD * 8 * T::BYTES};
    if (i < count) ts_write<T, 1>(at + i * T::BYTES, word);
  }
}

template <int COUNT, class real>
TS_DEVICE void ts_scatter_as(unsigned out, char *at, const real *values, int count) {
  if constexpr (sizeof(real) == 8) {
    if (out == TS_OUT_I32) return ts_scatter<ts_i32, COUNT>(at, values, count);
  }
  if (out == TS_OUT_F32) return ts_scatter<ts_f32, COUNT>(at, values, count);
  if (out == TS_OUT_F16) return ts_scatter<ts_f16, COUNT>(at, values, count);
  ts_scatter<ts_bf16, COUNT>(at, values, count);
}

// COUNT adjacent elements, at any alignment. Past the first `count`, the last one repeats.
template <int COUNT, class real>
TS_DEVICE void ts_gather_as(unsigned out, const char *at, int count, real *values) {
  unsigned words[COUNT];
  if (ts_bytes_of(out) == 2) {
    TS_UNROLL for (int i = 0; i < COUNT; ++i) {
      words[i] = ts_read<ts_f16, 1>(at + 2 * ts_least(i, count - 1))[0];
    }
  } else {
    TS_UNROLL for (int i = 0; i < COUNT; ++i) {
      words[i] = ts_read<ts_f32, 1>(at + 4 * ts_least(i, count - 1))[0];
    }
  }
  TS_UNROLL for (int i = 0; i < COUNT; ++i) values[i] = ts_unpack_as<real>(out, words[i]);
}
