"""Finds the files that the launcher must leave to the heuristic.

LLVM's channel does not say which call it asks about, so the launcher cannot apply the advisor's
rules (`native/advisor/Rules.h`) call by call. It reads a file's IR instead, as any Clang prints it.
"""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from mlinline.compile import channel
from mlinline.corpus import Skip, command
from mlinline.model import Policy

Frontend = Callable[[Sequence[str], channel.Agent | None], None]
"""Runs the build's Clang with these -cc1 arguments. Raises Skip."""

_INSTRUMENTS = (
    *("-fsanitize=", "-fsanitize-coverage", "-fprofile-instrument=", "-fprofile-arcs"),
    *("-coverage-data-file", "-coverage-notes-file", "-finstrument-function", "-pg"),
    *("-fxray-instrument", "-fmemory-profile"),
)
_FRAME_INTRINSICS = (
    "returnaddress|addressofreturnaddress|frameaddress|sponentry|eh.dwarf.cfa|eh.unwind.init|"
    "read_register|read_volatile_register|write_register"
)
_IN_SOURCE = {
    "section": r'^define .* section "(?!\.text\.startup"|__TEXT,__StaticInit)|"implicit-section-',
    "interrupt": r'^attributes .*"(interrupt|signal|no_caller_saved_registers)"|^define .*_intrcc ',
    "assembly": r'^ .* asm (\w+ )*"(?!")',
    "frame": rf"^declare .*@llvm\.({_FRAME_INTRINSICS})\b",
    "setjmp": r"^attributes .* returns_twice ",
    "stack": r'^attributes .*"warn-stack-size"',
    "target": r'^target triple = "bpf',
}
# All functions of a file must have one value of each.
_CHECKS = (r" ssp\w*", r'"patchable-function-entry"="\d+"', '"fentry-call"', '"split-stack"')
# What the language's own libraries define, and what becomes no call at all.
_RUNTIME = re.compile(
    r"_Z(T[VITC])?N?[KRO]*(S[tabsiod]|9__gnu_cxx)|_Z[nd][wla]|__cxa_|__gxx_|llvm\.(?!mem)"
)
_MAX_GROWTH_BYTES = 1024
_LARGE_BYTES = 256  # Smaller variables mostly share their places in a frame.
_NAME = r'(?:"[^"]*"|[-\w$.]+)'
_DEFINITION = re.compile(rf"(?ms)^define [^@\n]*@({_NAME})(\([^\n]*)\n(.*?)^}}$")


def first(arguments: Sequence[str], policy: Policy, run: Frontend, scratch: Path) -> str:
    """The name of a rule that the policy could break in this compile, or "".

    `arguments` name no output, and end in `-x LANGUAGE FILE`.
    """
    if command.optimisation_level(arguments) not in ("-Oz", "-Os"):
        return "speed"
    if any(word.startswith(_INSTRUMENTS) for word in arguments):
        return "instrumentation"

    def printed(name: str, words: Sequence[str], agent: channel.Agent | None = None) -> str:
        run([*words, "-emit-llvm", "-o", str(scratch / name)], agent)
        return os.fsdecode((scratch / name).read_bytes())

    try:
        source = printed("source.ll", [*command.without_outputs(arguments), "-disable-llvm-passes"])
        if found := _in_source(source):
            return found
        rest = [*command.backend(arguments[:-1]), "-x", "ir", str(scratch / "source.ll")]
        rest = command.without_outputs(rest)
        plain, ours = printed("plain.ll", rest), printed("ours.ll", rest, channel.Follower(policy))
    except Skip:
        return "build-check"  # If the fault is the file's own, the real compile reports it.
    if _undefined(ours) - _undefined(plain):
        return "no-definition"
    before, after = large_locals(plain), large_locals(ours)
    growth = (after[name] - before[name] for name in after.keys() & before.keys())
    return "stack" if max(growth, default=0) >= _MAX_GROWTH_BYTES else ""


def _in_source(text: str) -> str:
    for rule, pattern in _IN_SOURCE.items():
        if re.search(pattern, text, re.MULTILINE):
            return rule
    groups = dict(re.findall(r"(?m)^attributes (#\d+) = (.*)", text))
    used = {
        " ".join(groups[number] for number in re.findall(r"(?<= )#\d+", head))
        for name, head, _ in _DEFINITION.findall(text)
        if not name.startswith("__clang_") and " section " not in head  # Clang makes those up.
    }
    differ = any(len({tuple(re.findall(check, each)) for each in used}) > 1 for check in _CHECKS)
    return "instrumentation" if differ else ""


def _undefined(text: str) -> set[str]:
    pattern = (
        rf"(?m)^(?:declare|define available_externally) [^@\n]*@({_NAME})|^@({_NAME}) = external "
    )
    names = (function or variable for function, variable in re.findall(pattern, text))
    # LLVM calls bcmp for memcmp only where it knows that the C library has both.
    return {"memcmp" if name == "bcmp" else name for name in names if not _RUNTIME.match(name)}


def large_locals(text: str) -> Counter[str]:
    """For each function, the bytes of its large local variables."""
    structures = dict(re.findall(rf"(?m)^(%{_NAME}) = type (.*)", text))

    def size(type_: str) -> int:
        """Without padding, and with 8 bytes for whatever is no integer."""
        total, counts = 0, [1]
        for token in re.findall(rf"%{_NAME}|[\[<]\d+ x|\}}>|[\]>]|\w+", type_):
            if token.endswith(" x"):
                counts.append(int(token[1:-2]))
            elif token in ("]", ">"):
                counts.pop()
            elif token in structures:
                total += math.prod(counts) * size(structures[token])
            elif token != "}>":
                bits = int(token[1:]) if re.fullmatch(r"i\d+", token) else 64
                total += math.prod(counts) * math.ceil(bits / 8)
        return total

    def held(body: str) -> int:
        sizes = map(size, re.findall(r"= alloca (.*?), align", body))
        return sum(each for each in sizes if each >= _LARGE_BYTES)

    return Counter({name: held(body) for name, _, body in _DEFINITION.findall(text)})
