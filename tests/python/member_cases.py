"""Valid calls of the C library, each with the members that it has no use for.

test_arguments.py changes every member of each in turn. A member that is not listed as unused must
then change what the call does, or be refused.
"""

import dataclasses
from typing import Any

from tilesmith._runtime import _abi
from tilesmith._runtime._abi import SCALES, TYPES, WEIGHTS

MEMORY = "memory"  # a place of its own, with values that are valid in every type
SMALL = "small"  # likewise, to scale sums of bytes down to about 1


@dataclasses.dataclass(frozen=True)
class Case:
    function: str
    struct: Any
    members: dict[str, Any]  # a list is a table of int32; those left out are 0
    unused: str = ""  # patterns, each on a line with its reason


def matrix(name: str, ld: int, batch_stride: int = 0) -> dict[str, Any]:
    return {f"{name}.data": MEMORY, f"{name}.ld": ld, f"{name}.batch_stride": batch_stride}


def scales(name: str) -> dict[str, Any]:
    strides = {f"{name}.row_stride": 4, f"{name}.k_stride": 1, f"{name}.batch_stride": 600}
    return {f"{name}.data": SMALL} | strides


def order(name: bytes) -> dict[str, Any]:
    return {"order.name": name, "order.version": 1}


# ---- gemm and flatmm

PRODUCT = {"m": 2, "n": 3, "k": 160, "batch": 2, "out": TYPES["f32"], "alpha": 1, "beta": 1}
PRODUCT |= (
    {"dtype": TYPES["bf16"], "split_k": 2, "workspace": MEMORY}
    | matrix("a", 170, 600)
    | matrix("e", 140, 600)
)
GEMM = PRODUCT | matrix("b", 170, 900)
FLATMM = PRODUCT | matrix("b", 0, 6000)
FOUR_DS = {"epilogue": b"add+mul+bilinear+add"}
for i in range(_abi.MAX_D):
    FOUR_DS |= matrix(f"d[{i}]", 140, 600)
BLOCKS = {"dtype": TYPES["i8"], "scale": SCALES["block"]} | scales("a_scale") | scales("b_scale")
QUANTISING = BLOCKS | {"x_type": TYPES["bf16"], "a_scale.data": None}
NO_SCALES = "[ab]_scale.*stride: there are no scales\n"

PRODUCTS = {
    "gemm": Case(
        "ts_gemm",
        _abi.GemmArgs,
        GEMM | {"a.data": SMALL},
        NO_SCALES + "d???.ld d???.batch_stride: there is no D",
    ),
    "gemm with add": Case(
        "ts_gemm",
        _abi.GemmArgs,
        GEMM | {"epilogue": b"bias+add"} | matrix("d[0]", 0, 9) | matrix("d[1]", 9, 90),
        NO_SCALES + "d?[23]?.ld d?[23]?.batch_stride: there are two Ds\nd?0?.ld: it is a vector",
    ),
    "gemm with all": Case(
        "ts_gemm", _abi.GemmArgs, GEMM | FOUR_DS | BLOCKS | {"n": 129, "b.batch_stride": 0}
    ),
    "flatmm": Case(
        "ts_flatmm",
        _abi.FlatmmArgs,
        FLATMM | order(b"nibbles16x32") | {"weights": WEIGHTS["int4"], "group": 32},
        NO_SCALES + "d???.ld d???.batch_stride: there is no D",
    ),
    "flatmm with all": Case(
        "ts_flatmm",
        _abi.FlatmmArgs,
        FLATMM | order(b"shuffle16x16") | FOUR_DS | BLOCKS | {"gated": b"relu", "b.ld": 160},
    ),
    "gemm that quantises": Case(
        "ts_gemm",
        _abi.GemmArgs,
        GEMM | FOUR_DS | QUANTISING | {"n": 129, "b.batch_stride": 0},
        "a_scale.*stride: the call computes those",
    ),
}

# ---- moe

SORTED = {"sorted.block_size": 16} | {
    f"sorted.{name}": MEMORY
    for name in ("token_ids", "weights", "expert_ids", "num_valid", "first_blocks")
}
MOE = {"tokens": 2, "hidden": 160, "inter": 160, "topk": 2, "experts": 2, "global_experts": 3}
MOE |= {"ids": [2, 0, 3, 1, 0, 2, 1], "ids_weights": MEMORY, "expert_map": [1, 0, 0, 1, 1]}
MOE |= {"gated": 1, "out": TYPES["f32"], "split_k": 2, "workspace": MEMORY, "token_count": MEMORY}
MOE |= SORTED | order(b"shuffle16x16") | {"dtype": TYPES["i8"], "scale": SCALES["block"]}
MOE |= (
    {"x_type": TYPES["bf16"]}
    | matrix("x", 170)
    | matrix("intermediate", 170)
    | matrix("output", 170)
)
for w in ("w1", "w2"):
    MOE |= {f"{w}.data": MEMORY, f"{w}.expert_stride": 52000} | scales(f"{w}.scale")
    MOE |= {f"{w}.bias": MEMORY, f"{w}.bias_stride": 400}
