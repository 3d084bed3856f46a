"""Tells which of our activations a model's code computes, by running it."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from .._tensors import Tensor
from .parts import Left

_GATES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "silu": lambda gate, up: F.silu(gate) * up,
    "gelu": lambda gate, up: F.gelu(gate) * up,
    "gelu_tanh": lambda gate, up: F.gelu(gate, approximate="tanh") * up,
    "relu": lambda gate, up: F.relu(gate) * up,
    "relu2": lambda gate, up: F.relu(gate).square() * up,
    "swiglu_clamp": lambda gate, up: gate * torch.sigmoid(1.702 * gate) * (up + 1),
}
_LIMITS = ("limit", "swiglu_limit")


def sample(rows: int, columns: int, seed: int) -> Tensor:
    """On the CPU, with rows from tiny to huge, so that any epsilon or clamp shows."""
    values = torch.randn(rows, columns, generator=torch.Generator().manual_seed(seed), device="cpu")
    return values.float() * torch.logspace(-4, 4, rows, device="cpu").float()[:, None]


def agree(found: Any, expected: Tensor) -> bool:
    """To within f32's rounding, which tells the two GELUs apart."""
    if not isinstance(found, torch.Tensor) or found.shape != expected.shape:
        return False
    margin = 1e-5 * expected.abs().amax(-1, keepdim=True)
    return bool(((found - expected).abs() <= margin).all())


def identify(
    owner: Any, width: int, gated: Callable[[Tensor, Tensor], Any]
) -> tuple[str, float | None]:
    """The name and the limit of what `gated` makes of gate and up."""
    gate, up = sample(17, width, 1), sample(17, width, 2)
    try:
        found = gated(gate.clone(), up.clone())
    except Exception as error:
        raise Left(f"its activation cannot be tried: {error}") from error
    limits = [it for name in _LIMITS if isinstance(it := getattr(owner, name, None), int | float)]
    for limit in (None, *limits):
        cut = (gate, up) if limit is None else (gate.clamp(max=limit), up.clamp(-limit, limit))
        for name, function in _GATES.items():
            if (limit or name != "swiglu_clamp") and agree(found, function(*cut)):
                return name, limit
    raise Left("its activation is none of ours")
