"""How a projection's weights lie in a loaded model: in 16 bits, or as a checkpoint has them."""

import dataclasses
from typing import Any

import torch

from .._set import KernelSet
from .._tensors import Tensor
from .._weights import PackedWeights
from .parts import Left, Module, Setting, check_own_forward, is_plain

_BLOCK = 128


@dataclasses.dataclass(frozen=True)
class Stored:
    """Modules are named rather than their tensors held, so that packing frees those at once."""

    n: int
    k: int
    keys: str  # of a problem line
    format: str | None = None  # as load_weights names it
    names: tuple[tuple[str, str], ...] = (("weight", "weight"),)  # for that, and in the module
    options: tuple[tuple[str, Any], ...] = ()

    def tensors(self, module: Module) -> dict[str, Tensor]:
        return {ours: getattr(module, theirs).detach() for ours, theirs in self.names}

    def pack(
        self, kernels: KernelSet, module: Module, up: Module = None, gated: bool = False
    ) -> PackedWeights:
        """Without the bias. `up` has the rest of a gated pair that lies in two modules."""
        tensors, ups = self.tensors(module), None if up is None else self.tensors(up)
        if self.format:
            options = {"up": ups, "gated": gated, **dict(self.options)}
            return kernels.load_weights(tensors, self.format, **options)
        weight = torch.cat([tensors["weight"], ups["weight"]]) if ups else tensors["weight"]
        return kernels.pack_weights(weight, gated=gated)

    def drop(self, module: Module) -> None:
        for _, name in self.names:
            delattr(module, name)


def of_fp8(module: Module, weight: str, scale: str, setting: Setting) -> Stored:
    """As transformers' own fine-grained fp8 has it, which is DeepSeek's and Qwen's format."""
    values, block = getattr(module, weight), tuple(module.block_size or ())
    if values.dtype != torch.float8_e4m3fn or block != (_BLOCK, _BLOCK):
        raise Left(f"its weights are not e4m3 in blocks of {_BLOCK} x {_BLOCK}")
    if module.activation_scheme != "dynamic":
        raise Left("it has a static scale of activations beside block scales")
    n, k = values.shape[-2:]
    names, options = (("weight", weight), ("weight_scale_inv", scale)), {"scale": "block"}
    if setting.has_fp8:
        keys = f"dtype=fp8 x_type={setting.type} scale=block"
    else:
        keys, options["dtype"] = f"dtype={setting.type} weights=fp8 scale=block", setting.dtype
    return Stored(n, k, keys, "fp8", names, tuple(options.items()))


def is_linear(module: Module) -> bool:
    return isinstance(module, torch.nn.Linear) or hasattr(module, "in_features")


def of_linear(module: Module, setting: Setting) -> Stored:
    kind = type(module)
    check_own_forward(module)
    if kind.__name__ == "FP8Linear" and kind.__module__.startswith("transformers."):
        return of_fp8(module, "weight", "weight_scale_inv", setting)
    if kind.forward is not torch.nn.Linear.forward:
        raise Left(f"{kind.__name__} has a `forward` of its own")
    if any(not is_plain(it) or it.dtype != setting.dtype for it in module.parameters()):
        raise Left(f"its weights are no plain tensors of {setting.type}")
    if "weight" not in module._parameters or not module.weight.is_contiguous():
        raise Left("its weight is computed, or has gaps")
    return Stored(*module.weight.shape, f"dtype={setting.type}")
