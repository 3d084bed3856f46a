"""Every operator on PyTorch's tensors: replayed, through the dispatcher, compiled and captured."""

import dataclasses
import gc
import json
import shutil
import tempfile
import unittest
import warnings
import weakref
from pathlib import Path
from unittest import mock

import tilesmith
import tilesmith.ops
import torch
import torch.nn.functional as F
from machine import BACKEND, DEVICE, FP8, ON_GPU, SIMULATE, open_set
from tilesmith import _eager
from tilesmith._runtime._descriptions import BUILT_IN
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/operator"
CONFIG = """
gemm { general = true, dtype = each { "bf16", "fp8" } }
flatmm { general = true, gated = "silu" }
moe { general = true }
attention { general = true }
norm { general = true, out = each { "bf16", "fp8" } }
quantise { general = true, dtype = each { "fp8", "mxfp4" } }
rope { general = true }
route { general = true }
softcap { general = true }
"""


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device=DEVICE).to(dtype)


def positive(*shape):
    return torch.rand(shape, device=DEVICE) + 0.5


@dataclasses.dataclass
class Case:
    """`call` takes the tensors that `make` gives for a number of rows, and so does `truth`."""

    make: object
    call: object
    truth: object
    tolerance: float = 0.02  # of the largest value


def attend(q, k, v, seen, sinks=None):
    k, v = (it.float().repeat_interleave(q.shape[2] // k.shape[2], 2) for it in (k, v))
    scores = torch.einsum("bqhd,bkhd->bhqk", q.float(), k) * q.shape[-1] ** -0.5
    scores = scores.masked_fill(~seen, -torch.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks.view(-1, 1, 1).expand(*scores.shape[:-1], 1)], -1)
    out = torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1)[..., : k.shape[1]], v)
    return out, scores.logsumexp(-1).transpose(1, 2)


def products(kernels):
    weight = random(64, 32)
    packed = kernels.pack_weights(weight, gated=True)

    def gate(x):
        gate, up = F.linear(x.float(), weight.float()).chunk(2, -1)
        return F.silu(gate) * up

    def in_place(x, w, total):
        return kernels.gemm(x, w.T, epilogue="add", d=[total], out=total)

    yield (
        "gemm with leading axes",
        Case(
            lambda n: (random(2, 3, n, 32), random(24, 32), random(24), random(2, 3, n, 24)),
            lambda x, w, bias, d: kernels.gemm(x, w.T, epilogue="bias+add", d=[bias, d]),
            lambda x, w, bias, d: F.linear(x.float(), w.float(), bias.float()) + d,
        ),
    )
    yield (
        "gemm of a batch that shares a D",
        Case(
            lambda n: (random(2, n, 32), random(32, 24), random(n, 24)),
            lambda x, w, d: kernels.gemm(x, w, epilogue="add", d=[d], out_dtype=torch.bfloat16),
            lambda x, w, d: x.float() @ w.float() + d,
        ),
    )
    yield (
        "gemm of rows that must be copied",
        Case(
            lambda n: (random(n, 2, 32), random(24, 32)),
            lambda x, w: kernels.gemm(x.transpose(0, 1), w.T, split_k=2, out_dtype=torch.float32),
            lambda x, w: F.linear(x.float(), w.float()).transpose(0, 1),
        ),
    )
    yield (
        "gemm in place",
        Case(
            lambda n: (random(n, 32), random(24, 32), random(n, 24)),
            in_place,
            lambda x, w, total: total.add_(F.linear(x, w)),
        ),
    )
    yield (
        "gemm with the scales of _scaled_mm",
        Case(
            lambda n: (
                random(n, 32, dtype=FP8),
                random(16, 32, dtype=FP8),
                positive(n, 1),
                positive(1, 16),
            ),
            lambda x, w, a, b: kernels.gemm(x, w.T, scale="row", a_scale=a, b_scale=b),
            lambda x, w, a, b: F.linear(x.float(), w.float()) * a * b,
        ),
    )
    yield (
        "flatmm",
        Case(
            lambda n: (random(2, n, 32),), lambda x: kernels.flatmm(x, packed, gated="silu"), gate
        ),
    )


