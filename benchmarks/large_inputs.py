"""Times reading a database of 50,000 entries, and opening a report of 10,000 functions.

tools/run.sh benchmarks/large_inputs.py
"""

import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import sync_playwright

from mlinline.corpus import sources
from mlinline.report import page
from mlinline.toolchain import llvm


def median_s(action: Callable[[], object]) -> float:
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def database(folder: Path) -> None:
    flags = " ".join(f"-I../../third_party/library{n}/include -DFEATURE_{n}=1" for n in range(40))
    names = [f"../../src/part{n % 500}/file{n}.cc" for n in range(50_000)]
    rows = [
        {"directory": "/a/out/b", "file": n, "command": f"c++ {flags} -Oz -c {n}"} for n in names
    ]
    (file := folder / "compile_commands.json").write_text(json.dumps(rows))
    toolchain = llvm.find()
    seconds = median_s(lambda: list(sources.jobs(file, toolchain)))
    print(f"{len(rows):,} entries, {file.stat().st_size / 1e6:.0f} MB: read in {seconds:.2f} s")


def report(folder: Path) -> None:
    sizes = {"baseline_bytes": 4_000_000, "policy_bytes": 3_600_000}
    name = (
        "std::_Rb_tree<int, std::pair<int const, app::Node{0}>, std::less<int>>::f{0}(int const&)"
    )
    functions = [
        {
            "name": name.format(n) * 3,
            "binary": "app",
            "baseline_bytes": 400,
            "policy_bytes": n % 720,
        }
        for n in range(10_000)
    ]
    verdict = {"passed": True, "gain_percent": 10, "measure": "linked", "check": "none", **sizes}
    page.write(verdict | {"functions": functions}, folder)
    file = folder / page.HTML_FILE
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)

        def visit() -> None:
            tab = browser.new_page(offline=True)
            tab.goto(file.as_uri())
            tab.wait_for_selector("#shrank tbody tr")

        seconds = median_s(visit)
    print(
        f"{len(functions):,} functions, {file.stat().st_size / 1e6:.1f} MB: open in {seconds:.2f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        database(Path(scratch))
        report(Path(scratch))