NO_BATCH = "x.batch* intermediate.batch* output.batch* input_scale.batch*: there is no batch\n"
ONE_FORM = "form: a general instance stands behind both\n"
AFTER_SORTING = "ids* expert_map global_experts token_count sorted.first_blocks: of sorting\n"

LAYERS = {
    "layer": Case(
        "ts_moe",
        _abi.MoeArgs,
        MOE | scales("input_scale"),
        NO_BATCH + ONE_FORM + "sorted.* token_count intermediate.*: of the parts",
    ),
    "sort": Case(
        "ts_moe",
        _abi.MoeArgs,
        MOE | {"part": _abi.MOE_SORT},
        "form hidden inter dtype x_type out weights group order.* scale reduce act gated limit "
        "weight_on x.* w[12].* intermediate.* output.* input_scale.* split_k zeros act_order "
        "scale_type invariant: of the products\n"
        "workspace*: so few tokens need none",
    ),
    "gate and up": Case(
        "ts_moe",
        _abi.MoeArgs,
        MOE | scales("input_scale") | {"part": _abi.MOE_GATE_UP},
        NO_BATCH + AFTER_SORTING + "w2.* output.* reduce sorted.weights: of the down product",
    ),
    "down": Case(
        "ts_moe",
        _abi.MoeArgs,
        MOE | scales("input_scale") | {"part": _abi.MOE_DOWN},
        NO_BATCH + AFTER_SORTING + "w1.* x.* act limit: of gate and up",
    ),
}

# ---- attention


def rows(name: str) -> dict[str, Any]:
    strides = {"batch_stride": 9000, "token_stride": 100, "head_stride": 16}
    return {f"{name}.data": MEMORY} | {f"{name}.{key}": value for key, value in strides.items()}


def head_values(name: str) -> dict[str, Any]:
    return {f"{name}.data": MEMORY, f"{name}.batch_stride": 8, f"{name}.head_stride": 1}


ATTENTION = {"batch": 2, "heads": 4, "kv_heads": 2, "q_len": 2, "kv_len": 70, "dim": 8, "v_dim": 8}
ATTENTION |= {"out": TYPES["f32"], "window_right": _abi.WINDOW_BY_MASK}
ATTENTION |= {"dtype": TYPES["bf16"], "kv_type": TYPES["bf16"]}
ATTENTION |= {"split_kv": 1} | rows("q") | rows("k") | rows("v") | rows("o")
PACKED_Q = {"q_starts": [0, 2, 5, 6], "q_tokens": 7} | rows("lse")
NO_PAGES = "page_table_stride: there are no pages\n"
NO_SPLIT = "workspace*: one split needs none\n"
SAME_STEPS = "invariant: without a window or chunks, its steps are the usual ones\n"

ATTENTIONS = {
    "attention": Case(
        "ts_attention",
        _abi.AttentionArgs,
        ATTENTION,
        NO_PAGES
        + NO_SPLIT
        + SAME_STEPS
        + "lse.*stride full_bias.*stride s*s.*stride ?_scale.*stride: the tensor is absent",
    ),
    "packed attention": Case(
        "ts_attention",
        _abi.AttentionArgs,
        ATTENTION
        | PACKED_Q
        | {"kv_starts": [0, 80, 90, 99], "kv_tokens": 200, "bias": 1, "mask": 1, "softcap": 9}
        | rows("full_bias")
        | head_values("sinks"),
        NO_PAGES + NO_SPLIT + SAME_STEPS + "slopes.*stride ?_scale.*stride: the tensor is absent\n"
        "[qkvo].batch_stride lse.batch_stride: packed tensors have no batch\n"
        "kv_tokens: it is only a bound",
    ),
    "paged attention": Case(
        "ts_attention",
        _abi.AttentionArgs,
        ATTENTION
        | {"kv_type": TYPES["e4m3fnuz"], "kv_lens": [90, 33, 5], "page": 32, "pages": 4}
        | {"page_table": [3, 1, 0, 2, 0, 1, 3, 2], "page_table_stride": 3, "bias": 2}
        | {"split_kv": 2, "workspace": MEMORY, "softmax_scale": 0.01}
        | rows("lse")
        | head_values("slopes")
        | head_values("k_scale")
        | head_values("v_scale"),
        "full_bias.*stride sinks.*stride: the tensor is absent\npages: it is only a bound",
    ),
    "attention over a list of pages": Case(
        "ts_attention",
        _abi.AttentionArgs,
        ATTENTION
        | {"page": 32, "pages": 4, "page_table": [3, 1, 0, 2, 0, 1, 3, 2], "page_entries": 8}
        | {"page_starts": [0, 3, 5, 6], "last_page_lens": [9, 5, 1], "chunk": 50},
        NO_SPLIT
        + "lse.*stride full_bias.*stride s*s.*stride ?_scale.*stride: the tensor is absent\n"
        "pages page_entries: they are only bounds",
    ),
}

# ---- rope and route

