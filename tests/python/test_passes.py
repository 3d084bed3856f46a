"""rope and route from Python, on values that can be worked out by hand."""

import math
import tempfile
import unittest
from pathlib import Path

import simulated
import tilesmith
from with_numpy import ml_dtypes, np

bfloat16 = ml_dtypes.bfloat16
CONFIG = 'rope { dim = 32, kv = each { "dtype", "fp8" } } route { dtype = "f32", experts = 8 }'
# Position p turns every pair by p quarters.
QUARTERS = np.repeat(np.float32([[1, 0], [0, 1], [-1, 0]]), 8, axis=1)


def setUpModule():
    global kernels
    scratch = unittest.enterModuleContext(tempfile.TemporaryDirectory())
    folder = simulated.build_set(CONFIG, Path(scratch), "--arch", "gfx942")
    kernels = unittest.enterModuleContext(simulated.simulate(folder, "gfx942"))


class Rope(unittest.TestCase):
    def setUp(self):
        self.qkv = np.random.default_rng(1).integers(-7, 8, (3, 6, 32)).astype(bfloat16)
        self.q, self.k, self.v = np.split(self.qkv, [2, 4], axis=1)

    def test_turns_the_first_elements_of_slices_in_place(self):
        for pairs, first, second in (
            ("halves", np.s_[..., :8], np.s_[..., 8:16]),
            ("adjacent", np.s_[..., :16:2], np.s_[..., 1:16:2]),
        ):
            expected, before = self.qkv.astype(float), self.qkv.astype(float)
            expected[0, :4, :16] *= -1
            expected[2, :4][first] = -before[2, :4][second]
            expected[2, :4][second] = before[2, :4][first]
            options = {"cos_sin": QUARTERS, "positions": np.int64([2, 0, 1]), "pairs": pairs}
            kernels.rope(self.q, self.k, out=self.q, k_out=self.k, **options)
            np.testing.assert_array_equal(self.qkv.astype(float), expected)

    def test_writes_each_layout_of_a_cache(self):
        slots, pages, places = np.int32([5, -1, 2]), [1, 0], [1, 2]
        call = {"v": self.v, "slots": slots, "cos_sin": QUARTERS, "positions": np.int32([0, 0, 0])}
        k, v = np.zeros((2, 2, 2, 4, 32), bfloat16).transpose(0, 1, 3, 2, 4)  # heads first
        kernels.rope(self.q, self.k, k_cache=k, v_cache=v, **call)
        for cache, rows in ((k, self.k), (v, self.v)):
            expected = np.zeros(cache.shape)
            expected[pages, places] = rows[[0, 2]]
            np.testing.assert_array_equal(cache.astype(float), expected)
        runs, columns = np.zeros((2, 2, 4, 4, 8), bfloat16), np.zeros((2, 2, 32, 4), bfloat16)
        call |= {"k_cache": runs, "v_cache": columns}
        kernels.rope(self.q, self.k, kv_layout="chunked", **call)
        np.testing.assert_array_equal(runs.transpose(0, 3, 1, 2, 4).reshape(k.shape), k)
        np.testing.assert_array_equal(columns.transpose(0, 3, 1, 2), v)
        with self.assertRaisesRegex(tilesmith.TilesmithError, "k_cache has shape .*'rows'"):
            kernels.rope(self.q, self.k, **call)

    def test_refuses_what_would_be_lost_or_overwritten(self):
        for message, options in {
            "k needs k_out or k_cache": {"cos_sin": QUARTERS},
            "v needs v_cache": {"cos_sin": QUARTERS, "k_out": self.k, "v": self.v},
            "needs a row for each of the 3 tokens": {"cos_sin": QUARTERS[:2], "k_out": self.k},
            "k_out .* overlaps q": {"cos_sin": QUARTERS, "k_out": self.q},
            "position_type is f32": {"cos_sin": QUARTERS, "positions": np.float32([0, 1, 2])},
        }.items():
            with self.subTest(message), self.assertRaisesRegex(tilesmith.TilesmithError, message):
                kernels.rope(self.q, self.k, **options)

    def test_logs_a_line_that_reads_back(self):
        with tempfile.NamedTemporaryFile("r") as log:
            kernels.log_problems(log.name)
            kernels.rope(self.q, self.k, cos_sin=QUARTERS, k_out=self.k, qk_norm=True)
            kernels.route(np.zeros((2, 8), np.float32), topk=2, groups=2, top_groups=1)
            kernels.log_problems(None)
            lines = log.read()
        self.assertIn(
            "rope tokens=3 heads=2 dim=32 dtype=bf16 rotary=16 qk_norm=1 cache=none\n", lines
        )
        self.assertIn("route tokens=2 experts=8 topk=2 dtype=f32 groups=2 top_groups=1\n", lines)


class Route(unittest.TestCase):
    LOGITS = np.log(np.float32([[1, 6, 1, 1, 4, 4, 2, 1]]))  # scores in twentieths

    def assert_routes(self, expected, **options):
        ids, weights = kernels.route(self.LOGITS, topk=len(expected), **options)
        self.assertEqual((ids.dtype, ids.tolist()), (np.int32, [list(expected)]))
        np.testing.assert_allclose(weights[0], list(expected.values()), rtol=1e-6)

    def test_the_best_come_first_and_a_tie_goes_to_the_lower_id(self):
        self.assert_routes({1: 0.6, 4: 0.4})
        self.assert_routes({1: 0.6, 4: 0.4, 5: 0.4}, renormalise=False, factor=2)
        self.assert_routes({1: 6 / 7}, score="sigmoid", renormalise=False)

    def test_a_bias_changes_the_choice_but_not_the_weights(self):
        self.assert_routes({7: 1 / 7, 1: 6 / 7}, bias=np.float32([0] * 7 + [1]))

    def test_a_group_counts_as_its_two_best_or_its_best(self):
        self.assert_routes({4: 0.5, 5: 0.5}, groups=4, top_groups=1)
        self.assert_routes({1: 6 / 7, 0: 1 / 7}, groups=4, top_groups=1, group_score="max")

    def test_ids_are_distinct_experts_whatever_the_logits(self):
        logits = np.float32([[math.nan] * 8, [-math.inf] * 8, [math.inf, math.nan] * 4])
        ids, _ = kernels.route(logits.reshape(3, 1, 8), topk=8)
        self.assertEqual(np.sort(ids.reshape(3, 8)).tolist(), [list(range(8))] * 3)
