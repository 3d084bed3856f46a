"""load_weights, from each library's tensors to a product on the simulator."""

import dataclasses
import functools
import pickle
import tempfile
import unittest
import warnings
from pathlib import Path

import checkpoint_formulas as write
from checkpoint_formulas import bfloat16, e4m3, e8m0
from simulated import build_set, simulate, tilesmith
from with_numpy import ml_dtypes, np

CONFIG = """
local row = { scale = "row" }
flatmm { general = true, each {
  { arch = "gfx942", each {
    { weights = each { "mxfp4", "nvfp4", "mxfp8" } },
    { dtype = "f16", weights = "int4", zeros = each { false, true } },
    { weights = "nvfp4", gated = "relu" },
    { dtype = "fp8", scale = each { "row", "block" } },
    { dtype = "i8", row } } },
  { arch = "gfx950", each { { dtype = each { "mxfp4", "mxfp8" } }, { weights = "mxfp4" } } },
  { arch = "gfx1100", weights = "fp8", scale = "block" } } }
moe { general = true, each {
  { arch = "gfx942", each {
    { weights = "mxfp4" },
    { dtype = "f16", weights = "int4", zeros = true },
    { dtype = "fp8", row } } },
  { arch = "gfx950", dtype = "mxfp4" } } }
"""
RANDOM = np.random.RandomState()
N, K = 40, 288  # neither fills its last band, block, group or tile of scales
f16 = np.float16


def setUpModule():
    global gfx942, gfx950, gfx1100, FOLDER
    FOLDER = build_set(CONFIG, Path(unittest.enterModuleContext(tempfile.TemporaryDirectory())))
    opened = (simulate(FOLDER, arch) for arch in ("gfx942", "gfx950", "gfx1100"))
    gfx942, gfx950, gfx1100 = map(unittest.enterModuleContext, opened)


def floats(n=N, k=K):
    """Sizes vary by row and column, so that a scale in the wrong place shows."""
    sizes = 2 ** (RANDOM.uniform(-2, 1, (n, 1)) + np.repeat(RANDOM.uniform(-2, 1, k), 16)[:k])
    return (RANDOM.normal(size=(n, k)) * sizes).astype(np.float32)


def signs(m, k, dtype=bfloat16):
    """Every way of quantising keeps these exactly."""
    return RANDOM.randint(-1, 2, (m, k)).astype(dtype)


def wide(array):
    return array.astype(np.float64)


def without(tensors, *names):
    return {name: tensor for name, tensor in tensors.items() if name not in names}


class Case(unittest.TestCase):
    def setUp(self):
        RANDOM.seed(1)
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("ignore", tilesmith.GeneralInstanceWarning)
        warnings.simplefilter("error", tilesmith.ActivationTypeWarning)

    def assert_product(self, y, x, values, bias=0):
        """To within f32's sums, which is far less than any one term."""
        x, values = wide(x), wide(values).swapaxes(-1, -2)
        error = abs(y - (x @ values + wide(np.asarray(bias))))
        np.testing.assert_array_less(error, 2**-18 * (abs(x) @ abs(values)) + 1e-9)

    def check(self, kernels, format, written, x_type=bfloat16, **options):
        tensors, values = written
        w, x = kernels.load_weights(tensors, format, **options), signs(5, values.shape[-1], x_type)
        values = values.astype(x_type) if w.weights == "int4" else values
        self.assert_product(kernels.flatmm(x, w, out_dtype=np.float32), x, values)
        return w

    def refused(self, message):
        return self.assertRaisesRegex(tilesmith.TilesmithError, message)


