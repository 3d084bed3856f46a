"""From tensors and packed weights to a ts_flatmm call."""

import ctypes
from dataclasses import dataclass

from . import _abi, _tensors, _values, _weights
from ._abi import TilesmithError, c_text
from ._context import Context
from ._gemm import ProductCall, ProductOptions, set_scales
from ._tensors import Tensor
from ._weights import PackedWeights


@dataclass(frozen=True, kw_only=True)
class FlatmmOptions(ProductOptions):
    """The keyword arguments of KernelSet.flatmm. Block scales of B are [N blocks, K blocks]."""

    gated: str | None = None  # the activation, for weights that were packed with gated=True
    limit: float | None = None  # for an activation that has one; by default its own


def _check_match(a: Tensor, b: PackedWeights, gated: str | None) -> None:
    if a.dim() not in (2, 3):
        raise TilesmithError(f"a has {a.dim()} dimensions, not 2 or 3")
    if _tensors.type_name("a", a.dtype) != b.dtype:
        raise TilesmithError(f"a is {a.dtype}, but the weights were packed for {b.dtype}")
    if a.shape[-1] != b.k:
        raise TilesmithError(f"a has {a.shape[-1]} columns, but the weights have {b.k}")
    if (gated not in (None, "", "none")) != b.gated:
        raise TilesmithError(
            f"gated is {gated!r}, but the weights were packed with gated={b.gated}"
        )


class FlatmmCall(ProductCall):
    def __init__(
        self, context: Context, a: Tensor, b: PackedWeights, options: FlatmmOptions
    ) -> None:
        if not isinstance(b, PackedWeights):
            raise TilesmithError("flatmm takes the PackedWeights that pack_weights returns")
        _weights.check_data(context, b)
        _check_match(a, b, options.gated)
        m, batch_shape = a.shape[-2], tuple(a.shape[:-2] or b.data.shape[:-1])
        batch, packing = (*batch_shape, 1)[0], _weights.describe(b)
        args = _abi.FlatmmArgs(size=ctypes.sizeof(_abi.FlatmmArgs), m=m, n=b.n, k=b.k, batch=batch)
        args.limit = _values.positive("limit", options.limit)
        args.weights, args.group, args.order = packing.weights, packing.group, packing.order
        args.gated = c_text(options.gated)
        args.a = _tensors.operand("a", a, (m, b.k), batch)
        args.b = _tensors.operand("b", b.data, (b.data.shape[-1],), batch)
        args.b.batch_stride, rest = divmod(args.b.batch_stride, a.element_size())
        if rest:
            raise TilesmithError("the batches of b are not a whole number of elements apart")
        set_scales(context, args, options, sides=1 + b.gated, k_first=False)
        super().__init__(context, "ts_flatmm", args, a, b.data, batch_shape, options)
