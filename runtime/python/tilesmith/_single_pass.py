"""From tensors to a call of any single-pass operator."""

import itertools
import math
from typing import Any

from . import _abi, _library, _tensors
from ._abi import TilesmithError
from ._arguments import for_device
from ._call import Call, Contents
from ._context import Context
from ._descriptions import Description, Member
from ._scalars import set_scalar
from ._staging import Staged
from ._tensors import Tensor


def _strides(name: str, tensor: Tensor, axes: int) -> list[tuple[int, int]]:
    """A size and a stride for each axis. Further leading dimensions count as the first axis."""
    extra = tensor.dim() - axes
    if extra < 0 or (extra and axes == 1):
        raise TilesmithError(f"{name} has {tensor.dim()} dimensions, not {axes}")
    if not _tensors.rows_are_contiguous(tensor):
        raise TilesmithError(f"{name} has strides {tensor.stride()}; its last must be 1")
    pairs = list(zip(tensor.shape, tensor.stride(), strict=True))
    outer = [pair for pair in pairs[: extra + 1] if pair[0] != 1] or [(1, 0)]
    for (_, stride), (size, inner) in itertools.pairwise(outer):
        if stride != size * inner and tensor.numel():
            raise TilesmithError(f"{name} has strides {tensor.stride()}; call .contiguous() on it")
    return [(math.prod(size for size, _ in outer), outer[-1][1]), *pairs[extra + 1 :]]


class _Arguments:
    """Sizes and types are what the first tensor that has them says."""

    def __init__(self, args: Any) -> None:
        self.args = args
        self._settled: dict[str, tuple[Any, str]] = {}
        self._shapes: dict[tuple[str, ...], tuple[int, ...]] = {}

    def settle(self, key: str, value: Any, source: str) -> None:
        known, first = self._settled.setdefault(key, (value, source))
        if known != value:
            raise TilesmithError(f"{source} has {key}={value}, but {first} has {key}={known}")
        if hasattr(self.args, key):
            setattr(self.args, key, _abi.TYPES.get(value, value))

    def add(self, member: Member, name: str, tensor: Tensor) -> None:
        pairs = _strides(name, tensor, len(member["axes"]))
        for axis, (size, _) in zip(member["axes"], pairs, strict=True):
            self.settle(axis, size, name)
        shape = self._shapes.setdefault(tuple(member["axes"]), tuple(tensor.shape))
        if tuple(tensor.shape) != shape:
            raise TilesmithError(f"{name} has shape {tuple(tensor.shape)}, not {shape}")
        found = _tensors.type_name(name, tensor.dtype)
        if member["type"] in _abi.TYPES and member["type"] != found:
            raise TilesmithError(f"{name} is {found}, not {member['type']}")
        self.settle(member["type"], found, name)
        outer = [stride for _, stride in reversed(pairs[:-1])]
        setattr(self.args, member["name"], _abi.Operand(tensor.data_ptr(), *outer))

    def _type(self, name: str, members: dict[str, Member]) -> str:
        if name in self._settled:
            return str(self._settled[name][0])
        if name not in members:
            return name
        like = members[name].get("like")
        return self._type(like, members) if like else str(members[name]["words"][0])

    def new_output(self, member: Member, members: dict[str, Member], like: Tensor) -> Tensor:
        sizes = tuple(getattr(self.args, axis) for axis in member["axes"])
        dtype = _tensors.type_like(like, self._type(member["type"], members))
        return like.new_empty(self._shapes.get(tuple(member["axes"]), sizes), dtype=dtype)


class SinglePassCall(Call[Any]):
    """Its result is the operator's output, or a tuple if it has several that are not optional."""

    def __init__(
        self, context: Context, op: Description, inputs: tuple[Tensor, ...], options: dict[str, Any]
    ) -> None:
        members = {member["name"]: member for member in op["members"]}
        tensors = [member for member in op["members"] if "axes" in member]
        required = [member for member in tensors if not member.get("optional")]
        results = [member for member in required if member["kind"] == "output"]
        names = [member["name"] for member in required if member not in results]
        if len(inputs) != len(names) or not options.keys().isdisjoint(names):
            raise TypeError(f"{op['name']} takes the tensors {', '.join(names)}, by position")
        keywords = {member["name"]: member["name"] for member in tensors}
        keywords[results[0]["name"]] = "out"
        options = dict(zip(names, inputs, strict=True)) | options
        given = {word: options.pop(word, None) for word in keywords.values()}
        given = {word: it for word, it in given.items() if it is not None or word in names}
        if not given:
            raise TypeError(f"{op['name']} has no inputs, so it needs out=")
        given = dict(zip(given, for_device(context, *given.values()), strict=True))

        args = _abi.new_args(op)
        call = _Arguments(args)
        for member in tensors:
            if (word := keywords[member["name"]]) in given:
                _tensors.check_device(word, given[word], context.device_index)
                call.add(member, word, given[word])
        for word, value in options.items():
            member = members.get(word.removesuffix("_dtype"), {})
            kind = member.get("kind")
            if kind == "type" and word.endswith("_dtype"):
                if value is not None:
                    call.settle(member["name"], _tensors.type_name(word, value), word)
            elif kind in ("size", "real", "choice", "text") and word in members:
                set_scalar(args, member, value)
                if kind == "size":
                    call.settle(word, value, "the call")
            else:
                raise TypeError(f"{op['name']} got an unexpected keyword argument {word!r}")

        first, new = next(iter(given.values())), []
        for member in results:
            if (word := keywords[member["name"]]) not in given:
                given[word] = call.new_output(member, members, first)
                call.add(member, word, given[word])
                new.append(given[word])
        # Of several, some may be the caller's own, so the new ones are cleared at once.
        for tensor in new if len(results) > 1 and not isinstance(first, Staged) else ():
            tensor.zero_()
        contents = Contents.SET if not new else Contents.ZEROS if results[1:] else Contents.UNSET
        outs = tuple(given[keywords[member["name"]]] for member in results)
        others = [it for it in tensors if it["kind"] != "input" and it not in results]
        written = tuple(given.get(member["name"]) for member in others)
        function = f"ts_{op['name']}"
        if function not in vars(context.library):
            _library.declare(context.library, _abi.operator_functions(function, type(args)))
        out = outs if len(outs) > 1 else outs[0]
        self._prepare(context, function, args, tuple(given.values()), out, contents, written)
