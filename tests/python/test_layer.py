"""examples/moe_layer.py against PyTorch. Needs PyTorch; without a GPU it runs on the simulator.

TILESMITH_TEST_MODEL names a config.json, and TILESMITH_TEST_SET a set that was built for it.

The truth is the layer in float64, and the yardstick is the error of PyTorch's own layer in bf16.
Both bf16 layers round at about the same places, so their errors should be of one size: ours may be
1.5 times PyTorch's as a root mean square, and twice at the worst token, which is a noisier figure.

Rounding decides near ties in the router's top-k, and another expert gives another output. So both
references take our experts, and no token is left out. That choice is checked by itself: in float64
no expert that we passed over may lead one that we took by more than two logits' errors, each
allowed twice PyTorch's worst.
"""

import importlib.util
import json
import os
import random
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "runtime" / "python"), str(ROOT / "examples")]

HAS_TORCH = importlib.util.find_spec("torch") is not None
if HAS_TORCH:
    import tilesmith
    import torch
    from layer_reference import Reference
    from moe_layer import PAGE, Layer, Model, Request, Step, random_weights
ON_GPU = HAS_TORCH and torch.cuda.is_available()

RMS_FACTOR, WORST_FACTOR = 1.5, 2.0
SCALE = 16 if ON_GPU else 1  # of the prompts' lengths
BATCH, TOKENS, CONTEXT = 8, 128 * SCALE, 128 * SCALE
SMALL_MODEL = {
    "model_type": "qwen3_moe",
    "torch_dtype": "bfloat16",
    "hidden_size": 128,
    "hidden_act": "silu",
    "intermediate_size": 256,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "num_experts": 16,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 64,
    "norm_topk_prob": True,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000.0,
    "max_position_embeddings": 2048,
    "vocab_size": 256,
}


def build_set(config, folder):
    arch = "sm_90" if ON_GPU else "gfx942"
    if ON_GPU and torch.version.hip:
        arch = torch.cuda.get_device_properties(0).gcnArchName.partition(":")[0]
    command = [ROOT / "build/tilesmith", "build", ROOT / "configs/full.lua", "--arch", arch]
    subprocess.run(
        [*command, "--for", config, "--max-tokens", str(TOKENS), "-o", folder], check=True
    )
    return folder


def error_ratios(ours, theirs, truth):
    """Our error over PyTorch's: over all tokens, and at each one's worst token."""
    our, their = ((x - truth).square().mean(-1) for x in (ours.double(), theirs))
    return float((our.mean() / their.mean()).sqrt()), float((our.max() / their.max()).sqrt())


def is_within(ratios):
    return ratios[0] <= RMS_FACTOR and ratios[1] <= WORST_FACTOR  # and so false for NaN


