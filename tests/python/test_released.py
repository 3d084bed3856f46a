"""Programs, configs, sets and tables of the first release work with today's code.

tests/fixtures/released/record took what is expected from that release. CHANGELOG.md lists what has
changed on purpose.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "runtime" / "python"))

import fake_torch
import tilesmith
from fake_torch import bfloat16, float32, int32, ones, tensor

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures/released"
RECORDED = FIXTURES / "recorded"
TOOL = ROOT / "build/tilesmith"
CC = shlex.split(os.environ.get("CC", "cc"))
HEADERS = "".join(path.read_text() for path in sorted(RECORDED.glob("include/*.h")))
DECLARATIONS = re.findall(r"^TS_(?:SIM_)?API [^;]*;", HEADERS, re.MULTILINE)
PARTED = r"^gfx942 (flatmm|moe)_b?f16_16x128x128_w1x4_a16x16x16_lockstep2_front_(gated|fused)"
TUNED = "gemm m=64 n=64 k=256 out=f32 epilogue=twice"


def run(*command, status=0):
    environment = os.environ | {"TILESMITH_HIP_LIBRARY": str(fake_torch.SIMULATOR)}
    done = subprocess.run(command, cwd=WORK, env=environment, capture_output=True, text=True)
    assert done.returncode == status, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stderr if status else done.stdout


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def table_rows(path):
    return [row for row in path.read_text().splitlines() if not row.startswith("#")]


def setUpModule():
    global WORK
    WORK = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    run(TOOL, "build", FIXTURES / "set.lua", "-o", "new", "--compiler", "clang-22")


class Programs(unittest.TestCase):
    def outputs(self, source):
        """Compiled with the released headers and with today's, and linked to today's library."""
        for headers in (RECORDED / "include", WORK / "new/runtime"):
            library = ["-Lnew", "-ltilesmith", f"-Wl,-rpath,{WORK}/new"]
            run(*CC, "-Wall", "-Werror", f"-I{headers}", source, *library, "-o", "program")
            yield run("./program")

    def test_the_example_runs(self):
        for output in self.outputs(RECORDED / "gemm.c"):
            self.assertIn("E[0][5] = 133, expected 133", output)

    def test_the_documented_calls_pack_and_compute_the_same_bytes(self):
        for output in self.outputs(FIXTURES / "calls.c"):
            self.assertEqual(output, (RECORDED / "calls.txt").read_text())

    def test_members_enumerators_and_functions_are_as_they_were(self):
        values = re.findall(r"\b(TS_\w+) = \d", HEADERS)
        values += re.findall(r"#define (TS_\w+) [(\d]", HEADERS)
        for name, body in re.findall(r"typedef struct (\w+) {(.*?)}", HEADERS, re.DOTALL):
            members = re.findall(r"(\w+)(?:\[\w+\])?[,;]", body)
            values += [f"offsetof({name}, {member})" for member in members]
            values += [f"sizeof((({name} *)0)->{member})" for member in members]
            if members[0] != "size":  # only those that state their size may grow
                values.append(f"sizeof({name})")
        self.assertIn("offsetof(ts_moe_args, workspace_size)", values)
        prints = "".join(f'printf("{value} %ld\\n", (long)({value}));\n' for value in values)
        # Declaring a function again with another type is an error.
        (WORK / "layout.c").write_text(
            '#include <stdio.h>\n#include "tilesmith.h"\n#include "sim.h"\n'
            + "\n".join(DECLARATIONS)
            + f"\nint main(void) {{\n{prints}}}\n"
        )
        shutil.copy(ROOT / "tools/sim/sim.h", WORK / "new/runtime")
        self.addCleanup((WORK / "new/runtime/sim.h").unlink)
        released, today = self.outputs("layout.c")
        self.assertEqual(today.splitlines(), released.splitlines())


class Files(unittest.TestCase):
    def test_stock_configs_give_the_same_instances(self):
        for recorded in (RECORDED / "instances.txt").read_text().splitlines():
            config = recorded.split()[0]
            listed = json_lines(run(TOOL, "list", RECORDED / f"configs/{config}.lua", "--json"))
            # How a general instance is tiled is the plan's choice, and no config's.
            lines = (f"{row['arch']} {row['name']}\n" for row in listed)
            names = sorted(re.sub(r"_\d+x\d+.*_general", "_general", line) for line in lines)
            # The release made one instance of two sequencers whose orders now differ.
            names = [name for name in names if not re.search(PARTED, name)]
            digest = hashlib.sha256("".join(names).encode()).hexdigest()
            self.assertEqual(f"{config} {len(names)} {digest[:16]}", recorded)

    def test_problem_lines_keep_their_one_spelling(self):
        lines = (FIXTURES / "problems.txt").read_text().splitlines()
        backwards = (" ".join([line.split()[0], *line.split()[:0:-1]]) for line in lines)
        (WORK / "backwards.txt").write_text("\n".join(backwards))
        self.assertEqual(run(TOOL, "problems", "backwards.txt").splitlines(), lines)

    def test_every_row_of_a_tuning_table_is_kept_and_chooses(self):
        table = RECORDED / "h100.txt"
        rows = table_rows(table)
        run(TOOL, "tune", "--merge", table, "-o", "merged.txt")
        self.assertCountEqual(table_rows(WORK / "merged.txt"), rows)
        winners = dict(row.split(" | ")[1:] for row in rows)
        (WORK / "tuned.txt").write_text("\n".join(winners))
        narrowed = ["--arch", "sm_90", "--for", "tuned.txt"]
        run(TOOL, "generate", RECORDED / "configs/full.lua", *narrowed, "--tuning", table, "-oh100")
        chosen = json_lines(run(TOOL, "select", "h100", *narrowed, "--json"))
        self.assertEqual(
            {row["problem"]: (row["instance"], row["basis"]) for row in chosen if "basis" in row},
            {problem: (winner.split()[0], "measured") for problem, winner in winners.items()},
        )

    def test_sweep_journals_merge_whole(self):
        journals = sorted(RECORDED.glob("shard-*.jsonl"))
        results = [json_lines(journal.read_text())[1] for journal in journals]
        merged = json_lines(run(TOOL, "sweep", "--merge", *journals, "--json", "--strict"))
        self.assertEqual(len(merged), 2)
        for ours, recorded in zip(merged, results, strict=True):
            for key in recorded.keys() - {"build", "key", "object"}:  # fingerprints, for reuse
                self.assertEqual(ours[key], recorded[key], key)


class Sets(unittest.TestCase):
    def test_select_reads_each_operator_and_the_tuning(self):
        for problem, ending, basis in [
            (TUNED, "tof32_with_twice", "measured"),
            ("gemm m=3 n=5 k=7 layout=tn", "spread_general", "estimated"),
            ("flatmm m=3 n=5 k=64 weights=int4", "general_int4", "estimated"),
            ("moe tokens=3 hidden=8 inter=8 experts=2 topk=1", "general_down64x64", "estimated"),
            ("attention q_len=3 kv_len=5 dim=7", "lockstep1_none_general", "estimated"),
        ]:
            chosen = json_lines(run(TOOL, "select", RECORDED / "set", problem, "--json"))[0]
            self.assertRegex(chosen["instance"], f"^{problem.split()[0]}_.*_{ending}$")
            self.assertEqual(chosen["basis"], basis)

    def test_diff_compares_it_with_a_new_set(self):
        output = run(TOOL, "diff", RECORDED / "set", "new")
        changed = re.findall(r"^(?:added|removed) +gfx942 +(\w+)", output, re.MULTILINE)
        self.assertEqual([name for name in changed if "_general" not in name], [])
        self.assertRegex(output, r"instances: (\d+) added, \1 removed")
        self.assertRegex(output, r"removed +tuning +gfx942 cus=304 \| gemm m=64")

    def test_verify_refuses_it_until_it_is_generated_again(self):
        old = Path(shutil.copytree(RECORDED / "set", WORK / "old"))
        for name in table_rows(old / "tilesmith-files.txt"):
            if name.endswith((".c", ".h", ".hip")):
                (old / name).parent.mkdir(exist_ok=True)
                (old / name).touch()
        self.assertIn("generate it again", run(TOOL, "verify", old, "--simulate", status=2))
        run(TOOL, "generate", FIXTURES / "set.lua", "-o", old)
        run(TOOL, "generate", FIXTURES / "set.lua", "-o", old, "--check")

    def stand_in(self):
        """A released set is too large to keep. This has its manifest, and a library with just its
        functions, which takes just its members.
        """
        folder = Path(shutil.copytree(RECORDED / "set", WORK / "stand-in"))
        names = re.findall(r"^TS_API [^(]*\b(\w+)\(", HEADERS, re.MULTILINE)
        (WORK / "exports").write_text(f"{{ global: {'; '.join(names)}; local: *; }};")
        calls = re.compile("ts_(gemm|flatmm|moe|attention)(_select|_prepare)?")
        renames = [f"--redefine-sym={n}=today_{n}" for n in names if calls.fullmatch(n)]
        run("objcopy", *renames, "new/libtilesmith.a", "renamed.a")
        guard = ["-fPIC", f"-I{RECORDED}/include", FIXTURES / "refuse_newer.c"]
        linking = "-Wl,--version-script=exports,--no-undefined-version,--whole-archive,renamed.a"
        rest = ["-Wl,--no-whole-archive", "-lm", "-o", folder / "libtilesmith.so"]
        run(*CC, "-shared", *guard, linking, *rest)
        return folder

    def test_python_runs_each_operator(self):
        self.enterContext(mock.patch.dict(sys.modules, torch=fake_torch))
        opened = tilesmith.KernelSet(self.stand_in(), library=str(fake_torch.SIMULATOR))
        kernels = self.enterContext(opened)

        def filled(*shape):
            return ones(shape, bfloat16, "cuda:0")

        x, weight = filled(2, 32), filled(8, 32)
        call = kernels.prepare_gemm(x, weight.mT, epilogue="twice", out_dtype=float32)
        self.assertEqual(call()[1, 7], 64)
        self.assertIn(call.selection.instance, kernels.instances())
        packed = kernels.pack_weights(weight)
        self.assertEqual(kernels.flatmm(x, packed, epilogue="bias", d=[filled(8)])[1, 7], 33)

        with self.assertRaisesRegex(tilesmith.TilesmithError, "lacks ts_quantise_mx"):
            kernels.quantise_mx(weight, "mxfp8")

        cache = tensor((1, 2, 1, 8), [2] * 8 + [4] * 8, bfloat16)
        out = kernels.attention(
            filled(1, 2, 8),
            filled(1, 2, 1, 8),
            cache,
            mask="causal",
            q_starts=tensor((2,), [0, 1], int32),
            max_q_len=1,
            kv_lens=tensor((1,), [2], int32),
            page_table=tensor((1, 1), [0], int32),
        )
        self.assertEqual(out[0, 1, 7], 3)

        gate_up = tilesmith.Experts(kernels.pack_weights(filled(2, 8, 32), gated=True))
        down = tilesmith.Experts(kernels.pack_weights(filled(2, 32, 4)))
        ids, shares = tensor((2, 1), [1, 0], int32), tensor((2, 1), [1, 0.5])
        self.assertEqual(kernels.moe(x, gate_up, down, ids, shares)[1, 31], 32 * 32 * 4 / 2)
