"""Writes [N, K] floats as each library would store them, by the formulas of docs/checkpoints.md.

Each writer returns the tensors, and the values that they stand for.
"""

from with_numpy import ml_dtypes, np

bfloat16, e4m3, e8m0 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
EVENS_FIRST = (0, 2, 4, 6, 1, 3, 5, 7)


def words(nibbles, order=range(8)):
    """Eight neighbours in a row make an int32. Its nibble p, from the lowest, is `order[p]`."""
    padded = np.pad(nibbles.astype(np.uint32) & 15, [(0, 0), (0, -nibbles.shape[1] % 8)])
    return sum(padded[:, i::8] << 4 * place for place, i in enumerate(order)).view(np.int32)


def pairs(nibbles):
    return (nibbles[..., 0::2] | nibbles[..., 1::2] << 4).astype(np.uint8)


def dense(array):
    return np.ascontiguousarray(array)


def largest_in_blocks(w, rows, columns):
    """A size of 0 is the whole axis."""
    starts = (
        np.arange(0, size, block or size)
        for size, block in zip(w.shape, (rows, columns), strict=True)
    )
    return np.maximum.reduceat(np.maximum.reduceat(abs(w), next(starts), 0), next(starts), 1)


def spread(scales, shape, rows, columns):
    """Each weight's own."""
    at = (
        np.arange(size) // (block or size)
        for size, block in zip(shape, (rows, columns), strict=True)
    )
    return scales.astype(np.float32)[np.ix_(*at)]


def stacked(written):
    """Experts, from what a writer returned for each."""
    tensors, values = zip(*written, strict=True)
    return {name: np.stack([it[name] for it in tensors]) for name in tensors[0]}, np.stack(values)


# ---- int4


