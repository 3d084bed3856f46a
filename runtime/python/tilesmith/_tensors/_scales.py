"""From tensors to the ts_scales of 8-bit and MX inputs."""

from typing import Any

from .. import _tensors
from .._runtime import _abi
from .._runtime._abi import TilesmithError
from . import Tensor

BLOCK, MX_GROUP = 128, 32


def blocks(size: int, block: int = BLOCK) -> int:
    """A block of 0 is the whole axis."""
    return -(-size // block) if block > 0 else 1


def shape_of(scale: str, rows: int, k: int) -> tuple[int, ...]:
    """`scale` is the call's, or "mx" for an MX type's. `rows` counts the scales across K."""
    if scale in ("block", "mx"):
        return rows, blocks(k, BLOCK if scale == "block" else MX_GROUP)
    return (rows,) if scale == "row" else ()


def rows_of_b(scale: str, n: int, sides: int) -> int:
    return sides * (blocks(n) if scale == "block" else n)


def is_e8m0(tensor: Tensor) -> bool:
    return _tensors.has_type(tensor, "u8", "e8m0")


def set_type(args: Any, scale: str, named: dict[str, Tensor | None]) -> None:
    """A call has one type for all its block scales."""
    given = {name: it for name, it in named.items() if it is not None and scale == "block"}
    kinds = {is_e8m0(tensor) for tensor in given.values()}
    if len(kinds) > 1:
        types = ", ".join(f"{name} is {tensor.dtype}" for name, tensor in given.items())
        raise TilesmithError(f"block scales must be all float32 or all e8m0, but {types}")
    if True in kinds:
        args.scale_type = _abi.TYPES["e8m0"]


def _check_type(name: str, tensor: Tensor, scale: str) -> None:
    if scale in ("block", "mx") and is_e8m0(tensor):
        return
    if scale == "mx":
        raise TilesmithError(f"{name} is {tensor.dtype}, not uint8 or float8_e8m0fnu")
    if tensor.dtype != (wanted := _tensors.type_like(tensor, "f32")):
        raise TilesmithError(f"{name} is {tensor.dtype}, not {wanted}")


def describe(
    name: str, tensor: Tensor, scale: str, rows: int, k: int, batch: int, k_first: bool = False
) -> _abi.Scales:
    """As for `shape_of`. `k_first`: block scales are [K blocks, rows]."""
    _check_type(name, tensor, scale)
    scales, shape = _abi.Scales(data=tensor.data_ptr()), shape_of(scale, rows, k)
    if len(shape) < 2 and (tensor.numel() == 1 or tuple(tensor.shape) == (batch, 1)):
        scales.batch_stride = tensor.stride(0) if tensor.numel() > 1 else 0
        return scales  # a row stride of 0 gives every row the one scale
    if len(shape) == 1 and tuple(tensor.shape[-2:]) in ((rows, 1), (1, rows)):
        along = -2 if tensor.shape[-1] == 1 else -1  # as torch._scaled_mm has them
        if tuple(tensor.shape[:-2]) in ((), (batch,)):
            scales.row_stride = tensor.stride(along)
            scales.batch_stride = tensor.stride(0) if tensor.dim() == 3 else 0
            return scales
    _tensors.check_shape(name, tensor, shape[::-1] if k_first else shape, batch)
    if tensor.dim() > len(shape):
        scales.batch_stride = tensor.stride(0)
    if len(shape) == 1:
        scales.row_stride = tensor.stride(-1)
    if len(shape) == 2:
        scales.row_stride = tensor.stride(-1 if k_first else -2)
        scales.k_stride = tensor.stride(-2 if k_first else -1)
    return scales
