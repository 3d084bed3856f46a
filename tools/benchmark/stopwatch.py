"""Times contenders in turn with the caches emptied, and knows the device's ceilings."""

import contextlib
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from .attention_workload import AttentionWorkload
from .batch_workload import BatchWorkload
from .inputs import torch
from .moe_workload import MoeWorkload
from .problems import parse_problem
from .single_pass import SinglePassWorkload
from .workload import Workload

# Twice the largest cache (MI300's). Reading it also takes longer than the host needs to enqueue
# the next run, so neither side's time holds any launch latency of the host.
FLUSH_BYTES = 512 << 20
CEILING_SIZE = 8192
WARM_UP_RUNS = 2
# How a peer says that a GPU, a build or a release lacks an operation or one of its arguments.
PEER_ERRORS = (RuntimeError, AttributeError, TypeError, ValueError, ImportError, AssertionError)


class Stopwatch:
    def __init__(self) -> None:
        self._flush = torch().randn(FLUSH_BYTES // 4, dtype=torch().float32, device="cuda")
        self._matrix_rates: dict[tuple[str, str], float | None] = {}
        other = self._flush.clone()
        self.bytes_per_us = FLUSH_BYTES / self.medians_us([other.sum], 7)[0]

    def flops_per_us(self, dtype: str, fp8_scale: str = "tensor") -> float | None:
        """None if PyTorch has no such product here."""
        scale = fp8_scale if dtype == "fp8" else "none"
        if (dtype, scale) not in self._matrix_rates:
            size = CEILING_SIZE
            line = f"gemm m={size} n={size} k={size} dtype={dtype} scale={scale}"
            self._matrix_rates[dtype, scale] = None
            with contextlib.suppress(*PEER_ERRORS):
                large = Workload(parse_problem(line))
                self._matrix_rates[dtype, scale] = large.flops / self.medians_us([large.peer], 5)[0]
        return self._matrix_rates[dtype, scale]

    def limit_us(self, work: MoeWorkload) -> float | None:
        """Stands in for a peer: the longer of the library's arithmetic and reading the weights."""
        dtype = work.problem.dtype
        rate = self.flops_per_us(dtype, work.problem.scale) or self.flops_per_us(dtype)
        return rate and max(work.flops / rate, work.routed_weight_bytes / self.bytes_per_us)

    def floor_us(
        self, work: Workload | MoeWorkload | AttentionWorkload | BatchWorkload | SinglePassWorkload
    ) -> float | None:
        """The roofline: the longer of the arithmetic and of moving each tensor once."""
        rate = self.flops_per_us(work.problem.dtype)
        return rate and max(work.flops / rate, work.moved_bytes / self.bytes_per_us)

    def medians_us(self, contenders: Sequence[Callable[[], object]], runs: int) -> list[float]:
        cuda = torch().cuda
        events: list[list[tuple[Any, Any]]] = [[] for _ in contenders]
        order = list(range(len(contenders)))
        for _ in range(WARM_UP_RUNS + runs):
            for index in order:
                start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
                self._flush.sum()  # reading leaves no dirty lines for the next kernel to evict
                start.record()
                contenders[index]()
                end.record()
                events[index].append((start, end))
            order.reverse()  # so that none always inherits the same clocks and heat
        cuda.synchronize()
        return [
            statistics.median(1e3 * start.elapsed_time(end) for start, end in pairs[WARM_UP_RUNS:])
            for pairs in events
        ]
