"""The problem lines that can be timed, and their groups."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from tilesmith._runtime._descriptions import Description

from .attention_problem import AttentionProblem, parse_attention
from .moe_problems import MoeProblem, parse_moe
from .single_pass_problem import SinglePassProblem, parse_single_pass

GROUPS_FILE = Path(__file__).resolve().parents[2] / "tests" / "problems" / "bench.txt"
D_STEPS = ("bias", "add", "mul", "bilinear")
ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu")
FOREIGN_KEYS = {"gemm": ("weights", "group", "gated"), "flatmm": ("layout",)}
SCALE_BLOCK = 128


class BadInputError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Problem:
    line: str
    operator: str
    m: int
    n: int
    k: int
    batch: int = 1
    dtype: str = "bf16"
    out: str = ""
    layout: str = "nt"
    epilogue: str = "none"
    alpha: float = 1.0
    beta: float = 1.0
    split_k: int = 0
    reduce: str = "ordered"
    scale: str = "none"
    weights: str = "dtype"
    group: int = 0
    gated: str = "none"
    invariant: int = 0

    @property
    def steps(self) -> list[str]:
        return [] if self.epilogue == "none" else self.epilogue.split("+")

    @property
    def b_rows(self) -> int:
        return self.n if self.gated == "none" else 2 * self.n


AnyProblem: TypeAlias = Problem | MoeProblem | AttentionProblem | SinglePassProblem


def check_choices(problem: Problem) -> None:
    fp8, flat = problem.dtype == "fp8", problem.operator == "flatmm"
    choices: list[tuple[str, str, Sequence[str]]] = [
        ("dtype", problem.dtype, ["bf16", "f16", "fp8", *([] if flat else ["f32"])]),
        ("out", problem.out, ["bf16", "f16", "f32"] if fp8 else [problem.dtype, "f32"]),
        ("layout", problem.layout, ["nt"] if fp8 else ["nt", "nn", "tn", "tt"]),
        ("scale", problem.scale, ["tensor", "row", "block"] if fp8 else ["none"]),
        ("weights", problem.weights, ["dtype"] if fp8 else ["dtype", "int4", "mxfp4"]),
        ("gated", problem.gated, ("none", *ACTIVATIONS)),
        *(("epilogue", step, D_STEPS + ACTIVATIONS) for step in problem.steps),
    ]
    for key, value, allowed in choices:
        if value not in allowed:
            raise BadInputError(
                f"in '{problem.line}': {key} takes {', '.join(allowed)}, not '{value}'"
            )


def check_sizes(problem: Problem) -> None:
    """The peers take fewer sizes than we do."""
    multiples: dict[str, int] = {}
    if problem.dtype == "fp8":
        multiples = {"n": 16, "k": 16}
    if problem.scale == "block":
        multiples = {"n": SCALE_BLOCK, "k": SCALE_BLOCK}
    if problem.weights != "dtype":
        multiples = {"k": max(problem.group, 2)}
    for key, multiple in multiples.items():
        if getattr(problem, key) % multiple:
            raise BadInputError(f"in '{problem.line}': {key} must be a multiple of {multiple}")
    if problem.dtype == "fp8" and problem.batch > 1:
        raise BadInputError(f"in '{problem.line}': the peer for fp8 takes no batch")


def parse_problem(line: str) -> Problem:
    operator, *pairs = line.split() or [""]
    if operator not in FOREIGN_KEYS:
        raise BadInputError(f"in '{line}': the set has no operator '{operator}'")
    kinds: dict[str, Any] = {
        field.name: field.type
        for field in dataclasses.fields(Problem)[2:]
        if field.name not in FOREIGN_KEYS[operator]
    }
    values: dict[str, Any] = {}
    for key, _, text in (pair.partition("=") for pair in pairs):
        if key not in kinds:
            raise BadInputError(f"in '{line}': '{key}' is not one of {', '.join(kinds)}")
        try:
            values[key] = 0 if (key, text) == ("split_k", "auto") else kinds[key](text)
        except ValueError:
            raise BadInputError(f"in '{line}': {key} takes a number, not '{text}'") from None
    if min(*(values.get(size, 0) for size in "mnk"), values.get("batch", 1)) < 1:
        raise BadInputError(f"in '{line}': m, n, k and batch must be at least 1")
    dtype = values.get("dtype", "bf16")
    values.setdefault("out", "bf16" if dtype == "fp8" else dtype)
    usual_group = {"int4": 128, "mxfp4": 32}.get(values.get("weights", ""), 0)
    values["group"] = values.get("group") or usual_group
    problem = Problem(" ".join(line.split()), operator, **values)
    check_choices(problem)
    check_sizes(problem)
    return problem


PARSERS: dict[str, Callable[[str], AnyProblem]] = {"moe": parse_moe, "attention": parse_attention}


def parse_line(line: str, single_pass: dict[str, Description] | None = None) -> AnyProblem:
    operator = "".join(line.split()[:1])
    try:
        if single_pass and operator in single_pass:
            return parse_single_pass(line, single_pass[operator])
        return PARSERS.get(operator, parse_problem)(line)
    except ValueError as error:
        raise BadInputError(f"in '{line}': {error}") from None


def listed_groups() -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    members: list[str] = []
    for line in GROUPS_FILE.read_text().splitlines():
        if line.startswith("## "):
            members = groups.setdefault(line.split()[1], [])
        elif text := line.partition("#")[0].strip():
            members.append(text)
    return groups


def choose_problems(
    groups: Sequence[str],
    lines: Sequence[str],
    single_pass: dict[str, Description] | None = None,
    known: dict[str, list[str]] | None = None,
) -> dict[str, list[AnyProblem]]:
    """Without groups or lines, all that are `known`: by default the listed ones."""
    known = known or listed_groups()
    for group in groups:
        if group not in known:
            raise BadInputError(f"there is no group '{group}'; there are {', '.join(known)}")
    chosen = {group: known[group] for group in groups} | ({"given": list(lines)} if lines else {})
    return {
        group: [parse_line(line, single_pass) for line in members]
        for group, members in (chosen or known).items()
    }