class Int4(Case):
    def test_each_librarys_words(self):
        writers = {
            "gptq": write.gptq,
            "gptq_v2": functools.partial(write.gptq, version=2),
            "awq": write.awq,
            "quark_uint4": write.quark_int4,
            "quark_int4": functools.partial(write.quark_int4, signed=True),
            "compressed-tensors": write.compressed_int4,
        }
        for format, writer in writers.items():
            for group, symmetric in ((32, False), (64, True), (K, False)):
                with self.subTest(format, group=group):
                    written = writer(floats(), group, f16, symmetric=symmetric)
                    w = self.check(gfx942, format, written, f16)
                    self.assertEqual((w.dtype, w.group), ("f16", group))
                    self.assertEqual((w.zeros, w.act_order), (not symmetric, False))

    def test_scattered_groups(self):
        for format, writer in (("gptq", write.gptq), ("compressed-tensors", write.compressed_int4)):
            for k, symmetric in ((K, True), (200, False)):
                with self.subTest(format, k=k):
                    written = writer(floats(N, k), 64, f16, symmetric=symmetric, seed=k)
                    self.assertTrue(self.check(gfx942, format, written, f16).act_order)

    def test_a_g_idx_that_was_never_set_is_in_order(self):
        tensors, values = write.compressed_int4(floats(), 32, f16)
        written = tensors | {"weight_g_idx": np.full(K, -1, np.int32)}, values
        self.assertFalse(self.check(gfx942, "compressed-tensors", written, f16).act_order)

    def test_idle_tensors_are_kept_or_missing_if_the_caller_says_so(self):
        tensors, values = write.gptq(floats(), 32, f16, symmetric=True)
        w = self.check(gfx942, "gptq", (tensors, values), f16, zeros=True, act_order=True)
        self.assertTrue(w.zeros and w.act_order)
        self.check(gfx942, "gptq", (without(tensors, "qzeros", "g_idx"), values), f16, zeros=False)

    def test_scales_take_the_type_of_the_activations(self):
        for stored in (np.float32, bfloat16):
            tensors, values = write.awq(floats(), 32, bfloat16)
            tensors["scales"] = tensors["scales"].astype(stored)
            self.check(gfx942, "awq", (tensors, values), f16, dtype=f16)
            self.assertEqual(gfx942.load_weights(tensors, "awq").dtype, "bf16")

    def test_the_bias_comes_before_the_callers_epilogue(self):
        (tensors, values), bias = write.awq(floats(), 32, f16), floats(1, N)[0].astype(f16)
        named = {f"model.layers.0.q_proj.{name}": it for name, it in tensors.items()}
        w = gfx942.load_weights(named | {"model.layers.0.q_proj.bias": bias}, "awq")
        x, d = signs(5, K, f16), np.full((5, N), 0.5, np.float32)
        y = gfx942.flatmm(x, w, out_dtype=np.float32, epilogue="mul", d=[d])
        self.assert_product(2 * y, x, values.astype(f16), bias)

    def test_a_stack_is_a_batch(self):
        stack = write.stacked(write.compressed_int4(floats(), 64, f16, seed=i) for i in range(3))
        self.assertEqual(len(self.check(gfx942, "compressed-tensors", stack, f16).data), 3)


