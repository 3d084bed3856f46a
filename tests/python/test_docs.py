"""The links of README.md and docs/ lead to files and headings that exist."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them, apart from the numbers that it gives to repeated headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The text, file and anchor of each relative link."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if not re.match(r"[a-z]+:", link):
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


class Links(unittest.TestCase):
    def test_each_link_resolves(self):
        broken = [
            f"{page.relative_to(ROOT)}: {link}"
            for page in PAGES
            for link, target, anchor in links(page)
            if not target.exists() or (anchor and anchor not in anchors(target))
        ]
        self.assertFalse(broken, "\n" + "\n".join(broken))

    def test_each_page_can_be_reached_from_the_readme(self):
        reached = [PAGES[0]]
        for page in reached:
            reached.extend({to for _, to, _ in links(page) if to in PAGES and to not in reached})
        self.assertEqual([page for page in PAGES if page not in reached], [])


if __name__ == "__main__":
    unittest.main()
