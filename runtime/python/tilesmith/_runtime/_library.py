"""Loads a set's library as it is on disk now, unless it is older than what it was built from.

gen/set/build_record.h describes the records that the set's build leaves.
"""

import ctypes
import functools
import json
import mmap
import os
import re
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import _abi
from ._abi import Status, TilesmithError
from ._descriptions import BUILT_IN, Description

_RECORD_HEADING = b"Tilesmith built this from\n"
_MIRRORED_BYTES = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))

_LOADING = threading.Lock()
# By checksum and size. None is ever unloaded: calls and packed weights may outlive their set.
_LOADED: dict[tuple[int, int], ctypes.CDLL] = {}


def _manifest(folder: Path) -> dict[str, Any]:
    """Empty if it cannot be read: a plain library needs none."""
    try:
        return dict(json.loads((folder / "manifest.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def may_use_hip(folder: Path) -> bool:
    targets = _manifest(folder).get("targets")
    return not targets or any(target.get("driver") == "hip" for target in targets)


def single_pass_operators(folder: Path) -> dict[str, Description]:
    """The built-in ones, and the set's own."""
    described = (*BUILT_IN.values(), *_manifest(folder).get("operators", ()))
    return {op["name"]: op for op in described if "reference" in op}


def tuned_compute_units(folder: Path, arch: str) -> set[int]:
    """The counts of CUs that the set's tuning table has rows for."""
    rows = (str(row) for row in _manifest(folder).get("tuning", ()))
    return {int(found[1]) for row in rows if (found := re.match(rf"{arch} cus=(\d+) ", row))}


def _cksum(contents: bytes) -> str:
    """POSIX's checksum, which is zlib's with the bits in the other order, and the size."""
    size = len(contents)
    message = contents + size.to_bytes((size.bit_length() + 7) // 8, "little")
    mirrored = zlib.crc32(message.translate(_MIRRORED_BYTES), 0xFFFFFFFF)
    return f"{int(f'{mirrored:032b}'[::-1], 2)} {size}"


def _changed_compiler(folder: Path, memo: Path) -> Iterator[str]:
    """Only in the folder and on the machine that chose it: elsewhere its path means another."""
    entries = dict(line.partition(" ")[::2] for line in os.fsdecode(memo.read_bytes()).split("\n"))
    if entries.get("place") != f"{os.uname().nodename} {memo.parent.stat().st_ino}":
        return
    path = entries.get("compiler", "").split(" ", 2)[-1]
    if (folder / path).is_file():
        status = (folder / path).stat()
        seconds, nanoseconds = divmod(status.st_mtime_ns, 10**9)
        if entries["compiler"] != f"{status.st_size} {seconds}.{nanoseconds:09} {path}":
            yield path


def _changed_inputs(folder: Path, image: mmap.mmap) -> Iterator[str]:
    """A set may be shipped without its sources, so a missing one has not changed."""
    heading = image.find(_RECORD_HEADING)
    if heading < 0:
        return
    record = image[heading + len(_RECORD_HEADING) : image.find(b"\0", heading)]
    for line in os.fsdecode(record).splitlines():
        checksum, _, name = line.rpartition(" ")
        if os.access(folder / name, os.R_OK) and _cksum((folder / name).read_bytes()) != checksum:
            yield name
    for memo in folder.glob("obj/compile-*.memo"):
        if os.access(memo, os.R_OK):
            yield from _changed_compiler(folder, memo)


def _load_copy(image: mmap.mmap, name: str) -> ctypes.CDLL:
    """The loader would answer a path or an inode that it has seen with the code that it had then,
    and a mapped file that is overwritten crashes the process. A copy in memory is safe from both.
    """
    # Pythons that were built for an old C library lack os.memfd_create.
    copy = ctypes.CDLL(None, use_errno=True).memfd_create(os.fsencode(name), 1)  # MFD_CLOEXEC
    if copy < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        # It stays open, so that no later copy has its path.
        with open(copy, "wb", closefd=False) as file:
            file.write(image)
        return ctypes.CDLL(f"{Path('/proc/self').resolve()}/fd/{copy}")
    except OSError:
        os.close(copy)
        raise


def _refuse(message: str, *_arguments: Any) -> None:
    raise TilesmithError(message, Status.NOT_SERVED)


def failure(library: ctypes.CDLL, status: int) -> TilesmithError:
    return TilesmithError(library.ts_last_error().decode(errors="replace"), Status(status))


def declare(library: ctypes.CDLL, functions: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    """Makes each an attribute of the library, without the set's prefix."""
    prefix = library.__dict__["prefix"]

    def raise_on_failure(status: Any, _function: Any, _arguments: Any) -> Any:
        if status != Status.OK:
            raise failure(library, status)
        return status

    for name, (result, *parameters) in functions.items():
        function = getattr(library, prefix + name, None)
        if function is None:
            message = f"the set's library lacks {prefix}{name}; build the set again"
            if name not in _abi.LATER_FUNCTIONS:
                raise TilesmithError(message)
            setattr(library, name, functools.partial(_refuse, message))
            continue
        setattr(library, name, function)
        function.argtypes = parameters
        function.restype = ctypes.c_int if result is Status else result
        if result is Status:
            function.errcheck = raise_on_failure
    return library


def load(folder: Path) -> ctypes.CDLL:
    if (folder / ".unfinished").exists():
        raise TilesmithError(f"{folder} is half generated; `tilesmith build` mends it")
    plain = (folder / "libtilesmith.so").exists()
    prefix = "" if plain else str(_manifest(folder).get("prefix", ""))
    path = folder / f"lib{prefix}tilesmith.so"
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
            if changed := next(_changed_inputs(folder, image), None):
                raise TilesmithError(f"{path} is older than {changed}; run `tilesmith build`")
            key = (zlib.crc32(image), len(image))
            with _LOADING:
                if key not in _LOADED:
                    library = _load_copy(image, path.name)
                    library.__dict__["prefix"] = prefix
                    _LOADED[key] = declare(library, _abi.FUNCTIONS | _abi.LATER_FUNCTIONS)
                return _LOADED[key]
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TilesmithError(f"{path}: {cause}; `tilesmith build` makes a set's library") from error
