// Counts the waves that have arrived somewhere, in a word that nobody has cleared.
// Included by common.h.
#pragma once

// The upper 56 bits say that the lowest eight are a count. They depend on the word's address, and
// are there only between the first arrival and `close`, so no other contents of memory pass for
// them.
struct ts_counter {
  unsigned long long *word, zero, seen;
  TS_METHOD ts_counter() : word(), zero(), seen() {}
  TS_METHOD explicit ts_counter(unsigned long long *at)
      : word(at), zero(((unsigned long long)at * 0x9e3779b97f4a7c15ull | 1ull << 62) & ~255ull),
        seen(ts_load_shared_word(at)) {}

  TS_METHOD int own_count() const { return seen - zero < 256 ? seen - zero : 0; }
  // Of the others, when the first lane last looked.
  TS_METHOD int count() const { return ts_uniform(own_count()); }

  // Whoever counts this wave also sees what it has stored.
  TS_METHOD void arrive(int lane) {
    ts_release();
    ts_wave_barrier();
    // The whole wave loops, or the compiler takes its lanes to have parted for good.
    while (!ts_uniform(lane == 0 && ts_replace_shared_word(word, seen, zero + own_count() + 1))) {
    }
  }

  // The same where dozens arrive at once, since nobody has to try again. Returns whether this wave
  // is the last of them.
  TS_METHOD bool arrive_among(int all, int lane) {
    if (lane == 0 && seen - zero >= 256) ts_replace_shared_word(word, seen, zero); // or another has
    ts_release();
    ts_wave_barrier();
    if (lane == 0) seen = ts_count_up_shared_word(word);
    return count() == all - 1;
  }

  // For the last to arrive, before it reads what the others have stored.
  TS_METHOD void close(int lane) {
    ts_acquire();
    ts_wave_barrier();
    if (lane == 0) ts_store_shared_word(word, 0);
  }
};
