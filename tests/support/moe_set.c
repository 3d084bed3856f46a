#include "tests/support/moe_set.h"

#define PRODUCT(type)                                                                              \
  {.dtype = (type),                                                                                \
   .weights = "dtype",                                                                             \
   .scale = "any",                                                                                 \
   .gated = "any",                                                                                 \
   .out = "any",                                                                                   \
   .layout = "nt",                                                                                 \
   .epilogue = "none",                                                                             \
   .a_op = "none",                                                                                 \
   .b_op = "none",                                                                                 \
   .tile_m = 16,                                                                                   \
   .tile_n = 16,                                                                                   \
   .tile_k = 32,                                                                                   \
   .vector_a = 1,                                                                                  \
   .vector_b = 1,                                                                                  \
   .vector_e = 1,                                                                                  \
   .cluster_m = 1,                                                                                 \
   .cluster_n = 1,                                                                                 \
   .step_cycles = 100}
#define GENERAL(type, scaling)                                                                     \
  {                                                                                                \
    .arch = "gfx942", .op = "moe", .name = type "_" scaling, .general = 1, .threads = 256,         \
    .blocks_per_cu = 1, .row.moe = {                                                               \
      .dtype = (type),                                                                             \
      .x_type = "any",                                                                             \
      .out = "any",                                                                                \
      .weights = "dtype",                                                                          \
      .scale = (scaling),                                                                          \
      .act = "any",                                                                                \
      .form = "staged",                                                                            \
      .reduce = "any",                                                                             \
      .gated = 1,                                                                                  \
      .takes_bias = 1,                                                                             \
      .down_threads = 256,                                                                         \
      .down_blocks_per_cu = 1,                                                                     \
      .gate_up = PRODUCT(type),                                                                    \
      .down = PRODUCT(type)                                                                        \
    }                                                                                              \
  }

static const ts_instance instances[] = {GENERAL("f16", "none"), GENERAL("i8", "row"),
                                        GENERAL("e4m3fnuz", "block")};
static const ts_target target = {.arch = "gfx942",
                                 .driver = "hip",
                                 .fp8 = "e4m3fnuz",
                                 .compute_units = 100,
                                 .megahertz = 2000,
                                 .memory_gbps = 4000,
                                 .cache_gbps = 8000};
const ts_set moe_set = {
    .targets = &target, .target_count = 1, .instances = instances, .instance_count = 3};
