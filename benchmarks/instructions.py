"""Counts the instructions that a program runs, under QEMU. Unlike a time, that has no noise."""

import functools
import os
import random
import re
from collections.abc import Callable
from pathlib import Path

import hot_code
from harness import CONTEXT
from stock import Stock

from mlinline.support import files, process

_COUNTER = Path(__file__).resolve().parent / "workloads/count.c"
_MARKDOWN = "# {0}\n\n> *{0}* and **{1}** with `code`, [a link](/{1})\n\n1. {0}\n2. {1} &amp;\n\n"


def _cmark(stock: Stock) -> list[str]:
    draw = random.Random(0)
    parts = (_MARKDOWN.format(draw.random(), draw.random()) for _ in range(60_000))
    files.write_bytes(text := stock.folder / "long.md", "".join(parts).encode())
    return ["./cmark-gfm", "-e", "table", str(text)]


# Each gives a command that runs for some billions of instructions, in the program's folder.
WORKLOADS: dict[str, Callable[[Stock], list[str]]] = {
    "lua": lambda stock: [*hot_code.lua(stock.folder, 2), "30"],
    "ninja": lambda stock: hot_code.ninja(stock.folder, 2, sources=120_000),
    "cmark-gfm": _cmark,
    "libharfbuzz": lambda stock: [
        "./driver",
        *stock.program.check_command(stock.source)[-1:],
        "40000",
    ],
}


@functools.cache
def _plugin() -> Path:
    def fill(draft: Path) -> None:
        argv: list[str | Path] = [CONTEXT.toolchain.clang, "-shared", "-fPIC", _COUNTER]
        process.run(argv, f"cannot compile {_COUNTER}.", cwd=draft)

    return files.cached_folder(files.cache_root() / "instruction-counter", fill) / "a.out"


def counted(stock: Stock, build: Path) -> int:
    """For the program in the folder `build`, with its libraries."""
    emulator = stock.program.target.runner or ("qemu-x86_64",)
    argv = [*emulator, "-plugin", str(_plugin()), *WORKLOADS[stock.program.name](stock)]
    quietly = ["sh", "-c", f'exec "$@" >{os.devnull}', "sh", *argv]
    said = process.run(quietly, f"{stock.program.name} fails in {build}.", cwd=build)
    return int(re.findall(r"(?m)^instructions (\d+)$", said)[-1])
