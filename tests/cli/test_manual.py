"""Every relative link in the Markdown files leads to a file, and to a heading in it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def anchors(page):
    """As GitHub names them. A repeated heading gets a number."""
    found = set()
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        anchor = name = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{name}-{repeats}"
        found.add(anchor)
    return found


def broken_links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" in link:
            continue
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_every_link_resolves():
    folders = ("docs", "src", "tests")
    pages = [*ROOT.glob("*.md"), *(p for name in folders for p in (ROOT / name).rglob("*.md"))]
    assert ROOT / "docs/tutorial.md" in pages
    assert [(str(p.relative_to(ROOT)), link) for p in pages for link in broken_links(p)] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("## LLVM's `slot`\n```sh\n# Comment\n```\n")
    links = ["other.md#llvms-slot", "#top", "gone.md", "other.md#comment", "#bottom"]
    (page := tmp_path / "page.md").write_text("# Top\n" + " ".join(f"[a]({x})" for x in links))
    assert list(broken_links(page)) == ["gone.md", "other.md#comment", "#bottom"]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"(?m)^\| \[.*?\]\(docs/(\S+\.md)\)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}
