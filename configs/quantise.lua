-- Quantising on the device. Each instance takes every `scale`, but `row` only for rows of up to its
-- `columns`. Few rows run best with one run a thread, and many with more.

local ocp = each { "gfx950", "gfx1200", "gfx1201", "sm_90" }
local fp8 = each { { arch = "gfx942", dtype = "fp8" }, { arch = ocp, dtype = "fp8" } }
local usual = each { { fp8 }, { dtype = "i8" } }
local types = { "x_type", "dtype", "aligned" }

quantise { usual, columns = each { 512, 2048, 8192 }, runs = 1, open = true }
quantise { usual, columns = each { 2048, 4096, 8192, 32768 }, runs = 4, open = true }
quantise { usual, columns = 6144, runs = 3, open = true }
quantise { x_type = "f16", usual, columns = 8192, runs = 2, open = true }
quantise { dtype = each { "mxfp4", "mxfp8" }, columns = 2048, runs = each { 1, 4 }, open = types }
-- Longer rows are read twice for their scale.
quantise { usual, open = types }
quantise {
  general = true, x_type = each { "bf16", "f16", "f32" },
  each {
    { dtype = each { "i8", "mxfp4", "mxfp8" } },
    { arch = "gfx942", dtype = each { "e4m3fnuz", "e5m2fnuz" } },
    { arch = ocp, dtype = each { "e4m3", "e5m2" } },
  },
}
