"""Packed weights, and the types of activations that they go with."""

import ctypes
import dataclasses
import operator
from typing import Any, Self

from .. import _tensors
from .._runtime import _abi, _values
from .._runtime._abi import TilesmithError, c_text
from .._runtime._context import Context
from .._runtime._warnings import warn
from .._tensors import HALVES, MX_TYPES, Tensor, _scales
from .._tensors._scales import MX_GROUP, blocks

BAND_ROWS = 16
PAIRED = "mx16x32_paired"
MX_ORDERS = ("mx16x32", PAIRED)

# 8-bit weights lie alike whether A has their type or 16 bits, but have another name then.
UNDER_HALVES = {"e4m3": "fp8", "i8": "i8"}
# The formats whose bytes do not depend on A's type, and what that may be beside bf16 and f16.
_NARROW_INPUTS = {"fp8": ("e4m3",), "i8": ("i8",), "nvfp4": ()}
_NARROW_INPUTS |= {"mxfp4": MX_TYPES, "mxfp8": ("mxfp8",)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PackedWeights:
    """What flatmm takes as B. To keep the weights, store every field."""

    data: Tensor  # uint8: [bytes], or [batch, bytes]
    n: int  # of one side, if gated
    k: int
    dtype: str  # that activations are multiplied in, as problem lines spell it
    weights: str = "dtype"
    group: int = 0
    gated: bool = False
    order: str
    order_version: int
    zeros: bool = False
    act_order: bool = False
    # The rest is from load_weights. Each tensor has the batch in front, if there is one.
    scale: str = "none"  # the kind of an 8-bit type's `scales`
    scales: Tensor | None = None  # those, or uint8: an MX order's, if `data` lacks them
    input_scale: Tensor | None = None  # float32 [1]: the static scale of 8-bit activations
    bias: Tensor | None = None  # [rows], the gate's first

    @property
    def format(self) -> str:
        """All that is no tensor, as the operators of `tilesmith.ops` take it."""
        values = [getattr(self, name) for name in FORMAT_FIELDS]
        # Under torch.compile a number may be a symbol, until it is used as an index.
        values = [it if isinstance(it, (str, bool)) else operator.index(it) for it in values]
        return " ".join([f"{name}={it}" for name, it in zip(FORMAT_FIELDS, values, strict=True)])

    def to(self, device: Any) -> Self:
        tensors = {name: getattr(self, name) for name in TENSOR_FIELDS}
        moved = {name: it.to(device) for name, it in tensors.items() if it is not None}
        return dataclasses.replace(self, **moved)


TENSOR_FIELDS = ("data", "scales", "input_scale", "bias")
FORMAT_FIELDS = tuple(
    field.name for field in dataclasses.fields(PackedWeights) if field.name not in TENSOR_FIELDS
)


class ActivationTypeWarning(UserWarning):
    """Activations are not quantised as their checkpoint says. A set warns once of each kind."""


def warn_of_activations(context: Context, message: str) -> None:
    if message not in context.warned_of:
        context.warned_of.add(message)
        warn(message, ActivationTypeWarning)


def describe(packed: PackedWeights) -> _abi.Packing:
    return _abi.Packing(
        size=ctypes.sizeof(_abi.Packing),
        n=_values.whole("n", packed.n),
        k=_values.whole("k", packed.k),
        dtype=_abi.choice("dtype", packed.dtype, _abi.TYPES),
        weights=_abi.choice("weights", packed.weights, _abi.WEIGHTS),
        group=_values.whole("group", packed.group),
        gated=_values.flag("gated", packed.gated),
        order=_abi.WeightOrder(
            c_text(packed.order), _values.whole("order_version", packed.order_version, 32)
        ),
        zeros=_values.flag("zeros", packed.zeros),
        act_order=_values.flag("act_order", packed.act_order),
    )


def copy_format(packed: PackedWeights, args: _abi.FlatmmArgs | _abi.MoeArgs) -> None:
    packing = describe(packed)
    for member in ("dtype", "weights", "group", "order", "zeros", "act_order"):
        setattr(args, member, getattr(packing, member))


def packed_size(context: Context, packed: PackedWeights) -> int:
    size = ctypes.c_size_t()
    context.library.ts_packed_size(describe(packed), size)
    return size.value


def scale_shape(packed: PackedWeights, scale: str) -> tuple[int, ...]:
    """Of the scales that a call takes for one matrix."""
    return _scales.shape_of(scale, _scales.rows_of_b(scale, packed.n, 1 + packed.gated), packed.k)


def element_size(packed: PackedWeights) -> int:
    """The unit of a stride from one packed matrix to the next."""
    return 2 if packed.dtype in HALVES else 1


def format_of(packed: PackedWeights) -> str:
    """What `weights` would be under 16-bit activations, or the type of those that have no name."""
    if packed.weights != "dtype":
        return packed.weights
    return UNDER_HALVES.get(packed.dtype, packed.dtype)


def has_scales_apart(packed: PackedWeights) -> bool:
    return packed.scales is not None and packed.order in MX_ORDERS


def _check_bytes(name: str, data: Tensor, batches: tuple[tuple[int, ...], ...], size: int) -> None:
    shapes = [(*batch, size) for batch in batches]
    if not _tensors.has_type(data, "u8") or tuple(data.shape) not in shapes:
        raise TilesmithError(
            f"the packed {name} {data.dtype} of shape {tuple(data.shape)}, not {size} bytes of "
            "uint8 for each batch"
        )


def check_data(context: Context, packed: PackedWeights) -> None:
    size, apart = packed_size(context, packed), has_scales_apart(packed)
    _abi.choice("the weights' scale", packed.scale, _abi.SCALES)
    if (packed.scale != "none") != (packed.scales is not None and not apart):
        state = "lack" if packed.scales is None else "have"
        raise TilesmithError(f"the weights {state} scales, but their scale is {packed.scale!r}")
    if apart:
        rows = (1 + packed.gated) * blocks(packed.n, BAND_ROWS) * BAND_ROWS
        group_bytes = MX_GROUP // 2 if format_of(packed) == "mxfp4" else MX_GROUP
        whole, size = size, rows * blocks(packed.k, MX_GROUP) * group_bytes
        _check_bytes("scales are", packed.scales, (packed.data.shape[:-1],), whole - size)
    _check_bytes("data is", packed.data, ((), packed.data.shape[:1]), size)


def scales_apart(context: Context, packed: PackedWeights) -> _abi.Scales:
    scales: Tensor = packed.scales
    _tensors.check_device("the weights' scales", scales, context.device_index)
    run = _tensors.operand("the weights' scales", scales, (scales.shape[-1],), scales.shape[0])
    return _abi.Scales(data=run.data, batch_stride=run.batch_stride)


def scaling(
    packed: PackedWeights, scale: str | None, name: str, given: Tensor | None
) -> tuple[str, Tensor | None]:
    """The call's kind of scale, and B's scales of that kind: the weights' own, or the caller's."""
    if packed.scale == "none":
        return "none" if scale is None else scale, given
    if given is not None:
        raise TilesmithError(f"{name} is given, but the weights have their own scales")
    if scale not in (None, packed.scale):
        raise TilesmithError(f"scale is {scale!r}, but the weights' own are {packed.scale!r}")
    return packed.scale, packed.scales


def for_input(packed: PackedWeights, name: str, x: Tensor, dtype: Any) -> PackedWeights:
    """The same bytes, described for a product with `x`. `dtype` is the caller's choice or None."""
    stored = format_of(packed)
    if stored in MX_TYPES and _tensors.has_type(x, "u8", "e4m3"):
        given = "mxfp4" if _tensors.has_type(x, "u8") else "mxfp8"
    else:
        given = _tensors.type_name(name, x.dtype)
    if dtype is not None:
        wanted = _tensors.product_type("dtype", dtype)
    else:
        wanted = packed.dtype if given in HALVES and packed.dtype not in HALVES else given
    if wanted != given and (given not in HALVES or wanted in HALVES):
        raise TilesmithError(f"dtype is {dtype}, but {name} is {x.dtype}")
    if wanted == packed.dtype:
        return packed
    if stored not in _NARROW_INPUTS or wanted not in (*HALVES, *_NARROW_INPUTS[stored]):
        cause = f"{name} is {x.dtype}" if dtype is None else f"dtype is {dtype}"
        raise TilesmithError(f"{cause}, but the weights were packed for {packed.dtype}")
    weights = "dtype" if wanted in UNDER_HALVES else stored
    return dataclasses.replace(packed, dtype=wanted, weights=weights)


def input_columns(packed: PackedWeights, x: Tensor) -> int:
    """mxfp4 has two values in each."""
    return packed.k // 2 if packed.dtype == "mxfp4" and x.element_size() == 1 else packed.k
