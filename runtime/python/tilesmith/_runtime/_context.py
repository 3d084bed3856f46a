"""A set's library and its ts_context."""

import contextlib
import ctypes
import importlib
import logging
import os
import sys
import threading
from pathlib import Path

from .._tensors import Tensor
from . import _abi, _library
from ._abi import TilesmithError, c_text
from ._simulator import Simulator


def _loads_own_hip(folder: Path) -> bool:
    """Whether opening the set now would load a HIP runtime that is not PyTorch's.

    PyTorch brings its own, and no other can use its streams and pointers. The set's runtime takes
    one that the process has, so PyTorch is imported first if it is there.
    """
    if os.environ.get("TILESMITH_HIP_LIBRARY") or not _library.may_use_hip(folder):
        return False
    try:
        importlib.import_module("torch")
    except (ImportError, OSError):
        return True
    return False


def _current_gpu() -> int:
    """PyTorch's current device, made the driver's current one too; 0 without PyTorch."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_available():
        return 0
    torch.cuda.synchronize()  # PyTorch creates a device's context only on first use
    return int(torch.cuda.current_device())


class Context:
    def __init__(
        self,
        folder: Path,
        library: str | None,
        arch: str | None,
        simulate: bool | str,
        ignore_tuning: bool,
    ) -> None:
        self._handle = ctypes.c_void_p()
        self._allocations: set[int] = set()
        self._memory_lock = threading.RLock()  # the garbage collector may free at any point
        self.library = _library.load(folder)
        self.simulator = None
        if library is not None and b"\0" in os.fsencode(library):
            raise TilesmithError("library has a NUL byte")
        if simulate and arch:
            raise TilesmithError("simulate and select_for_arch do not go together")
        if simulate:
            self.simulator = Simulator(folder, None if simulate is True else simulate, library)
            library = self.simulator.path
        self._has_gpu = not arch and not simulate
        self.warned_of: set[str] = set()
        self._has_own_hip = not arch and library is None and _loads_own_hip(folder)
        self._device_index = _current_gpu() if self._has_gpu else 0
        path = None if library is None else os.fsencode(library)
        size = ctypes.sizeof(_abi.Options)
        options = _abi.Options(size, path, c_text(arch), 0, bool(ignore_tuning))
        with self.turn():
            self.library.ts_open(self.library.ts_linked_set(), options, self._handle)
        if not ignore_tuning and not arch:
            self._note_unused_tuning(folder)

    def _note_unused_tuning(self, folder: Path) -> None:
        arch = self.library.ts_arch(self._handle).decode()
        present = self.library.ts_compute_units(self._handle)
        tuned = _library.tuned_compute_units(folder, arch)
        if tuned and present not in tuned:
            logging.getLogger("tilesmith").warning(
                "%s: the tuning rows of %s are for %s CUs, and go unused on a device with %d",
                folder,
                arch,
                " or ".join(map(str, sorted(tuned))),
                present,
            )

    @property
    def device_index(self) -> int:
        """The device that PyTorch's tensors and streams must be on."""
        if self._has_own_hip and getattr(sys.modules.get("torch.version"), "hip", None):
            raise TilesmithError(
                "the set was opened when PyTorch could not be imported, and so has another HIP "
                "runtime; import torch before opening any set"
            )
        return self._device_index

    def can_reach(self, tensor: Tensor) -> bool:
        """Whether kernels can take the tensor where it lies."""
        return bool(self._has_gpu and tensor.is_cuda and tensor.get_device() == self.device_index)

    @property
    def handle(self) -> ctypes.c_void_p:
        if not self._handle:
            raise TilesmithError("the set has been closed")
        return self._handle

    def turn(self) -> contextlib.AbstractContextManager[None]:
        """Within it, the simulator has this set's architecture."""
        return self.simulator.turn() if self.simulator else contextlib.nullcontext()

    def allocate(self, size: int) -> int:
        pointer = ctypes.c_void_p()
        with self._memory_lock:
            self.library.ts_malloc(self.handle, size, pointer)
            self._allocations.add(pointer.value or 0)
        return pointer.value or 0

    def free(self, address: int) -> None:
        """Does nothing once closing has freed it."""
        with self._memory_lock:
            if address in self._allocations:
                self._allocations.remove(address)
                self.library.ts_free(self._handle, address)

    def close(self) -> None:
        with self._memory_lock:
            for address in list(self._allocations):
                self.free(address)
            if self._handle:
                self.library.ts_close(self._handle)
                self._handle = ctypes.c_void_p()