class EightBits(Case):
    def test_each_kind_of_scale(self):
        inverse = {"name": "weight_scale_inv"}
        for format, block, how, kind in [
            ("fp8", (0, 0), {"shape": ()}, "row"),
            ("fp8", (128, 128), inverse, "block"),
            ("fp8", (128, 128), inverse | {"scale_type": e8m0}, "block"),
            ("compressed-tensors", (0, 0), {"shape": 1, "scale_type": bfloat16}, "row"),
            ("compressed-tensors", (1, 0), {"scale_type": f16}, "row"),
            ("compressed-tensors", (1, 0), {"dtype": np.int8}, "row"),
            ("compressed-tensors", (128, 128), {"scale_type": bfloat16}, "block"),
            ("quark", (1, 0), {"shape": -1}, "row"),
            ("quark", (1, 0), {"dtype": ml_dtypes.float8_e4m3fnuz}, "row"),
            ("modelopt", (128, 128), {"shape": (2, 1, 3, 1)}, "block"),
        ]:
            with self.subTest(format, block=block, **how):
                w = self.check(gfx942, format, write.eight_bits(floats(136), block, **how))
                own = "i8" if how.get("dtype") == np.int8 else "e4m3fnuz"
                self.assertEqual((w.dtype, w.scale), (own, kind))

    def test_scales_may_become_a_finer_kind(self):
        self.check(gfx942, "fp8", write.eight_bits(floats(), (0, 0)), scale="block")
        self.check(gfx942, "fp8", write.eight_bits(floats(264), (256, 256)), block=(256, 256))

    def test_a_static_input_scale_rounds_and_saturates_the_activations(self):
        x = (floats(5, K) * 8).astype(bfloat16)
        for dtype, scale, kind in ((np.int8, 2**-3, None), (e4m3, 2**-3, "tensor")):
            tensors, values = write.eight_bits(floats(), (0, 0), dtype)
            tensors["input_scale"] = np.array([scale], bfloat16)
            w = gfx942.load_weights(tensors, "compressed-tensors", scale=kind)
            scaled = wide(x) / scale
            if dtype == np.int8:
                self.assertGreater(abs(scaled).max(), 128)
                scaled = np.rint(scaled).clip(-128, 127)
            else:  # FNUZ's values are half of OCP's, and reach 240
                scaled = 2 * wide((scaled / 2).clip(-240, 240).astype(ml_dtypes.float8_e4m3fnuz))
            self.assert_product(gfx942.flatmm(x, w, out_dtype=np.float32), scaled * scale, values)

    def test_activations_may_come_quantised_with_one_scale(self):
        tensors, values = write.eight_bits(floats(), (1, 0), np.int8)
        w, x = gfx942.load_weights(tensors, "quark"), signs(5, K, np.int8)
        y = gfx942.flatmm(x, w, a_scale=np.array([3], np.float32), out_dtype=np.float32)
        self.assert_product(y, 3 * x, values)

    def test_the_weights_may_have_one_scale_beside_the_activations_rows(self):
        (tensors, values), x = write.eight_bits(floats(), (0, 0), np.int8, shape=()), signs(5, K)
        w, options = gfx942.pack_weights(tensors["weight"]), {"out_dtype": np.float32}
        y = gfx942.flatmm(x, w, scale="row", b_scale=tensors["weight_scale"], **options)
        self.assert_product(y, x, values)

    def test_packed_fp8_takes_16_bit_activations(self):
        (tensors, values), x = write.eight_bits(floats(), (128, 128), scale_type=e8m0), signs(5, K)
        options = {"scale": "block", "b_scale": tensors["weight_scale"], "out_dtype": np.float32}
        w = gfx1100.pack_weights(tensors["weight"], weights="fp8")
        self.assert_product(gfx1100.flatmm(x, w, **options), x, values)
        w = gfx1100.pack_weights(tensors["weight"])
        self.assert_product(gfx1100.flatmm(x, w, dtype=bfloat16, **options), x, values)

    def test_e8m0_block_scales_may_go_to_the_call(self):
        fnuz = ml_dtypes.float8_e4m3fnuz
        tensors, values = write.eight_bits(floats(136), (128, 128), fnuz, e8m0)
        given, x = write.eight_bits(floats(5), (1, 128), fnuz, e8m0)
        w = gfx942.pack_weights(tensors["weight"])
        options = {"scale": "block", "b_scale": tensors["weight_scale"], "out_dtype": np.float32}
        y = gfx942.flatmm(
            given["weight"], w, a_scale=given["weight_scale"].view(np.uint8), **options
        )
        self.assert_product(y, x, values)
        with self.refused("all float32 or all e8m0"):
            gfx942.flatmm(given["weight"], w, a_scale=np.ones((5, 3), np.float32), **options)


