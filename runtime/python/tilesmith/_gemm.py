"""From tensors to a ts_gemm call, and what that shares with flatmm."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _abi, _scales, _tensors, _values
from ._abi import TilesmithError, c_text
from ._call import Call, Contents
from ._context import Context
from ._tensors import Tensor

ProductArgs: TypeAlias = _abi.GemmArgs | _abi.FlatmmArgs


@dataclass(frozen=True, kw_only=True)
class ProductOptions:
    out: Tensor | None = None
    out_dtype: Any = None  # of `out`: by default that of `a`, or bfloat16 after 8 bits
    epilogue: str | None = None
    d: Sequence[Tensor] = ()  # in the order of the steps that take one
    alpha: float = 1.0  # multiplies the product, unless the epilogue names it
    beta: float = 1.0  # likewise the D of each `add`
    a_op: str | None = None
    split_k: int = 0  # 0 lets selection choose
    reduce: str = "ordered"
    instance: str | None = None
    scale: str = "none"  # of 8-bit inputs: "tensor", "row" or "block"
    a_scale: Tensor | None = None  # float32: one value, [M], or [M, K blocks]
    b_scale: Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class GemmOptions(ProductOptions):
    """The keyword arguments of KernelSet.gemm. Block scales of B are [K blocks, N blocks]."""

    b_op: str | None = None


def _set_options(args: ProductArgs, options: ProductOptions) -> None:
    args.reduce = _abi.choice("reduce", options.reduce, _abi.REDUCTIONS)
    args.alpha, args.beta = _values.real("alpha", options.alpha), _values.real("beta", options.beta)
    args.split_k = _values.whole("split_k", options.split_k)
    for name in ("epilogue", "a_op", "instance"):
        setattr(args, name, c_text(getattr(options, name)))


def set_scales(
    context: Context, args: ProductArgs, options: ProductOptions, sides: int, k_first: bool
) -> None:
    scale = options.scale
    args.scale = _abi.choice("scale", scale, _abi.SCALES)
    b_rows = sides * (_scales.blocks(args.n) if scale == "block" else args.n)
    for name, rows, turned in (("a_scale", args.m, False), ("b_scale", b_rows, k_first)):
        tensor = getattr(options, name)
        if (tensor is None) != (scale == "none"):
            state = "missing" if tensor is None else "given"
            raise TilesmithError(f"{name} is {state}, but scale is {scale!r}")
        if tensor is not None:
            _tensors.check_device(name, tensor, context.device_index)
            described = _scales.describe(name, tensor, scale, rows, args.k, args.batch, turned)
            setattr(args, name, described)


def _set_ds(context: Context, function: str, args: ProductArgs, ds: Sequence[Tensor]) -> None:
    count = ctypes.c_int()
    types, shapes = (ctypes.c_int * _abi.MAX_D)(), (ctypes.c_int * _abi.MAX_D)()
    getattr(context.library, f"{function}_d_inputs")(context.handle, args, count, types, shapes)
    if len(ds) != count.value:
        raise TilesmithError(f"the epilogue takes {count.value} D tensors, but d has {len(ds)}")
    sizes = {_abi.D_FULL: (args.m, args.n), _abi.D_ROW: (args.m,), _abi.D_COLUMN: (args.n,)}
    for i, d in enumerate(ds):
        _tensors.check_device(f"d[{i}]", d, context.device_index)
        if _tensors.type_code(f"d[{i}]", d) != types[i]:
            wanted = next(name for name, code in _abi.TYPES.items() if code == types[i])
            raise TilesmithError(f"d[{i}] is {d.dtype}, but the epilogue takes {wanted}")
        args.d[i] = _tensors.operand(f"d[{i}]", d, sizes[shapes[i]], args.batch)


class ProductCall(Call[Tensor]):
    def __init__(
        self,
        context: Context,
        function: str,
        args: ProductArgs,
        a: Tensor,
        b: Tensor,
        batch_shape: tuple[int, ...],
        options: ProductOptions,
    ) -> None:
        """`args` arrives with its sizes, A, B and scales."""
        out = options.out
        if out is None:
            dtype = options.out_dtype
            if dtype is None:
                dtype = _tensors.type_like(a, "bf16") if a.element_size() == 1 else a.dtype
            out = a.new_empty((*batch_shape, args.m, args.n), dtype=dtype)
        for name, tensor in (("a", a), ("b", b), ("out", out)):
            _tensors.check_device(name, tensor, context.device_index)
        _tensors.check_restated("out_dtype", options.out_dtype, "out", out)
        args.dtype, args.out = _tensors.type_code("a", a), _tensors.type_code("out", out)
        args.e = _tensors.operand("out", out, (args.m, args.n), args.batch)
        _set_options(args, options)
        _set_ds(context, function, args, options.d)
        self._prepare(
            context, function, args, (a, b, *options.d, options), out, Contents.of(options.out)
        )


class GemmCall(ProductCall):
    def __init__(self, context: Context, a: Tensor, b: Tensor, options: GemmOptions) -> None:
        for name, matrix in (("a", a), ("b", b)):
            if matrix.dim() not in (2, 3):
                raise TilesmithError(f"{name} has {matrix.dim()} dimensions, not 2 or 3")
        (m, k), n = a.shape[-2:], b.shape[-1]
        batch_shape = tuple(a.shape[:-2] or b.shape[:-2])
        batch = (*batch_shape, 1)[0]
        if a.dtype != b.dtype:
            raise TilesmithError(f"a is {a.dtype}, but b is {b.dtype}")
        if b.shape[-2] != k:
            raise TilesmithError(f"a has {k} columns, but b has {b.shape[-2]} rows")
        args = _abi.GemmArgs(size=ctypes.sizeof(_abi.GemmArgs), m=m, n=n, k=k, batch=batch)
        a_letter = "n" if _tensors.rows_are_contiguous(a) else "t"
        b_letter = "t" if _tensors.rows_are_contiguous(b.mT) else "n"
        args.layout, args.b_op = _abi.LAYOUTS[a_letter + b_letter], c_text(options.b_op)
        args.a = _tensors.operand("a", *((a, (m, k)) if a_letter == "n" else (a.mT, (k, m))), batch)
        args.b = _tensors.operand("b", *((b, (k, n)) if b_letter == "n" else (b.mT, (n, k))), batch)
        set_scales(context, args, options, sides=1, k_first=True)
        super().__init__(context, "ts_gemm", args, a, b, batch_shape, options)
