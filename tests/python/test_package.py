"""The module as users get it: installed with pip outside the checkout, beside an installed tool."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Downloaded once for each Python, so that later runs need no network.
NEEDED = ["hatchling", "numpy", "ml_dtypes"]
WHEELS = ROOT / "build" / f"wheels-{sys.implementation.cache_tag}"
PACKAGED = ["pyproject.toml", "LICENSE", "docs/python.md", "runtime/include", "runtime/python"]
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
    def run_there(cls, *command):
        done = subprocess.run(
            command, cwd=cls.folder, env=cls.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    @classmethod
    def pip(cls, command, *arguments):
        offline = ["--no-index", "--find-links", WHEELS] if command in ("install", "wheel") else []
        return cls.run_there("python", "-m", "pip", command, *offline, *arguments)

    @classmethod
    def setUpClass(cls):
        cls.folder = folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "GIT_"))}
        inherited.pop("TILESMITH_HIP_LIBRARY", None)
        cls.environment = inherited | {
            "PATH": f"{folder}/venv/bin:{folder}/usr/bin:{os.environ['PATH']}",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_CACHE_DIR": "1",
        }
        cls.run_there(ROOT / "tools/install", "--from", ROOT / "build", "--prefix", folder / "usr")
        (folder / "c.lua").write_text(CONFIG)
        cls.run_there("tilesmith", "build", "c.lua", "--prefix", "app", "-o", "set")
        for cases in ("numpy_cases.py", "serving_cases.py"):
            shutil.copy(Path(__file__).with_name(cases), folder)

        # A repository of the working tree's files, committed or not.
        (folder / "source").mkdir()
        subprocess.run(
            ["cp", "-r", "--parents", *PACKAGED, folder / "source"], cwd=ROOT, check=True
        )
        shutil.copy(ROOT / ".gitignore", folder / "source")
        git = ["git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@invalid"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add the module"]):
            cls.run_there(*git, *step)

        cls.run_there(sys.executable, "-m", "venv", "venv")
        if not WHEELS.exists():
            cls.pip("download", "--only-binary=:all:", "--dest", "wheels", *NEEDED)
            shutil.move(folder / "wheels", WHEELS)

    def install_and_test(self, requirements, *cases):
        self.pip("uninstall", "--yes", "tilesmith", "ml_dtypes")
        self.pip("install", "--no-compile", *requirements)
        where = self.run_there("python", "-c", "import tilesmith; print(tilesmith.__file__)")
        self.assertTrue(Path(where.strip()).is_relative_to(self.folder / "venv"), where)
        self.assertTrue(Path(where.strip()).with_name("py.typed").exists())
        report = self.run_there("python", "-m", "unittest", *cases)
        self.assertRegex(report, r"Ran [1-9]\d* tests? in .*\n\nOK\n")

    def test_from_a_wheel(self):
        self.pip("wheel", "--no-deps", "--wheel-dir", "dist", "./source")
        (wheel,) = (self.folder / "dist").iterdir()
        version = self.run_there("tilesmith", "--version").split()[1]
        self.assertEqual(wheel.name, f"tilesmith-{version}-py3-none-any.whl")
        self.install_and_test([f"{wheel}[numpy]"], "numpy_cases", "serving_cases")

    def test_from_a_git_url(self):
        url = (self.folder / "source").as_uri()
        self.install_and_test([f"git+{url}", "numpy", "ml_dtypes"], "numpy_cases.Gemm")
