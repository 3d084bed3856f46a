"""What the module needs from a tensor. It imports PyTorch only once one of its tensors is in hand.

NumPy arrays arrive here behind the same interface: see _numpy.py.
"""

import ctypes
import importlib
from typing import Any, TypeAlias

from .._runtime import _abi, _descriptions
from .._runtime._abi import TilesmithError
from . import _numpy

Tensor: TypeAlias = Any  # torch.Tensor or numpy.ndarray

HALVES, MX_TYPES = ("bf16", "f16"), ("mxfp4", "mxfp8")

_THEIR_NAMES: dict[str, str] = {
    it["name"]: it["python"] for it in _descriptions.TYPES if "python" in it
}
_STORAGE_NAMES = {"u8": "uint8", "i64": "int64"}  # no kernel computes in these
_OUR_NAMES = {theirs: ours for ours, theirs in _THEIR_NAMES.items()}


def torch() -> Any:
    return importlib.import_module("torch")


def _is_numpy(tensor: Tensor) -> bool:
    return hasattr(tensor, "ndarray")


def type_like(tensor: Tensor, ours: str) -> Any:
    """One of our types, or "u8", as the library of `tensor` has it."""
    name = their_name(ours)
    return _numpy.type_named(name) if _is_numpy(tensor) else getattr(torch(), name)


def host_empty(like: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
    if _is_numpy(like):
        return like.new_zeros(shape, dtype)
    return torch().empty(shape, dtype=dtype, device="cpu")


def host_ones(like: Tensor, shape: tuple[int, ...]) -> Tensor:
    if _is_numpy(like):
        return _numpy.Array(_numpy.numpy().ones(shape, "float32"))
    return torch().ones(shape, dtype=torch().float32, device="cpu")


def on_host(tensor: Tensor) -> Tensor:
    return tensor.cpu().contiguous()


def host_bytes(tensor: Tensor) -> bytes:
    host = on_host(tensor)
    return ctypes.string_at(host.data_ptr(), host.numel() * host.element_size())


def as_bytes(tensor: Tensor) -> Tensor:
    """Of a 1-byte type. PyTorch cannot copy all of those as what they are."""
    return tensor.view(type_like(tensor, "u8"))


def joined(*tensors: Tensor) -> Tensor:
    """Along the last axis."""
    if _is_numpy(tensors[0]):
        return _numpy.Array(_numpy.numpy().concatenate([it.ndarray for it in tensors], -1))
    return torch().cat(tensors, -1)


def _spelled(dtype: Any) -> str:
    return dtype.__name__ if isinstance(dtype, type) else str(dtype)


def their_name(ours: str) -> str:
    return _STORAGE_NAMES.get(ours) or _THEIR_NAMES.get(ours, ours)


def has_type(tensor: Tensor, *ours: str) -> bool:
    """By name, since older libraries lack some of the types."""
    return _spelled(tensor.dtype).removeprefix("torch.") in map(their_name, ours)


def type_name(name: str, dtype: Any) -> str:
    spelled = _spelled(dtype)
    ours = _OUR_NAMES.get(spelled.removeprefix("torch."))
    if ours is None:
        raise TilesmithError(f"{name} is {spelled}; use one of {', '.join(_OUR_NAMES)}")
    return ours


def product_type(name: str, dtype: Any) -> str:
    """Also by its name in a problem line, which is all that mxfp8 has."""
    return dtype if isinstance(dtype, str) and dtype in _abi.TYPES else type_name(name, dtype)


def type_code(name: str, tensor: Tensor) -> int:
    return _abi.TYPES[type_name(name, tensor.dtype)]


def check_restated(name: str, stated: Any, tensor_name: str, tensor: Tensor) -> None:
    """An option that names a type, beside a tensor that settles it."""
    if stated is not None and type_name(tensor_name, tensor.dtype) != type_name(name, stated):
        raise TilesmithError(f"{name} is {stated}, but {tensor_name} is {tensor.dtype}")


def check_device(name: str, tensor: Tensor, index: int) -> None:
    if hasattr(tensor, "staging") or (hasattr(tensor, "recording") and tensor.recording.simulated):
        return
    if not hasattr(tensor, "is_cuda"):
        raise TilesmithError(f"{name} is a {type(tensor).__name__}, not a tensor like the others")
    # ROCm's PyTorch calls its devices "cuda" too.
    if not tensor.is_cuda or tensor.get_device() != index:
        raise TilesmithError(f"{name} is on {tensor.device}, but the set is open on cuda:{index}")


def rows_are_contiguous(matrix: Tensor) -> bool:
    return bool(matrix.stride(-1) == 1 or matrix.shape[-1] <= 1 or matrix.numel() == 0)


def check_dense_heads(name: str, cache: Tensor) -> None:
    """Of a chunked cache, whose axes after the pages and heads have no strides of their own."""
    inside = 1
    for size, stride in reversed(list(zip(cache.shape, cache.stride(), strict=True))[2:]):
        if size > 1 and stride != inside:
            raise TilesmithError(f"{name} has strides {cache.stride()}, with gaps in a head")
        inside *= size


def check_shape(name: str, tensor: Tensor, shape: tuple[int, ...], batch: int) -> None:
    if tuple(tensor.shape) not in (shape, (batch, *shape)):
        raise TilesmithError(
            f"{name} has shape {tuple(tensor.shape)}, not {shape} or {(batch, *shape)}"
        )


def operand(name: str, tensor: Tensor, shape: tuple[int, ...], batch: int) -> _abi.Operand:
    """A matrix or vector of `shape`, or `batch` of them."""
    check_shape(name, tensor, shape, batch)
    if not rows_are_contiguous(tensor):
        raise TilesmithError(f"{name} has strides {tensor.stride()}; call .contiguous() on it")
    return _abi.Operand(
        data=tensor.data_ptr(),
        ld=tensor.stride(-2) if len(shape) == 2 else 0,
        batch_stride=tensor.stride(0) if tensor.dim() > len(shape) else 0,
    )
