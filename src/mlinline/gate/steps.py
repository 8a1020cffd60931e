"""The stock flags that `advise` tries, and the choices of a build's own that each would undo."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from mlinline.builds.build import Build
from mlinline.compile import Flags
from mlinline.model.plan import SIZE_OPTIONS
from mlinline.replay import relink

_BY_ANOTHER_LINKER = r"(-fuse-ld|--ld-path)=(?!\S*lld)\S+"
# lld also wraps the calls within a file, and GNU's linkers wrap none that LTO has merged.
_WRAPS = r"--?wrap[= ]\S+"
_LEVEL, _KIND_OF_LTO = r"-O(\d|s|z|g|fast)?", r"-flto(=\w+)?"
# Bitcode does not carry these, so under LTO a file that has one loses it.
_FOR_ONE_OBJECT = r"-mllvm \S+|-f(no-)?((tree-)?(slp-)?vectorize|unroll-loops)|-Wa,\S+"
_EXPORTS = r"-f(PIC|pic)|--?shared|-Bshareable|-E|--?export-dynamic\S*|--?dynamic-list\S*"
_RELOCATED_AT_START = r"--?(pie|pic-executable|shared)|-Bshareable"


@dataclass(frozen=True)
class Step:
    name: str
    flags: Flags
    risk: str
    undoes: str = ""  # A pattern for words with which a build asks for something else.
    needs_lld: bool = False
    changes_behaviour: bool = False  # It may, in a right program, and no measurement can tell.
    is_for_whole_link: bool = False  # It changes how the link compiles every file.
    replaces: tuple[str, ...] = ()  # The names of the steps that it makes needless.


LLD = Step("lld", Flags(link=("-fuse-ld=lld",)), "", f"{_BY_ANOTHER_LINKER}|{_WRAPS}")
OZ = Step("-Oz", Flags(("-Oz",)), "slower code", "-Ofast")
COLLECTION = Step(
    "garbage collection",
    Flags(link=("-Wl,--gc-sections",)),
    "drops code and data that nothing refers to",
    "--?no-gc-sections",
)
SECTIONS = Step(
    "sections and garbage collection",
    Flags(("-ffunction-sections", "-fdata-sections")) + COLLECTION.flags,
    COLLECTION.risk,
    f"-fno-(function|data)-sections|{COLLECTION.undoes}",
    replaces=(COLLECTION.name,),
)
HIDDEN = Step(
    "hidden symbols",
    Flags(("-fvisibility=hidden",)),
    "what you export in future must be marked",
    "-fvisibility=(default|protected|internal)|-fvisibility-ms-compat",
)
SAFE_FOLDING = Step(
    "identical code folding",
    Flags(link=("-Wl,--icf=safe",)),
    "needs lld; a backtrace can name another function with the same code",
    r"--?icf[= ]\w+",
    needs_lld=True,
)
FRAME_POINTERS = Step(
    "frame pointers",
    Flags(("-fno-omit-frame-pointer",)),
    "one register less; it pays through smaller unwind tables",
    "-fomit-frame-pointer",
)
_THIN = Step("ThinLTO", Flags(("-flto=thin",)), "longer links", "-fno-lto", is_for_whole_link=True)
LTO = {
    "thin": _THIN,
    "full": replace(_THIN, name="full LTO", flags=Flags(("-flto",)), replaces=(_THIN.name,)),
}
STRING_TAILS = Step("merged string tails", Flags(link=("-Wl,-O2",)), "longer links")
FOR_SIZE_IN_LINK = Step(
    "LLVM's options for size",
    Flags(),  # They depend on the LLVM.
    "slower loops",
    rf"\S*({'|'.join(each.partition('=')[0] for each in SIZE_OPTIONS)})(=\S+)?",
    is_for_whole_link=True,
)
ALL_FOLDING = Step(
    "folding of all identical code",
    Flags(link=("-Wl,--icf=all",)),
    "two functions can have one address, so comparing pointers to them goes wrong",
    needs_lld=True,
    changes_behaviour=True,
)
PACKED_RELOCATIONS = Step(
    "packed relocations",
    Flags(link=("-Wl,-z,pack-relative-relocs",)),
    "the program starts only with glibc 2.36, or another loader that knows DT_RELR",
    changes_behaviour=True,
)
BEFORE_LTO = (OZ, HIDDEN)
IN_LINK = (COLLECTION, SAFE_FOLDING, STRING_TAILS)
AFTER_LTO = (FRAME_POINTERS, ALL_FOLDING, PACKED_RELOCATIONS)


def _words(pattern: str, argv: Sequence[str]) -> list[str]:
    """The options of Clang's own, and not those that it hands on."""
    own = (word for before, word in pairwise(argv) if before not in ("-Xlinker", "-mllvm"))
    return [word for word in own if re.fullmatch(pattern, word)]


