"""Packing and unpacking weights. Those on the set's GPU are packed there."""

import ctypes
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from .. import _tensors, _weights
from .._runtime import _abi, _values
from .._runtime._abi import Status, TilesmithError
from .._runtime._context import Context
from .._tensors import HALVES, MX_TYPES, Tensor, host_empty, on_host
from .._tensors._scales import MX_GROUP, blocks
from . import MX_ORDERS, PackedWeights

DEFAULT_GROUPS = {"int4": 128, "mxfp4": MX_GROUP, "mxfp8": MX_GROUP}
# The types that plain weights may have. Unpacking gives the first.
_PLAIN_TYPES = {"int4": ("u8",), "nvfp4": ("u8",), "mxfp4": ("u8", "mxfp4")}
_PLAIN_TYPES |= {"fp8": ("e4m3",), "mxfp8": ("e4m3",)}

Side: TypeAlias = dict[str, Tensor]  # the members of a ts_checkpoint_matrix that are not null


def choose_order(context: Context, weights: str, dtype: str, order: str | None) -> dict[str, Any]:
    """The fields of PackedWeights that name it."""
    usual, code = _abi.WeightOrder(), _abi.choice("weights", weights, _abi.WEIGHTS)
    context.library.ts_weight_order_for(context.handle, code, usual)
    if order is None:
        order = MX_ORDERS[0] if dtype in MX_TYPES else usual.name.decode()
    return {"order": order, "order_version": usual.version}


def _without_gaps(tensor: Tensor, to_host: bool) -> Tensor:
    tensor = _tensors.as_bytes(tensor) if tensor.element_size() == 1 else tensor
    return on_host(tensor) if to_host else tensor.contiguous()


def _load(
    context: Context,
    packed: PackedWeights,
    checkpoint: _abi.Checkpoint,
    sides: Sequence[Side],
    batch: tuple[int, ...],
    stream: Any,
) -> PackedWeights:
    """On the host if `stream` is None."""
    given = [{name: _without_gaps(it, stream is None) for name, it in s.items()} for s in sides]
    for member, side in zip(("matrix", "up"), given, strict=False):
        pointers = {name: tensor.data_ptr() for name, tensor in side.items()}
        setattr(checkpoint, member, _abi.CheckpointMatrix(**pointers))
    like, size, scales = given[0]["weight"], _weights.packed_size(context, packed), None
    data = like.new_empty((*batch, size), dtype=_tensors.type_like(like, "u8"))
    if packed.scale != "none":
        shape = (*batch, *_weights.scale_shape(packed, packed.scale))
        scales = like.new_zeros(shape, dtype=_tensors.type_like(like, "f32"))
    checkpoint.size, checkpoint.count = ctypes.sizeof(checkpoint), math.prod(batch)
    places = data.data_ptr(), data.numel(), None if scales is None else scales.data_ptr()
    arguments = _weights.describe(packed), checkpoint, *places
    if checkpoint.count and stream is None:  # to C, a count of 0 is 1
        context.library.ts_load_weights(*arguments)
    elif checkpoint.count:
        context.library.ts_load_weights_on_device(context.handle, *arguments, stream.cuda_stream)
    return dataclasses.replace(packed, data=data, scales=scales)


def load(
    context: Context,
    packed: PackedWeights,
    checkpoint: _abi.Checkpoint,
    sides: Sequence[Side],
    batch: tuple[int, ...],
    on_the_host: Callable[[], PackedWeights] | None = None,
) -> PackedWeights:
    """Gives `packed` its data and scales, on the device of the first side's weight."""
    if all(context.can_reach(tensor) for side in sides for tensor in side.values()):
        stream = _tensors.torch().cuda.current_stream(context.device_index)
        try:
            return _load(context, packed, checkpoint, sides, batch, stream)
        except TilesmithError as error:
            if error.status != Status.NOT_SERVED:  # which says that the set has no packer
                raise
    done = on_the_host() if on_the_host else _load(context, packed, checkpoint, sides, batch, None)
    return done.to(sides[0]["weight"].device)