class Int4:
    """(q - zeros) * scales, in the group g_idx[k]. With a `seed` the groups are scattered."""

    def __init__(self, w, group, dtype, symmetric=False, seed=None):
        k = w.shape[1]
        self.g_idx = (np.arange(k) // group).astype(np.int32)
        if seed is not None:
            np.random.default_rng(seed).shuffle(self.g_idx)
        ordered, starts = w[:, np.argsort(self.g_idx, kind="stable")], np.arange(0, k, group)
        high = np.maximum(np.maximum.reduceat(ordered, starts, 1), 1e-3)
        low = np.minimum(np.minimum.reduceat(ordered, starts, 1), -1e-3)
        self.scales = (np.maximum(high, -low) / 7 if symmetric else (high - low) / 15).astype(dtype)
        steps = self.scales.astype(np.float32)
        self.zeros = np.full(low.shape, 8) if symmetric else np.rint(-low / steps).clip(0, 15)
        self.zeros = self.zeros.astype(np.int8)
        zeros, steps = self.zeros[:, self.g_idx], steps[:, self.g_idx]
        self.q = (np.rint(w / steps) + zeros).clip(0, 15).astype(np.int8)
        self.values = (self.q - zeros) * steps


def gptq(w, *how, version=1, **options):
    it = Int4(w, *how, **options)
    return {
        "qweight": dense(words(it.q).T),
        "qzeros": dense(words(it.zeros.T - (version == 1))),
        "scales": dense(it.scales.T),
        "g_idx": it.g_idx,
    }, it.values


def awq(w, *how, names=("qweight", "qzeros", "scales"), signed=False, **options):
    it = Int4(w, *how, **options)
    q, zeros = (dense(words(nibbles.T - 8 * signed, EVENS_FIRST)) for nibbles in (it.q, it.zeros))
    return dict(zip(names, (q, zeros, dense(it.scales.T)), strict=True)), it.values


def quark_int4(w, *how, **options):
    return awq(w, *how, names=("weight", "weight_zero_point", "weight_scale"), **options)


def compressed_int4(w, *how, symmetric=False, seed=None):
    it = Int4(w, *how, symmetric, seed)
    tensors = {"weight_packed": words(it.q), "weight_scale": it.scales}
    tensors["weight_shape"] = np.array(w.shape, np.int64)
    if not symmetric:
        tensors["weight_zero_point"] = dense(words(it.zeros.T).T)
    if seed is not None:
        tensors["weight_g_idx"] = it.g_idx
    return tensors, it.values


# ---- Floats, and int8


def eight_bits(w, block, dtype=e4m3, scale_type=np.float32, name="weight_scale", shape=None):
    """`shape` is that of the scales, if they are not a matrix."""
    limit = 127 if dtype == np.int8 else float(ml_dtypes.finfo(dtype).max)
    scales = largest_in_blocks(w, *block) / limit
    scales = (2 ** np.ceil(np.log2(scales)) if scale_type == e8m0 else scales).astype(scale_type)
    steps = spread(scales, w.shape, *block)
    q = (np.rint(w / steps) if dtype == np.int8 else w / steps).clip(-limit, limit).astype(dtype)
    scales = scales if shape is None else scales.reshape(shape)
    return {"weight": q, name: scales}, q.astype(np.float32) * steps


def mxfp8(w):
    tensors, values = eight_bits(w, (1, 32), scale_type=e8m0)
    return tensors | {"weight_scale": tensors["weight_scale"].view(np.uint8)}, values


def _e2m1(scaled):
    return scaled.clip(-6, 6).astype(ml_dtypes.float4_e2m1fn).view(np.uint8)


def mxfp4(w, name="weight"):
    exponents = np.ceil(np.log2(largest_in_blocks(w, 1, 32) / 6))
    steps = spread(2**exponents, w.shape, 1, 32)
    q = _e2m1(w / steps)
    return {name: pairs(q), "weight_scale": (exponents + 127).astype(np.uint8)}, E2M1[q] * steps


def nvfp4(w, compressed=False):
    whole = np.float32(abs(w).max() / (6 * 448))
    scales = (largest_in_blocks(w, 1, 16) / 6 / whole).clip(2**-9, 448).astype(e4m3)
    steps = spread(scales, w.shape, 1, 16) * whole
    q = _e2m1(w / steps)
    if compressed:
        tensors = {"weight_packed": pairs(q), "weight_global_scale": np.array([1 / whole])}
    else:
        tensors = {"weight": pairs(q), "weight_scale_2": np.array(whole)}
    return tensors | {"weight_scale": scales}, E2M1[q] * steps


def gpt_oss(w, bias, name):
    """The rows of `w` and `bias` are in the checkpoint's order."""
    tensors, values = mxfp4(w)
    blocks = tensors["weight"].reshape(len(w), -1, 16)
    parts = {"blocks": blocks, "scales": tensors["weight_scale"], "bias": bias}
    return {f"{name}_{part}": tensor for part, tensor in parts.items()}, values


def shuffled(tensors, paired=False):
    """mxfp4's tensors in the order mx16x32, as AITER has them: with NaN where it writes nothing.

    The paired order is the same, once the gate's bands of 16 rows alternate with up's.
    """
    weight, scale = tensors["weight"], tensors["weight_scale"]
    rows, row_bytes = weight.shape[-2:]
    n = np.arange(rows)
    if paired:
        side, own = divmod(n, rows // 2)
        n = (2 * (own // 16) + side) * 16 + own % 16
    n = (n + rows * np.arange(weight.size // (rows * row_bytes))[:, None]).reshape(-1, 1)
    b, g = np.arange(row_bytes), np.arange(scale.shape[-1])
    data = np.empty(weight.size, np.uint8)
    data[n // 16 * 16 * row_bytes + b // 16 * 256 + n % 16 * 16 + b % 16] = weight.reshape(
        len(n), -1
    )
    groups, padded_rows = len(g) + -len(g) % 8, len(n) + (0 if paired else -len(n) % 256)
    scales = np.full(padded_rows * groups, 255, np.uint8)
    tile = n // 32 * 32 * groups + g // 8 * 256
    scales[tile + g % 4 * 64 + n % 16 * 4 + g // 4 % 2 * 2 + n // 16 % 2] = scale.reshape(
        len(n), -1
    )
    return {"weight": data.reshape(weight.shape), "weight_scale": scales.reshape(-1, groups)}
