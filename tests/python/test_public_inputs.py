"""Public model configs, shape tables and logs, where they lie in ../shared/inputs."""

import csv
import json
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INPUTS = ROOT.parent / "shared" / "inputs"

# Each model's ranks, and one rank's (n, k) of its projections from first to last, its (heads,
# KV heads, dim), and its (hidden, inter, experts, topk).
QWEN3_30B = (
    2,
    [((16 + 2 + 2) * 128, 2048), (2048, 16 * 128), (128, 2048), (75968, 2048)],
    (16, 2, 128),
    (2048, 384, 128, 8),
)
MODELS = {
    "*Llama-3.1-70B*": (
        8,
        [(1280, 8192), (8192, 1024), (7168, 8192), (8192, 3584), (16032, 8192)],
        (8, 1, 128),
        None,
    ),
    "*Llama-3.1-8B*": (
        1,
        [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (128256, 4096)],
        (32, 8, 128),
        None,
    ),
    "*Mixtral*": (
        4,
        [(1536, 4096), (4096, 1024), (8, 4096), (8000, 4096)],
        (8, 2, 128),
        (4096, 3584, 8, 2),
    ),
    "*DeepSeek-V3*": (
        8,
        [
            *[(1536 + 512 + 64, 7168), (16 * 192, 1536), (16 * 256, 512)],
            *[(512, 128), (128, 512), (7168, 16 * 128)],
            *[(4608, 7168), (7168, 2304), (256, 7168), (512, 7168), (7168, 256), (16160, 7168)],
        ],
        (16, 16, 192),
        (7168, 256, 256, 8),
    ),
    "*gpt-oss*": (
        2,
        [((32 + 4 + 4) * 64, 2880), (2880, 2048), (32, 2880), (100544, 2880)],
        (32, 4, 64),
        (2880, 1440, 32, 4),
    ),
    "*Qwen3-235B*": (
        4,
        [((16 + 1 + 1) * 128, 4096), (4096, 2048), (128, 4096), (37984, 4096)],
        (16, 1, 128),
        (4096, 384, 128, 8),
    ),
    "*Qwen3-30B*": QWEN3_30B,
    "*Qwen3-VL*": QWEN3_30B,
    "gemma_2*": (
        1,
        [((16 + 8 + 8) * 256, 3584), (3584, 4096), (28672, 3584), (3584, 14336), (256000, 3584)],
        (16, 8, 256),
        None,
    ),
    "llava*": (
        1,
        [(12288, 4096), (4096, 4096), (22016, 4096), (4096, 11008), (32064, 4096)],
        (32, 32, 128),
        None,
    ),
    "qwen2.5*": (
        4,
        [((7 + 1 + 1) * 128, 3584), (3584, 896), (9472, 3584), (3584, 4736), (38016, 3584)],
        (7, 1, 128),
        None,
    ),
}

# On four ranks: parts of each checkpoint's lines, and all that is not served.
SPARSE, INDEXER = "sparse attention over .* in {} of", "indexer, in {} of"
CHECKPOINTS = {
    "*MiniMax-M2.5": (["inter=384 experts=256 topk=8 dtype=fp8 scale=block"], []),
    "*Qwen3-32B*": (["n=2560 k=5120 dtype=fp8 x_type=bf16 scale=tensor", "kv=fp8"], []),
    "*Qwen3-Next*": (["n=2560 k=2048"], ["linear attention.* 36 of 48"]),
    "*Qwen3.5*": (["n=3584 k=5120"], ["linear attention.* 48 of 64"]),
    "*MiMo*": (["heads=16 kv_heads=1 ", "heads=16 kv_heads=2 ", "window=128 sink=1"], []),
    "*V3.2": (
        ["n=8192 k=1536 dtype=fp8", "dim=576 v_dim=512"],
        [SPARSE.format(61), INDEXER.format(61)],
    ),
    "*V4*": (
        ["n=1024 k=4096 batch=2", "dtype=mxfp8 weights=mxfp4 limit=10", "dim=512"],
        [SPARSE.format(21), INDEXER.format(21), "heavily.* 20 of"],
    ),
    "gemma3": (["n=65552 k=5376", "window=1024"], []),
    "glm4_9b": (["n=1280 k=4096 dtype=bf16 epilogue=bias", "n=6848 k=4096"], []),
    "*gemma-4-26B*": (["inter=176 experts=128 topk=8", "n=2560 k=2816", "dim=512"], []),
    "llama3_2*": (["n=512 k=4096"], ["cross-attention, in 8 of 40"]),
    "*Llama-4*": (["topk=1 dtype=bf16 weight_on=input", "n=4096 k=5120"], []),
    "*Kimi*": (["gemm m=1 n=9216 k=7168 dtype=bf16", "weights=int4 group=32"], []),
    "*Gemma-4-31B*": (
        [
            "n=4608 k=5376 dtype=bf16",
            "n=5376 k=5376 dtype=bf16 weights=nvfp4 gated=gelu_tanh",
            "dim=512 dtype=bf16 kv=fp8",
        ],
        [],
    ),
    "*70B*FP8": (["n=2560 k=8192 dtype=fp8 x_type=bf16 scale=tensor", "kv=fp8"], []),
    "*Nano*": (["n=928 k=2688", "act=relu2 gated=0"], ["Mamba.* 23 of 52"]),
    "*Super*": (["n=1024 k=4096", "act=relu2 gated=0"], ["Mamba.* 40 of 88"]),
    "*gpt2": (["n=576 k=768 dtype=bf16 epilogue=bias"], []),
    "phimoe": (["n=8016 k=4096 dtype=bf16 epilogue=bias"], []),
    "*GLM-5.2": (["n=2624 k=6144"], [SPARSE.format(78), INDEXER.format(21)]),
}


