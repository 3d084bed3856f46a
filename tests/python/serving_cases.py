"""The calls of docs/guides/serving.md, on tensors that lie as vLLM and SGLang have them.

test_package.py runs these as it does numpy_cases.py.
"""

import numpy as np
import tilesmith
from numpy_cases import RANDOM, Case, exact, normal

BLOCKS, BLOCK, HEADS, KV_HEADS, DIM = 9, 8, 4, 2, 16
TABLE = np.array([[4, 0, 7], [1, 5, 3]], np.int32)
LENGTHS, Q_STARTS = np.array([19, 6], np.int32), np.array([0, 3, 4], np.int32)


def indices(*values):
    return np.array(values, np.int32)


def slots_of(b):
    return (TABLE[b, :, None] * BLOCK + np.arange(BLOCK)).ravel()[: LENGTHS[b]]


def softmax(scores):
    weights = np.exp(scores - scores.max())
    return weights / weights.sum()


class Caches(Case):
    """Every cache holds the same keys and values, a row for each slot."""

    def setUp(self):
        super().setUp()
        self.q, (self.k, self.v) = normal(4, HEADS, DIM), normal(2, BLOCKS * BLOCK, KV_HEADS, DIM)
        self.slots = np.concatenate([slots_of(0), slots_of(1)]).astype(np.int32)

    def check(self, k, v, **pages):
        out = self.kernels.attention(self.q, k, v, q_starts=Q_STARTS, mask="causal", **pages)
        for token, head in np.ndindex(4, HEADS):
            b = int(token >= Q_STARTS[1])
            seen = slots_of(b)[: LENGTHS[b] - (Q_STARTS[b + 1] - 1 - token)]
            keys, values = (exact(rows[seen, head // 2]) for rows in (self.k, self.v))
            weights = softmax(keys @ exact(self.q[token, head]) / np.sqrt(DIM))
            bound = 3 * 2**-8 * weights @ abs(values)
            np.testing.assert_array_less(abs(exact(out[token, head]) - weights @ values), bound)

    def paged(self, rows):
        return rows.reshape(BLOCKS, BLOCK, KV_HEADS, DIM)

    def test_vllm_with_keys_and_values_side_by_side(self):
        tokens_first = np.concatenate([self.paged(self.k), self.paged(self.v)], -1)
        for cache in (tokens_first.swapaxes(1, 2), tokens_first.swapaxes(1, 2).copy()):
            k, v = np.split(cache.swapaxes(1, 2), 2, -1)
            self.check(k, v, page_table=TABLE, kv_lens=LENGTHS)

    def test_vllm_on_rocm(self):
        cache, x = np.empty((2, BLOCKS, BLOCK, KV_HEADS, DIM), self.k.dtype), 8
        k = cache[0].reshape(BLOCKS, KV_HEADS, DIM // x, BLOCK, x)
        v = cache[1].reshape(BLOCKS, KV_HEADS, DIM, BLOCK)
        for slot, column in np.ndindex(BLOCKS * BLOCK, DIM):
            block, token = divmod(slot, BLOCK)
            k[block, :, column // x, token, column % x] = self.k[slot, :, column]
            v[block, :, column, token] = self.v[slot, :, column]
        self.check(k, v, page_table=TABLE, kv_lens=LENGTHS)
        with self.assertRaisesRegex(tilesmith.TilesmithError, "gaps in a head"):
            self.check(k, v.swapaxes(2, 3).copy().swapaxes(2, 3), page_table=TABLE)

    def test_sglang_with_a_list_of_tokens(self):
        self.check(
            self.k[:, None], self.v[:, None], page_table=self.slots, page_starts=indices(0, 19, 25)
        )

    def test_flashinfer_with_a_list_of_pages(self):
        pages = {"page_table": indices(4, 0, 7, 1), "page_starts": indices(0, 3, 4)}
        self.check(self.paged(self.k), self.paged(self.v), last_page_lens=indices(3, 6), **pages)


class Latent(Case):
    RANK, ROPE, NOPE, V_DIM = 512, 64, 128, 128

    def setUp(self):
        super().setUp()
        self.cache = normal(BLOCKS, BLOCK, self.RANK + self.ROPE)
        self.cache.reshape(BLOCKS * BLOCK, -1)[0] = np.nan  # which a hole must not bring in

    def check(self, seen, k, **pages):
        """Against heads that are expanded from the rows in `seen`."""
        q_nope, q_rope = normal(2, 1, HEADS, self.NOPE), normal(2, 1, HEADS, self.ROPE)
        to_keys, to_values = exact(normal(2, HEADS, self.NOPE, self.RANK, scale=self.RANK**-0.5))
        absorbed = np.einsum("bthn,hnr->bthr", exact(q_nope), to_keys).astype(q_rope.dtype)
        scale = (self.NOPE + self.ROPE) ** -0.5
        q = np.concatenate([absorbed, q_rope], -1)
        out = self.kernels.attention(q, k, None, v_dim=self.RANK, softmax_scale=scale, **pages)
        for b, head in np.ndindex(2, HEADS):
            rows = exact(self.cache.reshape(BLOCKS * BLOCK, -1)[seen[b]])
            latents, ropes = np.split(rows, [self.RANK], -1)
            keys, values = latents @ to_keys[head].T, latents @ to_values[head].T
            scores = keys @ exact(q_nope[b, 0, head]) + ropes @ exact(q_rope[b, 0, head])
            ours = to_values[head] @ exact(out[b, 0, head])
            np.testing.assert_allclose(ours, softmax(scale * scores) @ values, atol=2**-6)

    def test_vllm_agrees_with_the_expanded_form(self):
        table = TABLE + 1
        seen = [slots_of(b) + BLOCK for b in range(2)]
        self.check(seen, self.cache[:, :, None], page_table=table, kv_lens=LENGTHS)

    def test_sglang_over_an_indexers_keys(self):
        chosen = RANDOM.permutation(BLOCKS * BLOCK - 1)[:40].reshape(2, 20).astype(np.int32) + 1
        chosen[0, 3], chosen[1, 5:] = -1, -1
        rows = self.cache.reshape(BLOCKS * BLOCK, 1, -1)
        self.check([row[row >= 0] for row in chosen], rows[:, None], page_table=chosen, holes=True)
