"""What `accelerate` tells its caller."""

import collections
import dataclasses
import os
import re
from pathlib import Path
from typing import NamedTuple

from ._runtime import _set_cache
from ._runtime._abi import TilesmithError
from ._set import KernelSet


class Entry(NamedTuple):
    module: str  # as named_modules() has it
    text: str  # what replaces it, or why it was left


def _summary(heading: str, entries: list[Entry]) -> list[str]:
    """Layers that differ only in their number share a line."""
    alike = ((re.sub(r"\.\d+\b", ".*", module), text) for module, text in entries)
    counted = collections.Counter(alike).items()
    lines = [f"  {name}{f' ({n})' * (n > 1)}: {text}" for (name, text), n in counted]
    return [heading, *lines] if lines else []


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    replaced: list[Entry]
    left: list[Entry]  # to PyTorch
    arch: str
    problems: str  # the lines that the set was built for
    folder: Path | None = None  # of the set; without any replacement there is none
    kernels: KernelSet | None = None

    def __repr__(self) -> str:
        lines = _summary(f"Replaced, on {self.arch}:", self.replaced)
        return "\n".join(lines + _summary("Left to PyTorch:", self.left))

    def write_set(self, folder: str | os.PathLike[str], *options: str) -> None:
        """Generates the set's sources, with `problems.txt` among them, to vendor them.

        `options` are further ones of `tilesmith generate`, such as "--prefix", "llm".
        """
        if not self.problems:
            raise TilesmithError("nothing was replaced, so there is no set")
        _set_cache.make("generate", Path(folder), self.problems, self.arch, *options)
