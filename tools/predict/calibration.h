// Written by `tilesmith-aiter calibrate`.
// clang-format off

#define FITTED_TO_MI300X { \
  .launch_us = 2.421, \
  .round_us = 0.2859, \
  .fetch_us_per_kib = 0.04673, \
  .throttling = 0.3772, \
  .latency_us = 0.2569, \
  .memory_tbps = 4.575, \
  .fabric_tbps = 8.96, \
  .hit_bytes_per_cycle = 40.51, \
  .miss_gbps = 44.27, \
  .write_tbps = 13.01, \
  .atomic_tbps = 1.5, \
  .overlap = 3.492, \
}

#define FITTED_TO_MI308X { \
  .launch_us = 1, \
  .round_us = 0.1986, \
  .fetch_us_per_kib = 0.2863, \
  .throttling = 0.09967, \
  .latency_us = 0.2761, \
  .memory_tbps = 3.443, \
  .fabric_tbps = 3.858, \
  .hit_bytes_per_cycle = 48.73, \
  .miss_gbps = 89.32, \
  .write_tbps = 12.94, \
  .atomic_tbps = 1.5, \
  .overlap = 6.017, \
}

#define FITTED_TO_MI355X { \
  .launch_us = 1.088, \
  .round_us = 0.2902, \
  .fetch_us_per_kib = 0.2726, \
  .throttling = 0.2567, \
  .latency_us = 0.2925, \
  .memory_tbps = 5.572, \
  .fabric_tbps = 7.648, \
  .hit_bytes_per_cycle = 30.19, \
  .miss_gbps = 50.43, \
  .write_tbps = 7.473, \
  .atomic_tbps = 0.9941, \
  .overlap = 8.486, \
}
