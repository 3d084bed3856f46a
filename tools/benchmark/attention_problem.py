"""The problem lines of attention that can be timed: those that the peer can run too."""

import dataclasses
from typing import Any

CHOICES = {
    "dtype": ("bf16", "f16"),
    "kv": ("dtype", "fp8"),
    "mask": ("none", "causal", "causal_top"),
    "layout": ("bshd", "bhsd"),
}
SIZES = ("batch", "heads", "kv_heads", "q_len", "kv_len", "dim", "v_dim")
OPTIONS = ("page", "split_kv", "latent", "invariant")


@dataclasses.dataclass(frozen=True)
class AttentionProblem:
    line: str
    batch: int
    heads: int
    kv_heads: int
    q_len: int
    kv_len: int
    dim: int
    v_dim: int
    dtype: str = "bf16"
    kv: str = "dtype"
    mask: str = "none"
    layout: str = "bshd"
    page: int = 0
    split_kv: int = 0
    latent: int = 0
    invariant: int = 0

    @property
    def split_k(self) -> int:
        return self.split_kv

    @property
    def hides_keys(self) -> bool:
        """If so, it is from the top left, as the peer aligns its mask."""
        return self.mask == "causal_top" or (self.mask == "causal" and self.q_len > 1)


def read_value(key: str, text: str) -> int | str:
    if key in CHOICES:
        if text not in CHOICES[key]:
            raise ValueError(f"{key} takes {', '.join(CHOICES[key])}, not '{text}'")
        return text
    if key not in (*SIZES, *OPTIONS):
        raise ValueError(f"'{key}' is not one of {', '.join((*SIZES, *CHOICES, *OPTIONS))}")
    if (key, text) == ("split_kv", "auto"):
        return 0
    if not text.isdecimal():
        raise ValueError(f"{key} takes one number, not '{text}'")
    return int(text)


def parse_attention(line: str) -> AttentionProblem:
    """Raises ValueError with the cause."""
    values: dict[str, Any] = {"batch": 1, "heads": 1, "q_len": 0, "kv_len": 0, "dim": 0}
    for key, _, text in (pair.partition("=") for pair in line.split()[1:]):
        values[key] = read_value(key, text)
    values = {"kv_heads": values["heads"], "v_dim": values["dim"]} | values
    problem = AttentionProblem(" ".join(line.split()), **values)
    if min(values[size] for size in SIZES) < 1:
        raise ValueError(f"{', '.join(SIZES)} must be at least 1")
    if problem.heads % problem.kv_heads:
        raise ValueError("kv_heads must divide heads")
    if problem.latent not in (0, problem.v_dim <= problem.dim):
        raise ValueError("latent takes 0, or 1 with a v_dim of at most dim")
    if problem.mask == "causal" and problem.q_len not in (1, problem.kv_len):
        raise ValueError("the peer aligns its mask top-left, so q_len must be 1 or kv_len")
    return problem
