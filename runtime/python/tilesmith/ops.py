"""Importing this defines `torch.ops.tilesmith.NAME` for every operator. See docs/python.md."""

from typing import Any

import torch

from ._running import OPEN_SETS, Running
from ._runtime._abi import TilesmithError
from ._runtime._descriptions import BUILT_IN, Description
from ._tensors import MX_TYPES
from ._tensors._arguments import Inputs, Options
from ._torch import _signatures
from ._torch._signatures import Signature

_LIBRARY = torch.library.Library("tilesmith", "DEF")
# By whether it returns new scales, and whether it takes the optional tensors that are written.
# Inductor fails on an operator that may write to its arguments, but is given none of those.
_OVERLOADS = (("default", "writing"), ("quantised", "quantised_writing"))
_MX_WORDS = (*MX_TYPES, "float4_e2m1fn_x2")
SIGNATURES: dict[str, Signature] = {}
_DESCRIBED: dict[str, Description] = {}


def _define(name: str, signature: Signature, with_scales: bool, writing: bool) -> None:
    overload = f"{name}.{_OVERLOADS[with_scales][writing]}".removesuffix(".default")
    key, count = f"tilesmith::{overload}", signature.result_count + with_scales
    may_give_more = signature.may_quantise and writing and not with_scales

    def checked(flat: Inputs, options: Options) -> tuple[Inputs, Options]:
        if signature.may_quantise and _makes_scales(options) != with_scales:
            other = f"{name}.{_OVERLOADS[not with_scales][writing]}"
            raise TilesmithError(f"only an overload `quantised` gives new scales: call {other}")
        return signature.unflattened(flat, options)

    def trimmed(made: Any) -> Any:
        """An operator returns none of its arguments."""
        if isinstance(made, tuple):
            return made[0] if count == 1 else made[:count]
        return made

    def run(handle: int, *inputs: Any, **options: Any) -> Any:
        kernels = OPEN_SETS.get(handle)
        if kernels is None:
            raise TilesmithError(f"{handle} is the handle of no open set")

        def prepare(_key: str, flat: Inputs, given: Options) -> None:
            kernels._prepare_at_hand(name, *checked(flat, given))

        made = (kernels._replays or kernels._start_replays()).run(prepare, key, inputs, options)
        return trimmed(made) if may_give_more else made

    def fake(handle: int, *inputs: Any, **options: Any) -> Any:
        return signature.results(*checked(inputs, options))

    tags = torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides
    _LIBRARY.define(overload + signature.schema(with_scales, writing), tags=tags)
    _LIBRARY.impl(overload, run, "CompositeExplicitAutograd")
    _LIBRARY.impl(overload, torch.library.fallthrough_kernel, "Autograd")  # results have no grad
    torch.library.register_fake(key, fake, lib=_LIBRARY)


def _makes_scales(options: Options) -> bool:
    types = [it for word, it in options.items() if word.endswith("dtype") and it in _MX_WORDS]
    has_scales = len(types) > 0 or options.get("scale") not in (None, "none")
    return has_scales and options.get("scales") is None


def _register(name: str, signature: Signature) -> None:
    SIGNATURES[name] = signature
    for with_scales in (False, True)[: 1 + signature.may_quantise]:
        for writing in (False, True)[: 1 + bool(signature.written_options)]:
            _define(name, signature, with_scales, writing)


def _register_single_pass(op: Description) -> None:
    if op["name"] not in _DESCRIBED:
        _DESCRIBED[op["name"]] = op
        _register(op["name"], _signatures.of_single_pass(op))


def register_own(kernels: Running) -> None:
    """The first description of a name counts, since an operator cannot be defined again."""
    for name, op in kernels._single_pass.items():
        _register_single_pass(op)
        if _DESCRIBED[name]["members"] != op["members"]:
            kernels._redefined.append(name)


def call(kernels: Running, name: str, inputs: Inputs, options: Options) -> Any:
    """What the set's method of that name does, in steps that torch.compile can follow."""
    if name in kernels._redefined:
        raise TilesmithError(f"torch.ops.tilesmith.{name} is another set's, with other arguments")
    signature, out = SIGNATURES[name], options.get("out")
    options = {word: it for word, it in options.items() if word != "out"}
    if out is not None and signature.out_type and options.get(signature.out_type) is None:
        options[signature.out_type] = out.dtype
    flat, given = signature.flattened(inputs, options)
    makes_scales = signature.may_quantise and _makes_scales(given)
    writing = any(word in given for word in signature.written_options)
    operator = getattr(
        getattr(torch.ops.tilesmith, name), _OVERLOADS[int(makes_scales)][int(writing)]
    )
    made = operator(kernels.handle, *flat, **given)
    results = list(made) if isinstance(made, tuple | list) else [made]
    if out is not None:
        if out.shape != results[0].shape or out.dtype != results[0].dtype:
            raise TilesmithError("out has another shape or type than the result")
        results[0] = out.copy_(results[0])
    if signature.may_quantise and given.get("scales") is not None:
        results.append(given["scales"])
    return results[0] if len(results) == 1 else tuple(results)


for _name, _signature in _signatures.WITH_OWN_LAUNCHES.items():
    _register(_name, _signature)
for _op in BUILT_IN.values():
    if "reference" in _op:
        _register_single_pass(_op)
for _kernels in list(OPEN_SETS.values()):
    register_own(_kernels)
