"""What each library's tensors of one projection hold. docs/checkpoints.md describes them."""

import dataclasses
import functools
import struct
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from .. import _tensors
from .._runtime import _abi, _values
from .._runtime._abi import TilesmithError
from .._tensors import Tensor
from .._tensors._scales import BLOCK, MX_GROUP, blocks
from . import BAND_ROWS, MX_ORDERS, PAIRED
from ._named_tensors import NamedTensors, Shape

_FLOATS, _E8M0, _PAIRS = ("f32", "bf16", "f16"), ("u8", "e8m0"), ("u8", "mxfp4")
_FP8, _WORDS = ("e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"), ("i32",)
_ONE_VALUE = (), (1,), (1, 1)
_NVFP4_GROUP = 16
# A word of eight zero points of 8, which is what symmetric weights have.
_EIGHTS = {"gptq": 0x77777777, "awq_signed": 0}
_UNSIGNED_EIGHTS = 0x88888888 - (1 << 32)
# In AITER's shuffled scales: the rows and groups of a tile, and the rows that it may pad to.
_TILE_ROWS, _TILE_GROUPS, _PADDED_ROWS = 32, 8, 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """The keyword arguments of KernelSet.load_weights. None leaves a choice to the tensors."""

    up: Mapping[str, Tensor] | None = None  # its tensors, if the others are only the gate's
    gated: bool | None = None  # whether the tensors have the gate's rows and then up's
    interleaved: bool | None = None  # whether those alternate instead, as gpt-oss's do
    dtype: Any = None  # of the activations: by default the weights' own 8-bit or MX type, or 16-bit
    group: int = 0  # int4's, if K is no multiple of it
    block: tuple[int, int] | None = None  # rows and columns under an 8-bit scale; 0 is a whole axis
    scale: str | None = None  # the kind that 8-bit scales become: by default "row" or "block"
    zeros: bool | None = None  # whether int4 keeps zero points
    act_order: bool | None = None  # whether it keeps a g_idx
    order: str | None = None  # by default the one that the set's architecture reads fastest


@dataclasses.dataclass(kw_only=True)
class Projection:
    weights: str  # a format with groups, or an 8-bit type
    rows: int
    k: int
    tensors: dict[str, Tensor]  # as ts_checkpoint_matrix names them
    layout: str = "rows"  # its ts_checkpoint_format
    activations: str | None = None  # their type in the checkpoint, unless it has 16 bits
    group: int = 0
    block: tuple[int, int] = (0, 0)
    gated: bool = False  # whether its name says so
    alternates: bool = False  # whether its library interleaves the rows of gate and up
    order: str | None = None  # if it is packed already
    batch: Shape = ()
    input_scale: Tensor | None = None
    bias: Tensor | None = None

    def is_symmetric(self) -> bool:
        points = self.tensors.get("zero_point")
        return points is None or bool(points.eq(_EIGHTS.get(self.layout, _UNSIGNED_EIGHTS)).all())

    def is_ordered(self) -> bool:
        if "g_idx" not in self.tensors:
            return True
        found, count = _tensors.host_bytes(self.tensors["g_idx"]), blocks(self.k, self.group)
        runs = (struct.pack("i", group) * min(self.group, self.k) for group in range(count))
        # compressed-tensors begins with -1 throughout, and takes that as no permutation.
        rows = b"".join(runs)[: 4 * self.k], b"\xff" * 4 * self.k
        return any(found == row * (*self.batch, 1)[0] for row in rows)


Reader: TypeAlias = Callable[[NamedTensors, LoadOptions], Projection]

# ---- int4


def _check_bits(given: NamedTensors, name: str, words: int, values: int) -> None:
    if words == blocks(values, 8):
        return
    widths = [bits for bits in range(1, 9) if words == blocks(values * bits, 32)]
    reason = f"so they have {widths[0]} bits, but" if widths else "but"
    raise given.error(
        f"{name} has {words} words for {values} values, {reason} only 4 bits can be loaded"
    )


