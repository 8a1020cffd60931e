"""What the catalogue says of a program, and how that becomes a CMake project."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from mlinline.builds import sample
from mlinline.builds.cmake import Project
from mlinline.errors import MlinlineError
from mlinline.gate.evaluate import Gate
from mlinline.support.progress import SILENT, Progress

from .targets import DRIVERS, HOST, Target

_WRAPPER = DRIVERS.with_name("wrapper")


@dataclass(frozen=True)
class Sources:
    """What the wrapper compiles. Patterns and folders are relative to the unpacked source."""

    patterns: tuple[str, ...]
    without: tuple[str, ...] = ()
    includes: tuple[str, ...] = ()
    main: str = ""  # One file to compile although `without` matches it.
    driver: str = ""  # A file of drivers/, for a library that comes with no program.

    def find(self, root: Path) -> list[Path]:
        found = []
        for pattern in self.patterns:
            paths = sorted(p for p in root.glob(pattern) if not any(map(p.match, self.without)))
            if not paths:
                raise MlinlineError(f"{root} has no {pattern}. Delete the folder and run again.")
            found += paths
        found += [root / self.main] if self.main else []
        return found + ([DRIVERS / self.driver] if self.driver else [])


@dataclass(frozen=True)
class Program:
    name: str
    sdist: sample.Sdist
    language: Literal["C", "C++"]
    sources: Sources | None = None  # None: the source has a CMakeLists.txt of its own.
    standard: str = ""
    exceptions: bool = False
    templates: Literal["", "light", "STL", "heavy"] = ""
    gc_sections: bool = False
    icf: bool = False
    lto: str = ""  # The value of -flto=.
    level: Literal["-Oz", "-Os", "-O2"] = "-Oz"
    target: Target = HOST
    flags: tuple[str, ...] = ()  # May hold {source}.
    libraries: tuple[str, ...] = ()
    cmake_options: tuple[str, ...] = ()
    cmake_targets: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    binary: str = ""  # Empty: the program is compiled for training and not linked.
    check: tuple[str, ...] = ()  # May hold {source}, {binary} and the gate's {build}.

    @property
    def debian_packages(self) -> tuple[str, ...]:
        return (*self.packages, *self.target.debian_packages)

    @property
    def link_flags(self) -> list[str]:
        """Those that change which functions the program keeps."""
        folding = ["-fuse-ld=lld", "-Wl,--icf=all"]
        return ["-Wl,--gc-sections"] * self.gc_sections + folding * self.icf

    def tight(self, lto: str) -> "Program":
        """As size-minded teams build it."""
        flags = (*self.flags, "-fvisibility=hidden")
        return replace(self, gc_sections=True, icf=self.target.folds, lto=lto, flags=flags)

    def prepare(self, source: Path, progress: Progress = SILENT) -> Project:
        """Unpack the source at `source`."""
        source = sample.unpack(self.sdist, source, progress)
        target = self.target.flags()
        # __FILE__ would otherwise make the size depend on where the sources are.
        common = [f"-ffile-prefix-map={source}/=", f"-ffile-prefix-map={DRIVERS}/=", "-w"]
        common += [*target.compile, *(flag.replace("{source}", str(source)) for flag in self.flags)]
        common += [f"-flto={self.lto}"] * bool(self.lto)
        link = [*target.link, *self.link_flags]
        if self.gc_sections or self.icf:
            common.append("-ffunction-sections")
        if self.gc_sections:
            common.append("-fdata-sections")
        own = [f"-std={self.standard}"] if self.standard else []
        if self.language == "C++" and not self.exceptions:
            own.append("-fno-exceptions")

        by_language = (
            {"C": common + own} if self.language == "C" else {"C": common, "CXX": common + own}
        )
        options = [
            *target.cmake,
            *(f"-DCMAKE_{name}_FLAGS={shlex.join(flags)}" for name, flags in by_language.items()),
            *(f"-DCMAKE_{name}_FLAGS_MINSIZEREL={self.level} -DNDEBUG" for name in by_language),
            f"-DCMAKE_EXE_LINKER_FLAGS={shlex.join(link)}",
            *self.cmake_options,
        ]
        if not self.sources:
            return Project.for_size(source, options, self.cmake_targets)
        startup = target.startup if self.binary else ()
        options += [
            f"-DNAME={self.binary or self.name}",
            f"-DLINKED={bool(self.binary)}",
            _cmake_list("SOURCES", [*self.sources.find(source), *startup]),
            _cmake_list("INCLUDES", [source / folder for folder in self.sources.includes]),
            _cmake_list("LIBRARIES", [*self.libraries, *target.libraries]),
        ]
        return Project.for_size(_WRAPPER, options, ())

    def gate(self, source: Path) -> Gate:
        """The binary to measure and its check, for the source that `prepare` put at `source`."""
        argv: list[str] = []
        for word in self.check:
            if word == "{binary}":
                argv += [*self.target.runner, f"{{build}}/{self.binary}"]
            else:
                argv.append(word.replace("{source}", str(source.resolve())))
        return Gate(binaries=(self.binary,), check=tuple(argv))


def _cmake_list(name: str, items: Iterable[str | Path]) -> str:
    return f"-D{name}={';'.join(map(str, items))}"
