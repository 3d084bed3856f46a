"""The `tilesmith` program that came with this module."""

import importlib.util
import os
import signal
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_IN_WHEEL = _PACKAGE / "prefix/bin/tilesmith"
PROGRAM = _IN_WHEEL if _IN_WHEEL.exists() else _PACKAGE.parents[2] / "build/tilesmith"


def environment() -> dict[str, str]:
    """With pip's Ninja on the PATH, which it is not in a virtual environment that is not active."""
    path = [os.environ.get("PATH", os.defpath)]
    if importlib.util.find_spec("ninja"):
        path.append(importlib.import_module("ninja").BIN_DIR)
    return {**os.environ, "PATH": os.pathsep.join(filter(None, path))}


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    os.execve(PROGRAM, ["tilesmith", *sys.argv[1:]], environment())
