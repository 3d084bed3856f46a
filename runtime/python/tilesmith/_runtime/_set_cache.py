"""Builds the set for some problems once, and keeps it."""

import contextlib
import fcntl
import hashlib
import os
import re
import subprocess
import sys
import tty
from pathlib import Path

from . import _library
from ._abi import Status, TilesmithError
from ._program import PROGRAM, environment

_PROGRESS = re.compile(r"\r[^\r\n]*?\033\[K")


def _run(folder: Path, *arguments: str, shows_progress: bool) -> None:
    """The program counts its steps only on a terminal, so it gets one, even in a notebook."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    said = ""
    with open(ours, "rb", buffering=0) as terminal:
        with open(theirs, "wb") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(
                [PROGRAM, *arguments], cwd=folder, env=environment(), **options
            )  # type: ignore[call-overload]
        with process, contextlib.suppress(OSError):  # which is how a terminal ends
            while text := terminal.read(4096).decode(errors="replace"):
                said += text
                if shows_progress:
                    print(*_PROGRESS.findall(text), sep="", end="", file=sys.stderr, flush=True)
    if process.returncode:
        raise TilesmithError(_PROGRESS.sub("", said).strip(), Status.NOT_SERVED)


def make(
    command: str, folder: Path, problems: str, arch: str, *options: str, progress: bool = False
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "problems.txt").write_text(problems)
    arguments = command, "full", "--arch", arch, "--for", "problems.txt", "-o", ".", *options
    _run(folder, *arguments, shows_progress=progress)


def _home() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("TILESMITH_CACHE") or Path(caches, "tilesmith")).absolute()


def _key(problems: str, arch: str) -> str:
    """Of all that decides on the set's sources."""
    configs = (PROGRAM.parent / "configs", PROGRAM.parent.parent / "share/tilesmith/configs")
    digest = hashlib.sha256(f"{arch}\n{problems}".encode())
    for path in (PROGRAM, *sorted(file for it in configs for file in it.glob("*.lua"))):
        digest.update(path.read_bytes())
    return f"{arch}-{digest.hexdigest()[:20]}"


def built(problems: str, arch: str, verbose: bool) -> Path:
    """The set's folder. Of processes that need the same one, the first builds it."""
    folder = _home() / _key(problems, arch)
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            _library.load(folder / "set")
        except TilesmithError:
            if verbose:
                print(f"tilesmith: building kernels for {arch} in {folder}", file=sys.stderr)
            is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
            make("build", folder / "set", problems, arch, progress=verbose and is_watched)
    finally:
        os.close(lock)
    return folder / "set"
