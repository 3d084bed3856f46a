"""From tensors and packed experts to a ts_moe call: the layer, or one of its parts."""

import ctypes
from dataclasses import dataclass
from typing import Any

from . import _abi, _scales, _tensors, _values, _weights
from ._abi import TilesmithError, c_text
from ._call import Call, Contents, Result
from ._context import Context
from ._tensors import Tensor
from ._weights import PackedWeights


@dataclass(frozen=True)
class Experts:
    """One matrix of every local expert."""

    packed: PackedWeights  # from pack_weights, with the experts as its batch
    # 8-bit types: float32 [experts], [experts, rows] or [experts, row blocks, K blocks]
    scale: Tensor | None = None
    bias: Tensor | None = None  # [experts, rows], in the activations' 16-bit type


@dataclass(frozen=True, kw_only=True)
class SortedTokens:
    """ts_sorted_tokens, and the sizes that they were sorted for. All tensors are vectors."""

    tokens: int
    topk: int
    block_size: int
    token_ids: Tensor
    weights: Tensor
    expert_ids: Tensor
    num_valid: Tensor  # the padded row count; after token_count=True also `tokens`
    first_blocks: Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class MoeOptions:
    """The keyword arguments of KernelSet.moe, moe_gate_up and moe_down."""

    out: Tensor | None = None  # for moe_gate_up, the intermediate
    out_dtype: Any = None  # of the layer's output: by default the activations' 16-bit type
    act: str = "silu"
    limit: float | None = None  # of gate and up; by default 7 for swiglu_clamp, and else none
    weight_on: str = "output"
    form: str = "auto"
    reduce: str = "ordered"
    split_k: int = 0  # 0 lets selection choose
    instance: str | None = None
    scale: str = "none"  # of 8-bit weights: "tensor", "row" or "block"
    input_scale: Tensor | None = None  # [rows] or [rows, K blocks], if the input has 8 bits
    x_dtype: Any = None  # then the activations' 16-bit type; bfloat16 by default
    gated: bool | None = None  # as w1 was packed; moe_down cannot see that, and assumes True


class MoeCall(Call[Result]):
    """Each run reads the routing anew, also from a captured graph."""

    def __init__(self, call: "_Arguments", out: Result, contents: Contents) -> None:
        self._prepare(call.context, "ts_moe", call.args, tuple(call.tensors), out, contents)


def _matrix_shape(name: str, tensor: Tensor) -> tuple[int, int]:
    if tensor.dim() != 2:
        raise TilesmithError(f"{name} has {tensor.dim()} dimensions, not 2")
    return tensor.shape[0], tensor.shape[1]


