"""docs/extending.md as a user follows it: with an installed Tilesmith, outside the checkout."""

import math
import os
import re
import shutil
import subprocess

import simulated
from fake_torch import tensor
from simulated import ROOT

PAGE = (ROOT / "docs/extending.md").read_text()


class OwnOperator(simulated.OnSimulator):
    @classmethod
    def shell(cls, script):
        environment = os.environ | {"PATH": f"{cls.prefix}/bin:{os.environ['PATH']}"}
        done = subprocess.run(
            ["sh", "-ec", script], cwd=cls.home, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            raise AssertionError(done.stdout + done.stderr)
        return done.stdout

    @classmethod
    def setUpClass(cls):
        cls.prefix, cls.home = cls.scratch() / "usr", cls.scratch() / "mine"
        install = [ROOT / "tools/install", "--from", ROOT / "build", "--prefix", cls.prefix]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        shutil.copytree(cls.prefix / "share/doc/tilesmith/examples/operator", cls.home)
        cls.printed = cls.shell(re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1])
        cls.open(cls.home / "set")

    def test_the_pages_commands_verify_and_select_it(self):
        self.assertIn("4 passed, 0 failed", self.printed)
        self.assertRegex(self.printed, r"softcap_bf16\s")

    def test_c_launches_it(self):
        printed = self.shell(f"TILESMITH_HIP_LIBRARY={self.prefix}/lib/libtilesmith-sim.so ./main")
        self.assertEqual(printed, f"27 became {50 * math.tanh(0.54):.3f}, and 3375 became 50.000\n")

    def test_python_launches_it(self):
        y = self.kernels.softcap(tensor((1, 3), [0, 9, -900]), bias=tensor((3,), [1, 1, 1]))
        for column, logit in enumerate((1, 10, -899)):
            self.assertAlmostEqual(y[0, column], 30 * math.tanh(logit / 30), places=4)

    def test_it_can_be_swept_narrowed_and_prefixed(self):
        mine = "config.lua --templates . --arch gfx1201"
        self.assertIn("4 passed", self.shell(f"tilesmith sweep {mine} --simulate -o swept"))
        (self.home / "calls.txt").write_text("softcap rows=4 columns=64 dtype=f32\n")
        self.shell(f"tilesmith build {mine} --for calls.txt --prefix my -o small")
        self.assertEqual(len(list(self.home.glob("small/gfx1201/*.hip"))), 2)
        symbols = self.shell("nm -g --defined-only small/libmy_tilesmith.a")
        self.assertIn(" my_ts_softcap_select\n", symbols)
        self.assertNotIn(" ts_", symbols)

    def test_verify_holds_the_kernel_against_the_reference(self):
        self.shell("cp -r ops wrong && mkdir other && mv wrong other/ops")
        self.shell("sed -i 's/x + bias/x - bias/' other/ops/softcap/kernel.hip.in")
        self.shell("tilesmith build config.lua --templates other --arch gfx942 -o other/set")
        self.assertIn("0 passed, 4 failed", self.shell("! tilesmith verify other/set"))

    def test_three_axes_values_for_each_row_and_two_outputs(self):
        folder = self.home / "wide/ops/mix"
        folder.mkdir(parents=True)
        (folder / "op.lua").write_text("""local s = require "schema.words"
            return s.operator "mix" {
              s.size "heads", s.size "tokens", s.size "dim", s.type "dtype" { "f16" },
              s.choice "how" { "add", "take" },
              s.input "x" { "heads", "tokens", "dim" }, s.input "table" { "tokens", "dim" },
              s.input "share" { "heads", type = "f32" },
              s.output "y" { "heads", "tokens", "dim" },
              s.output "root" { "heads", "tokens", "dim", type = "f32" },
              reference = { "how=add: y = x * share + table", "how=take: y = x * share - table",
                            "root = sqrt(abs(y)) + log(1 + abs(x)) + rsqrt(2 + abs(table))" },
            }""")
        (
            folder / "kernel.hip.in"
        ).write_text("""@ local pass = include "pipelines/single_pass.hip.in"
            @ pass.elementwise(function()
            y = ts_rounded<y_type>(x * share + (a.how == TS_MIX_HOW_ADD ? table : -table));
            root = ts_sqrt(ts_abs(y)) + ts_log(1 + ts_abs(x)) + ts_rsqrt(2 + ts_abs(table));
            @ end)""")
        self.shell("echo 'mix {}' > wide/c.lua")
        sweep = "tilesmith sweep wide/c.lua --templates wide --arch gfx942,gfx1100 -o wide/set"
        self.assertIn("4 passed", self.shell(sweep + " --simulate"))