def _find_group(given: NamedTensors, k: int, groups: int, stated: int, has_g_idx: bool) -> int:
    if stated:
        if blocks(k, stated) != groups:
            raise given.error(f"group is {stated}, but {k} columns have {groups} scales")
        return stated
    if groups <= 1:
        return k
    group = 1 << (blocks(k, groups) - 1).bit_length()
    if blocks(k, group) != groups or group < MX_GROUP:
        raise given.error(
            f"{k} columns have {groups} scales, but a group must be 32 times a power of two"
        )
    if k % group and not k % groups and not has_g_idx:
        raise given.error(
            f"{k} columns have {groups} scales, for groups of {k // groups} or of {group}. "
            f"Only the second can be loaded: say group={group} if it is right"
        )
    return group


def _int4(
    given: NamedTensors,
    options: LoadOptions,
    layout: str,
    sizes: tuple[int, int, int],
    tensors: dict[str, Tensor | None],
) -> Projection:
    """The sizes are the rows, K and the groups."""
    (rows, k, groups), stated = sizes, _values.whole("group", options.group)
    present = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    group = _find_group(given, k, groups, stated, "g_idx" in present)
    return Projection(weights="int4", rows=rows, k=k, tensors=present, layout=layout, group=group)


def _words_along_n(
    given: NamedTensors, options: LoadOptions, name: str, groups: int, rows: int
) -> Tensor | None:
    """Zero points. Only the caller can know that weights without them are symmetric."""
    if options.zeros is False and name not in given:
        return None
    _check_bits(given, name, given.shape(name, axes=2)[1], rows)
    return given.take(name, _WORDS, (groups, blocks(rows, 8)))


def _gptq(layout: str, given: NamedTensors, options: LoadOptions) -> Projection:
    weight, (words, rows) = given.take_weight("qweight", *_WORDS)
    groups, k = given.shape("scales", axes=2)[0], 8 * words
    tensors = {"weight": weight, "scale": given.take("scales", _FLOATS, (groups, rows))}
    tensors["zero_point"] = _words_along_n(given, options, "qzeros", groups, rows)
    tensors["g_idx"] = given.optional("g_idx", _WORDS, (k,))
    return _int4(given, options, layout, (rows, k, groups), tensors)


def _awq(
    layout: str, names: tuple[str, str, str], given: NamedTensors, options: LoadOptions
) -> Projection:
    weight, (k, words) = given.take_weight(names[0], *_WORDS)
    groups, rows = given.shape(names[1], axes=2)
    _check_bits(given, names[0], words, rows)
    tensors = {"weight": weight, "scale": given.take(names[1], _FLOATS, (groups, rows))}
    tensors["zero_point"] = _words_along_n(given, options, names[2], groups, rows)
    return _int4(given, options, layout, (rows, k, groups), tensors)


def _stated_k(given: NamedTensors, rows: int) -> int:
    """From weight_shape, which stacking repeats or lengthens."""
    tensor = given.take_anywhere("weight_shape", "i32", "i64")
    raw = memoryview(_tensors.host_bytes(tensor))
    sizes = list(raw.cast("i") if tensor.element_size() == 4 else raw.cast("q"))
    k = sizes[-1] if sizes else 0
    if sizes not in ([rows, k], [*given.batch, rows, k], [rows, k] * (*given.batch, 1)[0]):
        raise given.error(f"weight_shape is {sizes}, but weight_packed has {rows} rows")
    return k


def _compressed_int4(given: NamedTensors, options: LoadOptions) -> Projection:
    weight, (rows, words) = given.take_weight("weight_packed", *_WORDS)
    k = _stated_k(given, rows)
    _check_bits(given, "weight_packed", words, k)
    groups = given.shape("weight_scale", axes=2)[1]
    tensors = {
        "weight": weight,
        "scale": given.take("weight_scale", _FLOATS, (rows, groups)),
        "zero_point": given.optional("weight_zero_point", _WORDS, (blocks(rows, 8), groups)),
        "g_idx": given.optional("weight_g_idx", _WORDS, (k,)),
    }
    return _int4(given, options, "compressed", (rows, k, groups), tensors)


# ---- Floats, and int8


def _fp4(given: NamedTensors, name: str, global_name: str, layout: str) -> Projection:
    weight, (rows, pairs) = given.take_weight(name, *_PAIRS)
    k, tensors = 2 * pairs, {"weight": weight}
    if not _tensors.has_type(given.peek("weight_scale", *_E8M0, "e4m3"), "e4m3"):
        tensors["scale"] = given.take("weight_scale", _E8M0, (rows, blocks(k, MX_GROUP)))
        return Projection(weights="mxfp4", rows=rows, k=k, tensors=tensors, activations="mxfp4")
    tensors["scale"] = given.take("weight_scale", ("e4m3",), (rows, blocks(k, _NVFP4_GROUP)))
    global_scale = given.take(global_name, _FLOATS, *_ONE_VALUE)
    tensors["global_scale"] = global_scale.to(dtype=_tensors.type_like(weight, "f32"))
    return Projection(weights="nvfp4", rows=rows, k=k, tensors=tensors, layout=layout)


