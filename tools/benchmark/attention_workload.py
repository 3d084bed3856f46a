"""One attention problem's tensors, with what we, the peer and the reference make of them."""

import abc
import contextlib
import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import tilesmith

from .attention_problem import AttentionProblem
from .inputs import Peers, Tensor, library, native_fp8, normal, torch

# The reference holds this many scores at a time.
SCORES_AT_ONCE = 1 << 26
# A power of two, so that the peer's 16-bit cache has exactly our values. It covers 7 deviations.
FP8_SCALE = 2.0**-5


def in_fp8_steps(x: Tensor) -> Tensor:
    return (x / FP8_SCALE).to(native_fp8()).to(x.dtype) * FP8_SCALE


def attended(q: Tensor, k: Tensor, v: Tensor, offset: int | None) -> Tensor:
    """From [heads, tokens, dim] to [tokens, heads, v_dim], in double precision.

    With an offset, query i sees the keys up to i + offset.
    """
    (heads, q_len, dim), (kv_heads, kv_len, v_dim) = q.shape, v.shape
    out = q.new_empty((heads, q_len, v_dim), dtype=torch().float64)
    positions = torch().arange(max(q_len, kv_len), device="cuda")
    step = max(1, SCORES_AT_ONCE // (heads * kv_len))
    k, v = k.double(), v.double()
    for first in range(0, q_len, step):
        queries = slice(first, min(first + step, q_len))
        scores = (q[:, queries].double().reshape(kv_heads, -1, dim) / math.sqrt(dim)) @ k.mT
        if offset is not None:
            hidden = positions[:kv_len] > positions[queries, None] + offset
            scores.masked_fill_(hidden.repeat(heads // kv_heads, 1), -math.inf)
        out[:, queries] = (scores.softmax(-1) @ v).view(heads, -1, v_dim)
    return out.transpose(0, 1)


class AttentionCheck(abc.ABC):
    """What does not depend on how the sequences are laid out."""

    problem: AttentionProblem
    out: Tensor

    @functools.cached_property
    @abc.abstractmethod
    def reference(self) -> Tensor: ...

    def call_options(self) -> dict[str, Any]:
        p = self.problem
        options = {"out": self.out, "mask": p.mask, "invariant": p.invariant}
        if p.kv == "fp8":
            scale = torch().tensor(FP8_SCALE, device="cuda")
            options |= {"k_scale": scale, "v_scale": None if p.latent else scale}
        return options | {"v_dim": p.v_dim if p.latent else None}

    def flaw(self, run: Callable[[], Tensor], roundings: int) -> str | None:
        """Why the result is wrong, if it is. `tilesmith verify` is the far stricter check."""
        del roundings  # either side rounds its weights and its output, and nothing else
        self.out.fill_(math.nan)
        difference = run().double() - self.reference
        in_norm = float(difference.norm() / self.reference.norm())
        # Row by row, since under a causal mask the first rows are far the largest.
        at_worst = float((difference.norm(dim=-1) / self.reference.norm(dim=-1)).max())
        tolerance = torch().finfo(self.out.dtype).eps + self.problem.kv_len / 16 * 2**-22
        if in_norm <= tolerance and at_worst <= 4 * tolerance:  # false for NaN
            return None
        return f"relative error {in_norm:.2g}, {at_worst:.2g} in a row; allowed {tolerance:.2g}"

    @property
    def flops(self) -> int:
        return self.problem.flops


class AttentionWorkload(AttentionCheck):
    """`q`, `k` and `v` are the peer's: contiguous [batch, heads, tokens, dim], and never fp8.

    Ours are copies, laid out as the problem says.
    """

    def __init__(self, problem: AttentionProblem) -> None:
        self.problem = p = problem
        self.q = normal(p.dtype, p.batch, p.heads, p.q_len, p.dim)
        self.k = normal(p.dtype, p.batch, p.kv_heads, p.kv_len, p.dim)
        self.v = normal(p.dtype, p.batch, p.kv_heads, p.kv_len, p.v_dim)
        if p.latent:
            self.v = self.k[..., : p.v_dim].contiguous()
        self.out = self._laid_out(normal(p.dtype, p.batch, p.heads, p.q_len, p.v_dim))
        self.options = self.call_options()
        if p.kv == "fp8":
            self.k, self.v = in_fp8_steps(self.k), in_fp8_steps(self.v)
        if p.page:
            entries = -(-p.kv_len // p.page)
            shuffled = torch().randperm(p.batch * entries, dtype=torch().int32, device="cuda")
            self.options["page_table"] = shuffled.view(p.batch, entries)
            self.options["kv_lens"] = shuffled.new_full((p.batch,), p.kv_len)
        v = None if p.latent else self._cache(self.v)
        self.ours = (self._laid_out(self.q), self._cache(self.k), v)

    def _laid_out(self, tensor: Tensor) -> Tensor:
        """From [batch, heads, tokens, dim] to the axes that we take."""
        if self.problem.layout == "bhsd":
            return tensor.contiguous().transpose(1, 2)
        return tensor.transpose(1, 2).contiguous()

    def _cache(self, tensor: Tensor) -> Tensor:
        p = self.problem
        if p.page:
            padded = torch().nn.functional.pad(tensor, (0, 0, 0, -p.kv_len % p.page))
            in_order = padded.unflatten(2, (-1, p.page)).transpose(1, 2).flatten(0, 1)
            tensor = in_order[self.options["page_table"].flatten().argsort()]
        if p.kv == "fp8":
            return self._laid_out(tensor / FP8_SCALE).to(native_fp8())  # keeps the strides
        return self._laid_out(tensor)

    def peers(self) -> Peers:
        return {library("cuDNN", "PyTorch"): lambda: self.peer}

    def peer(self) -> Tensor:
        """cuDNN and no fallback. On ROCm, whichever backend PyTorch chooses."""
        backends = importlib.import_module("torch.nn.attention")
        only_cudnn = backends.sdpa_kernel(backends.SDPBackend.CUDNN_ATTENTION)
        with contextlib.nullcontext() if torch().version.hip else only_cudnn:
            out = torch().nn.functional.scaled_dot_product_attention(
                self.q,
                self.k,
                self.v,
                is_causal=self.problem.hides_keys,
                enable_gqa=self.problem.heads != self.problem.kv_heads,
            )
        return out.transpose(1, 2)

    def prepare(
        self, kernels: tilesmith.KernelSet, instance: str | None, split_k: int
    ) -> tilesmith.AttentionCall:
        q, k, v = self.ours
        return kernels.prepare_attention(
            q, k, v, instance=instance, split_kv=split_k, **self.options
        )

    @functools.cached_property
    def reference(self) -> Tensor:
        offset = 0 if self.problem.hides_keys else None
        sequences = zip(self.q, self.k, self.v, strict=True)
        return torch().stack([attended(q, k, v, offset) for q, k, v in sequences])

    @property
    def moved_bytes(self) -> int:
        """Each of our tensors once."""
        return sum(t.numel() * t.element_size() for t in (*self.ours, self.out) if t is not None)
