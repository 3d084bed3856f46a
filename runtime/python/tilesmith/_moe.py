"""From tensors and packed experts to a ts_moe call: the layer, or one of its parts."""

import ctypes
from dataclasses import dataclass, replace
from typing import Any

from . import _tensors, _weights
from ._call import Call, Contents, Result
from ._runtime import _abi, _values
from ._runtime._abi import TilesmithError, c_text
from ._runtime._context import Context
from ._tensors import Tensor, _scales
from ._weights import PackedWeights


@dataclass(frozen=True)
class Experts:
    """One matrix of every local expert."""

    packed: PackedWeights  # with the experts as its batch. load_weights gives it scale and bias
    # 8-bit types: float32 [experts], [experts, rows] or [experts, row blocks, K blocks], or e8m0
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
    invariant: bool = False  # a token gets the same bits in any batch
    instance: str | None = None
    # Of 8-bit weights: "tensor", "row" or "block". By default the packed weights' own, or "none".
    scale: str | None = None
    dtype: Any = None  # to multiply in, if not what the weights were packed for: "mxfp4", say
    # If the input is 8-bit or MX: one value, [rows], [rows, K blocks], or e8m0 [rows, K / 32].
    input_scale: Tensor | None = None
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
        self.scale = "none"
        self.scales: dict[str, Tensor | None] = {}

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

    def set_format(self, packed: PackedWeights, options: MoeOptions) -> None:
        """What both matrices share, and the options."""
        args = self.args
        args.experts = packed.data.shape[0]
        _weights.copy_format(packed, args)
        args.act, args.instance = c_text(options.act), c_text(options.instance)
        args.limit = _values.positive("limit", options.limit)
        if not args.limit and options.act == "swiglu_clamp":
            args.limit = 7  # the library of an older set has no default
        args.split_k = _values.whole("split_k", options.split_k)
        args.invariant = _values.flag("invariant", options.invariant)
        self.scale = packed.scale if options.scale is None else options.scale
        args.scale = _abi.choice("scale", self.scale, _abi.SCALES)
        args.form = _abi.choice("form", options.form, _abi.FORMS)
        args.reduce = _abi.choice("reduce", options.reduce, _abi.REDUCTIONS)
        args.weight_on = _abi.choice("weight_on", options.weight_on, _abi.WEIGHT_SIDES)

    def scales_of(
        self, name: str, tensor: Tensor, kind: str, rows: int, k: int, batch: int
    ) -> _abi.Scales:
        self.keep(name, tensor, tensor.dtype, tuple(tensor.shape))
        described = _scales.describe(name, tensor, kind, rows, k, batch)
        self.scales[name] = tensor
        _scales.set_type(self.args, self.scale, self.scales)
        return described

    def input(
        self, name: str, tensor: Tensor, rows: int, packed: PackedWeights, options: MoeOptions
    ) -> _abi.Operand:
        scales, dtype = options.input_scale, tensor.dtype
        self.x_dtype = dtype
        if scales is None:
            _tensors.check_restated("x_dtype", options.x_dtype, name, tensor)
        else:
            self.x_dtype = options.x_dtype or _tensors.type_like(tensor, "bf16")
            kind = "block" if self.scale == "block" else "row"
            kind = "mx" if packed.dtype in _tensors.MX_TYPES else kind
            self.args.input_scale = self.scales_of("input_scale", scales, kind, rows, packed.k, 1)
        self.args.x_type = _abi.TYPES[_tensors.type_name(name, self.x_dtype)]
        return self.matrix(name, tensor, dtype, rows, _weights.input_columns(packed, tensor))

    def expert_scales(self, name: str, given: Experts) -> _abi.Scales:
        packed, count = given.packed, self.args.experts
        scale, tensor = _weights.scaling(packed, self.scale, name, given.scale)
        if (tensor is None) != (scale == "none"):
            state = "missing" if tensor is None else "given"
            raise TilesmithError(f"{name} is {state}, but scale is {scale!r}")
        if _weights.has_scales_apart(packed):
            self.tensors.append(packed.scales)
            return _weights.scales_apart(self.context, packed)
        if tensor is None:
            return _abi.Scales()
        shape = (count, *_weights.scale_shape(packed, scale))
        if scale == "row" and tuple(tensor.shape) in ((count,), (count, 1)):
            scale = "tensor"  # whose row stride is 0
        elif tuple(tensor.shape) != shape:
            raise TilesmithError(f"{name} has shape {tuple(tensor.shape)}, not {shape}")
        return self.scales_of(name, tensor, scale, (*shape, 1)[1], packed.k, count)

    def experts(self, name: str, given: Experts) -> _abi.ExpertWeights:
        packed, count, bias = given.packed, self.args.experts, given.bias
        _weights.check_data(self.context, packed)
        data = self.matrix(name, packed.data, packed.data.dtype, count, packed.data.shape[-1])
        stride, rest = divmod(data.ld, _weights.element_size(packed))
        if rest and count > 1:
            raise TilesmithError(f"the experts of {name} are not a whole number of elements apart")
        scales = self.expert_scales(f"{name}.scale", given)
        described, rows = (
            _abi.ExpertWeights(data.data, stride, scales),
            (1 + packed.gated) * packed.n,
        )
        if packed.bias is not None:
            if bias is not None:
                raise TilesmithError(f"{name}.bias is given, but the weights have their own")
            bias = packed.bias.to(dtype=self.x_dtype)
        if bias is not None:
            operand = self.matrix(f"{name}.bias", bias, self.x_dtype, count, rows)
            described.bias, described.bias_stride = operand.data, operand.ld
        if packed.input_scale is not None and packed.dtype not in _tensors.HALVES:
            message = "moe finds a scale for each row of activations, and takes no static one"
            _weights.warn_of_activations(self.context, message)
        return described

    def set_gate_up(self, x: Tensor, w1: Experts, options: MoeOptions) -> None:
        args, packed = self.args, w1.packed
        if options.gated is not None and _values.flag("gated", options.gated) != packed.gated:
            raise TilesmithError(
                f"gated is {options.gated}, but w1 was packed with gated={packed.gated}"
            )
        args.hidden, args.inter, args.gated = packed.k, packed.n, packed.gated
        args.x = self.input("x", x, args.tokens, packed, options)
        args.w1 = self.experts("w1", w1)

    def set_down(self, w2: Experts, options: MoeOptions) -> Tensor:
        args, out = self.args, options.out
        if w2.packed.gated:
            raise TilesmithError("w2 was packed with gated=True")
        args.w2 = self.experts("w2", w2)
        shape = (args.tokens, args.hidden)
        if out is None:
            out = self.tensors[0].new_empty(shape, dtype=options.out_dtype or self.x_dtype)
        _tensors.check_restated("out_dtype", options.out_dtype, "out", out)
        args.out = _tensors.type_code("out", out)
        args.output = self.matrix("out", out, out.dtype, *shape)
        return out


