"""One problem's tensors, with what we, the peer and the reference make of them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tilesmith

from . import inputs, vllm_peers
from .inputs import Peers, Tensor, normal, torch
from .problems import D_STEPS, SCALE_BLOCK, Problem

# On Hopper, both sides add each 128 products of fp8 with 136 truncations to 13 bits.
FP8_SUM_ERROR = math.sqrt(136) * 2**-13


def apply_steps(problem: Problem, steps: Sequence[str], x: Tensor, ds: Sequence[Tensor]) -> Tensor:
    """In place wherever PyTorch can."""
    functional, remaining = torch().nn.functional, iter(ds)
    for step in steps:
        if step in ("bias", "add"):
            x = x.add_(next(remaining))
        elif step == "mul":
            x = x.mul_(next(remaining))
        elif step == "bilinear":
            x = x.mul_(problem.alpha).add_(next(remaining), alpha=problem.beta)
        elif step in ("relu", "silu"):
            x = getattr(functional, step)(x, inplace=True)
        else:
            x = functional.gelu(x, approximate="tanh" if step == "gelu_tanh" else "none")
    return x


def apply_gate(problem: Problem, sums: Tensor) -> Tensor:
    if problem.gated == "none":
        return sums
    gate, up = sums.chunk(2, dim=-1)
    return apply_steps(problem, [problem.gated], gate, []).mul_(up)


class Workload:
    """`b` is [K, N] as the peer takes it: unpacked, and 4-bit weights in A's type."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        m, n, k = problem.m, problem.n, problem.k
        batch = (problem.batch,) if problem.batch > 1 else ()
        self.scales: list[Tensor] = []  # of A's and of B's rows, as [rows, K blocks]
        self.four_bits: list[Tensor] = []  # nibbles and group scales
        self.packed: tilesmith.PackedWeights | None = None

        def matrix(letter: str, rows: int, columns: int) -> Tensor:
            if letter == "n":
                return normal(problem.dtype, *batch, rows, columns)
            return normal(problem.dtype, *batch, columns, rows).mT

        if problem.dtype == "fp8":
            self.a, a_scale = inputs.fp8_rows(m, k, problem.scale, 1)
            rows, b_scale = inputs.fp8_rows(problem.b_rows, k, problem.scale, SCALE_BLOCK)
            if problem.scale == "block":  # the peer wants M contiguous here, and K for B
                a_scale = a_scale.mT.contiguous().mT
            self.b, self.scales = rows.mT, [a_scale, b_scale]
        elif problem.weights != "dtype":
            *self.four_bits, rows = inputs.four_bit_rows(problem, *batch)
            self.a, self.b = matrix("n", m, k), rows.mT
        else:
            self.a = matrix(problem.layout[0], m, k)
            self.b = matrix(problem.layout[1], k, problem.b_rows)
        self.out = normal(problem.out, *batch, m, n)
        self.ds = [
            normal(problem.out, n) if step == "bias" else normal(problem.out, *batch, m, n)
            for step in problem.steps
            if step in D_STEPS
        ]

    def _peer_product(self) -> Tensor:
        problem, a, b = self.problem, self.a, self.b
        if self.scales:
            a_scale, b_scale = self.scales
            return torch()._scaled_mm(a, b, a_scale, b_scale.mT, out_dtype=self.out.dtype)
        product = torch().bmm if problem.batch > 1 else torch().mm
        if problem.out != problem.dtype:
            return product(a, b, out_dtype=self.out.dtype)
        return product(a, b, out=self.out) if problem.gated == "none" else product(a, b)

    def peer(self) -> Tensor:
        """PyTorch's fastest way: the library's own epilogue as far as it goes."""
        problem, steps, a, b = self.problem, self.problem.steps, self.a, self.b
        plain = problem.out == problem.dtype and problem.batch == 1 and problem.gated == "none"
        if not plain or steps[:1] != ["bias"]:
            return apply_steps(problem, steps, apply_gate(problem, self._peer_product()), self.ds)
        bias, *ds = self.ds
        if steps[1:2] in (["relu"], ["gelu_tanh"]):
            fused = torch()._addmm_activation(bias, a, b, use_gelu=steps[1] == "gelu_tanh")
            return apply_steps(problem, steps[2:], fused, ds)
        return apply_steps(problem, steps[1:], torch().addmm(bias, a, b, out=self.out), ds)

    def peers(self) -> Peers:
        problem = self.problem
        name = inputs.library("cuBLASLt" if self.scales else "cuBLAS", "hipBLASLt")
        own: Peers = {name + " in 16 bits" * bool(self.four_bits): lambda: self.peer}
        bare = problem.batch == 1 and problem.epilogue == problem.gated == "none"
        if not bare or not vllm_peers.installed():
            return own
        if problem.weights == "int4":
            int4 = self.a, *self.four_bits, problem.group
            return {
                "Marlin": functools.partial(vllm_peers.marlin, *int4),
                "Machete": functools.partial(vllm_peers.machete, *int4),
            }
        fp8 = self.a, self.b.mT, *self.scales, self.out
        if problem.scale == "block":
            own["DeepGEMM"] = functools.partial(vllm_peers.deep_gemm, *fp8)
        if self.scales:
            own["CUTLASS"] = functools.partial(vllm_peers.cutlass, *fp8)
        return own

    def _scale_options(self) -> dict[str, Any]:
        """Views of the peer's own tensors."""
        if not self.scales:
            return {}
        a_scale, b_scale = self.scales
        if self.problem.scale == "row":
            a_scale, b_scale = a_scale[:, 0], b_scale[:, 0]
        elif self.problem.operator == "gemm":
            b_scale = b_scale.mT
        return {"scale": self.problem.scale, "a_scale": a_scale, "b_scale": b_scale}

    def prepare(
        self, kernels: tilesmith.KernelSet, instance: str | None, split_k: int
    ) -> tilesmith.ProductCall:
        problem = self.problem
        options = self._scale_options() | {
            "out": self.out,
            "epilogue": problem.epilogue,
            "d": self.ds,
            "alpha": problem.alpha,
            "beta": problem.beta,
            "reduce": problem.reduce,
            "split_k": split_k,
            "invariant": problem.invariant,
            "instance": instance,
        }
        if problem.operator == "gemm":
            return kernels.prepare_gemm(self.a, self.b, **options)
        self.packed = self.packed or kernels.pack_weights(
            *(self.four_bits or [self.b.mT]),
            weights=problem.weights,
            group=problem.group,
            gated=problem.gated != "none",
            dtype=self.a.dtype,
        )
        return kernels.prepare_flatmm(self.a, self.packed, gated=problem.gated, **options)

    @functools.cached_property
    def reference(self) -> Tensor:
        problem, a, b = self.problem, self.a.double(), self.b.double()
        if self.scales:
            a *= inputs.spread(self.scales[0], problem.m, problem.k)
            b *= inputs.spread(self.scales[1], problem.b_rows, problem.k).mT
        ds = [d.double() for d in self.ds]
        return apply_steps(problem, problem.steps, apply_gate(problem, a @ b), ds)

    def flaw(self, run: Callable[[], Tensor], roundings: int) -> str | None:
        """Why the result is wrong, if it is. `tilesmith verify` is the far stricter check."""
        self.out.fill_(math.nan)
        difference = run().double() - self.reference
        in_norm = float(difference.norm() / self.reference.norm())
        at_worst = float(difference.abs().max() / self.reference.abs().max())
        rounding = torch().finfo(self.out.dtype).eps * math.sqrt(roundings)
        tolerance = rounding + (self.problem.k / 16 + 16) * 2**-22
        if self.scales:
            tolerance += FP8_SUM_ERROR
        if in_norm <= tolerance and at_worst <= 2 * tolerance:  # false for NaN
            return None
        return f"relative error {in_norm:.2g}, {at_worst:.2g} at worst; allowed {tolerance:.2g}"

    @property
    def flops(self) -> int:
        return 2 * self.problem.batch * self.problem.m * self.problem.b_rows * self.problem.k

    @property
    def moved_bytes(self) -> int:
        """Each of our tensors once."""
        tensors = (self.a, *(self.four_bits or [self.b]), self.out, *self.ds, *self.scales)
        return sum(t.numel() * t.element_size() for t in tensors)
