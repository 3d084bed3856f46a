"""The shapes and types of each operator's results, for tensors whose sizes may be symbols."""

from typing import Any

from .. import _gemm, _tensors
from .._runtime._descriptions import Description, Member
from .._tensors import MX_TYPES, Tensor, _scales
from .._tensors._arguments import Inputs, Options
from .._weights import PackedWeights

# Types that PyTorch lacks, and those of the tensors that hold them.
_HELD_IN = {"mxfp4": "u8", "mxfp8": "e4m3", "e8m0": "u8"}


def product(inputs: Inputs, options: Options) -> Tensor:
    a, b = inputs
    is_packed = isinstance(b, PackedWeights)
    batch, n = (b.data.shape[:-1], b.n) if is_packed else (b.shape[:-2], b.shape[-1])
    dtype = _gemm.out_dtype(a, _gemm.ProductOptions(out_dtype=options.get("out_dtype")))
    return a.new_empty((*(() if a.dim() > 2 else batch), *a.shape[:-1], n), dtype=dtype)


def moe(inputs: Inputs, options: Options) -> Tensor:
    x, w1 = inputs[:2]
    half = x.dtype if x.element_size() > 1 else options.get("x_dtype", _tensors.torch().bfloat16)
    return x.new_empty((*x.shape[:-1], w1.packed.k), dtype=options.get("out_dtype", half))


def attention(inputs: Inputs, options: Options) -> Tensor:
    q, k, v = inputs
    v_dim = options.get("v_dim", 0) if v is None else v.shape[2 if k.dim() == 5 else -1]
    return q.new_empty((*q.shape[:-1], v_dim), dtype=options.get("out_dtype", q.dtype))


def keyword(member: Member) -> str:
    name: str = member["name"]
    return f"{name}_dtype" if member["kind"] == "type" and not name.endswith("type") else name


def _type(name: str, members: dict[str, Member], given: Options) -> str:
    if name not in members:
        return name
    if (named := given.get(keyword(members[name]))) is not None:
        return _tensors.product_type(name, named)
    for word, member in members.items():
        if member.get("type") == name and word in given:
            return _tensors.type_name(word, given[word].dtype)
    like = members[name].get("like")
    return _type(like, members, given) if like else str(members[name]["words"][0])


def _extents(members: dict[str, Member], given: Options) -> dict[str, tuple[Any, ...]]:
    """Of each axis. A tensor's first axis stands for all its leading dimensions."""
    extents = {
        name: (given.get(name, it.get("default", 0)),)
        for name, it in members.items()
        if it["kind"] == "size"
    }
    for name, member in reversed(members.items()):
        if name in given and member["kind"] in ("input", "update"):
            (first, *rest), shape = member["axes"], tuple(given[name].shape)
            extents[first] = shape[: len(shape) - len(rest)]
            extents |= {axis: (shape[i - len(rest)],) for i, axis in enumerate(rest)}
    return extents


def single_pass(op: Description, given: Options) -> Any:
    members = {member["name"]: member for member in op["members"]}
    extents = _extents(members, given)
    like = next(given[name] for name, it in members.items() if "axes" in it and name in given)

    def new(shape: tuple[Any, ...], ours: str) -> Tensor:
        return like.new_empty(shape, dtype=_tensors.type_like(like, _HELD_IN.get(ours, ours)))

    results, scales = [], []
    for name, member in members.items():
        if member["kind"] != "output" or member.get("optional") or member.get("of_scales"):
            continue
        ours, scale = _type(member["type"], members, given), given.get("scale", "none")
        *rows, columns = (size for axis in member["axes"] for size in extents[axis])
        results.append(new((*rows, columns // 2 if ours == "mxfp4" else columns), ours))
        if name != op.get("quantised", {}).get("output") or "scales" in given:
            continue
        # With a symbol for a count of blocks that is 1, Inductor would not broadcast the scales.
        if ours in MX_TYPES:
            scales = [new((*rows, _scales.blocks(int(columns), _scales.MX_GROUP)), "e8m0")]
        elif scale != "none":
            shapes = {"row": tuple(rows), "block": (*rows, _scales.blocks(int(columns)))}
            scales = [new(shapes.get(scale, (1,)), _type("scale_type", members, given))]
    results += scales
    return results[0] if len(results) == 1 else tuple(results)
