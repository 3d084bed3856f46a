"""From tensors to a call of any single-pass operator."""

import itertools
import math
from typing import Any

from . import _tensors
from ._call import Call, Contents
from ._runtime import _abi, _library
from ._runtime._abi import TilesmithError
from ._runtime._context import Context
from ._runtime._descriptions import Description, Member
from ._runtime._scalars import set_scalar
from ._tensors import Tensor
from ._tensors._arguments import for_device
from ._tensors._scales import BLOCK, MX_GROUP

# Types that PyTorch and NumPy lack, and those of the tensors that hold them.
_HELD_IN = {"mxfp4": "u8", "mxfp8": "e4m3", "e8m0": "u8"}


def _type_name(name: str, dtype: Any) -> str:
    """Of a dtype, or of one of our own names."""
    is_ours = isinstance(dtype, str) and dtype in _abi.TYPES
    return dtype if is_ours else _tensors.type_name(name, dtype)


def _type_of(name: str, tensor: Tensor, expected: str | None) -> str:
    if expected in _HELD_IN and tensor.dtype == _tensors.type_like(tensor, _HELD_IN[expected]):
        return expected
    return _tensors.type_name(name, tensor.dtype)


def _new(like: Tensor, shape: tuple[int, ...], ours: str) -> Tensor:
    return like.new_empty(shape, dtype=_tensors.type_like(like, _HELD_IN.get(ours, ours)))


def _merged(name: str, tensor: Tensor, axes: int) -> list[tuple[int, int]]:
    """A size and a stride for each axis. Further leading dimensions count as the first axis."""
    extra = tensor.dim() - axes
    pairs = list(zip(tensor.shape, tensor.stride(), strict=True))
    outer = [pair for pair in pairs[: extra + 1] if pair[0] != 1] or [(1, 0)]
    for (_, stride), (size, inner) in itertools.pairwise(outer):
        if stride != size * inner and tensor.numel():
            raise TilesmithError(f"{name} has strides {tensor.stride()}; call .contiguous() on it")
    return [(math.prod(size for size, _ in outer), outer[-1][1]), *pairs[extra + 1 :]]


def _strides(name: str, tensor: Tensor, axes: int) -> list[tuple[int, int]]:
    """Likewise, of a tensor whose last axis must be contiguous."""
    if tensor.dim() < axes or (tensor.dim() > axes == 1):
        raise TilesmithError(f"{name} has {tensor.dim()} dimensions, not {axes}")
    if not _tensors.rows_are_contiguous(tensor):
        raise TilesmithError(f"{name} has strides {tensor.stride()}; its last must be 1")
    return _merged(name, tensor, axes)


