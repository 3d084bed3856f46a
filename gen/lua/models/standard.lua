-- The family that all others start from: the keys that most configs share, and a decoder like
-- Llama's. docs/families.md describes its members.

---@param c Config
---@return boolean
local function is_sparse(c)
  return c.has_experts and c.num_experts > 0 and c.layer >= c.first_k_dense_replace
    and c.moe_layer_freq > 0 and c.layer % c.moe_layer_freq == 0
    and (c.layer + 1) % c.decoder_sparse_step == 0
    and not (c.mlp_only_layers and c.mlp_only_layers[c.layer])
end

---A default that holds for a null too.
local function always(value)
  return function() return value end
end

---@type Family
return {
  name = "",
  keys = {
    vocab_size = "size", hidden_size = "size", num_hidden_layers = "size", lm_head_bias = "switch",
    layer_types = "name", mlp_layer_types = "name", num_nextn_predict_layers = "count", norm_eps = "real",

    num_attention_heads = "size", num_key_value_heads = "size", head_dim = "size", v_head_dim = "size",
    attention_bias = "switch", qkv_bias = "switch", attention_out_bias = "switch", alibi = "switch",
    sliding_window = "count", use_sliding_window = "switch", sliding_window_pattern = "count",
    attention_chunk_size = "count", attn_logit_softcapping = "real", query_pre_attn_scalar = "real",
    attention_multiplier = "real", use_bidirectional_attention = "word", is_causal = "switch",
    partial_rotary_factor = "real", rotary_dim = "integer", full_rotary_factor = "real", sliding_rotary_factor = "real",

    q_lora_rank = "count", kv_lora_rank = "count", qk_nope_head_dim = "size", qk_rope_head_dim = "count",
    rope_factor = "real", mscale_all_dim = "real",
    index_n_heads = "size", index_head_dim = "size", index_topk = "size", indexer_types = "name",
    hc_mult = "size",

    intermediate_size = "size", hidden_act = "name", mlp_bias = "switch",
    swiglu_limit = "real", swiglu_alpha = "real", activation_situ_beta = "real", activation_situ_linear_beta = "real",

    num_experts = "count", num_experts_per_tok = "size", moe_intermediate_size = "size",
    n_shared_experts = "count", shared_expert_intermediate_size = "count", moe_latent_size = "count",
    first_k_dense_replace = "count", moe_layer_freq = "count", decoder_sparse_step = "size",
    mlp_only_layers = "indices", expert_dtype = "name",
    scoring_func = "name", norm_topk_prob = "switch", routed_scaling_factor = "real",
    n_group = "integer", topk_group = "integer",

    linear_num_key_heads = "size", linear_num_value_heads = "size",
    linear_key_head_dim = "size", linear_value_head_dim = "size",
    mamba_d_ssm = "size", mamba_expand = "real", mamba_n_heads = "size", mamba_n_groups = "size",
    mamba_d_state = "size", mamba_dt_rank = "word", mamba_proj_bias = "switch", projectors_bias = "switch",
  },

  -- No config states these. Only a family's rules set them.
  traits = {
    gated = "switch", softmax_scale = "real", has_sinks = "switch", has_output_gate = "switch",
    has_keys = "switch", has_values = "switch", head_input_size = "size", transposed = "switch",
    has_experts = "switch", expert_bias = "switch", router_bias = "switch", router_size = "size",
    weight_on_input = "switch", weighs_shared_expert = "switch", limit_after_act = "switch",
    embedding_rows = "size", base_has_head = "switch",
    has_rope = "switch", rotates_adjacent = "switch", head_norm = "name",
    has_choice_bias = "switch", ranks_groups_by_best = "switch",
    norm_kind = "name", norm_offset = "switch", norm_bias = "switch",
  },

  spellings = {
    num_key_value_heads = { "num_key_value_heads", "num_kv_heads", "n_kv_heads" },
    hidden_act = { "hidden_act", "hidden_activation" },
    qkv_bias = { "qkv_bias", "use_qkv_bias" },
    num_nextn_predict_layers = {
      "num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers", "num_mtp_modules",
    },
    norm_eps = {
      "rms_norm_eps", "layer_norm_eps", "layer_norm_epsilon", "layernorm_epsilon", "norm_eps", "norm_epsilon",
    },
    rope_factor = { "rope_scaling.factor", "rope_parameters.factor" },
    mscale_all_dim = { "rope_scaling.mscale_all_dim", "rope_parameters.mscale_all_dim" },
    partial_rotary_factor = {
      "rope_parameters.partial_rotary_factor", "partial_rotary_factor", "partial_rotary_factors", "rotary_pct",
    },
    full_rotary_factor = { "rope_parameters.full_attention.partial_rotary_factor" },
    sliding_rotary_factor = { "rope_parameters.sliding_attention.partial_rotary_factor" },
    scoring_func = { "scoring_func", "score_function", "moe_router_activation_func", "expert_selection_fn" },
    norm_topk_prob = { "norm_topk_prob", "moe_renormalize" },
    routed_scaling_factor = {
      "routed_scaling_factor", "route_scale", "router_scaling_factor", "moe_router_scaling_factor",
      "moe_routed_scaling_factor",
    },
    n_group = { "n_group", "num_expert_group" },
    num_experts = { "num_local_experts", "n_routed_experts", "num_experts", "moe_num_experts" },
    num_experts_per_tok = {
      "num_experts_per_tok", "experts_per_token", "num_experts_per_token", "moe_topk", "moe_top_k", "moe_k",
      "top_k_experts",
    },
    moe_intermediate_size = { "moe_intermediate_size", "expert_intermediate_size" },
    n_shared_experts = { "n_shared_experts", "num_shared_experts", "moe_num_shared_experts" },
    shared_expert_intermediate_size = {
      "shared_expert_intermediate_size", "shared_intermediate_size", "moe_shared_expert_intermediate_size",
    },
    first_k_dense_replace = { "first_k_dense_replace", "num_dense_layers", "moe_layer_start_index" },
    decoder_sparse_step = { "decoder_sparse_step", "interleave_moe_layer_step" },
  },

  defaults = {
    hidden_act = "silu", is_causal = always(true), use_sliding_window = true, indexer_types = "full",
    gated = true, has_keys = true, has_values = true, swiglu_alpha = always(1.702),
    moe_layer_freq = always(1), decoder_sparse_step = always(1), mamba_dt_rank = "auto",
    num_key_value_heads = function(c) return c.num_attention_heads end,
    head_dim = function(c) return c.hidden_size // c.num_attention_heads end,
    v_head_dim = function(c) return c.head_dim end,
    partial_rotary_factor = always(1), has_rope = function(c) return not c.alibi end,
    rotary_dim = function(c)
      local own = c.layer_types == "sliding_attention" and c.sliding_rotary_factor or c.full_rotary_factor
      return math.floor(c.head_dim * math.min(math.max(own > 0 and own or c.partial_rotary_factor, 0), 1))
    end,
    norm_eps = 1e-6, norm_kind = "rms", norm_bias = function(c) return c.norm_kind == "layer" end,
    scoring_func = "softmax", norm_topk_prob = true, routed_scaling_factor = always(1),
    has_choice_bias = function(c) return c.scoring_func == "sigmoid" end,
    qkv_bias = function(c) return c.attention_bias end,
    attention_out_bias = function(c) return c.attention_bias end,
    embedding_rows = function(c) return c.vocab_size end,
    head_input_size = function(c) return c.hidden_size end,
    moe_intermediate_size = function(c) return c.intermediate_size end,
    shared_expert_intermediate_size = function(c) return c.n_shared_experts * c.moe_intermediate_size end,
    router_size = function(c) return c.num_experts end,
    mamba_d_ssm = function(c) return math.floor(c.mamba_expand * c.hidden_size) end,
    projectors_bias = function(c) return c.mamba_proj_bias end,
    softmax_scale = function(c)
      return c.query_pre_attn_scalar > 0 and c.query_pre_attn_scalar ^ -0.5 or c.attention_multiplier
    end,
    layer_types = function(c)
      local period = c.sliding_window_pattern
      local is_full = c.sliding_window == 0 or period > 0 and (c.layer + 1) % period == 0
      return is_full and "full_attention" or "sliding_attention"
    end,
    mlp_layer_types = function(c) return is_sparse(c) and "sparse" or "dense" end,
  },

  rules = {
    sliding_window = function(c) return c.use_sliding_window and c.sliding_window or 0 end,
  },

  parts = {
    full_attention = { "attention" }, sliding_attention = { "attention" }, chunked_attention = { "attention" },
    attention = { "attention" }, dense = { "mlp" }, sparse = { "experts" }, none = {},
    every_layer = {}, model = {},
  },

  modules = {
    layers = { "model.layers" }, head = { "lm_head" }, embedding = { "embed_tokens" },
    attention = { "self_attn" }, mlp = { "mlp" }, moe = { "mlp" }, mixer = { "mamba" },
    shared = { "$moe.shared_experts", "$moe.shared_expert" }, experts = { "$moe.experts" },

    q = { "$attention.q_proj" }, k = { "$attention.k_proj" }, v = { "$attention.v_proj" },
    qkv = { "$attention.qkv_proj" }, o = { "$attention.o_proj" },
    gate = { "$mlp.gate_proj" }, up = { "$mlp.up_proj" }, gate_up = { "$mlp.gate_up_proj" },
    down = { "$mlp.down_proj" },
    shared_gate = { "$shared.gate_proj" }, shared_up = { "$shared.up_proj" },
    shared_gate_up = { "$shared.gate_up_proj" }, shared_down = { "$shared.down_proj" },
    router = { "$moe.gate", "$moe.router" },
    expert_gate = { "$experts.#.gate_proj" }, expert_up = { "$experts.#.up_proj" },
    expert_down = { "$experts.#.down_proj" },
    stacked_gate = { "$experts.gate_proj" }, stacked_up = { "$experts.up_proj" },
    stacked_gate_up = { "$experts.gate_up_proj" }, stacked_down = { "$experts.down_proj" },
  },
}
