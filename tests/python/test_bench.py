"""The parts of tools/bench that need no GPU."""

import contextlib
import io
import runpy
import types
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

BENCH = runpy.run_path(str(Path(__file__).resolve().parents[2] / "tools" / "bench"))
GLOBALS = BENCH["Stopwatch"].medians_us.__globals__


class Bench(unittest.TestCase):
    def test_chooses_groups_and_problems(self) -> None:
        self.assertEqual(
            " ".join(BENCH["choose_problems"]([], [])),
            "gemm f32 split_k flatmm int4 fp8 fp8_block moe moe_fp8 prefill decode",
        )
        line = "gemm m=1 n=2 k=3 dtype=f16 epilogue=bias+relu split_k=auto alpha=0.5"
        chosen = BENCH["choose_problems"](["split_k"], [line])
        self.assertEqual([problem.k for problem in chosen["split_k"]], [65536, 16384])
        (given,) = chosen["given"]
        self.assertEqual((given.out, given.steps, given.alpha), ("f16", ["bias", "relu"], 0.5))
        (given,) = BENCH["choose_problems"]([], ["flatmm m=1 n=128 k=128 weights=int4 group=0"])[
            "given"
        ]
        self.assertEqual(given.group, 128)

    def test_counts_the_visible_keys_of_each_sequence(self) -> None:
        for keys, pairs, is_batch in (
            ("q_len=1,3 kv_len=5,4 mask=causal", 5 + (2 + 3 + 4), True),
            ("batch=2 q_len=2 kv_len=3 mask=causal", 2 * (2 + 3), True),
            ("q_len=2,2 kv_len=3", 12, False),
            ("q_len=2 kv_len=5 mask=causal_top", 1 + 2, False),
            ("q_len=4 kv_len=2 mask=causal_top", 1 + 2 + 2 + 2, False),
        ):
            (problem,) = BENCH["choose_problems"]([], [f"attention {keys} dim=1"])["given"]
            self.assertEqual((problem.flops, problem.is_served_batch), (4 * pairs, is_batch), keys)

    def test_reads_a_problem_after_a_bare_candidates_flag(self) -> None:
        arguments = ["set", "--candidates", "gemm m=1 n=1 k=1", "--split-k", "auto,4"]
        options = BENCH["parse_options"](arguments)
        self.assertEqual(options.problems, ["gemm m=1 n=1 k=1"])
        self.assertEqual((options.candidates, options.split_k), ("*", [0, 4]))

    def test_names_the_cause_of_bad_input(self) -> None:
        for argument, message in {
            "--group=gem": "there are gemm, f32, split_k",
            "conv m=1": "has no operator 'conv'",
            "moe tokens=1": "must be at least 1",
            "moe tokens=1 bias=1": "'bias' is not one of",
            "moe tokens=1 hidden=32 inter=32 experts=1 topk=2": "topk must not exceed",
            "moe tokens=1 hidden=128 inter=64 experts=1 topk=1 dtype=fp8 scale=block": "of 128",
            "gemm m=1 n=1": "at least 1",
            "quantise rows=1 columns=8": "scale=none does not go with fp8",
            "norm rows=1 columns=8 out=mxfp4": "whole blocks of 32",
            "route tokens=1 experts=8 topk=1": "bench-passes times route",
            "attention q_len=1 dim=8": "at least 1",
            "attention q_len=1,x kv_len=1 dim=8": "q_len takes numbers with commas",
            "attention q_len=1,2 kv_len=3,4,5 dim=8": "q_len has 2 lengths for 3 sequences",
            "attention q_len=1 kv_len=3,0 dim=8": "at least 1",
            "attention q_len=1 kv_len=3,4 dim=8 layout=bhsd": "the peer for such lengths",
            "attention q_len=1 kv_len=1 dim=8 sink=1": "'sink' is not one of",
            "attention q_len=4 kv_len=3 dim=8 mask=causal": "as many keys as queries",
            "gemm m=1 n=1 k=x": "k takes a number",
            "gemm m=1 n=1 k=1 lda=8": "'lda' is not one of",
            "flatmm m=1 n=1 k=1 layout=nn": "'layout' is not one of",
            "gemm m=1 n=1 k=1 gated=silu": "'gated' is not one of",
            "gemm m=1 n=16 k=16 dtype=fp8": "scale takes tensor, row, block",
            "gemm m=4 n=128 k=64 dtype=fp8 scale=block": "k must be a multiple of 128",
            "flatmm m=1 n=1 k=64 weights=int4": "k must be a multiple of 128",
            "gemm m=1 n=1 k=1 epilogue=bias+gleu": "not 'gleu'",
        }.items():
            with contextlib.redirect_stderr(io.StringIO()) as errors:
                self.assertEqual(BENCH["main"](["set", argument]), 2)
            self.assertIn(message, errors.getvalue())

    def group_report(self, peer: Any, **others: Any) -> tuple[str, str, int, list[int]]:
        """Of two problems on a tuned set, whose table changes the selection for the first."""

        class Call:
            def __init__(self, instance: str, basis: str, us: float) -> None:
                self.selection = BENCH["tilesmith"].Selection(instance, 0, 1, 9.0, basis, None)
                self.us = us

        def workload(problem: Any) -> Any:
            def prepare(kernels: Any, *_forced: Any) -> Call:
                basis = "measured" if kernels is bench.kernels else "estimated"
                wins = basis == "measured" and problem.m == 1
                return Call("winner", basis, 5) if wins else Call("favourite", basis, 20)

            return types.SimpleNamespace(
                problem=problem,
                prepare=prepare,
                peers=lambda: {"cuBLAS": lambda: peer, **others},
                flaw=lambda run, _: run is peer and run(),
            )

        def medians_us(sides: Any, _runs: int) -> list[float]:
            timed.append(len(sides))
            return [10 if side is peer else side.us for side in sides]

        timed: list[int] = []
        kernels, untuned = types.SimpleNamespace(device_name="GPU"), object()
        stopwatch = types.SimpleNamespace(medians_us=medians_us, floor_us=lambda _: None)
        bench = BENCH["Bench"](kernels, untuned, BENCH["parse_options"](["set"]), stopwatch)
        bench.workload = workload
        problems = BENCH["choose_problems"]([], ["gemm m=1 n=8 k=8", "gemm m=2 n=8 k=8"])["given"]
        with (
            contextlib.redirect_stdout(io.StringIO()) as output,
            contextlib.redirect_stderr(io.StringIO()) as errors,
        ):
            bench.run_group("given", problems)
        return output.getvalue(), errors.getvalue(), bench.failures, timed

    def test_reports_tuned_and_untuned_selection(self) -> None:
        output, _, failures, timed = self.group_report(lambda: None)
        self.assertRegex(
            output, r"2\.000x.* winner  tuned \(measured\)\n.*0\.500x.* favourite  untuned"
        )
        self.assertIn("favourite  tuned (measured), untuned\n", output)
        self.assertIn("geometric mean 1.000x the peer tuned, 0.500x untuned", output)
        self.assertEqual((failures, timed), (0, [3, 2]))

    def test_reports_against_the_fastest_peer_that_runs(self) -> None:
        fast = types.SimpleNamespace(us=4)
        absent = mock.Mock(side_effect=RuntimeError("needs sm_90"))
        output, errors, failures, _ = self.group_report(
            lambda: None, Marlin=lambda: fast, Machete=absent
        )
        self.assertRegex(output, r"5\.0 us  Marlin +4\.0  0\.800x")
        self.assertIn("lowest 0.200x", output)
        self.assertIn("no Machete: needs sm_90", errors)
        self.assertEqual(failures, 0)

    def listed(self, *arguments: str) -> list[str]:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            self.assertEqual(BENCH["main"](["set", "--list", *arguments]), 0)
        return [line for line in output.getvalue().splitlines() if not line.startswith("##")]

    def test_a_seed_draws_the_same_lines_and_another_others(self) -> None:
        first = self.listed("--seed=7", "--group=some_tokens", "--count=400")
        self.assertEqual(self.listed("--seed=7", "--group=some_tokens"), first[:24])
        self.assertLess(len(set(first) & set(self.listed("--seed=8", "--group=some_tokens"))), 3)
        tokens = sorted(int(line.split()[1].removeprefix("m=")) for line in first)
        self.assertTrue(tokens[0] >= 65 and tokens[-1] <= 1024)
        self.assertAlmostEqual(tokens[200], 256, delta=40)  # log-uniform: a uniform one has 544

    def test_every_drawn_line_can_be_timed(self) -> None:
        lines = self.listed("--seed=3", "--count=200")
        self.assertEqual(len(lines), 200 * len(BENCH["serving"].GROUPS))
        for routing in "uniform", "skewed":
            self.assertGreater(sum(f"routing={routing}" in line for line in lines), 150)

    def test_refuses_options_that_would_be_ignored(self) -> None:
        for arguments in ["--count=3"], ["--seed=1", "gemm m=1 n=1 k=1"]:
            with contextlib.redirect_stderr(io.StringIO()), self.assertRaises(SystemExit):
                BENCH["parse_options"](["set", *arguments])

    def test_times_our_side_alone_where_pytorch_lacks_the_peer(self) -> None:
        for error in AttributeError("no _grouped_mm"), RuntimeError("no block scales\nat frame 1"):
            output, errors, failures, timed = self.group_report(mock.Mock(side_effect=error))
            self.assertIn(f"no cuBLAS: {str(error).splitlines()[0]}\n", errors)
            self.assertIn("5.0 us  no peer", output)
            self.assertNotIn("geometric mean", output)
            self.assertEqual((failures, timed), (0, [2, 1]))

    def test_takes_the_limit_from_tensor_scales_where_block_scales_are_missing(self) -> None:
        def workload(problem: Any) -> Any:
            peer = mock.Mock(side_effect=RuntimeError if problem.scale == "block" else None)
            return types.SimpleNamespace(flops=1000, peer=peer)

        stopwatch = object.__new__(BENCH["Stopwatch"])
        stopwatch._matrix_rates, stopwatch.bytes_per_us = {}, 1
        stopwatch.medians_us = lambda sides, _: [sides[0]() and 10]
        problem = types.SimpleNamespace(dtype="fp8", scale="block")
        layer = types.SimpleNamespace(problem=problem, flops=700, routed_weight_bytes=1)
        with mock.patch.dict(GLOBALS, Workload=workload):
            self.assertEqual(stopwatch.limit_us(layer), 7)

    def test_times_each_side_in_turn_and_leaves_out_the_flush(self) -> None:
        log: list[tuple[str, float]] = []

        class Event:
            def __init__(self, enable_timing: bool) -> None:
                self.ms = 0.0

            def record(self) -> None:
                self.ms = sum(ms for _, ms in log)

            def elapsed_time(self, end: "Event") -> float:
                return end.ms - self.ms

        def work(name: str, *times: float) -> Any:
            remaining = iter(times)
            return lambda: log.append((name, next(remaining)))

        stopwatch = object.__new__(BENCH["Stopwatch"])
        stopwatch._flush = types.SimpleNamespace(sum=work(".", *[100] * 10))
        cuda = types.SimpleNamespace(Event=Event, synchronize=lambda: None)
        with mock.patch.dict(GLOBALS, torch=lambda: types.SimpleNamespace(cuda=cuda)):
            sides = [work("a", 50, 50, 1, 2, 9), work("b", 50, 50, 4, 3, 5)]
            self.assertEqual(stopwatch.medians_us(sides, 3), [2000, 4000])
        self.assertEqual("".join(name for name, _ in log), ".a.b.b.a.a.b.b.a.a.b")
