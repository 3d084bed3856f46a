"""The module as users get it: installed with pip outside the checkout, with the program in it."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Downloaded once for each Python, so that later runs need no network.
NEEDED = ["hatchling", "numpy", "ml_dtypes", "ninja"]
WHEELS = ROOT / "build" / f"pip-{sys.implementation.cache_tag}"
# All that a machine has beside the kernel compiler, which brings the last two with it.
PROGRAMS = "sh cat chmod cksum cmp dirname head mkdir mktemp mv readlink rm sed sort stat tail tr"
PROGRAMS += " uname xargs ar ld"
CONFIG = """
gemm { arch = "gfx90a", general = true }
gemm { arch = "gfx942", tile = { 32, 32, 32 }, epilogue = "bias+relu" }
gemm { arch = "gfx942", dtype = "fp8", general = true }
flatmm { arch = "gfx942", weights = "int4", general = true }
moe { arch = "gfx942", general = true }
attention { arch = "gfx942", general = true, dim = each { 256, 576 } }
"""


class Installed(unittest.TestCase):
    @classmethod
    def attempt(cls, *command, **variables):
        environment = cls.environment | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, cwd=cls.folder, env=environment, text=True, **pipes)

    @classmethod
    def run_there(cls, *command, **variables):
        done = cls.attempt(*command, **variables)
        assert done.returncode == 0, f"{command}:\n{done.stdout}"
        return done.stdout

    @classmethod
    def setUpClass(cls):
        cls.folder = folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        dropped = ("PYTHON", "GIT_", "CC", "TILESMITH_")
        cls.environment = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
        cls.environment |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1"}
        cls.python, cls.program = folder / "venv/bin/python", folder / "venv/bin/tilesmith"

        # A repository of the working tree's files, committed or not.
        left_out = shutil.ignore_patterns(".git", "tests", "__pycache__", "*.so")
        shutil.copytree(
            ROOT,
            folder / "source",
            ignore=lambda at, names: {*left_out(at, names), *["build"] * (Path(at) == ROOT)},
        )
        git = ["git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@invalid"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add the sources"]):
            cls.run_there(*git, *step)

        cls.run_there(sys.executable, "-m", "venv", "venv")
        pip = cls.python, "-m", "pip"
        if not WHEELS.exists():
            cls.run_there(*pip, "download", "--only-binary=:all:", "--dest", "wheels", *NEEDED)
            shutil.move(folder / "wheels", WHEELS)
        (folder / "quick-cc").write_text('#!/bin/sh\nexec gcc "$@" -O0 -g0\n')
        (folder / "quick-cc").chmod(0o755)
        offline, url = ("--no-index", "--find-links", WHEELS), (folder / "source").as_uri()
        wheel = *pip, "wheel", *offline, "--no-deps", "--wheel-dir", "dist", f"git+{url}"
        cls.unbuilt = cls.attempt(*wheel, CC="false")
        cls.run_there(*wheel, CC=str(folder / "quick-cc"))
        (cls.wheel,) = (folder / "dist").iterdir()
        cls.run_there(*pip, "install", *offline, "--no-compile", f"{cls.wheel}[numpy]")

        (folder / "bare").mkdir()
        for name in PROGRAMS.split():
            (folder / "bare" / name).symlink_to(shutil.which(name))
        cls.bare = {"PATH": f"{folder}/bare", "ROCM_PATH": "/nowhere", "CUDA_PATH": "/nowhere"}

    def test_the_wheel_is_named_for_its_version_and_platform(self):
        version = self.run_there(self.program, "--version").split()[1]
        self.assertRegex(self.wheel.name, rf"^tilesmith-{version}-cp311-abi3-manylinux_2_\d+_")

    def test_sources_that_do_not_build_say_what_they_need(self):
        self.assertNotEqual(self.unbuilt.returncode, 0)
        self.assertRegex(self.unbuilt.stdout, "its sources need: gcc .* liblua5.4-dev")

    def test_importing_leaves_pytorch_alone(self):
        (self.folder / "traps").mkdir()
        for name in ("torch", "transformers"):
            (self.folder / f"traps/{name}.py").write_text("raise SystemExit(3)")
        script = "from tilesmith import *; import tilesmith; print(tilesmith.__file__)"
        where = Path(self.run_there(self.python, "-c", script, PYTHONPATH="traps").strip())
        self.assertTrue(where.is_relative_to(self.folder / "venv"), where)
        self.assertTrue(where.with_name("py.typed").exists())
        self.run_there(self.python, "-c", "import tilesmith._eager")

    def test_a_kernel_compiler_is_all_that_it_needs(self):
        stock = "build", "norm", "--only", "norm_bf16_c64_r1", "-o", "small", "--arch"
        for arch, wanted in (("gfx942", "amdclang .* clang-22"), ("sm_90", "nvcc")):
            done = self.attempt(self.program, *stock, arch, **self.bare)
            self.assertEqual(done.returncode, 1)
            self.assertRegex(done.stdout, f"no compiler for {arch}: .*{wanted}")
        (self.folder / "bare/clang-22").symlink_to("/usr/bin/clang-22")
        self.run_there(self.program, *stock, "gfx942", **self.bare)
        verified = self.run_there(self.program, "verify", "small", "--simulate", **self.bare)
        self.assertRegex(verified, r"[1-9]\d* passed")

    def test_the_module_runs_a_set_on_its_own_simulator(self):
        (self.folder / "c.lua").write_text(CONFIG)
        compiler = {"CC": os.environ.get("CC", "cc"), "CCACHE_DIR": str(ROOT / "build/ccache")}
        self.run_there(self.program, "build", "c.lua", "--prefix", "app", "-o", "set", **compiler)
        for cases in ("numpy_cases.py", "serving_cases.py"):
            shutil.copy(Path(__file__).with_name(cases), self.folder)
        cases = "-m", "unittest", "numpy_cases", "serving_cases"
        report = self.run_there(self.python, *cases, PATH=str(self.program.parent))
        self.assertRegex(report, r"Ran [1-9]\d* tests? in .*\n\nOK\n")
