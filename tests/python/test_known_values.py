"""Inputs that kernels are prone to get wrong, with results that are known from arithmetic alone.

They run on the simulator, and with PyTorch on a GPU too.
"""

import ctypes
import importlib
import importlib.util
import itertools
import math
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "runtime" / "python"))

import fake_torch
import tilesmith
from tilesmith._runtime._simulator import Options

ROOT = Path(__file__).resolve().parents[2]
CONFIG = """
local fp8 = %s
gemm { dtype = "f16", epilogue = each { "none", "add", "bilinear" }, tile = { 64, 64, 64 } }
attention { dtype = "bf16", dim = 64, tile = { 64, 64 }, scores = "bias" }
attention { dtype = "f16", dim = 64, tile = { 64, 64 } }
moe { dtype = each { "f16", "i8" }, x_type = "f16", tile = { 16, 64, 128 } }
moe { dtype = each { "f16", "i8" }, x_type = "f16", tile = { 16, 64, 128 }, form = "fused",
  reduce = each { "ordered", "atomic" } }
if fp8 then moe { dtype = "fp8", x_type = "f16", tile = { 16, 64, 128 } } end
"""
FP8 = {"gfx90a": None, "gfx1100": None, "gfx942": ("float8_e4m3fnuz", 0x40)}  # and its code for 1
HIDDEN = 128


