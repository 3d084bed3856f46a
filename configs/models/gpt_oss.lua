-- gpt-oss. Its config says silu, and its code has the clamped SwiGLU.
family "gpt_oss" {
  defaults = {
    vocab_size = 201088, hidden_size = 2880, num_hidden_layers = 36, num_attention_heads = 64,
    num_key_value_heads = 8, head_dim = 64, attention_bias = true, sliding_window = 128,
    intermediate_size = 2880, swiglu_limit = 7, num_experts = 128, num_experts_per_tok = 4,
    sliding_window_pattern = 2, has_sinks = true, has_experts = true, expert_bias = true, router_bias = true,
    norm_eps = 1e-5,
  },
  rules = { hidden_act = "swigluoai" },
  modules = { router = "$moe.router" },
}
