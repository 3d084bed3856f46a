"""All four operators on NumPy arrays. test_package.py runs these on the installed module.

The working folder has a built set in `set`, and the program `tilesmith` is on the PATH.
"""

import concurrent.futures
import subprocess
import unittest
from pathlib import Path

import numpy as np
import tilesmith
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e4m3fnuz

RANDOM = np.random.default_rng(1)


def whole(*shape, dtype=bfloat16):
    """Small whole numbers, whose products add exactly."""
    return RANDOM.integers(-3, 4, shape).astype(dtype)


def normal(*shape, scale=1.0):
    return RANDOM.normal(0, scale, shape).astype(bfloat16)


def exact(array):
    return array.astype(np.float64)


def assert_same(ours, expected, dtype):
    assert type(ours) is np.ndarray and ours.dtype == dtype, (type(ours), ours.dtype)
    np.testing.assert_array_equal(exact(ours), exact(expected.astype(dtype)))


class Case(unittest.TestCase):
    def setUp(self):
        self.kernels = self.enterContext(tilesmith.KernelSet("set", simulate="gfx942"))


class Gemm(Case):
    def test_a_tuned_instance_with_an_epilogue(self):
        x, weight, bias = whole(40, 64), whole(48, 64), whole(48)
        call = self.kernels.prepare_gemm(x, weight.T, epilogue="bias+relu", d=[bias])
        self.assertNotIn("general", call.selection.instance)
        for _ in range(2):  # it reads its arrays afresh
            assert_same(call(), np.maximum(exact(x) @ exact(weight).T + exact(bias), 0), bfloat16)
            x[:] = whole(40, 64)

    def test_views_batches_and_a_split(self):
        both = whole(2, 9, 300)
        a, b = both[:, :5, 1:], both[0, 5:, 1:].T
        y = self.kernels.gemm(a, b, out_dtype=np.float32, split_k=2)
        assert_same(y, exact(a) @ exact(b), np.float32)

    def test_in_place_within_a_larger_array(self):
        a, b, wide = whole(5, 7), whole(7, 6), whole(5, 10)
        expected, out = exact(wide), wide[:, 2:8]
        expected[:, 2:8] += exact(a) @ exact(b)
        self.assertIs(self.kernels.gemm(a, b, out=out, epilogue="add", d=[out]), out)
        assert_same(wide, expected, bfloat16)

    def test_views_may_interleave_but_not_overlap(self):
        wide, weight = whole(97, 16), whole(8, 8)
        expected = exact(wide)
        expected[1:, 8:] = exact(wide[:96, :8]) @ exact(weight).T
        self.kernels.gemm(wide[:96, :8], weight.T, out=wide[1:, 8:])
        with self.assertRaisesRegex(tilesmith.TilesmithError, "overlaps a"):
            self.kernels.gemm(wide[:96, :8], weight.T, out=wide[1:, :8])
        with self.assertRaisesRegex(tilesmith.TilesmithError, r"overlaps d\[0\]"):
            options = {"epilogue": "bias", "d": [wide[50, :8]]}
            self.kernels.gemm(whole(97, 8), weight, out=wide[:, :8], **options)
        assert_same(wide, expected, bfloat16)

    def test_empty_arrays(self):
        self.assertEqual(self.kernels.gemm(whole(0, 4), whole(4, 3)).shape, (0, 3))
        out = np.ones((2, 3), bfloat16)
        assert_same(self.kernels.gemm(whole(2, 0), whole(0, 3), out=out), 0 * out, bfloat16)

    def test_fp8_with_scales(self):
        a, b = whole(5, 40, dtype=float8_e4m3fnuz), whole(6, 40, dtype=np.float32)
        values, scale = self.kernels.quantise(b, float8_e4m3fn, block=(1, 0))
        values, factor = self.kernels.convert_fp8(values, float8_e4m3fnuz)
        a_scale, b_scale = np.full(5, 0.5, np.float32), factor * scale[:, 0]
        stored = exact(values) * b_scale[:, None]
        np.testing.assert_allclose(stored, b, rtol=2**-4)  # e4m3 has three bits after the point
        options = {"scale": "row", "a_scale": a_scale, "b_scale": b_scale}
        y = self.kernels.gemm(a, values.T, out_dtype=np.float32, **options)
        np.testing.assert_allclose(y, 0.5 * exact(a) @ stored.T, atol=1e-4)
        self.assertEqual(self.kernels.gemm(a, values.T, **options).dtype, bfloat16)


class Flatmm(Case):
    def test_int4_weights(self):
        x, weight = whole(3, 64), normal(20, 64)
        nibbles, scales = self.kernels.quantise_4bit(weight, group=32)
        packed = self.kernels.pack_weights(nibbles, np.ones_like(scales), weights="int4", group=32)
        np.testing.assert_array_equal(self.kernels.unpack_weights(packed)[0], nibbles)
        stored = exact(np.stack([nibbles & 15, nibbles >> 4], -1).reshape(20, 64)) - 8
        assert_same(self.kernels.flatmm(x, packed), exact(x) @ stored.T, bfloat16)


