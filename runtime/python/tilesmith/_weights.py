"""Packing and quantising weights. The work is done on the host, wherever the tensors lie."""

import ctypes
import dataclasses
from typing import Any, Self

from . import _abi, _tensors, _values
from ._abi import TilesmithError, c_text
from ._context import Context
from ._tensors import Tensor, host_empty

_DEFAULT_GROUPS = {"dtype": 0, "int4": 128, "mxfp4": 32}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PackedWeights:
    """What flatmm takes as B. To keep the weights, store every field."""

    data: Tensor  # uint8: [bytes], or [batch, bytes]
    n: int  # of one side, if gated
    k: int
    dtype: str  # of the activations, as problem lines spell it
    weights: str = "dtype"
    group: int = 0
    gated: bool = False
    order: str
    order_version: int

    def to(self, device: Any) -> Self:
        return dataclasses.replace(self, data=self.data.to(device))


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
    )


def packed_size(context: Context, packed: PackedWeights) -> int:
    size = ctypes.c_size_t()
    context.library.ts_packed_size(describe(packed), size)
    return size.value


def check_data(context: Context, packed: PackedWeights) -> None:
    data, size = packed.data, packed_size(context, packed)
    uint8 = _tensors.type_like(data, "u8")
    if data.dtype != uint8 or data.dim() not in (1, 2) or data.shape[-1] != size:
        raise TilesmithError(
            f"the packed data is {data.dtype} of shape {tuple(data.shape)}, not {size} bytes of "
            "uint8 for each batch"
        )


def _on_host(tensor: Tensor) -> Tensor:
    return tensor.cpu().contiguous()


