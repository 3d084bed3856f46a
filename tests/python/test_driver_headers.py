"""Holds the runtime's declarations against HIP's and CUDA's real headers, where installed."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class DriverHeaders(unittest.TestCase):
    def check(self, driver: str, header: str, roots: list[str], mistakes: dict[str, str]) -> None:
        found = [f"{root}/include" for root in roots if Path(root, "include", header).exists()]
        if not found:
            self.skipTest(f"{header} is not installed")
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(ROOT / "runtime", Path(folder, "runtime"))
            ours = Path(folder, "runtime", "drivers", f"{driver}_api.h")
            command = ["g++", "-std=c++17", f"-DCHECK_{driver.upper()}", "-I.", f"-I{found[0]}"]
            command += [
                "-Iruntime/include",
                f"-I{ROOT}/build/rendered",
                f"-I{ROOT}",
                str(ROOT / "tests/fixtures/driver_headers.cpp"),
                "-o",
                "check",
            ]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertEqual(subprocess.run([Path(folder, "check")]).returncode, 0)

            text = ours.read_text()
            for right, wrong in mistakes.items():
                ours.write_text(text.replace(right, wrong))
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
                self.assertIn("static assertion failed", done.stderr, wrong)

    def test_hip(self) -> None:
        roots = [os.environ.get("ROCM_PATH", "/opt/rocm"), "/usr"]
        self.check("hip", "hip/hip_runtime_api.h", roots, {"size_t bytes": "int bytes"})

    def test_cuda(self) -> None:
        roots = [os.environ.get("CUDA_PATH", "/usr/local/cuda"), "/usr"]
        mistakes = {"cuMemAlloc_v2": "cuMemAlloc", "const uint32_t *box": "const uint64_t *box"}
        self.check("cuda", "cuda.h", roots, mistakes)
