"""Writes C programs that depend on what is inlined, and finds what a policy breaks in them."""

import json
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

from mlinline.compile import Flags, launcher
from mlinline.support import process
from mlinline.toolchain.llvm import Toolchain

from .policies import NO_TABLES

TARGETS = (
    *("x86_64-linux-gnu", "thumbv7em-none-eabi", "aarch64-none-elf", "riscv32-none-elf"),
    *("thumbv7a-none-eabi", "x86_64-none-elf"),
)
FUNCTIONS = ["core", "bystander", *(f"{n}{i}" for n in ("help", "wrap", "entry") for i in range(8))]
_SMALLEST_CORES = ("thumbv6m-none-eabi",)
_NONE = Flags()
_IN_RAM = '__attribute__((section(".ram")))'
_PARAMETERS = "(volatile int *port, int n)"


@dataclass(frozen=True)
class Kind:
    """What makes a program fragile. `core` is the function in question; entries lead to it."""

    declarations: str = ""
    core: str = "static inline"
    statement: str = ""
    entry: str = ""
    in_entry: str = ""  # A statement before the call. SELF stands for the entry's name.
    targets: tuple[str, ...] = TARGETS


def _needing_helper(statement: str) -> Kind:
    """The smallest cores need a helper for the statement, unless `n` is a constant."""
    return Kind(statement=statement, targets=_SMALLEST_CORES)


def _staying_a_call(declarations: str, statement: str, core: str = Kind.core) -> Kind:
    """The core is right only in a function of its own, and leaves a sign of where it is."""
    declarations += " extern volatile int only_in_core; void keep(void *);"
    return Kind(declarations, core, f"only_in_core = 1; {statement}")


KINDS = {
    "c99-inline": Kind(core="inline"),
    "gnu-inline": Kind(core="extern inline __attribute__((gnu_inline))"),
    "constant-p": Kind("void absent(void);", statement="if (!__builtin_constant_p(n)) absent();"),
    "bad-size": Kind("void absent(int);", statement="if (n & 1) absent(n);"),
    "error-attribute": Kind(
        '__attribute__((error("odd"))) void refused(void);',
        statement="if (n & 1) refused();",
    ),
    "error-when-inlined": Kind(
        '__attribute__((error("too small"))) void refused(void);',
        statement="if (__builtin_constant_p(n) && n < 3) refused();",
    ),
    "object-size": Kind(
        "void absent(void);",
        statement="if (__builtin_object_size((void *)port, 0) == -1UL) absent();",
    ),
    "asm-immediate": Kind(statement='__asm__ volatile(".if %c0\\nnop\\n.endif" :: "i"(n));'),
    "asm-label": Kind(core="static", statement='__asm__ volatile("only_once: nop");'),
    "asm-macro": Kind(core="static", statement='__asm__ volatile(".macro once\\nnop\\n.endm");'),
    "ram-caller": Kind(entry=_IN_RAM),
    "ram-callee": Kind("void in_ram_only(void);", f"static {_IN_RAM}", "in_ram_only();"),
    "division": _needing_helper("*port = 1000 / n;"),
    "float": _needing_helper("*port = n * 1.5;"),
    "copy": _needing_helper("__builtin_memcpy((void *)port, (void *)(port + 9), n % 2 + 1);"),
    "wide-shift": _needing_helper("*(volatile long long *)port <<= n;"),
    "thread-local": _staying_a_call("extern __thread int mine;", "keep(&mine);"),
    "rounding": _staying_a_call("int fesetround(int);", "fesetround(n);"),
    "mask": _staying_a_call("", "port[1] ^= -n & (port[2] ^ port[3]);"),
    "value-barrier": _staying_a_call("", '__asm__("" : "+r"(n));'),
    "cycle-counter": _staying_a_call("", "*port = __builtin_readcyclecounter();"),
    "wipe": _staying_a_call("", "char area[256]; keep(area);"),
    "recursive-frame": Kind(
        "void keep_outside_entries(void *);",
        statement="long local; keep_outside_entries(&local);",
        in_entry="if (*port) port[1] = SELF(port + 2, n);",
    ),
    "exempt": _staying_a_call("", "", core='static __attribute__((annotate("mlinline-exempt")))'),
}