class Floats(Case):
    def test_under_16_bit_activations(self):
        for format, written in [
            ("modelopt", write.nvfp4(floats())),
            ("modelopt", write.nvfp4(floats(N, 48))),
            ("compressed-tensors", write.nvfp4(floats(), compressed=True)),
            ("compressed-tensors", write.mxfp4(floats(), "weight_packed")),
            ("compressed-tensors", write.mxfp8(floats())),
            ("quark", write.mxfp4(floats())),
        ]:
            with self.subTest(format, names=list(written[0])):
                self.check(gfx942, format, written, dtype=bfloat16)

    def test_gate_and_up_each_keep_their_global_scale(self):
        (gate, first), (up, second), x = (
            write.nvfp4(floats()),
            write.nvfp4(9 * floats()),
            signs(5, K),
        )
        w = gfx942.load_weights(gate, "modelopt", up=up)
        expected = np.maximum(wide(x) @ first.T, 0) * (wide(x) @ second.T)
        y = gfx942.flatmm(x, w, gated="relu", out_dtype=np.float32)
        np.testing.assert_allclose(y, expected, rtol=0, atol=2**-18 * abs(expected).max())

    def test_gfx950_quantises_the_activations(self):
        self.assertEqual(self.check(gfx950, "quark", write.mxfp4(floats())).dtype, "mxfp4")
        w = self.check(gfx950, "compressed-tensors", write.mxfp8(floats()))
        self.assertEqual(w.dtype, "mxfp8")

    def test_the_same_mxfp4_weights_take_16_bit_and_mx_activations(self):
        (tensors, values), x = write.mxfp4(floats()), floats(5).astype(bfloat16)
        nibbles, x_scales = gfx950.quantise_mx(x, "mxfp4")
        expected, rounded = write.mxfp4(x.astype(np.float32))
        np.testing.assert_array_equal(x_scales, expected["weight_scale"])
        w = gfx950.pack_weights(*tensors.values(), weights="mxfp4")
        for_mx = gfx950.pack_weights(*tensors.values(), dtype="mxfp4")
        flatmm = functools.partial(gfx950.flatmm, out_dtype=np.float32)
        self.assert_product(flatmm(x, w), x, values)
        self.assert_product(flatmm(x, for_mx, dtype=bfloat16), x, values)
        self.assert_product(flatmm(nibbles, w, a_scale=x_scales.view(e8m0)), rounded, values)
        np.testing.assert_array_equal(flatmm(x, for_mx), flatmm(x, w, dtype="mxfp4"))
        self.assertFalse((flatmm(x, for_mx) == flatmm(x, w)).any())

    def test_each_target_reads_the_others_order(self):
        for kernels, order in ((gfx942, "mx16x32"), (gfx950, "nibbles16x32")):
            w = self.check(kernels, "quark", write.mxfp4(floats()), dtype=bfloat16, order=order)
            self.assertEqual(w.order, order)

    def test_aiters_tensors_are_used_where_they_lie(self):
        for kernels, dtype in ((gfx950, None), (gfx950, bfloat16), (gfx942, bfloat16)):
            for plain, values in (
                write.mxfp4(floats(48)),
                write.stacked(write.mxfp4(floats(32)) for _ in range(3)),
            ):
                with self.subTest(kernels.arch, dtype=dtype, shape=values.shape):
                    tensors = write.shuffled(plain)
                    w = self.check(kernels, "aiter", (tensors, values), dtype=dtype)
                    self.assertTrue(np.shares_memory(w.data, tensors["weight"]))
                    self.assertTrue(np.shares_memory(w.scales, tensors["weight_scale"]))
                    for back, given in zip(kernels.unpack_weights(w), plain.values(), strict=True):
                        np.testing.assert_array_equal(back, given)

    def test_a_type_that_the_target_lacks_warns_once(self):
        with_scale = {"input_scale": np.ones((), np.float32)}
        fp8, nvfp4 = write.eight_bits(floats(136), (128, 128)), write.nvfp4(floats())
        for arch, format, written, message in [
            ("gfx1100", "fp8", fp8, "e4m3 activations by e4m3"),
            ("gfx942", "quark", write.mxfp4(floats()), "mxfp4 activations"),
            ("gfx942", "modelopt", (nvfp4[0] | with_scale, nvfp4[1]), "nvfp4 activations"),
        ]:
            with self.subTest(format), simulate(FOLDER, arch) as kernels:
                with self.assertWarnsRegex(tilesmith.ActivationTypeWarning, message) as caught:
                    self.assertEqual(self.check(kernels, format, written).dtype, "bf16")
                self.assertEqual(caught.filename, __file__)
                kernels.load_weights(written[0], format)  # another would be an error


