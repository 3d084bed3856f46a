// Written by `tilesmith-aiter calibrate`.
// clang-format off

#define FITTED_TO_MI300X { \
  .launch_us = 2.4, \
  .round_us = 0.2854, \
  .fetch_us_per_kib = 0.04719, \
  .throttling = 0.3766, \
  .latency_us = 0.2553, \
  .memory_tbps = 4.556, \
  .fabric_tbps = 8.813, \
  .hit_bytes_per_cycle = 41.86, \
  .miss_gbps = 44.85, \
  .write_tbps = 13.12, \
  .atomic_tbps = 1.5, \
  .overlap = 3.398, \
}

#define FITTED_TO_MI308X { \
  .launch_us = 1, \
  .round_us = 0.1907, \
  .fetch_us_per_kib = 0.2783, \
  .throttling = 0.09885, \
  .latency_us = 0.2755, \
  .memory_tbps = 3.443, \
  .fabric_tbps = 3.861, \
  .hit_bytes_per_cycle = 48.39, \
  .miss_gbps = 89.12, \
  .write_tbps = 12.97, \
  .atomic_tbps = 1.5, \
  .overlap = 6.054, \
}

#define FITTED_TO_MI355X { \
  .launch_us = 1.078, \
  .round_us = 0.2861, \
  .fetch_us_per_kib = 0.2707, \
  .throttling = 0.2559, \
  .latency_us = 0.2917, \
  .memory_tbps = 5.566, \
  .fabric_tbps = 7.646, \
  .hit_bytes_per_cycle = 30.15, \
  .miss_gbps = 50.35, \
  .write_tbps = 7.468, \
  .atomic_tbps = 0.9953, \
  .overlap = 8.454, \
}
