-- From a router's logits to ids and weights. Few tokens run best on a whole wave each, and many with
-- more experts a thread.

local logits = each { "bf16", "f32" }

route { dtype = logits, experts = each { 32, 64, 128, 256, 512 }, open = true }
route { dtype = logits, experts = each { 32, 64, 128, 256 }, held = 16, open = true }
route { dtype = logits, experts = 256, held = 32, open = true }
route { dtype = logits, experts = each { 128, 256 }, held = 64, open = true }
route { dtype = logits, experts = 512, topk = 16, held = 64 }
route { general = true, dtype = each { "bf16", "f16", "f32" } }
