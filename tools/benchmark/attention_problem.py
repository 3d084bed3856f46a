"""The problem lines of attention that can be timed: those that a peer can run too."""

import dataclasses
import operator
from typing import Any

CHOICES = {
    "dtype": ("bf16", "f16"),
    "kv": ("dtype", "fp8"),
    "mask": ("none", "causal", "causal_top"),
    "layout": ("bshd", "bhsd"),
}
SIZES = ("batch", "heads", "kv_heads", "q_len", "kv_len", "dim", "v_dim")
LENGTHS = ("q_len", "kv_len")
OPTIONS = ("page", "split_kv", "latent", "invariant")


@dataclasses.dataclass(frozen=True)
class AttentionProblem:
    line: str
    batch: int
    heads: int
    kv_heads: int
    q_lens: tuple[int, ...]
    kv_lens: tuple[int, ...]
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
    def q_len(self) -> int:
        return max(self.q_lens)

    @property
    def kv_len(self) -> int:
        return max(self.kv_lens)

    @property
    def is_served_batch(self) -> bool:
        """Whether it is beyond PyTorch, which takes equal lengths and a mask from the top left."""
        is_chunk = self.mask == "causal" and self.q_len not in (1, self.kv_len)
        return is_chunk or len(set(zip(self.q_lens, self.kv_lens, strict=True))) > 1

    @property
    def split_k(self) -> int:
        return self.split_kv

    @property
    def hides_keys(self) -> bool:
        return self.mask == "causal_top" or (self.mask == "causal" and self.q_len > 1)

    @property
    def flops(self) -> int:
        """Of the keys that are visible."""
        pairs = 0
        for q_len, kv_len in zip(self.q_lens, self.kv_lens, strict=True):
            side = min(q_len, kv_len) if self.hides_keys else 0
            unseen = kv_len - side if self.mask == "causal_top" else 0
            pairs += q_len * (kv_len - unseen) - side * (side - 1) // 2
        return 2 * self.heads * pairs * (self.dim + self.v_dim)


def read_value(key: str, text: str) -> int | str | tuple[int, ...]:
    if key in CHOICES:
        if text not in CHOICES[key]:
            raise ValueError(f"{key} takes {', '.join(CHOICES[key])}, not '{text}'")
        return text
    if key not in (*SIZES, *OPTIONS):
        raise ValueError(f"'{key}' is not one of {', '.join((*SIZES, *CHOICES, *OPTIONS))}")
    if (key, text) == ("split_kv", "auto"):
        return 0
    if key in LENGTHS:
        if not all(word.isdecimal() for word in text.split(",")):
            raise ValueError(f"{key} takes numbers with commas, not '{text}'")
        return tuple(map(int, text.split(",")))
    if not text.isdecimal():
        raise ValueError(f"{key} takes one number, not '{text}'")
    return int(text)


def parse_attention(line: str) -> AttentionProblem:
    """Raises ValueError with the cause."""
    values: dict[str, Any] = {"heads": 1, "q_len": (0,), "kv_len": (0,), "dim": 0}
    for key, _, text in (pair.partition("=") for pair in line.split()[1:]):
        values[key] = read_value(key, text)
    listed = max(len(values[key]) for key in LENGTHS)
    values = {"batch": listed, "kv_heads": values["heads"], "v_dim": values["dim"]} | values
    if min(min(values[key]) if key in LENGTHS else values[key] for key in SIZES) < 1:
        raise ValueError(f"{', '.join(SIZES)} must be at least 1")
    for key in LENGTHS:
        given = values.pop(key)
        if len(given) not in (1, values["batch"]):
            raise ValueError(f"{key} has {len(given)} lengths for {values['batch']} sequences")
        values[key + "s"] = given * (values["batch"] // len(given))
    problem = AttentionProblem(" ".join(line.split()), **values)
    if problem.heads % problem.kv_heads:
        raise ValueError("kv_heads must divide heads")
    if problem.latent not in (0, problem.v_dim <= problem.dim):
        raise ValueError("latent takes 0, or 1 with a v_dim of at most dim")
    if problem.is_served_batch and (problem.mask == "causal_top" or problem.layout == "bhsd"):
        raise ValueError("the peer for such lengths has neither mask=causal_top nor layout=bhsd")
    if problem.mask == "causal" and any(map(operator.gt, problem.q_lens, problem.kv_lens)):
        raise ValueError("under mask=causal, a sequence needs as many keys as queries")
    return problem
