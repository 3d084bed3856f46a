-- Rotary embedding, and the cache's write. Few tokens run best with one head a thread, and many with more.

local with_fp8 = each { "gfx942", "gfx950", "gfx1200", "gfx1201", "sm_90" }
local caches = each { { kv = "dtype" }, { arch = with_fp8, kv = "fp8" } }

rope { caches, dim = each { 64, 128, 256 }, bundle = each { 1, 4 }, open = true }
rope { dtype = "f16", dim = 128, bundle = each { 1, 4 } }
rope { general = true, dtype = each { "bf16", "f16" }, caches }
