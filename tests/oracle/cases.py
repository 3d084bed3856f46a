"""The configs that the oracle builds for a model type."""

import dataclasses
import re

import transformers

# No two sizes are alike, so a key that is read in place of another shows.
ODD_SIZES = {
    "vocab_size": 1013,
    "hidden_size n_embd d_model": 336,
    "num_hidden_layers n_layer n_layers": 11,
    "num_attention_heads n_head n_heads": 12,
    "num_key_value_heads num_kv_heads": 3,
    "head_dim": 40,
    "v_head_dim": 24,
    "intermediate_size n_inner ffn_dim ffn_hidden_size": 424,
    "intermediate_size_mlp dense_intermediate_size prefix_dense_intermediate_size": 472,
    "moe_intermediate_size": 88,
    "shared_expert_intermediate_size shared_intermediate_size share_expert_dim": 152,
    "moe_shared_expert_intermediate_size": 152,
    "moe_latent_size word_embed_proj_dim": 104,
    "num_experts num_local_experts n_routed_experts moe_num_experts": 10,
    "num_experts_per_tok num_experts_per_token moe_k moe_topk top_k_experts": 3,
    "n_group num_expert_group": 5,
    "topk_group": 2,
    "routed_scaling_factor route_scale router_scaling_factor moe_routed_scaling_factor": 1.7,
    "n_shared_experts num_shared_experts moe_num_shared_experts": 5,
    "first_k_dense_replace num_dense_layers moe_layer_start_index": 2,
    "decoder_sparse_step interleave_moe_layer_step moe_layer_interval": 2,
    "moe_layer_end_index": 7,
    "mlp_only_layers": [5],
    "sliding_window": 37,
    "use_sliding_window": True,
    "max_window_layers": 6,
    "sliding_window_pattern no_rope_layer_interval global_attn_every_n_layers": 3,
    "attention_chunk_size": 48,
    "query_pre_attn_scalar": 29,
    "attn_logit_softcapping": 17.0,
    "attention_multiplier": 0.21,
    "swiglu_limit": 5.5,
    "q_lora_rank": 72,
    "kv_lora_rank": 56,
    "qk_nope_head_dim": 48,
    "qk_rope_head_dim": 16,
    "index_n_heads": 7,
    "index_head_dim": 32,
    "hc_mult altup_num_inputs": 3,
    "o_groups": 4,
    "o_lora_rank laurel_rank": 22,
    "hidden_size_per_layer_input": 26,
    "num_kv_shared_layers": 3,
    "linear_num_key_heads": 2,
    "linear_num_value_heads linear_num_heads": 6,
    "linear_key_head_dim": 18,
    "linear_value_head_dim linear_head_dim": 20,
    "mamba_n_heads mamba_num_heads num_heads": 14,
    "mamba_d_head mamba_head_dim": 48,
    "mamba_d_ssm": 672,
    "mamba_n_groups n_groups": 2,
    "mamba_d_state ssm_state_size state_size": 19,
    "attn_layer_period": 3,
    "attn_layer_offset": 2,
    "attn_layer_indices full_attn_idxs cross_attention_layers": [1, 4],
    "rotary_dim": 8,
    "rms_norm_eps": 2e-4,
    "layer_norm_eps": 3e-4,
    "layer_norm_epsilon": 4e-4,
    "norm_eps norm_epsilon": 5e-4,
    "pad_token_id": None,
}
ODD = {key: value for keys, value in ODD_SIZES.items() for key in keys.split()}
FLIPPED = re.compile(
    r"bias$|^multi_query$|^enable_moe|_k_eq_v$|^use_double|^scale_attn|^norm_topk|_?qk_(layer)?norm$|^rope_interl|^moe_renorm"
)

DBRX_ROPE = {"rope_theta": 1e4, "clip_qkv": 8.0}
SECTIONS = {"rope_type": "default", "mrope_section": [4, 5, 5]}
YARN = {"rope_type": "yarn", "factor": 24.0, "mscale": 1.0, "mscale_all_dim": 0.8}

# What a class needs before it can be built at all.
NEEDED = {
    "dbrx": {"attn_config": DBRX_ROPE},
    "deepseek_v2": {"num_experts_per_tok": 6},
    "dots1": {"n_routed_experts": 16, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "glm4v_moe_text": {"head_dim": 128},
    "glm4v_text": {"partial_rotary_factor": 0.5},
    "hunyuan_v1_dense": {"head_dim": 128},
    "hunyuan_v1_moe": {"head_dim": 128},
    "lfm2_moe": {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]},
    "ministral": {"head_dim": 128},
    "nemotron": {"num_key_value_heads": 8},
    "qwen3_omni_moe_text": {"head_dim": 128},
    "step3p5": {"sliding_window": 512},
}

