"""A captured layer of experts replays with new routing. Needs PyTorch and a GPU.

TILESMITH_TEST_SET names a built set with bf16 layers; without it, the test builds one.
"""

import importlib.util
import itertools
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "runtime" / "python"))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools"))

import tilesmith
from benchmark.inputs import Tensor, torch
from benchmark.moe_problems import parse_moe
from benchmark.moe_workload import MoeWorkload, draw_routing

ROOT = Path(__file__).resolve().parents[2]
EXPERTS, TOPK = 16, 4
# Few tokens are sorted in one launch, and many in two.
LINES = [
    f"moe tokens={tokens} hidden=512 inter=256 experts={EXPERTS} topk={TOPK} {choice}"
    for tokens, choice in itertools.product(
        (5, 2500), ("form=staged", "form=staged reduce=atomic", "form=fused")
    )
]


def has_gpu() -> bool:
    found = importlib.util.find_spec("torch")
    return bool(found and importlib.import_module("torch").cuda.is_available())


def build_set(folder: Path) -> Path:
    name = getattr(torch().cuda.get_device_properties(0), "gcnArchName", "")
    arch = name.partition(":")[0] if torch().version.hip else "sm_90"
    problems = folder / "problems.txt"
    problems.write_text("\n".join(LINES))
    command = [ROOT / "build/tilesmith", "build", ROOT / "configs/moe.lua", "-o", folder / "set"]
    subprocess.run([*command, "--arch", arch, "--for", problems], check=True)
    return folder / "set"


def routings(tokens: int) -> list[tuple[Tensor, Tensor]]:
    """Each needs another number of blocks than the one before it."""
    ids, weights = draw_routing(tokens, EXPERTS, TOPK, seed=2)
    holes = ids.clone()
    holes[1::2], holes[:, 1], holes[:, 2] = -1, -1, EXPERTS
    crowded = ids[:1].expand_as(ids)
    return [(crowded, weights), (holes, weights), draw_routing(tokens, EXPERTS, TOPK, seed=3)]


@unittest.skipUnless(has_gpu(), "needs PyTorch and a GPU")
class OnAGpu(unittest.TestCase):
    kernels: tilesmith.KernelSet

    @classmethod
    def setUpClass(cls) -> None:
        scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        folder = os.environ.get("TILESMITH_TEST_SET") or build_set(scratch)
        cls.kernels = cls.enterClassContext(tilesmith.KernelSet(folder))

    def test_a_workspace_is_not_reused_while_another_stream_needs_it(self) -> None:
        work, side = MoeWorkload(parse_moe(LINES[-1]), self.kernels), torch().cuda.Stream()
        operands = (work.x, work.w1.ours, work.w2.ours, work.ids, work.ids_weights)
        call = self.kernels.prepare_moe(*operands, out=work.out)
        address, size = call._args.workspace, call.selection.workspace_size
        torch().cuda.synchronize()
        with torch().cuda.stream(side):
            torch().cuda._sleep(2 * 10**9)  # cycles
            call()
        del call
        other = work.x.new_empty(size, dtype=torch().uint8)
        side.synchronize()
        self.assertNotEqual(other.data_ptr(), address)

    def test_a_graph_replays_with_new_routing(self) -> None:
        kernels = self.kernels
        for line in LINES:
            with self.subTest(line):
                work = MoeWorkload(parse_moe(line), kernels)
                replay = work.prepare(kernels, None, 0)
                self.assertIsNone(work.flaw(replay, 1))
                for ids, weights in routings(work.problem.tokens):
                    work.ids.copy_(ids)
                    work.ids_weights.copy_(weights)
                    self.assertIsNotNone(work.flaw(replay, 1), "the old routing's result")
                    del work.reference
                    self.assertIsNone(work.flaw(replay, 1))


if __name__ == "__main__":
    unittest.main()
