"""From tensors and packed weights to a ts_flatmm call."""

import ctypes
from dataclasses import dataclass, replace
from typing import Any

from . import _tensors, _weights
from ._gemm import ProductCall, ProductOptions, out_dtype, set_scales, set_types
from ._runtime import _abi, _values
from ._runtime._abi import TilesmithError, c_text
from ._runtime._context import Context
from ._tensors import Tensor
from ._weights import PackedWeights


@dataclass(frozen=True, kw_only=True)
class FlatmmOptions(ProductOptions):
    """The keyword arguments of KernelSet.flatmm. Block scales of B are [N blocks, K blocks]."""

    gated: str | None = None  # the activation, for weights that were packed with gated=True
    limit: float | None = None  # for an activation that has one; by default its own
    dtype: Any = None  # to multiply in, if not what the weights were packed for: "mxfp4", say


def _check_match(a: Tensor, b: PackedWeights, gated: str | None) -> None:
    if a.dim() not in (2, 3):
        raise TilesmithError(f"a has {a.dim()} dimensions, not 2 or 3")
    if a.shape[-1] != (columns := _weights.input_columns(b, a)):
        pairs = "" if columns == b.k else f", which are {columns} bytes of mxfp4"
        raise TilesmithError(f"a has {a.shape[-1]} columns, but the weights have {b.k}{pairs}")
    if (gated not in (None, "", "none")) != b.gated:
        raise TilesmithError(
            f"gated is {gated!r}, but the weights were packed with gated={b.gated}"
        )


def _with_own_scales(a: Tensor, b: PackedWeights, options: FlatmmOptions) -> FlatmmOptions:
    scale, b_scale = _weights.scaling(b, options.scale, "b_scale", options.b_scale)
    quantises = a.element_size() == 2 and b.dtype not in _tensors.HALVES
    a_scale = b.input_scale if quantises and options.a_scale is None else options.a_scale
    return replace(options, scale=scale, a_scale=a_scale, b_scale=b_scale)


def _with_own_bias(a: Tensor, b: PackedWeights, options: FlatmmOptions) -> FlatmmOptions:
    if b.gated:
        raise TilesmithError("these weights have a bias before their gate, which only moe adds")
    rest = "" if options.epilogue in (None, "", "none") else f"+{options.epilogue}"
    bias: Tensor = b.bias
    d = bias.to(dtype=out_dtype(a, options)), *options.d
    return replace(options, epilogue="bias" + rest, d=d)


class FlatmmCall(ProductCall):
    def __init__(
        self, context: Context, a: Tensor, b: PackedWeights, options: FlatmmOptions
    ) -> None:
        if not isinstance(b, PackedWeights):
            raise TilesmithError("flatmm takes the PackedWeights that pack_weights returns")
        _weights.check_data(context, b)
        b = _weights.for_input(b, "a", a, options.dtype)
        _check_match(a, b, options.gated)
        if b.scale != "none" or b.input_scale is not None:
            options = _with_own_scales(a, b, options)
        if b.bias is not None:
            options = _with_own_bias(a, b, options)
        m, batch_shape = a.shape[-2], tuple(a.shape[:-2] or b.data.shape[:-1])
        batch = (*batch_shape, 1)[0]
        args = _abi.FlatmmArgs(size=ctypes.sizeof(_abi.FlatmmArgs), m=m, n=b.n, k=b.k, batch=batch)
        args.limit = _values.positive("limit", options.limit)
        args.gated = c_text(options.gated)
        _weights.copy_format(b, args)
        set_types(args, a, b.dtype)
        args.a = _tensors.operand("a", a, (m, a.shape[-1]), batch)
        args.b = _tensors.operand("b", b.data, (b.data.shape[-1],), batch)
        args.b.batch_stride, rest = divmod(args.b.batch_stride, _weights.element_size(b))
        if rest:
            raise TilesmithError("the batches of b are not a whole number of elements apart")
        set_scales(context, args, a, options, sides=1 + b.gated, k_first=False)
        if _weights.has_scales_apart(b):
            args.b_scale = _weights.scales_apart(context, b)
        super().__init__(context, "ts_flatmm", args, a, b.data, batch_shape, options, b.scales)