class Cases:
    """For a TestCase with `torch`, `make` and `kernels`."""

    @classmethod
    def open_set(cls, arch, **options):
        cls.fp8 = FP8.get(arch, ("float8_e4m3fn", 0x38))
        scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        (scratch / "c.lua").write_text(CONFIG % str(bool(cls.fp8)).lower())
        command = [ROOT / "build/tilesmith", "build", "c.lua", "--arch", arch, "-o", "set"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=scratch)
        cls.kernels = cls.enterClassContext(tilesmith.KernelSet(scratch / "set", **options))

    def filled(self, shape, dtype, value):
        """`value` is a number, or a function of the indices."""
        at = value if callable(value) else lambda *_: value
        values = list(itertools.starmap(at, itertools.product(*map(range, shape))))
        return self.make(shape, values, getattr(self.torch, dtype))

    def on_each_instance(self, method, *operands, expected, **options):
        """Holds every instance that serves the call against `expected`: {indices: value}."""
        served = []
        for name in self.kernels.instances():
            if not name.startswith(method):
                continue
            try:
                out = getattr(self.kernels, method)(*operands, instance=name, **options)
            except tilesmith.TilesmithError as error:
                if error.status != tilesmith.Status.NOT_SERVED:
                    raise
                continue
            served.append(name)
            share = 2**-8 if out.dtype == self.torch.bfloat16 else 2**-10
            for place, value in expected.items():
                found = float(out[place])
                right = (
                    math.isnan(found)
                    if math.isnan(value)
                    else abs(found - value) <= share * abs(value)
                )
                self.assertTrue(right, f"{name}{place} is {found}, not {value}")
        self.assertTrue(any("general" not in name for name in served), served)

    def test_parts_of_the_keys_keep_their_shares_under_huge_scores(self):
        v = self.filled((1, 200, 1, 64), "bfloat16", lambda b, key, *_: key >= 198)
        for query, bias, split_kv in itertools.product((0, 256), (0, -1e9), (1, 2, 4)):
            q, k = (self.filled((1, n, 1, 64), "bfloat16", query) for n in (1, 200))
            options = {"bias": self.filled((1, 1, 1, 200), "bfloat16", bias), "split_kv": split_kv}
            self.on_each_instance("attention", q, k, v, expected={(0, 0, 0, 0): 0.01}, **options)

    def test_small_weights_count_beside_a_dominant_key(self):
        q = self.filled((1, 1, 1, 64), "float16", lambda *at: at[3] == 0)
        k = self.filled((1, 4096, 1, 64), "float16", lambda b, key, h, i: 80 * (key == 4095))
        v = self.filled((1, 4096, 1, 64), "float16", 1)
        self.on_each_instance("attention", q, k, v, split_kv=1, expected={(0, 0, 0, 0): 1})

    def test_packed_rows_that_no_sequence_has_are_zero(self):
        ones, starts = (
            self.filled((48, 1, 64), "float16", 1),
            self.make((3,), [0, 20, 33], self.torch.int32),
        )
        expected = {(row, 0, 63): float(row < 33) for row in range(48)}
        for split_kv in (1, 2):
            out = self.filled((48, 1, 64), "float16", 7)
            options = {"q_starts": starts, "kv_starts": starts, "split_kv": split_kv, "out": out}
            self.on_each_instance("attention", ones, ones, ones, expected=expected, **options)

    def test_alpha_and_beta_are_as_in_blas(self):
        ones = self.filled((8, 64), "float16", 1)
        tens, nans = (self.filled((8, 8), "float16", value) for value in (10, math.nan))
        for options, value in [
            ({"alpha": 2}, 128),
            ({"alpha": 2, "epilogue": "add", "d": [tens]}, 138),
            ({"beta": 2, "epilogue": "add", "d": [tens]}, 84),
            ({"alpha": 2, "beta": 0, "epilogue": "bilinear", "d": [nans]}, 128),
        ]:
            self.on_each_instance("gemm", ones, ones.mT, expected={(7, 7): value}, **options)

    def test_slices_of_k_may_leave_the_range_of_the_output(self):
        a = self.filled((8, 256), "float16", lambda row, k: {0: 800, 255: -700}.get(k, 0))
        b = self.filled((8, 256), "float16", 100)
        for reduce in ("ordered", "atomic"):
            self.on_each_instance("gemm", a, b.mT, split_k=2, reduce=reduce, expected={(7, 7): 1e4})

    def layer(self, x, dtype, w1, w2, inter=128, scales=(None, None)):
        """Two tokens go to one expert. Weights are functions of row and column."""
        view = getattr(self.torch, self.fp8[0] if dtype == "uint8" else dtype)
        experts = [
            tilesmith.Experts(
                self.kernels.pack_weights(
                    self.filled(shape, dtype, lambda e, row, k, at=at: at(row, k)).view(view),
                    gated=at is w1,
                ),
                scale and self.filled((1,), "float32", scale),
            )
            for shape, at, scale in zip(
                [(1, 2 * inter, HIDDEN), (1, HIDDEN, inter)], (w1, w2), scales, strict=True
            )
        ]
        routing = self.filled((2, 1), "int32", 0), self.filled((2, 1), "float32", 1)
        return self.filled((2, HIDDEN), "float16", x), *experts, *routing

    def test_halves_of_the_down_product_may_leave_the_range_of_the_output(self):
        halves = {0: 800, 511: -700}
        layer = self.layer(
            10, "float16", lambda row, k: k == 0, lambda row, k: halves.get(k, 0), 512
        )
        for options in ({"form": "fused"}, {"form": "staged", "split_k": 2}):
            for reduce in ("ordered", "atomic"):
                self.on_each_instance(
                    "moe",
                    *layer,
                    reduce=reduce,
                    expected={(1, 5): 1e4 / (1 + math.exp(-10))},
                    **options,
                )

    def test_an_intermediate_on_its_way_to_8_bits_may_pass_f16(self):
        for dtype, one in [("int8", 1)] + ([("uint8", self.fp8[1])] if self.fp8 else []):
            w1, w2 = (lambda row, k, one=one: one * (k == 0) for _ in range(2))
            layer = self.layer(300, dtype, w1, w2, scales=(1, 2**-10))
            self.on_each_instance("moe", *layer, scale="tensor", expected={(1, 5): 87.89})

    def test_nan_in_a_token_fills_its_row_alone(self):
        def x(token, k):
            return math.nan if (token, k) == (0, 77) else 20

        layer = self.layer(x, "int8", lambda row, k: k == 0, lambda row, k: k == 0, scales=(1, 1))
        expected = {(0, 0): math.nan, (0, HIDDEN - 1): math.nan, (1, 0): 400}
        self.on_each_instance("moe", *layer, scale="tensor", expected=expected)

    def test_a_limit_clamps_any_activation(self):
        layer = self.layer(20, "float16", lambda row, k: k == 0, lambda row, k: k == 0)
        self.on_each_instance("moe", *layer, act="silu", limit=10, expected={(1, 5): 99.995})


class Simulated(Cases):
    torch, make = fake_torch, staticmethod(fake_torch.tensor)

    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(mock.patch.dict(sys.modules, torch=fake_torch))
        simulator = ctypes.CDLL(str(fake_torch.SIMULATOR))
        simulator.ts_sim_configure(ctypes.byref(Options(arch=cls.arch.encode())))
        cls.open_set(cls.arch, library=str(fake_torch.SIMULATOR))


class OnGfx90a(Simulated, unittest.TestCase):
    arch = "gfx90a"


class OnGfx942(Simulated, unittest.TestCase):
    arch = "gfx942"


@unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
class OnTheGpu(Cases, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.torch = torch = importlib.import_module("torch")
        if not torch.cuda.is_available():
            raise unittest.SkipTest("needs a GPU")
        name = getattr(torch.cuda.get_device_properties(0), "gcnArchName", "")
        cls.open_set(name.partition(":")[0] if torch.version.hip else "sm_90")

    def make(self, shape, values, dtype):
        return self.torch.tensor(values, dtype=dtype, device="cuda").reshape(shape)


if __name__ == "__main__":
    unittest.main()
