"""Each operator as PyTorch sees it: a schema, and the shapes and types of its results."""

import ast
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from .. import _gemm, _tensors
from .._attention import SCALAR_OPTIONS, AttentionOptions
from .._flatmm import FlatmmOptions
from .._moe import Experts, MoeOptions
from .._runtime._abi import TYPES, TilesmithError
from .._runtime._descriptions import Description
from .._tensors import Tensor
from .._tensors._arguments import Inputs, Options
from .._weights import FORMAT_FIELDS, TENSOR_FIELDS, PackedWeights
from . import _results

_BY_ANNOTATION: dict[object, str] = {int: "SymInt", float: "float", bool: "bool", str: "str"}
_BY_ANNOTATION |= {int | None: "SymInt", float | None: "float", bool | None: "bool"}
_BY_ANNOTATION |= {str | None: "str", Tensor | None: "Tensor", Sequence[Tensor]: "Tensor[]"}
_BY_ANNOTATION |= {Any: "type"}
_BY_KIND = {"size": "SymInt", "integer": "SymInt", "real": "float", "flag": "bool"}
_BY_KIND |= {"choice": "str", "text": "str"}


@dataclasses.dataclass(frozen=True)
class Signature:
    """Kinds are a schema's types, or "type" (by its name), "weights" or "experts"."""

    inputs: dict[str, str]  # by position
    options: dict[str, str]  # by keyword; None leaves one at its default
    results: Callable[[Inputs, Options], Any]  # new tensors, with nothing in them
    result_count: int = 1
    written: tuple[str, ...] = ()
    may_quantise: bool = False  # whether scales may follow the results
    out_type: str | None = "out_dtype"  # the option that names the first result's type

    @property
    def written_options(self) -> list[str]:
        return [name for name in self.written if name in self.options]

    def schema(self, with_scales: bool, writing: bool) -> str:
        def declared(name: str, kind: str, optional: bool) -> str:
            alias = f"(a{self.written.index(name)}!)" if name in self.written else ""
            spelled = {"type": "str", "weights": "Tensor", "experts": "Tensor"}.get(kind, kind)
            return f"{spelled}{alias}? {name}=None" if optional else f"{spelled}{alias} {name}"

        first = [declared(name, kind, False) for name, kind in self.inputs.items()]
        options = (it for it in self.options.items() if writing or it[0] not in self.written)
        rest = [declared(name, kind, True) for name, kind in options]
        for name, kind in self.inputs.items():
            if kind in ("weights", "experts"):
                rest += [f"str {name}_format"]
                rest += [f"Tensor? {word}=None" for word in _parts(name, kind)]
        returns = ", ".join(["Tensor"] * (self.result_count + with_scales))
        return f"(int kernels, {', '.join([*first, '*', *rest])}) -> ({returns})"

    def flattened(self, inputs: Inputs, options: Options) -> tuple[Inputs, Options]:
        """From a method's arguments to the schema's."""
        if len(inputs) != len(self.inputs):
            raise TypeError(f"the call takes the tensors {', '.join(self.inputs)}, by position")
        first, rest = [], {}
        for word, value in options.items():
            if word not in self.options:
                raise TypeError(f"the call got an unexpected keyword argument {word!r}")
            if isinstance(value, bool) and self.options[word] == "SymInt":
                value = int(value)
            if value is not None:
                rest[word] = type_word(value) if self.options[word] == "type" else value
        for (name, kind), value in zip(self.inputs.items(), inputs, strict=True):
            if kind in ("weights", "experts"):
                packed = value.packed if kind == "experts" else value
                parts = [getattr(packed, field) for field in TENSOR_FIELDS[1:]]
                parts += [value.scale, value.bias] if kind == "experts" else []
                pairs = zip(_parts(name, kind), parts, strict=True)
                rest.update({word: it for word, it in pairs if it is not None})
                rest[f"{name}_format"], value = packed.format, packed.data
            first.append(value)
        return tuple(first), rest

    def unflattened(self, flat: Inputs, options: Options) -> tuple[Inputs, Options]:
        inputs, rest = [], dict(options)
        for (name, kind), value in zip(self.inputs.items(), flat, strict=True):
            if kind in ("weights", "experts"):
                parts = [rest.pop(word, None) for word in _parts(name, kind)]
                tensors = dict(zip(TENSOR_FIELDS, (value, *parts), strict=False))
                value = PackedWeights(**tensors, **_read_format(rest.pop(f"{name}_format")))
                value = Experts(value, *parts[-2:]) if kind == "experts" else value
            inputs.append(value)
        rest = {word: value for word, value in rest.items() if value is not None}
        types = {
            word: _dtype(word, it) for word, it in rest.items() if self.options[word] == "type"
        }
        return tuple(inputs), rest | types


