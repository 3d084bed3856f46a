"""Stand-ins for PyTorch's tensors, which note what preparing a call does with them."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from .. import _tensors
from . import Tensor

Step: TypeAlias = Callable[[list[Tensor]], Tensor]  # makes one more tensor from those so far

# A stand-in's address says which tensor it is, even if the caller gave one tensor twice.
_SLOT_SHIFT = 48


def _pointers(value: Any, start: int = 0) -> Iterator[tuple[int, int]]:
    """The offset and the value of each pointer in a struct or array that is not null."""
    if isinstance(value, ctypes.Array):
        for i, item in enumerate(value):
            yield from _pointers(item, start + i * ctypes.sizeof(value) // len(value))
    elif isinstance(value, ctypes.Structure):
        for name, kind, *_ in value._fields_:
            part, offset = getattr(value, name), start + getattr(type(value), name).offset
            if kind is not ctypes.c_void_p:
                yield from _pointers(part, offset)
            elif part:
                yield offset, part


def _slot_at(address: int) -> int:
    number, offset = divmod(address, 1 << _SLOT_SHIFT)
    assert not offset, "a replay cannot point into the middle of a tensor"
    return number - 1


def allocation(shape: tuple[int, ...], dtype: Any, device: Any) -> Step:
    """As Inductor's code allocates, which takes half the time of torch.empty."""
    torch = _tensors.torch()
    strides, index = torch.empty(shape, device="meta").stride(), device.index
    if device.type != "cuda":
        return lambda _: torch.empty(shape, dtype=dtype, device=device)
    quick, current = torch._C._dynamo.guards._empty_strided_cuda, torch._C._cuda_getDevice
    return lambda _: (
        quick(shape, strides, dtype)
        if current() == index
        else torch.empty(shape, dtype=dtype, device=device)
    )


class Recording:
    """The call's tensors have the first slots, and each step adds one."""

    def __init__(self, simulated: bool) -> None:
        self.simulated = simulated
        # Not the tensors: a recording and its results form a cycle, which would keep them alive.
        self.addresses: list[int] = []
        self.steps: dict[int, Step] = {}
        self._new: set[int] = set()

    @property
    def slots(self) -> int:
        return len(self.addresses)

    def add(self, tensor: Tensor, step: Step | None = None) -> "Recorded":
        if step:
            self.steps[self.slots] = step
        self.addresses.append(tensor.data_ptr())
        return Recorded(self, self.slots - 1, tensor)

    def add_new(self, tensor: Tensor) -> "Recorded":
        self._new.add(self.slots)
        return self.add(tensor, allocation(tuple(tensor.shape), tensor.dtype, tensor.device))

    def reshape_new(self, tensor: "Recorded", shape: tuple[int, ...]) -> None:
        """Each replay allocates it with that shape. A tensor of the caller's keeps its own."""
        if tensor.slot in self._new:
            self.steps[tensor.slot] = allocation(shape, tensor.dtype, tensor.device)

    def forget_from(self, slot: int) -> None:
        del self.addresses[slot:]
        self.steps = {at: it for at, it in self.steps.items() if at < slot}
        self._new = {at for at in self._new if at < slot}

    def finish(self, function: str, args: Any, out: Any, also_written: Any) -> None:
        self.function, self.args, self.out, self.also_written = function, args, out, also_written
        # For each pointer in `args`, its word there and its tensor's slot.
        self.pointers = [(at // 8, _slot_at(address)) for at, address in _pointers(args)]


class Recorded:
    """Acts as its tensor, which `view` makes from the one in its slot."""

    def __init__(
        self,
        recording: Recording,
        slot: int,
        tensor: Tensor,
        view: Callable[[Tensor], Tensor] = lambda tensor: tensor,
    ) -> None:
        self.recording, self.slot, self.tensor, self._view = recording, slot, tensor, view

    def __getattr__(self, name: str) -> Any:
        return getattr(self.tensor, name)

    def data_ptr(self) -> int:
        return self.slot + 1 << _SLOT_SHIFT

    def changed(self, change: Callable[[Tensor], Tensor]) -> "Recorded":
        """A view that begins where this does, or a copy, which each replay makes again."""
        slot, view, made = self.slot, self._view, change(self.tensor)
        if made.dtype == self.dtype and made.data_ptr() == self.tensor.data_ptr():
            return Recorded(self.recording, slot, made, lambda tensor: change(view(tensor)))
        return self.recording.add(made, lambda tensors: change(view(tensors[slot])))

    @property
    def mT(self) -> "Recorded":
        return self.changed(lambda tensor: tensor.mT)

    def to(self, *, dtype: Any) -> "Recorded":
        return self.changed(lambda tensor: tensor.to(dtype=dtype))

    def new_empty(self, shape: int | tuple[int, ...], dtype: Any) -> "Recorded":
        return self.recording.add_new(self.tensor.new_empty(shape, dtype=dtype))

    def new_zeros(self, shape: int | tuple[int, ...], dtype: Any) -> "Recorded":
        slot, made = self.slot, self.tensor.new_empty(shape, dtype=dtype)
        return self.recording.add(made, lambda tensors: tensors[slot].new_zeros(shape, dtype=dtype))
