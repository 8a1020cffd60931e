"""Times Clang on deep and wide call graphs, under a policy that always inlines.

    tools/run.sh tests/checks/deep_graphs.py

Exits with 1 if a compile fails, or needs more than 2 minutes of CPU or 2 GB.
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from safety import policies

from mlinline.compile.flags import following
from mlinline.toolchain import llvm

LIMIT_CPU_S, LIMIT_MB = 120, 2048


def layered(linkage: str, depth: int, calls: int) -> Iterator[str]:
    """Each function calls the one below it."""
    yield f"{linkage} void f0(int x) {{ sink(x); }}"
    for i in range(1, depth + 1):
        below = " ".join(f"f{i - 1}(x + {k + 1});" for k in range(calls))
        yield f"{linkage} void f{i}(int x) {{ {below} sink(x); }}"
    yield f"void top(int x) {{ f{depth}(x); }}"


def mutual(count: int, calls: int) -> Iterator[str]:
    """Each function calls the next few, in a ring."""
    yield from (f"static void f{i}(int);" for i in range(count))
    for i in range(count):
        onward = " ".join(f"f{(i + k + 1) % count}(x - {k + 1});" for k in range(calls))
        yield f"static void f{i}(int x) {{ if (x > 0) {{ {onward} }} sink(x); }}"
    yield "void top(int x) { f0(x); }"


GRAPHS = {
    "A doubling tree of depth 30": layered("static", 30, 2),
    "A ring of 1,000 functions that each call the next two": mutual(1000, 2),
    "20 functions that all call each other": mutual(20, 19),
    "A chain of 10,000 external functions": layered("", 10_000, 1),
    "A chain of 10,000 static functions": layered("static", 10_000, 1),
}


def cost(argv: list[str]) -> tuple[str, bool]:
    """What the command took, and whether it ended well within the limits."""
    child = subprocess.Popen(argv)
    resource.prlimit(child.pid, resource.RLIMIT_CPU, (LIMIT_CPU_S, LIMIT_CPU_S))
    resource.prlimit(child.pid, resource.RLIMIT_DATA, (2 * LIMIT_MB << 20,) * 2)
    _, status, usage = os.wait4(child.pid, 0)
    peak_mb = usage.ru_maxrss / 1024
    taken = f"{usage.ru_utime + usage.ru_stime:.1f} s, {peak_mb:.0f} MB"
    return (f"failed after {taken}" if status else taken), not status and peak_mb <= LIMIT_MB


def main() -> None:
    toolchain, passed = llvm.find(), True
    always = following(toolchain, policies.placed(policies.ALWAYS)).line
    print("| Graph | CPU time, memory |\n|---|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "graph.c")
        for title, lines in GRAPHS.items():
            file.write_text("\n".join(["void sink(int);", *lines]))
            argv = [str(toolchain.clang), "-Oz", "-c", str(file), "-o", os.devnull]
            taken, bounded = cost(argv + always)
            print(f"| {title} | {taken} |", flush=True)
            passed &= bounded
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
