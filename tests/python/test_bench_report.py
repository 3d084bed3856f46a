"""tools/bench-report on made-up results."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

TOOL = Path(__file__).resolve().parents[2] / "tools" / "bench-report"


def row(problem, us, peer_us, selected=True, untuned=True):
    facts = {"group": "a<b", "problem": problem, "us": us, "peer_us": peer_us, "roofline": 0.5}
    return json.dumps(facts | {"peer": "cuBLAS", "selected": selected, "untuned": untuned})


def compared(group, problem, us, peer_us, peer_predicted_us=None):
    facts = {"arch": "gfx950", "group": group, "problem": problem, "peer": "ck", "peer_us": peer_us}
    facts |= {"predicted_us": us, "whole_predicted_us": us and 2 * us}
    return json.dumps(facts | {"peer_predicted_us": peer_predicted_us})


class Report(unittest.TestCase):
    def report(self, *lines, options=()):
        self.folder = Path(self.enterClassContext(tempfile.TemporaryDirectory()))
        (self.folder / "r").write_text("\n".join(lines))
        command = [sys.executable, TOOL, "r", "--plot", "p.svg", *options]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def test_means_count_only_what_selection_takes(self):
        result = self.report(
            row("one", 1, 40, selected=False, untuned=False),
            row("one", 10, 40, untuned=False),
            row("one", 40, 40, selected=False),
            row("two & more", 10, 10),
        )
        self.assertIn("| `a<b` | 2.000 | 1.00 | 1.000 | cuBLAS 2 |", result.stdout)
        self.assertIn("| `one` | 10.0 | cuBLAS | 40.0 | 4.00 | 1.00 | 50% |", result.stdout)
        dots = ElementTree.parse(self.folder / "p.svg").findall("{*}circle")
        self.assertEqual([dot[0].text for dot in dots], ["one", "two & more"])
        self.assertGreater(float(dots[0].get("cx")), float(dots[1].get("cx")))

    def test_a_group_that_lacks_a_peer_has_no_mean(self):
        result = self.report(row("one", 10, 40).replace("0.5", "null"), row("no peer", 10, None))
        self.assertIn("| `a<b` | - | - | - |", result.stdout)
        self.assertIn("| `one` | 10.0 | cuBLAS | 40.0 | 4.00 | 4.00 | - |", result.stdout)
        self.assertNotIn("stroke-width", (self.folder / "p.svg").read_text())

    def test_predictions_have_both_ratios_the_whole_layer_and_a_band(self):
        lines = compared("g", "moe one", 10, 40, 30), compared("g", "moe two", 10, 10)
        table = self.report(*lines).stdout
        self.assertIn("| `gfx950 g` | 2.00 | 1.00 | ahead | 3.00, 3.00 (1) | 1.00 | ck 2 |", table)
        self.assertIn("| gfx950 | `moe one` | 10.0 | 20.0 | ck | 40.0 | 30.0 | 4.00 |", table)
        self.assertIn(
            "grey band", "".join(ElementTree.parse(self.folder / "p.svg").getroot().itertext())
        )
        group = json.loads(self.report(*lines, options=["--json"]).stdout)
        self.assertEqual(
            (group["lowest"], group["both_lowest"], group["whole_lowest"]), (1, 3, 0.5)
        )

    def test_a_small_predicted_difference_is_no_lead(self):
        lines = [compared(str(us), "gemm", us, 100) for us in (80, 81, 124, 125)]
        groups = map(json.loads, self.report(*lines, options=["--json"]).stdout.splitlines())
        verdicts = ["ahead", "within the error", "within the error", "behind"]
        self.assertEqual([group["verdict"] for group in groups], verdicts)

    def test_a_group_with_an_unpredicted_problem_has_no_mean(self):
        result = self.report(compared("g", "one", 10, 40, 30), compared("g", "two", None, 10))
        self.assertIn("| `gfx950 g` | - | - | incomplete | - | - | ck 2 |", result.stdout)
        self.assertNotIn("nan", result.stdout + (self.folder / "p.svg").read_text())

    def test_refuses_a_problem_whose_selection_was_not_timed(self):
        result = self.report(row("one", 10, 40, selected=False))
        self.assertEqual(result.returncode, 2)
        self.assertIn("'one' has no time", result.stderr)

    def test_names_what_is_wrong_with_the_results(self):
        for text, cause in (("", "no problem"), ("{}", "lacks 'peer_us'"), ("table", "Expecting")):
            result = self.report(text)
            self.assertEqual(result.returncode, 2)
            self.assertIn(cause, result.stderr)
