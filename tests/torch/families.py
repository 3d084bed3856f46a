"""Small random models, which between them have each kind of module that `accelerate` knows."""

import torch
import transformers

# They share their sizes, and so most of their kernels.
SIZES = {"vocab_size": 128, "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
WINDOW = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
# Every token takes every expert, since rounding could tip a choice among them either way.
EXPERTS = {"num_experts_per_tok": 4, "moe_intermediate_size": 128}

FAMILIES = {
    "llama": {},
    "mistral": {"sliding_window": 4},
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {},
    "gemma2": {**WINDOW, "attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 64},
    "gemma3_text": {**WINDOW, "query_pre_attn_scalar": 64},
    "phi3": {},
    "olmo2": {},
    "cohere": {},
    "mixtral": {**EXPERTS, "num_local_experts": 4},
    "qwen3_moe": {**EXPERTS, "num_experts": 4, "norm_topk_prob": True},
    "gpt_oss": {**WINDOW, "num_experts_per_tok": 4, "num_local_experts": 4},
}


def small_model(family, **changes):
    """In float32, with weights that bf16 holds exactly. No norm, bias or sink is idle."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES | FAMILIES.get(family, {}) | changes)
    choices = {"attn_implementation": "eager", "experts_implementation": "eager"}
    model = transformers.AutoModelForCausalLM.from_config(config, **choices).eval()
    for name, parameter in model.named_parameters():
        noise = torch.randn_like(parameter)
        is_matrix = parameter.dim() > 1 and "bias" not in name
        values = noise * SIZES["hidden_size"] ** -0.5 if is_matrix else parameter + noise / 4
        parameter.data = values.detach().bfloat16().float()
    return model


def with_images():
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 8, "patch_size": 4}
    text = small_model("gemma3_text").config.to_dict()
    config = transformers.Gemma3Config(
        text_config=text, vision_config=vision, mm_tokens_per_image=4, image_token_index=1
    )
    return transformers.Gemma3ForConditionalGeneration(config).eval().bfloat16().float()
