"""Builds the programs on which a whole LLVM is compared with an installed one."""

import hashlib
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from programs import PROGRAMS, targets
from programs.targets import DRIVERS

from mlinline.builds import sample
from mlinline.support import process
from mlinline.toolchain import Toolchain, build_tools, llvm, symbols

AARCH64 = "--target=aarch64-linux-gnu"
_TIGHT = ("-ffunction-sections", "-fdata-sections", "-fvisibility=hidden", "-DNDEBUG", "-w")
# A compiler's name and a hash of it are all that may differ between two toolchains.
_LINK = ("-fuse-ld=lld", "-Wl,--gc-sections,--icf=all,--build-id=none,--hash-style=gnu", "-s")
_OBJECTS = (
    "libninja",
    "libninja-re2c",
    *(f"CMakeFiles/ninja.dir/src/{x}.cc.o" for x in ("ninja", "browse")),
)


@dataclass(frozen=True)
class Built:
    bytes: int
    digest: str


@dataclass(frozen=True)
class Ninja:
    """The sample's objects, as one toolchain compiles them."""

    toolchain: Toolchain
    source: Path
    folder: Path
    flags: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)

    def _run(self, *words: str | Path) -> None:
        process.run([self.toolchain.clangxx, *words], "it failed", cwd=self.folder, env=self.env)

    def objects(self) -> list[Path]:
        settings = {
            "MAKE_PROGRAM": build_tools.ensure("ninja"),
            "CXX_COMPILER": self.toolchain.clangxx,
            "CXX_FLAGS": shlex.join([*_TIGHT, *self.flags]),
            "EXE_LINKER_FLAGS": "-fuse-ld=lld",
        }
        options = [*sample.CMAKE_OPTIONS, *(f"-DCMAKE_{n}={v}" for n, v in settings.items())]
        folders = [f"-S{self.source}", f"-B{self.folder}"]
        build = ["--build", str(self.folder), "--target", *_OBJECTS]
        for words in ["-GNinja", *options, *folders], build:
            process.run([build_tools.ensure("cmake"), *words], "it failed", env=self.env)
        return sorted(self.folder.glob("CMakeFiles/*ninja*.dir/**/*.o"))

    def program(self, *words: str | Path) -> Path:
        """Each link is kept until lld is built again."""
        key = repr([words, self.toolchain.tool("ld.lld").stat().st_mtime_ns])
        return self.folder / f"linked-{hashlib.sha256(key.encode()).hexdigest()[:12]}"

    def linked(self, *more: str, objects: Sequence[Path] = ()) -> Built:
        """Links them, and runs the sample's check."""
        lto = [word for word in self.flags if word.startswith(("-flto", "-O", AARCH64))]
        if not (program := self.program(*more, *objects)).exists():
            self._run(*lto, *_LINK, *more, *(objects or self.objects()), "-o", program)
        runner = targets.AARCH64.runner if AARCH64 in self.flags else ()
        process.run(["python3", sample.CHECK_SCRIPT, *runner, program], "ninja fails its check")
        return measured(program)

    def distributed(self, *more: str) -> Built:
        """ThinLTO with a command for each module, as a build farm does it."""
        objects = self.objects()
        self._run("-flto=thin", *_LINK, "-Wl,--thinlto-index-only", *objects, "-o", "index")

        def compiled(path: Path) -> Path:
            index, native = (
                f"-fthinlto-index={path}.thinlto.bc",
                path.with_suffix(f".native{len(more)}"),
            )
            self._run("-Oz", "-fPIE", *_TIGHT, *more, "-xir", path, index, "-c", "-o", native)
            return native

        natives = list(process.in_parallel(compiled, objects, process.default_jobs()))
        return replace(self, flags=()).linked(objects=natives)


def measured(program: Path) -> Built:
    tools = llvm.find()
    argv: list[str | Path] = [tools.tool("llvm-objcopy"), "--remove-section=.comment", program, "-"]
    digest = hashlib.sha256(subprocess.check_output(argv)).hexdigest()
    return Built(symbols.text_bytes(tools, program), digest)


def webassembly(toolchain: Toolchain, out: Path, *flags: str) -> int:
    """The bytes of Dear ImGui for WASI, after it has run."""
    program, tools = PROGRAMS["imgui-wasm"], llvm.find()
    source = sample.unpack(program.sdist, out / "imgui")
    target = "--target=wasm32-wasi"
    builtins = process.run(
        [tools.clang, target, "-w", "-print-libgcc-file-name"], "it failed"
    ).strip()
    assert program.sources
    argv: list[str | Path] = [toolchain.clangxx, target, "-Oz", *program.flags, *_TIGHT, *flags]
    argv += ["-isystem/usr/include/wasm32-wasi", "-B/usr/lib/wasm32-wasi", "-L/usr/lib/wasm32-wasi"]
    argv += ["-fno-exceptions", "-nostdlibinc", "-nodefaultlibs", f"-I{source}", f"-I{DRIVERS}"]
    argv += [*program.sources.find(source), "-lc", builtins, "-o", binary := out / "imgui.wasm"]
    process.run(argv, "it failed")
    process.run([*program.target.runner, binary], "Dear ImGui fails its check")
    return symbols.text_bytes(tools, binary)
