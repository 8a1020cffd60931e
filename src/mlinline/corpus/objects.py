"""Reads bitcode out of a build that has no database: objects, archives and bare .bc files."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from mlinline.corpus import command, driver
from mlinline.corpus.skips import Skip, first_error
from mlinline.corpus.units import Unit, numbered, unique_names
from mlinline.sandbox import Boundary
from mlinline.support import Limits, files, limits, process
from mlinline.toolchain import Toolchain

_ARCHIVES = (".a", ".lib")
SUFFIXES = (".o", ".obj", ".bc", *_ARCHIVES)
TOO_NEW = "bitcode from a newer LLVM"

_BITCODE_MAGIC = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")  # The second is Apple's wrapper.
_MACH_O_MAGIC = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")


def find(inputs: Sequence[Path], ignored: Sequence[Path]) -> list[Path]:
    """The files to read, with archives last: their members are often beside them as well."""
    folders = [folder.resolve() for folder in ignored]
    paths = [
        path
        for root in map(Path.absolute, inputs)
        for path in (sorted(root.rglob("*")) if root.is_dir() else [root])
        if path.suffix in SUFFIXES
        and path.is_file()
        and not any(map(path.resolve().is_relative_to, folders))
    ]
    return sorted(dict.fromkeys(paths), key=lambda path: path.suffix in _ARCHIVES)


def jobs(paths: Sequence[Path], toolchain: Toolchain) -> Iterator[tuple[str, Callable[[], Unit]]]:
    """For each object, its module's name and what makes it or raises Skip."""
    for name, path in zip(unique_names(paths), paths, strict=True):
        if path.suffix not in _ARCHIVES:
            yield name, partial(_read, path, toolchain)
            continue
        listed = process.attempt([toolchain.tool("llvm-ar"), "t", path], timeout_s=600)
        if listed.returncode:
            yield name, partial(_unreadable, first_error(listed.stdout))
            continue
        with path.open("rb") as stream:
            is_thin = stream.read(7) == b"!<thin>"  # It only names its members.
        members: Counter[str] = Counter()
        for line in listed.stdout.splitlines():
            member = os.path.basename(line)
            members[member] += 1
            label = numbered(f"{name}.members/{member}", members[member])
            if is_thin:
                yield label, partial(_read, Path(line), toolchain)
            else:
                yield label, partial(_read_member, path, member, members[member], toolchain)


def _unreadable(detail: str) -> Unit:
    raise Skip("unreadable file", detail)


def _read_member(archive: Path, member: str, count: int, toolchain: Toolchain) -> Unit:
    tool = toolchain.tool("llvm-ar")
    with files.scratch() as scratch:
        done = process.attempt([tool, "xN", "--", str(count), archive, member], cwd=scratch)
        if done.returncode:
            limits.require_space(done.stdout)
            _unreadable(first_error(done.stdout))
        return _read(scratch / member, toolchain)


def _read(path: Path, toolchain: Toolchain) -> Unit:
    try:
        data = limits.read_bytes(path)
        beside = path.with_suffix(".cmd")
        line = limits.read_bytes(beside) if path.suffix == ".bc" and beside.is_file() else b""
    except (OSError, ValueError) as error:
        return _unreadable(str(error))
    if not data:
        return _unreadable("it is empty")
    with files.scratch() as scratch:
        bitcode = scratch / "module.bc"
        if data[:4] in _BITCODE_MAGIC:
            files.put(bitcode, data)
        else:
            line = _dump_sections(path, data[:4] in _MACH_O_MAGIC, bitcode, toolchain)
        text = disassembly(bitcode, toolchain)
        stored = os.fsdecode(line).rstrip("\0").split("\0")
        words = stored if len(stored) > 1 else implied_arguments(bitcode, toolchain, text=text)
        summarised = bool(re.search(r"(?m)^\^0 = module:", text))
        lto = "full" if '!"ThinLTO", i32 0' in text else "thin" if summarised else ""
        command.require_optimised(words)
        arguments = command.backend(words)
        known = known_to(toolchain, arguments)
        dropped = [word for word in arguments if word not in known]
        return Unit(bitcode.read_bytes(), known, path.parent, lto, dropped)


def _dump_sections(path: Path, mach_o: bool, bitcode: Path, toolchain: Toolchain) -> bytes:
    """Write the embedded bitcode to `bitcode`, and return the embedded command line."""
    sections = ("__LLVM,__bitcode", "__LLVM,__cmdline") if mach_o else (".llvmbc", ".llvmcmd")
    line = bitcode.with_suffix(".cmd")
    for section, file in zip(sections, (bitcode, line), strict=True):
        argv = [f"--dump-section={section}={file}", str(path), str(bitcode.with_name("copy"))]
        done = process.attempt([toolchain.tool("llvm-objcopy"), *argv], timeout_s=600)
        if done.returncode and "not found" not in done.stdout:
            limits.require_space(done.stdout)
            _unreadable(first_error(done.stdout))
    if not bitcode.exists() or bitcode.read_bytes()[:4] not in _BITCODE_MAGIC:
        raise Skip("no embedded bitcode", "build with -Xclang -fembed-bitcode=all")
    return line.read_bytes() if line.exists() else b""


def disassembly(bitcode: Path, toolchain: Toolchain) -> str:
    """Raises Skip if this LLVM cannot read it."""
    argv: list[str | Path] = [toolchain.tool("llvm-dis"), bitcode, "-o", "-"]
    done = process.attempt(argv, limits=Limits.chosen())
    if not done.returncode:
        return done.stdout
    producer = re.search(r"Producer: 'LLVM(\d+)", done.stdout)
    if producer and int(producer[1]) > toolchain.major:
        raise Skip(TOO_NEW, f"choose LLVM {producer[1]} with --llvm")
    raise Skip("unreadable file", first_error(done.stdout))


def implied_arguments(
    bitcode: Path, toolchain: Toolchain, flags: Sequence[str] = (), text: str = ""
) -> list[str]:
    """A command for bitcode that came with none, or with only the driver's `flags`."""
    text = text or disassembly(bitcode, toolchain)
    attributes = " ".join(re.findall(r"(?m)^attributes #.*", text)).split()
    levels = (("minsize", "-Oz"), ("optsize", "-Os"), ("optnone", "-O0"))
    own = [next((level for word, level in levels if word in attributes), "-O2")]
    own += [f"--target={triple}" for triple in re.findall(r'(?m)^target triple = "(.+)"', text)]
    models = (('!"PIE Level"', "-fPIE"), ('!"PIC Level"', "-fPIC"))
    own.append(next((flag for sign, flag in models if sign in text), "-fno-pic"))
    argv = [str(toolchain.clang), *own, *flags, "-c", "-x", "ir", str(bitcode)]
    words = driver.plan(argv, Path("/"), bitcode).arguments[:-1]
    name = words.index("-main-file-name")
    return command.backend(words[:name] + words[name + 2 :])


def known_to(toolchain: Toolchain, arguments: list[str]) -> list[str]:
    """Another release of Clang may have written the command."""
    argv = [str(toolchain.clang), *arguments, "-fsyntax-only", "-x", "c", os.devnull]
    with files.scratch() as scratch:
        said = process.attempt(argv, timeout_s=60, within=Boundary(scratch)).stdout
    return command.without_rejected(arguments, re.sub(r".*not allowed with.*", "", said))
