-- The instances whose sources are kept beside this file.

gemm { arch = "gfx942", tile = { 64, 64, 64 }, epilogue = "bias+gelu" }
gemm { arch = "sm_90", tile = { 128, 128, 64 }, pipeline = "producer", cluster = { 2, 1 } }
attention { arch = "gfx950", dim = 64, tile = { 64, 32 } }
attention { arch = "sm_90", dim = 64, pipeline = "producer" }
moe { arch = "gfx942", tile = { 16, 64, 64 } }
moe { arch = "gfx942", tile = { 16, 64, 64 }, form = "fused" }
moe { arch = "sm_90", tile = { 64, 64, 64 }, pipeline = "producer" }
