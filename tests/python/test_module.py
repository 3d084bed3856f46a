"""The tilesmith module, against the C header and on the simulator."""

import ctypes
import dataclasses
import itertools
import math
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "runtime" / "python"))

import fake_torch
import tilesmith
from fake_torch import Tensor
from tilesmith._runtime import _abi, _library, _simulator

ROOT = Path(__file__).resolve().parents[2]


def counting(*shape: int) -> Tensor:
    """Small whole numbers, whose products add exactly."""
    return fake_torch.tensor(shape, [i * i % 11 - 5 for i in range(math.prod(shape))])


def declared_members() -> dict[str, list[str]]:
    """Of each public struct. A new one may hide in padding, where no size would show it."""
    paths = [ROOT / "runtime/include/tilesmith.h", *ROOT.glob("build/rendered/tilesmith_*.h")]
    headers = "".join(path.read_text() for path in paths)
    structs = re.findall(r"typedef struct (\w+) {(.*?)}", re.sub("//.*", "", headers), re.DOTALL)
    return {name: re.findall(r"(\w+)(?:\[\w+\])?[,;]", body) for name, body in structs}


class Declarations(unittest.TestCase):
    def test_agree_with_the_header(self) -> None:
        structs: dict[str, Any] = {
            "ts_options": _abi.Options,
            "ts_input": _abi.Operand,
            "ts_output": _abi.Operand,
            "ts_selection": _abi.Selection,
            "ts_gemm_args": _abi.GemmArgs,
            "ts_flatmm_args": _abi.FlatmmArgs,
            "ts_scales": _abi.Scales,
            "ts_weight_order": _abi.WeightOrder,
            "ts_packing": _abi.Packing,
            "ts_checkpoint_matrix": _abi.CheckpointMatrix,
            "ts_checkpoint": _abi.Checkpoint,
            "ts_host_matrix": _abi.HostMatrix,
            "ts_sorted_tokens": _abi.SortedTokens,
            "ts_expert_weights": _abi.ExpertWeights,
            "ts_moe_args": _abi.MoeArgs,
            "ts_attention_args": _abi.AttentionArgs,
            "ts_attention_input": _abi.Rows,
            "ts_attention_output": _abi.Rows,
            "ts_head_values": _abi.HeadValues,
            "ts_sim_options": _simulator.Options,
        }
        for op in _library.single_pass_operators(ROOT).values():
            structs[f"ts_{op['name']}_args"] = type(_abi.new_args(op))
        ours = {name: [field for field, _ in struct._fields_] for name, struct in structs.items()}
        self.assertEqual(declared_members() | {"ts_sim_options": ours["ts_sim_options"]}, ours)
        facts = {f"TS_{status.name}": status.value for status in _abi.Status}
        facts |= {f"TS_{key.upper()}": code for key, code in (_abi.TYPES | _abi.LAYOUTS).items()}
        facts |= {f"TS_REDUCE_{key.upper()}": code for key, code in _abi.REDUCTIONS.items()}
        facts |= {f"TS_SCALE_{key.upper()}": code for key, code in _abi.SCALES.items()}
        facts |= {f"TS_WEIGHTS_{key.upper()}": code for key, code in _abi.WEIGHTS.items()}
        facts |= {f"TS_CHECKPOINT_{key.upper()}": code for key, code in _abi.CHECKPOINTS.items()}
        facts |= {f"TS_{k}": getattr(_abi, k) for k in ("MAX_D", "D_FULL", "D_ROW", "D_COLUMN")}
        facts |= {f"TS_FORM_{key.upper()}": code for key, code in _abi.FORMS.items()}
        facts |= {f"TS_WEIGHT_ON_{key.upper()}": code for key, code in _abi.WEIGHT_SIDES.items()}
        facts |= {f"TS_{k}": code for k, code in vars(_abi).items() if k.startswith("MOE_")}
        facts |= {f"TS_MASK_{key.upper()}": code for key, code in _abi.MASKS.items()}
        facts |= {f"TS_BIAS_{key.upper()}": code for key, code in _abi.BIASES.items()}
        facts["TS_WINDOW_BY_MASK"] = _abi.WINDOW_BY_MASK
        for name, struct in structs.items():
            facts[f"sizeof({name})"] = ctypes.sizeof(struct)
            for field, _ in struct._fields_:
                facts[f"offsetof({name}, {field})"] = getattr(struct, field).offset
                facts[f"sizeof((({name} *)0)->{field})"] = getattr(struct, field).size
        source = '#include "tilesmith.h"\n#include "../../tools/sim/sim.h"\n' + "".join(
            f'static_assert({fact} == {value}, "");\n' for fact, value in facts.items()
        )
        # As C++, which the header must also be.
        command = [
            "g++",
            "-fsyntax-only",
            f"-I{ROOT}/runtime/include",
            f"-I{ROOT}/build/rendered",
            "-xc++",
            "-",
        ]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)


