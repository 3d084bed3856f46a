"""Quantising matrices. The work is done on the host, wherever the tensors lie."""

import ctypes
from typing import Any

from .. import _tensors
from .._runtime import _abi, _values
from .._runtime._abi import TilesmithError
from .._runtime._context import Context
from .._tensors import MX_TYPES, Tensor, host_empty, on_host
from .._tensors._scales import MX_GROUP, blocks
from ._packing import DEFAULT_GROUPS


def _host_matrix(matrix: Tensor) -> _abi.HostMatrix:
    if matrix.dim() != 2:
        raise TilesmithError(f"the matrix has {matrix.dim()} dimensions, not 2")
    return _abi.HostMatrix(matrix.data_ptr(), _tensors.type_code("matrix", matrix), *matrix.shape)


def quantise(
    context: Context, matrix: Tensor, dtype: Any, block: tuple[int, int]
) -> tuple[Tensor, Tensor]:
    block, host = _values.block(block), on_host(matrix)
    source, code = _host_matrix(host), _abi.TYPES[_tensors.type_name("dtype", dtype)]
    values = host_empty(host, tuple(host.shape), dtype)
    grid = (blocks(source.rows, block[0]), blocks(source.columns, block[1]))
    scales = _tensors.host_ones(host, grid)
    context.library.ts_quantise(source, code, *block, values.data_ptr(), scales.data_ptr())
    return values.to(matrix.device), scales.to(matrix.device)


def quantise_4bit(
    context: Context, matrix: Tensor, weights: str, group: int, dtype: Any
) -> tuple[Tensor, Tensor]:
    host, uint8 = on_host(matrix), _tensors.type_like(matrix, "u8")
    source, code = _host_matrix(host), _abi.choice("weights", weights, _abi.WEIGHTS)
    dtype, group = dtype or matrix.dtype, _values.whole("group", group)
    groups = blocks(source.columns, group or DEFAULT_GROUPS.get(weights, 0))
    nibbles = host_empty(host, (source.rows, blocks(source.columns, 2)), uint8)
    scales = host_empty(host, (source.rows, groups), dtype if weights == "int4" else uint8)
    type_code = _abi.TYPES[_tensors.type_name("dtype", dtype)]
    context.library.ts_quantise_4bit(
        source, code, type_code, group, nibbles.data_ptr(), scales.data_ptr()
    )
    return nibbles.to(matrix.device), scales.to(matrix.device)


def quantise_mx(context: Context, matrix: Tensor, dtype: Any) -> tuple[Tensor, Tensor]:
    host, name = on_host(matrix), _tensors.product_type("dtype", dtype)
    if name not in MX_TYPES:
        raise TilesmithError(f"dtype is {dtype}, not 'mxfp4' or 'mxfp8'")
    source, (each, stored) = _host_matrix(host), (2, "u8") if name == "mxfp4" else (1, "e4m3")
    values, scales = (
        host_empty(host, (source.rows, blocks(source.columns, size)), _tensors.type_like(host, it))
        for size, it in ((each, stored), (MX_GROUP, "u8"))
    )
    context.library.ts_quantise_mx(source, _abi.TYPES[name], values.data_ptr(), scales.data_ptr())
    return values.to(matrix.device), scales.to(matrix.device)


def convert_fp8(context: Context, values: Tensor, dtype: Any) -> tuple[Tensor, float]:
    host, factor = on_host(values), ctypes.c_float()
    types = _tensors.type_code("values", host), _abi.TYPES[_tensors.type_name("dtype", dtype)]
    converted = host_empty(host, tuple(host.shape), dtype)
    context.library.ts_convert_fp8(
        *types, host.data_ptr(), converted.data_ptr(), host.numel(), factor
    )
    return converted.to(values.device), factor.value