def _check_experts(name: str, experts: Experts) -> None:
    if not isinstance(experts, Experts) or not isinstance(experts.packed, PackedWeights):
        raise TilesmithError(f"{name} must be Experts(pack_weights(...))")
    if experts.packed.data.dim() != 2:
        raise TilesmithError(f"{name} has one matrix; pack [experts, rows, K] weights")


def _for_input(
    experts: Experts, packed: PackedWeights, name: str, x: Tensor, options: MoeOptions
) -> Experts:
    """The experts with `packed`, as a product with `x` sees that."""
    if (x.element_size() == 1) != (options.input_scale is not None):
        raise TilesmithError(f"{name} is {x.dtype}: 8 bits and MX, and only they, need input_scale")
    packed = _weights.for_input(packed, name, x, options.dtype)
    return experts if packed is experts.packed else replace(experts, packed=packed)


def _aligned(packed: PackedWeights, other: PackedWeights) -> PackedWeights:
    """Takes the other matrix's group and order, where its own bytes are the same with them."""
    if packed.group != other.group and min(packed.group, other.group) >= packed.k:
        packed = replace(packed, group=other.group)
    if {packed.order, other.order} == set(_weights.MX_ORDERS) and not packed.gated:
        packed = replace(packed, order=other.order)
    return packed


def _check_pair(first: PackedWeights, second: PackedWeights) -> None:
    for field in ("dtype", "weights", "group", "order", "order_version", "zeros", "act_order"):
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
    _check_experts("w2", w2)
    _check_experts("w1", w1)
    second = _aligned(w2.packed, w1.packed)
    first = _aligned(w1.packed, second)
    _check_pair(first, second)
    w1, w2 = _for_input(w1, first, "x", x, options), _for_input(w2, second, "x", x, options)
    call.set_format(w1.packed, options)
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
    context: Context,
    part: int,
    x: Tensor,
    experts: Experts,
    given: SortedTokens,
    options: MoeOptions,
) -> tuple[_Arguments, Experts]:
    call, is_down = _Arguments(context, part), part == _abi.MOE_DOWN
    call.args.tokens = _values.whole("tokens", given.tokens)
    call.args.topk = _values.whole("topk", given.topk)
    _check_experts("w2" if is_down else "w1", experts)
    experts = _for_input(experts, experts.packed, "intermediate" if is_down else "x", x, options)
    call.set_format(experts.packed, options)
    call.set_sorted(given)
    return call, experts


def gate_up(
    context: Context, x: Tensor, w1: Experts, given: SortedTokens, options: MoeOptions
) -> MoeCall[Tensor]:
    call, w1 = _begin_product(context, _abi.MOE_GATE_UP, x, w1, given, options)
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
    call, w2 = _begin_product(context, _abi.MOE_DOWN, intermediate, w2, given, options)
    args, rows = call.args, given.tokens * given.topk
    args.hidden, args.inter = w2.packed.n, w2.packed.k
    args.gated = options.gated is None or _values.flag("gated", options.gated)
    args.intermediate = call.input("intermediate", intermediate, rows, w2.packed, options)
    return MoeCall(call, call.set_down(w2, options), Contents.of(options.out))
