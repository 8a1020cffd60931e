"""The gate keeps code where a linker script puts it, though no attribute tells the advisor."""

import pytest
from safety.policies import ALWAYS, NEVER, placed

from mlinline.compile import Flags
from mlinline.gate import losses, steps
from mlinline.toolchain import symbols

BARE = (
    "cc --target=thumbv7m-none-eabi -Oz -ffreestanding -ffunction-sections -nostdlib -fuse-ld=lld "
    "-Wl,--gc-sections -T link.ld"
)
SCRIPT = """ENTRY(_start) SECTIONS {{
  .ram 0x1000 : {{ {} }} .text 0x8000000 : {{ *(.text*) }} /DISCARD/ : {{ *(.ARM.exidx*) }} }}"""
START = "int erase(int), next(int); void _start(void) { for (int x = 0;;) x = next(erase(x)); }\n"
NEXT = "int next(int x) { return x + 1; }\n"
SHORT = "static int ready(int x) { return x * 5; }\n"
LONG = "static int ready(int x) { return (x * 77 ^ x >> 3) * (x - 99) / (x | 5) + x % 11 * x; }\n"
ERASE = "int erase(int x) { return ready(x) ^ ready(x * x) ^ ready(x >> 9); }\n"


@pytest.mark.parametrize(
    ("rule", "source", "policy", "fault"),
    [
        ("*(.text.erase)", SHORT, NEVER, "has a new call out of .ram, from erase to ready"),
        ("*(.text.ready)", LONG, ALWAYS, "loses ready from the script's rule *(.text.ready)"),
        ("*b.o(.text*)", LONG, ALWAYS, ""),
        ("*b.o(.text*)", SHORT, NEVER, ""),
    ],
    ids=["calls_out", "lost", "inlined_within_the_file", "kept_within_the_file"],
)
def test_a_policy(evaluate, record, open_build, tree, toolchain, rule, source, policy, fault):
    tree.write({"a.c": START + NEXT, "b.c": source + ERASE, "link.ld": SCRIPT.format(rule)})
    build = open_build(record(f"{BARE} -w -c a.c b.c", f"{BARE} a.o b.o -o fw"))
    verdict = evaluate(build, placed(policy))
    assert verdict.subject.faults == ([f"fw {fault}"] if fault else [])
    assert not fault or f"fw {fault}" in verdict.failures
    ready = next(row for row in verdict.subject.facts.functions if row.name == "ready")
    assert bool(ready.baseline_bytes) != bool(ready.policy_bytes)


def test_lto_may_not_copy_a_function_that_stays_in_ram(record, open_build, tree, toolchain):
    erase = '__attribute__((used, section(".fast"))) int erase(int x) { return x * 5; }'
    tree.write({"a.c": START + NEXT, "b.c": erase, "link.ld": SCRIPT.format("KEEP(*(.fast))")})
    build, flags = open_build(record(f"{BARE} a.c b.c -o fw")), steps.LTO["full"].flags
    assert "erase" in symbols.function_bytes(toolchain, build.remake(flags).folder / "fw")
    assert losses.between(build.outlines(Flags()), build.outlines(flags)) == [
        "fw has a copy of erase outside .ram, in _start"
    ]


def test_a_placed_file_may_lose_its_copy_of_an_inline_function(evaluate, record, open_build, tree):
    shared = '__attribute__((visibility("hidden"))) ' + LONG.replace("static", "inline")
    start = (
        'extern "C" { ' + START.replace("erase(x)", "erase(ready(x) + ready(x * x))") + NEXT + "}"
    )
    sources = {"a.cpp": shared + start, "b.cpp": f'{shared} extern "C" {ERASE}'}
    tree.write(sources | {"link.ld": SCRIPT.format("*b.o(.text*)")})
    line = f"{BARE} -fno-exceptions"
    build = open_build(record(f"{line} -w -c a.cpp b.cpp", f"{line} b.o a.o -o fw"))
    found = evaluate(build, placed(ALWAYS)).subject
    ready = next(row for row in found.facts.functions if row.name == "ready(int)")
    assert ready.baseline_bytes and not ready.policy_bytes and not found.faults
