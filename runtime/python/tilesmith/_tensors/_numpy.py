"""NumPy arrays behind the part of PyTorch's interface that this package uses."""

import importlib
import sys
from typing import Any, Self

from .._runtime._abi import TilesmithError


def numpy() -> Any:
    return importlib.import_module("numpy")


def is_array(value: object) -> bool:
    return "numpy" in sys.modules and isinstance(value, numpy().ndarray)


def type_named(name: str) -> Any:
    if not name.startswith(("bfloat", "float8")):
        return numpy().dtype(name)
    try:
        return numpy().dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError as error:
        raise TilesmithError(f"NumPy has no {name}: pip install ml_dtypes") from error


class Array:
    device = "cpu"
    is_cuda = False

    def __init__(self, ndarray: Any) -> None:
        self.ndarray, self.dtype, self.shape = ndarray, ndarray.dtype, ndarray.shape

    @property
    def mT(self) -> "Array":
        return Array(self.ndarray.swapaxes(-1, -2))

    def data_ptr(self) -> int:
        return int(self.ndarray.ctypes.data)

    def dim(self) -> int:
        return len(self.shape)

    def numel(self) -> int:
        return int(self.ndarray.size)

    def element_size(self) -> int:
        return int(self.dtype.itemsize)

    def stride(self, axis: int | None = None) -> Any:
        strides = []
        for size, step in zip(self.shape, self.ndarray.strides, strict=True):
            usable = step >= 0 and step % self.element_size() == 0
            if not usable and size > 1:
                raise TilesmithError(
                    f"an array of {self.dtype} has strides of {self.ndarray.strides} bytes; "
                    "pass numpy.ascontiguousarray() of it"
                )
            strides.append(step // self.element_size() if usable else 0)
        return tuple(strides) if axis is None else strides[axis]

    def is_contiguous(self) -> bool:
        return bool(self.ndarray.flags.c_contiguous)

    def contiguous(self) -> "Array":
        return Array(numpy().asarray(self.ndarray, order="C"))

    def new_zeros(self, shape: int | tuple[int, ...], dtype: Any) -> "Array":
        return Array(numpy().zeros(shape, dtype))

    new_empty = new_zeros

    def take_elements(self, span: Any) -> None:
        """From a buffer that is laid out like its own memory. What lies between them stays."""
        strides = [step * self.element_size() for step in self.stride()]
        self.ndarray[...] = numpy().ndarray(self.shape, self.dtype, span, strides=strides)

    def cpu(self) -> Self:
        return self

    def to(self, device: object = None, dtype: Any = None) -> "Array":
        return self if dtype is None else Array(self.ndarray.astype(dtype))

    def view(self, dtype: Any) -> "Array":
        return Array(self.ndarray.view(dtype))

    def reshape(self, shape: tuple[int, ...]) -> "Array":
        return Array(self.ndarray.reshape(shape))

    def __getitem__(self, index: Any) -> "Array":
        return Array(self.ndarray[index])

    def __mul__(self, factor: float) -> "Array":
        return Array(self.ndarray * factor)

    def maximum(self, other: "Array") -> "Array":
        return Array(numpy().maximum(self.ndarray, other.ndarray))

    def eq(self, value: int) -> Any:
        return self.ndarray == value
