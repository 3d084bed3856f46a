"""From tensors to a ts_gemm call, and what that shares with flatmm."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _tensors
from ._call import Call, Contents
from ._runtime import _abi, _values
from ._runtime._abi import TilesmithError, c_text
from ._runtime._context import Context
from ._tensors import Tensor, _scales

ProductArgs: TypeAlias = _abi.GemmArgs | _abi.FlatmmArgs


@dataclass(frozen=True, kw_only=True)
class ProductOptions:
    out: Tensor | None = None
    out_dtype: Any = None  # of `out`: by default that of `a`, or bfloat16 if that is narrower
    epilogue: str | None = None
    d: Sequence[Tensor] = ()  # in the order of the steps that take one
    alpha: float = 1.0  # multiplies the product, unless the epilogue names it
    beta: float = 1.0  # likewise the D of each `add`
    a_op: str | None = None
    split_k: int = 0  # 0 lets selection choose
    reduce: str = "ordered"
    invariant: bool = False  # a row gets the same bits in any batch
    instance: str | None = None
    # Of 8-bit inputs: "tensor", "row" or "block". By default the packed weights' own, or "none".
    scale: str | None = None
    # float32: one value, [M] or [M, K blocks]. Block scales may be e8m0, and an MX type's are.
    # The call quantises a 16-bit `a` to the type of B, and needs only a "tensor" scale for that.
    a_scale: Tensor | None = None
    b_scale: Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class GemmOptions(ProductOptions):
    """The keyword arguments of KernelSet.gemm. Block scales of B are [K blocks, N blocks]."""

    b_op: str | None = None


def _set_options(args: ProductArgs, options: ProductOptions) -> None:
    args.reduce = _abi.choice("reduce", options.reduce, _abi.REDUCTIONS)
    args.alpha, args.beta = _values.real("alpha", options.alpha), _values.real("beta", options.beta)
    args.split_k = _values.whole("split_k", options.split_k)
    args.invariant = _values.flag("invariant", options.invariant)
    for name in ("epilogue", "a_op", "instance"):
        setattr(args, name, c_text(getattr(options, name)))


def set_types(args: ProductArgs, a: Tensor, dtype: str) -> None:
    args.dtype = _abi.TYPES[dtype]
    if a.element_size() == 2 and dtype not in _tensors.HALVES:
        args.x_type = _tensors.type_code("a", a)


def set_scales(
    context: Context,
    args: ProductArgs,
    a: Tensor,
    options: ProductOptions,
    sides: int,
    k_first: bool,
) -> None:
    """After `set_types`."""
    scale = "none" if options.scale is None else options.scale
    args.scale, dtype = _abi.choice("scale", scale, _abi.SCALES), _abi.type_named(args.dtype)
    of_a = "mx" if dtype in _tensors.MX_TYPES else scale
    a_needs = scale == "tensor" if args.x_type else a.element_size() == 1 and of_a != "none"
    b_rows = _scales.rows_of_b(scale, args.n, sides)
    for name, kind, needed, rows, turned in (
        ("a_scale", of_a, a_needs, args.m, False),
        ("b_scale", scale, scale != "none", b_rows, k_first),
    ):
        tensor = getattr(options, name)
        if needed if tensor is None else kind == "none":
            state = "missing" if tensor is None else "given"
            cause = f"a is {dtype}" if kind == "mx" else f"scale is {scale!r}"
            raise TilesmithError(f"{name} is {state}, but {cause}")
        if tensor is not None:
            _tensors.check_device(name, tensor, context.device_index)
            described = _scales.describe(name, tensor, kind, rows, args.k, args.batch, turned)
            setattr(args, name, described)
    _scales.set_type(args, scale, {"a_scale": options.a_scale, "b_scale": options.b_scale})


def out_dtype(a: Tensor, options: ProductOptions) -> Any:
    if options.out is not None:
        return options.out.dtype
    if options.out_dtype is not None:
        return options.out_dtype
    return _tensors.type_like(a, "bf16") if a.element_size() == 1 else a.dtype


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
            wanted = _abi.type_named(types[i])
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
        also_read: Tensor | None = None,
    ) -> None:
        """`args` arrives with its sizes, input types, A, B and scales."""
        out = options.out
        if out is None:
            out = a.new_empty((*batch_shape, args.m, args.n), dtype=out_dtype(a, options))
        for name, tensor in (("a", a), ("b", b), ("out", out)):
            _tensors.check_device(name, tensor, context.device_index)
        _tensors.check_restated("out_dtype", options.out_dtype, "out", out)
        args.out = _tensors.type_code("out", out)
        args.e = _tensors.operand("out", out, (args.m, args.n), args.batch)
        _set_options(args, options)
        _set_ds(context, function, args, options.d)
        tensors = a, b, *options.d, also_read, options
        self._prepare(context, function, args, tensors, out, Contents.of(options.out))


class GemmCall(ProductCall):
    def __init__(self, context: Context, a: Tensor, b: Tensor, options: GemmOptions) -> None:
        for name, matrix in (("a", a), ("b", b)):
            if matrix.dim() not in (2, 3):
                raise TilesmithError(f"{name} has {matrix.dim()} dimensions, not 2 or 3")
        (m, k), n = a.shape[-2:], b.shape[-1]
        batch_shape = tuple(a.shape[:-2] or b.shape[:-2])
        batch = (*batch_shape, 1)[0]
        quantises = _tensors.has_type(a, *_tensors.HALVES) and b.element_size() == 1
        if a.dtype != b.dtype and not quantises:
            raise TilesmithError(f"a is {a.dtype}, but b is {b.dtype}")
        if b.shape[-2] != k:
            raise TilesmithError(f"a has {k} columns, but b has {b.shape[-2]} rows")
        args = _abi.GemmArgs(size=ctypes.sizeof(_abi.GemmArgs), m=m, n=n, k=k, batch=batch)
        a_letter = "n" if _tensors.rows_are_contiguous(a) else "t"
        b_letter = "t" if _tensors.rows_are_contiguous(b.mT) else "n"
        args.layout, args.b_op = _abi.LAYOUTS[a_letter + b_letter], c_text(options.b_op)
        args.a = _tensors.operand("a", *((a, (m, k)) if a_letter == "n" else (a.mT, (k, m))), batch)
        args.b = _tensors.operand("b", *((b, (k, n)) if b_letter == "n" else (b.mT, (n, k))), batch)
        set_types(args, a, _tensors.type_name("b" if quantises else "a", b.dtype))
        set_scales(context, args, a, options, sides=1, k_first=True)
        super().__init__(context, "ts_gemm", args, a, b, batch_shape, options)
