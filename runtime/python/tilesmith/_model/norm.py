"""RMS and layer normalisation."""

from typing import Any

import torch
import torch.nn.functional as F

from .._tensors import Tensor
from . import gates
from .parts import (
    Left,
    Module,
    Replacement,
    Setting,
    is_plain,
    mix_in,
    refuse_gradients,
    takes_one_input,
)

_EPSILONS = ("variance_epsilon", "eps", "epsilon")


class Norm:
    def forward(self: Any, x: Tensor) -> Tensor:
        refuse_gradients(x)
        weight = self.weight
        # The compiler fuses a norm with the sum before it or the rotation after it.
        if torch.compiler.is_compiling() or x.dtype != weight.dtype:
            return self.their_forward(self, x)
        bias = self._parameters.get("bias")
        return self.kernels.norm(x.contiguous(), weight, bias=bias, **self.norm_options)


def is_one(module: Module) -> bool:
    return type(module).__name__.endswith("Norm")


def _identify(module: Module, names: list[str], epsilon: float) -> dict[str, Any]:
    """Runs it on other weights. Families differ in whether they add 1 to those."""
    columns = module.weight.shape[0]
    x = gates.sample(17, columns, 0)[None]
    trial = {name: gates.sample(3, columns, 1 + i)[1] for i, name in enumerate(names)}
    try:
        found = torch.func.functional_call(module, trial, x.clone())
    except Exception as error:
        raise Left(f"it cannot be tried: {error}") from error
    for kind, normalise in (("rms", F.rms_norm), ("layer", F.layer_norm)):
        for offset in (0, 1):
            y = normalise(x, (columns,), eps=epsilon) * (trial["weight"] + offset)
            if gates.agree(found, y + trial.get("bias", 0)):
                return {"kind": kind, "epsilon": epsilon, "weight_offset": offset}
    raise Left("it is neither an RMS nor a layer norm of the last axis")


def plan(module: Module, setting: Setting) -> Replacement:
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    epsilons = [it for name in _EPSILONS if isinstance(it := getattr(module, name, None), float)]
    if set(tensors) - {"bias"} != {"weight"} or not epsilons or not takes_one_input(module):
        raise Left("it has more or less than one input, a weight and an epsilon")
    for tensor in tensors.values():
        if not is_plain(tensor) or tensor.dim() != 1 or tensor.dtype != setting.dtype:
            raise Left(f"its weight is no vector of {setting.type}")
    options = _identify(module, list(tensors), epsilons[0])

    def apply(kernels: Any) -> None:
        mix_in(module, Norm, kernels)
        module.norm_options = options

    line = f"norm rows={{}} columns={module.weight.shape[0]} dtype={setting.type}"
    line += f" kind={options['kind']} bias={int('bias' in tensors)}"
    return Replacement("norm", setting.at_each_count(line), apply)
