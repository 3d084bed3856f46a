"""The device's quantiser against the host's, bit for bit, and a quantised norm before a product."""

import ctypes
import dataclasses
import itertools
import math
import random
import struct

import fake_torch
import simulated
import tilesmith
from fake_torch import bfloat16, float16, float32, int8, tensor, uint8
from fake_torch import float8_e4m3fnuz as fp8
from tilesmith._runtime import _abi

CONFIG = """
quantise { x_type = each { "bf16", "f32" }, dtype = each { "fp8", "mxfp4" }, columns = 512 }
quantise { x_type = "f16", dtype = each { "i8", "mxfp8" }, columns = 512 }
norm { out = each { "bf16", "fp8", "mxfp4" }, columns = 512 }
gemm { dtype = "fp8", scale = "block", general = true }
"""
NAMES = {bfloat16: "bf16", float16: "f16", float32: "f32", fp8: "e4m3fnuz", int8: "i8"}
LARGEST = {fp8: 240, int8: 127, "mxfp4": 6, "mxfp8": 448}
BLOCKS = {"row": (1, 0), "block": (1, 128), "tensor": (0, 0)}


def awkward_rows(columns, largest, x_type):
    """Under a scale of 1, the first two have ties in every binade of any of the types."""
    draw = random.Random(columns)
    least, most = (2**-24, 6e4) if x_type == float16 else (2**-133, 3e38)

    def tie(i):
        value = draw.randrange(1, 32, 2) * 2.0 ** draw.randint(-14, 3)
        return largest if i % 32 == 7 else math.copysign(min(value, largest), draw.random() - 0.5)

    makers = (
        tie,
        lambda i: tie(i) / 8,
        lambda i: draw.gauss(0, 2.0 ** (i // 32 % 5)),
        lambda i: draw.choice((0.0, -0.0)),
        lambda i: draw.choice((-0.0, -least, 3.0)) if i >= 128 else -0.0,
        lambda i: draw.randint(-100, 100) * least,
        lambda i: draw.uniform(-1, 1) * least * 2 ** (i // 32 + 8),
        lambda i: draw.uniform(-most, most),
    )
    return [[make(i) for i in range(columns)] for make in makers]


def matrix(rows, x_type):
    return tensor((len(rows), len(rows[0])), list(itertools.chain(*rows)), x_type)


def on_host(kernels, contents, shape, x_type, to, block):
    """The bytes of the values and of the scales."""
    rows, columns = shape
    source = _abi.HostMatrix(type=_abi.TYPES[x_type], rows=rows, columns=columns)
    source.data = ctypes.cast(contents, ctypes.c_void_p)
    values = ctypes.create_string_buffer(rows * columns // (2 if to == "mxfp4" else 1))
    library = kernels._context.library
    if block is None:
        scales = ctypes.create_string_buffer(rows * columns // 32)
        assert library["ts_quantise_mx"](ctypes.byref(source), _abi.TYPES[to], values, scales) == 0
    else:
        count = math.prod(
            -(-size // (step or size)) for size, step in zip(shape, block, strict=True)
        )
        scales = ctypes.create_string_buffer(4 * count)
        library.ts_quantise(source, _abi.TYPES[to], *block, values, scales)
    return values.raw, scales.raw


class Quantise(simulated.OnSimulator):
    @classmethod
    def setUpClass(cls):
        cls.build(CONFIG)

    def quantise(self, x, dtype, **options):
        return self.kernels.quantise(x, dtype, **options)

    def assert_as_on_host(self, found, x, dtype, block):
        expected = on_host(
            self.kernels, x.contents(), x.shape, NAMES[x.dtype], NAMES.get(dtype, dtype), block
        )
        self.assertEqual(found[1].contents(), expected[1])
        self.assertEqual(found[0].contents(), expected[0])

    def instance(self, x_type, dtype, ending):
        return f"quantise_{NAMES[x_type]}_{NAMES.get(dtype, dtype)}_{ending}"

    def test_eight_bits_are_the_hosts(self):
        pairs = ((bfloat16, fp8), (float32, fp8), (float16, int8))
        shapes = ((328, "c512_r2"), (333, "general"))
        for (x_type, dtype), (columns, ending), scale in itertools.product(pairs, shapes, BLOCKS):
            rows = awkward_rows(columns, LARGEST[dtype], x_type)
            # Under a tensor's scale, larger rows would hide the others.
            for part in (
                (rows, rows[:2], rows[3:4] * 2, rows[5:6] * 2) if scale == "tensor" else [rows]
            ):
                with self.subTest(x_type=x_type, columns=columns, scale=scale, rows=len(part)):
                    x, name = matrix(part, x_type), self.instance(x_type, dtype, ending)
                    found = self.quantise(x, dtype, scale=scale, instance=name)
                    self.assert_as_on_host(found, x, dtype, BLOCKS[scale])

    def test_quotients_that_f32_only_just_rounds_off_a_tie(self):
        pairs = (("0x1.49fffap+8", "0x1.12fffcp+8"), ("0x1.2bfffcp+8", "0x1.a3fffcp+7"))
        x = matrix([[float.fromhex(it) for it in pair] * 4 for pair in pairs], float32)
        for scale in ("row", "block"):
            self.assert_as_on_host(self.quantise(x, fp8, scale=scale), x, fp8, BLOCKS[scale])

    def test_mx_types_are_the_hosts(self):
        pairs = ((bfloat16, "mxfp4"), (float32, "mxfp4"), (float16, "mxfp8"))
        for (x_type, dtype), ending in itertools.product(pairs, ("c512_r2", "general")):
            with self.subTest(x_type=x_type, ending=ending):
                x = matrix(awkward_rows(672, LARGEST[dtype], x_type), x_type)
                found = self.quantise(x, dtype, instance=self.instance(x_type, dtype, ending))
                self.assert_as_on_host(found, x, dtype, None)

    def test_a_tensors_scale_covers_more_tiles_than_run_at_once(self):
        values = [0.25] * (8 * 1301)
        values[-3] = -7
        x = tensor((1301, 8), values, bfloat16)
        found = self.quantise(x, fp8, scale="tensor", instance="quantise_bf16_e4m3fnuz_general")
        self.assert_as_on_host(found, x, fp8, (0, 0))

    def test_shapes_and_types_follow_the_leading_dimensions(self):
        x, halves = (tensor((2, 3, 160), [1] * 960, it) for it in (bfloat16, float16))
        for source, dtype, options, values, scales in [
            (x, fp8, {"scale": "row"}, (fp8, 160), (float32, (2, 3))),
            (x, fp8, {"scale": "block"}, (fp8, 160), (float32, (2, 3, 2))),
            (x, fp8, {"scale": "block", "scale_type": "e8m0"}, (fp8, 160), (uint8, (2, 3, 2))),
            (x, fp8, {"scale": "tensor"}, (fp8, 160), (float32, (1,))),
            (x, "mxfp4", {}, (uint8, 80), (uint8, (2, 3, 5))),
            (halves, "mxfp8", {"scale": None}, (fake_torch.float8_e4m3fn, 160), (uint8, (2, 3, 5))),
        ]:
            with self.subTest(dtype=dtype, **options):
                y, found = self.quantise(source, dtype, **options)
                self.assertEqual((y.dtype, y.shape), (values[0], (2, 3, values[1])))
                self.assertEqual((found.dtype, found.shape), scales)
                again = self.quantise(source, dtype, out=y, scales=found, **options)
                self.assertEqual(again, (y, found))

    def test_block_scales_in_e8m0_are_rounded_up(self):
        x = tensor((1, 384), [240] * 128 + [241] * 128 + [0] * 128, bfloat16)
        _, scales = self.quantise(x, fp8, scale="block", scale_type="e8m0")
        self.assertEqual(scales.contents(), bytes([127, 128, 127]))

    def test_a_static_scale_is_only_read_and_values_saturate(self):
        x = tensor((1, 8), [1, 3, -5, 254, 300, -1000, math.inf, math.nan], float16)
        call = self.kernels.prepare_quantise(x, dtype=int8, scale="static", scales=tensor((), [2]))
        self.assertEqual((call.out[0].contents(), call.out[1][()]), (bytes(8), 2))
        y, scale = call()
        self.assertEqual(struct.unpack("8b", y.contents()), (0, 2, -2, 127, 127, -128, 127, 0))
        self.assertEqual(scale[()], 2)

    def test_what_is_not_finite_spoils_only_its_group(self):
        x = tensor((1, 384), [math.inf] + [1] * 254 + [math.nan] + [240] * 128, bfloat16)
        _, scales = self.quantise(x, fp8, scale="block")
        self.assertEqual([str(scales[0, i]) for i in range(3)], ["nan", "nan", "1.0"])
        _, scales = self.quantise(x, "mxfp4")
        self.assertEqual([i for i, code in enumerate(scales.contents()) if code == 255], [0, 7])

    def test_scales_may_have_strides(self):
        x, wide = tensor((2, 8), [240] * 8 + [480] * 8, bfloat16), tensor((2, 3), [9] * 6)
        column = dataclasses.replace(wide, shape=(2,), strides=(3,))
        self.quantise(x, fp8, scale="row", scales=column)
        self.assertEqual(struct.unpack("6f", wide.contents()), (1, 9, 9, 2, 9, 9))

    def test_a_quantised_norm_is_the_quantised_result_of_a_plain_one(self):
        draw = random.Random(1)
        x, weight = (
            tensor(shape, [draw.gauss(0, 1) for _ in range(math.prod(shape))], bfloat16)
            for shape in ((5, 416), (416,))
        )
        plain = self.kernels.norm(x, weight)
        for dtype, scale in ((fp8, "row"), (fp8, "block"), ("mxfp4", None)):
            with self.subTest(scale):
                found = self.kernels.norm(x, weight, out_dtype=dtype, scale=scale)
                self.assert_as_on_host(found, plain, dtype, BLOCKS.get(scale))
        static = tensor((1,), [2**-6])
        found, _ = self.kernels.norm(x, weight, out_dtype=fp8, scale="tensor", scales=static)
        expected, _ = self.quantise(plain, fp8, scale="static", scales=static)
        self.assertEqual(found.contents(), expected.contents())

    def test_a_product_takes_the_results_as_they_are(self):
        x = tensor((2, 256), [3] * 128 + [0.5] * 128 + [-1] * 256, bfloat16)
        a, a_scale = self.quantise(x, fp8, scale="block")
        b, _ = self.quantise(tensor((8, 256), [240] * 2048, bfloat16), fp8, scale="row")
        with self.assertWarns(tilesmith.GeneralInstanceWarning):
            e = self.kernels.gemm(
                a, b.mT, scale="block", a_scale=a_scale, b_scale=tensor((2, 1), [1 / 240] * 2)
            )
        self.assertEqual((e[0, 7], e[1, 0]), (448, -256))

    def test_refuses_what_does_not_fit(self):
        x = tensor((2, 40), [1] * 80, bfloat16)
        for message, (dtype, options) in {
            "needs a scale": (fp8, {"scale": "none"}),
            "by its dtype": (None, {"scale": "row"}),
            "no dtype=f32": (float32, {"scale": "row"}),
            "gfx942 has no e4m3": (fake_torch.float8_e4m3fn, {"scale": "row"}),
            "mxfp4 needs rows of whole blocks": ("mxfp4", {}),
            "mxfp8 needs rows of whole blocks": ("mxfp8", {}),
            "needs scales=": (fp8, {"scale": "static"}),
            r"has shape \(3,\), not \(2,\)": (fp8, {"scale": "row", "scales": tensor((3,))}),
            "scales is i8": (fp8, {"scale": "row", "scales": tensor((2,), dtype=int8)}),
            "scale_type=e8m0 does not go": (fp8, {"scale": "row", "scale_type": "e8m0"}),
            "overlap|share": (fp8, {"scale": "row", "out": x.view(fp8)}),
        }.items():
            with self.subTest(message), self.refused(message):
                self.quantise(x, dtype, **options)
        with self.refused("scales needs a quantised result"):
            self.kernels.norm(x, tensor((40,), dtype=bfloat16), scales=tensor((2,)))

    def test_logs_a_line_for_any_target(self):
        log = self.folder.with_name("log.txt")
        self.kernels.log_problems(log)
        self.quantise(tensor((2, 256), [1] * 512), fp8, scale="block", scale_type="e8m0")
        self.kernels.log_problems(None)
        line = "quantise rows=2 columns=256 x_type=f32 dtype=fp8 scale=block scale_type=e8m0\n"
        self.assertIn(line, log.read_text())
