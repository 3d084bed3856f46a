"""From a checkpoint's tensors to packed weights that need nothing else in a call."""

import ctypes
import dataclasses
from collections.abc import Callable, Mapping

from .. import _tensors, _weights
from .._runtime import _abi, _values
from .._runtime._abi import TilesmithError
from .._runtime._context import Context
from .._tensors import HALVES, MX_TYPES, Tensor, _scales
from . import PackedWeights, _checkpoints, _packing
from ._checkpoints import LoadOptions, Projection

_GROUPED = ("int4", "nvfp4", *MX_TYPES)


def _check_alike(gate: Projection, up: Projection) -> None:
    def summary(side: Projection) -> dict[str, object]:
        tensors = side.tensors | {"input_scale": side.input_scale, "bias": side.bias}
        present = {name: it for name, it in tensors.items() if it is not None}
        found: dict[str, object] = {"format": side.weights, "stack": side.batch}
        found |= {"size": (side.rows, side.k), "group": side.group, "block": side.block}
        found |= {"set of tensors": sorted(present), "device": str(present["weight"].device)}
        return found | {"scale type": str(present["scale"].dtype)}

    for (name, first), second in zip(summary(gate).items(), summary(up).values(), strict=True):
        if first != second:
            raise TilesmithError(f"the gate's {name} is {first}, but up's is {second}")


def _arrangement(first: Projection, options: LoadOptions) -> tuple[bool, bool]:
    """Whether the weights are gated, and whether their rows alternate."""
    apart, gated, interleaved = options.up is not None, options.gated, options.interleaved
    if gated is None:
        gated = apart or bool(interleaved) or first.gated
    if interleaved is None:
        interleaved = gated and not apart and first.alternates
    gated, interleaved = _values.flag("gated", gated), _values.flag("interleaved", interleaved)
    if (apart or interleaved) and not gated:
        raise TilesmithError("up and interleaved go only with gated weights")
    if gated and not apart and first.rows % 2:
        raise TilesmithError(f"gate and up cannot share {first.rows} rows")
    return gated, interleaved


def _keeps(
    name: str,
    stated: bool | None,
    member: str,
    sides: list[Projection],
    is_idle: Callable[[Projection], bool],
) -> bool:
    """Whether int4 has zeros or act_order. If it has not, that tensor is dropped."""
    if stated is not None and _values.flag(name, stated):
        if member not in sides[0].tensors:
            raise TilesmithError(f"{name} is True, but these weights have no {member}")
        return True
    if not all(map(is_idle, sides)):
        if stated is None:
            return True
        raise TilesmithError(f"{name} is False, but these weights need their {member}")
    for side in sides:
        side.tensors.pop(member, None)
    return False


def _half_type(first: Projection) -> str:
    """The model's own, as far as its tensors show it."""
    for hint in (first.tensors["scale"], first.bias):
        if hint is not None and _tensors.has_type(hint, *HALVES):
            return _tensors.type_name("dtype", hint.dtype)
    return "bf16"


def _wanted_dtype(first: Projection, options: LoadOptions) -> str:
    if options.dtype is None:
        return first.activations or _half_type(first)
    wanted = _tensors.product_type("dtype", options.dtype)
    # The architecture settles whether fp8 is OCP's or FNUZ.
    narrow = MX_TYPES if first.weights == "mxfp4" else (first.weights.removesuffix("fnuz"),)
    if wanted.removesuffix("fnuz") not in (*HALVES, *narrow):
        raise TilesmithError(f"dtype is {options.dtype}, but the weights are {first.weights}")
    return wanted


def _own_dtype(context: Context, wanted: str) -> str | None:
    own = ctypes.c_int()
    if wanted in _abi.TYPES:
        context.library.ts_dtype_for(context.handle, _abi.TYPES[wanted], own)
    return _abi.type_named(own.value) if own.value else None


