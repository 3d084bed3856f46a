"""Projections. Those in 16 bits keep their weights as they are, and quantised ones are packed."""

import dataclasses
from typing import Any

import torch

from .._tensors import Tensor
from . import stored
from .parts import (
    Left,
    Module,
    Replacement,
    Setting,
    StandIn,
    WithoutWeight,
    code_of,
    has_hooks,
    hold,
    mix_in,
    refuse_gradients,
)

QKV = ("q_proj", "k_proj", "v_proj")
JOINED = "gemm of Q, K and V together"


def _product(kernels: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    refuse_gradients(x)
    if bias is None:
        return kernels.gemm(x.contiguous(), weight.T)
    return kernels.gemm(x.contiguous(), weight.T, epilogue="bias", d=[bias])


class Linear:
    def forward(self: Any, input: Tensor) -> Tensor:
        weight = self.weight
        if input.dtype != weight.dtype:  # as under autocast
            return self.their_forward(self, input)
        return _product(self.kernels, input, weight, self.bias)


class PackedLinear(WithoutWeight):
    def forward(self: Any, input: Tensor) -> Tensor:
        refuse_gradients(input)
        return self.kernels.flatmm(input.contiguous(), self.packed)


def _addresses(parts: list[Module]) -> list[int]:
    """They change when a weight is assigned anew, and so is no longer a view of the joined one."""
    return [it.data_ptr() for part in parts for it in part._parameters.values() if it is not None]


class JoinedProjections:
    """An attention module whose Q, K and V come from one product."""

    def forward(self: Any, hidden_states: Tensor, *inputs: Any, **options: Any) -> Any:
        parts = [self._modules[name] for name in QKV]
        is_changed = any(not isinstance(it, Linear) or has_hooks(it) for it in parts)
        # A graph has no addresses, so it relies on the last call outside one, such as the prompt's.
        can_look = not (is_changed or self.is_apart or torch.compiler.is_compiling())
        if can_look and _addresses(parts) != self.qkv_addresses:
            self.is_apart = True
        if is_changed or self.is_apart or hidden_states.dtype != self.qkv_weight.dtype:
            return self.their_forward(self, hidden_states, *inputs, **options)
        qkv = _product(self.kernels, hidden_states, self.qkv_weight, self.qkv_bias)
        q, k, v = qkv.split(self.qkv_widths, -1)
        done = {"q_proj": lambda _: q, "k_proj": lambda _: k, "v_proj": lambda _: v}
        # The compiler fuses the rotation with the norms before it and the cache's write after it.
        rest = self.their_forward if torch.compiler.is_compiling() else self.eager_forward
        return rest(StandIn(self, done), hidden_states, *inputs, **options)


def _lines(operator: str, n: int, weights: stored.Stored, bias: Any, setting: Setting) -> list[str]:
    epilogue = "" if bias is None else " epilogue=bias"
    return setting.at_each_count(f"{operator} m={{}} n={n} k={weights.k} {weights.keys}{epilogue}")


def check_unread(name: str, setting: Setting) -> None:
    """Before the weights of a module of that name are packed."""
    if f"{name}.weight" in setting.code:
        raise Left(f"the model reads {name}.weight itself")


def plan(name: str, module: Module, setting: Setting) -> Replacement:
    weights = stored.of_linear(module, setting)
    if not weights.format:
        lines = _lines("gemm", weights.n, weights, module.bias, setting)
        return Replacement("gemm", lines, lambda kernels: mix_in(module, Linear, kernels))
    check_unread(name.rpartition(".")[2], setting)

    def apply(kernels: Any) -> None:
        bias = None if module.bias is None else module.bias.detach().to(setting.dtype)
        packed = dataclasses.replace(weights.pack(kernels, module), bias=bias)
        weights.drop(module)
        mix_in(module, PackedLinear, kernels)
        module.packed = hold(module, "packed", packed)

    return Replacement("flatmm", _lines("flatmm", weights.n, weights, module.bias, setting), apply)


def _can_join(module: Module) -> bool:
    """Whether its code projects its own input, and takes rows with gaps from each projection."""
    code = code_of(module)
    body = code.partition("def forward(")[2]
    takes_it_first = body.replace(" ", "").replace("\n", "").startswith("self,hidden_states")
    return (
        takes_it_first
        and "hidden_states =" not in body
        and "super()" not in body
        and "hidden_shape = (*input_shape, -1, self.head_dim)" in body
        and all(
            body.count(name) == body.count(f"self.{name}(hidden_states).view(hidden_shape)") == 1
            for name in QKV
        )
    )


def _join(parameters: list[Tensor]) -> Tensor | None:
    """Each becomes a view of the result."""
    if parameters[0] is None:
        return None
    joined = torch.cat(parameters)
    for parameter, view in zip(
        parameters, joined.split([len(it) for it in parameters]), strict=True
    ):
        parameter.data = view
    return joined


def plan_joined(module: Module, setting: Setting) -> Replacement | None:
    """None if each projection is to be planned by itself."""
    parts = [module._modules.get(name) for name in QKV]
    if None in parts or "forward" in vars(module) or not _can_join(module):
        return None
    try:
        each = [stored.of_linear(part, setting) for part in parts]
    except Left:
        return None
    biased = {part.bias is not None for part in parts}
    if any(it.format for it in each) or len(biased) > 1 or any(map(has_hooks, parts)):
        return None
    widths = [it.n for it in each]

    def apply(kernels: Any) -> None:
        for name in ("weight", "bias"):
            joined = _join([getattr(part, name) for part in parts])
            module.register_buffer(f"qkv_{name}", joined, persistent=False)
        for part in parts:
            mix_in(part, Linear, kernels)
        mix_in(module, JoinedProjections, kernels)
        module.qkv_addresses, module.is_apart = _addresses(parts), False
        module.qkv_widths, module.eager_forward = widths, module.their_forward

    lines = _lines("gemm", sum(widths), each[0], parts[0].bias, setting)
    return Replacement(JOINED, lines, apply, tuple(parts))
