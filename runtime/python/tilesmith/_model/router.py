"""A router that takes the experts of the highest softmax."""

import re
from typing import Any

import torch

from .._tensors import Tensor
from . import gates
from .parts import Left, Module, Replacement, Setting, code_of, is_plain, mix_in

_MOST_EXPERTS, _MOST_TOPK = 1024, 64
_CALL = re.compile(r"_, (\w+), (\w+) = self\.(\w+)\(\w+\)\n.* = self\.experts\(\w+, \2, \1\)")


class Router:
    def forward(self: Any, hidden_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weight = self.weight
        rows = hidden_states.reshape(-1, weight.shape[1]).contiguous()
        logits = self.kernels.gemm(rows, weight.T)
        ids, weights = self.kernels.route(logits, **self.route_options)
        return logits, weights, ids


def of_block(block: Module) -> Module | None:
    """Its router, if only the experts see what that chooses, since ours gives other types."""
    code = code_of(block)
    found = _CALL.search(code)
    if found and all(len(re.findall(rf"\b{name}\b", code)) == 2 for name in found.group(1, 2)):
        return block._modules.get(found[3])
    return None


def _renormalises(module: Module, topk: int) -> bool:
    experts, hidden = module.weight.shape
    x, weight = gates.sample(25, hidden, 0)[8:15], gates.sample(3, experts * hidden, 1)[1]
    weight = weight.view(experts, hidden) * hidden**-0.5
    try:
        _, found, ids = torch.func.functional_call(module, {"weight": weight}, x.clone())
        found = torch.zeros(len(x), experts, device="cpu").scatter(-1, ids, found)
    except Exception as error:
        raise Left(f"it cannot be tried: {error}") from error
    scores = (x @ weight.T).softmax(-1)
    chosen = scores * (scores >= scores.topk(topk).values[:, -1:])
    for renormalise in (False, True):
        if gates.agree(found, chosen / chosen.sum(-1, keepdim=True) if renormalise else chosen):
            return renormalise
    raise Left("it does not take the highest of a softmax")


def plan(module: Module, setting: Setting) -> Replacement:
    tensors, topk = (
        dict(module.named_parameters()) | dict(module.named_buffers()),
        getattr(module, "top_k", 0),
    )
    if tensors.keys() != {"weight"} or not is_plain(module.weight) or "forward" in vars(module):
        raise Left("this router has more than a plain matrix")
    experts, hidden = module.weight.shape
    if (
        module.weight.dtype != setting.dtype
        or experts > _MOST_EXPERTS
        or not 0 < topk <= _MOST_TOPK
    ):
        raise Left(f"this router is not in {setting.type}, or has too many experts")
    renormalise = int(_renormalises(module, topk))

    def apply(kernels: Any) -> None:
        mix_in(module, Router, kernels)
        module.route_options = {"topk": topk, "renormalise": renormalise}

    lines = setting.at_each_count(f"gemm m={{}} n={experts} k={hidden} dtype={setting.type}")
    route = f"route tokens={{}} experts={experts} topk={topk} dtype={setting.type}"
    return Replacement("gemm and route", lines + setting.at_each_count(route), apply)
