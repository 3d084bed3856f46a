"""The lines of single-pass operators that can be timed: those without strides or an offset."""

import dataclasses
from typing import Any

from tilesmith._runtime._descriptions import Description

PLAIN_TYPES = ("bf16", "f16", "f32")


@dataclasses.dataclass(frozen=True)
class SinglePassProblem:
    line: str
    op: Description
    values: dict[str, Any]  # of every key
    dtype: str
    split_k: int = 0


def check_scales(op: Description, values: dict[str, Any]) -> None:
    """The peer's operands are made before the runtime can refuse the line."""
    result = next(it for it in op["members"] if it["name"] == op["quantised"]["output"])
    name, scale = values[result["type"]], values["scale"]
    is_mx = name.startswith("mx")
    if (scale == "none") != (is_mx or name in PLAIN_TYPES):
        raise ValueError(f"scale={scale} does not go with {name}")
    if values["scale_type"] == "e8m0" and scale != "block" and not is_mx:
        raise ValueError("scale_type=e8m0 needs scale=block")
    if is_mx and values[result["axes"][-1]] % 32:
        raise ValueError(f"{name} needs rows of whole blocks of 32")


def parse_single_pass(line: str, op: Description) -> SinglePassProblem:
    if not op["reference"]:
        raise ValueError(f"tools/bench-passes times {op['name']}")
    given = dict(pair.partition("=")[::2] for pair in line.split()[1:])
    values: dict[str, Any] = {}
    for member in op["members"]:
        name, kind = member["name"], member["kind"]
        words = ["0", "1"] if member.get("optional") else member.get("words")
        if words:
            values[name] = given.pop(name, values.get(member.get("like"), words[0]))
            if values[name] not in words:
                raise ValueError(f"{name} takes {', '.join(words)}, not '{values[name]}'")
        elif kind in ("size", "real"):
            number = int if kind == "size" else float
            values[name] = number(given.pop(name, member.get("default", 0)))
            if kind == "size" and values[name] < 1:
                raise ValueError(f"{name} must be at least 1")
    if given:
        raise ValueError(f"'{next(iter(given))}' is not one of {', '.join(values)}")
    if "quantised" in op:
        check_scales(op, values)
    types = (values[it["name"]] for it in op["members"] if it["kind"] == "type")
    types = (name for name in types if name in PLAIN_TYPES)
    return SinglePassProblem(" ".join(line.split()), op, values, next(types, "f32"))
