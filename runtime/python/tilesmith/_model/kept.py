"""Weights that a module keeps as their checkpoint has them, and expands whenever they are read.

So a model computes right, though slowly, wherever no kernel has taken them.
"""

import dataclasses
import functools
import re
from collections.abc import Iterable
from typing import Any

import torch

from .._runtime._abi import TilesmithError
from .._tensors import Tensor
from .._tensors._scales import BLOCK, MX_GROUP, blocks
from .parts import Module

FP8 = "compressed-tensors fp8"
_AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7]  # of eight rows, in their word
_CHANGES = re.compile(r"[a-z]\w*_|__(set|setitem|iadd|isub|imul)__")
_E2M1 = [sign * it for sign in (1, -1) for it in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]


@dataclasses.dataclass(frozen=True)
class Kept:
    """One parameter: a matrix, or one for each expert. Gate and up may lie apart, as two sides."""

    format: str  # FP8, or as load_weights names it
    n: int  # of one side
    k: int
    bits: int
    group: int  # the columns under a scale
    names: tuple[str, ...]  # of a side's tensors
    sides: tuple[str, ...]  # what the module's names for those begin with
    is_stack: bool
    is_transposed: bool

    def tensors(self, module: Module, side: str) -> dict[str, Tensor]:
        return {name: getattr(module, side + name) for name in self.names}

    def layout(self) -> dict[str, list[tuple[int, ...]]]:
        """The shapes that each tensor of one matrix may have."""
        n, k, groups = self.n, self.k, blocks(self.k, self.group)
        n_words, k_words = blocks(n * self.bits, 32), blocks(k * self.bits, 32)
        if self.format == "gpt-oss":
            return {"blocks": [(n, groups, MX_GROUP // 2)], "scales": [(n, groups)]}
        if self.format == FP8:
            scales = [(), (1,), (1, 1), (n, 1), (blocks(n, BLOCK), blocks(k, BLOCK))]
            return {"weight": [(n, k)], "weight_scale": scales}
        if self.format == "compressed-tensors":
            found = {"packed": (n, k_words), "scale": (n, groups), "shape": (2,)}
            found |= {"zero_point": (n_words, groups), "g_idx": (k,)}
            return {f"weight_{name}": [it] for name, it in found.items()}
        found = {"scales": (groups, n), "qzeros": (groups, n_words), "qweight": (k, n_words)}
        if self.format != "awq":
            found |= {"qweight": (k_words, n), "g_idx": (k,)}
        return {name: [it] for name, it in found.items()}


def _fields(words: Tensor, bits: int, count: int, is_awq: bool = False) -> Tensor:
    """The first `count` integers along the last axis. A word has its first one lowest."""
    shifts = torch.arange(0, 8 * words.element_size(), bits, device=words.device).to(words.dtype)
    shifts = shifts[_AWQ_PLACES] if is_awq else shifts
    return (words[..., None] >> shifts & (1 << bits) - 1).flatten(-2)[..., :count]


def _integers(kept: Kept, given: dict[str, Tensor]) -> Tensor:
    n, k, bits, is_awq = kept.n, kept.k, kept.bits, kept.format == "awq"
    if kept.format == "compressed-tensors":
        values, scales = _fields(given["weight_packed"], bits, k), given["weight_scale"]
        points, g_idx = given.get("weight_zero_point"), given.get("weight_g_idx")
        zeros = None if points is None else _fields(points.T, bits, n).T
    else:
        words, scales, g_idx = given["qweight"], given["scales"].T, given.get("g_idx")
        values = _fields(words, bits, n, True).T if is_awq else _fields(words.T, bits, k)
        zeros = (_fields(given["qzeros"], bits, n, is_awq).T + (kept.format == "gptq")) % 2**bits
    groups = torch.arange(k, device=scales.device) // kept.group
    if g_idx is not None:  # which compressed-tensors may leave at -1
        groups = torch.where(g_idx < 0, groups, g_idx)
    middle = 2 ** (bits - 1) if zeros is None else zeros[:, groups]
    return (values - middle) * scales.float()[:, groups]


def _matrix(kept: Kept, given: dict[str, Tensor]) -> Tensor:
    """[N, K], in float32."""
    if kept.format == "gpt-oss":
        codes = _fields(given["blocks"], 4, MX_GROUP).int()
        values = torch.tensor(_E2M1, dtype=torch.float32, device=codes.device)[codes]
        return (values * torch.exp2(given["scales"].float() - 127)[..., None]).flatten(-2)
    if kept.format != FP8:
        return _integers(kept, given)
    scales = torch.atleast_2d(given["weight_scale"].float())
    for axis, size in enumerate((kept.n, kept.k)):
        if scales.shape[axis] not in (1, size):
            scales = scales.repeat_interleave(BLOCK, axis).narrow(axis, 0, size)
    return given["weight"].float() * scales


def expanded(module: Module, name: str) -> Tensor:
    kept, sides = module.kept[name], []
    for side in kept.sides:
        given, dtype = kept.tensors(module, side), module.kept_type.dtype
        if kept.is_stack:
            each = (dict(zip(given, it, strict=True)) for it in zip(*given.values(), strict=True))
            sides.append(torch.stack([_matrix(kept, it).to(dtype) for it in each]))
        else:
            sides.append(_matrix(kept, given).to(dtype))
    whole = torch.cat(sides, -2)
    return (whole.mT if kept.is_transposed else whole).contiguous()


class _Copy(torch.Tensor):  # type: ignore[misc]
    """A change to it would be lost, as would an adapter that is merged into it."""

    @classmethod
    def __torch_function__(
        cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if _CHANGES.fullmatch(function.__name__) and isinstance(args[0], cls):
            raise TilesmithError("quantised weights cannot be changed; leave any adapter unmerged")
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **kwargs or {})
        return result.as_subclass(cls) if function == torch.Tensor.data.__get__ else result


@functools.cache
def _expanding(theirs: Any, names: tuple[str, ...]) -> type:
    def read(name: str, module: Module) -> Tensor:
        values = expanded(module, name)
        return values if torch.compiler.is_compiling() else values.as_subclass(_Copy)

    def reader(name: str) -> property:
        return property(lambda module: read(name, module))

    return type(theirs.__name__, (theirs,), {name: reader(name) for name in names})


def is_one(module: Module) -> bool:
    return "kept_type" in module._buffers


def prepare(module: Module, kept: dict[str, Kept], tensors: dict[str, Tensor]) -> None:
    """For loading: `tensors` take the place of the parameters that `kept` names."""
    for name in kept:
        like = module._parameters.pop(name)
        if name not in tensors:
            setattr(module, name, like.detach())  # without data, for those who initialise it
    for name, tensor in tensors.items():
        module.register_buffer(name, tensor)
    # As a buffer, it follows the model's `to`.
    module.register_buffer("kept_type", like.new_empty(0), persistent=False)
    module.kept = kept


def finish(module: Module) -> None:
    """After loading. A tensor that is called `weight` gives that name up."""
    for name, kept in module.kept.items():
        module.__dict__.pop(name, None)
        if kept.sides == ("",):
            for own in kept.names:
                module.register_buffer(f"kept_{own}", module._buffers.pop(own))
            module.kept[name] = dataclasses.replace(kept, sides=("kept_",))
    module.__class__ = _expanding(module.__class__, tuple(module.kept))


def _buffers(module: Module) -> set[str]:
    own = (side + name for it in module.kept.values() for side in it.sides for name in it.names)
    return {*own, "kept_type"}


def as_parameters(module: Module, names: Iterable[str]) -> set[str]:
    """The names of its tensors, with those of the parameters that they stand for."""
    return {*names} - _buffers(module) | {*module.kept} if is_one(module) else {*names}


def remove(module: Module) -> None:
    module.__class__ = type(module).__base__
    for name in (*_buffers(module), "kept"):
        delattr(module, name)


def expand_for_good(module: Module) -> None:
    values = {name: expanded(module, name) for name in module.kept}
    remove(module)
    for name, it in values.items():
        setattr(module, name, torch.nn.Parameter(it, requires_grad=False))