def _eight_bits(
    packed: PackedWeights, sides: list[Projection], options: LoadOptions
) -> PackedWeights:
    """Its format, the kind of its scales, and the static one of its activations."""
    first, (rows, columns) = sides[0], sides[0].block
    # One scale for each side also becomes one a row: gate, up and down then agree on the kind.
    usual = "block" if columns and rows != 1 else "row"
    scale = usual if options.scale is None else options.scale
    weights = "dtype"
    if packed.dtype in HALVES:
        weights = "i8" if first.weights == "i8" else "fp8"
    input_scale = first.input_scale
    if input_scale is None or packed.dtype in HALVES:
        return dataclasses.replace(packed, weights=weights, scale=scale)
    if scale == "block":
        raise TilesmithError("input_scale is static, but block scales go with computed ones")
    # The larger of the gate's and up's cuts nothing off, and FNUZ's range is half of OCP's.
    input_scale = input_scale.maximum(sides[-1].input_scale)
    if packed.dtype != first.weights:
        input_scale = input_scale * 2
    return dataclasses.replace(packed, weights=weights, scale=scale, input_scale=input_scale)


def _bias(sides: list[Projection], interleaved: bool, dtype: str) -> Tensor | None:
    bias = sides[0].bias
    if bias is None:
        return None
    if interleaved:
        bias = _tensors.joined(bias[..., 0::2], bias[..., 1::2])
    elif len(sides) > 1:
        bias = _tensors.joined(bias, sides[1].bias)
    return (
        bias.to(dtype=_tensors.type_like(bias, dtype)) if dtype in HALVES else bias
    ).contiguous()


def _wrapped(
    context: Context, packed: PackedWeights, first: Projection, options: LoadOptions
) -> PackedWeights:
    if options.up is not None or options.interleaved or packed.order != first.order:
        raise TilesmithError(
            f"these weights are in the order {first.order} already: up, interleaved and another "
            "order would need a copy"
        )
    packed = dataclasses.replace(
        packed, data=first.tensors["weight"], scales=first.tensors["scale"]
    )
    _weights.check_data(context, packed)
    return packed


def _checkpoint(packed: PackedWeights, first: Projection, interleaved: bool) -> _abi.Checkpoint:
    scale = first.tensors["scale"]
    checkpoint = _abi.Checkpoint(format=_abi.CHECKPOINTS[first.layout], interleaved=interleaved)
    is_e8m0 = _scales.is_e8m0(scale)
    checkpoint.scale_type = _abi.TYPES["e8m0"] if is_e8m0 else _tensors.type_code("scale", scale)
    if first.weights not in _GROUPED:
        checkpoint.weight_type = _abi.TYPES[first.weights]
        checkpoint.block_rows, checkpoint.block_columns = first.block
        checkpoint.scale = _abi.choice("scale", packed.scale, _abi.SCALES)
    return checkpoint


def _pack(
    context: Context, sides: list[Projection], dtype: str, options: LoadOptions
) -> PackedWeights:
    first = sides[0]
    gated, interleaved = _arrangement(first, options)
    weights = first.weights if first.weights in _GROUPED else "dtype"
    order = first.order if options.order is None else options.order
    packed = PackedWeights(
        data=None,
        n=first.rows // 2 if gated and len(sides) == 1 else first.rows,
        k=first.k,
        dtype=dtype,
        weights=weights,
        group=first.group or options.group,
        gated=gated,
        zeros=_keeps("zeros", options.zeros, "zero_point", sides, Projection.is_symmetric),
        act_order=_keeps("act_order", options.act_order, "g_idx", sides, Projection.is_ordered),
        bias=_bias(sides, interleaved, dtype),
        **_packing.choose_order(context, weights, dtype, order),
    )
    if first.order:
        return _wrapped(context, packed, first, options)
    if weights == "dtype":
        packed = _eight_bits(packed, sides, options)
    checkpoint = _checkpoint(packed, first, interleaved)
    return _packing.load(context, packed, checkpoint, [it.tensors for it in sides], first.batch)


def load(
    context: Context, tensors: Mapping[str, Tensor], format: str, options: LoadOptions
) -> PackedWeights:
    sides = [first := _checkpoints.read(tensors, format, options, "tensors")]
    if options.up is not None:
        sides.append(_checkpoints.read(options.up, format, options, "up"))
        _check_alike(*sides)
    if first.weights in _GROUPED and (options.block, options.scale) != (None, None):
        raise TilesmithError(f"block and scale go only with fp8 and int8, not with {first.weights}")
    wanted = _wanted_dtype(first, options)
    own = _own_dtype(context, wanted)
    packed = _pack(context, sides, own or _half_type(first), options)
    if own is None:
        arch = context.library.ts_arch(context.handle).decode()
        _weights.warn_of_activations(
            context,
            f"{arch} cannot multiply {wanted} activations by {first.weights} weights, so those are "
            "loaded for 16-bit activations",
        )
    return packed
