"""How a projection's weights lie in a loaded model: in 16 bits, or as a checkpoint has them."""

import dataclasses
from typing import Any, TypeAlias

import torch

from .._runtime._abi import TilesmithError
from .._set import KernelSet
from .._tensors import Tensor
from .._tensors._scales import BLOCK
from .._weights import PackedWeights, _checkpoints
from . import kept
from .parts import Left, Module, Setting, check_own_forward, is_plain

Names: TypeAlias = tuple[tuple[str, str], ...]  # of tensors: for load_weights, and in the module

_GROUPS = [32 << power for power in range(16)]
FOREIGN = "another library holds its weights; load it with `keep_quantised`"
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
    up_names: Names = ()  # if one module has gate and up apart

    def tensors(self, module: Module, of_up: bool = False) -> dict[str, Tensor]:
        names = self.up_names if of_up else self.names
        return {ours: getattr(module, theirs).detach() for ours, theirs in names}

    def has_one_order(self, module: Module, up: Module = None) -> bool:
        """Whether gate and up permute K alike, as one product needs."""
        if "act_order=1" not in self.keys or (up is None and not self.up_names):
            return True
        sides = self.tensors(module), self.tensors(up or module, of_up=up is None)
        return all(
            torch.equal(it, sides[1][name]) for name, it in sides[0].items() if "g_idx" in name
        )

    def pack(
        self, kernels: KernelSet, module: Module, up: Module = None, gated: bool = False
    ) -> PackedWeights:
        """Without the bias. `up` has the rest of a gated pair that lies in two modules."""
        tensors, ups = self.tensors(module), None if up is None else self.tensors(up)
        if self.format:
            ups = self.tensors(module, of_up=True) or ups
            options = {"up": ups, "gated": gated, **dict(self.options)}
            return kernels.load_weights(tensors, self.format, **options)
        weight = torch.cat([tensors["weight"], ups["weight"]]) if ups else tensors["weight"]
        return kernels.pack_weights(weight, gated=gated)

    def drop(self, module: Module) -> None:
        if kept.is_one(module):
            return kept.remove(module)
        for _, name in self.names:
            delattr(module, name)
        for name in _OF_COMPRESSED_TENSORS:
            module.__dict__.pop(name, None)


def of_fp8(module: Module, weight: str, scale: str, setting: Setting) -> Stored:
    """As transformers' own fine-grained fp8 has it, which is DeepSeek's and Qwen's format."""
    values, block = getattr(module, weight), tuple(module.block_size or ())
    if values.dtype != torch.float8_e4m3fn or block != (BLOCK, BLOCK):
        raise Left(f"its weights are not e4m3 in blocks of {BLOCK} x {BLOCK}")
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
        if weights.strategy == "channel" or group in _GROUPS:
            zeros, act_order = "weight_zero_point" in tensors, "weight_g_idx" in tensors
            return _int4(
                n, k, format, names, setting, zeros=zeros, act_order=act_order, group=group
            )
    if kind == ("float", 8) and tensors.keys() == {"weight", "weight_scale"}:
        in_blocks = list(weights.block_structure or ()) == [BLOCK, BLOCK]
        if in_blocks or weights.strategy in ("channel", "tensor"):
            scale, quantises = "block" if in_blocks else "row", bool(inputs) and setting.has_fp8
            return _eight_bits(module.weight, format, names, scale, quantises, setting)
    raise Left("of compressed-tensors' schemes only W4A16 and fp8 without static inputs run")


def _has_whole_groups(g_idx: Tensor, group: int) -> bool:
    in_order = torch.arange(g_idx.shape[-1], device=g_idx.device) // group
    return bool((g_idx.sort().values == in_order).all())