def _blocks(size: int, block: int) -> int:
    return -(-size // block) if block > 0 else 1


def _plain_forms(
    packed: PackedWeights, like: Tensor, batch: tuple[int, ...]
) -> list[tuple[Any, Any]]:
    """The shape and type of the plain weights, and of their group scales if they have any."""
    rows, uint8 = (*batch, packed.n * (1 + packed.gated)), _tensors.type_like(like, "u8")
    dtype = _tensors.type_like(like, packed.dtype)
    if packed.weights == "dtype":
        return [((*rows, packed.k), dtype)]
    groups = _blocks(packed.k, packed.group or _DEFAULT_GROUPS[packed.weights])
    scale_type = dtype if packed.weights == "int4" else uint8
    return [((*rows, _blocks(packed.k, 2)), uint8), ((*rows, groups), scale_type)]


def _transfer(function: Any, packed: PackedWeights, plain: list[Tensor]) -> None:
    """Packs or unpacks each batch. All tensors are contiguous, and on the host."""
    data = packed.data
    for batch in range(data.shape[0] if data.dim() == 2 else 1):
        weights, *scales = (
            t.data_ptr() + (batch * t.stride(0) * t.element_size() if batch else 0) for t in plain
        )
        place = data.data_ptr() + batch * data.shape[-1]
        function(describe(packed), weights, 0, scales[0] if scales else None, place, data.shape[-1])


def pack(
    context: Context,
    plain: Tensor,
    group_scales: Tensor | None,
    weights: str,
    group: int,
    gated: bool,
    dtype: Any,
    k: int | None,
) -> PackedWeights:
    order, gated = _abi.WeightOrder(), _values.flag("gated", gated)
    code = _abi.choice("weights", weights, _abi.WEIGHTS)
    context.library.ts_weight_order_for(context.handle, code, order)
    if plain.dim() not in (2, 3):
        raise TilesmithError(f"the weights have {plain.dim()} dimensions, not 2 or 3")
    if (group_scales is None) != (weights == "dtype"):
        raise TilesmithError("4-bit weights, and only they, need group_scales")
    given = [plain] if group_scales is None else [plain, group_scales]
    dtype = dtype or (_tensors.type_like(plain, "bf16") if weights == "mxfp4" else given[-1].dtype)
    packed = PackedWeights(
        data=None,
        n=plain.shape[-2] // (1 + gated),
        k=plain.shape[-1] * len(given) if k is None else k,
        dtype=_tensors.type_name("dtype", dtype),
        weights=weights,
        group=group,
        gated=gated,
        order=order.name.decode(),
        order_version=order.version,
    )
    batch, size = tuple(plain.shape[:-2]), packed_size(context, packed)
    forms = _plain_forms(packed, plain, batch)
    for name, tensor, form in zip(("weights", "group_scales"), given, forms, strict=False):
        if (tuple(tensor.shape), tensor.dtype) != form:
            raise TilesmithError(
                f"the {name} are {tensor.dtype} of shape {tuple(tensor.shape)}, "
                f"not {form[1]} of shape {form[0]}"
            )
    data = host_empty(plain, (*batch, size), _tensors.type_like(plain, "u8"))
    packed = dataclasses.replace(packed, data=data)
    _transfer(context.library.ts_pack_weights, packed, [_on_host(t) for t in given])
    return packed.to(plain.device)


def unpack(context: Context, packed: PackedWeights) -> tuple[Tensor, Tensor | None]:
    check_data(context, packed)
    forms = _plain_forms(packed, packed.data, tuple(packed.data.shape[:-1]))
    plain = [host_empty(packed.data, *form) for form in forms]
    on_host = dataclasses.replace(packed, data=_on_host(packed.data))
    _transfer(context.library.ts_unpack_weights, on_host, plain)
    weights, *scales = (tensor.to(packed.data.device) for tensor in plain)
    return weights, scales[0] if scales else None


def _host_matrix(matrix: Tensor) -> _abi.HostMatrix:
    if matrix.dim() != 2:
        raise TilesmithError(f"the matrix has {matrix.dim()} dimensions, not 2")
    return _abi.HostMatrix(matrix.data_ptr(), _tensors.type_code("matrix", matrix), *matrix.shape)


def quantise(
    context: Context, matrix: Tensor, dtype: Any, block: tuple[int, int]
) -> tuple[Tensor, Tensor]:
    if len(block) != 2:
        raise TilesmithError(f"block is {block!r}, not (rows, columns)")
    block = _values.whole("block", block[0]), _values.whole("block", block[1])
    host = _on_host(matrix)
    source, code = _host_matrix(host), _abi.TYPES[_tensors.type_name("dtype", dtype)]
    values = host_empty(host, tuple(host.shape), dtype)
    blocks = (_blocks(source.rows, block[0]), _blocks(source.columns, block[1]))
    scales = _tensors.host_ones(host, blocks)
    context.library.ts_quantise(source, code, *block, values.data_ptr(), scales.data_ptr())
    return values.to(matrix.device), scales.to(matrix.device)


def quantise_4bit(
    context: Context, matrix: Tensor, weights: str, group: int, dtype: Any
) -> tuple[Tensor, Tensor]:
    host, uint8 = _on_host(matrix), _tensors.type_like(matrix, "u8")
    source, code = _host_matrix(host), _abi.choice("weights", weights, _abi.WEIGHTS)
    dtype, group = dtype or matrix.dtype, _values.whole("group", group)
    groups = _blocks(source.columns, group or _DEFAULT_GROUPS[weights])
    nibbles = host_empty(host, (source.rows, _blocks(source.columns, 2)), uint8)
    scales = host_empty(host, (source.rows, groups), dtype if weights == "int4" else uint8)
    type_code = _abi.TYPES[_tensors.type_name("dtype", dtype)]
    context.library.ts_quantise_4bit(
        source, code, type_code, group, nibbles.data_ptr(), scales.data_ptr()
    )
    return nibbles.to(matrix.device), scales.to(matrix.device)


def convert_fp8(context: Context, values: Tensor, dtype: Any) -> tuple[Tensor, float]:
    host, factor = _on_host(values), ctypes.c_float()
    types = _tensors.type_code("values", host), _abi.TYPES[_tensors.type_name("dtype", dtype)]
    converted = host_empty(host, tuple(host.shape), dtype)
    context.library.ts_convert_fp8(
        *types, host.data_ptr(), converted.data_ptr(), host.numel(), factor
    )
    return converted.to(values.device), factor.value
