"""Experts, by way of transformers' ExpertsInterface."""

from typing import Any

import torch
from transformers.integrations.finegrained_fp8 import ALL_FP8_EXPERTS_FUNCTIONS
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

from .._moe import Experts
from .._runtime._abi import TilesmithError
from .._tensors import Tensor
from . import gates, kept, stored
from .parts import Left, Module, Replacement, Setting, hold, is_plain, refuse_gradients

NAME = "tilesmith"
_TOPK_KEYS = ("num_experts_per_tok", "moe_topk", "moe_k", "top_k_experts", "top_k")


def forward(module: Module, hidden_states: Tensor, *routing: Tensor, **named: Tensor) -> Tensor:
    if not hasattr(module, "packed_experts"):
        raise TilesmithError("these experts were not accelerated, but share a config that was")
    refuse_gradients(hidden_states)
    # Families name these two differently.
    ids, weights = sorted([*routing, *named.values()], key=lambda it: it.dtype.is_floating_point)
    x, (w1, w2) = hidden_states.contiguous(), module.packed_experts
    return module.kernels.moe(x, w1, w2, ids.int(), weights.float(), **module.moe_options)


for _interface in (ALL_EXPERTS_FUNCTIONS, ALL_FP8_EXPERTS_FUNCTIONS):
    _interface.register(NAME, forward)


def switch(module: Module) -> None:
    module.config._experts_implementation_internal = NAME  # not that of the configs within it


def is_one(module: Module) -> bool:
    return hasattr(module, "is_transposed") and hasattr(module, "has_gate")


def _stored(module: Module, name: str, setting: Setting) -> stored.Stored:
    if kept.is_one(module):
        return stored.of_kept(module, name, setting)
    if hasattr(module, f"{name}_scale_inv"):
        return stored.of_fp8(module, name, f"{name}_scale_inv", setting)
    weight = getattr(module, name)
    if not is_plain(weight) or weight.dtype != setting.dtype:
        raise Left(f"their weights are no plain tensors of {setting.type}")
    n, k = (weight.mT if module.is_transposed else weight).shape[1:]
    return stored.Stored(n, k, f"dtype={setting.type}", names=(("weight", name),))


def _activation(module: Module, inter: int) -> tuple[str, float | None]:
    def gated(gate: Tensor, up: Tensor) -> Tensor:
        if not module.has_gate:
            return module.act_fn(gate) * up
        both = torch.stack([gate, up], -2 if module.is_concatenated else -1)
        return module._apply_gate(both.flatten(-2))

    return gates.identify(module, inter, gated)


def _pack(kernels: Any, module: Module, name: str, weights: stored.Stored, dtype: Any) -> Experts:
    gated, bias = name == "gate_up_proj", None
    alternates = gated and not module.is_concatenated

    def in_our_order(rows: Tensor) -> Tensor:
        return torch.cat([rows[:, 0::2], rows[:, 1::2]], 1) if alternates else rows

    if weights.format:
        packed = weights.pack(kernels, module, gated=gated)
    else:
        weight = getattr(module, name).detach()
        weight = in_our_order(weight.mT if module.is_transposed else weight)
        packed = kernels.pack_weights(weight, gated=gated)
    if not kept.is_one(module):
        weights.drop(module)
    if module.has_bias:
        parameter = getattr(module, f"{name}_bias")
        parameter.data = in_our_order(parameter.detach()).to(dtype).contiguous()
        bias = parameter.detach()
    return Experts(hold(module, f"packed_{name}", packed), bias=bias)


def plan(module: Module, setting: Setting) -> Replacement:
    names = ("gate_up_proj" if module.has_gate else "up_proj", "down_proj")
    known = {f"{name}{ending}" for name in names for ending in ("", "_bias", "_scale_inv")}
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    parts = kept.as_parameters(module, tensors)
    if not {*names} <= parts <= known or getattr(module, "has_post_expert_norm", False):
        raise Left("they have other parts than two projections")
    if kept.is_one(module) and module.kept.keys() != {*names}:
        raise Left("only one of their projections is quantised")
    first, second = (_stored(module, name, setting) for name in names)
    if first.keys != second.keys or (first.n, first.k) != (second.k << module.has_gate, second.n):
        raise Left("their two projections do not match")
    is_joined = "scale=block" in first.keys and not kept.is_one(module)
    if is_joined and (second.k % 128 or module.is_transposed or not module.is_concatenated):
        raise Left("a block of scales spans gate and up")
    if not first.has_one_order(module):
        raise Left("their gate and up have different orders of K")
    act, limit = _activation(module, second.k)
    count = len(tensors[first.names[0][1]])
    # Only the choice of kernels depends on it.
    found = (getattr(module.config, key, None) for key in _TOPK_KEYS)
    topk = next((it for it in found if isinstance(it, int)), min(count, 8))

    def apply(kernels: Any) -> None:
        pairs = zip(names, (first, second), strict=True)
        module.packed_experts = [_pack(kernels, module, *pair, setting.dtype) for pair in pairs]
        if kept.is_one(module):
            kept.remove(module)
        module.kernels, module.moe_options = kernels, {"act": act, "limit": limit}

    line = f"moe tokens={{}} hidden={first.k} inter={second.k} experts={count} topk={topk}"
    line += f" {first.keys} act={act} gated={module.has_gate:d} bias={module.has_bias:d}"
    return Replacement("moe", setting.at_each_count(line), apply)
