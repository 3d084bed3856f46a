"""A server's batch for attention: sequences of any lengths, with the mask aligned bottom-right."""

import functools
import itertools
from typing import Any

import tilesmith

from . import vllm_peers
from .attention_problem import AttentionProblem
from .attention_workload import FP8_SCALE, AttentionCheck, attended, in_fp8_steps
from .inputs import Peers, Tensor, native_fp8, normal, torch


def integers(values: Any) -> Tensor:
    return torch().tensor(list(values), dtype=torch().int32, device="cuda")


class BatchWorkload(AttentionCheck):
    """`q`, `k` and `v` are packed [tokens, heads, dim], and never fp8."""

    def __init__(self, problem: AttentionProblem) -> None:
        self.problem = p = problem
        self.q = normal(p.dtype, sum(p.q_lens), p.heads, p.dim)
        self.k = normal(p.dtype, sum(p.kv_lens), p.kv_heads, p.dim)
        self.v = normal(p.dtype, sum(p.kv_lens), p.kv_heads, p.v_dim)
        if p.kv == "fp8":
            self.k, self.v = in_fp8_steps(self.k), in_fp8_steps(self.v)
        if p.latent:
            self.v = self.k[..., : p.v_dim]
        self.out = normal(p.dtype, sum(p.q_lens), p.heads, p.v_dim)
        self.lengths: dict[str, Any] = {
            "q_starts": integers(itertools.accumulate(p.q_lens, initial=0)),
            "max_q_len": p.q_len,
            "max_kv_len": p.kv_len,
        }
        if p.page:
            self.lengths |= {"page_table": self._page_table(), "kv_lens": integers(p.kv_lens)}
        else:
            self.lengths["kv_starts"] = integers(itertools.accumulate(p.kv_lens, initial=0))
        self.cache = [self._paged(x) if p.page else x for x in (self.k, self.v)[: 2 - p.latent]]
        self.our_cache = [
            (x / FP8_SCALE).to(native_fp8()) if p.kv == "fp8" else x for x in self.cache
        ]

    def _page_counts(self) -> list[int]:
        return [-(-length // self.problem.page) for length in self.problem.kv_lens]

    def _page_table(self) -> Tensor:
        counts = self._page_counts()
        shuffled = torch().randperm(sum(counts), dtype=torch().int32, device="cuda")
        return torch().nn.utils.rnn.pad_sequence(shuffled.split(counts), batch_first=True)

    def _paged(self, packed: Tensor) -> Tensor:
        p, table = self.problem, self.lengths["page_table"].long()
        pool = packed.new_zeros((sum(self._page_counts()), p.page, *packed.shape[1:]))
        for pages, rows in zip(table, packed.split(p.kv_lens), strict=True):
            tokens = torch().arange(len(rows), device="cuda")
            pool[pages[tokens // p.page], tokens % p.page] = rows
        return pool

    def peers(self) -> Peers:
        if not vllm_peers.installed():
            return {}
        p = self.problem
        return {
            "FlashAttention-3": lambda: vllm_peers.flash_attention(
                self.q, self.cache, p.v_dim, self.lengths, p.hides_keys
            )
        }

    def prepare(
        self, kernels: tilesmith.KernelSet, instance: str | None, split_k: int
    ) -> tilesmith.AttentionCall:
        k, v = (self.our_cache[0], None) if self.problem.latent else self.our_cache
        options = self.lengths | self.call_options()
        return kernels.prepare_attention(
            self.q, k, v, instance=instance, split_kv=split_k, **options
        )

    @functools.cached_property
    def reference(self) -> Tensor:
        p = self.problem
        queries = self.q.transpose(0, 1).split(p.q_lens, dim=1)
        keys, values = (x.transpose(0, 1).split(p.kv_lens, dim=1) for x in (self.k, self.v))
        sequences = [
            attended(q, k, v, k.shape[1] - q.shape[1] if p.hides_keys else None)
            for q, k, v in zip(queries, keys, values, strict=True)
        ]
        return torch().cat(sequences)

    @property
    def moved_bytes(self) -> int:
        """Each of our tensors once."""
        return sum(t.numel() * t.element_size() for t in (self.q, *self.our_cache, self.out))
