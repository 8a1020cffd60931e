"""What a trial compile of one file gives, read from the text that any Clang prints."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlinline.toolchain import remarks

NAME = r'(?:"[^"]*"|[-\w$.]+)'
DEFINITION = re.compile(rf"(?ms)^define [^@\n]*@({NAME})(\([^\n]*)\n(.*?)^}}$")
# How the names of the compiler's helpers start, such as __aeabi_uidiv and memcpy.
_HELPER = re.compile(r"(?<![\w.$])(?:__(?!aeabi_unwind|stack_chk)|mem)\w+")


def text_of(file: Path) -> str:
    return os.fsdecode(file.read_bytes()) if file.exists() else ""


@dataclass(frozen=True)
class Listing:
    """Its files are the optimised IR, the inliner's remarks, the assembly and the frames' sizes."""

    stem: Path

    def file(self, suffix: str) -> Path:
        return self.stem.with_suffix(suffix)

    @cached_property
    def ir(self) -> str:
        return text_of(self.file(".ll"))

    @cached_property
    def bodies(self) -> dict[str, str]:
        return {name.strip('"'): body for name, _, body in DEFINITION.findall(self.ir)}

    @cached_property
    def inlined(self) -> set[tuple[str, str]]:
        """Each callee, with a caller that it went into."""
        found = remarks.read(self.file(".yaml"), b"!Passed")
        return {(each["Callee"], each["Function"]) for each in found}

    @property
    def has_asked_model(self) -> bool:
        return b"inline-ml" in self.file(".yaml").read_bytes()

    @cached_property
    def frame_bytes(self) -> Counter[str]:
        rows = (row.rsplit("\t", 2) for row in text_of(self.file(".su")).splitlines())
        return Counter({place.rpartition(":")[2]: int(size) for place, size, _ in rows})

    @cached_property
    def helpers(self) -> dict[str, set[str]]:
        """For each function, what its machine code calls and its IR does not."""
        named = set(re.findall(r"@([\w$.]+)", self.ir))
        found: dict[str, set[str]] = {}
        function = ""
        for line in text_of(self.file(".s")).splitlines():
            if (label := line.partition(":")[0]) in self.bodies:
                function = label
            elif line.startswith("\t") and not line.startswith("\t."):
                found.setdefault(function, set()).update(set(_HELPER.findall(line)) - named)
        return found

    def is_recursive(self, function: str) -> bool:
        reached: set[str] = set()
        pending = [function]
        while pending and function not in reached:
            calls = re.findall(rf"@({NAME})\(", self.bodies.get(pending.pop(), ""))
            called = {each.strip('"') for each in calls} - reached
            reached |= called
            pending += called
        return function in reached