def _int4_options(module: Module) -> dict[str, Any]:
    """What all of a module's matrices can share, as a layer of experts must."""
    matrices = module.kept.values()
    group = max(it.group for it in matrices)
    for it in matrices:
        if it.bits != 4:
            raise Left(f"its weights have {it.bits} bits")
        if it.group < it.k and (it.group != group or group not in _GROUPS):
            raise Left(f"its groups of {it.group} are not 32 times one power of two")
    if len({frozenset(it.names) for it in matrices}) > 1:
        raise Left("their two projections have different tensors")
    options = _checkpoints.LoadOptions(group=group)
    try:
        sides = [
            _checkpoints.read(it.tensors(module, side), it.format, options, "weights")
            for it in matrices
            for side in it.sides
        ]
    except TilesmithError as error:
        raise Left(str(error)) from error
    permuted = [it.tensors["g_idx"] for it in sides if not it.is_ordered()]
    if not all(_has_whole_groups(it, group) for it in permuted):
        raise Left("its g_idx gives groups of unequal sizes")
    zeros = not all(it.is_symmetric() for it in sides)
    return {"zeros": zeros, "act_order": bool(permuted), "group": group}


def _int4(n: int, k: int, format: str, names: Names, setting: Setting, **options: Any) -> Stored:
    keys = "weights=int4 group={group} zeros={zeros:d} act_order={act_order:d}".format(**options)
    options["dtype"] = setting.dtype
    return Stored(n, k, f"dtype={setting.type} {keys}", format, names, tuple(options.items()))


def of_kept(module: Module, name: str, setting: Setting) -> Stored:
    it = module.kept[name]
    names, *up_names = (tuple((own, side + own) for own in sorted(it.names)) for side in it.sides)
    if it.format == "gpt-oss":
        options = ("dtype", setting.dtype), ("interleaved", name == "gate_up_proj")
        keys = f"dtype={setting.type} weights=mxfp4"
        found = Stored(it.n, it.k, keys, it.format, names, options)
    elif it.format == kept.FP8:
        given = it.tensors(module, it.sides[0])
        if given["weight"].dtype != torch.float8_e4m3fn:
            raise Left("its weights are not e4m3")
        grid = (*given["weight_scale"].shape[it.is_stack :], 1, 1)[:2]
        scale = "row" if grid in ((1, 1), (it.n, 1)) else "block"
        quantises = module.quantises_input and setting.has_fp8
        found = _eight_bits(given["weight"], "compressed-tensors", names, scale, quantises, setting)
    else:
        found = _int4(it.n, it.k, it.format, names, setting, **_int4_options(module))
    return dataclasses.replace(found, n=it.n * len(it.sides), up_names=(*up_names, ())[0])


def is_foreign(module: Module) -> bool:
    """Those libraries rearrange the tensors for their kernels, under the same names."""
    return hasattr(module, "qweight") or type(module).__name__ == "Mxfp4GptOssExperts"


def is_linear(module: Module) -> bool:
    return isinstance(module, torch.nn.Linear) or hasattr(module, "in_features")


def of_linear(module: Module, setting: Setting) -> Stored:
    kind = type(module)
    if kind is torch.nn.Linear and hasattr(module, "quantization_scheme"):
        return _of_compressed_tensors(module, setting)
    check_own_forward(module)
    if is_foreign(module):
        raise Left(FOREIGN)
    if kind.__name__ == "FP8Linear" and kind.__module__.startswith("transformers."):
        return of_fp8(module, "weight", "weight_scale_inv", setting)
    if kind.forward is not torch.nn.Linear.forward:
        raise Left(f"{kind.__name__} has a `forward` of its own")
    if kept.is_one(module):
        return of_kept(module, "weight", setting)
    if any(not is_plain(it) or it.dtype != setting.dtype for it in module.parameters()):
        raise Left(f"its weights are no plain tensors of {setting.type}")
    if "weight" not in module._parameters or not module.weight.is_contiguous():
        raise Left("its weight is computed, or has gaps")
    n, k = module.weight.shape
    return Stored(n, k, f"dtype={setting.type}")
