"""A caller's numbers on their way into C, where ctypes would wrap or round them without a word."""

import ctypes
import math
import operator
from collections.abc import Sequence
from typing import Any

from ._abi import TilesmithError


def whole(name: str, value: Any, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TilesmithError(f"{name} is {value!r}, not a whole number") from None
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise TilesmithError(f"{name} does not fit in {bits} bits")
    return number


def real(name: str, value: Any) -> float:
    try:
        narrowed = ctypes.c_float(value).value
    except (TypeError, OverflowError):
        raise TilesmithError(f"{name} is not a number within f32's range") from None
    if (narrowed == 0 or math.isinf(narrowed)) and narrowed != value:
        raise TilesmithError(f"{name} ({value}) is outside f32's range")
    return narrowed


def positive(name: str, value: Any) -> float:
    """To the runtime, 0 means the default, which here is None."""
    if value is None:
        return 0.0
    if not (narrowed := real(name, value)) > 0:
        raise TilesmithError(f"{name} ({value}) must be positive")
    return narrowed


def flag(name: str, value: Any) -> bool:
    if value not in (False, True):
        raise TilesmithError(f"{name} is {value!r}, not True or False")
    return bool(value)


def block(value: Any) -> tuple[int, int]:
    if not isinstance(value, Sequence) or len(value) != 2:
        raise TilesmithError(f"block is {value!r}, not (rows, columns)")
    return whole("block", value[0]), whole("block", value[1])
