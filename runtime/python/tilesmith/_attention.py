"""From tensors to a ts_attention call."""

from dataclasses import dataclass
from typing import Any

from . import _tensors
from ._call import Call, Contents
from ._runtime import _abi, _values
from ._runtime._abi import BIASES, AttentionArgs, HeadValues, Rows, TilesmithError, c_text
from ._runtime._context import Context
from ._runtime._descriptions import BUILT_IN
from ._runtime._scalars import set_scalar
from ._tensors import Tensor


@dataclass(frozen=True, kw_only=True)
class AttentionOptions:
    """The keyword arguments of KernelSet.attention. Only the device reads the tensors."""

    out: Tensor | None = None  # shaped like q, with v's last size
    out_dtype: Any = None  # of `out`: that of q, or float32
    lse: Tensor | None = None  # float32, written too: shaped like q without its last axis
    q_starts: Tensor | None = None  # int32 [batch + 1]: q is [tokens, heads, dim]
    kv_starts: Tensor | None = None  # likewise for k and v
    kv_lens: Tensor | None = None  # int32 [batch]
    page_table: Tensor | None = None  # int32 [batch, entries]: k is [pages, page, kv_heads, dim]
    page_starts: Tensor | None = None  # int32 [batch + 1]: page_table is one list of pages
    last_page_lens: Tensor | None = None  # int32 [batch], with those and in place of kv_lens
    holes: bool = False  # negative entries of page_table are skipped
    v_dim: int | None = None  # with v=None: so many elements of k's rows are the values
    # The most that a sequence may have; by default what the tensors allow. Close ones run faster.
    max_q_len: int | None = None
    max_kv_len: int | None = None
    mask: str = "none"  # or "causal" (aligned bottom-right), or "causal_top"
    window: int = 0  # keys visible up to and including the query's own; 0 means all
    window_right: int | None = None  # keys visible after it; by default as the mask says
    chunk: int = 0  # a query sees only its own run of so many positions; 0 means all
    softmax_scale: float | None = None  # by default 1 / sqrt(dim)
    softcap: float = 0.0
    bias: Tensor | None = None  # in q's type: [batch, heads, q_len, kv_len], or broadcast to it
    # Each float32, and [batch, heads] or broadcast to it. The scales go by KV head.
    slopes: Tensor | None = None  # of ALiBi
    sinks: Tensor | None = None
    k_scale: Tensor | None = None
    v_scale: Tensor | None = None
    split_kv: int = 0  # 0 lets selection choose
    invariant: bool = False  # a query gets the same bits in any batch, and in any chunk of a prompt
    instance: str | None = None


# Those that the description marks as an `option` need no code here.
SCALAR_OPTIONS = {it["name"]: it for it in BUILT_IN["attention"]["members"] if it.get("option")}
_TABLES = ("q_starts", "kv_starts", "kv_lens", "page_table", "page_starts", "last_page_lens")
_TENSOR_OPTIONS = ("out", "lse", "bias", *_TABLES)
_CHUNKED = 1  # as ts_kv_layout numbers it
_HEAD_VALUES = ("slopes", "sinks", "k_scale", "v_scale")


def _require_type(name: str, tensor: Tensor, dtype: Any) -> None:
    if tensor.dtype != dtype:
        raise TilesmithError(f"{name} is {tensor.dtype}, not {dtype}")