class _Arguments:
    """ts_moe_args in the making, and the tensors that they point to."""

    def __init__(self, context: Context, part: int) -> None:
        self.context = context
        self.args = _abi.MoeArgs(size=ctypes.sizeof(_abi.MoeArgs), part=part)
        self.tensors: list[Tensor] = []
        self.x_dtype: Any = None

    def keep(self, name: str, tensor: Tensor, dtype: Any, shape: tuple[int, ...]) -> None:
        _tensors.check_device(name, tensor, self.context.device_index)
        if tensor.dtype != dtype:
            raise TilesmithError(f"{name} is {tensor.dtype}, not {dtype}")
        if tuple(tensor.shape) != shape:
            raise TilesmithError(f"{name} has shape {tuple(tensor.shape)}, not {shape}")
        self.tensors.append(tensor)

    def matrix(self, name: str, tensor: Tensor, dtype: Any, *shape: int) -> _abi.Operand:
        self.keep(name, tensor, dtype, shape)
        return _tensors.operand(name, tensor, shape, 1)

    def dense(self, name: str, tensor: Tensor, type_name: str, *shape: int) -> int:
        self.keep(name, tensor, _tensors.type_like(tensor, type_name), shape)
        if not tensor.is_contiguous():
            raise TilesmithError(f"{name} has strides {tensor.stride()}; call .contiguous() on it")
        return int(tensor.data_ptr())

    def set_routing(self, ids: Tensor, weights: Tensor, expert_map: Tensor | None) -> None:
        args = self.args
        args.tokens, args.topk = shape = _matrix_shape("ids", ids)
        args.ids = self.dense("ids", ids, "i32", *shape)
        args.ids_weights = self.dense("ids_weights", weights, "f32", *shape)
        if expert_map is not None:
            args.global_experts = expert_map.numel()
            if not args.global_experts:
                raise TilesmithError("expert_map is empty")
            args.expert_map = self.dense("expert_map", expert_map, "i32", args.global_experts)

    def sorted_lengths(self, block_size: int) -> dict[str, int]:
        rows = ctypes.c_int64()
        self.args.sorted.block_size = _values.whole("block_size", block_size)
        self.context.library.ts_moe_sorted_rows(self.args, rows)
        return {
            "token_ids": rows.value,
            "weights": rows.value,
            "expert_ids": rows.value // block_size,
            "num_valid": 1,
            "first_blocks": self.args.experts + 1,
        }

    def set_sorted(self, given: SortedTokens) -> None:
        """Arrays from elsewhere may be longer than ours."""
        for name, least in self.sorted_lengths(given.block_size).items():
            tensor, label = getattr(given, name), f"sorted_tokens.{name}"
            if tensor is None and name == "first_blocks":
                continue
            if tensor.numel() < least:
                raise TilesmithError(f"{label} has {tensor.numel()} entries, but needs {least}")
            type_name = "f32" if name == "weights" else "i32"
            setattr(self.args.sorted, name, self.dense(label, tensor, type_name, tensor.numel()))

    def set_format(self, name: str, experts: Experts, options: MoeOptions) -> None:
        """What both matrices share, and the options."""
        if not isinstance(experts, Experts) or not isinstance(experts.packed, PackedWeights):
            raise TilesmithError(f"{name} must be Experts(pack_weights(...))")
        if experts.packed.data.dim() != 2:
            raise TilesmithError(f"{name} has one matrix; pack [experts, rows, K] weights")
        args, packing = self.args, _weights.describe(experts.packed)
        args.experts = experts.packed.data.shape[0]
        args.dtype, args.weights = packing.dtype, packing.weights
        args.group, args.order = packing.group, packing.order
        args.act, args.instance = c_text(options.act), c_text(options.instance)
        args.limit = _values.positive("limit", options.limit)
        if not args.limit and options.act == "swiglu_clamp":
            args.limit = 7  # the library of an older set has no default
        args.split_k = _values.whole("split_k", options.split_k)
        args.scale = _abi.choice("scale", options.scale, _abi.SCALES)
        args.form = _abi.choice("form", options.form, _abi.FORMS)
        args.reduce = _abi.choice("reduce", options.reduce, _abi.REDUCTIONS)
        args.weight_on = _abi.choice("weight_on", options.weight_on, _abi.WEIGHT_SIDES)

    def input(
        self, name: str, tensor: Tensor, rows: int, packed: PackedWeights, options: MoeOptions
    ) -> _abi.Operand:
        scales, dtype = options.input_scale, tensor.dtype
        if (tensor.element_size() == 1) != (scales is not None):
            raise TilesmithError(f"{name} is {dtype}: 8 bits, and only they, need input_scale")
        self.x_dtype = dtype
        if scales is None:
            _tensors.check_restated("x_dtype", options.x_dtype, name, tensor)
        else:
            self.x_dtype = options.x_dtype or _tensors.type_like(tensor, "bf16")
            dtype = _tensors.type_like(tensor, packed.dtype)
            kind = "block" if options.scale == "block" else "row"
            shape = (rows, _scales.blocks(packed.k)) if kind == "block" else (rows,)
            self.keep("input_scale", scales, _tensors.type_like(tensor, "f32"), shape)
            self.args.input_scale = _scales.describe("input_scale", scales, kind, rows, packed.k, 1)
        self.args.x_type = _abi.TYPES[_tensors.type_name(name, self.x_dtype)]
        return self.matrix(name, tensor, dtype, rows, packed.k)

    def experts(self, name: str, given: Experts, scale: str) -> _abi.ExpertWeights:
        packed, count = given.packed, self.args.experts
        _weights.check_data(self.context, packed)
        data = self.matrix(name, packed.data, packed.data.dtype, count, packed.data.shape[-1])
        stride, rest = divmod(data.ld, 2 if packed.dtype in ("bf16", "f16") else 1)
        if rest and count > 1:
            raise TilesmithError(f"the experts of {name} are not a whole number of elements apart")
        described, sides = _abi.ExpertWeights(data.data, stride), 1 + packed.gated
        if (given.scale is None) != (scale == "none"):
            state = "missing" if given.scale is None else "given"
            raise TilesmithError(f"{name}.scale is {state}, but scale is {scale!r}")
        if given.scale is not None:
            rows = sides * (_scales.blocks(packed.n) if scale == "block" else packed.n)
            shape = {"tensor": (), "row": (rows,), "block": (rows, _scales.blocks(packed.k))}[scale]
            float32 = _tensors.type_like(packed.data, "f32")
            self.keep(f"{name}.scale", given.scale, float32, (count, *shape))
            described.scale = _scales.describe(name, given.scale, scale, rows, packed.k, count)
        if given.bias is not None:
            bias = self.matrix(f"{name}.bias", given.bias, self.x_dtype, count, sides * packed.n)
            described.bias, described.bias_stride = bias.data, bias.ld
        return described

    def set_gate_up(self, x: Tensor, w1: Experts, options: MoeOptions) -> None:
        args, packed = self.args, w1.packed
        if options.gated is not None and _values.flag("gated", options.gated) != packed.gated:
            raise TilesmithError(
                f"gated is {options.gated}, but w1 was packed with gated={packed.gated}"
            )
        args.hidden, args.inter, args.gated = packed.k, packed.n, packed.gated
        args.x = self.input("x", x, args.tokens, packed, options)
        args.w1 = self.experts("w1", w1, options.scale)

    def set_down(self, w2: Experts, options: MoeOptions) -> Tensor:
        args, out = self.args, options.out
        if w2.packed.gated:
            raise TilesmithError("w2 was packed with gated=True")
        args.w2 = self.experts("w2", w2, options.scale)
        shape = (args.tokens, args.hidden)
        if out is None:
            out = self.tensors[0].new_empty(shape, dtype=options.out_dtype or self.x_dtype)
        _tensors.check_restated("out_dtype", options.out_dtype, "out", out)
        args.out = _tensors.type_code("out", out)
        args.output = self.matrix("out", out, out.dtype, *shape)
        return out