# Beside the odd sizes: where those break a rule of the class, and its keys that are not fields.
ODD_TOO = {
    "dbrx": {
        "attn_config": DBRX_ROPE | {"kv_n_heads": 3},
        "ffn_config": {"ffn_hidden_size": 88, "moe_num_experts": 10, "moe_top_k": 3},
    },
    "deepseek_v3": {"rope_scaling": YARN},
    "deepseek_v4": {"compress_ratios": [0, 0, 4, 128, 4, 128, 4, 128, 4, 128, 4, 0]},
    "gemma3_text": {"sliding_window_pattern": 3},
    "gemma4_text": {"global_head_dim": 64, "num_global_key_value_heads": 2},
    "glm4v_text": {"hidden_size": 12 * 128},
    "glm5_next_text": {
        "qk_rope_head_dim": 0,
        "layer_types": ["linear_attention"] * 8 + ["full_attention"] * 3,
        "index_topk_pattern": "FFFFFFFFFSF",
    },
    "glm_moe_dsa": {"index_topk_freq": 4, "index_skip_topk_offset": 3},
    "helium": {"head_dim": 28},
    "kimi_linear": {
        "linear_attn_config": {
            "full_attn_layers": [4, 8, 11],
            "kda_layers": [1, 2, 3, 5, 6, 7, 9, 10],
            "num_heads": 5,
            "head_dim": 22,
        }
    },
    "laguna": {
        "layer_types": ["sliding_attention"] * 10 + ["full_attention"],
        "num_attention_heads_per_layer": [18] * 10 + [12],
    },
    "lfm2_moe": {"layer_types": ["conv"] * 9 + ["full_attention"] * 2},
    "mamba2": {"head_dim": 48},
    "minimax_m3_vl_text": {
        "moe_layer_freq": [0] * 3 + [1] * 8,
        "sparse_attention_config": {"sparse_attention_freq": [0] * 4 + [1] * 7},
    },
    "mpt": {"no_bias": True},  # transformers ignores it, and MPT's own code does not
    "nemotron_h": {"hybrid_override_pattern": "MEM*-EM*E"},
    "phimoe": {"num_experts_per_tok": 2},  # its router cannot choose more
    "qwen2_5_omni_text": {"rope_scaling": SECTIONS},
    "qwen2_5_vl_text": {"rope_scaling": SECTIONS},
    "qwen2_vl_text": {"rope_scaling": SECTIONS},
    "qwen3_next": {"full_attention_interval": 3},
    "stablelm": {"partial_rotary_factor": 0.5},
    "step3p5": {
        "pad_token_id": 0,
        "moe_layers_enum": "2,3,7",
        "layer_types": ["sliding_attention"] * 11,
    },
}

# Further configs, as changes to the odd one.
FURTHER = {
    "deepseek_v2": [
        {"q_lora_rank": None, "rope_scaling": YARN, "topk_method": "group_limited_greedy"}
    ],
    "falcon": [{"new_decoder_architecture": True}, {"multi_query": True, "alibi": True}],
    "gemma4_text": [{"attention_k_eq_v": False, "hidden_size_per_layer_input": 0}],
    "granitemoehybrid": [
        {"num_local_experts": 0, "layer_types": ["mamba"] * 9 + ["attention"] * 2},
        {"layer_types": ["attention"] * 11},
    ],
    "laguna": [{"gating": "per-element"}],
    "llama": [{"num_key_value_heads": None, "head_dim": None}],
    "llama4_text": [{"moe_layers": [0, 3], "no_rope_layers": [1, 0] * 5 + [0]}],
    "mistral": [{"sliding_window": None}],
    "mixtral": [{"hidden_act": "gelu"}, {"hidden_act": "gelu_new"}, {"hidden_act": "relu"}],
    "nemotron_h": [{"hybrid_override_pattern": "M-M*-"}],
    "qwen2": [{"use_sliding_window": False}],
}


def odd_keys(model_type):
    keys = {}
    for field in dataclasses.fields(transformers.CONFIG_MAPPING[model_type]):
        if field.name in ODD:
            keys[field.name] = ODD[field.name]
        elif FLIPPED.search(field.name) and isinstance(field.default, bool):
            keys[field.name] = not field.default
    if "kv_lora_rank" in keys:
        keys.pop("head_dim", None)
        keys["num_key_value_heads"] = keys["num_attention_heads"]
    return keys | ODD_TOO.get(model_type, {})


def configs(model_type):
    """Pairs of a label and a config.json's keys."""
    default = {"model_type": model_type} | NEEDED.get(model_type, {})
    odd = default | odd_keys(model_type)
    yield "default", default
    yield "odd", odd
    for change in FURTHER.get(model_type, []):
        yield f"odd with {change}", odd | change