class Layers(Case):
    EXPERTS, HIDDEN, INTER = 3, 160, 64
    IDS = np.array([[0, 1], [2, 0], [1, 2], [2, 1]], np.int32)
    SHARES = np.full(IDS.shape, 0.5, np.float32)

    def stack(self, writer, rows, k):
        return write.stacked(writer(floats(rows, k) / 4, expert) for expert in range(self.EXPERTS))

    def assert_layer(self, kernels, packed, values, bias=(0, 0), x_type=bfloat16, rounding=None):
        """`rounding` is what happens to the intermediate on its way into the down product."""
        x, experts = signs(len(self.IDS), self.HIDDEN, x_type), map(tilesmith.Experts, packed)
        y = kernels.moe(x, *experts, self.IDS, self.SHARES, act="relu", out_dtype=np.float32)
        first, second = (wide(it)[self.IDS] for it in values)
        bias = [wide(it)[self.IDS] if np.ndim(it) else it for it in bias]
        gate, up = np.split(np.einsum("tsnk,tk->tsn", first, wide(x)) + bias[0], 2, -1)
        middle = (np.maximum(gate, 0) * up).astype(x_type).astype(np.float32)
        if rounding:
            middle = rounding(middle.reshape(-1, self.INTER)).reshape(middle.shape)
        expected = (np.einsum("tsnk,tsk->tsn", second, middle) + bias[1]).mean(1)
        # int4's weights are rounded to f16, which may tip the intermediate's rounding.
        self.assertLess(np.linalg.norm(y - expected), 2**-9 * np.linalg.norm(expected))

    def load_apart(self, kernels, format, writer, **options):
        gate, up = (self.stack(writer, self.INTER, self.HIDDEN) for _ in range(2))
        down = self.stack(writer, self.HIDDEN, self.INTER)
        w1 = kernels.load_weights(gate[0], format, up=up[0], **options)
        w2 = kernels.load_weights(down[0], format, **options)
        return (w1, w2), (np.concatenate([gate[1], up[1]], 1), down[1])

    def test_gptq_with_each_experts_own_permutation(self):
        def writer(w, expert):
            return write.gptq(w, 128, f16, seed=expert)

        # The down matrix has one group, so its g_idx is in order.
        loaded = self.load_apart(gfx942, "gptq", writer, act_order=True)
        self.assert_layer(gfx942, *loaded, x_type=f16)

    def test_fp8_with_a_scale_for_each_matrix(self):
        def writer(w, _):
            tensors, values = write.eight_bits(w, (0, 0), shape=())
            return tensors | {"input_scale": np.ones((), np.float32)}, values

        def rounding(middle):
            return write.eight_bits(middle, (1, 0), ml_dtypes.float8_e4m3fnuz)[1]

        with self.assertWarnsRegex(tilesmith.ActivationTypeWarning, "no static one"):
            self.assert_layer(gfx942, *self.load_apart(gfx942, "fp8", writer), rounding=rounding)

    def test_gpt_oss(self):
        def writer(name):
            return lambda w, _: write.gpt_oss(w, floats(1, len(w))[0].astype(bfloat16), name)

        first, values = self.stack(writer("experts.gate_up_proj"), 2 * self.INTER, self.HIDDEN)
        second, down = self.stack(writer("experts.down_proj"), self.HIDDEN, self.INTER)
        rows = np.r_[0 : 2 * self.INTER : 2, 1 : 2 * self.INTER : 2]
        bias = first["experts.gate_up_proj_bias"][:, rows], second["experts.down_proj_bias"]
        packed = [gfx942.load_weights(tensors, "gpt-oss") for tensors in (first, second)]
        self.assert_layer(gfx942, packed, (values[:, rows], down), bias)
        names = "mlp1_weight.blocks", "mlp1_weight.scales", "mlp1_bias"
        original = gfx942.load_weights(dict(zip(names, first.values(), strict=True)), "gpt-oss")
        np.testing.assert_array_equal(original.data, packed[0].data)

    def test_aiters_experts(self):
        first, values = self.stack(lambda w, _: write.mxfp4(w), 2 * self.INTER, self.HIDDEN)
        second, down = self.stack(lambda w, _: write.mxfp4(w), self.HIDDEN, self.INTER)
        for format in ("aiter", "aiter_a16w4"):
            for kernels, dtype in ((gfx942, bfloat16), (gfx950, "mxfp4")):
                with self.subTest(format, dtype=dtype):
                    tensors = write.shuffled(first, paired=format != "aiter")
                    w1 = kernels.load_weights(tensors, format, gated=True, dtype=dtype)
                    w2 = kernels.load_weights(write.shuffled(second), "aiter", dtype=dtype)
                    rounding = None if kernels is gfx942 else lambda x: write.mxfp4(x + 1e-30)[1]
                    self.assert_layer(kernels, (w1, w2), (values, down), rounding=rounding)

    def test_mx_activations_may_come_quantised(self):
        packed, _ = self.load_apart(gfx950, "quark", lambda w, _: write.mxfp4(w), dtype=bfloat16)
        (w1, w2), routing = map(tilesmith.Experts, packed), (self.IDS, self.SHARES)
        x = floats(len(self.IDS), self.HIDDEN).astype(bfloat16)
        expected = gfx950.moe(x, w1, w2, *routing, dtype="mxfp4")
        self.assertTrue(expected.any(1).all())
        nibbles, scales = gfx950.quantise_mx(x, "mxfp4")
        y = gfx950.moe(nibbles, w1, w2, *routing, input_scale=scales)
        np.testing.assert_array_equal(y, expected)
        routed = gfx950.moe_sort(*routing, self.EXPERTS, 16)
        middle = gfx950.moe_gate_up(x, w1, routed, dtype="mxfp4")
        nibbles, scales = gfx950.quantise_mx(middle, "mxfp4")
        y = gfx950.moe_down(nibbles, w2, routed, input_scale=scales.view(e8m0))
        np.testing.assert_array_equal(y, expected)

    def test_one_scale_stands_for_all_rows(self):
        packed, _ = self.load_apart(gfx942, "fp8", lambda w, _: write.eight_bits(w, (0, 0)))
        w1, w2 = map(tilesmith.Experts, packed)
        bare = dataclasses.replace(w2.packed, scale="none", scales=None)
        x, routing = signs(4, self.HIDDEN, ml_dtypes.float8_e4m3fnuz), (self.IDS, self.SHARES)
        expected = gfx942.moe(x, w1, w2, *routing, input_scale=np.full(4, 3, "f"))
        self.assertTrue(expected.any(1).all())
        w2 = tilesmith.Experts(bare, w2.packed.scales[:, 0])
        y = gfx942.moe(x, w1, w2, *routing, input_scale=np.full(1, 3, "f"))
        np.testing.assert_array_equal(y, expected)
        with self.refused("w1.scale is given, but the weights have their own"):
            gfx942.moe(signs(4, self.HIDDEN), dataclasses.replace(w1, scale=w2.scale), w2, *routing)

    def test_gate_and_up_load_alike_apart_together_and_interleaved(self):
        for format, writer in [
            ("awq", lambda w: write.awq(w, 32, f16)),
            ("quark", lambda w: write.eight_bits(w, (1, 0), np.int8)),
        ]:
            gate, up = floats(), floats()
            sides = [writer(side)[0] | {"bias": side[:, 0].copy()} for side in (gate, up)]
            apart = gfx942.load_weights(sides[0], format, up=sides[1])
            for whole, options in [
                (np.concatenate([gate, up]), {"gated": True}),
                (np.stack([gate, up], 1).reshape(-1, K), {"interleaved": True}),
            ]:
                tensors = writer(whole)[0] | {"bias": whole[:, 0]}
                w = gfx942.load_weights(tensors, format, **options)
                for field, value in vars(w).items():
                    np.testing.assert_array_equal(value, getattr(apart, field), field)

    def test_one_scale_for_each_side_of_a_fused_matrix(self):
        tensors, _ = write.eight_bits(floats(2 * N), (N, 0), np.int8, shape=2)
        w = gfx942.load_weights(tensors, "quark", gated=True)
        np.testing.assert_array_equal(w.scales, np.repeat(tensors["weight_scale"], N))


