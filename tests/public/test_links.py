"""Every relative link in the README and the manual leads to a file, and to a heading that it has."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@cache
def anchors_and_links(page):
    """The anchors that GitHub gives a page's headings, and the targets of its links and images."""
    tokens = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    headings, links = Counter(), []
    for before, token in pairwise(tokens):
        children = token.children or []
        links += filter(None, (child.attrGet("href") or child.attrGet("src") for child in children))
        if before.type == "heading_open":
            title = "".join(child.content for child in children)
            headings[re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")] += 1
    repeats = {f"{anchor}-{n}" for anchor, count in headings.items() for n in range(1, count)}
    return {*headings, *repeats}, links


def broken_links(page):
    for link in anchors_and_links(page)[1]:
        url = urlsplit(link)
        if url.scheme:
            continue
        target = (page.parent / unquote(url.path)).resolve() if url.path else page
        needs_heading = url.fragment and target.suffix == ".md"
        if not target.exists() or (needs_heading and url.fragment not in anchors_and_links(target)[0]):
            yield link


def test_every_link_in_the_manual_resolves():
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    assert [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in broken_links(page)] == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# `aim: ship`\n\n[a](#aim-ship) [b](page.md#gone) ![c](gone.png) `[d](code.md)`\n\n"
        "| Table |\n|---|\n| [e](gone.md) |\n"
    )
    assert list(broken_links(page)) == ["page.md#gone", "gone.png", "gone.md"]
