"""A gated MLP, whose gate and up projections and activation become one product."""

from typing import Any

import torch

from .._runtime._abi import TilesmithError
from .._tensors import Tensor
from . import gates, linear, stored
from .parts import (
    Left,
    Module,
    Replacement,
    Setting,
    StandIn,
    WithoutWeight,
    check_own_forward,
    has_hooks,
    hold,
    mix_in,
    refuse_gradients,
    takes_one_input,
)

_FIRST_PROJECTIONS = (("gate_proj", "up_proj"), ("gate_up_proj",))
_TOO_LATE = "gate and up are one packed product now; add adapters and hooks before accelerate"


class Absorbed(WithoutWeight):
    """Gate or up. It stays in the model, or an adapter would pass over it unnoticed."""

    def forward(self: Any, _input: Tensor) -> Tensor:
        raise TilesmithError(_TOO_LATE)


class GatedMlp:
    def forward(self: Any, x: Tensor) -> Tensor:
        refuse_gradients(x)
        for name in self.absorbed:
            if not isinstance(part := self._modules[name], Absorbed) or has_hooks(part):
                raise TilesmithError(_TOO_LATE)
        return self.down_proj(self.kernels.flatmm(x.contiguous(), self.packed, **self.gate_options))


def _trial(module: Module, gate: Tensor, up: Tensor) -> Tensor | None:
    """What its code gives the down projection, if the others see its input and that has the end."""
    x, end, seen = torch.ones(len(gate), 1), torch.ones(len(gate), 1), []

    def down(intermediate: Tensor) -> Tensor:
        seen.append(intermediate)
        return end

    results = {"gate_proj": gate, "up_proj": up, "gate_up_proj": torch.cat([gate, up], -1)}
    fixed = {name: lambda it, y=y: y if it is x else None for name, y in results.items()}
    out = type(module).forward(StandIn(module, fixed | {"down_proj": down}), x)
    return seen[0] if out is end and bool((x == 1).all() and (end == 1).all()) else None


def plan(module: Module, setting: Setting) -> Replacement | None:
    """None for any other module. After `Left`, each projection is planned by itself."""
    children = module._modules
    names = next((it for it in _FIRST_PROJECTIONS if {*it, "down_proj"} <= children.keys()), None)
    if names is None:
        return None
    check_own_forward(module)
    parts = [children[name] for name in names]
    weights, *others = (stored.of_linear(part, setting) for part in parts)
    if any(it != weights for it in others) or not takes_one_input(module):
        raise Left("its gate and up differ in format, or it has further inputs")
    if any(part.bias is not None or has_hooks(part) for part in parts):
        raise Left("its gate or up has a bias or a hook")
    for name in names:
        linear.check_unread(name, setting)
    if not weights.has_one_order(*parts):
        raise Left("its gate and up have different orders of K")
    n = weights.n if others else weights.n // 2
    if "scale=block" in weights.keys and not others and n % 128:
        raise Left("a block of scales spans gate and up")
    act, limit = gates.identify(module, n, lambda gate, up: _trial(module, gate, up))
    if limit and act == "silu":
        act = "silu_clamp"
    elif limit and act != "swiglu_clamp":
        raise Left(f"its {act} has a limit")

    def apply(kernels: Any) -> None:
        packed = weights.pack(kernels, parts[0], parts[1] if others else None, gated=True)
        for part in parts:
            weights.drop(part)
            mix_in(part, Absorbed, kernels)
        mix_in(module, GatedMlp, kernels)
        module.packed = hold(module, "packed", packed)
        module.absorbed, module.gate_options = names, {"gated": act, "limit": limit}

    line = f"flatmm m={{}} n={n} k={weights.k} {weights.keys} gated={act}"
    return Replacement(f"flatmm with {act}", setting.at_each_count(line), apply, tuple(parts))
