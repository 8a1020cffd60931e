"""The extra passes give a frame pointer to the functions that it makes smaller."""

import re
import subprocess
from dataclasses import replace

from safety.policies import HEURISTIC, placed

from mlinline.compile import following
from mlinline.model import objectives
from mlinline.model.plan import FOR_SIZE
from mlinline.toolchain import symbols

BUSY = "out(3, 4); out(5, 6); out(7, 8); return x + seen;"
SOURCE = f"""
volatile int seen;
#define APART __attribute__((noinline, used))
APART void out(int a, int b) {{ seen += a * b; }}
APART __attribute__((preserve_most)) void rare(void) {{ seen++; }}
APART int busy(int x) {{ {BUSY} }}
APART int with_asm(int x) {{ __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp"); {BUSY} }}
APART int with_convention(int x) {{ rare(); {BUSY} }}
APART int with_jump(int x) {{ void *to[5]; if (x > 9) __builtin_longjmp(to, 1); {BUSY} }}
APART int recursive(int x) {{ if (x > 9) seen = recursive(x - 1); {BUSY} }}
int main(int n, char **v) {{ return busy(n) + with_asm(n) + with_convention(n) != 592; }}
"""


def built(toolchain, folder, plan, *flags):
    """The functions that have a frame pointer, and the program's size."""
    (folder / "a.c").write_text(SOURCE)
    ours = following(toolchain, placed(HEURISTIC, plan)).line
    argv = [toolchain.clang, "-Oz", "-flto", "-fuse-ld=lld", *flags, *ours, "a.c"]
    subprocess.run(argv, cwd=folder, check=True)
    subprocess.run([folder / "a.out"], check=True)
    listing = subprocess.check_output([toolchain.tool("llvm-objdump"), "-d", folder / "a.out"])
    parts = re.findall(r"<(\w+)>:\n(.*?)\n\n", listing.decode(), re.DOTALL)
    framed = {name for name, code in parts if "%rsp, %rbp" in code}
    ours = {"out", "busy", "with_asm", "with_convention", "with_jump", "recursive"}
    return framed & ours, symbols.text_bytes(toolchain, folder / "a.out")


def test_only_a_function_that_gains_and_can_spare_the_register_gets_one(toolchain, tmp_path):
    without, before = built(toolchain, tmp_path, objectives.FULL_LINK)
    framed, after = built(toolchain, tmp_path, objectives.FULL_LINK_OZ)
    assert (without, framed) == (set(), {"busy"}) and after < before


def test_a_plan_without_them_gives_none(toolchain, tmp_path):
    objective = replace(objectives.FULL_LINK_OZ, plan=replace(FOR_SIZE, frame_pointers=()))
    assert not built(toolchain, tmp_path, objective)[0]


def test_code_without_unwind_tables_gets_none(toolchain, tmp_path):
    flag = "-fno-asynchronous-unwind-tables"
    assert not built(toolchain, tmp_path, objectives.FULL_LINK_OZ, flag)[0]
