"""What stock flags take from a program that others rely on, in real links."""

import pytest

from mlinline.compile import Flags
from mlinline.gate import losses, steps
from mlinline.replay import linker_script

GC, LTO, HIDDEN = steps.SECTIONS.flags, steps.LTO["full"].flags, steps.HIDDEN.flags
BARE = "cc -Oz -fno-pic -fno-asynchronous-unwind-tables -ffreestanding"
START = "int work(int); volatile int v; void _start(void) { for (;;) v = work(v); }\n"
WORK = "int work(int x) { return x * 33 + 1; }\nint unused(int x) { return x - 7; }\n"
TABLE = 'void _start(void); __attribute__((section(".table"){})) void *const {} = _start;\n'
CODE = ".text : { *(.text*) }"

# The text of b.c, the sections of the script, the flags, and the loss.
CASES = {
    "kept_table": (
        TABLE.format("", "vectors") + WORK,
        f".vectors : {{ KEEP (*(.table)) }} {CODE}",
        LTO,
        "loses vectors from the script's rule KEEP (*(.table))",
    ),
    "table_among_the_code": (
        TABLE.format(", used", "first") + TABLE.format("", "second") + WORK,
        ".text : { /* *(.x) */ KEEP(*(SORT(.table*))) . = ALIGN(4*(2)); *(.text*) }",
        LTO,
        "loses second from",
    ),
    "table_without_keep": (
        TABLE.format(", used", "hook") + WORK,
        f"{CODE} .hooks : {{ begin = .; *(.rodata* .table) end = .; }}",
        GC,
        "loses hook from the script's rule *(.table)",
    ),
    "table_in_assembly": (
        'asm(".section .table,\\"a\\"; .quad 1, 2; .text");' + WORK,
        ".text : { *(.text*) *(.table) }",
        GC,
        "has nothing left in",
    ),
    "function_in_ram": (
        f'__attribute__((section(".fast"))) {WORK}',
        f"{CODE} .ram : {{ *(.fast) }}",
        LTO,
        "loses work from",
    ),
    "file_in_ram": (
        f"__attribute__((noinline, used)) {WORK.splitlines()[0]}",
        ".ram : { *b.o(.text*) } .text : { *(EXCLUDE_FILE(*b.o) .text*) }",
        LTO,
        "loses work from the script's rule *b.o(.text*)",
    ),
    "plain_names_only": (WORK, ".text : { *(.text) }", GC, "does not place: .text."),
    "safe": (
        TABLE.format(", used", "vectors") + WORK,
        ".text : { KEEP(*(.table)) *(.text .text.* .stub .extra) KEEP(*(.eh_frame)) }",
        GC + LTO,
        "",
    ),
}


def lost(build, flags):
    return "\n".join(losses.between(build.outlines(Flags()), build.outlines(flags)))


@pytest.mark.parametrize(
    ("case", "linker"),
    [*((name, "-fuse-ld=lld -s") for name in CASES), ("table_without_keep", "-fuse-ld=bfd")],
)
def test_what_a_script_keeps_or_places(record, open_build, tree, case, linker):
    source, sections, flags, loss = CASES[case]
    script = "ENTRY(_start) SECTIONS { . = 0x10000; INCLUDE parts.ld\n.bss : { *(.bss*) } }"
    tree.write({"a.c": START, "b.c": source, "link.ld": script, "parts.ld": sections})
    link = f"{BARE} -nostdlib -static {linker} -Wl,--build-id=none -T link.ld b.o a.o -o fw"
    found = lost(open_build(record(f"{BARE} -c a.c b.c", link)), flags)
    assert loss in found and bool(loss) == bool(found)


def test_an_image_with_no_entry_keeps_its_first_function(record, open_build, tree):
    source = "volatile int v; void boot(void) { for (;;) v++; }"
    tree.write({"a.c": source, "link.ld": f"SECTIONS {{ {CODE} .bss : {{ *(.bss*) }} }}"})
    link = "-nostdlib -static -fuse-ld=lld -Wl,--build-id=none -T link.ld"
    assert "no longer begins with boot" in lost(open_build(record(f"{BARE} {link} a.c")), GC)


def test_a_section_that_only_the_sources_name(record, open_build, tree):
    entry = '__attribute__((section("plugins"))) const int {} = 1;'
    main = "extern const int __start_plugins[] __attribute__((weak));"
    main += "int main(void) { return !__start_plugins; }"
    tree.write({"a.c": main, "b.c": entry.format("one") + entry.format("two")})
    build = open_build(record("cc -Oz -fuse-ld=lld a.c b.c"))
    assert "loses one, two from the section plugins" in lost(build, GC)


def test_exports_count_whatever_the_files_name(record, open_build, tree):
    tree.write({"b.c": WORK, "a.c": "int hook(void) { return 1; } int main(void) { return 0; }"})
    lines = "cc -Oz -fPIC -shared b.c -o addon.node", "cc -Oz -rdynamic a.c -o host"
    build = open_build(record(*lines))
    found = lost(build, HIDDEN)
    assert "addon.node no longer exports unused, work" in found
    assert "host no longer exports hook, main" in found
    assert not lost(build, steps.LLD.flags + GC)


def test_a_script_is_marked_only_in_its_rules():
    script = """MEMORY { ROM (rx) : ORIGIN = 0, LENGTH = 4*(1K) }
    SECTIONS { .a ALIGN(4) : AT(ADDR(.b)) { boot.o LONG(2*(3)) x = 2*(3); } > ROM =0xff
      .b : { EXCLUDE_FILE (*c.o) *(.mine) libx.a:*(.text) *(.text*) } /DISCARD/ : { *(.junk) } }"""
    marker = linker_script.Marker()
    marked = marker.marked(script)
    rules = ["boot.o", "EXCLUDE_FILE (*c.o) *(.mine)", "libx.a:*(.text)"]
    assert [rule.text for rule in marker.rules] == rules and {".a", ".b"} <= marker.words
    assert marked.count("= .;") == 6
