"""Attention on a GPU, against PyTorch's own in double precision.

tilesmith build configs/full.lua --arch sm_90 --only 'attention*' -o set
TILESMITH_TEST_SET=set python3 tests/python/test_attention_gpu.py
"""

import dataclasses
import importlib
import importlib.util
import itertools
import math
import os
import sys
import unittest
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "runtime" / "python"))

import tilesmith

Tensor: TypeAlias = Any
torch: Any = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
SET = os.environ.get("TILESMITH_TEST_SET", "")


@dataclasses.dataclass(frozen=True)
class Case:
    q_lens: Sequence[int]
    kv_lens: Sequence[int]
    heads: int = 4
    kv_heads: int = 2
    dim: int = 128
    v_dim: int = 0
    cache: str = "batched"  # or "packed", "padded", "paged"; then the queries are packed
    page: int = 16
    spare_pages: int = 3
    fp8: bool = False
    bias: str = "none"
    sink: bool = False
    gain: float = 1.0  # of Q
    options: dict[str, Any] = dataclasses.field(default_factory=dict)


CAUSAL = {"mask": "causal"}
RAGGED = ((130, 0, 1, 257, 40), (400, 9, 1000, 257, 0))
DECODE = ((1, 1, 1, 1), (1, 3000, 333, 64))
CASES = [
    Case([384] * 2, [512] * 2),
    Case([700] * 2, [700] * 2, options=CAUSAL),
    Case([300], [90], dim=64, options=CAUSAL),
    Case([90], [300], dim=64, bias="full", options={"mask": "causal_top"}),
    Case([500], [500], 8, 1, 64, sink=True, options=CAUSAL | {"window": 128}),
    Case([300], [450], options={"window": 70, "window_right": 33, "softmax_scale": 0.05}),
    Case([260], [260], dim=96, bias="alibi", options=CAUSAL),
    Case([260], [300], dim=256, gain=8, options=CAUSAL | {"softcap": 50.0}),
    Case([260], [260], dim=192, v_dim=128, options=CAUSAL),
    Case([50], [50], dim=46),
    Case([200], [333], dim=32, gain=300),
    Case(*RAGGED, 9, 3, cache="packed", options=CAUSAL),
    Case(*RAGGED, cache="padded", bias="alibi", options={"softcap": 30.0}),
    Case(*RAGGED, cache="paged", page=64, options=CAUSAL),
    Case(*DECODE, 32, 8, cache="paged"),
    Case(*DECODE, 32, 8, cache="paged", page=1, options={"split_kv": 5}),
    Case(*DECODE, 8, 1, 64, cache="paged", page=24, sink=True, options={"split_kv": 4}),
    Case(*DECODE, 32, 8, cache="paged", page=64, fp8=True),
    Case([1], [20000], 32, 8),
    Case([3000], [3000], 16, 2, cache="paged", fp8=True, options=CAUSAL),
    Case([150], [200], dim=512, options=CAUSAL),
]


def normal(*shape: int, dtype: Any = None) -> Tensor:
    return torch.randn(shape, dtype=dtype or torch.float32, device="cuda")


