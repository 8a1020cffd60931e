"""Checks a package: its object's format and symbols, a link, and a run wherever one is possible."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from mlinline.aot import advisor, assets, lowering, package, platforms
from mlinline.aot.platforms import Platform
from mlinline.model import Policy
from mlinline.support import files, process
from mlinline.toolchain.llvm import Toolchain

_TEST_TIMEOUT_S = 600

# What an object may leave for LLVM's own link to find, in the C library or the compiler's.
_IN_FREESTANDING_H = {"memcpy", "memmove", "memset"}
_MATH = (
    "acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp2 exp10 expm1 "
    "floor fma fmax fmin fmod ldexp log log10 log1p log2 nearbyint pow rint round roundeven sin "
    "sincos sinh sqrt tan tanh trunc"
)
_IN_C_RUNTIME = {
    *(name + suffix for name in _MATH.split() for suffix in ("", "f")),
    *("abort", "puts", "bzero", "__bzero", "memset_pattern16", "__exp10", "__exp10f"),
    *("__chkstk", "_fltused", "__powisf2", "__powidf2", "__sincos_stret", "__sincosf_stret"),
}


@dataclass(frozen=True)
class Verdict:
    verified: str  # "run", "linked", "compiled" or "failed"
    detail: str


class _Failure(Exception):
    """The package is wrong."""


def carries(root: Path, platform: Platform, toolchain: Toolchain, policy: Policy) -> Verdict:
    """Check that the advisor's model, compiled for the platform, is the whole policy file."""
    root = root.absolute()
    argv = [*lowering.cross_clang(toolchain, platform), "-ffreestanding", "-nostdlibinc"]
    argv += ["-std=c++17", "-I", root / advisor.INCLUDE, "-c", root / advisor.MODEL]
    with files.scratch() as scratch:
        try:
            _step([*argv, "-o", "model.o"], "its advisor's model does not compile", scratch)
        except _Failure as failure:
            return Verdict("failed", str(failure))
        if policy.to_bytes() not in (scratch / "model.o").read_bytes():
            return Verdict("failed", "its advisor's model is not the policy")
    return Verdict("compiled", "for the advisor alone: LLVM's own slot cannot hold this policy")


def verify(root: Path, platform: Platform, toolchain: Toolchain, lld: Path) -> Verdict:
    """Check the compiled model in `root` as far as this machine can."""
    root = root.absolute()
    try:
        imports = _inspect(root / package.OBJECT, platform, toolchain)
        with files.scratch() as scratch:
            if platform.name == platforms.host_name():
                parts = [root / package.TEST, root / package.OBJECT]
                argv: list[str | Path] = [toolchain.clangxx, "-O1", "-I", root, *parts]
                _step([*argv, "-o", "program"], "its test does not build", scratch)
                return Verdict("run", f"{_run(root, [], scratch)}, natively")
            stubs = sorted(imports - _IN_FREESTANDING_H)
            _build_freestanding(root, platform, stubs, toolchain, lld, scratch)
            qemu = _find_qemu(platform)
            if qemu and not stubs:
                return Verdict("run", f"{_run(root, [qemu], scratch)}, under QEMU")
    except _Failure as failure:
        return Verdict("failed", str(failure))
    if qemu:
        why = f"it needs the platform's C library, for {', '.join(stubs)}"
    elif platform.qemu and platforms.host_name().startswith("linux"):
        why = f"{platform.qemu} is not on PATH"
    else:
        why = "this machine cannot run it"
    return Verdict("linked", f"not run: {why}")


def _find_qemu(platform: Platform) -> str | None:
    if not platform.qemu:
        return None
    return shutil.which(platform.qemu) or shutil.which(f"{platform.qemu}-static")


def _step(argv: list[str | Path], failure: str, scratch: Path | None = None) -> str:
    done = process.attempt(argv, cwd=scratch, timeout_s=_TEST_TIMEOUT_S)
    if done.returncode:
        said = done.stdout or f"exit code {done.returncode}"
        raise _Failure(f"{failure}\n{process.tail(said, 12)}")
    return done.stdout


def _inspect(model: Path, platform: Platform, toolchain: Toolchain) -> set[str]:
    """Check the object's format, architecture and symbols, and return what it imports."""
    unreadable = "its object is unreadable"
    heading = _step([toolchain.tool("llvm-objdump"), "--section-headers", model], unreadable)
    found = heading.rpartition("file format ")[2].partition("\n")[0]
    if found != platform.file_format:
        raise _Failure(f"its object is {found}, not {platform.file_format}")

    listing = _step([toolchain.tool("llvm-nm"), "--extern-only", "--quiet", model], unreadable)
    exports: set[str] = set()
    imports: set[str] = set()
    for kind, symbol in re.findall(r" (\w) (\S+)$", listing, re.MULTILINE):
        # COFF shares floating-point and vector constants between objects, by value.
        if not re.match("__(real|[xyz]mm)@", symbol):
            (imports if kind == "U" else exports).add(symbol.removeprefix(platform.symbol_prefix))
    if exports != {lowering.ENTRY}:
        raise _Failure(f"its object defines {sorted(exports)}, not {lowering.ENTRY} alone")
    if foreign := sorted(imports - _IN_FREESTANDING_H - _IN_C_RUNTIME):
        raise _Failure(f"its object needs {', '.join(foreign)}, which LLVM's link does not have")
    return imports


def _build_freestanding(
    root: Path, platform: Platform, stubs: list[str], toolchain: Toolchain, lld: Path, scratch: Path
) -> None:
    definitions = (
        f'void stub{number}() asm("{platform.symbol_prefix}{symbol}"); void stub{number}() {{}}\n'
        for number, symbol in enumerate(stubs)
    )
    files.put(scratch / "stubs.h", "".join(definitions).encode())
    _step(
        [
            *lowering.cross_clang(toolchain, platform),
            *("-O1", "-ffreestanding", "-nostdlibinc", "-fno-exceptions", "-fno-stack-protector"),
            *("-include", assets.FOLDER / "freestanding.h", "-include", "stubs.h"),
            *("-I", root, "-c", root / package.TEST, "-o", "test.o"),
        ],
        "its test does not compile",
        scratch,
    )
    # lld-link would read an absolute path as an option.
    shutil.copy(root / package.OBJECT, scratch / "model.o")
    _step([lld, *platform.link_flags.split(), "test.o", "model.o"], "it does not link", scratch)


def _run(root: Path, emulator: list[str], scratch: Path) -> str:
    argv: list[str | Path] = [*emulator, scratch / "program", root / package.REFERENCE]
    return _step(argv, "it does not give the reference's outputs", scratch).strip()
