"""Finds the files that the launcher must leave to the heuristic.

LLVM's channel does not say which call it asks about, so the launcher cannot apply the advisor's
rules (`native/advisor/Rules.h`) call by call. It compiles a file on trial instead, with and without
the policy, and compares what Clang prints.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from mlinline.compile import channel
from mlinline.compile.listing import DEFINITION, NAME, Listing, text_of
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
    "exempt": "mlinline-exempt",
    "floating-point": r"^declare .*@(fe\w+(round|env|except)|llvm\..*(mxcsr|fps?cr|rounding))\(",
    "target": r'^target triple = "bpf',
}
# All functions of a file must have one value of each.
_CHECKS = (r" ssp\w*", r'"patchable-function-entry"="\d+"', '"fentry-call"', '"split-stack"')
# What the language's own libraries define, and what becomes no call at all.
_RUNTIME = re.compile(
    r"_Z(T[VITC])?N?[KRO]*(S[tabsiod]|9__gnu_cxx)|_Z[nd][wla]|__cxa_|__gxx_|llvm\.(?!mem)"
)
# As in native/advisor/Runtime.cpp: these show that the program has the C library.
_LIBRARY = re.compile(
    r"(?m)^declare .*@(_ZN?K?St|_Zn|_Zd[la]Pv|__cxa_|__gxx_|__ctype_|__isoc|"
    r"((m|c|re)alloc|free|f?printf|f?puts|fwrite|fopen|getenv|__errno_location)\()"
)
_KNOWN_INTRINSIC = re.compile(
    r"(lifetime|invariant|dbg|assume|experimental\.noalias|mem(cpy|move|set)|trap|eh\.typeid|"
    r"[su](min|max|cmp|add|sub|mul)|abs|ct(lz|tz|pop)|bswap|bitreverse|fsh[lr]|fabs|fmuladd|"
    r"copysign|sqrt|floor|ceil|trunc|round|m(in|ax)num|is\.fpclass|vector|load\.relative)\b"
)
_OPAQUE = re.compile(
    r" asm |alloca \[|alloca \w+, i\d+ |addrspace\(|@_*(errno_location|pthread_self|\w+context|"
    r"backtrace|explicit_bzero|memset_s|memset_explicit)\("
)
# An `and` of two variables, in a function that also has one of these, may apply a mask.
_AND = re.compile(r"= and [^%\n]+%\S+, %")
_BLEND = re.compile(r"= xor |= sub [^%\n]+ 0, %|= ashr ")
_LARGE_FRAME_BYTES = 128
_MAX_GROWTH_BYTES = 1024
_FAMILIES = {"x86": "x86|i.86|amd64", "aarch64": "aarch64|arm64", "arm": "arm|thumb"}


def first(arguments: Sequence[str], policy: Policy, run: Frontend, scratch: Path) -> str:
    """The name of a rule that the policy could break in this compile, or "".

    `arguments` name no output, and end in `-x LANGUAGE FILE`.
    """
    if command.optimisation_level(arguments) not in ("-Oz", "-Os"):
        return "speed"
    if any(word.startswith(_INSTRUMENTS) for word in arguments):
        return "instrumentation"

    seen = set(map(_family, policy.architectures))
    if seen and _family(command.architecture(arguments)) not in seen:
        return "target"
    source, plain, ours = (
        scratch / "source.ll",
        Listing(scratch / "plain"),
        Listing(scratch / "ours"),
    )
    backend = command.without_outputs([*command.backend(arguments[:-1]), "-x", "ir"])

    def compile_(listing: Listing, agent: channel.Agent | None) -> None:
        ir, remarks, assembly, frames = map(str, map(listing.file, (".ll", ".yaml", ".s", ".su")))
        asking = ["-opt-record-file", remarks, "-opt-record-passes", "^inline(-ml)?$"]
        asking += ["-opt-record-format", "yaml"]
        run([*backend, str(source), *asking, "-emit-llvm", "-o", ir], agent)
        output = ["-stack-usage-file", frames, "-S", "-o", assembly]
        run([*backend, ir, "-disable-llvm-passes", *output], None)

    try:
        frontend = [*command.without_outputs(arguments), "-disable-llvm-passes"]
        run([*frontend, "-emit-llvm", "-o", str(source)], None)
        if found := _in_source(text_of(source)):
            return found
        compile_(plain, None)
        compile_(ours, channel.Follower(policy))
    except Skip:
        return "build-check"  # If the fault is the file's own, the real compile reports it.
    return _in_difference(plain, ours)


def _family(architecture: str) -> str:
    found = (name for name, pattern in _FAMILIES.items() if re.match(pattern, architecture))
    return next(found, architecture)


def _in_difference(plain: Listing, ours: Listing) -> str:
    if _undefined(ours.ir) - _undefined(plain.ir):
        return "no-definition"
    if _may_lack_library(plain) and _needs_more_helpers(plain, ours):
        return "runtime-helper"
    for callee, caller in ours.inlined - plain.inlined:
        if not _is_harmless(plain, callee):
            return "unknown"
        if " alloca " in plain.bodies.get(callee, "") and ours.is_recursive(caller):
            return "recursion"
    for name in ours.bodies.keys() & plain.bodies.keys():
        growth = ours.frame_bytes[name] - plain.frame_bytes[name]
        if growth >= _MAX_GROWTH_BYTES:
            return "stack"
        # The plain compile may also have made a loop of the recursion.
        if ours.is_recursive(name) and (
            growth > plain.frame_bytes[name] // 2 or not plain.is_recursive(name)
        ):
            return "recursion"
    return ""


def _may_lack_library(plain: Listing) -> bool:
    is_bare = re.search(
        r'(?m)^target triple = ".*-(none|unknown-unknown)\b|"no-builtins"', plain.ir
    )
    return bool(is_bare) or not _LIBRARY.search(plain.ir)


def _needs_more_helpers(plain: Listing, ours: Listing) -> bool:
    """A function that is there in both may yet be dropped by the link, if nothing calls it."""
    if any(helpers - plain.helpers.get(name, set()) for name, helpers in ours.helpers.items()):
        return True
    return any(ours.helpers.get(callee) for callee, _ in plain.inlined - ours.inlined)


def _is_harmless(plain: Listing, function: str) -> bool:
    """One that a plain compile has inlined everywhere cannot depend on staying a call."""
    body = plain.bodies.get(function, "")
    return (
        all(map(_KNOWN_INTRINSIC.match, re.findall(r"@llvm\.([\w.]+)", body)))
        and not _OPAQUE.search(body)
        and not (_AND.search(body) and _BLEND.search(body))
        and plain.frame_bytes[function] < _LARGE_FRAME_BYTES
    )


def _in_source(text: str) -> str:
    for rule, pattern in _IN_SOURCE.items():
        if re.search(pattern, text, re.MULTILINE):
            return rule
    groups = dict(re.findall(r"(?m)^attributes (#\d+) = (.*)", text))
    used = {
        " ".join(groups[number] for number in re.findall(r"(?<= )#\d+", head))
        for name, head, _ in DEFINITION.findall(text)
        if not name.startswith("__clang_") and " section " not in head  # Clang makes those up.
    }
    differ = any(len({tuple(re.findall(check, each)) for each in used}) > 1 for check in _CHECKS)
    return "instrumentation" if differ else ""


def _undefined(text: str) -> set[str]:
    pattern = (
        rf"(?m)^(?:declare|define available_externally) [^@\n]*@({NAME})|^@({NAME}) = external "
    )
    names = (function or variable for function, variable in re.findall(pattern, text))
    # LLVM calls bcmp for memcmp only where it knows that the C library has both.
    return {"memcmp" if name == "bcmp" else name for name in names if not _RUNTIME.match(name)}
