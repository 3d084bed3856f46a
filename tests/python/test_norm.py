"""norm from Python, against arithmetic that shares nothing with its description."""

import math
import statistics

import fake_torch
import simulated
from fake_torch import tensor

ROW = [3, -1, 4, 1, -5, 9, 2, 6]
WEIGHT = [1, 2, 0.5, -1, 1, 1, 0, 3]


class Norm(simulated.OnSimulator):
    @classmethod
    def setUpClass(cls):
        cls.build('norm { dtype = "f32", columns = 64 } norm { dtype = "f16", out = "f32" }')

    def assert_row(self, found, place, expected):
        for column, value in enumerate(expected):
            self.assertAlmostEqual(found[(*place, column)], value, places=5)

    def test_rms_takes_leading_dimensions(self):
        y = self.kernels.norm(tensor((2, 3, 8), ROW * 6), tensor((8,), WEIGHT), epsilon=2)
        root = math.sqrt(statistics.fmean(x * x for x in ROW) + 2)
        self.assertEqual(y.shape, (2, 3, 8))
        self.assert_row(y, (1, 2), [x / root * w for x, w in zip(ROW, WEIGHT, strict=True)])

    def test_layer_with_a_residual_a_bias_and_an_offset_in_place(self):
        x, stream = tensor((1, 8), ROW), tensor((1, 8), range(8))
        options = {"kind": "layer", "weight_offset": 1, "bias": tensor((8,), [0.25] * 8)}
        call = self.kernels.prepare_norm(x, tensor((8,), WEIGHT), residual=stream, out=x, **options)
        self.assertIs(call(), x)
        self.assertEqual(call.selection.instance, "norm_f32_c64_r2")
        sums = [value + i for i, value in enumerate(ROW)]
        mean, root = statistics.fmean(sums), math.sqrt(statistics.pvariance(sums) + 1e-6)
        self.assert_row(stream, (0,), sums)
        pairs = zip(sums, WEIGHT, strict=True)
        self.assert_row(x, (0,), [(h - mean) / root * (w + 1) + 0.25 for h, w in pairs])

    def test_gives_another_type(self):
        x, weight = (tensor(shape, [2] * 8, fake_torch.float16) for shape in ((1, 8), (8,)))
        y = self.kernels.norm(x, weight, out_dtype=fake_torch.float32, epsilon=0)
        self.assertEqual((y.dtype, y[0, 7]), (fake_torch.float32, 2))

    def test_refuses_what_does_not_fit(self):
        x, weight = tensor((2, 8), ROW * 2), tensor((8,), WEIGHT)
        for message, options in {
            "bias has columns=4, but x has columns=8": {"bias": tensor((4,))},
            "residual has dtype=f16": {"residual": tensor((2, 8), dtype=fake_torch.float16)},
            "out_dtype has out=f16, but out has out=f32": {"out": x, "out_dtype": "float16"},
            "kind is 'group'": {"kind": "group"},
            "epsilon .* must be": {"epsilon": -1},
            "outside f32's range": {"epsilon": 1e-60},
            "overlap|share": {"residual": x},
            "no .*norm_f32_c1": {"instance": "norm_f32_c1"},
        }.items():
            with self.subTest(message), self.refused(message):
                self.kernels.norm(x, weight, **options)
        with self.assertRaisesRegex(TypeError, "unexpected keyword argument 'eps'"):
            self.kernels.norm(x, weight, eps=1)
        with self.assertRaisesRegex(TypeError, "takes the tensors x, weight"):
            self.kernels.norm(x)
        self.assertFalse(hasattr(self.kernels, "softcap"))

    def test_logs_a_line_that_reads_back(self):
        log = self.folder.with_name("log.txt")
        self.kernels.log_problems(log)
        self.kernels.norm(tensor((2, 8)), tensor((8,)), kind="layer", residual=tensor((2, 8)))
        self.kernels.log_problems(None)
        self.assertIn("norm rows=2 columns=8 dtype=f32 kind=layer residual=1\n", log.read_text())
