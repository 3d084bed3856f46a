"""An argument is honoured or refused: every member of the C structs, and every Python option."""

import contextlib
import ctypes
import dataclasses
import fnmatch
import inspect
import itertools
import math
import random
import struct
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "runtime" / "python"))

import fake_torch
import member_cases
import option_cases
import tilesmith
from fake_torch import Tensor, bfloat16, float32, int8, int32, tensor, uint8
from member_cases import MEMORY, OTHER_VALUES, SMALL, Case
from option_cases import integers, varied
from tilesmith._runtime import _abi, _library
from tilesmith._tensors import _arguments

ROOT = Path(__file__).resolve().parents[2]
CONFIG = """
elementwise { name = "halve", expr = "x / 2" }
local arch = "gfx942"
gemm { arch = arch, general = true }
gemm { arch = arch, general = true, dtype = "i8", scale = "block" }
flatmm { arch = arch, general = true, weights = "int4" }
flatmm { arch = arch, general = true, dtype = "i8", scale = "block", gated = "relu" }
moe { arch = arch, general = true }
moe { arch = arch, general = true, dtype = "i8", scale = "block" }
attention { arch = arch, general = true, kv = each { "dtype", "fp8" } }
rope { arch = arch, general = true, kv = each { "dtype", "fp8" } }
route { arch = arch, general = true }
"""
UNSET_WORD = bytes([fake_torch.UNSET] * 4)
kernels: tilesmith.KernelSet


def setUpModule() -> None:
    global kernels
    scratch = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    unittest.enterModuleContext(mock.patch.dict(sys.modules, torch=fake_torch))
    (scratch / "c.lua").write_text(CONFIG)
    command = [ROOT / "build/tilesmith", "build", "c.lua", "-o", "set"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=scratch)
    opened = tilesmith.KernelSet(scratch / "set", library=str(fake_torch.SIMULATOR))
    kernels = unittest.enterModuleContext(opened)


def members_of(value: Any, prefix: str = "") -> Iterator[tuple[str, Any, str, Any]]:
    """Each member that is no struct: its path, the struct that holds it, its name and its type."""
    for name, kind in value._fields_:
        member = getattr(value, name)
        if isinstance(member, ctypes.Array):
            for i, item in enumerate(member):
                yield from members_of(item, f"{prefix}{name}[{i}].")
        elif isinstance(member, ctypes.Structure):
            yield from members_of(member, f"{prefix}{name}.")
        else:
            yield prefix + name, value, name, kind


