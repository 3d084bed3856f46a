"""NumPy and ml_dtypes for the tests. If this Python lacks one, it is installed once in build/."""

import contextlib
import importlib
import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

_BUILD = Path(__file__).resolve().parents[2] / "build"


def _imported(name):
    if importlib.util.find_spec(name):
        return importlib.import_module(name)
    home = _BUILD / f"{name}-{sys.implementation.cache_tag}"
    if not home.exists():
        with tempfile.TemporaryDirectory(dir=_BUILD) as scratch:
            python = sys.executable
            if not importlib.util.find_spec("pip"):  # Debian's has it only in an environment
                subprocess.run([python, "-m", "venv", scratch], check=True)
                python = f"{scratch}/bin/python"
            options = ["-q", "--no-deps", "--only-binary=:all:", "--target", f"{scratch}/new"]
            subprocess.run([python, "-m", "pip", "install", *options, name], check=True)
            with contextlib.suppress(OSError):  # another suite was quicker
                Path(scratch, "new").rename(home)
    sys.path.append(str(home))
    importlib.invalidate_caches()
    return importlib.import_module(name)


np, ml_dtypes = _imported("numpy"), _imported("ml_dtypes")
