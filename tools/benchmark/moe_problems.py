"""The `moe` lines that can be timed."""

import dataclasses
from typing import Any

SIZES = ("tokens", "hidden", "inter", "experts", "topk")


@dataclasses.dataclass(frozen=True)
class MoeProblem:
    line: str
    tokens: int = 0
    hidden: int = 0
    inter: int = 0
    experts: int = 0
    topk: int = 0
    dtype: str = "bf16"
    scale: str = "none"
    form: str = "auto"
    reduce: str = "ordered"
    split_k: int = 0
    routing: str = "uniform"
    invariant: int = 0


def check(problem: MoeProblem) -> None:
    if min(getattr(problem, size) for size in SIZES) < 1:
        raise ValueError(f"{', '.join(SIZES)} must be at least 1")
    if problem.topk > problem.experts:
        raise ValueError("topk must not exceed experts")
    for key, allowed in {
        "dtype": ["bf16", "fp8"],
        "scale": ["tensor", "row", "block"] if problem.dtype == "fp8" else ["none"],
        "form": ["auto", "fused", "staged"],
        "reduce": ["ordered", "atomic"],
        "routing": ["uniform", "skewed"],
    }.items():
        if getattr(problem, key) not in allowed:
            raise ValueError(f"{key} takes {', '.join(allowed)}, not '{getattr(problem, key)}'")
    multiple = 128 if problem.scale == "block" else 32  # so that packing needs no padding
    if problem.hidden % multiple or problem.inter % multiple:
        raise ValueError(f"hidden and inter must be multiples of {multiple}")


def parse_moe(line: str) -> MoeProblem:
    """Raises ValueError with the line's flaw."""
    kinds: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(MoeProblem)[1:]}
    values: dict[str, Any] = {}
    for key, _, text in (pair.partition("=") for pair in line.split()[1:]):
        if key not in kinds:
            raise ValueError(f"'{key}' is not one of {', '.join(kinds)}")
        try:
            values[key] = 0 if (key, text) == ("split_k", "auto") else kinds[key](text)
        except ValueError:
            raise ValueError(f"{key} takes a number, not '{text}'") from None
    problem = MoeProblem(" ".join(line.split()), **values)
    check(problem)
    return problem
