"""Tensors in host memory, which a call copies to the device and back each time that it runs."""

import ctypes
import weakref
from collections.abc import Iterable
from typing import Any

from .._runtime._abi import TilesmithError
from .._runtime._context import Context
from . import Tensor
from ._numpy import Array

# A copy keeps its address modulo this, so selection sees the alignment that the caller's data has.
_ALIGNMENT = 16


def _span(tensor: Tensor) -> tuple[int, int]:
    """From its first byte to just past its last."""
    start = tensor.data_ptr()
    if not tensor.numel():
        return start, start
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (last + 1) * tensor.element_size()


class Staging:
    """The device's copies for one call. Tensors that overlap on the host overlap there too."""

    def __init__(self, context: Context, tensors: Iterable[Tensor]) -> None:
        self._context = context
        self._regions: list[tuple[int, int, int]] = []  # start and end here, and the start there
        self._tensors = list(tensors)  # keeps their memory alive
        merged: list[tuple[int, int]] = []
        for start, end in sorted(map(_span, self._tensors)):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            elif start < end:
                merged.append((start, end))
        for start, end in merged:
            self._add_region(start, end)

    def allocate(self, size: int) -> int:
        """Device memory that lives as long as the call."""
        address = self._context.allocate(size)
        weakref.finalize(self, self._context.free, address)
        return address

    def _add_region(self, start: int, end: int) -> None:
        shift = start % _ALIGNMENT
        self._regions.append((start, end, self.allocate(shift + end - start) + shift))

    def add(self, tensor: Tensor) -> None:
        self._tensors.append(tensor)
        if tensor.numel():
            self._add_region(*_span(tensor))

    def device_address(self, host: int) -> int:
        found = (there + host - start for start, end, there in self._regions if start <= host < end)
        return next(found, 0)

    def upload(self) -> None:
        context = self._context
        for start, end, there in self._regions:
            context.library.ts_copy_to_device(context.handle, there, start, end - start)

    def download(self, written: Iterable["Staged"]) -> None:
        context = self._context
        context.library.ts_synchronize(context.handle, None)
        for tensor in written:
            start, end = _span(tensor.host)
            # Another thread may be writing what lies in the gaps.
            has_gaps = isinstance(tensor.host, Array) and not tensor.is_contiguous()
            to = ctypes.create_string_buffer(end - start) if has_gaps else start
            context.library.ts_copy_to_host(context.handle, to, tensor.data_ptr(), end - start)
            if has_gaps:
                tensor.host.take_elements(to)


class Staged:
    """Acts as its host tensor, but gives the address of the device's copy."""

    def __init__(self, staging: Staging, host: Tensor) -> None:
        self.staging, self.host = staging, host

    def __getattr__(self, name: str) -> Any:
        return getattr(self.host, name)

    @property
    def mT(self) -> "Staged":
        return Staged(self.staging, self.host.mT)

    def data_ptr(self) -> int:
        return self.staging.device_address(self.host.data_ptr())

    def _beside(self, made: Tensor) -> "Staged":
        self.staging.add(made)
        return Staged(self.staging, made)

    def new_zeros(self, shape: int | tuple[int, ...], dtype: Any) -> "Staged":
        return self._beside(self.host.new_zeros(shape, dtype=dtype))

    new_empty = new_zeros

    def to(self, *, dtype: Any) -> "Staged":
        return self if dtype == self.host.dtype else self._beside(self.host.to(dtype=dtype))

    def check_writable(self) -> None:
        if hasattr(self.host, "ndarray") and not self.host.ndarray.flags.writeable:
            raise TilesmithError("an output is a read-only array")
