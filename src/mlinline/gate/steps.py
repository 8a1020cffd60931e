"""The stock flags that `advise` tries, and the choices of a build's own that each would undo."""

import re
from dataclasses import dataclass

from mlinline.builds import relink
from mlinline.builds.build import Build
from mlinline.compile import Flags
from mlinline.corpus import command

_BY_ANOTHER_LINKER = r"(-fuse-ld|--ld-path)=(?!\S*lld)\S+"
# lld also wraps the calls within a file, and GNU's linkers wrap none that LTO has merged.
_WRAPS = r"--?wrap[= ]\S+"


@dataclass(frozen=True)
class Step:
    name: str
    flags: Flags
    risk: str
    undoes: str = ""  # A pattern for words with which a build asks for something else.
    needs_lld: bool = False
    changes_behaviour: bool = False  # It may, in a right program, and no measurement can tell.


LLD = Step("lld", Flags(link=("-fuse-ld=lld",)), "", f"{_BY_ANOTHER_LINKER}|{_WRAPS}")
OZ = Step("-Oz", Flags(("-Oz",)), "slower code", "-Ofast")
SECTIONS = Step(
    "sections and garbage collection",
    Flags(("-ffunction-sections", "-fdata-sections"), ("-Wl,--gc-sections",)),
    "drops code and data that nothing refers to",
    "-fno-(function|data)-sections|--?no-gc-sections",
)
HIDDEN = Step(
    "hidden symbols",
    Flags(("-fvisibility=hidden",)),
    "what you export in future must be marked",
    "-fvisibility=(default|protected)",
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
LTO = {
    "thin": Step("ThinLTO", Flags(("-flto=thin",)), "longer links", "-fno-lto"),
    "full": Step("full LTO", Flags(("-flto",)), "longer links", "-fno-lto"),
}
BEFORE_LTO = (OZ, SECTIONS, HIDDEN, SAFE_FOLDING)
AFTER_LTO = (
    Step("merged string tails", Flags(link=("-Wl,-O2",)), "longer links"),
    FRAME_POINTERS,
    Step(
        "folding of all identical code",
        Flags(link=("-Wl,--icf=all",)),
        "two functions can have one address, so comparing pointers to them goes wrong",
        needs_lld=True,
        changes_behaviour=True,
    ),
    Step(
        "packed relocations",
        Flags(link=("-Wl,-z,pack-relative-relocs",)),
        "the program starts only with glibc 2.36, or another loader that knows DT_RELR",
        changes_behaviour=True,
    ),
)


class Choices:
    """What a build has asked for."""

    def __init__(self, build: Build) -> None:
        compiles, links = build.commands
        self.has_lld = all(relink.is_lld(argv[0]) for argv in links)
        self._lines = {" ".join(argv) for argv in (*compiles, *links)}
        levels = {command.optimisation_level(argv) for argv in compiles}
        is_singled_out = (command.optimisation_level(a) == "-O0" and "-O0" in a for a in compiles)
        self._spares_a_file = len(levels) > 1 and any(is_singled_out)

    def _asks(self, pattern: str) -> str:
        whole = re.compile(rf"(?<!\S)(?:{pattern})(?!\S)")
        return min((found[0] for line in self._lines if (found := whole.search(line))), default="")

    def against(self, step: Step) -> str:
        """The build's own words that the step would override, if any."""
        if step is LLD and self.has_lld:
            return ""
        if step is OZ and self._spares_a_file:
            return "-O0"
        if step in LTO.values() and not self.has_lld and (wraps := self._asks(_WRAPS)):
            return wraps
        own = self._asks(step.undoes) if step.undoes else ""
        return own or (self.against(LLD) if step.needs_lld else "")
