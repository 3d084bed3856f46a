"""For each method of a KernelSet, a call that succeeds and another value for each of its options.

test_arguments.py checks that none is missing, and that each changes the result or is refused.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import tilesmith
from fake_torch import (
    Tensor,
    bfloat16,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float16,
    float32,
    int8,
    int32,
    tensor,
)


@dataclasses.dataclass(frozen=True)
class Case:
    method: Callable[..., Any]
    options: Any  # the dataclass of its keyword arguments, or None
    given: dict[str, Any]
    others: dict[str, Any]
    unused: tuple[str, ...] = ()


def varied(*shape: int, dtype: str = bfloat16, first: int = 0) -> Tensor:
    return tensor(shape, [(i + first) ** 2 % 7 + 1 for i in range(math.prod(shape))], dtype)


def integers(*values: int) -> Tensor:
    return tensor((len(values),), values, int32)


def floats(*shape: int, first: int = 0) -> Tensor:
    return varied(*shape, dtype=float32, first=first)


def products(kernels: tilesmith.KernelSet) -> list[Case]:
    a, b = varied(2, 160), varied(3, 160)
    others = {
        "a": varied(2, 160, first=1),
        "out": varied(2, 3),
        "out_dtype": bfloat16,
        "epilogue": "mul",
        "d": [floats(2, 3, first=1)],
        "alpha": 2.0,
        "beta": 64.0,
        "a_op": "halve",
        "split_k": 1,
        "invariant": True,
        "reduce": "atomic",
        "instance": "none such",
        "scale": "row",
        "a_scale": floats(2),
        "b_scale": floats(3),
    }
    given = {"a": a, "out": floats(2, 3), "epilogue": "add", "d": [floats(2, 3)], "split_k": 2}
    packed = [
        kernels.pack_weights(*kernels.quantise_4bit(plain), weights="int4")
        for plain in (b, varied(3, 160, first=1))
    ]
    return [
        Case(
            kernels.prepare_gemm,
            tilesmith.GemmOptions,
            given | {"b": b.mT},
            others | {"b": varied(160, 3), "b_op": "halve"},
        ),
        Case(
            kernels.prepare_flatmm,
            tilesmith.FlatmmOptions,
            given | {"b": packed[0]},
            others | {"b": packed[1], "gated": "relu", "limit": 2.0, "dtype": "mxfp4"},
        ),
    ]


def layers(kernels: tilesmith.KernelSet) -> list[Case]:
    w1, other_w1 = (
        tilesmith.Experts(kernels.pack_weights(varied(2, 320, 160, first=i), gated=True))
        for i in range(2)
    )
    w2, other_w2 = (
        tilesmith.Experts(kernels.pack_weights(varied(2, 160, 160, first=i))) for i in range(2)
    )
    routing = {"ids": tensor((2, 1), [0, 1], int32), "ids_weights": tensor((2, 1), [2**-10, 0.5])}
    other_routing = {
        "ids": tensor((2, 1), [1, 0], int32),
        "ids_weights": floats(2, 1),
        "expert_map": integers(1, 0),
    }
    sorting = {"experts": 2, "block_size": 16}
    routed = kernels.moe_sort(**routing, **sorting)
    rerouted = kernels.moe_sort(**routing, **sorting, expert_map=integers(1, 0))
    x, other_x = varied(2, 160), varied(2, 160, first=1)
    given = {"out": varied(2, 160), "split_k": 2}
    others = {
        "out": floats(2, 160),
        "out_dtype": float32,
        "act": "swiglu_clamp",
        "limit": 3.0,
        "weight_on": "input",
        "form": "fused",
        "reduce": "atomic",
        "split_k": 1,
        "invariant": True,
        "instance": "none such",
        "scale": "row",
        "input_scale": floats(2),
        "x_dtype": float32,
        "dtype": "i8",
        "gated": False,
    }
    return [
        Case(
            kernels.prepare_moe,
            tilesmith.MoeOptions,
            given | routing | {"x": x, "w1": w1, "w2": w2},
            others | other_routing | {"x": other_x, "w1": other_w1, "w2": other_w2},
            unused=("form",),  # a general instance stands behind both
        ),
        Case(
            kernels.prepare_moe_sort,
            None,
            routing | sorting,
            other_routing | {"experts": 1, "block_size": 32, "token_count": True},
        ),
        # Both products take the same options, and those of the other one only choose the instance.
        Case(
            kernels.prepare_moe_gate_up,
            tilesmith.MoeOptions,
            given | {"x": x, "w1": w1, "sorted_tokens": routed},
            others | {"x": other_x, "w1": other_w1, "sorted_tokens": rerouted},
            unused=("out_dtype", "reduce"),
        ),
        Case(
            kernels.prepare_moe_down,
            tilesmith.MoeOptions,
            given | {"intermediate": x, "w2": w2, "sorted_tokens": routed},
            others | {"intermediate": other_x, "w2": other_w2, "sorted_tokens": rerouted},
            unused=("act", "limit"),
        ),
    ]


def attention(kernels: tilesmith.KernelSet) -> list[Case]:
    shapes = {"q": (3, 2, 8), "k": (1, 70, 2, 8), "v": (1, 70, 2, 8)}
    given = {name: varied(*shape) for name, shape in shapes.items()}
    given |= {"q_starts": integers(0, 3), "kv_lens": integers(70), "out": floats(3, 2, 8)}
    others = {name: varied(*shape, first=1) for name, shape in shapes.items()} | {
        "out": varied(3, 2, 8),
        "out_dtype": bfloat16,
        "lse": floats(3, 2),
        "q_starts": integers(0, 2),
        "kv_starts": integers(0, 9),
        "kv_lens": integers(9),
        "page_table": tensor((1, 0), dtype=int32),
        "page_starts": integers(0, 1),
        "last_page_lens": integers(1),
        "holes": True,
        "v_dim": 4,
        "chunk": 9,
        "invariant": True,
        "max_q_len": 2,
        "max_kv_len": 9,
        "mask": "causal",
        "window": 9,
        "window_right": 0,
        "softmax_scale": 0.5,
        "softcap": 1.0,
        "bias": varied(70),
        "slopes": floats(2),
        "sinks": floats(2),
        "k_scale": floats(2),
        "v_scale": floats(2),
        "split_kv": 1,
        "instance": "none such",
    }
    given |= {"split_kv": 2, "softmax_scale": 2**-6}
    return [Case(kernels.prepare_attention, tilesmith.AttentionOptions, given, others)]


def on_the_host(kernels: tilesmith.KernelSet) -> list[Case]:
    matrix, other = varied(2, 64), varied(2, 64, first=1)
    nibbles, scales = kernels.quantise_4bit(matrix)
    packed = kernels.pack_weights(nibbles, scales, weights="int4")
    other_nibbles = kernels.quantise_4bit(other)[0]
    return [
        Case(
            kernels.pack_weights,
            None,
            {"plain": nibbles, "group_scales": scales, "weights": "int4"},
            {"plain": other_nibbles, "group_scales": varied(2, 1, first=1), "weights": "mxfp4"}
            | {"group": 32, "gated": True, "dtype": float32, "k": 63, "order": "mx16x32"},
        ),
        Case(
            lambda **fields: kernels.unpack_weights(dataclasses.replace(packed, **fields)),
            tilesmith.PackedWeights,
            {},
            {"data": kernels.pack_weights(other_nibbles, scales, weights="int4").data, "n": 1}
            | {"k": 62, "dtype": "i8", "weights": "mxfp4", "group": 32, "gated": True}
            | {"order": "plain", "order_version": 2, "zeros": True, "act_order": True}
            | {"scale": "row", "scales": floats(2), "input_scale": floats(1), "bias": varied(2)},
            unused=("input_scale", "bias"),  # which are the call's, and not in the packed data
        ),
        Case(
            kernels.quantise_mx,
            None,
            {"matrix": matrix, "dtype": "mxfp4"},
            {"matrix": other, "dtype": "mxfp8"},
        ),
        Case(
            kernels.quantise,
            None,
            {"matrix": matrix, "dtype": int8},
            {"matrix": other, "dtype": float8_e4m3fn, "block": (1, 0)},
        ),
        Case(
            kernels.quantise_4bit,
            None,
            {"matrix": matrix},
            {"matrix": other, "weights": "mxfp4", "group": 32, "dtype": float32},
        ),
        Case(
            kernels.convert_fp8,
            None,
            {"values": kernels.quantise(matrix, float8_e4m3fn)[0], "dtype": float8_e4m3fnuz},
            {"values": kernels.quantise(other, float8_e4m3fn)[0], "dtype": float8_e4m3fn},
        ),
    ]


def loaders(kernels: tilesmith.KernelSet) -> list[Case]:
    def gptq(first: int) -> dict[str, Tensor]:
        words = {"qweight": (8, 8), "qzeros": (2, 1)}
        tensors = {name: varied(*shape, dtype=int32, first=first) for name, shape in words.items()}
        return tensors | {"scales": varied(2, 8), "g_idx": integers(*[0, 1] * 32)}

    others = {"tensors": gptq(1), "format": "gptq_v2", "up": gptq(1), "gated": True}
    others |= {"interleaved": True, "dtype": float16, "group": 64, "block": (2, 0)}
    others |= {"scale": "block", "zeros": False, "act_order": False, "order": "mx16x32"}
    int8s = {"weight": varied(4, 40, dtype=int8), "weight_scale": floats(1)}
    int8_others = {"tensors": int8s | {"weight_scale": floats(4)}, "up": int8s, "format": "awq"}
    return [
        Case(
            kernels.load_weights,
            tilesmith.LoadOptions,
            {"tensors": gptq(0), "format": "gptq"},
            others,
        ),
        Case(
            kernels.load_weights,
            tilesmith.LoadOptions,
            {"tensors": int8s, "format": "quark"},
            others | int8_others | {"dtype": float8_e4m3fn, "zeros": True, "act_order": True},
        ),
    ]


def all_cases(kernels: tilesmith.KernelSet) -> list[Case]:
    kinds = products, layers, attention, on_the_host, loaders
    return [case for kind in kinds for case in kind(kernels)]
