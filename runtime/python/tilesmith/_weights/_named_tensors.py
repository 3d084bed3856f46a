"""One projection's tensors by their names, each checked as it is taken."""

import re
from collections.abc import Mapping
from typing import TypeAlias

from .. import _tensors
from .._runtime._abi import TilesmithError
from .._tensors import Tensor

Shape: TypeAlias = tuple[int, ...]


class NamedTensors:
    """The names may begin with their module's. Shapes are given without the stack's axis."""

    def __init__(self, tensors: Mapping[str, Tensor], label: str, separators: str) -> None:
        self.label = label
        self.batch: Shape = ()
        self._left: dict[str, Tensor] = {}
        self._device: str | None = None
        modules = set()
        for full_name, tensor in tensors.items():
            if not hasattr(tensor, "data_ptr"):
                raise self.error(f"{full_name} is a {type(tensor).__name__}, not a tensor")
            name = re.split(f"[{separators}]", str(full_name))[-1]
            modules.add(str(full_name).removesuffix(name)[:-1])
            self._left[name] = tensor
        # gpt-oss has mlp1_weight.blocks beside mlp1_bias.
        modules = {module.removesuffix("_weight") for module in modules}
        if len(modules) > 1 or len(self._left) < len(tensors):
            raise self.error(f"{', '.join(map(str, tensors))} are not of one projection")
        self.module = modules.pop() if modules else ""

    def error(self, message: str) -> TilesmithError:
        return TilesmithError(f"{self.label}: {message}")

    def __contains__(self, name: str) -> bool:
        return name in self._left

    def peek(self, name: str, *types: str) -> Tensor:
        if name not in self._left:
            others = f"; there are {', '.join(self._left)}" if self._left else ""
            raise self.error(f"{name} is missing{others}")
        tensor = self._left[name]
        if types and not _tensors.has_type(tensor, *types):
            wanted = " or ".join(map(_tensors.their_name, types))
            raise self.error(f"{name} is {tensor.dtype}, not {wanted}")
        return tensor

    def take_anywhere(self, name: str, *types: str) -> Tensor:
        """Of any shape, and on any device."""
        self.peek(name, *types)
        return self._left.pop(name)

    def take_weight(self, name: str, *types: str, axes: int = 2) -> tuple[Tensor, Shape]:
        """It comes first, and shows whether the matrices are stacked."""
        tensor = self.take_anywhere(name, *types)
        if tensor.dim() not in (axes, axes + 1):
            raise self.error(f"{name} has {tensor.dim()} dimensions, not {axes} or {axes + 1}")
        self.batch, self._device = tuple(tensor.shape[:-axes]), str(tensor.device)
        return tensor, tuple(tensor.shape[-axes:])

    def shape(self, name: str, axes: int | None = None) -> Shape:
        shape = tuple(self.peek(name).shape)
        if axes is not None and len(shape) != (axes := axes + len(self.batch)):
            raise self.error(f"{name} has {len(shape)} dimensions, not {axes}")
        return shape[len(self.batch) :]

    def take(self, name: str, types: tuple[str, ...], *shapes: Shape) -> Tensor:
        tensor, allowed = self.take_anywhere(name, *types), [self.batch + it for it in shapes]
        if tuple(tensor.shape) not in allowed:
            wanted = " or ".join(map(str, allowed))
            raise self.error(f"{name} has shape {tuple(tensor.shape)}, not {wanted}")
        if str(tensor.device) != self._device:
            raise self.error(f"{name} is on {tensor.device}, but the weights are on {self._device}")
        return tensor

    def optional(self, name: str, types: tuple[str, ...], *shapes: Shape) -> Tensor | None:
        return self.take(name, types, *shapes) if name in self else None

    def finish(self) -> None:
        if self._left:
            raise self.error(f"such weights have no use for {', '.join(self._left)}")
