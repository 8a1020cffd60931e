"""The kinds of build that size.py measures. To add one, add a row to KINDS."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

from programs import PROGRAMS, Program
from programs.targets import AARCH64, THUMB2, Target

_SIX = ("ninja", "leveldb", "fasttext", "jsonnet", "harfbuzz", "bullet")
_WITHOUT_THROW = ("ninja", "leveldb", "harfbuzz", "bullet")
_LEAN = ("ninja", "leveldb", "bullet", "libharfbuzz", "lua", "cmark-gfm")
_ON_A_BOARD = ("imgui-cortex-m4", "bullet-cortex-m4", "harfbuzz-cortex-m4")
_FRAME_POINTERS = ("-fno-omit-frame-pointer",)
_NO_TABLES = ("-fno-unwind-tables", "-fno-asynchronous-unwind-tables")
# Without these, the stock builds fail their checks under QEMU.
_FOR_32_BITS = {
    "leveldb": ("-D_FILE_OFFSET_BITS=64",),  # It could not list a folder.
    "duckdb": ("-fmax-type-align=1", "-latomic"),  # It keeps objects at odd addresses.
}


@dataclass(frozen=True)
class Kind:
    """With several `ltos` or `flag_sets`, the smallest stock build is the one that is measured."""

    programs: Sequence[str]
    ltos: Sequence[str] = ("full",)  # Values of -flto=, or "" for none.
    flag_sets: Sequence[tuple[str, ...]] = ((),)
    level: Literal["-Oz", "-Os"] = "-Oz"
    exceptions: bool = True  # If the program has them.
    tables: bool = True  # For unwinding.
    tight: bool = True  # Hidden symbols, a section for each function, --gc-sections and --icf=all.
    target: Target | None = None  # Default: the program's own.
    thin_link_only: bool = False  # ThinLTO's compiles get no model.
    peer_in: Literal["", "COMPILER", "LINKER"] = ""  # Where such a build has MLGO's model.

    def variants(self, name: str) -> Iterator[Program]:
        """The program of this name, in each way that this kind builds it."""
        own = PROGRAMS[name]
        for lto, flags in product(self.ltos, self.flag_sets):
            program = replace(
                own,
                lto=lto,
                flags=(*own.flags, *flags, *(() if self.tables else _NO_TABLES)),
                level=self.level,
                exceptions=own.exceptions and self.exceptions,
                target=self.target or own.target,
            )
            if program.target is THUMB2:
                program = replace(program, flags=(*program.flags, *_FOR_32_BITS.get(name, ())))
            yield program.tight() if self.tight else program

    def title_of(self, program: Program) -> str:
        """Its name, with the variant that was the smallest if there are several."""
        if len(self.ltos) == 1 and len(self.flag_sets) == 1:
            return program.name
        words = [f"-flto={program.lto}" if program.lto else "-fno-lto"]
        words += [flag for flag in program.flags if any(flag in each for each in self.flag_sets)]
        return f"{program.name}, `{' '.join(words)}`"


_BARE = Kind(_LEAN, exceptions=False, tables=False)
_CHROMIUM = replace(_BARE, ltos=("thin",), thin_link_only=True, peer_in="LINKER")

KINDS = {
    "aarch64": replace(_BARE, programs=(*_LEAN, "duckdb"), target=AARCH64),
    "thumb-2": replace(_BARE, programs=(*_LEAN, "duckdb"), target=THUMB2),
    "cortex-m": replace(_BARE, programs=_ON_A_BOARD),
    "firmware": replace(_BARE, programs=("micropython", "u-boot")),
    "x86-64": _BARE,
    "chromium-aarch64": replace(_CHROMIUM, target=AARCH64),
    "chromium-thumb-2": replace(_CHROMIUM, target=THUMB2),
    # The rest are for x86-64, with unwind tables.
    "best": Kind(_SIX, flag_sets=((), _FRAME_POINTERS)),
    "full-lto": Kind(_SIX),
    "thin-lto": Kind(_SIX, ltos=("thin",)),
    "no-lto": Kind(_SIX, ltos=("",), tight=False),
    "no-lto-icf": Kind(_SIX, ltos=("",)),
    "fuchsia": Kind(_WITHOUT_THROW, level="-Os", exceptions=False, peer_in="COMPILER"),
    "c": Kind(("lua", "cmark-gfm")),
    "large": Kind(("duckdb", "libsass")),
}
