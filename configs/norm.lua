-- RMS and layer normalisation. Few rows run best with one run of 16 bytes a thread, and many with more.

local half = each { "bf16", "f16" }

norm { dtype = half, columns = each { 64, 128, 256, 512, 1024, 2048, 4096, 8192 }, runs = each { 1, 2 }, open = true }
norm { dtype = half, columns = each { 768, 1536, 3072, 6144, 12288 }, runs = 3, open = true }
norm { dtype = half, columns = each { 2048, 4096, 8192, 16384, 32768 }, runs = 4, open = true }
norm { dtype = "f32", columns = each { 256, 1024, 4096, 16384 }, runs = 4 }
-- Longer rows are read more than once.
norm { dtype = each { "bf16", "f16", "f32" }, open = { "dtype", "out", "aligned" } }
norm { general = true, dtype = each { "bf16", "f16", "f32" }, out = each { "bf16", "f16", "f32" } }