def _require_shape(name: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    if tuple(tensor.shape) != shape:
        raise TilesmithError(f"{name} has shape {tuple(tensor.shape)}, not {shape}")


def _require_rows(name: str, tensor: Tensor) -> None:
    if not _tensors.rows_are_contiguous(tensor):
        raise TilesmithError(f"{name} has strides {tensor.stride()}; its last must be 1")


def _broadcast_strides(name: str, tensor: Tensor, shape: tuple[int, ...]) -> list[int]:
    missing = len(shape) - tensor.dim()
    sizes, strides = (*[1] * missing, *tensor.shape), (*[0] * missing, *tensor.stride())
    if missing < 0 or any(size not in (1, full) for size, full in zip(sizes, shape, strict=True)):
        raise TilesmithError(
            f"{name} has shape {tuple(tensor.shape)}, which does not broadcast to {shape}"
        )
    return [0 if size == 1 else stride for size, stride in zip(sizes, strides, strict=True)]


def _rows(tensor: Tensor, packed: bool) -> Rows:
    batch, token, head, *_ = (0, *tensor.stride()) if packed else tensor.stride()
    return Rows(tensor.data_ptr(), batch, head, token)


def _table(name: str, tensor: Tensor, shape: tuple[int, ...]) -> int:
    _require_type(name, tensor, _tensors.type_like(tensor, "i32"))
    _require_shape(name, tensor, shape)
    _require_rows(name, tensor)
    return int(tensor.data_ptr())


def _check_axes(name: str, tensor: Tensor, starts: str, packed: bool) -> None:
    if tensor.dim() != (3 if packed else 4):
        raise TilesmithError(
            f"{name} has {tensor.dim()} dimensions; it takes [batch, tokens, heads, dim], "
            f"or with {starts} [tokens, heads, dim]"
        )
    _require_rows(name, tensor)


def _most(name: str, given: int | None, room: int, on_device: bool) -> int:
    if given is not None and not on_device:
        raise TilesmithError(f"{name} goes only with lengths on the device; slice the tensors")
    return room if given is None else min(_values.whole(name, given), room)


def _set_queries(args: AttentionArgs, q: Tensor, options: AttentionOptions) -> None:
    starts = options.q_starts
    _check_axes("q", q, "q_starts", starts is not None)
    tokens, args.heads, args.dim = q.shape[-3:]
    args.q, args.dtype = _rows(q, starts is not None), _tensors.type_code("q", q)
    args.q_len = _most("max_q_len", options.max_q_len, tokens, starts is not None)
    args.batch = q.shape[0] if starts is None else max(starts.numel() - 1, 0)
    if starts is not None:
        args.q_starts, args.q_tokens = _table("q_starts", starts, (args.batch + 1,)), tokens


def _set_pages(args: AttentionArgs, table: Tensor, starts: Tensor | None) -> int:
    """Returns how many keys a sequence has room for."""
    if table.dim() != (2 if starts is None else 1) or not args.page:
        raise TilesmithError(
            "page_table must be [batch, entries], or [entries] with page_starts, "
            "and pages must hold a token"
        )
    entries = table.shape[-1]
    if starts is None:
        args.page_table = _table("page_table", table, (args.batch, entries))
        args.page_table_stride = table.stride(0)
    else:
        args.page_table, args.page_entries = _table("page_table", table, (entries,)), entries
    return int(entries * args.page)


def _set_chunked(args: AttentionArgs, k: Tensor, v: Tensor) -> int:
    """Returns the tokens in a page."""
    if v.dim() != 4:
        raise TilesmithError("a k of five axes takes a v of [pages, kv_heads, v_dim, page]")
    pages, args.kv_heads, args.v_dim, page = v.shape
    run = 16 // k.element_size()
    _require_shape("k", k, (pages, args.kv_heads, args.dim // run, page, run))
    for name, cache in (("k", k), ("v", v)):
        _tensors.check_dense_heads(name, cache)
        setattr(args, name, Rows(cache.data_ptr(), *cache.stride()[:2], 0))
    args.kv_layout = _CHUNKED
    return int(page)


def _set_rows(args: AttentionArgs, k: Tensor, v: Tensor | None, options: AttentionOptions) -> int:
    """Returns the length of the axis of tokens."""
    packed = options.kv_starts is not None
    _check_axes("k", k, "kv_starts", packed)
    if v is None:
        args.latent, args.v_dim = True, _values.whole("v_dim", options.v_dim)
    else:
        _check_axes("v", v, "kv_starts", packed)
        args.v, args.v_dim = _rows(v, packed), v.shape[-1]
    shape = tuple((k if v is None else v).shape[:-1])
    if (args.heads and not shape[-1]) or (args.dim and not args.v_dim):
        raise TilesmithError(f"v has shape {(*shape, args.v_dim)}, without heads or columns")
    _require_shape("k", k, (*shape, args.dim))
    args.k, args.kv_heads = _rows(k, packed), shape[-1]
    return int(shape[-2])


def _set_cache(args: AttentionArgs, k: Tensor, v: Tensor | None, options: AttentionOptions) -> None:
    if (v is None) == (options.v_dim is None):
        raise TilesmithError("give either v, or v=None and v_dim for values that lie in k's rows")
    if v is not None:
        _require_type("v", v, k.dtype)
    packed, args.kv_type = options.kv_starts is not None, _tensors.type_code("k", k)
    if v is not None and k.dim() == 5 and options.page_table is not None:
        room = _set_chunked(args, k, v)
    else:
        room = _set_rows(args, k, v, options)
    if options.kv_starts is not None:
        args.kv_starts = _table("kv_starts", options.kv_starts, (args.batch + 1,))
        args.kv_tokens = room
    for name, more in (("kv_lens", 0), ("last_page_lens", 0), ("page_starts", 1)):
        if (table := getattr(options, name)) is not None:
            setattr(args, name, _table(name, table, (args.batch + more,)))
    if options.page_table is not None:
        args.pages, args.page = k.shape[0], room
        room = _set_pages(args, options.page_table, options.page_starts)
    elif not packed and k.shape[0] != args.batch:
        raise TilesmithError(f"q has {args.batch} sequences, but k has {k.shape[0]}")
    on_device = packed or options.kv_lens is not None or options.page_table is not None
    args.kv_len = _most("max_kv_len", options.max_kv_len, room, on_device)


def _set_bias(args: AttentionArgs, q: Tensor, bias: Tensor) -> None:
    _require_type("bias", bias, q.dtype)
    shape = (args.batch, args.heads, args.q_len, args.kv_len)
    *strides, along_keys = _broadcast_strides("bias", bias, shape)
    if along_keys != 1 and args.kv_len > 1:
        raise TilesmithError(f"bias must have {args.kv_len} contiguous elements in each row")
    args.bias, args.full_bias = BIASES["full"], Rows(bias.data_ptr(), *strides)


def _set_scores(args: AttentionArgs, q: Tensor, options: AttentionOptions) -> None:
    if options.bias is not None and options.slopes is not None:
        raise TilesmithError("bias and slopes do not go together; add ALiBi to the bias")
    if options.window_right is not None:
        args.window_right = _values.whole("window_right", options.window_right)
        if args.window_right < 0:
            raise TilesmithError("give a window_right not negative, or None for the mask's own")
    args.softmax_scale = _values.positive("softmax_scale", options.softmax_scale)
    args.bias = BIASES["none" if options.slopes is None else "alibi"]
    if options.bias is not None:
        _set_bias(args, q, options.bias)
    for name in _HEAD_VALUES:
        if (values := getattr(options, name)) is not None:
            _require_type(name, values, _tensors.type_like(q, "f32"))
            heads = args.kv_heads if name.endswith("scale") else args.heads
            strides = _broadcast_strides(name, values, (args.batch, heads))
            setattr(args, name, HeadValues(values.data_ptr(), *strides))


def _set_outputs(args: AttentionArgs, q: Tensor, options: AttentionOptions) -> Tensor:
    out, shape = options.out, (*q.shape[:-1], args.v_dim)
    if out is None:
        out = q.new_empty(shape, dtype=options.out_dtype or q.dtype)
    _tensors.check_restated("out_dtype", options.out_dtype, "out", out)
    _require_shape("out", out, shape)
    _require_rows("out", out)
    packed = options.q_starts is not None
    args.o, args.out = _rows(out, packed), _tensors.type_code("out", out)
    if options.lse is not None:
        _require_type("lse", options.lse, _tensors.type_like(q, "f32"))
        _require_shape("lse", options.lse, shape[:-1])
        args.lse = _rows(options.lse, packed)
    return out


class AttentionCall(Call[Tensor]):
    """Each run reads the lengths and the page table anew, also from a captured graph."""

    def __init__(
        self,
        context: Context,
        q: Tensor,
        k: Tensor,
        v: Tensor | None,
        options: AttentionOptions,
        scalars: dict[str, Any] | None = None,
    ) -> None:
        given = {name: getattr(options, name) for name in (*_TENSOR_OPTIONS, *_HEAD_VALUES)}
        for name, value in {"q": q, "k": k, "v": v, **given}.items():
            if value is not None or name in ("q", "k"):
                _tensors.check_device(name, value, context.device_index)
        args = _abi.new_args(BUILT_IN["attention"], AttentionArgs)
        for name, value in (vars(options) | (scalars or {})).items():
            if name in SCALAR_OPTIONS:
                set_scalar(args, SCALAR_OPTIONS[name], value)
        args.instance = c_text(options.instance)
        _set_queries(args, q, options)
        _set_cache(args, k, v, options)
        _set_scores(args, q, options)
        out = _set_outputs(args, q, options)
        tensors, contents = (q, k, v, options), Contents.of(options.out)
        self._prepare(context, "ts_attention", args, tensors, out, contents, options.lse)