class Members(unittest.TestCase):
    PLACE_BYTES, PLACES = 112 << 10, 28

    @classmethod
    def setUpClass(cls) -> None:
        cls.size = cls.PLACE_BYTES * cls.PLACES
        cls.memory = fake_torch.tensor((cls.size // 4,)).address
        # Just below 1 as bf16 and f32, and no NaN in fp8.
        values = bytearray(b"\x3f" * cls.size)
        values[::2] = bytes(byte % 128 for byte in random.Random(1).randbytes(cls.size // 2))
        values[-cls.PLACE_BYTES :] = bytes(cls.PLACE_BYTES)
        cls.values = bytes(values)

    def place(self, index: int) -> int:
        return self.memory + index % self.PLACES * self.PLACE_BYTES

    def filled(self, address: int, contents: str | list[int]) -> int:
        if contents == SMALL:
            raw = struct.pack("2000f", *(2**-10 + i % 97 * 2**-17 for i in range(2000)))
        else:
            raw = b"" if contents == MEMORY else struct.pack(f"{len(contents)}i", *contents)
        return int(ctypes.memmove(address, raw, len(raw)))

    def set_up(self, case: Case) -> Any:
        ctypes.memmove(self.memory, self.values, self.size)
        args, places = case.struct(), iter(range(self.PLACES - 4))
        given = case.members | {"size": ctypes.sizeof(args), "workspace_size": self.PLACE_BYTES}
        for path, holder, name, _ in members_of(args):
            if isinstance(value := given.get(path), str | list):
                value = self.filled(self.place(next(places)), value)
            if value is not None:
                setattr(holder, name, value)
        if case.members.get("part", 0) > _abi.MOE_SORT:
            args.part = _abi.MOE_SORT
            self.call(case.function, args)
            args.part = case.members["part"]
        return args

    def call(self, function: str, args: Any) -> object:
        """What it decides, beside what it writes."""
        library, handle = kernels._context.library, kernels._context.handle
        if function == "ts_pack_weights":
            return library.ts_pack_weights(args, self.place(-2), 0, None, self.place(-3), 1 << 16)
        if function == "ts_load_weights":
            fields = member_cases.LOADED_I8 if args.scale else member_cases.LOADED_INT4
            packing = _abi.Packing(size=ctypes.sizeof(_abi.Packing), **fields)
            scales = self.place(-2) if args.scale else None
            return library.ts_load_weights(packing, args, self.place(-3), 1 << 16, scales)
        if function == "ts_quantise":
            return library.ts_quantise(args, _abi.TYPES["i8"], 0, 0, self.place(-2), self.place(-3))
        if function == "ts_open":
            other = ctypes.c_void_p()
            library.ts_open(library.ts_linked_set(), args, other)
            self.addCleanup(library.ts_close, other)
            return library.ts_compute_units(other)
        if function not in vars(library):
            _library.declare(library, _abi.operator_functions(function, type(args)))
        getattr(library, function)(handle, args, None)
        return library.ts_synchronize(handle, None)

    def outcome(self, function: str, args: Any, before: bytes) -> tuple[object, bytes]:
        ctypes.memmove(self.memory, before, self.size)
        return self.call(function, args), ctypes.string_at(self.memory, self.size)

    def other_values(self, path: str, value: Any, kind: Any) -> list[Any]:
        if path in OTHER_VALUES:
            return OTHER_VALUES[path]
        if path == "gated":
            return [b"silu" if kind is ctypes.c_char_p else not value]
        if kind is ctypes.c_void_p:
            step = 16 if path == "workspace" else 4
            return [value + step if value else self.place(-4), self.place(-1)]  # which has zeros
        return [value + 1, value - 1] if value > 1 else [value + 1]  # 0 often means the default

    def unheeded(self, case: Case) -> list[str]:
        base = self.set_up(case)
        before = ctypes.string_at(self.memory, self.size)
        usual = self.outcome(case.function, base, before)
        self.assertTrue(usual == self.outcome(case.function, base, before), "it is not repeatable")
        found = []
        for path, holder, name, kind in members_of(base):
            value, unchanged = getattr(holder, name), False
            for other in self.other_values(path, value, kind):
                setattr(holder, name, other)
                try:
                    if not (unchanged := self.outcome(case.function, base, before) == usual):
                        break
                except tilesmith.TilesmithError as error:
                    self.assertNotEqual(error.status, _abi.Status.DRIVER_ERROR, f"{path}: {error}")
            setattr(holder, name, value)
            if unchanged:
                found.append(path)
        return found

    def test_each_changes_the_result_or_is_refused(self) -> None:
        for name, case in member_cases.CASES.items():
            with self.subTest(name):
                patterns = [
                    p for line in case.unused.splitlines() for p in line.split(":")[0].split()
                ]
                paths = [path for path, *_ in members_of(case.struct())]
                unused = {path for p in patterns for path in fnmatch.filter(paths, p)}
                self.assertLessEqual(set(case.members), set(paths))
                self.assertEqual(set(self.unheeded(case)), unused)


class Options(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.cases = option_cases.all_cases(kernels)

    def outcome(self, case: option_cases.Case, **changes: Any) -> object:
        given = case.given | changes
        result, workspace = case.method(**given), None
        if isinstance(result, tilesmith.Call):
            result, workspace = result(), result.selection.workspace_size
        written = _arguments.tensors_in((result, given.get("lse")))
        return [(t.shape, t.dtype, t.contents()) for t in written], workspace

    def test_the_cases_have_every_method_and_every_option(self) -> None:
        methods = {name for name in dir(type(kernels)) if name.startswith("prepare_")}
        self.assertLessEqual(methods, {case.method.__name__ for case in self.cases})
        for case in self.cases:
            parameters = inspect.signature(case.method).parameters.values()
            names = {each.name for each in parameters if each.kind != each.VAR_KEYWORD}
            names |= set(case.options.__dataclass_fields__ if case.options else ())
            self.assertEqual(set(case.others), names)

    def test_each_changes_the_result_or_is_refused(self) -> None:
        for case in self.cases:
            usual, unheeded = self.outcome(case), set()
            for name, value in case.others.items():
                with contextlib.suppress(tilesmith.TilesmithError):
                    if self.outcome(case, **{name: value}) == usual:
                        unheeded.add(name)
            with self.subTest(case.method.__name__):
                self.assertEqual(unheeded, set(case.unused))

    def test_no_value_is_cut_down_to_fit(self) -> None:
        beyond = {
            bool: lambda _: [2, "no"],
            int: lambda value: [value + 2**64, value - 2**64],
            float: lambda _: [1e-60, 1e60, 10**400, math.nan],
            str: lambda value: [value + "\0more"],
            tuple: lambda value: [(value[0] + 2**64, value[1]), (*value, 1)],
        }
        for case in self.cases:
            for name, value in case.others.items():
                for wrong in beyond.get(type(value), lambda _: [])(case.given.get(name, value)):
                    with self.subTest(case.method.__name__, option=name, value=str(wrong)[:30]):
                        changes = {name: wrong}
                        self.assertRaises(tilesmith.TilesmithError, self.outcome, case, **changes)
        self.assertRaisesRegex(tilesmith.TilesmithError, "null", kernels.log_problems, "a\0b")

    def test_nor_is_a_size_of_sorted_tokens(self) -> None:
        (case,) = (case for case in self.cases if "intermediate" in case.given)
        routed = case.given["sorted_tokens"]
        for name in ("tokens", "topk", "block_size"):
            wrapped = dataclasses.replace(routed, **{name: getattr(routed, name) + 2**64})
            with self.assertRaisesRegex(tilesmith.TilesmithError, f"{name} does not fit"):
                self.outcome(case, sorted_tokens=wrapped)


def full(value: float, *shape: int, dtype: str = bfloat16) -> Tensor:
    return tensor(shape, [value] * math.prod(shape), dtype)


def one_expert(value: float) -> tuple[Any, ...]:
    """A layer whose gate and up are both `value`, and whose output is the intermediate."""
    w1 = tilesmith.Experts(kernels.pack_weights(full(value, 1, 2, 1), gated=True))
    w2 = tilesmith.Experts(kernels.pack_weights(full(1, 1, 1, 1)))
    return full(1, 1, 1), w1, w2, full(0, 1, 1, dtype=int32), full(1, 1, 1, dtype=float32)


class RightValues(unittest.TestCase):
    def test_alpha_and_beta_are_as_in_blas(self) -> None:
        a, d, nan = (
            full(1, 8, 64),
            full(3, 8, 8, dtype=float32),
            full(math.nan, 8, 8, dtype=float32),
        )
        nibbles = dataclasses.replace(full(0x99 - 256, 8, 32, dtype=int8), dtype=uint8)  # all 1
        packed = kernels.pack_weights(nibbles, full(1, 8, 1), weights="int4")
        cases: list[tuple[float, dict[str, Any]]] = [
            (128, {"alpha": 2}),
            (128, {"alpha": 2, "beta": 0}),
            (131, {"alpha": 2, "epilogue": "add", "d": [d]}),
            (70, {"beta": 2, "epilogue": "add", "d": [d]}),
            (64, {"beta": 0, "epilogue": "add", "d": [nan]}),
            (0, {"alpha": -1, "epilogue": "relu"}),
            (143, {"alpha": 2, "beta": 5, "epilogue": "add", "d": [d], "reduce": "atomic"}),
            (149, {"alpha": 2, "beta": 5, "epilogue": "add+bilinear", "d": [d, d]}),
        ]
        for (expected, options), split_k in itertools.product(cases, (1, 2)):
            with self.subTest(split_k=split_k, **options):
                both = options | {"out_dtype": float32, "split_k": split_k}
                self.assertEqual(kernels.gemm(a, a.mT, **both)[7, 7], expected)
                self.assertEqual(kernels.flatmm(a, packed, **both)[7, 7], expected)

    def test_every_activation_takes_the_limit(self) -> None:
        layer = one_expert(20)
        for expected, options in [
            (400, {}),
            (99.995, {"limit": 10}),
            (48.955, {"limit": 7}),
            (100, {"act": "relu", "limit": 10}),
            (56, {"act": "swiglu_clamp"}),
            (420, {"act": "swiglu_clamp", "limit": math.inf}),
        ]:
            with self.subTest(**options):  # within the intermediate's rounding to bf16
                out = kernels.moe(*layer, out_dtype=float32, **options)
                self.assertAlmostEqual(out[0, 0], expected, delta=expected * 2**-9)

    def test_the_first_headers_default_limit_clamps_nothing(self) -> None:
        call = kernels.prepare_moe(*one_expert(20), limit=7)
        call._args.size = _abi.MoeArgs.token_count.offset
        self.assertEqual(call()[0, 0], 400)

    def test_sorting_gives_the_token_count_only_when_asked(self) -> None:
        routing = full(1, 3, 2, dtype=int32), full(1, 3, 2, dtype=float32), 2, 16
        routed = kernels.moe_sort(*routing, token_count=True)
        self.assertEqual(routed.num_valid.contents(), struct.pack("2i", 16, 3))
        num_valid = kernels.moe_sort(*routing).num_valid
        self.assertEqual(num_valid.shape, (1,))
        self.assertEqual(ctypes.string_at(num_valid.address + 4, 4), UNSET_WORD)

    def test_what_a_tensor_settles_may_be_restated(self) -> None:
        options = {"out": full(0, 1, 1), "out_dtype": bfloat16, "x_dtype": bfloat16, "gated": True}
        self.assertEqual(kernels.moe(*one_expert(20), **options)[0, 0], 400)

    def test_views_may_interleave_but_not_overlap(self) -> None:
        wide, b = full(1, 9, 16), full(1, 8, 8)

        def part(row: int, column: int) -> Tensor:
            return Tensor(wide.address + 2 * (16 * row + column), (8, 8), (16, 1), bfloat16)

        kernels.gemm(part(0, 0), b, out=part(1, 8))
        self.assertEqual([wide[8, 7], wide[8, 8], wide[0, 15]], [1, 8, 1])
        with self.assertRaisesRegex(tilesmith.TilesmithError, r"e \(.*\) overlaps a"):
            kernels.gemm(part(0, 0), b, out=part(1, 0))
        self.assertEqual(wide[8, 7], 1)


class Memory(unittest.TestCase):
    def assert_all_set(self, result: object) -> None:
        for each in _arguments.tensors_in(result):
            self.assertNotIn(UNSET_WORD[:2], each.contents())

    def test_no_result_has_bytes_that_nothing_wrote(self) -> None:
        for case in option_cases.all_cases(kernels):
            given = {name: value for name, value in case.given.items() if name != "out"}
            if "d" in given:
                given["out_dtype"] = float32
            with self.subTest(case.method.__name__):
                if isinstance(result := case.method(**given), tilesmith.Call):
                    self.assert_all_set(case.method(**given).out)
                    result = result()
                self.assert_all_set(result)

    def test_nor_has_one_with_unrouted_tokens(self) -> None:
        x, w1, w2, _, weights = one_expert(1)
        ids = full(-1, 1, 1, dtype=int32)
        routed = kernels.moe_sort(ids, weights, 1, 16)
        inner = kernels.moe_gate_up(x, w1, routed)
        self.assert_all_set((routed, inner, kernels.moe_down(inner, w2, routed)))
        self.assert_all_set(kernels.moe(x, w1, w2, ids, weights))

    def test_packed_rows_outside_every_sequence_are_zeros(self) -> None:
        q, cache = varied(4, 1, 8), full(1, 1, 2, 1, 8)
        for expected, starts, options in [
            ([0, 1, 1, 0], (1, 3), {}),
            ([1, 0, 0, 0], (0, 4), {"max_q_len": 1}),
            ([0, 0, 0, 0], (0, 4), {"max_q_len": 0}),
        ]:
            lse = tensor((4, 1))
            out = kernels.attention(q, cache, cache, q_starts=integers(*starts), lse=lse, **options)
            self.assertEqual([out[i, 0, 7] for i in range(4)], expected)
            self.assertEqual([lse[i, 0] > -math.inf for i in range(4)], expected)

    def test_a_call_tells_pytorch_of_each_stream_that_it_runs_on(self) -> None:
        handle = ctypes.c_void_p()
        ctypes.CDLL(str(fake_torch.SIMULATOR)).hipStreamCreate(ctypes.byref(handle))
        a, side = full(1, 8, 64), fake_torch.Stream(handle.value)
        call = kernels.prepare_gemm(a, a.mT, split_k=2)
        sort = kernels.prepare_moe_sort(*one_expert(1)[3:], 1, 16)
        with mock.patch.object(fake_torch.cuda, "current_stream", lambda _: side):
            out = call()
            recorded = [each.address for each in side.recorded]
            self.assertEqual(set(recorded), {a.address, out.address, call._args.workspace})
            call()
            self.assertEqual((len(side.recorded), side.awaited), (len(recorded), []))
            self.assertIn(sort().token_ids, side.recorded)
            self.assertEqual(side.awaited, [fake_torch.Stream(0)])  # which clears those arrays
