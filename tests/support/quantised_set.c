#include "tests/support/quantised_set.h"

static const unsigned char code[] = "never run";

#define INSTANCE(target, operator, instance_name)                                                  \
  .arch = (target), .op = (operator), .name = (instance_name), .threads = 256, .blocks_per_cu = 1, \
  .code = code
#define ROW(type, format, scaling, gate, depth, vector)                                            \
  .dtype = (type), .weights = (format), .scale = (scaling), .gated = (gate), .a_op = "none",       \
  .b_op = "none", .tile_m = 16, .tile_n = 16, .tile_k = (depth), .vector_a = (vector),             \
  .vector_b = (vector), .vector_e = 1, .cluster_m = 1, .cluster_n = 1, .step_cycles = 100
#define GENERAL(target, operator, type, format, scaling, gate)                                     \
  {INSTANCE(target, operator, type "_" format "_" scaling "_" gate), .general = 1,                 \
   .row.gemm = {ROW(type, format, scaling, gate, 32, 1), .out = "any", .layout = "any",            \
                .epilogue = "any"}}

static const ts_instance instances[] = {
    GENERAL("gfx942", "gemm", "e4m3fnuz", "plain", "any", "none"),
    GENERAL("gfx942", "gemm", "e5m2fnuz", "plain", "any", "none"),
    GENERAL("gfx942", "gemm", "e4m3fnuz", "plain", "block", "none"),
    GENERAL("gfx942", "gemm", "i8", "plain", "any", "none"),
    GENERAL("gfx942", "flatmm", "bf16", "dtype", "none", "none"),
    GENERAL("gfx942", "flatmm", "f16", "dtype", "none", "any"),
    GENERAL("gfx942", "flatmm", "bf16", "int4", "none", "none"),
    GENERAL("gfx942", "flatmm", "f16", "int4", "none", "any"),
    GENERAL("gfx942", "flatmm", "f16", "mxfp4", "none", "none"),
    GENERAL("gfx942", "flatmm", "e4m3fnuz", "dtype", "any", "none"),
    GENERAL("gfx942", "flatmm", "e4m3fnuz", "dtype", "block", "any"),
    GENERAL("gfx942", "flatmm", "i8", "dtype", "any", "any"),
    GENERAL("gfx942", "flatmm", "i8", "dtype", "block", "none"),
    GENERAL("sm_90", "gemm", "e4m3", "plain", "block", "none"),
    GENERAL("sm_90", "gemm", "e5m2", "plain", "any", "none"),
    {INSTANCE("sm_90", "gemm", "e4m3_plain_block_boxed"),
     .row.gemm = {ROW("e4m3", "plain", "block", "none", 128, 16), .out = "f32", .layout = "nt",
                  .epilogue = "none", .persistent = 1, .box_a = 16, .box_b = 16}},
};

#define FIGURES .compute_units = 100, .megahertz = 2000, .memory_gbps = 4000, .cache_gbps = 8000
static const ts_target targets[] = {
    {.arch = "gfx90a", .driver = "hip", .fp8 = "none", FIGURES},
    {.arch = "gfx942", .driver = "hip", .fp8 = "e4m3fnuz", FIGURES},
    {.arch = "sm_90", .driver = "cuda", .fp8 = "e4m3", FIGURES},
};

const ts_set quantised_set = {.targets = targets,
                              .target_count = sizeof targets / sizeof *targets,
                              .instances = instances,
                              .instance_count = sizeof instances / sizeof *instances};
