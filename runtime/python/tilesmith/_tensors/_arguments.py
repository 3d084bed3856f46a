"""Where a caller's tensors enter the package, and where results leave it."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar, cast

from .._runtime._abi import TilesmithError
from .._runtime._context import Context
from . import Tensor, _numpy
from ._recording import Recorded
from ._staging import Staged, Staging

Value = TypeVar("Value")
Inputs: TypeAlias = tuple[Any, ...]  # a call's arguments by position
Options: TypeAlias = dict[str, Any]  # and by keyword

MIXED = "NumPy arrays and PyTorch tensors do not go together in one call"


def mapped(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """`value` with each tensor in it changed."""
    if _numpy.is_array(value) or hasattr(value, "data_ptr"):
        return change(value)
    if isinstance(value, list | tuple):
        return tuple(mapped(item, change) for item in value)
    if isinstance(value, Mapping):
        return {name: mapped(item, change) for name, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {name: mapped(item, change) for name, item in vars(value).items()}
        return dataclasses.replace(value, **fields)
    return value


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    mapped(value, found.append)
    return found


def adapted(*values: Any) -> Any:
    """The values, the first of which is or holds a tensor, with NumPy's arrays wrapped."""
    if not tensors_in(values[0]):
        raise TilesmithError(f"expected a PyTorch tensor or a NumPy array, not {type(values[0])}")
    kinds = {_numpy.is_array(tensor) for tensor in tensors_in(values)}
    if len(kinds) > 1:
        raise TilesmithError(MIXED)
    return mapped(values, _numpy.Array) if True in kinds else values


def check_on_host(tensors: list[Tensor]) -> None:
    for tensor in tensors:
        if str(tensor.device) != "cpu":
            raise TilesmithError(
                f"a tensor is on {tensor.device}, but the simulator takes the CPU's"
            )


def for_device(context: Context, *values: Any) -> Any:
    """Like `adapted`, and stages NumPy's arrays, or on the simulator any tensors."""
    is_on_gpu = getattr(values[0], "is_cuda", False) and not context.simulator
    if is_on_gpu or isinstance(values[0], Recorded):
        return values  # each is checked where it is used
    values = adapted(*values)
    tensors = tensors_in(values)
    if not context.simulator and not isinstance(tensors[0], _numpy.Array):
        return values
    check_on_host(tensors)
    staging = Staging(context, tensors)
    return mapped(values, lambda tensor: Staged(staging, tensor))


def _callers_own(tensor: Tensor) -> Tensor:
    host = tensor.host if isinstance(tensor, Staged) else tensor
    return host.ndarray if isinstance(host, _numpy.Array) else host


def result(value: Value) -> Value:
    """In the caller's own kind of tensor."""
    return cast(Value, mapped(value, _callers_own))
