"""What every kind of replacement shares."""

import dataclasses
import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from .._runtime._abi import TilesmithError
from .._set import KernelSet
from .._tensors import Tensor, type_name
from .._weights import TENSOR_FIELDS, PackedWeights

Module: TypeAlias = Any  # torch.nn.Module


class Left(Exception):
    """Why a module stays as it is."""


@dataclasses.dataclass(frozen=True)
class Setting:
    dtype: Any  # of the model's activations
    device: Any
    has_fp8: bool  # whether the architecture multiplies it
    max_tokens: int
    code: str  # of the `forward` of every class in the model

    @property
    def type(self) -> str:
        return type_name("the model", self.dtype)

    def at_each_count(self, line: str) -> list[str]:
        """The problem, with `{}` for the tokens of a call. Counts between these run as well."""
        counts = [1, *(1 << power for power in range(4, self.max_tokens.bit_length()))]
        return [line.format(count) for count in dict.fromkeys([*counts, self.max_tokens])]


@dataclasses.dataclass(frozen=True)
class Replacement:
    """Planning changes nothing, so a set that fails to build leaves the model as it was."""

    what: str  # for the report
    problems: list[str]
    apply: Callable[[KernelSet], None]
    covers: tuple[Module, ...] = ()  # further modules that need no replacement of their own


@functools.cache
def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""


def code_of(module: Module) -> str:
    return _source(type(module).forward)


def _refuse_to_copy(*_arguments: Any) -> None:
    raise TilesmithError("an accelerated model cannot be copied or pickled; load it anew")


@functools.cache
def _mixed(ours: Any, theirs: Any) -> type:
    members = {"their_forward": staticmethod(theirs.forward), "__reduce_ex__": _refuse_to_copy}
    return type(theirs.__name__, (ours, theirs), members)


def mix_in(module: Module, ours: Any, kernels: KernelSet) -> None:
    """The module keeps its name, its hooks and what `isinstance` says of it."""
    module.__class__ = _mixed(ours, module.__class__)
    module.kernels = kernels


def check_own_forward(module: Module) -> None:
    if "forward" in vars(module):
        raise Left("another library has replaced its `forward`")


def has_hooks(module: Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def takes_one_input(module: Module) -> bool:
    return len(inspect.signature(module.forward).parameters) == 1


def is_plain(tensor: Tensor) -> bool:
    """Subclasses, such as sharded or quantised tensors, hold other bytes than they show."""
    return type(tensor) in (torch.Tensor, torch.nn.Parameter)


def refuse_gradients(x: Tensor) -> None:
    if x.requires_grad and torch.is_grad_enabled():
        raise TilesmithError("an accelerated model has no backward pass; use torch.no_grad()")


def _refuse_to_save(*_arguments: Any) -> None:
    raise TilesmithError(
        "this model's weights are packed, so it has no state to save; load it anew"
    )


def _refuse_to_load(module: Module, state: dict[str, Tensor], prefix: str, *_others: Any) -> None:
    """Without `strict`, only the other weights would change."""
    own = {prefix + name for name, _ in module.named_parameters()}
    if gone := [key for key in state if key.startswith(prefix) and key not in own]:
        raise TilesmithError(f"{gone[0]} has been packed; load weights before accelerate")


def pin(model: Module, setting: Setting) -> None:
    """Refuses another type or device: from `to`, before it changes any weight, or from autocast."""
    reference, like = weakref.ref(model), torch.empty(0, dtype=setting.dtype, device=setting.device)

    def apply(convert: Callable[[Tensor], Tensor], *others: Any, **options: Any) -> Any:
        module: Module = reference()
        made = convert(like)
        if (made.dtype, made.device) != (like.dtype, like.device):
            raise TilesmithError(
                f"the model was accelerated in {like.dtype} on {like.device}, and must stay so"
            )
        return type(module)._apply(module, convert, *others, **options)

    def check_autocast(*_arguments: Any) -> None:
        kind = like.device.type
        if torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) != like.dtype:
            raise TilesmithError(
                f"the model was accelerated in {like.dtype}; autocast only to that"
            )

    model._apply = apply
    model.register_forward_pre_hook(check_autocast)


class WithoutWeight:
    """A projection whose weights are packed."""

    def __getattr__(self, name: str) -> Any:
        if name == "weight":
            raise AttributeError("weight is packed; add or merge adapters before accelerate")
        return torch.nn.Module.__getattr__(self, name)


def hold(module: Module, name: str, packed: PackedWeights) -> PackedWeights:
    """Its tensors then count as the module's, and a compiled graph does not copy them."""
    for field in TENSOR_FIELDS:
        if (tensor := getattr(packed, field)) is not None:
            module.register_buffer(f"{name}_{field}", tensor, persistent=False)
            torch._dynamo.mark_static_address(tensor)
    module.register_state_dict_pre_hook(_refuse_to_save)
    module.register_load_state_dict_pre_hook(_refuse_to_load)
    return packed


class StandIn:
    """A module with some attributes changed, to pass to its `forward` as `self`."""

    def __init__(self, module: Module, changed: dict[str, Any]) -> None:
        self._module, self._changed = module, changed

    def __getattr__(self, name: str) -> Any:
        return self._changed[name] if name in self._changed else getattr(self._module, name)
