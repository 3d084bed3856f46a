"""A running process loads a set's library as it is now, and with PyTorch's HIP runtime."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "runtime" / "python"))

import fake_torch
import tilesmith
from tilesmith._runtime import _library

ROOT = Path(__file__).resolve().parents[2]

# Both epilogues give the same instance's name, so only the code tells them apart.
CONFIG = """
epilogue { name = "mine", expr = "acc * %d" }
gemm { arch = "gfx942", dtype = "bf16", out = "f32", tile = { 32, 32, 32 }, epilogue = "mine" }
"""


class InAFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.set = self.folder / "set"
        self.compiler = self.folder / "cc"
        self.compiler.write_text('#!/bin/sh\nexec clang-22 "$@"\n')
        self.compiler.chmod(0o755)
        self.build(2)

    def run_tool(self, command, factor, *options):
        (self.folder / "c.lua").write_text(CONFIG % factor)
        tool = [ROOT / "build" / "tilesmith", command, "c.lua", "-o", "set", "--only", "*mine"]
        subprocess.run([*tool, *options], cwd=self.folder, check=True, capture_output=True)

    def build(self, factor):
        self.run_tool("build", factor, "--compiler", self.compiler)


class Rebuilding(InAFolder):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.dict(sys.modules, torch=fake_torch))

    def open(self, folder=None):
        return tilesmith.KernelSet(folder or self.set, library=str(fake_torch.SIMULATOR))

    def factor_of(self, kernels):
        ones = fake_torch.tensor((32, 32), [1] * 1024, fake_torch.bfloat16)
        product = kernels.gemm(ones, ones.mT, epilogue="mine", out_dtype=fake_torch.float32)
        return product[0, 0] / 32

    def test_opening_again_runs_the_new_kernels(self):
        first = self.open()
        self.assertEqual(self.factor_of(first), 2)
        shutil.copytree(self.set, self.folder / "first")
        self.build(3)
        with self.open() as second:
            self.assertEqual((self.factor_of(first), self.factor_of(second)), (2, 3))
        first.close()
        # Overwriting in place keeps each file's inode.
        shutil.copytree(self.folder / "first", self.set, dirs_exist_ok=True)
        self.assertEqual(self.factor_of(self.open()), 2)
        self.assertIs(_library.load(self.set), _library.load(self.folder / "first"))

    def test_an_old_library_is_refused(self):
        self.open().close()
        old = (self.set / "libtilesmith.so").read_bytes()
        self.run_tool("generate", 3)
        self.assertRaisesRegex(tilesmith.TilesmithError, "`tilesmith build` makes", self.open)
        subprocess.run(["ninja", "-C", self.set, "kernels"], check=True, capture_output=True)
        self.assertRaisesRegex(tilesmith.TilesmithError, "`tilesmith build` makes", self.open)
        (self.set / "libtilesmith.so").write_bytes(old)
        self.assertRaisesRegex(tilesmith.TilesmithError, "is older than ", self.open)
        self.build(3)
        self.assertEqual(self.factor_of(self.open()), 3)
        self.compiler.write_text(self.compiler.read_text() + "# edited\n")
        self.assertRaisesRegex(tilesmith.TilesmithError, "is older than .*/cc;", self.open)
        (self.set / ".unfinished").mkdir()
        self.assertRaisesRegex(tilesmith.TilesmithError, "half generated", self.open)

    def test_a_set_that_travels_opens(self):
        far, bare = self.folder / "far", self.folder / "bare"
        shutil.copytree(self.set, far)
        os.utime(far / "libtilesmith.so", (0, 0))
        self.compiler.write_text("another release")
        self.assertEqual(self.factor_of(self.open(far)), 2)
        self.compiler.unlink()
        self.assertEqual(self.factor_of(self.open()), 2)
        bare.mkdir()
        subprocess.run(
            ["strip", far / "libtilesmith.so", "-o", bare / "libtilesmith.so"], check=True
        )
        self.assertEqual(self.factor_of(self.open(bare)), 2)
        (bare / "libtilesmith.so").write_bytes(b"")
        self.assertRaisesRegex(tilesmith.TilesmithError, "empty", self.open, bare)

    def test_a_table_for_another_device_is_noted(self):
        instance = self.open().instances()[0]
        line = "gemm m=32 n=32 k=32 out=f32 epilogue=mine"
        for count, log in ((228, self.assertLogs), (304, self.assertNoLogs)):
            row = f"gfx942 cus={count} | {line} | {instance} split=1 us=1"
            (self.folder / "t.txt").write_text(row)
            self.run_tool("build", 2, "--compiler", self.compiler, "--tuning", "t.txt")
            with log("tilesmith"):
                self.open()

    def test_a_predicted_row_is_not_called_measured(self):
        line = "gemm m=32 n=32 k=32 out=f32 epilogue=mine"
        row = f"gfx942 cus=304 | {line} | {self.open().instances()[0]} split=1 predicted_us=7"
        (self.folder / "t.txt").write_text(row)
        self.run_tool("build", 2, "--compiler", self.compiler, "--tuning", "t.txt")
        x = fake_torch.ones((32, 32), fake_torch.bfloat16, "cuda:0")
        call = self.open().prepare_gemm(x, x.mT, epilogue="mine", out_dtype=fake_torch.float32)
        chosen = call.selection
        self.assertEqual(
            (chosen.basis, chosen.measured_us, chosen.predicted_us), ("predicted", None, 7)
        )

    def test_checksums_are_those_of_cksum(self):
        for contents in (b"", b"a", bytes(range(256)), os.urandom(70000)):
            printed = subprocess.run(["cksum"], input=contents, check=True, capture_output=True)
            self.assertEqual(_library._cksum(contents), printed.stdout.decode().strip())


# As ROCm's PyTorch does, it loads a HIP runtime of its own.
TORCH = """
import ctypes, sys, types
hip = ctypes.CDLL(__path__[0] + "/libamdhip64.so", ctypes.RTLD_GLOBAL)
cuda = types.SimpleNamespace(is_available=lambda: False)
version = sys.modules["torch.version"] = types.SimpleNamespace(hip="7.0")
"""


class OneHipRuntime(InAFolder):
    def run_python(self, script, *paths):
        package, rocm = self.folder / "site" / "torch", self.folder / "rocm" / "lib"
        for place in (package, rocm):
            place.mkdir(parents=True)
            shutil.copy(ROOT / "build" / "mocks" / "libhip.so", place / "libamdhip64.so")
        (package / "__init__.py").write_text(TORCH)
        search = os.pathsep.join((str(ROOT / "runtime" / "python"), *paths))
        # Without site packages, a real PyTorch stays out of it.
        return subprocess.run(
            [sys.executable, "-BSc", f"import sys, tilesmith\n{script}"],
            cwd=self.folder,
            env={"PYTHONPATH": search, "ROCM_PATH": str(rocm.parent)},
            capture_output=True,
            text=True,
            check=False,
        )

    def test_a_set_opened_first_takes_that_of_pytorch(self):
        script = "tilesmith.KernelSet('set'); import torch; print(open('/proc/self/maps').read())"
        ran = self.run_python(script, "site")
        self.assertIn("site/torch/libamdhip64.so", ran.stdout, ran.stderr)
        self.assertNotIn("rocm/lib", ran.stdout)

    def test_tensors_of_another_are_refused(self):
        script = (
            "kernels = tilesmith.KernelSet('set'); sys.path.append('site'); import torch\n"
            "from fake_torch import *; a = Tensor(256, (32, 32), (32, 1), bfloat16)\n"
            "kernels.gemm(a, a.mT)"
        )
        ran = self.run_python(script, str(Path(__file__).parent))
        self.assertIn("import torch before opening", ran.stderr)