RopeArgs, RouteArgs = (type(_abi.new_args(_abi.BUILT_IN[name])) for name in ("rope", "route"))
ROPE = {"tokens": 3, "heads": 2, "kv_heads": 2, "dim": 16, "epsilon": 1e-6, "dtype": TYPES["bf16"]}
ROPE |= matrix("q", 20, 50) | matrix("k", 20, 50) | matrix("q_out", 20, 50)
CACHED = {"pages": 2, "page": 2, "slots.data": [3, 0, 4], "kv_type": TYPES["e4m3fnuz"], "v_dim": 8}
CACHED |= {"k_scale.data": MEMORY, "v_scale.data": MEMORY, "scale_count": 2} | matrix("v", 20, 50)
for name in ("k_cache", "v_cache"):
    CACHED |= {f"{name}.data": MEMORY, f"{name}.batch_stride": 200}
    CACHED |= {f"{name}.head_stride": 20, f"{name}.token_stride": 50}
NO_ROWS = "[ps]*s.[lb]* ?_weight.[lb]* ?_scale.[lb]* cos_sin.batch_stride: there is no such axis\n"
NO_WORKSPACE = "workspace workspace_size: it needs none\n"

PASSES = {
    "rope": Case(
        "ts_rope",
        RopeArgs,
        ROPE
        | matrix("k_out", 20, 50)
        | matrix("cos_sin", 12)
        | {"rotary": 8, "table_rows": 4, "positions.data": [3, 4, 1], "qk_norm": 1}
        | {"q_weight.data": MEMORY, "k_weight.data": MEMORY, "kv_type": TYPES["bf16"]},
        NO_WORKSPACE + NO_ROWS + "v.[lb]* ?_cache.*stride: the tensor is absent",
    ),
    "rope into a cache": Case(
        "ts_rope",
        RopeArgs,
        ROPE | CACHED,
        NO_WORKSPACE + NO_ROWS + "cos_sin.ld k_out.[lb]*: the tensor is absent",
    ),
    "route": Case(
        "ts_route",
        RouteArgs,
        {"tokens": 9, "experts": 24, "topk": 3, "groups": 4, "top_groups": 1, "factor": 1}
        | {"bias.data": SMALL, "dtype": TYPES["bf16"]}
        | matrix("logits", 30)
        | matrix("ids", 5)
        | matrix("weights", 5),
        NO_WORKSPACE + "*.batch_stride bias.ld: there is no such axis",
    ),
}

# ---- The functions that run on the host

SIDES = "matrix", "up"
# What ts_load_weights makes of a checkpoint, without a `scale` and with one.
LOADED = {"n": 8, "k": 64, "gated": 1, "order": _abi.WeightOrder(b"shuffle16x16", 1)}
LOADED_INT4 = LOADED | {"weights": WEIGHTS["int4"], "group": 32, "zeros": 1, "act_order": 1}
LOADED_INT4 |= {"order": _abi.WeightOrder(b"nibbles16x32", 1)}
LOADED_I8 = LOADED | {"dtype": TYPES["i8"]}

HOST = {
    "packing": Case(
        "ts_pack_weights",
        _abi.Packing,
        {"n": 17, "k": 40, "ld": 64, "dtype": TYPES["i8"]} | order(b"shuffle16x16"),
    ),
    "checkpoint of int4": Case(
        "ts_load_weights",
        _abi.Checkpoint,
        {"format": _abi.CHECKPOINTS["gptq"], "count": 2, "scale_type": TYPES["bf16"]}
        | {f"{side}.{name}": MEMORY for side in SIDES for name in ("weight", "scale", "zero_point")}
        | {f"{side}.g_idx": [0, 1] * 70 for side in SIDES},
    ),
    "checkpoint of i8": Case(
        "ts_load_weights",
        _abi.Checkpoint,
        {"matrix.weight": MEMORY, "matrix.scale": MEMORY, "scale": SCALES["row"], "count": 2}
        | {"block_rows": 3, "scale_type": TYPES["f32"]},
    ),
    "host matrix": Case(
        "ts_quantise",
        _abi.HostMatrix,
        {"data": MEMORY, "type": TYPES["bf16"], "rows": 2, "columns": 5, "ld": 9},
    ),
    "options": Case(
        "ts_open",
        _abi.Options,
        {"select_for_arch": b"gfx942"},
        "ignore_tuning: this set has no table; test_tuned_selection.c has one",
    ),
}

CASES = PRODUCTS | LAYERS | ATTENTIONS | PASSES | HOST

# What a member changes to. Other numbers go up and down by 1, and other pointers move.
OTHER_VALUES: dict[str, list[Any]] = {
    "size": [8],
    "workspace_size": [0],
    "epilogue": [b"relu+gelu"],
    "a_op": [b"halve"],
    "b_op": [b"halve"],
    "instance": [b"none such"],
    "order.name": [b"plain"],
    "x_type": [TYPES["f16"]],  # bf16 would restate the dtype
    "act": [b"relu"],
    "limit": [0.125],
    "window_right": [0, 1],
    "library": [b"libnone.so"],
    "select_for_arch": [b"sm_90"],
}
