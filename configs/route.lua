-- From a router's logits to ids and weights. Few tokens run best on a whole wave each, and many with
-- more experts a thread.

local logits = each { "bf16", "f32" }

route { dtype = logits, experts = each { 32, 64, 128, 256, 512 }, open = true }
route { dtype = logits, experts = each { 64, 128, 256, 512 }, held = 32, open = true }
route { dtype = logits, experts = 32, held = 8, open = true }
route { general = true, dtype = each { "bf16", "f16", "f32" } }
