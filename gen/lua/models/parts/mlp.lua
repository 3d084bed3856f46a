-- MLPs, layers of experts with their routers and shared experts, and the connections around them.
---@type table<string, Part>
local parts = {}

---@param c Config
---@param add Builder
---@param width Size
---@param names { up: string, gate_up: string, down: string, modules: string } roles, and a prefix
local function add_mlp(c, add, width, names)
  local prefix = names.modules
  local first = { names.up, k = c.hidden_size, bias = c.mlp_bias, activates = true, { prefix .. "up", width } }
  if c.gated then
    first[1], first.fused = names.gate_up, prefix .. "gate_up"
    table.insert(first, 2, { prefix .. "gate", width })
  end
  add.projection(first)
  add.projection { names.down, k = width, bias = c.mlp_bias, { prefix .. "down", c.hidden_size } }
end

function parts.mlp(c, add)
  add.at "intermediate_size"
  add_mlp(c, add, add.split(c.intermediate_size, "columns of the MLP"),
    { up = "up projection", gate_up = "gate and up projection", down = "down projection", modules = "" })
end

function parts.shared_experts(c, add)
  if c.shared_expert_intermediate_size == 0 then return end
  add.at("shared_expert_intermediate_size", "n_shared_experts")
  add_mlp(c, add, add.split(c.shared_expert_intermediate_size, "columns of the shared experts"), {
    up = "shared expert up", gate_up = "shared expert gate and up", down = "shared expert down", modules = "shared_",
  })
end

function parts.experts(c, add)
  add.at "num_experts"
  add.require_experts()
  local hidden, latent = c.hidden_size, c.moe_latent_size
  add.projection { "router", k = hidden, bias = c.router_bias, plain = true, { "router", c.router_size } }
  if c.weighs_shared_expert and c.shared_expert_intermediate_size > 0 then
    add.projection { "shared expert weight", k = hidden, plain = true, { "$moe.shared_expert_gate", 1 } }
  end
  if latent > 0 then
    add.projection { "experts' latent down", k = hidden, bias = c.mlp_bias, { "$moe.fc1_latent_proj", latent } }
  end
  add.experts { hidden = latent > 0 and latent or hidden }
  if latent > 0 then
    add.projection { "experts' latent up", k = latent, bias = c.mlp_bias, { "$moe.fc2_latent_proj", hidden } }
  end
  parts.shared_experts(c, add)
end

-- The residual stream has several copies, which attention and the MLP each mix by learned weights.
function parts.hyper_connections(c, add)
  add.at "hc_mult"
  for _, names in ipairs { { "hc_attn_fn", "attn_hc.fn" }, { "hc_ffn_fn", "ffn_hc.fn" } } do
    add.projection {
      "hyper-connection weights", k = c.hc_mult * c.hidden_size, dtype = "f32", { names, (2 + c.hc_mult) * c.hc_mult },
    }
  end
end

return parts