def experts(kernels):
    first, second, bias = random(4, 64, 32) / 4, random(4, 32, 32) / 4, random(4, 64)
    w1 = tilesmith.Experts(kernels.pack_weights(first, gated=True), bias=bias)
    w2 = tilesmith.Experts(kernels.pack_weights(second), bias=bias[:, :32])

    def truth(x, logits):
        weights, ids = logits.topk(2)
        both = torch.einsum("btk,btsnk->btsn", x.float(), first[ids].float()) + bias[ids]
        gate, up = both.chunk(2, -1)
        down = torch.einsum("btsk,btsnk->btsn", F.silu(gate) * up, second[ids].float())
        return ((down + bias[ids][..., :32]) * weights[..., None]).sum(-2)

    yield (
        "moe with int64 ids and bf16 weights",
        Case(
            lambda n: (random(2, n, 32), torch.rand(2, n, 4, device=DEVICE).argsort().bfloat16()),
            lambda x, logits: kernels.moe(x, w1, w2, *reversed(logits.topk(2))),
            truth,
        ),
    )


def attentions(kernels):
    def qkv(n):
        return random(2, n, 4, 32), random(2, 9, 2, 32), random(2, 9, 2, 16)

    def with_lse(q, k, v, lengths, lse):
        return kernels.attention(q, k, v, kv_lens=lengths, lse=lse)

    def lse_truth(q, k, v, lengths, lse):
        out, sums = attend(q, k, v, torch.arange(9, device=DEVICE) < lengths.view(2, 1, 1, 1))
        lse.copy_(sums)
        return out

    yield (
        "attention with a boolean mask and bf16 sinks",
        Case(
            lambda n: (*qkv(n), random(2, 1, n, 9) > 0, random(4)),
            lambda q, k, v, seen, sinks: kernels.attention(q, k, v, bias=seen, sinks=sinks),
            lambda *given: attend(*given)[0],
        ),
    )
    yield (
        "attention with int64 lengths, which writes lse",
        Case(
            lambda n: (*qkv(n), torch.randint(1, 9, (2,), device=DEVICE), positive(2, n, 4)),
            with_lse,
            lse_truth,
        ),
    )