def _singled_out(pattern: str, commands: Sequence[Sequence[str]]) -> set[str]:
    """The values of an option that some commands were given on purpose, beside the common flags.

    A command shows that by overriding an earlier value, or by differing from the others.
    """
    given = [words for argv in commands if (words := _words(pattern, argv))]
    if overriding := {words[-1] for words in given if len(set(words)) > 1}:
        plain = {words[-1] for words in given if len(set(words)) == 1}
        return overriding | (plain if len(plain) > 1 else set())
    values = {words[-1] for words in given}
    return values if len(values) > 1 or 2 * len(given) <= len(commands) else set()


def _fastest(levels: set[str]) -> str:
    return min(levels, key=lambda level: (level in ("-Os", "-O2"), level), default="")


class Choices:
    """What a build has asked for, and so which steps are open to it."""

    def __init__(self, build: Build) -> None:
        compiles, links, drivers = build.commands
        self._build, by_lld = build, [relink.is_lld(argv[0]) for argv in links]
        self.has_lld = all(by_lld)
        # Only Clang can be told to run another linker.
        self._can_have_lld = any(by_lld) or len(drivers) == len(links)
        self._lines = {" ".join(argv) for argv in (*compiles, *links, *drivers)}
        self._link_levels = {word for argv in links for word in _words("-O[01]", argv)}
        self._frame_pointers = _singled_out("-f(no-)?omit-frame-pointer", compiles)
        self._kinds_of_lto = _singled_out(_KIND_OF_LTO, compiles)
        self._levels = _singled_out(_LEVEL, compiles) - {"-Oz"}
        common = {word for argv in compiles for word in _words(_LEVEL, argv)[-1:]}
        # LTO runs at the level of the link's command, and takes -Os and -Oz for -O2.
        in_links = {word for argv in drivers for word in _words(_LEVEL, argv)[-1:]}
        self._levels |= in_links - common - {"-O2", "-Os", "-Oz"}
        # A function at -O0 is marked so, and no link optimises or inlines it.
        optimised = common - {"-O0"}
        self._lost_in_link = optimised - {"-Os", "-Oz"} if len(optimised) > 1 else set()
        options = [{m[0] for m in _whole(_FOR_ONE_OBJECT).finditer(" ".join(a))} for a in compiles]
        if options:
            self._lost_in_link |= set.union(*options) - set.intersection(*options)

    @property
    def allows_plan(self) -> bool:
        """A plan gives functions frame pointers, and knows nothing of a file's flags."""
        return "-fomit-frame-pointer" not in self._frame_pointers

    def can_apply(self, step: Step) -> bool:
        """Whether the step can make this build's programs smaller at all."""
        is_wasm = self._build.host.is_wasm
        if step in (SAFE_FOLDING, ALL_FOLDING) and is_wasm:
            return False
        if step.needs_lld or step in LTO.values():
            return self._can_have_lld
        if step is HIDDEN:  # Without these, every symbol is already known to stay in its program.
            return bool(self._asks(_EXPORTS))
        if step is PACKED_RELOCATIONS:
            return bool(self._asks(_RELOCATED_AT_START)) and not is_wasm
        if step is FRAME_POINTERS:
            return self._build.has_x86_unwind_tables
        return True

    def _asks(self, pattern: str) -> str:
        whole = _whole(pattern)
        return min((found[0] for line in self._lines if (found := whole.search(line))), default="")

    def against(self, step: Step) -> str:
        """The build's own words that the step would override, if any."""
        if step is LLD and self.has_lld:
            return ""
        if step is OZ and self._levels:
            return _fastest(self._levels)
        if step is STRING_TAILS and self._link_levels:
            return f"-Wl,{min(self._link_levels)}"
        if step.is_for_whole_link and self._lost_in_link:
            return _fastest(self._lost_in_link)
        if step.name in (each.name for each in LTO.values()):
            if kinds := self._kinds_of_lto - {*step.flags.compile}:
                return min(kinds)
            if not (self.has_lld or step.needs_lld) and (wraps := self._asks(_WRAPS)):
                return wraps
        own = self._asks(step.undoes) if step.undoes else ""
        return own or (self.against(LLD) if step.needs_lld else "")


def _whole(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\S)(?:{pattern})(?!\S)")
