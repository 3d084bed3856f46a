"""From the tensors that PyTorch code has at hand to those that the operators take."""

import math
from collections.abc import Callable
from typing import Any

from .. import _tensors
from .._runtime._abi import TilesmithError
from .._runtime._descriptions import Description
from .._tensors import HALVES
from .._tensors._arguments import Inputs, Options
from .._tensors._recording import Recorded
from .._weights import PackedWeights

# The types that are converted to each of these.
_CONVERTED = {"i32": ("i64",), "f32": HALVES}
_TYPES = {
    "moe": {"expert_map": "i32"},
    "attention": {
        **dict.fromkeys(("q_starts", "kv_starts", "kv_lens", "last_page_lens"), "i32"),
        **dict.fromkeys(("page_table", "page_starts"), "i32"),
        **dict.fromkeys(("slopes", "sinks", "k_scale", "v_scale"), "f32"),
    },
}


def _as(value: Any, ours: str) -> Any:
    if isinstance(value, Recorded) and _tensors.has_type(value, *_CONVERTED.get(ours, ())):
        return value.to(dtype=_tensors.type_like(value, ours))
    return value


def _as_rows(value: Any, lead: tuple[int, ...], written: bool = False) -> Any:
    """As a matrix, if its leading axes are `lead`."""
    if not isinstance(value, Recorded) or tuple(value.shape[: len(lead)]) != lead:
        return value
    if value.dim() > len(lead) + 1:
        return value
    shape = (math.prod(lead), *value.shape[len(lead) :])
    rows = value.changed(lambda tensor: tensor.reshape(shape))
    if written and rows.slot != value.slot:
        raise TilesmithError(f"out has strides {value.stride()}; call .contiguous() on it")
    return rows


def _with_lead(first: Recorded, lead: tuple[int, ...]) -> None:
    out = first.recording.out
    first.recording.reshape_new(out, (*lead, out.shape[-1]))


def _product(prepare: Callable[..., Any], inputs: Inputs, options: Options) -> None:
    """Under one matrix of weights all leading axes are rows, which read it once."""
    a, b = inputs
    is_one = b.data.dim() == 1 if isinstance(b, PackedWeights) else getattr(b, "ndim", 0) == 2
    if not is_one or a.dim() in (0, 2) or (a.dim() == 3 and not _tensors.rows_are_contiguous(a)):
        prepare(a, b, **options)
        return
    lead, rows, recording = tuple(a.shape[:-1]), dict(options), a.recording
    slots = recording.slots
    try:
        rows["out"] = _as_rows(rows.get("out"), lead, written=True)
        rows["a_scale"] = _as_rows(rows.get("a_scale"), lead)
        if lead and isinstance(rows.get("d"), tuple):
            rows["d"] = tuple(_as_rows(d, lead) for d in rows["d"])
        prepare(_as_rows(a, lead), b, **rows)
        _with_lead(a, lead)
    except TilesmithError:
        if a.dim() != 3:
            raise
        recording.forget_from(slots)
        prepare(a, b, **options)  # a batch, which may share a D or its scales


def _moe(prepare: Callable[..., Any], inputs: Inputs, options: Options) -> None:
    x, w1, w2, *routing = inputs
    lead = tuple(x.shape[:-1])
    ids, weights = (
        _as_rows(_as(it, ours), lead).changed(lambda tensor: tensor.contiguous())
        if isinstance(it, Recorded)
        else it
        for it, ours in zip(routing, ("i32", "f32"), strict=True)
    )
    for name in options.keys() & {"out", "input_scale"} if len(lead) > 1 else ():
        options[name] = _as_rows(options[name], lead, name == "out")
    prepare(_as_rows(x, lead), w1, w2, ids, weights, **options)
    _with_lead(x, lead)


def _attention(prepare: Callable[..., Any], inputs: Inputs, options: Options) -> None:
    bias, dtype = options.get("bias"), inputs[0].dtype
    if isinstance(bias, Recorded) and _tensors.has_type(bias, "bool"):
        options["bias"] = bias.changed(
            lambda seen: seen.new_full(seen.shape, -math.inf, dtype=dtype).masked_fill_(seen, 0)
        )
    prepare(*inputs, **options)


def _single_pass(
    prepare: Callable[..., Any], op: Description, inputs: Inputs, options: Options
) -> None:
    read = {it["name"]: it for it in op["members"] if it["kind"] in ("input", "update")}
    firsts = {it["axes"][0] for it in read.values() if len(it["axes"]) > 1}

    def adapted(name: str, value: Any) -> Any:
        if not isinstance(value, Recorded) or read.get(name, {}).get("kind") != "input":
            return value
        axes = read[name]["axes"]
        if len(axes) == 1 and (axes[0] in firsts or not value.dim()):  # as positions, or one scale
            value = value.changed(lambda tensor: tensor.flatten().contiguous())
        return _as(value, read[name]["type"])

    names = [name for name, it in read.items() if not it.get("optional")]
    if len(inputs) == len(names):
        inputs = tuple(map(adapted, names, inputs))
    prepare(*inputs, **{name: adapted(name, value) for name, value in options.items()})


def prepare(
    method: Callable[..., Any], name: str, op: Description | None, inputs: Inputs, options: Options
) -> None:
    """Calls the operator's `prepare_` method. `op` describes it if it is a single pass."""
    types = _TYPES.get(name, {})
    options = {word: _as(value, types.get(word, "")) for word, value in options.items()}
    if op:
        _single_pass(method, op, inputs, options)
    else:
        {"moe": _moe, "attention": _attention}.get(name, _product)(method, inputs, options)
