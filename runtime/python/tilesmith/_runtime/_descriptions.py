"""The operators' descriptions, as `tools/build docs` renders them from gen/ops/NAME/op.lua."""

import json
from pathlib import Path
from typing import Any, TypeAlias

Description: TypeAlias = dict[str, Any]
Member: TypeAlias = dict[str, Any]

TYPES = json.loads(Path(__file__).with_name("types.json").read_bytes())["types"]
BUILT_IN: dict[str, Description] = {
    path.stem: json.loads(path.read_bytes())
    for path in sorted(Path(__file__).with_name("operators").glob("*.json"))
}


def declared(kind: str, name: str) -> Any:
    """One of any operator's "structs", "enums" or "constants"."""
    return next(it for op in BUILT_IN.values() for it in op.get(kind, ()) if it["name"] == name)


def codes(enum: str) -> dict[str, int]:
    return {word: code for code, word in enumerate(declared("enums", enum)["parts"])}
