"""What the catalogue says of a program, and how that becomes a CMake project."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from mlinline.builds import cmake, sample
from mlinline.builds.cmake import Project
from mlinline.errors import MlinlineError
from mlinline.support.progress import SILENT, Progress
from mlinline.toolchain import Context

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
    binary: str = field(kw_only=True)
    standard: str = ""
    exceptions: bool = False
    without_exceptions: tuple[str, ...] = ("-fno-exceptions",)
    exports: str = ""  # A version script of drivers/. With one, `binary` is a shared library.
    gc_sections: bool = False
    icf: bool = False
    lto: str = ""  # The value of -flto=.
    level: Literal["-Oz", "-Os", "-O2"] = "-Oz"
    target: Target = HOST
    flags: tuple[str, ...] = ()  # May hold {source}.
    libraries: tuple[str, ...] = ()
    cmake_options: tuple[str, ...] = ()
    check: tuple[str, ...] = ()  # May hold {source}, {binary} and the gate's {build}.

    def tight(self) -> "Program":
        """As size-minded teams build it."""
        flags = self.flags if self.exports else (*self.flags, "-fvisibility=hidden")
        return replace(self, gc_sections=True, icf=self.target.folds, flags=flags)

    def configured(self, source: Path, build: Path, context: Context) -> list[str | Path]:
        """The command that builds it, in the folder `build`."""
        return cmake.configured(self.prepare(source, context.progress), build, context)

    def prepare(self, source: Path, progress: Progress = SILENT) -> Project:
        """Unpack the source at `source`."""
        source = sample.unpack(self.sdist, source, progress)
        target = self.target.flags()
        # __FILE__ would otherwise make the size depend on where the sources are.
        common = [f"-ffile-prefix-map={source}/=", f"-ffile-prefix-map={DRIVERS}/=", "-w"]
        common += [*target.compile, *(flag.replace("{source}", str(source)) for flag in self.flags)]
        link = list(target.link)
        if self.lto:
            common.append(f"-flto={self.lto}")
        if self.gc_sections:
            common += ["-ffunction-sections", "-fdata-sections"]
            link.append("-Wl,--gc-sections")
        if self.icf:
            link += ["-fuse-ld=lld", f"-Wl,--icf={'safe' if self.exports else 'all'}"]
        own = [f"-std={self.standard}"] if self.standard else []
        if self.language == "C++" and not self.exceptions:
            own += self.without_exceptions

        by_language = (
            {"C": common + own} if self.language == "C" else {"C": common, "CXX": common + own}
        )
        options = [
            *target.cmake,
            *(f"-DCMAKE_{name}_FLAGS={shlex.join(flags)}" for name, flags in by_language.items()),
            *(f"-DCMAKE_{name}_FLAGS_MINSIZEREL={self.level} -DNDEBUG" for name in by_language),
            *(f"-DCMAKE_{kind}_LINKER_FLAGS={shlex.join(link)}" for kind in ("EXE", "SHARED")),
            *self.cmake_options,
        ]
        if not self.sources:
            return Project.for_size(source, options, ())
        options += [
            f"-DNAME={self.binary}",
            _cmake_list("SOURCES", [*self.sources.find(source), *target.startup]),
            _cmake_list("INCLUDES", [source / folder for folder in self.sources.includes]),
            _cmake_list("LIBRARIES", [*self.libraries, *target.libraries]),
        ]
        if self.exports:
            options.append(f"-DVERSION_SCRIPT={DRIVERS / self.exports}")
        return Project.for_size(_WRAPPER, options, ())

    def check_command(self, source: Path, build: str = "{build}") -> list[str]:
        """For the source that `prepare` put at `source`, and the program in the folder `build`."""
        argv: list[str] = []
        for word in self.check:
            if word == "{binary}":
                program = "driver" if self.exports else self.binary
                argv += [*self.target.runner, f"{build}/{program}"]
            else:
                argv.append(word.replace("{source}", str(source)).replace("{build}", build))
        return argv

    def gate_options(self, source: Path) -> list[str]:
        """What makes `mlinline` measure this program and run its check."""
        check = [f"--check={shlex.join(self.check_command(source))}"] if self.check else []
        return [f"--binary={self.binary}", *check]


def _cmake_list(name: str, items: Iterable[str | Path]) -> str:
    return f"-D{name}={';'.join(map(str, items))}"