@unittest.skipUnless(HAS_TORCH, "needs PyTorch")
class WholeLayer(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        (scratch / "config.json").write_text(json.dumps(SMALL_MODEL))
        config = os.environ.get("TILESMITH_TEST_MODEL") or scratch / "config.json"
        folder = os.environ.get("TILESMITH_TEST_SET") or build_set(config, scratch / "set")
        simulator = {"simulate": True, "library": str(ROOT / "build/libtilesmith-sim.so")}
        kernels = cls.enterClassContext(
            tilesmith.KernelSet(folder, **({} if ON_GPU else simulator))
        )
        torch.manual_seed(1)
        cls.model = Model.read(config)
        cls.weights = random_weights(cls.model, "cuda" if ON_GPU else "cpu")
        cls.layer = Layer(kernels, cls.model, cls.weights, pages=1 + 2 * BATCH * CONTEXT // PAGE)

    def setUp(self):
        self.truth = Reference(self.model, self.weights, torch.float64)
        self.theirs = Reference(self.model, self.weights, torch.bfloat16)
        self.free = list(range(1, len(self.layer.keys)))
        random.Random(1).shuffle(self.free)
        self.lengths, self.pages = {}, {}
        for cache in (self.layer.keys, self.layer.values):
            cache.fill_(torch.nan)  # reading a slot that nobody wrote must show
        self.prefill = Step(self.layer, BATCH, TOKENS, max_q_len=TOKENS, context=CONTEXT)
        self.decode = Step(self.layer, BATCH, BATCH, max_q_len=1, context=CONTEXT)

    def load(self, step, counts):
        inputs, requests = {}, []
        for name, count in counts.items():
            cached, pages = self.lengths.get(name, 0), self.pages.setdefault(name, [])
            self.lengths[name] = cached + count
            while len(pages) * PAGE < cached + count:
                pages.append(self.free.pop())
            inputs[name] = step.x.new_empty(count, self.model.hidden).normal_()
            requests.append(Request(inputs[name], cached, pages))
        step.load(requests)
        return inputs

    def check_routing(self, ids, truth, theirs):
        """Returns how many tokens we, and PyTorch in bf16, route otherwise than float64 does."""
        taken = torch.zeros_like(truth, dtype=torch.bool).scatter(1, ids, True)
        self.assertTrue((taken.sum(1) == self.model.topk).all())
        lead = truth.masked_fill(taken, -torch.inf).amax(1) - truth.gather(1, ids).amin(1)
        self.assertLessEqual(lead.max(), 2 * WORST_FACTOR * (theirs - truth).abs().max())
        best, their = (x.topk(self.model.topk).indices.sort().values for x in (truth, theirs))
        return int((lead > 0).sum()), int((best != their).any(1).sum())

    def check(self, label, step, run, counts):
        inputs, tokens = self.load(step, counts), sum(counts.values())
        before = step.out[:tokens].clone()
        run()
        ids = step.ids[:tokens].long()
        truth, theirs = self.truth.step(inputs, ids), self.theirs.step(inputs, ids)
        ours = {"attention": step.output.out, "router": step.router.out}
        ours |= {"experts": step.experts.out, "layer": step.out}
        ratios = {
            name: error_ratios(ours[name][:tokens], theirs[name], truth[name]) for name in ours
        }
        print(f"\n{label}, {tokens} tokens; our error over PyTorch's, as RMS and at worst:", end="")
        print(*(f" {name} {rms:.2f} {worst:.2f}" for name, (rms, worst) in ratios.items()), sep=",")
        for name, pair in ratios.items():
            self.assertTrue(is_within(pair), f"{label}, {name}: {pair}")
        rerouted = self.check_routing(ids, truth["router"], theirs["router"])
        print(
            "  tokens with other experts than in float64: ours {}, PyTorch's {}".format(*rerouted)
        )
        self.assertFalse(is_within(error_ratios(before, theirs["layer"], truth["layer"])))

    def serve(self, how, prefill, decode):
        """Prompts, a chunk on top of the cache, and decoding while sequences come and go."""
        first = {"a": 70 * SCALE + 1, "b": 1, "c": 2 * PAGE, "d": 20 * SCALE - 1}
        later = {"e": 5, "a": 30 * SCALE, "f": PAGE - 1, "g": 33 * SCALE, "h": 2, "i": 40}
        self.check(f"{how} prefill", self.prefill, prefill, first)
        self.check(f"{how} decode", self.decode, decode, dict.fromkeys("abcd", 1))
        self.check(f"{how} prefill", self.prefill, prefill, later)
        self.check(f"{how} decode", self.decode, decode, dict.fromkeys("ihgfedca", 1))
        self.check(f"{how} decode", self.decode, decode, dict.fromkeys("fbagi", 1))

    def test_eagerly(self):
        for step in (self.prefill, self.decode):
            print("", *step.instances().values(), sep="\n")
            self.assertNotIn("general", " ".join(step.instances().values()))
        self.serve("eager", self.prefill.run, self.decode.run)

    @unittest.skipUnless(ON_GPU, "needs a GPU")
    def test_graphs_replay_with_new_inputs_lengths_and_pages(self):
        self.load(self.prefill, {"captured": 3})
        self.load(self.decode, {"captured too": 1})
        self.serve("replayed", self.prefill.capture(), self.decode.capture())

    def test_a_length_that_is_one_short_fails_the_check(self):
        def run_short():
            self.decode.kv_lens[0] -= 1
            self.decode.run()

        self.check("prefill", self.prefill, self.prefill.run, {"a": 40, "b": 40})
        with self.assertRaisesRegex(AssertionError, "planted, attention"):
            self.check("planted", self.decode, run_short, {"a": 1, "b": 1})


if __name__ == "__main__":
    unittest.main()