def run(path, *options):
    command = [ROOT / "build" / "tilesmith", "problems", "--json", path, *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def problems(path, *options):
    done = run(path, *options)
    assert done.returncode == 0, done.stderr
    lines = [json.loads(line).get("problem", "").split() for line in done.stdout.splitlines()]
    return [dict(word.split("=") for word in line[1:]) for line in lines if line]


def sizes(found, *keys):
    return [tuple(int(row[key]) for key in keys) for row in found if all(k in row for k in keys)]


def model(glob, ranks):
    return problems(next(INPUTS.glob(f"models/{glob}")), f"--tp={ranks}", "--max-tokens=1")


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@unittest.skipUnless(INPUTS.is_dir(), "the public inputs are not there")
class PublicInputs(unittest.TestCase):
    def test_models_have_their_architectures_shapes(self):
        for glob, (ranks, projections, heads, experts) in MODELS.items():
            with self.subTest(glob):
                found = model(glob, ranks)
                expanded = (row for row in found if "q_len" in row and "latent" not in row)
                calls = [{"kv_heads": row["heads"], **row} for row in expanded]
                self.assertEqual(sizes(found, "n", "k"), projections)
                self.assertEqual(set(sizes(calls, "heads", "kv_heads", "dim")), {heads})
                layers = sizes(found, "hidden", "inter", "experts", "topk")
                self.assertEqual(layers, [experts] if experts else [])

    def test_checkpoints_give_their_lines_or_name_what_is_not_served(self):
        for glob, (parts, unserved) in CHECKPOINTS.items():
            with self.subTest(glob):
                done = run(next(INPUTS.glob(f"checkpoints/{glob}")), "--tp=4", "--max-tokens=1")
                lines = [json.loads(line) for line in done.stdout.splitlines()]
                said = [line["unserved"] for line in lines if "unserved" in line]
                self.assertEqual(done.returncode, 1 if unserved else 0)
                self.assertEqual(len(said), len(unserved), said)
                for text, pattern in zip(said, unserved, strict=True):
                    self.assertRegex(text, pattern)
                for part in parts:
                    self.assertIn(part, done.stdout)

    def test_each_architecture_gets_types_that_it_has(self):
        lacking = {"gfx90a": "(dtype|kv)=(fp8|mx)", "sm_90": "dtype=mx"}
        for glob in ("*V4*", "*70B*FP8", "*MiniMax*"):
            path = next(INPUTS.glob(f"checkpoints/{glob}"))
            own = run(path, "--max-tokens=1").stdout
            self.assertEqual(run(path, "--max-tokens=1", "--arch=gfx950").stdout, own)
            for arch, types in lacking.items():
                with self.subTest(glob, arch=arch):
                    there = run(path, "--max-tokens=1", f"--arch={arch}").stdout
                    self.assertNotRegex(there, types)
                    self.assertEqual(there.count("\n"), own.count("\n"))

    def test_deepseek_has_every_shape_that_aiter_tunes_for_it(self):
        ours = set(sizes(model("*DeepSeek-V3*", 8), "n", "k"))
        for name in ("dsv3_bf16_untuned_gemm.csv", "a8w8_blockscale_untuned_gemm_ds_v3.csv"):
            self.assertLessEqual(set(sizes(table(INPUTS / "shapes" / name), "N", "K")), ours)

    def test_tables_give_each_of_their_rows(self):
        for path in INPUTS.glob("shapes/*.csv"):
            with self.subTest(path.name):
                rows = table(path)
                if not rows:
                    self.assertIn("no rows", run(path).stderr)
                    continue
                found = problems(path)
                theirs = sizes(rows, "M", "N", "K")
                theirs += sizes(rows, "token", "model_dim", "inter_dim", "expert", "topk")
                ours = sizes(found, "m", "n", "k")
                ours += sizes(found, "tokens", "hidden", "inter", "experts", "topk")
                self.assertEqual(set(ours), set(theirs))

    def test_logs_give_each_of_their_commands(self):
        for path in INPUTS.glob("logs/*"):
            lines = [line.split() for line in path.read_text().splitlines() if line[0] != "#"]
            theirs = [tuple(int(w[w.index(o) + 1]) for o in ("-n", "-m", "-k")) for w in lines]
            self.assertEqual(sizes(problems(path), "m", "n", "k"), theirs)
