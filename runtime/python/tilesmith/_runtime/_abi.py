"""tilesmith.h in ctypes, and the operators' headers from their descriptions."""

import ctypes
import enum
import functools
from ctypes import POINTER, c_char_p, c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any, TypeVar

from . import _descriptions
from ._descriptions import BUILT_IN, Description, Member, codes

Choice = TypeVar("Choice")

MAX_D = 4
TYPES: dict[str, int] = {it["name"]: it["code"] for it in _descriptions.TYPES}
SCALES = {"none": 0, "tensor": 1, "row": 2, "block": 3}
WEIGHTS = {"dtype": 0, "int4": 1, "mxfp4": 2, "fp8": 3, "i8": 4, "nvfp4": 5, "mxfp8": 6}
CHECKPOINTS = {"rows": 0, "gptq": 1, "gptq_v2": 2, "awq": 3, "awq_signed": 4, "compressed": 5}
REDUCTIONS = {"ordered": 0, "atomic": 1}
LAYOUTS, FORMS, WEIGHT_SIDES = codes("ts_layout"), codes("ts_moe_form"), codes("ts_weight_on")
MASKS, BIASES = codes("ts_mask"), codes("ts_bias")
D_FULL, D_ROW, D_COLUMN = codes("ts_d_shape").values()
MOE_LAYER, MOE_SORT, MOE_GATE_UP, MOE_DOWN = codes("ts_moe_part").values()
WINDOW_BY_MASK = -1


class Status(enum.IntEnum):
    OK = 0
    INVALID_ARGUMENT = 1
    WORKSPACE_TOO_SMALL = 2
    NOT_SERVED = 3
    NO_DRIVER = 4
    NO_DEVICE = 5
    WRONG_ARCHITECTURE = 6
    DRIVER_ERROR = 7
    OUT_OF_MEMORY = 8
    FILE_ERROR = 9


class TilesmithError(RuntimeError):
    """A call that was refused or failed. The message names the cause."""

    def __init__(self, message: str, status: Status = Status.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.status = status


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("library", c_char_p),
        ("select_for_arch", c_char_p),
        ("compute_units", c_int64),
        ("ignore_tuning", c_int64),
    )


class Operand(ctypes.Structure):
    """ts_input and ts_output."""

    _fields_ = (("data", c_void_p), ("ld", c_int64), ("batch_stride", c_int64))


class Selection(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("instance", c_char_p),
        ("workspace_size", c_size_t),
        ("split_k", c_int64),
        ("estimated_us", c_double),
        ("basis", c_int),
        ("measured_us", c_double),
        ("general", c_int64),
        ("why_general", ctypes.c_char * 512),
        ("predicted_us", c_double),
    )


class Scales(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("row_stride", c_int64),
        ("k_stride", c_int64),
        ("batch_stride", c_int64),
    )


class WeightOrder(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("version", c_int))


class Packing(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("n", c_int64),
        ("k", c_int64),
        ("dtype", c_int),
        ("weights", c_int),
        ("group", c_int64),
        ("gated", c_int),
        ("ld", c_int64),
        ("order", WeightOrder),
        ("zeros", c_int),
        ("act_order", c_int),
    )


class CheckpointMatrix(ctypes.Structure):
    _fields_ = (
        ("weight", c_void_p),
        ("scale", c_void_p),
        ("zero_point", c_void_p),
        ("g_idx", c_void_p),
        ("global_scale", c_void_p),
    )


class Checkpoint(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("format", c_int),
        ("interleaved", c_int),
        ("matrix", CheckpointMatrix),
        ("up", CheckpointMatrix),
        ("count", c_int64),
        ("scale_type", c_int),
        ("weight_type", c_int),
        ("block_rows", c_int64),
        ("block_columns", c_int64),
        ("scale", c_int),
    )


class HostMatrix(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("type", c_int),
        ("rows", c_int64),
        ("columns", c_int64),
        ("ld", c_int64),
    )


_C_TYPES: dict[str, Any] = {"int64_t": c_int64, "size_t": c_size_t, "float": c_float}
_C_TYPES |= {"const char *": c_char_p, "ts_input": Operand, "ts_output": Operand}
_C_TYPES |= {"ts_scales": Scales, "ts_weight_order": WeightOrder}


def _fields(members: list[Member]) -> list[tuple[str, Any]]:
    fields = []
    for member in members:
        name, ctype = member["name"], member["ctype"]
        is_int = member["kind"] in ("flag", "type", "choice")
        kind: Any = c_int if is_int else _C_TYPES.get(ctype, c_void_p if "*" in ctype else None)
        count = {"TS_MAX_D": MAX_D}.get(member.get("count", ""), member.get("count"))
        fields.append((name, kind * count if count else kind))
    return fields


def _struct_fields(name: str) -> list[tuple[str, Any]]:
    return _fields(_descriptions.declared("structs", name)["parts"])


class SortedTokens(ctypes.Structure):
    _fields_ = _struct_fields("ts_sorted_tokens")


class ExpertWeights(ctypes.Structure):
    _fields_ = _struct_fields("ts_expert_weights")


class Rows(ctypes.Structure):
    _fields_ = _struct_fields("ts_attention_input")


