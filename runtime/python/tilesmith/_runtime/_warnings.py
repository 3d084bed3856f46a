"""Warnings that point at the caller's code."""

import inspect
import traceback
import warnings


def warn(message: str, category: type[Warning]) -> None:
    """At the line that called the package."""
    package = __name__.partition(".")[0]
    frames = enumerate(traceback.walk_stack(inspect.currentframe()), start=1)
    modules = ((n, frame.f_globals.get("__name__", "")) for n, (frame, _) in frames)
    outside = (n for n, module in modules if module.partition(".")[0] != package)
    warnings.warn(message, category, stacklevel=next(outside, 1))
