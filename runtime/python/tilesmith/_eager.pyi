"""Built from runtime/python/eager.c."""

from collections.abc import Callable
from typing import Any

def use(tensor_type: type) -> None:
    """Comes first, with the class of tensors."""

def describe(
    name: str,
    inputs: tuple[Any, ...],
    options: dict[str, Any],
    describe_other: Callable[[Any, list[Any]], bytes],
) -> tuple[bytes, list[Any]]:
    """All that a recording depends on, and the tensors in the order of `_arguments.mapped`.

    `describe_other` gets what is no tensor, sequence, text or number, with the tensors so far.
    """

def launch(plan: int, tensors: list[Any], context: int, stream: int) -> int:
    """Puts the tensors' addresses into a copy of the arguments of the launch_plan at that address,
    and returns its function's status.
    """
