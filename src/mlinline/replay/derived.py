"""Says when other flags make nonsense of what a build derives from a compile's output.

A step expects the kind of file that it was written for. Given bitcode, `nm` still succeeds, but
says that every size is 0.
"""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from mlinline.record import archives
from mlinline.record.recording import Command, Recording, digest_of
from mlinline.support import MlinlineError, process
from mlinline.toolchain import Context, symbols

_ELF = b"\x7fELF"
_IR = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b", b"; ModuleID")
# The sections that -ffunction-sections and -fdata-sections empty.
_SPLIT_BY = {".text": "function", ".rodata": "data", ".data": "data", ".bss": "data"}


Again = Callable[[tuple[str, ...]], Path]
"""Gives a step's output, had the compiles that it reads got these flags too."""


def _has_ir(content: bytes) -> bool:
    if content.startswith(archives.REGULAR):
        return any(each.content.startswith(_IR) for each in archives.members(content))
    return content.startswith(_IR)


class Checks:
    """Each raises MlinlineError, so that the flags count as ones with which the build fails."""

    def __init__(self, stored: Recording, context: Context, new_folder: Callable[[], Path]) -> None:
        self._stored, self._context, self._new_folder = stored, context, new_folder

    def require_same_kinds(
        self, step: Command, contents: Mapping[str, Path], output: Path | None, again: Again
    ) -> None:
        """For a step that has failed, or has given another `output` than in the build."""
        for name, new in contents.items():
            old = self._stored.file(digest := step.inputs[name])
            maker = self._stored.maker(name, digest, step)
            is_piped = maker is not None and maker.is_piped
            if old == new or not (old.exists() or is_piped):  # The step before has been checked.
                continue
            if fault := self._misread(step, old, new, output, again):
                source = "what `clang -S` prints" if is_piped else os.path.basename(name)
                raise MlinlineError(
                    f"the build makes {os.path.basename(step.output)} from {source}, and {fault}. "
                    "Do without these flags, or derive it in a build of its own."
                )

    def _misread(
        self, step: Command, old: Path, new: Path, output: Path | None, again: Again
    ) -> str:
        before, after = old.read_bytes() if old.exists() else b"", new.read_bytes()
        if _has_ir(after) and not _has_ir(before):
            return "LTO turns that into LLVM's bitcode, which has no sizes, addresses or code"
        is_object = before.startswith(_ELF) and before[16:18] in (b"\1\0", b"\0\1")
        if not is_object or not after.startswith(_ELF):
            return ""
        emptied = self._emptied(old, new)
        if emptied and output and (content := output.read_bytes()).startswith(_ELF):
            # A step that edits an object minds only the sections that it names.
            line = " ".join(step.argv)
            emptied = [name for name in emptied if re.search(rf"\{name}(?![\w.*])", line)]
        elif emptied and output:
            undoing = tuple(sorted({f"-fno-{_SPLIT_BY[name]}-sections" for name in emptied}))
            emptied = emptied if again(undoing).read_bytes() != content else []
        return f"these flags move all of its {emptied[0]} to other sections" if emptied else ""

    def _emptied(self, old: Path, new: Path) -> list[str]:
        """The common sections whose content has moved to sections of its own."""
        before, after = (symbols.loaded_sections(self._context.toolchain, f) for f in (old, new))
        split = {name[: name.find(".", 1)] for name in after.keys() - before.keys()}
        return [n for n in _SPLIT_BY if before.get(n) and not after.get(n) and n in split]

    def require_pinned_stays(self, command: Command, new: Path) -> None:
        if not command.is_pinned:
            return
        if command.is_piped:
            is_same = not _has_ir(new.read_bytes())
        elif command in self._stored.steps:
            is_same = digest_of(new.read_bytes()) == command.digest
        else:
            is_same = self._essence(self._stored.file(command.digest)) == self._essence(new)
        if not is_same:
            what = (
                "what `clang -S` prints" if command.is_piped else os.path.basename(command.output)
            )
            raise MlinlineError(
                f"these flags change {what}, and the build derives something from that in a way "
                "that cannot be repeated. Derive it in a command of its own that reads the object "
                "and writes a whole file, and record the build again."
            )

    def _essence(self, file: Path) -> bytes:
        """A compile's output without a policy's mark, and the paths in its debug information."""
        if not (content := file.read_bytes()).startswith(_ELF):
            return re.sub(rb"(?m)^\s*\.ident\s.*\n", b"", content)
        objcopy, bare = self._context.toolchain.tool("llvm-objcopy"), self._new_folder() / "bare"
        argv: list[str | Path] = [objcopy, "--strip-debug", "--remove-section=.comment", file, bare]
        process.run(argv, f"cannot read {file}.")
        return bare.read_bytes()