def source(kind: str, seed: int) -> str:
    """A program of this kind. The seed chooses sizes, callers, wrappers and helpers."""
    shape, draw = KINDS[kind], random.Random(f"{kind} {seed}")
    # An inline definition may not use a static function.
    helper = "static inline" if shape.core.startswith("static") else ""

    def work(most: int) -> str:
        return " ".join(
            f"port[{draw.randrange(32)}] = n + {draw.randrange(99)};"
            for _ in range(draw.randint(0, most))
        )

    def helpers() -> str:
        return " ".join(f"help{draw.randrange(3)}(port, n);" for _ in range(draw.randint(0, 2)))

    lines = [shape.declarations, "volatile int device0[32], device1[32];"]
    lines += [f"{helper} void help{i}{_PARAMETERS} {{ {work(4 * i + 1)} }}" for i in range(3)]
    lines.append("static inline int halved(int n) { return (n + 1) / 2; }")
    body = f"{shape.statement} {work(draw.choice([2, 7, 14]))} {draw.choice(['', helpers()])}"
    lines.append(f"{shape.core} int core{_PARAMETERS} {{ {body} return *port; }}")
    callees = ["core"]
    for i in range(draw.randint(0, 2)):
        body = f"{work(3)} {draw.choice(['', helpers()])} return {callees[-1]}(port, n);"
        lines.append(f"static inline int wrap{i}{_PARAMETERS} {{ {body} }}")
        callees.append(f"wrap{i}")
    for i in range(draw.choice([1, 2, 2, 3, 4, 8])):
        argument = draw.choice([f"{2 * i + 2}", f"halved({4 * i + 3})"])
        call = f"{draw.choice(callees)}(device{i % 2}, {argument})"
        body = f"{work(1)}{shape.in_entry.replace('SELF', f'entry{i}')} return {call};"
        lines.append(f"{shape.entry} int entry{i}{_PARAMETERS} {{ {body} }}")
    lines.append(f"void bystander{_PARAMETERS} {{ {helpers()} {helpers()} }}")
    return "\n".join(lines) + "\n"


def reliances(toolchain: Toolchain, binary: Path) -> set[str]:
    """What an object needs from outside, and which code is not where it must be."""
    options = ["--elf-output-style=JSON", "--symbols", "--sections", "--relocations"]
    argv = [str(toolchain.tool("llvm-readobj")), *options, str(binary)]
    (read,) = json.loads(subprocess.check_output(argv))
    sections = [row["Section"] for row in read["Sections"]]
    symbols = [row["Symbol"] for row in read["Symbols"]]
    found = {
        f"undefined {row['Name']['Name']}"
        for row in symbols[1:]
        # Arm's unwind tables name one of several routines, which every runtime has.
        if not row["Section"]["Value"] and not row["Name"]["Name"].startswith("__aeabi_unwind")
    }
    for table in read["Relocations"]:
        section = sections[sections[table["SectionIndex"]]["Info"]]["Name"]["Name"]
        for row in table["Relocs"]:
            symbol = symbols[row["Relocation"]["Symbol"]["Value"]]
            name, home = symbol["Name"]["Name"], symbol["Section"]["Name"]
            if section == ".ram" and home.startswith(".text"):
                found.add(f"call from .ram to {name}")
            if section.startswith(".text") and name == "in_ram_only":
                found.add("code of .ram in .text")
            if name == "only_in_core" and section.startswith(".text") and "core" not in section:
                found.add("code of the core in another function")
            if name == "keep_outside_entries" and "entry" in section:
                found.add("the core's frame in a recursive function")
    return found


def build(
    toolchain: Toolchain, file: Path, target: str, lto: str = "", flags: Flags = _NONE
) -> set[str] | str:
    """The reliances of the file's object, or Clang's error."""
    binary = file.with_suffix(".o")
    argv = [str(toolchain.clang), f"--target={target}", "-Oz", "-ffunction-sections", "-w"]
    argv += NO_TABLES if "-none-" in target else ()
    # With -r, the link's result is an object too.
    argv += [f"-flto={lto}", "-fuse-ld=lld", "-nostdlib", "-no-pie", "-r"] if lto else ["-c"]
    before = launcher.command(flags.launched) if flags.launched else []
    done = process.attempt([*before, *argv, *flags.line, file, "-o", binary], env=flags.env)
    return done.stdout.strip() if done.returncode else reliances(toolchain, binary)


def faults(plain: set[str], changed: set[str] | str) -> list[str]:
    return [changed] if isinstance(changed, str) else sorted(changed - plain)
