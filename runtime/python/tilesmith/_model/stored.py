"""How a projection's weights lie in a loaded model: in 16 bits, or as a checkpoint has them."""

import dataclasses
from typing import Any, TypeAlias

import torch

from .._set import KernelSet
from .._tensors import Tensor
from .._weights import PackedWeights
from .parts import Left, Module, Setting, check_own_forward, is_plain

Names: TypeAlias = tuple[tuple[str, str], ...]  # of tensors: for load_weights, and in the module

_BLOCK = 128
_INT4_TENSORS = {f"weight_{it}" for it in ("packed", "scale", "shape", "zero_point", "g_idx")}
# By these that library would expand the weights at the first call.
_OF_COMPRESSED_TENSORS = ("forward", "quantization_scheme", "quantization_status")


@dataclasses.dataclass(frozen=True)
class Stored:
    """Modules are named rather than their tensors held, so that packing frees those at once."""

    n: int
    k: int
    keys: str  # of a problem line
    format: str | None = None  # as load_weights names it
    names: Names = (("weight", "weight"),)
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
        for name in _OF_COMPRESSED_TENSORS:
            module.__dict__.pop(name, None)


def of_fp8(module: Module, weight: str, scale: str, setting: Setting) -> Stored:
    """As transformers' own fine-grained fp8 has it, which is DeepSeek's and Qwen's format."""
    values, block = getattr(module, weight), tuple(module.block_size or ())
    if values.dtype != torch.float8_e4m3fn or block != (_BLOCK, _BLOCK):
        raise Left(f"its weights are not e4m3 in blocks of {_BLOCK} x {_BLOCK}")
    if module.activation_scheme != "dynamic":
        raise Left("it has a static scale of activations beside block scales")
    names = ("weight", weight), ("weight_scale_inv", scale)
    return _eight_bits(values, "fp8", names, "block", setting.has_fp8, setting)


def _eight_bits(
    values: Tensor, format: str, names: Names, scale: str, quantises: bool, setting: Setting
) -> Stored:
    options: dict[str, Any] = {"scale": scale}
    if quantises:
        keys = f"dtype=fp8 x_type={setting.type} scale={scale}"
    else:
        keys, options["dtype"] = f"dtype={setting.type} weights=fp8 scale={scale}", setting.dtype
    n, k = values.shape[-2:]
    return Stored(n, k, keys, format, names, tuple(options.items()))


def _of_compressed_tensors(module: Module, setting: Setting) -> Stored:
    scheme, format = module.quantization_scheme, "compressed-tensors"
    weights, inputs = scheme.weights, scheme.input_activations
    tensors = {name: it for name, it in module.named_parameters() if name != "bias"}
    names = tuple((name, name) for name in tensors)
    if module.quantization_status != "compressed" or not weights or scheme.output_activations:
        raise Left("its weights have been expanded, or its results are quantised")
    kind = weights.type, weights.num_bits
    if kind == ("int", 4) and not inputs and tensors.keys() <= _INT4_TENSORS:
        n, k = module.out_features, module.in_features
        group = weights.group_size if weights.strategy == "group" else k
        if weights.strategy == "channel" or group in (32 << power for power in range(16)):
            zeros, act_order = "weight_zero_point" in tensors, "weight_g_idx" in tensors
            keys = f"dtype={setting.type} weights=int4 group={group} zeros={zeros:d}"
            keys += f" act_order={act_order:d}"
            options = dict(dtype=setting.dtype, zeros=zeros, act_order=act_order, group=group)
            return Stored(n, k, keys, format, names, tuple(options.items()))
    if kind == ("float", 8) and tensors.keys() == {"weight", "weight_scale"}:
        in_blocks = list(weights.block_structure or ()) == [_BLOCK, _BLOCK]
        if in_blocks or weights.strategy in ("channel", "tensor"):
            scale, quantises = "block" if in_blocks else "row", bool(inputs) and setting.has_fp8
            return _eight_bits(module.weight, format, names, scale, quantises, setting)
    raise Left("of compressed-tensors' schemes only W4A16 and fp8 without static inputs run")


def is_linear(module: Module) -> bool:
    return isinstance(module, torch.nn.Linear) or hasattr(module, "in_features")


def of_linear(module: Module, setting: Setting) -> Stored:
    kind = type(module)
    if kind is torch.nn.Linear and hasattr(module, "quantization_scheme"):
        return _of_compressed_tensors(module, setting)
    check_own_forward(module)
    if kind.__name__ == "FP8Linear" and kind.__module__.startswith("transformers."):
        return of_fp8(module, "weight", "weight_scale_inv", setting)
    if kind.forward is not torch.nn.Linear.forward:
        raise Left(f"{kind.__name__} has a `forward` of its own")
    if any(not is_plain(it) or it.dtype != setting.dtype for it in module.parameters()):
        raise Left(f"its weights are no plain tensors of {setting.type}")
    if "weight" not in module._parameters or not module.weight.is_contiguous():
        raise Left("its weight is computed, or has gaps")
    n, k = module.weight.shape
    return Stored(n, k, f"dtype={setting.type}")
