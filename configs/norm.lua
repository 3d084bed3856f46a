-- RMS and layer normalisation. Few rows run best with one run of 16 bytes a thread, and many with more.

local half = each { "bf16", "f16" }

norm { dtype = half, columns = each { 64, 128, 256, 512, 1024, 2048, 4096, 8192 }, runs = each { 1, 2 }, open = true }
norm { dtype = half, columns = each { 768, 1536, 3072, 6144, 12288 }, runs = 3, open = true }
norm { dtype = half, columns = each { 2048, 4096, 8192, 16384, 32768 }, runs = 4, open = true }
norm { dtype = "f32", columns = each { 256, 1024, 4096, 16384 }, runs = 4 }
-- Longer rows are read more than once.
norm { dtype = each { "bf16", "f16", "f32" }, open = { "dtype", "out", "aligned" } }
norm { general = true, dtype = each { "bf16", "f16", "f32" }, out = each { "bf16", "f16", "f32" } }

-- Quantised for the next product. Each takes every `scale`. The open entries above make any other.
local with_fp8 = each { "gfx942", "gfx950", "gfx1200", "gfx1201", "sm_90" }
local rows = each { { columns = each { 2048, 4096, 8192 }, runs = 1 }, { columns = each { 4096, 8192 }, runs = 4 } }

norm { rows, each { { arch = with_fp8, out = "fp8" }, { out = "i8" }, { arch = "gfx950", out = "mxfp4" } } }
norm {
  general = true, dtype = each { "bf16", "f16", "f32" },
  each {
    { out = each { "i8", "mxfp4", "mxfp8" } },
    { arch = "gfx942", out = each { "e4m3fnuz", "e5m2fnuz" } },
    { arch = each { "gfx950", "gfx1200", "gfx1201", "sm_90" }, out = each { "e4m3", "e5m2" } },
  },
}