def _plain_forms(
    packed: PackedWeights, batch: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], tuple[str, ...]]]:
    """The shape and types of the plain weights, and of their group scales if they have any."""
    rows, stored = (*batch, packed.n * (1 + packed.gated)), _weights.format_of(packed)
    types = _PLAIN_TYPES.get(stored, (stored,))
    yield (*rows, blocks(packed.k, 2) if types[0] == "u8" else packed.k), types
    if stored in DEFAULT_GROUPS:
        groups = blocks(packed.k, packed.group or DEFAULT_GROUPS[stored])
        yield (*rows, groups), (packed.dtype,) if stored == "int4" else ("u8", "e8m0")


def _transfer(function: Any, packed: PackedWeights, plain: list[Tensor]) -> PackedWeights:
    """Packs or unpacks each batch. All tensors are contiguous, and on the host."""
    data, packing = packed.data, _weights.describe(packed)
    for batch in range(data.shape[0] if data.dim() == 2 else 1):
        weights, *scales = (
            t.data_ptr() + (batch * t.stride(0) * t.element_size() if batch else 0) for t in plain
        )
        place = data.data_ptr() + batch * data.shape[-1]
        function(packing, weights, 0, scales[0] if scales else None, place, data.shape[-1])
    return packed


def _name_types(given: list[Tensor], weights: str, dtype: Any) -> tuple[str, str]:
    """`weights` and `dtype` as PackedWeights has them."""
    if dtype is None and weights in ("dtype", "int4"):
        dtype = given[-1].dtype
    dtype = HALVES[0] if dtype is None else _tensors.product_type("dtype", dtype)
    if weights == "nvfp4":
        raise TilesmithError("nvfp4 has a global scale too: load_weights takes it as 'modelopt'")
    return dtype if weights == "dtype" and dtype in MX_TYPES else weights, dtype


def pack(
    context: Context,
    plain: Tensor,
    group_scales: Tensor | None,
    *,
    weights: str,
    group: int,
    gated: bool,
    dtype: Any,
    k: int | None,
    order: str | None,
) -> PackedWeights:
    _abi.choice("weights", weights, _abi.WEIGHTS)
    if plain.dim() not in (2, 3):
        raise TilesmithError(f"the weights have {plain.dim()} dimensions, not 2 or 3")
    given = [plain] if group_scales is None else [plain, group_scales]
    weights, dtype = _name_types(given, weights, dtype)
    if (group_scales is None) == (weights in DEFAULT_GROUPS):
        raise TilesmithError("4-bit and MX weights, and only they, need group_scales")
    gated = _values.flag("gated", gated)
    packed = PackedWeights(
        data=None,
        n=plain.shape[-2] // (1 + gated),
        k=plain.shape[-1] * (2 if weights in ("int4", "mxfp4") else 1) if k is None else k,
        dtype=dtype,
        weights=weights,
        group=group,
        gated=gated,
        **choose_order(context, weights, dtype, order),
    )
    batch, size = tuple(plain.shape[:-2]), _weights.packed_size(context, packed)
    forms = zip(("weights", "group_scales"), given, _plain_forms(packed, batch), strict=False)
    for name, tensor, (shape, types) in forms:
        if tuple(tensor.shape) != shape or not _tensors.has_type(tensor, *types):
            raise TilesmithError(
                f"the {name} are {tensor.dtype} of shape {tuple(tensor.shape)}, "
                f"not {_tensors.type_like(tensor, types[0])} of shape {shape}"
            )

    def as_any_library_can() -> PackedWeights:
        data = host_empty(plain, (*batch, size), _tensors.type_like(plain, "u8"))
        hosts = [_without_gaps(tensor, to_host=True) for tensor in given]
        empty = dataclasses.replace(packed, data=data)
        return _transfer(context.library.ts_pack_weights, empty, hosts)

    side = dict(zip(("weight", "scale"), given, strict=False))
    return load(context, packed, _abi.Checkpoint(), [side], batch, as_any_library_can)


def unpack(context: Context, packed: PackedWeights) -> tuple[Tensor, Tensor | None]:
    _weights.check_data(context, packed)
    data, forms = on_host(packed.data), _plain_forms(packed, tuple(packed.data.shape[:-1]))
    if _weights.has_scales_apart(packed):
        data = _tensors.joined(data, on_host(packed.scales))
    plain = [host_empty(data, shape, _tensors.type_like(data, types[0])) for shape, types in forms]
    _transfer(context.library.ts_unpack_weights, dataclasses.replace(packed, data=data), plain)
    weights, *scales = (tensor.to(packed.data.device) for tensor in plain)
    return weights, scales[0] if scales else None
