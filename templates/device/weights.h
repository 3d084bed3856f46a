// Weights that are narrower than the activations, on their way from a lane's chunk to 16 bits. A
// format's `expand` gives one run of eight, and `Scale` is its entry among the packed scales.
// Include it after a family's header.
#pragma once

// ---- nibbles16x32: word w of a chunk holds the w-th pair of each run, with one of the two in each
// half. `pair` gives the two whose nibbles are the lowest.

template <class Format> struct ts_nibbles {
  template <class T> TS_DEVICE ts_words<4> expand(ts_words<4> packed, int run, unsigned entry) {
    ts_words<4> weights;
    TS_UNROLL for (int i = 0; i < 4; ++i) {
      weights[i] = Format::template pair<T>(packed[i], run, entry);
    }
    return weights;
  }
};

struct ts_int4_weights : ts_nibbles<ts_int4_weights> {
  typedef unsigned short Scale;
  template <class T> TS_DEVICE unsigned pair(unsigned word, int run, unsigned scale) {
    return ts_scale_nibbles(T(), word, run, scale, 8);
  }
};

// The zero point is the entry's upper half.
struct ts_int4_zeros_weights : ts_nibbles<ts_int4_zeros_weights> {
  typedef unsigned Scale;
  template <class T> TS_DEVICE unsigned pair(unsigned word, int run, unsigned entry) {
    return ts_scale_nibbles(T(), word, run, entry, entry >> 16);
  }
};

struct ts_mxfp4_weights : ts_nibbles<ts_mxfp4_weights> {
  typedef unsigned char Scale;
  template <class T> TS_DEVICE unsigned pair(unsigned word, int run, unsigned e8m0) {
    return ts_scale_e2m1(T(), word, run, ts_e8m0_value(e8m0));
  }
};

// The entry is the e4m3 scales of the chunk's halves. Their products are exact in 16 bits.
struct ts_nvfp4_weights : ts_nibbles<ts_nvfp4_weights> {
  typedef unsigned short Scale;
  template <class T> TS_DEVICE unsigned pair(unsigned word, int run, unsigned entry) {
    return ts_scale_e2m1_by_e4m3(T(), word, run, entry >> run / 2 * 8);
  }
};

// ---- The other orders follow K.

struct ts_plain_mxfp4_weights {
  typedef unsigned char Scale;
  static constexpr int FORMAT = ts_mxfp4::FORMAT;
  template <class T> TS_DEVICE ts_words<4> expand(ts_words<4> packed, int run, unsigned e8m0) {
    return ts_convert_e2m1(T(), packed[run], ts_as_float(e8m0 << 23));
  }
};

// `pair` gives those of a word's lower or upper half.
template <class Format> struct ts_bytes {
  typedef unsigned char Scale;
  template <class T> TS_DEVICE ts_words<4> expand(ts_words<4> packed, int run, unsigned e8m0) {
    ts_words<4> weights;
    TS_UNROLL for (int i = 0; i < 4; ++i) {
      weights[i] = Format::pair(T(), run ? packed[2 + i / 2] : packed[i / 2], i % 2, e8m0);
    }
    return weights;
  }
};

struct ts_fp8_weights : ts_bytes<ts_fp8_weights> {
  template <class T> TS_DEVICE unsigned pair(T, unsigned word, bool upper, unsigned) {
    return ts_scale_e4m3(T(), word, upper, 127);
  }
};

struct ts_mxfp8_weights : ts_bytes<ts_mxfp8_weights> {
  static constexpr int FORMAT = ts_mxfp8::FORMAT;
  template <class T> TS_DEVICE unsigned pair(T, unsigned word, bool upper, unsigned e8m0) {
    return ts_scale_e4m3(T(), word, upper, e8m0);
  }
};

struct ts_i8_weights : ts_bytes<ts_i8_weights> {
  template <class T> TS_DEVICE unsigned pair(T, unsigned word, bool upper, unsigned) {
    const float values[2] = {(float)ts_i8::get(word, 2 * upper),
                             (float)ts_i8::get(word, 2 * upper + 1)};
    return T::pack_short(values);
  }
};

// One of the parts of K in a chunk, for an atom that takes one chunk.
template <class Weights, class T>
TS_DEVICE void ts_expand_part(ts_words<4> (&chunks)[1], ts_words<4> packed, int part,
                              unsigned entry) {
  chunks[0] = Weights::template expand<T>(packed, part, entry);
}
