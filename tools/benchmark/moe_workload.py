"""One layer of experts, with what we, the peer and the reference make of it."""

import functools
import gc
import math
from collections.abc import Callable
from typing import Any

import tilesmith

from . import inputs, moe_weights, vllm_peers
from .inputs import Peers, Tensor, torch
from .moe_problems import MoeProblem
from .problems import SCALE_BLOCK
from .workload import FP8_SUM_ERROR

ROUTING_SEED = 1
# The root mean square of rounding to e4m3, for values at the bottom of their binade.
E4M3_ERROR = 2**-4 / math.sqrt(3)


class Graphed:
    """Work that is captured in a graph on first use, and replayed from then on."""

    def __init__(self, work: Callable[[], Tensor]) -> None:
        self._work = work
        self._graph: Any = None
        self._result: Tensor = None

    def _capture(self) -> None:
        cuda = torch().cuda
        graph, stream = cuda.CUDAGraph(), cuda.Stream()
        cuda.synchronize()
        with cuda.stream(stream):
            self._work()  # libraries set themselves up for a stream outside any capture
        gc.disable()  # collecting an older graph would spoil the capture
        try:
            with cuda.graph(graph, stream=stream):
                self._result = self._work()
        finally:
            gc.enable()
        self._result.fill_(math.nan)  # what is checked must come from a replay
        self._graph = graph

    def __call__(self) -> Tensor:
        if self._graph is None:
            self._capture()
        self._graph.replay()
        return self._result


class GraphedCall(Graphed):
    def __init__(self, call: tilesmith.MoeCall[Tensor]) -> None:
        super().__init__(call)
        self.selection = call.selection


def draw_routing(
    tokens: int, experts: int, topk: int, seed: int, skewed: bool = False
) -> tuple[Tensor, Tensor]:
    """Ids without repeats in a token, and weights that add up to 1.

    Skewed, an expert's popularity falls with the square root of its rank.
    """
    generator = torch().Generator().manual_seed(seed)
    draws = torch().rand(tokens, experts, generator=generator)
    if skewed:
        draws **= (torch().randperm(experts, generator=generator) + 1).sqrt()
    scores, ids = draws.topk(topk, dim=1)
    return ids.int().contiguous().to("cuda"), scores.softmax(dim=1).to("cuda")


def through_fp8(x: Tensor, scale: str) -> Tensor:
    """What is left of float32 rows after the layer's quantiser."""
    dtype = inputs.native_fp8()
    largest = torch().finfo(dtype).max
    groups = x.view(x.shape[0], -1, SCALE_BLOCK if scale == "block" else x.shape[1])
    scales = groups.abs().amax(dim=2, keepdim=True) / largest
    return ((groups / scales).clamp(-largest, largest).to(dtype).float() * scales).view(x.shape)