def _parts(name: str, kind: str) -> list[str]:
    own = [f"{name}_own_{field}" for field in TENSOR_FIELDS[1:]]
    return [*own, f"{name}_scale", f"{name}_bias"] if kind == "experts" else own


def _read_format(text: str) -> dict[str, Any]:
    pairs = dict(pair.partition("=")[::2] for pair in text.split())
    if pairs.keys() != set(FORMAT_FIELDS):
        raise TilesmithError(f"{text!r} is not the `format` of a PackedWeights")
    is_text = {field.name: field.type is str for field in dataclasses.fields(PackedWeights)}
    return {name: it if is_text[name] else ast.literal_eval(it) for name, it in pairs.items()}


def type_word(dtype: Any) -> str:
    return dtype if isinstance(dtype, str) else str(dtype).removeprefix("torch.")


def _dtype(name: str, word: str) -> Any:
    """MX types stay words, since PyTorch has none that says as much."""
    torch = _tensors.torch()
    if word in _tensors.MX_TYPES:
        return word
    found = getattr(torch, _tensors.their_name(word), None)
    if not isinstance(found, torch.dtype):
        raise TilesmithError(f"{name} is {word!r}, not PyTorch's name or one of {', '.join(TYPES)}")
    return found


def _options_of(options: Any) -> dict[str, str]:
    fields = (field for field in dataclasses.fields(options) if field.name != "out")
    return {field.name: _BY_ANNOTATION[field.type] for field in fields}


_TENSOR, _SCALARS = "Tensor", {name: _BY_KIND[it["kind"]] for name, it in SCALAR_OPTIONS.items()}
WITH_OWN_LAUNCHES = {
    "gemm": Signature(
        {"a": _TENSOR, "b": _TENSOR}, _options_of(_gemm.GemmOptions), _results.product
    ),
    "flatmm": Signature(
        {"a": _TENSOR, "b": "weights"}, _options_of(FlatmmOptions), _results.product
    ),
    "moe": Signature(
        {"x": _TENSOR, "w1": "experts", "w2": "experts", "ids": _TENSOR, "ids_weights": _TENSOR},
        {"expert_map": _TENSOR, **_options_of(MoeOptions)},
        _results.moe,
    ),
    "attention": Signature(
        {"q": _TENSOR, "k": _TENSOR, "v": "Tensor?"},
        _options_of(AttentionOptions) | _SCALARS,
        _results.attention,
        written=("lse",),
    ),
}


def of_single_pass(op: Description) -> Signature:
    tensors = [it for it in op["members"] if "axes" in it]
    required = [it for it in tensors if not it.get("optional") and not it.get("of_scales")]
    scalars = {**_BY_KIND, "type": "type"}
    options = {
        _results.keyword(it): scalars[it["kind"]] for it in op["members"] if it["kind"] in scalars
    }
    inputs = {it["name"]: _TENSOR for it in required if it["kind"] != "output"}
    results = [it for it in required if it["kind"] == "output"]
    return Signature(
        inputs,
        {it["name"]: _TENSOR for it in tensors if it not in required} | options,
        lambda tensors, given: _results.single_pass(
            op, dict(zip(inputs, tensors, strict=True)) | given
        ),
        len(results),
        tuple(
            it["name"]
            for it in tensors
            if it["kind"] == "update" or (it["kind"] == "output" and it not in required)
        ),
        "quantised" in op,
        next(
            (_results.keyword(it) for it in op["members"] if it["name"] == results[0]["type"]), None
        ),
    )