class Mistakes(Case):
    def test_in_the_tensors_and_options(self):
        gptq, awq = write.gptq(floats(), 32, f16, seed=1)[0], write.awq(floats(), 32, f16)[0]
        packed, nvfp4 = write.compressed_int4(floats(), 32, f16)[0], write.nvfp4(floats())[0]
        fp8, blocks = (write.eight_bits(floats(), it)[0] for it in ((1, 0), (128, 128)))
        mxfp4, ct = write.mxfp4(floats(48))[0], "compressed-tensors"
        aiter, one = write.shuffled(mxfp4), np.ones(1, np.float32)

        def doubled(tensors, name):
            return tensors | {name: np.tile(tensors[name], 2)}

        for message, format, tensors, options in [
            ("format is 'nf4'", "nf4", gptq, {}),
            ("must map", "gptq", list(gptq.values()), {}),
            ("bias is a float", "gptq", gptq | {"bias": 1.0}, {}),
            ("not of one projection", "gptq", gptq | {"k_proj.bias": one}, {}),
            ("qzeros is missing", "gptq", without(gptq, "qzeros"), {}),
            ("weight is missing; there are qweight", "fp8", gptq, {}),
            ("no use for g_idx", "awq", awq | {"g_idx": gptq["g_idx"]}, {}),
            ("no use for pre_quant_scale", "modelopt", nvfp4 | {"pre_quant_scale": one}, {}),
            ("weight_scale_2 is missing", "modelopt", without(nvfp4, "weight_scale_2"), {}),
            (r"scales has shape \(9, 40\), not \(9, 5\)", "gptq", awq, {}),
            ("qweight has 1 dimensions", "awq", awq | {"qweight": gptq["g_idx"]}, {}),
            ("g_idx is int64, not int32", "gptq", gptq | {"g_idx": np.arange(K)}, {}),
            ("have 8 bits, but only 4", "gptq", doubled(gptq, "qzeros"), {}),
            ("have 8 bits, but only 4", "awq", doubled(awq, "qweight"), {}),
            ("have 8 bits, but only 4", ct, doubled(packed, "weight_packed"), {}),
            ("weight_shape is", ct, packed | {"weight_shape": np.array([K, N])}, {}),
            ("32 times a power of two", "awq", write.awq(floats(), 16, f16)[0], {}),
            ("groups of 96 or of 128", "awq", write.awq(floats(), 96, f16)[0], {}),
            ("one too many", "gptq", write.gptq(floats(), 96, f16)[0], {}),
            ("group is 64, but", "awq", awq, {"group": 64}),
            ("group is 32, not 64", "quark", mxfp4, {"group": 64}),
            ("only with 4-bit", "fp8", fp8, {"group": 32}),
            ("'quark_int4' or", "quark", write.quark_int4(floats(), 32, f16)[0], {}),
            ("weight is bfloat16", "fp8", fp8 | {"weight": floats().astype(bfloat16)}, {}),
            (
                r"weight_scale has shape \(40, 3\)",
                "fp8",
                write.eight_bits(floats(), (1, 128))[0],
                {},
            ),
            ("must be symmetric", ct, fp8 | {"weight_zero_point": np.ones((N, 1), np.int8)}, {}),
            ("must be symmetric", ct, fp8 | {"input_scale": one, "input_zero_point": one}, {}),
            ("input_scale is static", "fp8", blocks | {"input_scale": one}, {}),
            ("scale=tensor cannot hold", "fp8", fp8, {"scale": "tensor"}),
            ("go only with fp8 and int8", "awq", awq, {"scale": "row"}),
            ("need their zero_point", "awq", awq, {"zeros": False}),
            ("need their g_idx", "gptq", gptq, {"act_order": False}),
            ("have no g_idx", "awq", awq, {"act_order": True}),
            ("but the weights are int4", "awq", awq, {"dtype": "mxfp4"}),
            ("but the weights are e4m3", "fp8", fp8, {"dtype": np.int8}),
            ("takes nibbles16x32", "awq", awq, {"order": "mx16x32"}),
            ("only with gated", "awq", awq, {"up": awq, "gated": False}),
            ("the rows are interleaved", "awq", awq, {"up": awq, "interleaved": True}),
            ("cannot share 3 rows", "fp8", write.eight_bits(floats(3), (1, 0))[0], {"gated": True}),
            ("the gate's block is", "fp8", fp8, {"up": blocks}),
            ("different g_idx", "gptq", gptq, {"up": write.gptq(floats(), 32, f16, seed=2)[0]}),
            ("weight_scale has shape", "aiter", mxfp4, {}),
            ("a multiple of 64", "aiter", aiter, {"gated": True}),
            ("would need a copy", "aiter", aiter, {"order": "nibbles16x32"}),
            ("contiguous", "aiter", aiter | {"weight": np.asfortranarray(aiter["weight"])}, {}),
        ]:
            with self.subTest(message), self.refused(message):
                gfx942.load_weights(tensors, format, **options)

    def test_in_a_call(self):
        tensors, x, ones = write.eight_bits(floats(), (1, 0))[0], signs(2, K), np.ones(N, "f")
        fp8, biased = (gfx942.load_weights(tensors | it, "fp8") for it in ({}, {"bias": ones}))
        gated = gfx942.load_weights(tensors | {"bias": ones}, "fp8", gated=True)
        int4 = gfx942.load_weights(write.awq(floats(), 32, f16)[0], "awq")
        mx = gfx950.load_weights(write.shuffled(write.mxfp4(floats(48))[0]), "aiter")
        nibbles, scales = gfx950.quantise_mx(x, "mxfp4")
        for message, a, w, options in [
            ("have their own scales", x, fp8, {"b_scale": ones}),
            ("the weights' own are 'row'", x, fp8, {"scale": "none"}),
            ("lack scales", x, dataclasses.replace(fp8, scales=None), {}),
            ("packed for e4m3fnuz", x, fp8, {"dtype": bfloat16}),
            ("bias before their gate", x, gated, {"gated": "silu"}),
            ("takes 1 D tensors, but d has 2", x, biased, {"d": [ones]}),
            ("packed for f16", x, int4, {}),
            ("a_scale is missing, but a is mxfp4", nibbles, mx, {}),
            ("not uint8 or float8_e8m0fnu", nibbles, mx, {"a_scale": scales.astype("f")}),
            ("144 bytes of mxfp4", np.tile(nibbles, 2), mx, {"a_scale": scales}),
            ("dtype is mxfp8, but a is uint8", nibbles, mx, {"dtype": "mxfp8"}),
            ("the call computes those", x, mx, {"a_scale": scales}),
            ("packed scales are", x, dataclasses.replace(mx, scales=mx.scales[1:]), {}),
        ]:
            with self.subTest(message), self.refused(message):
                (gfx950 if w.dtype == "mxfp4" else gfx942).flatmm(a, w, **options)

    def test_weights_that_the_first_release_stored_lack_nothing(self):
        (tensors, values), x = write.mxfp4(floats()), signs(5, K)
        w = gfx942.pack_weights(*tensors.values(), weights="mxfp4")
        for later in ("zeros", "act_order", "scale", "scales", "input_scale", "bias"):
            del vars(w)[later]
        for kernels in (gfx942, gfx950):
            y = kernels.flatmm(x, pickle.loads(pickle.dumps(w)), out_dtype=np.float32)
            self.assert_product(y, x, values)