def integers(values: Sequence[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def starts(lengths: Sequence[int]) -> list[int]:
    return [0, *itertools.accumulate(lengths)]


class Inputs:
    """A case's tensors, sized for its lengths. `fill` gives them those or shorter ones."""

    def __init__(self, case: Case, dtype: Any, fp8: Any) -> None:
        self.case, self.dtype, self.kv_type = case, dtype, fp8 if case.fp8 else dtype
        batch, q_len, kv_len = len(case.q_lens), max(case.q_lens), max(case.kv_lens)
        self.options = options = dict(case.options)
        tokens = (batch, q_len) if case.cache == "batched" else (sum(case.q_lens),)
        self.q = (case.gain * normal(*tokens, case.heads, case.dim)).to(dtype)
        options["out"] = normal(*tokens, case.heads, case.v_dim or case.dim, dtype=dtype)
        options["lse"] = normal(*tokens, case.heads)
        rows: tuple[int, ...] = (batch, kv_len)
        if case.cache != "batched":
            options |= {"q_starts": integers([0] * (batch + 1)), "max_q_len": q_len}
            options["max_kv_len"] = kv_len
        if case.cache == "packed":
            options["kv_starts"], rows = integers([0] * (batch + 1)), (sum(case.kv_lens),)
        if case.cache in ("padded", "paged"):
            options["kv_lens"] = integers([0] * batch)
        if case.cache == "paged":
            entries = -(-kv_len // case.page)
            options["page_table"] = integers([0] * batch * entries).view(batch, entries)
            rows = (batch * entries + case.spare_pages, case.page)
        # As bytes, since PyTorch can do little with 8-bit floats.
        self.caches = [
            self.q.new_empty(
                (*rows, case.kv_heads, size * self.kv_type.itemsize), dtype=torch.uint8
            )
            for size in (case.dim, case.v_dim or case.dim)
        ]
        self.cached: list[list[Tensor]] = []  # K and V of each sequence
        self._draw_features(batch, q_len, kv_len)
        self.fill(case.q_lens, case.kv_lens)

    def _draw_features(self, batch: int, q_len: int, kv_len: int) -> None:
        case, options = self.case, self.options
        if case.bias == "full":
            options["bias"] = normal(batch, 1, q_len, kv_len, dtype=self.dtype)
            options["bias"][:, :, 5] = -math.inf
        if case.bias == "alibi":
            options["slopes"] = normal(case.heads).abs() / 8
        if case.sink:
            options["sinks"] = normal(case.heads) + 4
        if case.fp8:
            options["k_scale"] = normal(case.kv_heads).abs() / 2 + 0.5
            options["v_scale"] = torch.tensor(0.3, device="cuda")

    def _places(self, kv_lens: Sequence[int]) -> Iterator[tuple[Any, ...]]:
        """For each sequence, the index of its keys in a cache."""
        case, offsets = self.case, starts(kv_lens)
        if case.cache == "paged":
            table = self.options["page_table"]
            drawn = torch.randperm(len(self.caches[0]), device="cuda")[: table.numel()]
            table.copy_(drawn.view_as(table))
        for b, length in enumerate(kv_lens):
            keys = torch.arange(length, device="cuda")
            if case.cache == "paged":
                yield table[b].long()[keys // case.page], keys % case.page
                table[b, -(-length // case.page) :] = -1
            else:
                yield (keys + offsets[b],) if case.cache == "packed" else (b, keys)

    def fill(self, q_lens: Sequence[int], kv_lens: Sequence[int]) -> None:
        """In place, with new keys and pages, and with NaN wherever no sequence is."""
        self.q_lens, self.cached = q_lens, []
        tables = {"q_starts": starts(q_lens), "kv_starts": starts(kv_lens), "kv_lens": kv_lens}
        for name in tables.keys() & self.options.keys():
            self.options[name].copy_(integers(tables[name]))
        for cache in self.caches:
            cache.fill_(0x80 if "fnuz" in str(self.kv_type) else 0xFF)
        for b, place in enumerate(self._places(kv_lens)):
            self.cached.append([])
            for cache in self.caches:
                size = cache.shape[-1] // self.kv_type.itemsize
                values = normal(kv_lens[b], self.case.kv_heads, size).to(self.kv_type)
                if kv_lens[b]:
                    cache[place] = values.view(torch.uint8)
                self.cached[b].append(values.float().double())
        self.options["out"].fill_(math.nan)
        self.options["lse"].fill_(math.nan)

    def prepare(self, kernels: tilesmith.KernelSet) -> tilesmith.AttentionCall:
        k, v = (cache.view(self.kv_type) for cache in self.caches)
        return kernels.prepare_attention(self.q, k, v, **self.options)

    def of_sequence(self, tensor: Tensor, b: int) -> Tensor:
        """Its rows of a tensor that is shaped like Q, with the heads in front."""
        offsets = starts(self.q_lens)
        rows = tensor[b] if self.case.cache == "batched" else tensor[offsets[b] : offsets[b + 1]]
        return rows.transpose(0, 1).double()

    def _added_scores(self, b: int, scores: Tensor) -> Tensor:
        """The cap, the bias and the mask, as something to add to the scores."""
        options, (_, queries, keys) = self.options, scores.shape
        own = torch.arange(queries, device="cuda")[:, None]
        own = own if options.get("mask") == "causal_top" else own + keys - queries
        ahead = torch.arange(keys, device="cuda") - own
        cap = options.get("softcap")
        added = cap * (scores / cap).tanh() - scores if cap else torch.zeros_like(scores)
        if "bias" in options:
            added += options["bias"][b, :, :queries, :keys]
        if "slopes" in options:
            added -= options["slopes"].double()[:, None, None] * ahead.abs()
        right = options.get("window_right", 0 if "mask" in options else math.inf)
        hidden = (ahead > right) | (-ahead >= options.get("window", math.inf))
        return added.masked_fill(hidden, -math.inf)

    def reference(self, b: int) -> tuple[Tensor, Tensor, Tensor]:
        """The output, the same of |V|, which is the scale of its rounding errors, and the LSE."""
        case, options, q = self.case, self.options, self.of_sequence(self.q, b)
        one = torch.ones((), device="cuda")
        k, v = (
            (values * options.get(name, one).reshape(-1, 1))
            .transpose(0, 1)
            .repeat_interleave(case.heads // case.kv_heads, dim=0)
            for values, name in zip(self.cached[b], ("k_scale", "v_scale"), strict=True)
        )
        scale = options.get("softmax_scale", case.dim**-0.5)
        added = self._added_scores(b, scale * q @ k.mT)
        # The sink is one more key, of zeros.
        k, v = (torch.cat([x, x.new_zeros(case.heads, 1, x.shape[-1])], dim=1) for x in (k, v))
        sinks = options.get("sinks", -math.inf * one).double().reshape(-1, 1, 1)
        added = torch.cat([added, sinks.expand(*q.shape[:2], 1)], dim=-1)
        lse = (scale * q @ k.mT + added).logsumexp(-1)
        out, size = (
            torch.nn.functional.scaled_dot_product_attention(q, k, x, added, scale=scale)
            for x in (v, v.abs())
        )
        blind = (lse == -math.inf)[..., None]
        return out.masked_fill(blind, 0), size.masked_fill(blind, 0), lse


@unittest.skipUnless(
    SET and torch and torch.cuda.is_available(),
    "needs PyTorch, a GPU, and a set in TILESMITH_TEST_SET",
)
class AgainstPyTorch(unittest.TestCase):
    def setUp(self) -> None:
        torch.manual_seed(1)
        self.kernels = self.enterContext(tilesmith.KernelSet(SET))
        self.addCleanup(torch.cuda.synchronize)
        self.fp8 = torch.float8_e4m3fnuz if self.kernels.arch == "gfx942" else torch.float8_e4m3fn

    def check(self, inputs: Inputs, instance: str) -> None:
        """The weights and the output each round once, by half of the type's epsilon."""
        case = inputs.case
        score_error = 2**-17 * case.gain + 2**-20 * case.options.get("softcap", 0)
        epsilon = torch.finfo(inputs.dtype).eps
        for b in (b for b, length in enumerate(inputs.q_lens) if length):
            out, size, lse = inputs.reference(b)
            where = f"{instance}, sequence {b}"
            error = (inputs.of_sequence(inputs.options["out"], b) - out).abs()
            allowed = (2 * epsilon + 2 * score_error) * size + 2**-20 * (size > 0)
            self.assertEqual(int((~(error <= allowed)).sum()), 0, f"{where}: {error.max()}")
            self.assertLessEqual(error.norm(), (epsilon + score_error) * out.norm(), where)
            torch.testing.assert_close(
                inputs.of_sequence(inputs.options["lse"], b),
                lse,
                rtol=2**-20,
                atol=2 * epsilon + score_error,
                msg=lambda text, where=where: f"{where}: {text}",
            )

    def run_case(self, case: Case, dtype: Any) -> None:
        inputs = Inputs(case, dtype, self.fp8)
        call = inputs.prepare(self.kernels)
        call()
        self.check(inputs, call.selection.instance)

    def test_features(self) -> None:
        for case, dtype in itertools.product(CASES, (torch.bfloat16, torch.float16)):
            with self.subTest(case=case, dtype=dtype):
                if case.fp8 and self.kernels.arch == "gfx90a":
                    self.skipTest("it has no 8-bit floats")
                self.run_case(case, dtype)

    def test_a_cache_past_4_gib(self) -> None:
        self.run_case(Case(*DECODE, 32, 8, cache="paged", spare_pages=200_000), torch.bfloat16)

    def test_latent_attention_is_the_expanded_form(self) -> None:
        """DeepSeek's sizes. The expanded form gives each head its own keys and values."""
        rank, rope, plain, page, lengths = 512, 64, 128, 64, (700, 8, 2049)
        kv_types = [torch.bfloat16] + [self.fp8] * (self.kernels.arch != "gfx90a")
        for heads, queries, kv_type in itertools.product((16, 128), (1, 2, 8), kv_types):
            up_k, up_v = (normal(heads, plain, rank).double() / rank**0.5 for _ in "kv")
            q = normal(len(lengths), queries, heads, plain + rope).double()
            cache = normal(len(lengths) * 33, page, 1, rank + rope).to(kv_type)
            table = torch.randperm(len(cache), dtype=torch.int32, device="cuda").view(-1, 33)
            absorbed = torch.einsum("bqhd,hdr->bqhr", q[..., :plain], up_k)
            scale = (plain + rope) ** -0.5
            latent = self.kernels.attention(
                torch.cat([absorbed, q[..., plain:]], dim=-1).bfloat16(),
                cache,
                None,
                v_dim=rank,
                page_table=table,
                kv_lens=integers(lengths),
                mask="causal",
                softmax_scale=scale,
            )
            ours = torch.einsum("bqhr,hdr->bhqd", latent.double(), up_v)
            for b, length in enumerate(lengths):
                rows = cache.float()[table[b].long()].flatten(0, 2)[:length].double()
                k, v = (rows[:, :rank] @ up.mT for up in (up_k, up_v))
                k = torch.cat([k, rows[:, rank:].expand(heads, -1, -1)], dim=-1)
                seen = torch.ones(queries, length, dtype=torch.bool, device="cuda")
                expanded = torch.nn.functional.scaled_dot_product_attention(
                    q[b].transpose(0, 1), k, v, seen.tril(length - queries), scale=scale
                )
                error = (ours[b] - expanded).norm() / expanded.norm()
                self.assertLess(error, torch.finfo(torch.bfloat16).eps, (heads, queries, kv_type))

    def test_a_graph_serves_new_lengths_and_pages(self) -> None:
        rounds = [
            ((1, 0, 1, 1), (2999, 5, 17, 0)),
            ((0, 1, 1, 1), (7, 1, 129, 2048)),
            ((1, 1, 1, 1), (16, 3000, 1, 300)),
        ]
        mixed = ((1, 1, 300, 1), (3000, 40, 900, 333))
        mixed_rounds = [((280, 1, 1, 21), (280, 2999, 1, 700)), ((1, 1, 1, 0), (5, 64, 3000, 0))]
        prefill_rounds = [((1, 200, 0, 30, 129), (1, 777, 4, 29, 640)), RAGGED]
        for case, lengths in [
            (Case(*DECODE, 32, 8, cache="paged", sink=True, options={"split_kv": 6}), rounds),
            (Case(*DECODE, 32, 8, cache="padded"), rounds),
            (Case(*RAGGED, cache="packed", options=CAUSAL), prefill_rounds),
            (Case(*RAGGED, cache="paged", options=CAUSAL | {"window": 100}), prefill_rounds),
            (Case(*mixed, 32, 8, cache="paged", options=CAUSAL | {"split_kv": 3}), mixed_rounds),
        ]:
            with self.subTest(case=case):
                inputs = Inputs(case, torch.bfloat16, self.fp8)
                call, graph = inputs.prepare(self.kernels), torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    call()
                for q_lens, kv_lens in lengths:
                    inputs.fill(q_lens, kv_lens)
                    graph.replay()
                    self.check(inputs, call.selection.instance)
                    self.assertTrue((call.out[sum(q_lens) :] == 0).all(), "spare tokens")


if __name__ == "__main__":
    unittest.main()