class Moe(Case):
    def test_a_layer_and_its_parts(self):
        tokens, hidden, inter, experts = 5, 32, 32, 3
        x, first, second = whole(tokens, hidden), whole(experts, 64, hidden), whole(experts, 32, 32)
        ids = np.array([[0, 1], [2, 0], [1, 2], [-1, 2], [0, 2]], np.int32)
        weights = RANDOM.choice([0.25, 0.5], ids.shape).astype(np.float32)
        expected = np.zeros((tokens, hidden))
        for (token, slot), expert in np.ndenumerate(ids):
            gate, up = np.split(exact(first[expert]) @ exact(x[token]), [inter])
            middle = exact((np.maximum(gate, 0) * up).astype(bfloat16))
            expected[token] += (expert >= 0) * weights[token, slot] * exact(second[expert]) @ middle

        kernels, options = self.kernels, {"act": "relu", "out_dtype": np.float32}
        w1 = tilesmith.Experts(kernels.pack_weights(first, gated=True))
        w2 = tilesmith.Experts(kernels.pack_weights(second))
        assert_same(kernels.moe(x, w1, w2, ids, weights, **options), expected, np.float32)
        routed = kernels.moe_sort(ids, weights, experts, 16)
        self.assertEqual(routed.num_valid.tolist(), [48])
        middle = kernels.moe_gate_up(x, w1, routed, **options)
        assert_same(kernels.moe_down(middle, w2, routed, **options), expected, np.float32)


class Attention(Case):
    def test_a_paged_cache_with_new_lengths(self):
        q, (k, v) = normal(2, 1, 4, 32), normal(2, 6, 8, 2, 32)
        table, lengths = np.array([[4, 0, 2], [1, 5, 3]], np.int32), np.zeros(2, np.int32)
        lse = np.zeros((2, 1, 4), np.float32)
        call = self.kernels.prepare_attention(q, k, v, page_table=table, kv_lens=lengths, lse=lse)
        for lengths[:] in ([3, 24], [17, 9]):
            out = call()
            for b, head in np.ndindex(2, 4):
                keys, values = (
                    exact(cache[table[b], :, head // 2]).reshape(-1, 32)[: lengths[b]]
                    for cache in (k, v)
                )
                weights = np.exp(keys @ exact(q[b, 0, head]) / np.sqrt(32))
                self.assertAlmostEqual(lse[b, 0, head], np.log(weights.sum()), delta=2**-7)
                weights /= weights.sum()
                # The weights, their sum and the output are each rounded to bf16 at most once.
                bound = 3 * 2**-8 * weights @ abs(values)
                np.testing.assert_array_less(abs(exact(out[b, 0, head]) - weights @ values), bound)

    def test_an_lse_inside_the_output_is_refused(self):
        q, out = normal(1, 2, 1, 32), np.zeros((1, 2, 1, 32), np.float32)
        with self.assertRaisesRegex(tilesmith.TilesmithError, "lse .* overlaps o"):
            self.kernels.attention(q, q, q, out=out, lse=out[..., 5])


class Sets(Case):
    def test_threads_use_two_architectures_at_once(self):
        first = self.enterContext(tilesmith.KernelSet("set", simulate=True))
        self.assertEqual((first.arch, self.kernels.arch), ("gfx90a", "gfx942"))
        a, b = whole(3, 5), whole(5, 4)
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            for y in pool.map(lambda kernels: kernels.gemm(a, b), [first, self.kernels] * 3):
                assert_same(y, exact(a) @ exact(b), bfloat16)

    def test_select_reads_the_log(self):
        self.kernels.log_problems(Path("seen.txt"))
        self.kernels.gemm(whole(3, 5), whole(5, 4))
        with self.assertRaises(tilesmith.TilesmithError) as caught:
            self.kernels.gemm(whole(3, 8, dtype=np.float16), whole(8, 8, dtype=np.float16))
        self.assertEqual(caught.exception.status, tilesmith.Status.NOT_SERVED)
        self.kernels.log_problems(None)
        command = ["tilesmith", "select", "set", "--arch", "gfx942", "--for", "seen.txt"]
        done = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(done.returncode, 1)
        self.assertIn("0 specialised, 1 general, 1 not served", done.stdout)

    def test_mistakes_are_exceptions(self):
        a, b, frozen, gemm = whole(3, 4), whole(4, 5), whole(3, 5), self.kernels.gemm
        frozen.flags.writeable = False
        cases = {
            "a is float64": lambda: gemm(exact(a), exact(b)),
            "a is >f4": lambda: gemm(a.astype(">f4"), b.astype(">f4")),
            "ascontiguousarray": lambda: gemm(a[::-1], b),
            "read-only": lambda: gemm(a, b, out=frozen),
            "not <class 'list'>": lambda: gemm(a.tolist(), b),
            "a has 4 columns, but b has 3 rows": lambda: gemm(a, a),
            "overlaps a": lambda: gemm(a, whole(4, 4), out=a),
            "cannot log problems": lambda: self.kernels.log_problems("missing/log"),
            "no architecture gfx1": lambda: tilesmith.KernelSet("set", simulate="gfx1"),
            "generated for gfx90a, gfx942": lambda: tilesmith.KernelSet("set", simulate="gfx950"),
        }
        for message, mistake in cases.items():
            with self.subTest(message):
                self.assertRaisesRegex(tilesmith.TilesmithError, message, mistake)
        with self.assertRaises(tilesmith.TilesmithError) as no:
            tilesmith.KernelSet("set", simulate=True, library="missing/libtilesmith-sim.so")
        self.assertEqual(no.exception.status, tilesmith.Status.NO_DRIVER)

    def test_a_call_outlives_its_set(self):
        call = self.kernels.prepare_gemm(whole(3, 4), whole(4, 5))
        self.kernels.close()
        self.assertRaisesRegex(tilesmith.TilesmithError, "closed", call)