def _scale_blocks(name: str, rows: int, options: LoadOptions) -> list[tuple[int, int]]:
    """What one scale may cover, the likeliest first."""
    if options.block is not None:
        return [_values.block(options.block)]
    sides = [(rows // 2, 0)] if options.gated and options.up is None else []
    in_rows = [(0, 0), (1, 0), *([] if options.interleaved else sides)]
    if name == "weight_scale_inv" or options.scale == "block":
        return [(BLOCK, BLOCK), *in_rows]
    return [*in_rows[:2], (BLOCK, BLOCK), *in_rows[2:]]


def _bytes(types: tuple[str, ...], given: NamedTensors, options: LoadOptions) -> Projection:
    weight, (rows, k) = given.take_weight("weight", *types)
    stored = _tensors.type_name("weight", weight.dtype)
    name = "weight_scale_inv" if "weight_scale_inv" in given else "weight_scale"
    shape, scale = given.shape(name), given.peek(name, *_FLOATS, *_E8M0)
    # ModelOpt keeps an axis of 1 for the rows and the columns within a block.
    grid = shape[::2] if shape[1::2] == (1, 1) else (*shape, 1, 1)[: max(len(shape), 2)]
    tensors = {"weight": weight, "scale": given.take(name, (), shape)}
    is_mx = _tensors.has_type(scale, *_E8M0) and grid == (rows, blocks(k, MX_GROUP))
    if is_mx and stored == "e4m3" and options.block is None:
        return Projection(weights="mxfp8", rows=rows, k=k, tensors=tensors, activations="mxfp8")
    grids = {
        it: (blocks(rows, it[0]), blocks(k, it[1])) for it in _scale_blocks(name, rows, options)
    }
    block = next((block for block, its_grid in grids.items() if its_grid == grid), None)
    if block is None:
        wanted = " or ".join(str(given.batch + it) for it in dict.fromkeys(grids.values()))
        raise given.error(f"{name} has shape {tuple(scale.shape)}, not {wanted}")
    _take_zeros(given, "weight_zero_point")
    return Projection(
        weights=stored, rows=rows, k=k, tensors=tensors, activations=stored, block=block
    )


def _take_zeros(given: NamedTensors, name: str) -> None:
    if name in given and not given.take_anywhere(name).eq(0).all():
        raise given.error(f"{name} is not 0, but 8-bit types must be symmetric")


def _by_type(given: NamedTensors, options: LoadOptions) -> Projection:
    """Quark's and ModelOpt's, which have the same names."""
    if _tensors.has_type(given.peek("weight"), *_PAIRS):
        return _fp4(given, "weight", "weight_scale_2", "rows")
    return _bytes((*_FP8, "i8"), given, options)


def _quark(given: NamedTensors, options: LoadOptions) -> Projection:
    if _tensors.has_type(given.peek("weight"), *_WORDS):
        raise given.error(
            "words do not show whether they are signed: name the format 'quark_int4' or "
            "'quark_uint4', as the config's dtype says"
        )
    return _by_type(given, options)


def _compressed(given: NamedTensors, options: LoadOptions) -> Projection:
    if "weight_packed" not in given:
        return _bytes((*_FP8, "i8"), given, options)
    if _tensors.has_type(given.peek("weight_packed", *_WORDS, *_PAIRS), *_WORDS):
        return _compressed_int4(given, options)
    return _fp4(given, "weight_packed", "weight_global_scale", "compressed")


def _gpt_oss(given: NamedTensors, _options: LoadOptions) -> Projection:
    weight, (rows, groups, pairs) = given.take_weight("blocks", *_PAIRS, axes=3)
    if 2 * pairs != MX_GROUP:
        raise given.error(f"blocks has shape {tuple(weight.shape)}, whose last size is not 16")
    return Projection(
        weights="mxfp4",
        rows=rows,
        k=groups * MX_GROUP,
        tensors={"weight": weight, "scale": given.take("scales", _E8M0, (rows, groups))},
        gated=given.module.endswith(("gate_up_proj", "mlp1")),
        alternates=True,
    )


def _aiter(order: str, given: NamedTensors, options: LoadOptions) -> Projection:
    """The tensors become views of the packed weights and their scales."""
    weight, (rows, pairs) = given.take_weight("weight", *_PAIRS)
    scale, count = given.take_anywhere("weight_scale", *_E8M0), (*given.batch, 1)[0]
    # A side or an expert must begin a tile of scales, unless gate and up share the tiles.
    unit = 2 * _TILE_ROWS if options.gated and order != PAIRED else _TILE_ROWS
    unit = unit if options.gated or count > 1 else BAND_ROWS
    if rows % unit or 2 * pairs % MX_GROUP:
        raise given.error(
            f"weight has shape {tuple(weight.shape)}, but its rows must be a multiple of {unit} "
            "and its bytes one of 16"
        )
    groups = blocks(2 * pairs // MX_GROUP, _TILE_GROUPS) * _TILE_GROUPS
    each = blocks(rows, _TILE_ROWS) * _TILE_ROWS
    padded = blocks(count * rows, _PADDED_ROWS) * _PADDED_ROWS
    shapes = dict.fromkeys([(padded, groups), (count * each, groups), (*given.batch, each, groups)])
    if tuple(scale.shape) not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise given.error(f"weight_scale has shape {tuple(scale.shape)}, not {wanted}")
    if not weight.is_contiguous() or not scale.is_contiguous() or weight.device != scale.device:
        raise given.error("weight and weight_scale must be contiguous, and on one device")
    run = _tensors.as_bytes(scale).reshape((scale.numel(),))[: count * each * groups]
    tensors = {
        "weight": _tensors.as_bytes(weight).reshape((*given.batch, rows * pairs)),
        "scale": run.reshape((*given.batch, each * groups)),
    }
    activations = None if order == PAIRED else "mxfp4"
    return Projection(
        weights="mxfp4",
        rows=rows,
        k=2 * pairs,
        tensors=tensors,
        order=order,
        activations=activations,
    )


_QUARK_NAMES = "weight", "weight_scale", "weight_zero_point"
FORMATS: dict[str, Reader] = {
    "gptq": functools.partial(_gptq, "gptq"),
    "gptq_v2": functools.partial(_gptq, "gptq_v2"),
    "awq": functools.partial(_awq, "awq", ("qweight", "scales", "qzeros")),
    "compressed-tensors": _compressed,
    "quark": _quark,
    "quark_int4": functools.partial(_awq, "awq_signed", _QUARK_NAMES),
    "quark_uint4": functools.partial(_awq, "awq", _QUARK_NAMES),
    "modelopt": _by_type,
    "fp8": functools.partial(_bytes, _FP8),
    "gpt-oss": _gpt_oss,
    "aiter": functools.partial(_aiter, MX_ORDERS[0]),
    "aiter_a16w4": functools.partial(_aiter, PAIRED),
}


def _take_input_scale(given: NamedTensors, found: Projection) -> None:
    """Only 8-bit activations have a static scale here. Beside other weights it shows their type."""
    name = "input_global_scale" if "input_global_scale" in given else "input_scale"
    if name not in given:
        return
    has_one = name == "input_scale" and found.weights in (*_FP8, "i8")
    scale = given.take(name, _FLOATS, *_ONE_VALUE)
    _take_zeros(given, "input_zero_point")
    if has_one:
        found.input_scale = scale.to(dtype=_tensors.type_like(scale, "f32")).reshape(
            (*given.batch, 1)
        )
    else:
        found.activations = "nvfp4" if found.weights == "nvfp4" else "statically scaled"


def read(
    tensors: Mapping[str, Tensor], format: str, options: LoadOptions, label: str
) -> Projection:
    reader = _abi.choice("format", format, FORMATS)
    if not isinstance(tensors, Mapping):
        raise TilesmithError(f"{label} must map the checkpoint's names to tensors")
    given = NamedTensors(tensors, f"{format} {label}", "._" if format == "gpt-oss" else ".")
    found = reader(given, options)
    found.batch, found.bias = given.batch, given.optional("bias", _FLOATS, (found.rows,))
    _take_input_scale(given, found)
    given.finish()
    return found
