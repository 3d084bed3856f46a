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


class Report(unittest.TestCase):
    def report(self, *lines):
        self.folder = Path(self.enterClassContext(tempfile.TemporaryDirectory()))
        (self.folder / "r").write_text("\n".join(lines))
        command = [sys.executable, TOOL, "r", "--plot", "p.svg"]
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

    def test_refuses_a_problem_whose_selection_was_not_timed(self):
        result = self.report(row("one", 10, 40, selected=False))
        self.assertEqual(result.returncode, 2)
        self.assertIn("'one' has no time", result.stderr)

    def test_names_what_is_wrong_with_the_results(self):
        for text, cause in (("", "no problem"), ("{}", "lacks 'peer_us'"), ("table", "Expecting")):
            result = self.report(text)
            self.assertEqual(result.returncode, 2)
            self.assertIn(cause, result.stderr)