def _check_pair(first: PackedWeights, second: PackedWeights) -> None:
    for field in ("dtype", "weights", "group", "order", "order_version"):
        if getattr(first, field) != getattr(second, field):
            raise TilesmithError(f"w1 and w2 were packed with a different {field}")
    if (second.n, second.k) != (first.k, first.n):
        raise TilesmithError(f"w2 is {second.n} x {second.k}, but w1 needs {first.k} x {first.n}")


def layer(
    context: Context,
    x: Tensor,
    matrices: tuple[Experts, Experts],
    routing: tuple[Tensor, Tensor, Tensor | None],
    options: MoeOptions,
) -> MoeCall[Tensor]:
    call, (w1, w2) = _Arguments(context, _abi.MOE_LAYER), matrices
    call.set_routing(*routing)
    call.set_format("w2", w2, options)
    call.set_format("w1", w1, options)
    _check_pair(w1.packed, w2.packed)
    call.set_gate_up(x, w1, options)
    return MoeCall(call, call.set_down(w2, options), Contents.of(options.out))


def sort(
    context: Context,
    routing: tuple[Tensor, Tensor, Tensor | None],
    experts: int,
    block_size: int,
    token_count: bool,
) -> MoeCall[SortedTokens]:
    call = _Arguments(context, _abi.MOE_SORT)
    call.set_routing(*routing)
    call.args.experts = _values.whole("experts", experts)
    ids, weights, _ = routing
    lengths = call.sorted_lengths(block_size)
    lengths["num_valid"] += _values.flag("token_count", token_count)
    # Sorting writes only as many rows as the routing needs.
    arrays = {
        name: ids.new_zeros(length, dtype=(weights if name == "weights" else ids).dtype)
        for name, length in lengths.items()
    }
    out = SortedTokens(tokens=ids.shape[0], topk=ids.shape[1], block_size=block_size, **arrays)
    call.set_sorted(out)
    if token_count:
        call.args.token_count = call.args.sorted.num_valid + out.num_valid.element_size()
    return MoeCall(call, out, Contents.ZEROS)


def _begin_product(
    context: Context, part: int, experts: Experts, given: SortedTokens, options: MoeOptions
) -> _Arguments:
    call = _Arguments(context, part)
    call.args.tokens = _values.whole("tokens", given.tokens)
    call.args.topk = _values.whole("topk", given.topk)
    call.set_format("w2" if part == _abi.MOE_DOWN else "w1", experts, options)
    call.set_sorted(given)
    return call


def gate_up(
    context: Context, x: Tensor, w1: Experts, given: SortedTokens, options: MoeOptions
) -> MoeCall[Tensor]:
    call = _begin_product(context, _abi.MOE_GATE_UP, w1, given, options)
    call.set_gate_up(x, w1, options)
    shape, out = (given.tokens * given.topk, w1.packed.n), options.out
    if out is None:  # unrouted rows are not written
        out = x.new_zeros(shape, dtype=call.x_dtype)
    if options.out_dtype is not None:  # the layer's, which only narrows the choice of instances
        call.args.out = _abi.TYPES[_tensors.type_name("out_dtype", options.out_dtype)]
    call.args.intermediate = call.matrix("out", out, call.x_dtype, *shape)
    return MoeCall(call, out, Contents.ZEROS if options.out is None else Contents.SET)


def down(
    context: Context, intermediate: Tensor, w2: Experts, given: SortedTokens, options: MoeOptions
) -> MoeCall[Tensor]:
    call = _begin_product(context, _abi.MOE_DOWN, w2, given, options)
    args, rows = call.args, given.tokens * given.topk
    args.hidden, args.inter = w2.packed.n, w2.packed.k
    args.gated = options.gated is None or _values.flag("gated", options.gated)
    args.intermediate = call.input("intermediate", intermediate, rows, w2.packed, options)
    return MoeCall(call, call.set_down(w2, options), Contents.of(options.out))
