-- IBM's Granite: dense, with experts, with windows, and with Mamba.
family "granite" {
  also = "granite4_vision_text",
  defaults = {
    vocab_size = 32000, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    attention_multiplier = 1, intermediate_size = 11008,
  },
}

family "granitemoe" {
  also = "granitemoeshared",
  defaults = {
    vocab_size = 32000, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    attention_multiplier = 1, intermediate_size = 11008, num_experts = 8, num_experts_per_tok = 2,
    has_experts = true,
  },
  modules = {
    moe = "block_sparse_moe", router = { "$moe.router.layer", "$moe.router" }, shared = "shared_mlp",
    stacked_gate_up = { "$moe.input_linear", "$experts.gate_up_proj" },
    stacked_down = { "$moe.output_linear", "$experts.down_proj" },
    shared_gate = false, shared_up = false, shared_gate_up = "$shared.input_linear",
    shared_down = "$shared.output_linear",
  },
}

local function first_of_four_is_full(c) return c.layer % 4 == 0 and "full_attention" or "sliding_attention" end

family "granite_swa" {
  defaults = {
    vocab_size = 100352, hidden_size = 2560, num_hidden_layers = 24, num_attention_heads = 20,
    num_key_value_heads = 4, sliding_window = 128, attention_multiplier = 1, intermediate_size = 8192,
    has_sinks = true, layer_types = first_of_four_is_full, norm_eps = 1e-5,
  },
}

family "granitemoe_swa" {
  like = "granitemoe",
  defaults = { sliding_window = 128, has_sinks = true, layer_types = first_of_four_is_full },
}

-- Without experts, what would be the shared expert is the MLP.
family "granitemoehybrid" {
  like = "granitemoe",
  keys = { position_embedding_type = "name" },
  spellings = { layer_types = { "layer_types", "layers_block_type" } },
  defaults = {
    shared_expert_intermediate_size = 1024, mamba_expand = 2, mamba_n_heads = 128, mamba_n_groups = 1,
    mamba_d_state = 256, layer_types = "mamba",
    has_rope = function(c) return c.position_embedding_type == "rope" end,
  },
  rules = {
    intermediate_size = function(c) return c.num_experts == 0 and c.shared_expert_intermediate_size or nil end,
  },
  parts = { mamba = "mamba2", linear_attention = "mamba2" },
  modules = { gate = false, up = false, gate_up = "$shared.input_linear", down = "$shared.output_linear" },
}
