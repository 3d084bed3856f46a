"""tilesmith.h in ctypes."""

import ctypes
import enum
import json
from ctypes import POINTER, c_char_p, c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from ._attention_abi import AttentionArgs

MAX_D = 4
TYPES = {"bf16": 1, "f16": 2, "f32": 3, "i8": 4, "i32": 5}
TYPES |= {"e4m3": 6, "e5m2": 7, "e4m3fnuz": 8, "e5m2fnuz": 9}
SCALES = {"none": 0, "tensor": 1, "row": 2, "block": 3}
WEIGHTS = {"dtype": 0, "int4": 1, "mxfp4": 2}
LAYOUTS = {"nt": 0, "nn": 1, "tn": 2, "tt": 3}
REDUCTIONS = {"ordered": 0, "atomic": 1}
D_FULL, D_ROW, D_COLUMN = range(3)
MOE_LAYER, MOE_SORT, MOE_GATE_UP, MOE_DOWN = range(4)
FORMS = {"auto": 0, "fused": 1, "staged": 2}
WEIGHT_SIDES = {"output": 0, "input": 1}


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


_FIRST_MEMBERS = (
    ("size", c_size_t),
    *((name, c_int64) for name in ("m", "n", "k", "batch")),
    ("dtype", c_int),
    ("out", c_int),
)
_OPERAND_MEMBERS = (
    ("a", Operand),
    ("b", Operand),
    ("d", Operand * MAX_D),
    ("e", Operand),
    ("epilogue", c_char_p),
    ("a_op", c_char_p),
)
_LAST_MEMBERS = (
    ("alpha", c_float),
    ("beta", c_float),
    ("split_k", c_int64),
    ("instance", c_char_p),
    ("workspace", c_void_p),
    ("workspace_size", c_size_t),
    ("scale", c_int),
    ("a_scale", Scales),
    ("b_scale", Scales),
)


class GemmArgs(ctypes.Structure):
    _fields_ = (
        *_FIRST_MEMBERS,
        ("layout", c_int),
        ("reduce", c_int),
        *_OPERAND_MEMBERS,
        ("b_op", c_char_p),
        *_LAST_MEMBERS,
    )


class FlatmmArgs(ctypes.Structure):
    _fields_ = (
        *_FIRST_MEMBERS,
        ("weights", c_int),
        ("reduce", c_int),
        ("group", c_int64),
        ("order", WeightOrder),
        ("gated", c_char_p),
        *_OPERAND_MEMBERS,
        *_LAST_MEMBERS,
    )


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
    )


class HostMatrix(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("type", c_int),
        ("rows", c_int64),
        ("columns", c_int64),
        ("ld", c_int64),
    )


class SortedTokens(ctypes.Structure):
    _fields_ = (
        ("block_size", c_int64),
        *((name, c_void_p) for name in ("token_ids", "weights", "expert_ids")),
        *((name, c_void_p) for name in ("num_valid", "first_blocks")),
    )


class ExpertWeights(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("expert_stride", c_int64),
        ("scale", Scales),
        ("bias", c_void_p),
        ("bias_stride", c_int64),
    )


class MoeArgs(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_int) for name in ("part", "form")),
        *((name, c_int64) for name in ("tokens", "hidden", "inter", "topk")),
        *((name, c_int64) for name in ("experts", "global_experts")),
        *((name, c_int) for name in ("dtype", "x_type", "out", "weights")),
        ("group", c_int64),
        ("order", WeightOrder),
        *((name, c_int) for name in ("scale", "reduce")),
        ("act", c_char_p),
        ("gated", c_int),
        ("limit", c_float),
        ("weight_on", c_int),
        *((name, c_void_p) for name in ("ids", "ids_weights", "expert_map")),
        ("sorted", SortedTokens),
        ("x", Operand),
        *((name, ExpertWeights) for name in ("w1", "w2")),
        *((name, Operand) for name in ("intermediate", "output")),
        ("input_scale", Scales),
        ("split_k", c_int64),
        ("instance", c_char_p),
        ("workspace", c_void_p),
        ("workspace_size", c_size_t),
        ("token_count", c_void_p),
    )


def _operator_functions(name: str, args: Any) -> dict[str, tuple[Any, ...]]:
    start = (Status, c_void_p, POINTER(args))
    return {
        f"{name}_select": (*start, POINTER(Selection)),
        f"{name}_prepare": (*start, POINTER(c_size_t)),
        name: (*start, c_void_p),
    }


def _product_functions(name: str, args: Any) -> dict[str, tuple[Any, ...]]:
    d_inputs = (Status, c_void_p, POINTER(args), *[POINTER(c_int)] * 3)
    return {f"{name}_d_inputs": d_inputs, **_operator_functions(name, args)}


_TRANSFER = (Status, POINTER(Packing), c_void_p, c_int64, c_void_p, c_void_p, c_size_t)

# The result's type, then the parameters'. Functions that return a status raise instead.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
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
    **_operator_functions("ts_moe", MoeArgs),
    "ts_moe_sorted_rows": (Status, POINTER(MoeArgs), POINTER(c_int64)),
    **_operator_functions("ts_attention", AttentionArgs),
    "ts_weight_order_for": (Status, c_void_p, c_int, POINTER(WeightOrder)),
    "ts_packed_size": (Status, POINTER(Packing), POINTER(c_size_t)),
    "ts_pack_weights": _TRANSFER,
    "ts_unpack_weights": _TRANSFER,
    "ts_quantise": (Status, POINTER(HostMatrix), c_int, c_int64, c_int64, c_void_p, c_void_p),
    "ts_quantise_4bit": (Status, POINTER(HostMatrix), c_int, c_int, c_int64, c_void_p, c_void_p),
    "ts_convert_fp8": (Status, c_int, c_int, c_void_p, c_void_p, c_size_t, POINTER(c_float)),
}


def _prefix_of(folder: Path) -> str:
    """What `--prefix` put before the set's symbols. A plain library needs no manifest."""
    try:
        return str(json.loads((folder / "manifest.json").read_bytes()).get("prefix", ""))
    except (OSError, ValueError, AttributeError):
        return ""


def load(folder: Path) -> ctypes.CDLL:
    prefix = "" if (folder / "libtilesmith.so").exists() else _prefix_of(folder)
    path = folder / f"lib{prefix}tilesmith.so"
    try:
        library = ctypes.CDLL(str(path.resolve()))
    except OSError as error:
        raise TilesmithError(f"{error}; `tilesmith build` makes a set's library") from error

    def raise_on_failure(status: Any, _function: Any, _arguments: Any) -> Any:
        if status != Status.OK:
            raise TilesmithError(library.ts_last_error().decode(errors="replace"), Status(status))
        return status

    for name, (result, *parameters) in _FUNCTIONS.items():
        function = getattr(library, prefix + name, None)
        if function is None:
            raise TilesmithError(f"{path} lacks {prefix}{name}; build the set again")
        setattr(library, name, function)
        function.argtypes = parameters
        function.restype = c_int if result is Status else result
        if result is Status:
            function.errcheck = raise_on_failure
    return library


def choice(name: str, word: str, codes: dict[str, int]) -> int:
    if word not in codes:
        raise TilesmithError(f"{name} is {word!r}, not one of {', '.join(codes)}")
    return codes[word]


def c_text(text: str | None) -> bytes | None:
    if text is not None and "\0" in text:
        raise TilesmithError(f"{text!r} has a null character, at which C would cut it off")
    return None if text is None else text.encode()
