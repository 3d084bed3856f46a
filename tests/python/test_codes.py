"""Every code of the narrow types goes through a simulated kernel, and is held against a table.

A row has one code among zeros, so that NaN and infinity spoil no other. Each format runs on one
architecture and type; TILESMITH_TEST_ALL_CODES=1 runs it on all of them.
"""

import itertools
import math
import os
import tempfile
import unittest
import warnings
from pathlib import Path

from checkpoint_formulas import E2M1, EVENS_FIRST, bfloat16, dense, e4m3, pairs, words
from simulated import build_set, simulate, tilesmith
from with_numpy import np

K = 32
TYPES = {"bf16": bfloat16, "f16": np.float16}
KEYS = {name: f'weights = "{name}"' for name in ("mxfp4", "nvfp4", "mxfp8")}
KEYS |= {name: f'weights = "{name}", scale = "row"' for name in ("fp8", "i8")}
KEYS |= {"int4": 'weights = "int4", zeros = true'}
RUNS = [
    ("mxfp4", "gfx950", "f16"),
    ("nvfp4", "gfx1100", "f16"),
    ("mxfp8", "gfx1100", "bf16"),
    ("fp8", "gfx942", "f16"),
    ("i8", "gfx942", "bf16"),
    ("int4", "gfx950", "bf16"),
]
if os.environ.get("TILESMITH_TEST_ALL_CODES"):
    RUNS = list(itertools.product(KEYS, ("gfx942", "gfx950", "gfx1100"), TYPES))
MX_PRODUCTS = [("mxfp4", "mxfp4"), ("mxfp8", "mxfp8"), ("mxfp8", "mxfp4")]


def e4m3_value(code):
    exponent, eighths = code >> 3 & 15, code & 7
    size = math.ldexp(8 + eighths, exponent - 10) if exponent else math.ldexp(eighths, -9)
    return math.nan if code & 127 == 127 else -size if code & 128 else size


E4M3 = np.array([e4m3_value(code) for code in range(256)])
E8M0 = np.array([math.ldexp(1, code - 127) for code in range(255)] + [math.nan])
# Where e4m3's values leave the ranges of f16 and of bf16, at either end.
SOME_E8M0 = [0, 1, 8, 104, 112, 120, 127, 134, 135, 143, 246, 247, 254, 255]


def setUpModule():
    global FOLDER
    entries = [f'arch = "{arch}", dtype = "{dtype}", {KEYS[name]}' for name, arch, dtype in RUNS]
    entries += [f'arch = "gfx950", dtype = "{a}", weights = "{b}"' for a, b in MX_PRODUCTS]
    config = "\n".join(f"flatmm {{ general = true, {entry} }}" for entry in entries)
    FOLDER = build_set(config, Path(unittest.enterModuleContext(tempfile.TemporaryDirectory())))


def each_with_each(first, second):
    return (it.ravel().astype(np.uint8) for it in np.meshgrid(first, second))


def one_in_each_row(codes, others=0):
    """Every place in a row comes up."""
    rows = np.arange(len(codes))
    matrix = np.zeros((len(codes), K), np.uint8) + np.reshape(others, (-1, 1)).astype(np.uint8)
    matrix[rows, (rows + rows // K) % K] = codes
    return matrix


def mx(name):
    """Its values and scales as tensors, and what each row's code stands for."""
    if name == "mxfp4":
        codes, scales = each_with_each(range(16), range(256))
        return pairs(one_in_each_row(codes)), scales[:, None], E2M1[codes] * E8M0[scales]
    codes, scales = each_with_each(range(256), SOME_E8M0)
    return one_in_each_row(codes).view(e4m3), scales[:, None], E4M3[codes] * E8M0[scales]


def checkpoint(name):
    """Its format and tensors, and what each row's code stands for."""
    if name in ("mxfp4", "mxfp8"):
        weight, scales, values = mx(name)
        return "quark", {"weight": weight, "weight_scale": scales}, values
    if name == "nvfp4":
        codes, scales = each_with_each(range(16), range(256))
        nibbles = one_in_each_row(codes)
        # The half of the row that lacks the code has another scale.
        both = np.where(
            nibbles.reshape(-1, 2, 16).any(2) | (codes == 0)[:, None], scales[:, None], 1
        )
        tensors = {"weight": pairs(nibbles), "weight_scale": both.astype(np.uint8).view(e4m3)}
        return "modelopt", tensors | {"weight_scale_2": np.ones(1, "f")}, E2M1[codes] * E4M3[scales]
    if name == "int4":
        codes, zeros = (np.tile(it, 3) for it in each_with_each(range(16), range(16)))
        scales = np.repeat(np.float32([1, -251 / 64, 173 / 2**14]), 256)
        tensors = {"qweight": words(one_in_each_row(codes, zeros).T, EVENS_FIRST)}
        tensors |= {"qzeros": words(zeros[None], EVENS_FIRST), "scales": scales[None]}
        return (
            "awq",
            {name: dense(it) for name, it in tensors.items()},
            (1.0 * codes - zeros) * scales,
        )
    codes = np.arange(256, dtype=np.uint8)
    weight = one_in_each_row(codes).view(e4m3 if name == "fp8" else np.int8)
    values = E4M3 if name == "fp8" else codes.view(np.int8)
    return "quark", {"weight": weight, "weight_scale": np.ones(1, "f")}, values


class Codes(unittest.TestCase):
    def setUp(self):
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("ignore", tilesmith.GeneralInstanceWarning)
        self.enterContext(np.errstate(over="ignore"))

    def assert_values(self, found, values, dtype, slack=0):
        """They round to the type. None of these architectures' matrix units flushes subnormals."""
        expected = values.astype(dtype).astype(np.float32)
        np.testing.assert_allclose(found.ravel(), expected, rtol=0, atol=slack)

    def test_as_weights_of_16_bit_activations(self):
        for name, arch, dtype in RUNS:
            with self.subTest(name, arch=arch, dtype=dtype), simulate(FOLDER, arch) as kernels:
                format, tensors, values = checkpoint(name)
                w = kernels.load_weights(tensors, format, dtype=dtype)
                y = kernels.flatmm(np.ones((1, K), TYPES[dtype]), w, out_dtype=np.float32)
                # Without gfx950's conversions, mxfp8 is cut off among bf16's subnormals.
                is_cut = name == "mxfp8" and arch != "gfx950"
                self.assert_values(y, values, TYPES[dtype], slack=2**-133 * is_cut)

    def test_on_either_side_of_the_scaled_instruction(self):
        kernels = self.enterContext(simulate(FOLDER, "gfx950"))
        one = np.full((1, 1), 127, np.uint8)
        ones = {"mxfp4": (pairs(np.full((1, K), 2)), one), "mxfp8": (np.ones((1, K), e4m3), one)}
        for (a_type, b_type), side in itertools.product(MX_PRODUCTS, "ab"):
            with self.subTest(a=a_type, b=b_type, codes_in=side):
                *coded, values = mx(a_type if side == "a" else b_type)
                (a, a_scale), b = (coded, ones[b_type]) if side == "a" else (ones[a_type], coded)
                w = kernels.pack_weights(*b, weights=b_type)
                y = kernels.flatmm(a, w, a_scale=a_scale, out_dtype=np.float32)
                self.assert_values(y, values, np.float32)
