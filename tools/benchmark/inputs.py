"""Normally distributed tensors, quantised where a problem asks for it."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeAlias

from .problems import SCALE_BLOCK, BadInputError, Problem

Tensor: TypeAlias = Any
# By name. Each prepares its operands, and returns the call to time.
Peers: TypeAlias = dict[str, Callable[[], Callable[[], Tensor]]]

TORCH_TYPES = {"bf16": "bfloat16", "f16": "float16", "f32": "float32"}
E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
E8M0_BIAS = 127


@functools.cache
def torch() -> Any:
    try:
        module = importlib.import_module("torch")
    except ImportError as error:
        raise BadInputError(f"the peer is PyTorch, which cannot be imported: {error}") from error
    if not module.cuda.is_available():
        raise BadInputError("PyTorch sees no GPU")
    return module


def library(on_nvidia: str, on_amd: str) -> str:
    """The name of what PyTorch calls."""
    return on_amd if torch().version.hip else on_nvidia


def normal(dtype: str, *shape: int) -> Tensor:
    return torch().randn(shape, dtype=getattr(torch(), TORCH_TYPES[dtype]), device="cuda")


def native_fp8() -> Any:
    arch = getattr(torch().cuda.get_device_properties(0), "gcnArchName", "")
    return torch().float8_e4m3fnuz if arch.startswith("gfx942") else torch().float8_e4m3fn


def spread(scales: Tensor, rows: int, k: int) -> Tensor:
    """One scale for each element, from one for each of equal blocks."""
    down, across = scales.shape
    blocks = scales.double()[:, None, :, None].expand(down, rows // down, across, k // across)
    return blocks.reshape(rows, k)


def fp8_rows(rows: int, k: int, scale: str, block_rows: int) -> tuple[Tensor, Tensor]:
    """[rows, K] values, and a contiguous matrix of their scales."""
    down, across = {
        "tensor": (1, 1),
        "row": (rows, 1),
        "block": (rows // block_rows, k // SCALE_BLOCK),
    }[scale]
    blocks = normal("f32", down, rows // down, across, k // across)
    dtype = native_fp8()
    largest = torch().finfo(dtype).max
    scales = blocks.abs().amax(dim=(1, 3)) / largest
    values = (blocks / scales[:, None, :, None]).clamp(-largest, largest)
    return values.reshape(rows, k).to(dtype), scales.contiguous()


def four_bit_rows(problem: Problem, *batch: int) -> tuple[Tensor, Tensor, Tensor]:
    """Pairs of nibbles, their group scales, and the weights that they stand for."""
    shape = (*batch, problem.b_rows, problem.k)
    groups = normal(problem.dtype, *shape[:-1], problem.k // problem.group, problem.group)
    largest = groups.abs().amax(dim=-1, keepdim=True)
    if problem.weights == "int4":
        scales = largest / 7
        steps = (groups / scales).round().clamp(-8, 7)
        nibbles, weights = steps + 8, steps * scales
    else:
        exponents = (largest.float() / E2M1[-1]).log2().ceil()
        levels = torch().tensor(E2M1, device="cuda")
        codes = torch().bucketize(groups.abs() / exponents.exp2(), (levels[1:] + levels[:-1]) / 2)
        nibbles = codes + 8 * (groups < 0)
        weights = (levels[codes] * groups.sign() * exponents.exp2()).to(groups.dtype)
        scales = (exponents + E8M0_BIAS).to(torch().uint8)
    nibbles = nibbles.to(torch().uint8).reshape(shape)
    return nibbles[..., 0::2] | nibbles[..., 1::2] << 4, scales[..., 0], weights.reshape(shape)