class HeadValues(ctypes.Structure):
    _fields_ = _struct_fields("ts_head_values")


_C_TYPES |= {"ts_sorted_tokens": SortedTokens, "ts_expert_weights": ExpertWeights}
_C_TYPES |= {"ts_attention_input": Rows, "ts_attention_output": Rows, "ts_head_values": HeadValues}


class GemmArgs(ctypes.Structure):
    _fields_ = _fields(BUILT_IN["gemm"]["members"])


class FlatmmArgs(ctypes.Structure):
    _fields_ = _fields(BUILT_IN["flatmm"]["members"])


class MoeArgs(ctypes.Structure):
    _fields_ = _fields(BUILT_IN["moe"]["members"])


class AttentionArgs(ctypes.Structure):
    _fields_ = _fields(BUILT_IN["attention"]["members"])


@functools.cache
def _struct_of(fields: tuple[tuple[str, Any], ...]) -> Any:
    return type("Args", (ctypes.Structure,), {"_fields_": fields})


def new_args(op: Description, struct: Any = None) -> Any:
    """The operator's arguments with their defaults."""
    struct = struct or _struct_of(tuple(_fields(op["members"])))
    defaults = {it["name"]: it["default"] for it in op["members"] if "default" in it}
    return struct(size=ctypes.sizeof(struct), **defaults)


def operator_functions(name: str, args: Any) -> dict[str, tuple[Any, ...]]:
    start = (Status, c_void_p, POINTER(args))
    return {
        f"{name}_select": (*start, POINTER(Selection)),
        f"{name}_prepare": (*start, POINTER(c_size_t)),
        name: (*start, c_void_p),
    }


def _product_functions(name: str, args: Any) -> dict[str, tuple[Any, ...]]:
    d_inputs = (Status, c_void_p, POINTER(args), *[POINTER(c_int)] * 3)
    return {f"{name}_d_inputs": d_inputs, **operator_functions(name, args)}


_TRANSFER = (Status, POINTER(Packing), c_void_p, c_int64, c_void_p, c_void_p, c_size_t)

# The result's type, then the parameters'. Functions that return a status raise instead.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "ts_last_error": (c_char_p,),
    "ts_linked_set": (c_void_p,),
    "ts_instance_name": (c_char_p, c_void_p, c_size_t),
    "ts_open": (Status, c_void_p, POINTER(Options), POINTER(c_void_p)),
    "ts_close": (None, c_void_p),
    "ts_arch": (c_char_p, c_void_p),
    "ts_device_name": (c_char_p, c_void_p),
    "ts_compute_units": (c_int64, c_void_p),
    "ts_log_problems": (Status, c_void_p, c_char_p),
    "ts_malloc": (Status, c_void_p, c_size_t, POINTER(c_void_p)),
    "ts_free": (Status, c_void_p, c_void_p),
    "ts_copy_to_device": (Status, c_void_p, c_void_p, c_void_p, c_size_t),
    "ts_copy_to_host": (Status, c_void_p, c_void_p, c_void_p, c_size_t),
    "ts_synchronize": (Status, c_void_p, c_void_p),
    **_product_functions("ts_gemm", GemmArgs),
    **_product_functions("ts_flatmm", FlatmmArgs),
    **operator_functions("ts_moe", MoeArgs),
    "ts_moe_sorted_rows": (Status, POINTER(MoeArgs), POINTER(c_int64)),
    **operator_functions("ts_attention", AttentionArgs),
    "ts_weight_order_for": (Status, c_void_p, c_int, POINTER(WeightOrder)),
    "ts_packed_size": (Status, POINTER(Packing), POINTER(c_size_t)),
    "ts_pack_weights": _TRANSFER,
    "ts_unpack_weights": _TRANSFER,
    "ts_quantise": (Status, POINTER(HostMatrix), c_int, c_int64, c_int64, c_void_p, c_void_p),
    "ts_quantise_4bit": (Status, POINTER(HostMatrix), c_int, c_int, c_int64, c_void_p, c_void_p),
    "ts_convert_fp8": (Status, c_int, c_int, c_void_p, c_void_p, c_size_t, POINTER(c_float)),
}

_LOADING = (POINTER(Packing), POINTER(Checkpoint), c_void_p, c_size_t, c_void_p)

# The libraries of the first release lack these, and are good for all else.
LATER_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "ts_dtype_for": (Status, c_void_p, c_int, POINTER(c_int)),
    "ts_load_weights": (Status, *_LOADING),
    "ts_load_weights_on_device": (Status, c_void_p, *_LOADING, c_void_p),
    "ts_quantise_mx": (Status, POINTER(HostMatrix), c_int, c_void_p, c_void_p),
}


def type_named(code: int) -> str:
    return next(name for name, known in TYPES.items() if known == code)


def choice(name: str, word: str, known: dict[str, Choice]) -> Choice:
    if word not in known:
        raise TilesmithError(f"{name} is {word!r}, not one of {', '.join(known)}")
    return known[word]


def c_text(text: str | None) -> bytes | None:
    if text is not None and "\0" in text:
        raise TilesmithError(f"{text!r} has a null character, at which C would cut it off")
    return None if text is None else text.encode()
