-- Layers that keep a state instead of a cache. No operator runs their recurrences, so only their
-- projections are listed, split among the ranks as vLLM splits them.
---@type table<string, Part>
local parts = {}

function parts.mamba(c, add)
  add.at("layer_types", "mamba_d_state")
  add.unserved "Mamba (a selective state-space scan)"
  local inner = add.split(c.mamba_d_ssm, "Mamba channels")
  local rank = math.tointeger(tonumber(c.mamba_dt_rank) or 0.5) or (c.hidden_size + 15) // 16
  add.projection {
    "Mamba in projection", k = c.hidden_size, bias = c.mamba_proj_bias, { "$mixer.in_proj", inner, inner },
  }
  add.projection { "Mamba x projection", k = inner, { "$mixer.x_proj", rank + 2 * c.mamba_d_state } }
  add.projection { "Mamba step projection", k = rank, bias = true, { "$mixer.dt_proj", inner } }
  add.projection { "Mamba out projection", k = inner, bias = c.mamba_proj_bias, { "$mixer.out_proj", c.hidden_size } }
end

function parts.mamba2(c, add)
  add.at("layer_types", "mamba_n_heads")
  add.unserved "Mamba-2 (a state-space scan)"
  local inner = add.split(c.mamba_d_ssm, "Mamba channels")
  add.projection {
    "Mamba in projection", k = c.hidden_size, bias = c.mamba_proj_bias,
    {
      "$mixer.in_proj", inner, inner, add.replicate(c.mamba_n_groups, "Mamba groups", 2 * c.mamba_d_state),
      add.split(c.mamba_n_heads, "Mamba heads"),
    },
  }
  add.projection { "Mamba out projection", k = inner, bias = c.projectors_bias, { "$mixer.out_proj", c.hidden_size } }
end

-- Checkpoints keep these matrices fused, or apart under the family's names.
function parts.gated_delta_net(c, add)
  add.at("layer_types", "linear_num_value_heads")
  add.unserved "linear attention (gated DeltaNet)"
  local keys = add.split(c.linear_num_key_heads, "key heads of linear attention", c.linear_key_head_dim)
  local function value_heads(each)
    return add.split(c.linear_num_value_heads, "value heads of linear attention", each)
  end
  local values = value_heads(c.linear_value_head_dim)
  add.projection {
    "linear attention qkvz projection", k = c.hidden_size, fused = "$mixer.in_proj_qkvz",
    { "delta_qkv", keys, keys, values }, { "delta_z", values },
  }
  add.projection {
    "linear attention ba projection", k = c.hidden_size, fused = "$mixer.in_proj_ba",
    { "delta_b", value_heads(1) }, { "delta_a", value_heads(1) },
  }
  add.projection { "linear attention output projection", k = values, { "$mixer.out_proj", c.hidden_size } }
end

function parts.kimi_delta_attention(c, add)
  add.at("layer_types", "linear_num_value_heads")
  add.unserved "linear attention (Kimi delta attention)"
  local hidden, dim = c.hidden_size, c.linear_value_head_dim
  local function heads(each) return add.split(c.linear_num_value_heads, "heads of linear attention", each) end
  local function forget(name) return { "$attention." .. name, "$attention.forget_gate." .. name } end
  add.projection {
    "linear attention qkv projection", k = hidden, fused = "qkv",
    { "q", heads(dim) }, { "k", heads(dim) }, { "v", heads(dim) },
  }
  add.projection { "linear attention beta projection", k = hidden, { "$attention.b_proj", heads(1) } }
  add.projection { "linear attention gates down", k = hidden, { forget "f_a_proj", dim } }
  add.projection { "linear attention gates down", k = hidden, { "$attention.g_a_proj", dim } }
  add.projection { "linear attention gates up", k = dim, { forget "f_b_proj", heads(dim) } }
  add.projection { "linear attention gates up", k = dim, { "$attention.g_b_proj", heads(dim) } }
  add.projection { "linear attention output projection", k = heads(dim), { "o", hidden } }
end

return parts