class _Arguments:
    """Sizes and types are what the first tensor that has them says."""

    def __init__(self, op: Description) -> None:
        self.args = _abi.new_args(op)
        self._op, self._members = op, {member["name"]: member for member in op["members"]}
        self._settled: dict[str, tuple[Any, str]] = {}
        self._shapes: dict[tuple[str, ...], tuple[int, ...]] = {}
        self._leads: dict[str, tuple[int, ...]] = {}  # the dimensions that make up a first axis

    def settle(self, key: str, value: Any, source: str) -> None:
        known, first = self._settled.setdefault(key, (value, source))
        if known != value:
            raise TilesmithError(f"{source} has {key}={value}, but {first} has {key}={known}")
        if hasattr(self.args, key):
            setattr(self.args, key, _abi.TYPES.get(value, value))

    def set_type(self, word: str, value: Any) -> bool:
        """False if the keyword names no type."""
        name = word.removesuffix("_dtype")
        if not word.endswith("type") or self._members.get(name, {}).get("kind") != "type":
            return False
        if value is not None:
            self.settle(name, _type_name(word, value), word)
        return True

    def set_option(self, word: str, value: Any) -> None:
        member = self._members.get(word, {})
        if member.get("kind") not in ("size", "real", "choice", "text"):
            raise TypeError(f"{self._op['name']} got an unexpected keyword argument {word!r}")
        if value is None and word == "scale" and "quantised" in self._op:
            return
        set_scalar(self.args, member, value)
        if member["kind"] == "size":
            self.settle(word, value, "the call")

    def add(self, member: Member, name: str, tensor: Tensor) -> None:
        pairs = _strides(name, tensor, len(member["axes"]))
        found = _type_of(name, tensor, self._settled.get(member["type"], (None,))[0])
        shape = (*tensor.shape[:-1], tensor.shape[-1] * (2 if found == "mxfp4" else 1))
        sizes = (*(size for size, _ in pairs[:-1]), shape[-1])
        for axis, size in zip(member["axes"], sizes, strict=True):
            self.settle(axis, size, name)
        if shape != (known := self._shapes.setdefault(tuple(member["axes"]), shape)):
            raise TilesmithError(f"{name} has shape {shape}, not {known}")
        self._leads.setdefault(member["axes"][0], shape[: len(shape) - len(sizes) + 1])
        if member["type"] in _abi.TYPES and member["type"] != found:
            raise TilesmithError(f"{name} is {found}, not {member['type']}")
        self.settle(member["type"], found, name)
        self._point(member, tensor, pairs[:-1])

    def add_cache(self, member: Member, tensor: Tensor, is_chunked: bool) -> None:
        """As attention takes it. The axes of a chunked one are in another order, and K has five."""
        name, shape, strides = member["name"], tuple(tensor.shape), tuple(tensor.stride())
        is_in_runs = is_chunked and name.startswith("k")
        if len(shape) != 4 + is_in_runs:
            layout = "chunked" if is_chunked else "rows"
            raise TilesmithError(f"{name} has shape {shape}, which kv_layout={layout!r} does not")
        sizes, steps = shape, (strides[0], strides[2], strides[1])
        if is_chunked:
            _tensors.check_dense_heads(name, tensor)
            run = 16 // tensor.element_size() if is_in_runs else 1
            if is_in_runs and shape[4] != run:
                raise TilesmithError(f"{name} has runs of {shape[4]} elements, not of {run}")
            sizes = shape[0], shape[3], shape[1], shape[2] * run
            steps = strides[0], strides[1], 0
        else:
            _strides(name, tensor, 4)
        for axis, size in zip(member["axes"], sizes, strict=True):
            self.settle(axis, size, name)
        self.settle(member["type"], _tensors.type_name(name, tensor.dtype), name)
        setattr(self.args, name, _abi.Rows(tensor.data_ptr(), *steps))

    def _point(self, member: Member, tensor: Tensor, outer: list[tuple[int, int]]) -> None:
        strides = [stride for _, stride in reversed(outer)]
        setattr(self.args, member["name"], _abi.Operand(tensor.data_ptr(), *strides))

    def _type(self, name: str) -> str:
        if name in self._settled:
            return str(self._settled[name][0])
        if name not in self._members:
            return name
        like = self._members[name].get("like")
        return self._type(like) if like else str(self._members[name]["words"][0])

    def _shape(self, member: Member) -> tuple[int, ...]:
        first, *rest = (getattr(self.args, axis) for axis in member["axes"])
        sizes = (*self._leads.get(member["axes"][0], (first,)), *rest)
        return self._shapes.get(tuple(member["axes"]), sizes)

    def new_output(self, member: Member, like: Tensor) -> Tensor:
        ours, (*rows, columns) = self._type(member["type"]), self._shape(member)
        if ours == "fp8":
            raise TilesmithError("name the 8-bit float by its dtype, such as float8_e4m3fn")
        if ours == "mxfp4" and columns % MX_GROUP:
            raise TilesmithError(f"mxfp4 needs rows of whole blocks of 32, not {columns} values")
        self.settle(member["type"], ours, "the call")
        return _new(like, (*rows, columns // 2 if ours == "mxfp4" else columns), ours)

    def add_scales(self, given: Tensor | None, like: Tensor) -> Tensor | None:
        """The scales of a quantised result, new unless given. The runtime refuses a `scale` that
        does not go with the result's type, and scales that nothing needs.
        """
        member, words = self._members["scales"], self._members["scale"]["words"]
        is_mx = self._type(self._members[self._op["quantised"]["output"]]["type"]).startswith("mx")
        scale, (*rows, columns) = words[self.args.scale], self._shape(member)
        if scale == "none" and not is_mx:
            if given is not None:
                raise TilesmithError("scales needs a quantised result, and its `scale`")
            return None
        blocks = (*rows, -(-columns // (MX_GROUP if is_mx else BLOCK)))
        shape = blocks if is_mx or scale == "block" else tuple(rows) if scale == "row" else (1,)
        ours = "e8m0" if is_mx else self._type("scale_type")
        if given is None and scale == ("static" if "static" in words else "tensor") and not is_mx:
            raise TilesmithError(f"scale={scale!r} is the caller's own, so it needs scales=")
        scales = _new(like, shape, ours) if given is None else given
        if (found := _type_of("scales", scales, ours)) != ours:
            raise TilesmithError(f"scales is {found}, but scale_type is {ours}")
        if scales.numel() == math.prod(shape) == 1:
            self._point(member, scales, [])
        elif tuple(scales.shape) != shape:
            raise TilesmithError(f"scales has shape {tuple(scales.shape)}, not {shape}")
        elif shape is blocks:
            self._point(member, scales, _strides("scales", scales, len(member["axes"]))[:-1])
        else:
            self._point(member, scales, _merged("scales", scales, len(member["axes"]) - 1))
        return scales


class SinglePassCall(Call[Any]):
    """Its result is the operator's output, or a tuple if it has several that are not optional.

    The scales of a quantised result come last in that tuple.
    """

    def __init__(
        self, context: Context, op: Description, inputs: tuple[Tensor, ...], options: dict[str, Any]
    ) -> None:
        tensors = [it for it in op["members"] if "axes" in it and not it.get("of_scales")]
        required = [member for member in tensors if not member.get("optional")]
        results = [member for member in required if member["kind"] == "output"]
        names = [member["name"] for member in required if member not in results]
        if len(inputs) != len(names) or not options.keys().isdisjoint(names):
            raise TypeError(f"{op['name']} takes the tensors {', '.join(names)}, by position")
        keywords = {member["name"]: member["name"] for member in op["members"] if "axes" in member}
        keywords[results[0]["name"]] = "out"
        options = dict(zip(names, inputs, strict=True)) | options
        given = {word: options.pop(word, None) for word in keywords.values()}
        given = {word: it for word, it in given.items() if it is not None or word in names}
        if not given:
            raise TypeError(f"{op['name']} has no inputs, so it needs out=")
        given = dict(zip(given, for_device(context, *given.values()), strict=True))
        for word, tensor in given.items():
            _tensors.check_device(word, tensor, context.device_index)

        call = _Arguments(op)
        # A tensor of bytes does not say what it holds.
        for word, value in options.items():
            if isinstance(value, str) and value in _HELD_IN:
                call.set_type(word, value)
        for member in tensors:
            word = keywords[member["name"]]
            if word in given and member["ctype"] == "ts_attention_output":
                call.add_cache(member, given[word], options.get("kv_layout") == "chunked")
            elif word in given:
                call.add(member, word, given[word])
        for word, value in options.items():
            if not call.set_type(word, value):
                call.set_option(word, value)

        first, own = next(iter(given.values())), set(given)
        words = [keywords[member["name"]] for member in results]
        for member, word in zip(results, words, strict=True):
            if word not in given:
                given[word] = call.new_output(member, first)
                call.add(member, word, given[word])
        if (
            "quantised" in op
            and (scales := call.add_scales(given.get("scales"), first)) is not None
        ):
            given["scales"] = scales
            words.append("scales")
        self._new = [given[word] for word in words if word not in own]
        outs = tuple(given[word] for word in words)
        others = [it for it in tensors if it["kind"] != "input" and it not in results]
        written = tuple(given.get(member["name"]) for member in others)
        function = op.get("entry", f"ts_{op['name']}")
        if function not in vars(context.library):
            _library.declare(context.library, _abi.operator_functions(function, type(call.args)))
        out = outs if len(outs) > 1 else outs[0]
        contents = Contents.UNSET if self._new else Contents.SET
        self._prepare(context, function, call.args, tuple(given.values()), out, contents, written)

    @property
    def out(self) -> Any:
        """Where each run writes. What the caller did not give holds zeros before the first."""
        if self._contents is Contents.UNSET:
            self._contents = Contents.ZEROS
            for tensor in self._new:
                tensor.zero_()
        return self._out
