"""Checks for programs that are tools: `tool_checks.py {cmark|fasttext} [EMULATOR...] BINARY`."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

_MARKDOWN = {
    "# One *two* **three**": "<h1>One <em>two</em> <strong>three</strong></h1>",
    "1. a\n2. `b`": "<ol><li>a</li><li><code>b</code></li></ol>",
    "> [x][r] &amp; &#65;\n\n[r]: /y": '<blockquote><p><a href="/y">x</a> &amp; A</p></blockquote>',
    "~~gone~~": "<p><del>gone</del></p>",
    "| a |\n|---|\n| b |": (
        "<table><thead><tr><th>a</th></tr></thead><tbody><tr><td>b</td></tr></tbody></table>"
    ),
}


def _run(*argv: str | Path, given: str = "") -> str:
    return subprocess.check_output(argv, input=given, text=True)


def _expect(found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"expected {wanted!r}, got {found!r}")


def cmark(*tool: str) -> None:
    for markdown, html in _MARKDOWN.items():
        rendered = _run(*tool, "-e", "table", "-e", "strikethrough", given=markdown)
        _expect(rendered.replace("\n", ""), html)
    _expect(_run(*tool, "--to", "commonmark", given="Title\n===\n__b__"), "# Title\n\n**b**\n")


def fasttext(*tool: str) -> None:
    """Train a classifier on three topics with no word in common, then quantise it."""
    chance = random.Random(0)
    topics = ("sea", "sky", "soil")

    def sentence(topic: str) -> str:
        return " ".join(f"{topic}{chance.randrange(100)}" for _ in range(8))

    with tempfile.TemporaryDirectory() as scratch:
        data, model = Path(scratch, "data"), Path(scratch, "model")
        data.write_text("".join(f"__label__{topic} {sentence(topic)}\n" for topic in topics * 200))
        # Each thread fills a tenth of the matrix, rounded down: with fewer, some stays unset.
        options = ("-input", str(data), "-output", str(model), "-thread", "11", "-verbose", "0")
        _run(*tool, "supervised", *options, "-dim", "8", "-epoch", "20")
        _run(*tool, "quantize", *options)
        unseen = "".join(f"{sentence(topic)}\n" for topic in topics)
        for suffix in (".bin", ".ftz"):
            labels = _run(*tool, "predict", model.with_suffix(suffix), "-", given=unseen)
            _expect(labels.split(), [f"__label__{topic}" for topic in topics])


if __name__ == "__main__":
    {"cmark": cmark, "fasttext": fasttext}[sys.argv[1]](*sys.argv[2:])
