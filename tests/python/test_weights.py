"""flatmm, scales, packing and quantising through the tilesmith module, on the simulator."""

import dataclasses
import itertools
import math
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "runtime" / "python"))

import fake_torch
import tilesmith
from fake_torch import Tensor, bfloat16, float32, int8

ROOT = Path(__file__).resolve().parents[2]
CONFIG = """
local tile = { 32, 64, 128 }
flatmm { arch = 'gfx942', tile = tile, weights = 'int4' }
flatmm { arch = 'gfx942', tile = tile, dtype = 'i8', scale = 'row', gated = 'relu' }
gemm { arch = 'gfx942', tile = tile, dtype = 'fp8', scale = 'block' }
"""


def counting(dtype: str, *shape: int) -> Tensor:
    """Whole numbers from -7 to 7. Any 15 in a row include both ends."""
    return fake_torch.tensor(shape, [(i * 4) % 15 - 7 for i in range(math.prod(shape))], dtype)


def scales(*shape: int) -> Tensor:
    return fake_torch.tensor(shape, [1 + i for i in range(math.prod(shape))])


class OnTheSimulator(unittest.TestCase):
    folder: Path
    kernels: tilesmith.KernelSet

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()), "set")
        cls.enterClassContext(mock.patch.dict(sys.modules, torch=fake_torch))
        config = folder.with_name("c.lua")
        config.write_text(CONFIG)
        command = [ROOT / "build/tilesmith", "build", config, "-o", folder, "--only", "*general*"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        opened = tilesmith.KernelSet(folder, library=str(fake_torch.SIMULATOR))
        cls.kernels = cls.enterClassContext(opened)

    def test_quantises_packs_and_multiplies_int4(self) -> None:
        a, plain = counting(bfloat16, 3, 47), counting(bfloat16, 5, 47)
        nibbles, group_scales = self.kernels.quantise_4bit(plain, group=32)
        packed = self.kernels.pack_weights(nibbles, group_scales, weights="int4", group=32, k=47)
        self.assertEqual((packed.order, packed.order_version), ("nibbles16x32", 1))
        e = self.kernels.flatmm(a, packed, out_dtype=float32)
        for i, j in itertools.product(range(3), range(5)):
            self.assertEqual(e[i, j], sum(a[i, k] * plain[j, k] for k in range(47)))
        back, scales_back = self.kernels.unpack_weights(packed)
        self.assertEqual(back.contents(), nibbles.contents())
        self.assertEqual(scales_back and scales_back.contents(), group_scales.contents())

    def test_gates_batches_of_weights_with_row_scales(self) -> None:
        a, plain = counting(int8, 3, 22), counting(int8, 2, 8, 22)
        a_scale, b_scale = scales(3), scales(8, 2).mT
        packed = self.kernels.pack_weights(plain, gated=True)
        e = self.kernels.flatmm(
            a,
            packed,
            gated="relu",
            scale="row",
            a_scale=a_scale,
            b_scale=b_scale,
            out_dtype=float32,
        )
        for n, i, j in itertools.product(range(2), range(3), range(4)):
            gate, up = (
                a_scale[i,] * b_scale[n, row] * sum(a[i, k] * plain[n, row, k] for k in range(22))
                for row in (j, 4 + j)
            )
            self.assertAlmostEqual(e[n, i, j], max(gate, 0) * up, delta=abs(gate * up) * 2**-23)

    def test_multiplies_converted_fp8_with_block_scales(self) -> None:
        def in_fnuz(matrix: Tensor, rows: int) -> Tensor:
            values, found = self.kernels.quantise(matrix, fake_torch.float8_e4m3fn, (rows, 128))
            converted, factor = self.kernels.convert_fp8(values, fake_torch.float8_e4m3fnuz)
            self.assertEqual(factor * found[0, 0], 1 / 32)  # so the values are stored times 32
            return converted

        a, b = counting(float32, 2, 290), counting(float32, 130, 290)
        a_scale, b_scale = scales(3, 2).mT, scales(2, 3).mT
        options = {"scale": "block", "a_scale": a_scale, "b_scale": b_scale, "out_dtype": float32}
        e = self.kernels.gemm(in_fnuz(a, 1), in_fnuz(b, 128).mT, **options)
        for i, j in itertools.product(range(2), (0, 127, 129)):
            terms = (
                a[i, k] * b[j, k] * a_scale[i, k // 128] * b_scale[k // 128, j // 128]
                for k in range(290)
            )
            self.assertEqual(e[i, j], 32 * 32 * sum(terms))

    def test_gemm_quantises_16_bit_activations(self) -> None:
        a, b_scale = counting(bfloat16, 2, 290), scales(3, 1)
        b, _ = self.kernels.quantise(counting(float32, 3, 290), fake_torch.float8_e4m3fnuz)
        e = self.kernels.gemm(a, b.mT, scale="block", b_scale=b_scale)
        codes, a_scale = self.kernels.quantise(a, fake_torch.float8_e4m3fnuz, (1, 128))
        given = self.kernels.gemm(codes, b.mT, scale="block", a_scale=a_scale, b_scale=b_scale)
        self.assertEqual((e.dtype, e.contents()), (bfloat16, given.contents()))
        self.assertNotEqual(e[1, 2], 0)

    def test_the_device_packs_without_the_host_and_alike(self) -> None:
        plain = counting(bfloat16, 3, 20, 40)
        on_host = self.kernels.pack_weights(plain.cpu(), gated=True)
        with mock.patch.object(Tensor, "cpu", side_effect=AssertionError("it was copied")):
            packed = self.kernels.pack_weights(plain, gated=True)
        self.assertEqual((on_host.data.device, packed.data.device), ("cpu", "cuda:0"))
        self.assertEqual(packed.data.contents(), on_host.data.contents())
        self.assertEqual(self.kernels.pack_weights(counting(int8, 0, 4, 8)).data.shape, (0, 512))
        with tilesmith.KernelSet(self.folder, select_for_arch="gfx942") as without_device:
            elsewhere = without_device.pack_weights(plain, gated=True).data
        self.assertEqual(
            (elsewhere.device, elsewhere.contents()), ("cuda:0", packed.data.contents())
        )

    def test_refuses_what_does_not_fit(self) -> None:
        pack, flatmm, changed = self.kernels.pack_weights, self.kernels.flatmm, dataclasses.replace
        a, plain = counting(int8, 3, 32), counting(int8, 4, 32)
        w = pack(plain)
        cases: dict[str, Callable[[], object]] = {
            "packed for i8": lambda: flatmm(counting(float32, 3, 32), w),
            "x_type needs a scale": lambda: flatmm(counting(bfloat16, 3, 32), w),
            "a has 31 columns": lambda: flatmm(counting(int8, 3, 31), w),
            "packed with gated=False": lambda: flatmm(a, w, gated="relu"),
            "version 2, but": lambda: flatmm(a, changed(w, order_version=2)),
            "not 1024 bytes": lambda: flatmm(a, changed(w, n=17)),
            "a_scale is missing": lambda: flatmm(a, w, scale="row"),
            "a_scale is given": lambda: flatmm(a, w, a_scale=scales(3)),
            "a_scale has shape (4,)": lambda: flatmm(a, w, scale="row", a_scale=scales(4)),
            "not torch.float32": lambda: flatmm(a, w, scale="tensor", a_scale=a),
            "need group_scales": lambda: pack(plain, weights="int4"),
            "load_weights takes it": lambda: pack(plain, weights="nvfp4"),
            "not torch.float8_e4m3fn": lambda: pack(plain, weights="fp8"),
            "weights is 'nf4'": lambda: pack(plain, weights="nf4"),
            "of shape (2, 32)": lambda: pack(a, gated=True),
        }
        for message, call in cases.items():
            with self.assertRaises(tilesmith.TilesmithError) as caught:
                call()
            self.assertIn(message, str(caught.exception))