def peer_layer(
    x: Tensor, w1: Tensor, w2: Tensor, ids: Tensor, weights: Tensor
) -> Callable[[], Tensor]:
    """From ids to output without waiting for the device, so that it can be captured."""
    t, (tokens, topk) = torch(), ids.shape
    experts = t.arange(w1.shape[0], dtype=t.int32, device="cuda")
    entries = t.arange(tokens * topk, device="cuda")

    def run() -> Tensor:
        sorted_ids, order = ids.view(-1).sort()
        ends = t.searchsorted(sorted_ids, experts, right=True, out_int32=True)
        rows = x.index_select(0, order // topk)
        gate, up = t._grouped_mm(rows, w1.mT, offs=ends).chunk(2, dim=1)
        terms = t._grouped_mm(t.nn.functional.silu(gate).mul_(up), w2.mT, offs=ends)
        places = t.empty_like(order).scatter_(0, order, entries)
        by_token = terms.index_select(0, places).view(tokens, topk, -1)
        return t.bmm(weights.to(terms.dtype).unsqueeze(1), by_token).squeeze(1)

    return run


class MoeWorkload:
    def __init__(self, problem: MoeProblem, kernels: tilesmith.KernelSet) -> None:
        self.problem = p = problem
        self.w1, self.w2 = moe_weights.model(kernels, p.hidden, p.inter, p.experts, p.scale)
        self.x = inputs.normal("bf16", p.tokens, p.hidden)
        self.ids, self.ids_weights = draw_routing(
            p.tokens, p.experts, p.topk, ROUTING_SEED, p.routing == "skewed"
        )
        self.out = torch().empty_like(self.x)

    def _pytorch(self) -> Callable[[], Tensor]:
        layer = peer_layer(self.x, self.w1.plain, self.w2.plain, self.ids, self.ids_weights)
        # On ROCm _grouped_mm may read its offsets on the host, which no graph can hold.
        return layer if torch().version.hip else Graphed(layer)

    def peers(self) -> Peers:
        scale = self.problem.scale
        found: Peers = {"PyTorch": self._pytorch} if scale == "none" else {}
        if not vllm_peers.installed():
            return found
        layer = self.x, self.w1.plain, self.w2.plain, self.ids_weights, self.ids
        scales = self.w1.scales, self.w2.scales
        if scale == "none":
            found["vLLM Triton"] = lambda: Graphed(vllm_peers.triton_experts(layer, None))
        elif scale == "block":
            found["vLLM Triton"] = lambda: Graphed(vllm_peers.triton_experts(layer, scales))
            found["DeepGEMM"] = lambda: Graphed(vllm_peers.deep_gemm_experts(layer, scales))
        return found

    def prepare(
        self, kernels: tilesmith.KernelSet, instance: str | None, split_k: int
    ) -> GraphedCall:
        p, operands = self.problem, (self.x, self.w1.ours, self.w2.ours, self.ids, self.ids_weights)
        options: dict[str, Any] = {"scale": p.scale, "form": p.form, "reduce": p.reduce}
        options["invariant"] = p.invariant
        return GraphedCall(
            kernels.prepare_moe(
                *operands, out=self.out, instance=instance, split_k=split_k, **options
            )
        )

    @functools.cached_property
    def reference(self) -> Tensor:
        """In float32, expert by expert. It quantises x, but rounds nothing after that."""
        p, x = self.problem, self.x.float()
        if p.dtype == "fp8":
            x = through_fp8(x, p.scale)
        ids, weights, result = self.ids.view(-1), self.ids_weights.view(-1), torch().zeros_like(x)
        for expert in ids.unique().tolist():
            if not 0 <= expert < p.experts:
                continue
            entries = (ids == expert).nonzero().view(-1)
            tokens = entries // p.topk
            gate, up = (x[tokens] @ self.w1.in_f32(expert).mT).chunk(2, dim=1)
            terms = (torch().nn.functional.silu(gate) * up) @ self.w2.in_f32(expert).mT
            result.index_add_(0, tokens, terms * weights[entries].unsqueeze(1))
        return result

    def flaw(self, run: Callable[[], Tensor], roundings: int) -> str | None:
        """Why the result is wrong, if it is. `tilesmith verify` is the far stricter check."""
        p = self.problem
        self.out.fill_(math.nan)
        difference = run().float() - self.reference
        in_norm = float(difference.norm() / self.reference.norm())
        at_worst = float(difference.abs().max() / self.reference.abs().max())
        roundings += 2  # the intermediate, and each slot's term
        tolerance = torch().finfo(self.out.dtype).eps / 2 * math.sqrt(roundings)
        if p.dtype == "fp8":
            tolerance = math.hypot(tolerance, E4M3_ERROR) + 3 * FP8_SUM_ERROR
        if in_norm <= tolerance and at_worst <= 2 * tolerance:  # false for NaN
            return None
        return f"relative error {in_norm:.2g}, {at_worst:.2g} at worst; allowed {tolerance:.2g}"

    @property
    def flops(self) -> int:
        p = self.problem
        return 6 * p.tokens * p.topk * p.hidden * p.inter

    @property
    def routed_weight_bytes(self) -> int:
        """Of the experts that a token goes to."""
        weights = 3 * self.problem.hidden * self.problem.inter * self.ids.unique().numel()
        return int(weights * self.w1.plain.element_size())

    @property
    def moved_bytes(self) -> int:
        """Those weights, x and the output, once each."""
        return int(self.routed_weight_bytes + 2 * self.x.numel() * self.x.element_size())
