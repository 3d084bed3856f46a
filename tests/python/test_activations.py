"""Activations against known values: `verify` reads the same expressions as the generator."""

import math
import subprocess

import fake_torch
import simulated
from fake_torch import tensor

CONFIG = """
activation { name = "mine", expr = "min(gate, limit) * sqrt(abs(up))" }
epilogue { name = "shifted_log", expr = "log(abs(acc)) + d0", d0 = { shape = "row", type = "f32" } }
epilogue { name = "relu2", expr = "acc + 1000" } -- a config's own comes before a built-in one
flatmm { dtype = "f16", out = "f32", tile = { 16, 64, 64 },
  gated = each { "relu2", "silu_clamp", "mine" } }
moe { dtype = "f16", out = "f32", tile = { 16, 64, 64 }, act = each { "silu", "relu2", "mine" } }
gemm { dtype = "f16", out = "f32", tile = { 32, 32, 32 },
  epilogue = each { "bias+shifted_log+mul", "relu2" } }
"""
K = 64


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def soft_cap(x, cap):
    return cap * math.tanh(x / cap)


def cut(function, limit):
    return lambda gate, up: function(min(gate, limit), max(-limit, min(up, limit)))


GATES = {
    ("relu", None): lambda gate, up: max(gate, 0) * up,
    ("gelu", None): lambda gate, up: gate * (1 + math.erf(gate / math.sqrt(2))) / 2 * up,
    ("silu", None): lambda gate, up: gate * sigmoid(gate) * up,
    ("relu2", None): lambda gate, up: max(gate, 0) ** 2 * up,
    ("silu_clamp", None): cut(lambda gate, up: gate * sigmoid(gate) * up, 10),
    ("silu_clamp", 2): cut(lambda gate, up: gate * sigmoid(gate) * up, 2),
    ("swiglu_clamp", None): cut(lambda gate, up: gate * sigmoid(1.702 * gate) * (up + 1), 7),
    ("situ", None): lambda gate, up: soft_cap(gate, 4) * sigmoid(gate) * soft_cap(up, 25),
    ("mine", 3): lambda gate, up: min(gate, 3) * math.sqrt(abs(up)),
}
PAIRS = [(12, -16), (-1, 4), (0.5, 25), (3, 1)]


def half(shape, value):
    places = [(i // shape[-1] % shape[-2], i % shape[-1]) for i in range(math.prod(shape))]
    return tensor(shape, [value(*place) for place in places], fake_torch.float16)


class Activations(simulated.OnSimulator):
    @classmethod
    def setUpClass(cls):
        cls.build(CONFIG)

    def serving(self, method, *operands, **options):
        """The result of each instance that takes the call."""
        results = {}
        for name in filter(lambda name: name.startswith(method), self.kernels.instances()):
            try:
                call = getattr(self.kernels, method)
                results[name] = call(
                    *operands, instance=name, out_dtype=fake_torch.float32, **options
                )
            except simulated.tilesmith.TilesmithError as error:
                self.assertEqual(error.status, simulated.tilesmith.Status.NOT_SERVED, error)
        return results

    def check_gates(self, run, specialised):
        for (name, limit), function in GATES.items():
            results = run(name, limit)
            self.assertEqual(len(results), 1 + (name in specialised), (name, list(results)))
            for instance, y in results.items():
                for row, pair in enumerate(PAIRS):
                    close = math.isclose(y[row, 5], function(*pair), rel_tol=2e-3)
                    self.assertTrue(close, f"{instance}: {name}{pair} is {y[row, 5]}")

    def operands(self, *batch):
        """Every gate is x's first column, and every up its second."""
        x = half((len(PAIRS), K), lambda row, k: PAIRS[row][k] if k < 2 else 0)
        return x, half((*batch, 2 * K, K), lambda n, k: k == n // K)

    def test_flatmm(self):
        x, weights = self.operands()
        packed = self.kernels.pack_weights(weights, gated=True)
        self.check_gates(
            lambda name, limit: self.serving("flatmm", x, packed, gated=name, limit=limit),
            ("relu2", "silu_clamp", "mine"),
        )
        with self.refused("the activation silu has none"):
            self.kernels.flatmm(x, packed, gated="silu", limit=2)
        with self.refused("mine needs a limit"):
            self.kernels.flatmm(x, packed, gated="mine")

    def test_moe(self):
        x, w1 = self.operands(1)
        experts = [simulated.tilesmith.Experts(self.kernels.pack_weights(w1, gated=True))]
        experts.append(
            simulated.tilesmith.Experts(
                self.kernels.pack_weights(half((1, K, K), lambda n, k: n == k))
            )
        )
        routing = tensor((4, 1), [0] * 4, fake_torch.int32), tensor((4, 1), [1] * 4)
        self.check_gates(
            lambda name, limit: self.serving("moe", x, *experts, *routing, act=name, limit=limit),
            ("silu", "silu_clamp", "relu2", "mine"),
        )

    def test_a_configs_epilogue_joins_the_built_in_steps(self):
        a, b = half((32, 32), lambda *_: 1), half((32, 32), lambda *_: 0.25).mT
        d = [tensor((32,), [2] * 32), tensor((32,), range(32)), tensor((32, 32), [3] * 1024)]
        results = self.serving("gemm", a, b, epilogue="bias+shifted_log+mul", d=d)
        self.assertEqual(len(results), 2)
        for y in results.values():
            self.assertAlmostEqual(y[5, 9], (math.log(10) + 5) * 3, places=4)
        self.assertEqual(
            [y[0, 0] for y in self.serving("gemm", a, b, epilogue="relu2").values()], [1008] * 2
        )

    def test_verify_agrees(self):
        command = [simulated.ROOT / "build/tilesmith", "verify", self.folder, "--simulate"]
        done = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
