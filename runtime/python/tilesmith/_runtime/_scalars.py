"""Sets a call's scalar arguments as its operator's description says."""

from typing import Any

from . import _abi, _values
from ._descriptions import Member


def set_scalar(args: Any, member: Member, value: Any) -> None:
    name, kind = member["name"], member["kind"]
    if kind == "choice":
        value = _abi.choice(name, value, {word: i for i, word in enumerate(member["words"])})
    elif kind == "text":
        value = _abi.c_text(value)
    elif kind == "real":
        value = _values.real(name, value)
    elif kind == "flag":
        value = _values.flag(name, value)
    else:
        value = _values.whole(name, value)
    setattr(args, name, value)
