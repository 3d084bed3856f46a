-- From a router's logits to ids and weights. Few tokens run best on a whole wave each, and many with
-- 128 bytes of logits a thread, where the groups and topk allow so few threads.

local logits, sizes = each { "bf16", "f32" }, { "experts", "topk", "aligned" }

route { dtype = logits, experts = each { 32, 64, 128, 256, 512 }, open = true }
route { dtype = logits, experts = each { 64, 128 }, held = 16, open = true }
route { dtype = logits, experts = 32, topk = 4, held = 32 }
route { dtype = "f32", experts = each { 128, 256, 512 }, held = 32, open = sizes }
route { experts = 256, held = 32 }
route { experts = 128, held = 64, open = sizes }
route { experts = 512, topk = 16, held = 64 }
route { general = true, dtype = each { "bf16", "f16", "f32" } }
