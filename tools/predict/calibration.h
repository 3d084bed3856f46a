// Written by `tilesmith-aiter calibrate`.
// clang-format off

#define FITTED_TO_MI300X { \
  .launch_us = 2.388, \
  .round_us = 0.2854, \
  .fetch_us_per_kib = 0.0466, \
  .throttling = 0.3767, \
  .latency_us = 0.2591, \
  .memory_tbps = 4.575, \
  .fabric_tbps = 8.78, \
  .hit_bytes_per_cycle = 41.37, \
  .miss_gbps = 44.68, \
  .write_tbps = 13.07, \
  .atomic_tbps = 1.5, \
  .overlap = 3.488, \
}

#define FITTED_TO_MI308X { \
  .launch_us = 1, \
  .round_us = 0.1908, \
  .fetch_us_per_kib = 0.2784, \
  .throttling = 0.09885, \
  .latency_us = 0.2754, \
  .memory_tbps = 3.443, \
  .fabric_tbps = 3.86, \
  .hit_bytes_per_cycle = 48.39, \
  .miss_gbps = 89.11, \
  .write_tbps = 12.97, \
  .atomic_tbps = 1.5, \
  .overlap = 6.055, \
}

#define FITTED_TO_MI355X { \
  .launch_us = 1.08, \
  .round_us = 0.2862, \
  .fetch_us_per_kib = 0.2706, \
  .throttling = 0.2559, \
  .latency_us = 0.2917, \
  .memory_tbps = 5.566, \
  .fabric_tbps = 7.645, \
  .hit_bytes_per_cycle = 30.16, \
  .miss_gbps = 50.35, \
  .write_tbps = 7.468, \
  .atomic_tbps = 0.9941, \
  .overlap = 8.449, \
}