class OnTheSimulator(unittest.TestCase):
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()), "set")
        cls.enterClassContext(mock.patch.dict(sys.modules, torch=fake_torch))
        config = cls.folder.with_name("c.lua")
        config.write_text(
            "gemm { arch = 'gfx942', dtype = 'f32', tile = { 32, 32, 16 }, pipeline = 'lockstep' }"
        )
        command = [ROOT / "build/tilesmith", "build", config, "-o", cls.folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def setUp(self) -> None:
        simulator = str(fake_torch.SIMULATOR)
        self.kernels = self.enterContext(tilesmith.KernelSet(self.folder, library=simulator))

    def test_takes_the_layout_from_the_strides(self) -> None:
        bias = counting(5)
        for a, b in itertools.product(
            (counting(3, 7), counting(7, 3).mT), (counting(7, 5), counting(5, 7).mT)
        ):
            e = self.kernels.gemm(a, b, epilogue="bias+relu", d=[bias])
            for i, j in itertools.product(range(3), range(5)):
                self.assertEqual(
                    e[i, j], max(0, sum(a[i, k] * b[k, j] for k in range(7)) + bias[j,])
                )

    def test_repeats_a_batched_split_product_in_place(self) -> None:
        a, b, e = counting(2, 3, 64), counting(4, 64).mT, fake_torch.tensor((2, 3, 4), [1] * 24)
        call = self.kernels.prepare_gemm(
            a, b, out=e, epilogue="bilinear", d=[e], alpha=2, beta=3, split_k=2
        )
        self.assertEqual(call.selection.split_k, 2)
        self.assertIn(call.selection.instance, self.kernels.instances())
        call()
        self.assertIs(call(), e)
        for n, i, j in itertools.product(range(2), range(3), range(4)):
            self.assertEqual(e[n, i, j], 9 + 8 * sum(a[n, i, k] * b[k, j] for k in range(64)))

    def test_refuses_tensors_that_do_not_fit(self) -> None:
        a, b, bias, changed = counting(3, 7), counting(7, 5), counting(5), dataclasses.replace
        cases: list[tuple[str, Tensor, Tensor, dict[str, Any]]] = [
            ("a has 7 columns, but b has 6 rows", a, counting(6, 5), {}),
            ("b has 1 dimensions", a, bias, {}),
            ("b has shape", counting(2, 3, 7), counting(3, 7, 5), {}),
            ("a is on cpu", changed(a, device="cpu"), b, {}),
            ("b is on cuda:1", a, changed(b, device="cuda:1"), {}),
            ("but b is torch.int8", a, changed(b, dtype="torch.int8"), {}),
            ("contiguous", changed(a, strides=(14, 2)), b, {}),
            ("out has shape", a, b, {"out": counting(3, 4)}),
            ("out is torch.float64", a, b, {"out_dtype": "torch.float64"}),
            ("takes 1 D tensors, but d has 0", a, b, {"epilogue": "bias"}),
            ("d[0] has shape (5,), not (3, 5)", a, b, {"epilogue": "add", "d": [bias]}),
            ("takes f32", a, b, {"epilogue": "bias", "d": [changed(bias, dtype="torch.int8")]}),
            ("'gleu' is not a built-in step", a, b, {"epilogue": "gleu"}),
            ("reduce is 'fast'", a, b, {"reduce": "fast"}),
        ]
        for message, left, right, options in cases:
            with self.assertRaises(tilesmith.TilesmithError) as caught:
                self.kernels.gemm(left, right, **options)
            self.assertIn(message, str(caught.exception))

    def test_the_host_packs_for_a_set_without_a_packer(self) -> None:
        plain = fake_torch.tensor((16, 32), range(512), fake_torch.float16)
        packed = self.kernels.pack_weights(plain)
        self.assertEqual(packed.data.device, plain.device)
        self.assertEqual(self.kernels.unpack_weights(packed)[0].contents(), plain.contents())

    def test_raises_the_runtimes_status(self) -> None:
        with self.assertRaisesRegex(tilesmith.TilesmithError, "called 'x'") as caught:
            self.kernels.gemm(counting(1, 1), counting(1, 1), instance="x")
        self.assertEqual(caught.exception.status, tilesmith.Status.NOT_SERVED)
        with self.assertRaisesRegex(tilesmith.TilesmithError, "generated for gfx942"):
            tilesmith.KernelSet(self.folder, select_for_arch="sm_90")
        with self.assertRaisesRegex(tilesmith.TilesmithError, "tilesmith build"):
            tilesmith.KernelSet(self.folder.parent)

    def test_refuses_a_call_after_closing(self) -> None:
        call = self.kernels.prepare_gemm(counting(1, 1), counting(1, 1))
        self.kernels.close()
        self.assertRaisesRegex(tilesmith.TilesmithError, "closed", call)
