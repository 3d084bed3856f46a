-- Gemma, from the first to 4.
family "gemma" {
  wrappers = "paligemma",
  defaults = {
    vocab_size = 256000, hidden_size = 3072, num_hidden_layers = 28, num_attention_heads = 16,
    num_key_value_heads = 16, head_dim = 256, intermediate_size = 24576, hidden_act = "gelu_pytorch_tanh",
    norm_offset = true,
  },
  -- The first configs say gelu and mean its approximation.
  rules = { hidden_act = function(c) return c.hidden_act == "gelu" and "gelu_pytorch_tanh" or nil end },
}

family "gemma2" {
  also = "vaultgemma",
  spellings = {
    hidden_act = "hidden_activation",
    sliding_window_pattern = { "sliding_window_pattern", "_sliding_window_pattern" },
  },
  defaults = {
    vocab_size = 256000, hidden_size = 2304, num_hidden_layers = 26, num_attention_heads = 8,
    num_key_value_heads = 4, head_dim = 256, sliding_window = 4096, attn_logit_softcapping = 50,
    query_pre_attn_scalar = 256, intermediate_size = 9216, hidden_act = "gelu_pytorch_tanh",
    sliding_window_pattern = 2, norm_offset = true,
  },
}

family "gemma3_text" {
  like = "gemma2",
  wrappers = { "gemma3", "shieldgemma2" },
  defaults = { vocab_size = 262208, sliding_window_pattern = 6, head_norm = "offset" },
  rules = { attn_logit_softcapping = 0 },
}

-- The small models look up a further embedding for each layer.
local function layer_input(c, add)
  local hidden, width = c.hidden_size, c.hidden_size_per_layer_input
  if width == 0 then return end
  add.at "hidden_size_per_layer_input"
  if not c.layer then
    return add.projection {
      "inputs of the layers", k = hidden, { "per_layer_model_projection", c.num_hidden_layers * width },
    }
  end
  add.projection { "layer input gate", k = hidden, { "per_layer_input_gate", width } }
  add.projection { "layer input projection", k = width, { "per_layer_projection", hidden } }
end

-- AltUp keeps several copies of the residual stream, and LAuReL adds a branch of low rank.
local function altup_and_laurel(c, add)
  local hidden, streams = c.hidden_size, c.altup_num_inputs
  add.at "altup_num_inputs"
  for i = 0, c.layer and -1 or streams - 2 do
    add.projection { "AltUp projection", k = hidden, { "altup_projections." .. i, hidden } }
    add.projection { "AltUp projection", k = hidden, { "altup_unembed_projections." .. i, hidden } }
  end
  if not c.layer then return end
  add.projection { "AltUp router", k = hidden, plain = true, { "altup.modality_router", streams } }
  add.projection { "AltUp prediction", k = streams, plain = true, { "altup.prediction_coefs", streams * streams } }
  add.projection { "AltUp correction", k = streams, plain = true, { "altup.correction_coefs", streams } }
  add.projection { "LAuReL down", k = hidden, { "laurel.linear_left", c.laurel_rank } }
  add.projection { "LAuReL up", k = c.laurel_rank, { "laurel.linear_right", hidden } }
end

-- The last layers use the keys and values of earlier ones.
local function has_keys(c) return c.layer < c.num_hidden_layers - c.num_kv_shared_layers end

family "gemma3n_text" {
  wrappers = "gemma3n",
  keys = {
    hidden_size_per_layer_input = "count", num_kv_shared_layers = "count", altup_num_inputs = "size",
    laurel_rank = "size",
  },
  spellings = { hidden_act = "hidden_activation" },
  defaults = {
    vocab_size = 262400, hidden_size = 2048, num_hidden_layers = 35, num_attention_heads = 8,
    num_key_value_heads = 2, head_dim = 256, sliding_window = 512, intermediate_size = 16384,
    hidden_act = "gelu_pytorch_tanh",
    sliding_window_pattern = 5, hidden_size_per_layer_input = 256, num_kv_shared_layers = 15,
    altup_num_inputs = 4, laurel_rank = 64, softmax_scale = 1, has_keys = has_keys, head_norm = "rms",
  },
  parts = { every_layer = { altup_and_laurel, layer_input }, model = { altup_and_laurel, layer_input } },
}

-- A config describes its global layers by keys of their own, or else under per_layer_config.
local function has_global_keys(c) return c.layer_types == "full_attention" and not c.per_layer_config end

family "gemma4_text" {
  wrappers = "gemma4",
  keys = {
    hidden_size_per_layer_input = "count", num_kv_shared_layers = "count", per_layer_config = "present",
    global_head_dim = "size", num_global_key_value_heads = "count", attention_k_eq_v = "switch",
    use_double_wide_mlp = "switch", enable_moe_block = "switch",
  },
  spellings = { hidden_act = "hidden_activation" },
  defaults = {
    vocab_size = 262144, hidden_size = 2304, num_hidden_layers = 30, num_attention_heads = 8,
    num_key_value_heads = 4, head_dim = 256, sliding_window = 512, intermediate_size = 9216,
    hidden_act = "gelu_pytorch_tanh",
    sliding_window_pattern = 6, hidden_size_per_layer_input = 256, global_head_dim = 512, softmax_scale = 1,
    num_experts = 0, has_keys = has_keys,
    has_values = function(c) return not c.attention_k_eq_v or c.layer_types ~= "full_attention" end,
    mlp_layer_types = function(c) return c.enable_moe_block and "sparse" or "dense" end,
    head_norm = "rms",
  },
  rules = {
    layer_types = function(c) return c.layer == c.num_hidden_layers - 1 and "full_attention" or nil end,
    head_dim = function(c) return has_global_keys(c) and c.global_head_dim or nil end,
    num_key_value_heads = function(c)
      local is_own = has_global_keys(c) and c.attention_k_eq_v and c.num_global_key_value_heads > 0
      return is_own and c.num_global_key_value_heads or nil
    end,
    intermediate_size = function(c)
      return c.use_double_wide_mlp and not c.has_keys and 2 * c.intermediate_size or nil
    end,
    rotary_dim = function(c) return c.head_dim end,
  },
  parts = { sparse = { "mlp", "experts" }, every_layer = layer_input, model = layer_input },
  modules = { router = "router.proj", experts = { "experts", "moe.experts", "moe" } },
}

family "gemma4_unified_text" {
  like = "gemma4_text",
  wrappers = "gemma4_unified",
  defaults = { sliding_window = 1024, hidden_size_per_layer_input = 0 },
}
