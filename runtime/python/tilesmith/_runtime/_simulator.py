"""Finds the simulator's library, and sets it to a set's architecture."""

import contextlib
import ctypes
import json
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

from ._abi import Status, TilesmithError
from ._program import PROGRAM

_FILE = "libtilesmith-sim.so"
# A process has one simulated device, whose architecture each set changes for its turn.
_TURN = threading.RLock()


class Options(ctypes.Structure):
    """ts_sim_options."""

    _fields_ = (
        ("arch", ctypes.c_char_p),
        ("compute_units", ctypes.c_int32),
        ("threads", ctypes.c_int32),
        ("seed", ctypes.c_uint64),
        ("instruction_budget", ctypes.c_uint64),
        ("quiet", ctypes.c_bool),
        ("profile", ctypes.c_bool),
        ("inexact_wmma", ctypes.c_bool),
    )


def _find_library() -> str:
    """Where the program `tilesmith` looks; else the bare name, for the loader to find."""
    if named := os.environ.get("TILESMITH_HIP_LIBRARY"):
        return named
    for program in filter(None, (str(PROGRAM), shutil.which("tilesmith"))):
        folder = Path(program).resolve().parent
        for path in (folder / _FILE, folder.parent / "lib" / _FILE):
            if path.exists():
                return str(path)
    return _FILE


def _first_amd_arch(folder: Path) -> str:
    try:
        targets = json.loads((folder / "manifest.json").read_bytes())["targets"]
        archs = [str(target["arch"]) for target in targets if target["driver"] == "hip"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise TilesmithError(
            f"cannot read {folder / 'manifest.json'} ({error}); name the architecture, as in "
            "simulate='gfx942'"
        ) from error
    if not archs:
        message = f"the simulator runs only AMD's architectures, and {folder} has none"
        raise TilesmithError(message, Status.WRONG_ARCHITECTURE)
    return archs[0]


class Simulator:
    def __init__(self, folder: Path, arch: str | None, library: str | None) -> None:
        self.path = library or _find_library()
        self._options = Options(arch=(arch or _first_amd_arch(folder)).encode(), quiet=True)
        try:
            loaded = ctypes.CDLL(self.path)
            self._configure, self._fault = loaded.ts_sim_configure, loaded.ts_sim_fault
        except (OSError, AttributeError) as error:
            raise TilesmithError(
                f"no simulator: {error}; put the program `tilesmith` on the PATH, or give the "
                f"path of {_FILE} as library=",
                Status.NO_DRIVER,
            ) from error
        self._configure.restype, self._fault.restype = ctypes.c_bool, ctypes.c_char_p

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        with _TURN:
            if not self._configure(ctypes.byref(self._options)):
                raise TilesmithError(self._fault().decode(errors="replace"))
            yield