def single_passes(kernels):
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=DEVICE)

    def restored(values, scales):
        return values.float() * scales[..., None]

    def from_mxfp4(codes, scales):
        nibbles = torch.stack([codes & 15, codes >> 4], -1).flatten(-2).long()
        return torch.cat([sizes, -sizes])[nibbles] * torch.exp2(scales.float() - 127)

    def rotated(x, angles):
        (a, b), (cos, sin) = x.float().chunk(2, -1), angles.unsqueeze(-2).chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    def norm(x, weight):
        return F.rms_norm(x.float(), x.shape[-1:], weight.float(), 1e-6)

    yield (
        "norm, which writes its residual",
        Case(
            lambda n: (random(2, n, 40), random(40), random(2, n, 40)),
            lambda x, weight, stream: kernels.norm(x, weight, residual=stream),
            lambda x, weight, stream: norm(stream.add_(x), weight),
        ),
    )
    yield (
        "norm with new scales",
        Case(
            lambda n: (random(n, 40), random(40)),
            lambda x, weight: restored(*kernels.norm(x, weight, out_dtype=FP8, scale="row")),
            norm,
            0.07,
        ),
    )
    yield (
        "quantise into the caller's scales",
        Case(
            lambda n: (random(n, 32), positive(n)),
            lambda x, scales: restored(*kernels.quantise(x, FP8, scale="row", scales=scales)),
            lambda x, scales: (scales.copy_(x.abs().amax(-1) / torch.finfo(FP8).max), x)[1],
            0.07,
        ),
    )
    yield (
        "quantise to mxfp4",
        Case(
            lambda n: (random(2, n, 32),),
            lambda x: from_mxfp4(*kernels.quantise(x, "mxfp4")),
            lambda x: x,
            0.26,
        ),
    )
    yield (
        "rope, which writes K beside its result",
        Case(
            lambda n: (
                random(2, n, 4, 16),
                random(2, n, 2, 16),
                random(9, 16),
                torch.randint(9, (2, n), device=DEVICE),
                random(2, n, 2, 16),
            ),
            lambda q, k, table, at, k_out: kernels.rope(
                q, k, cos_sin=table, positions=at, k_out=k_out
            ),
            lambda q, k, table, at, k_out: (
                k_out.copy_(rotated(k, table[at])),
                rotated(q, table[at]),
            )[1],
        ),
    )

    def into_cache(qkv, table, slots, *caches):
        q, k, v = qkv.split([4, 2, 2], 1)
        pages = {"k_cache": caches[0].transpose(1, 2), "v_cache": caches[1].transpose(1, 2)}
        return kernels.rope(q, k, v=v, cos_sin=table, slots=slots, out=q, **pages)

    def cached(qkv, table, slots, *caches):
        q, k, v = qkv.split([4, 2, 2], 1)
        caches[0][slots // 4, :, slots % 4] = rotated(k, table[: len(q)]).to(k.dtype)
        caches[1][slots // 4, :, slots % 4] = v
        return q.copy_(rotated(q, table[: len(q)]))

    yield (
        "rope in place on slices of one product, and into caches with heads first",
        Case(
            lambda n: (
                random(n, 8, 16),
                random(9, 16),
                torch.randperm(12)[:n].to(DEVICE),
                *(random(3, 2, 4, 16) for _ in "kv"),
            ),
            into_cache,
            cached,
        ),
    )
    yield (
        "route",
        Case(
            lambda n: (torch.rand(2, n, 8, device=DEVICE).argsort().bfloat16() / 4,),
            lambda logits: torch.stack(kernels.route(logits, topk=3, renormalise=False)),
            lambda logits: torch.stack(logits.float().softmax(-1).topk(3)[::-1]),
            0.001,
        ),
    )
    yield (
        "an operator of the set's own",
        Case(
            lambda n: (random(n, 32) * 4,),
            lambda x: kernels.softcap(x, cap=3.0),
            lambda x: 3 * torch.tanh(x.float() / 3),
        ),
    )


class Calls(TorchDispatchMode):
    """Notes each of our operators that is dispatched, with copies of its arguments."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "tilesmith":
            self.seen.append((op, *copied((args, kwargs))))
        return op(*args, **(kwargs or {}))


def copied(tensors):
    return tree_map_only(torch.Tensor, torch.clone, tensors)


class Operators(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        torch.manual_seed(0)
        cls.enterClassContext(warnings.catch_warnings())
        warnings.simplefilter("ignore", tilesmith.GeneralInstanceWarning)
        cls.folder = folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.kernels = cls.enterClassContext(open_set(CONFIG, folder, "--templates", EXAMPLE))
        groups = products, experts, attentions, single_passes
        cls.cases = {name: case for group in groups for name, case in group(cls.kernels)}

    def assert_same_bits(self, found, expected):
        for ours, theirs in zip(tree_leaves(found), tree_leaves(expected), strict=True):
            torch.testing.assert_close(ours.float(), theirs.float(), rtol=0, atol=0)
            self.assertEqual(ours.dtype, theirs.dtype)

    def each(self, check):
        for name, case in self.cases.items():
            with self.subTest(name):
                check(case)

    def test_replays_read_each_call_s_own_tensors(self):
        def check(case):
            for rows in (3, 3, 1, 3):
                ours = case.make(rows)
                theirs = copied(ours)
                pairs = (case.call(*ours), *ours), (case.truth(*theirs), *theirs)
                for found, expected in zip(*pairs, strict=True):
                    limit = case.tolerance * expected.float().abs().max().item()
                    torch.testing.assert_close(found.float(), expected.float(), rtol=0, atol=limit)

        self.each(check)

    def test_every_operator_passes_opcheck(self):
        checked = set()

        def check(case):
            with Calls() as calls:
                case.call(*case.make(3))
            ((op, args, options),) = calls.seen
            tests = ["test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"]
            # PyTorch's own check of the schema cannot compare fp8 tensors.
            if all(getattr(it, "dtype", None) != FP8 for it in args):
                tests.append("test_schema")
            torch.library.opcheck(op, args, options, test_utils=tests)
            # Inductor fails on an operator that could write to a tensor, but is given none.
            written = [it.name for it in op._schema.arguments if it.is_write]
            self.assertEqual(bool(written), any(name in options for name in written))
            checked.add(op.overloadpacket.__name__)

        self.each(check)
        self.assertEqual(checked, {*BUILT_IN, "softcap"})

    def test_compiles_into_one_graph_for_any_number_of_rows(self):
        def check(case):
            torch._dynamo.reset()
            compiled = torch.compile(case.call, fullgraph=True, dynamic=True, backend=BACKEND)
            for rows, stance in ((5, "default"), (7, "fail_on_recompile")):
                ours = case.make(rows)
                theirs = copied(ours)
                with torch.compiler.set_stance(stance):
                    found = compiled(*ours)
                self.assert_same_bits((found, ours), (case.call(*theirs), theirs))

        self.each(check)

    @unittest.skipUnless(ON_GPU, "needs a GPU")
    def test_a_graph_replays_with_new_values(self):
        def check(case):
            held, graph = case.make(6), torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):  # which has the first call of these shapes
                found = case.call(*held)
            for _ in range(2):
                fresh = case.make(6)
                for tensor, values in zip(held, fresh, strict=True):
                    tensor.copy_(values)
                graph.replay()
                self.assert_same_bits((found, held), (case.call(*fresh), fresh))

        self.each(check)

    def test_a_tensor_that_was_given_twice_is_not_assumed_to_be(self):
        x, y = random(8, 8), random(8, 8)
        self.kernels.gemm(x, x)
        torch.testing.assert_close(self.kernels.gemm(x, y), x @ y)

    def test_tensors_without_a_c_interface_are_checked_in_each_call(self):
        class Hidden:
            def __get__(self, tensor, kind):
                raise AttributeError

        old = type("Old", (torch.Tensor,), {"__dlpack_c_exchange_api__": Hidden()})
        x = random(8, 8).as_subclass(old)
        with mock.patch.object(_eager, "describe", side_effect=AssertionError):
            torch.testing.assert_close(self.kernels.gemm(x, x), x @ x)

    def test_a_first_call_s_input_is_freed_without_the_collector(self):
        x = random(11, 24)
        given = weakref.ref(x)
        gc.disable()
        self.addCleanup(gc.enable)
        self.kernels.norm(x, random(24))
        del x
        self.assertIsNone(given())

    def test_weights_are_freed_and_not_mistaken_for_later_ones(self):
        x = random(2, 32)
        for n in (16, 32, 48):
            packed = self.kernels.pack_weights(random(2 * n, 32), gated=True)
            self.assertEqual(self.kernels.flatmm(x, packed, gated="silu").shape, (2, n))
            data = weakref.ref(packed.data)
            del packed
            gc.collect()
            self.assertIsNone(data())

    def test_an_operator_that_another_set_defined_otherwise_is_only_called_directly(self):
        manifest = json.loads((self.folder / "set/manifest.json").read_text())
        next(it for it in manifest["operators"][0]["members"] if it["name"] == "cap")["default"] = 2
        other = shutil.copytree(self.folder / "set", self.folder / "other")
        (other / "manifest.json").write_text(json.dumps(manifest))
        with tilesmith.KernelSet(other, simulate=SIMULATE) as kernels:
            x = random(2, 32)
            self.assert_same_bits(kernels.softcap(x), self.kernels.softcap(x, cap=2))
            with Calls(), self.assertRaisesRegex(tilesmith.TilesmithError, "another set's"):
                kernels.softcap(x)

    def test_a_replay_is_refused_like_a_first_call(self):
        x, weight, stream = random(2, 8), random(8), random(2, 8)
        self.kernels.norm(x, weight, residual=stream)
        with self.assertRaisesRegex(tilesmith.TilesmithError, "overlap|share"):
            self.kernels.norm(x, weight, residual=x)

    def test_results_take_no_part_in_autograd(self):
        x, weight = random(2, 8).requires_grad_(), torch.nn.Parameter(random(8))
        self.assertFalse(self.kernels.norm(x, weight).requires_grad)
        self.assertFalse(torch.ops.tilesmith.norm(self.kernels.handle, x, weight).requires_grad)

    def test_refuses_what_does_not_fit(self):
        x, ops, handle = random(2, 32), torch.ops.tilesmith, self.kernels.handle
        gaps = random(2, 3, 2, 2)[:, :2]
        for message, call in {
            "handle of no open set": lambda: ops.gemm(0, x, x.T),
            "a has 32 columns, but b has 2 rows": lambda: ops.gemm(handle, x, x),
            "out_dtype is 'dubble'": lambda: ops.gemm(handle, x, x.T, out_dtype="dubble"),
            "call quantise.quantised": lambda: ops.quantise(handle, x, dtype="mxfp4"),
            "not the `format`": lambda: ops.flatmm(handle, x, x, b_format="n=2"),
            "out has strides": lambda: self.kernels.gemm(random(2, 2, 2, 32), x.T, out=gaps),
            "do not go together": lambda: self.kernels.gemm(x, x.float().cpu().numpy()),
            "sparse_coo tensor": lambda: self.kernels.gemm(x, x.T.to_sparse()),
            "is on meta": lambda: self.kernels.gemm(x, x.T.to("meta")),
        }.items():
            with self.subTest(message), self.assertRaisesRegex(tilesmith.TilesmithError, message):
                call()
