"""A small real model, whose projections are quantised, loaded and multiplied by flatmm.

It needs PyTorch and transformers, and downloads the model. Without a GPU it runs on the simulator.
TILESMITH_TEST_SET names a built set that serves CONFIG's kinds of weights.

The truth is the model with the dequantised weights in float32, and the yardstick is the error of
that model in PyTorch's bf16. Ours rounds at the same places, so the two errors should be of one
size. A token's logits err together, so a short prompt gives a noisy figure: ours may be twice
PyTorch's as a root mean square. A loader's mistake in a single projection must exceed that.
"""

import copy
import importlib.util
import os
import tempfile
import time
import unittest
from pathlib import Path

from simulated import build_set, simulate, tilesmith

HAS_LIBRARIES = all(importlib.util.find_spec(name) for name in ("torch", "transformers"))
if HAS_LIBRARIES:
    import checkpoint_formulas as write
    import torch
    import transformers
ON_GPU = HAS_LIBRARIES and torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"

MODEL, PROMPT = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "The capital of France is a city that is called",
)
GROUP = 64  # the model is 576 wide
RMS_FACTOR = 2
CONFIG = """
flatmm {
  %s,
  each {
    { weights = "int4", zeros = true }, { weights = "nvfp4" }, { weights = "fp8", scale = "block" },
  },
}
"""


def as_tensor(array):
    """PyTorch knows the types of ml_dtypes by their names only."""
    if array.dtype.name not in ("bfloat16", "float8_e4m3fn"):
        return torch.from_numpy(array).to(DEVICE)
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.to(DEVICE).view(getattr(torch, array.dtype.name))


def projections(model):
    return {name: it for name, it in model.named_modules() if name.endswith("_proj")}


def open_set(scratch):
    arch, shape = "gfx942", "tile = { 16, 64, 128 }, waves = { 1, 1 }"  # quick to simulate
    if ON_GPU:
        name = getattr(torch.cuda.get_device_properties(0), "gcnArchName", "")
        arch, shape = name.partition(":")[0] if torch.version.hip else "sm_90", "general = true"
    folder = os.environ.get("TILESMITH_TEST_SET") or build_set(
        CONFIG % shape, scratch, "--arch", arch
    )
    return tilesmith.KernelSet(folder) if ON_GPU else simulate(folder, arch)


@unittest.skipUnless(HAS_LIBRARIES, "needs PyTorch and transformers")
class QuantisedModel(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.kernels = cls.enterClassContext(open_set(scratch))
        cls.enterClassContext(torch.no_grad())
        cls.original = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        cls.tokens = tokenizer(PROMPT, return_tensors="pt").input_ids.to(DEVICE)

    def logits(self):
        return self.model(self.tokens).logits[0].double()

    def quantise(self, writer):
        """Leaves the model in bf16 with the dequantised weights. Returns the checkpoint."""
        self.model, checkpoint = copy.deepcopy(self.original), {}
        for name, linear in projections(self.model).items():
            tensors, values = writer(linear.weight.numpy())
            checkpoint[name] = {f"{name}.{part}": as_tensor(it) for part, it in tensors.items()}
            linear.weight.copy_(torch.from_numpy(values))
        self.model.to(DEVICE)
        self.truth = self.logits()
        for parameter in self.model.parameters():  # the rotation's rates stay in float32
            parameter.data = parameter.data.bfloat16()
        self.yardstick = self.error(self.logits())
        return checkpoint

    def error(self, logits):
        return float((logits - self.truth).square().mean().sqrt())

    def logits_with(self, checkpoint, format):
        """flatmm stands in for the projections that the checkpoint has."""
        linears = projections(self.model)
        for name, tensors in checkpoint.items():
            w = self.kernels.load_weights(tensors, format, dtype=torch.bfloat16)
            linears[name].forward = lambda x, w=w: self.kernels.flatmm(x[0], w)[None]
        logits = self.logits()
        for name in checkpoint:
            del linears[name].forward
        return logits

    def check(self, format, writer, mistake):
        """`mistake` changes one projection's tensors as a wrong loader would read them."""
        checkpoint, start = self.quantise(writer), time.monotonic()
        ours, seconds = self.logits_with(checkpoint, format), time.monotonic() - start
        name = "model.layers.15.mlp.down_proj"
        parts = {part.rpartition(".")[2]: it for part, it in checkpoint[name].items()}
        wrong = self.logits_with({name: parts | mistake(parts)}, format)
        ratio, planted = (self.error(logits) / self.yardstick for logits in (ours, wrong))
        print(
            f"\n{format}: {len(checkpoint)} projections in {seconds:.0f} s. PyTorch's error is "
            f"{self.yardstick:.3f}, ours {ratio:.2f} times that, and {planted:.1f} with a mistake"
        )
        self.assertLessEqual(ratio, RMS_FACTOR)
        self.assertGreater(planted, RMS_FACTOR)

    def test_gptq_with_act_order(self):
        self.check(
            "gptq",
            lambda w: write.gptq(w, GROUP, write.bfloat16, seed=w.shape[1]),
            lambda parts: {"g_idx": parts["g_idx"].sort().values},
        )

    def test_awq(self):
        self.check(
            "awq",
            lambda w: write.awq(w, GROUP, write.bfloat16),
            lambda parts: {"qzeros": parts["qzeros"].roll(1, 1)},
        )

    def test_nvfp4(self):
        self.check(
            "modelopt",
            write.nvfp4,
            lambda parts: {"weight": parts["weight"] >> 4 | parts["weight"] << 4},
        )

    def test_fp8_with_block_scales(self):
        self.check(
            "fp8",
            lambda w: write.eight_bits(w, (128, 128), name="weight_scale_inv"),
            lambda parts: {"weight_scale_inv": parts["weight_scale_inv"] * 2},
        )


if __name__ == "__main__":
    unittest.main()
