local s = require "schema.words"

local score = s.enum "ts_route_score" { prefix = "TS_ROUTE_SCORE_", "softmax", "sigmoid" }

local group_score = s.enum "ts_route_group_score" {
  prefix = "TS_ROUTE_GROUP_SCORE_",
  { "top2", doc = "the sum of a group's two best, as in DeepSeek V3" },
  { "max", doc = "its best, as in DeepSeek V2" },
}

return s.operator "route" {
  doc = [[
The ids and weights that moe takes, from a router's logits. For each token:

  score = softmax(logits), or sigmoid(logits)
  merit = score + bias
  with groups, only the experts of the `top_groups` best groups remain
  ids = the `topk` experts of the highest merit, the best first
  weights = score[ids]
  weights = weights / (sum(weights) + 1e-20)                            with renormalise
  weights = weights * factor

Ties go to the lower id, among groups too. Whatever the logits are, a token's ids are distinct
experts.]],
  is_single_pass = true,
  config = function() return require "route.plan" end,

  declarations = { score, group_score },

  arguments = {
    s.call_members,
    s.size "tokens" { limit = 1 << 26 },
    s.size "experts" { limit = 1024 },
    s.size "topk" { limit = 64, doc = "at least 1" },
    s.size "groups" { limit = 32, doc = "of consecutive experts, and all of one size; 0 means 1" },
    s.size "top_groups" { limit = 32, doc = "how many of them a token may use; needed with groups" },
    s.size "renormalise" { default = 1, limit = 1, doc = "whether a token's weights are divided by their sum" },
    s.type "dtype" { "bf16", "f16", "f32", doc = "of the logits" },
    s.choice "score" { enum = score },
    s.choice "group_score" { enum = group_score },
    s.real "factor" { default = 1, doc = "multiplies the weights last, as `routed_scaling_factor` does" },
    s.input "logits" { "tokens", "experts", type = "dtype", doc = "[tokens, experts]" },
    s.input "bias" { "experts", type = "f32", optional = true, doc = "[experts] of f32, optional" },
    s.output "ids" { "tokens", "topk", type = "i32", doc = "[tokens, topk] of i32" },
    s.output "weights" { "tokens", "topk", type = "f32", doc = "[tokens, topk] of f32" },
  },

  keys = {
    s.key "tokens" { required = true, doc = "from 0 to 2^26" },
    s.key "experts" { required = true, doc = "up to 1,024" },
    s.key "topk" { required = true, doc = "experts for each token, up to 64" },
    s.key "dtype" { always = true, doc = "of the logits" },
    s.key "score" { doc = "what makes scores of the logits" },
    s.key "groups" { doc = "of consecutive experts, up to 32; 0 or 1 for none" },
    s.key "top_groups" { doc = "how many of them a token may use" },
    s.key "group_score" { doc = "a group counts as the sum of its two best, or as its best" },
    s.key "bias" { switch = true, doc = "whether there is one: it is added for the choice, but not to the weights" },
    s.key "renormalise" { takes = "choice", switch = true, doc = "1 by default: the weights are divided by their sum" },
    s.key "factor" { doc = "multiplies the weights last" },
    s.key "gap" { doc = "unused elements after each row of the logits; twice and three times as many in the outputs" },
    s.key "offset" { doc = "how many elements past an aligned address every tensor begins" },
  },

  kernel = {
    s.c "ts_kernel_rows" "logits ids weights",
    s.c "const char *" "bias",
    s.c "int" "tokens topk groups top_groups group_size",
    s.c "int" "group_bits" { doc = "2 to this many of a token's lanes share a group" },
    s.c "int" "is_sigmoid sums_two renormalise",
    s.passed "factor",
  },

  row = {
    s.row_text "dtype",
    s.row_number "lanes" { doc = "threads that share a token" },
    s.row_number "held" { doc = "experts that each of them has" },
    s.row_number "vector" { doc = "elements; pointers, strides and groups must be multiples" },
    s.row_number "topk" { doc = "the most" },
  },
  traits = { "dtype" },
}
