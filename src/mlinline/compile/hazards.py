"""Finds the callees that the launcher must keep, and the files that it must leave alone.

LLVM's channel does not say which call it asks about, so the launcher cannot apply the advisor's
rules (`native/advisor/Rules.h`) call by call. It compiles a file on trial instead, with and without
the policy, and compares what Clang prints. That Clang may be newer than ours, so a file with
anything that `known_ir` does not list goes to the heuristic.
"""

import contextlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from mlinline.compile import channel, known_ir
from mlinline.compile.listing import NAME, Listing, text_of
from mlinline.corpus import Skip, command
from mlinline.model import Policy

Frontend = Callable[[Sequence[str], channel.Agent | None], None]
"""Runs the build's Clang with these -cc1 arguments. Raises Skip."""

Clearance = list[str] | None
"""The words with which a compile may follow the policy. With None, it must not."""

_MAX_TRIALS = 4
_INSTRUMENTS = (
    *("-fsanitize=", "-fsanitize-coverage", "-fprofile-instrument=", "-fprofile-arcs"),
    *("-coverage-data-file", "-coverage-notes-file", "-finstrument-function", "-pg"),
    *("-fxray-instrument", "-fmemory-profile"),
)
# These are fragile even where they are recognised, or on every function.
_IN_SOURCE = {
    "section": r'^define .* section "(?!\.text\.startup"|__TEXT,__StaticInit)|"implicit-section-',
    "interrupt": r'^attributes .*"(interrupt|signal|no_caller_saved_registers)"|^define .*_intrcc ',
    "assembly": r'^ .* asm (\w+ )*"(?!")',
    "setjmp": r"^attributes .* returns_twice ",
    "stack": r'^attributes .*"warn-stack-size"',
    "exempt": "mlinline-exempt",
    "floating-point": r"^declare .*@fe\w+(round|env|except)\(",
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
_OPAQUE = re.compile(
    r"alloca \[|alloca \w+, i\d+ |addrspace\(|@llvm\.mem.* i1 true\)|@_*(errno_location|"
    r"pthread_self|\w+context|alloca|backtrace|Unwind_Backtrace|dlopen|dlv?sym|explicit_bzero|"
    r"memset_s|memset_explicit)\("
)
# An `and` of two variables, in a function that also has one of these, may apply a mask.
_AND = re.compile(r"= and [^%\n]+%\S+, %")
_BLEND = re.compile(r"= xor |= sub [^%\n]+ 0, %|= ashr ")
_LARGE_FRAME_BYTES = 128
_MAX_GROWTH_BYTES = 1024
_FAMILIES = {"x86": "x86|i.86|amd64", "aarch64": "aarch64|arm64", "arm": "arm|thumb"}


def clearance(arguments: Sequence[str], policy: Policy, run: Frontend, scratch: Path) -> Clearance:
    """Try the policy on one file. `arguments` name no output, and end in `-x LANGUAGE FILE`."""
    seen = set(map(_family, policy.architectures))
    if (
        command.optimisation_level(arguments) not in ("-Oz", "-Os")
        or any(word.startswith(_INSTRUMENTS) for word in arguments)
        or (seen and _family(command.architecture(arguments)) not in seen)
    ):
        return None
    source = scratch / "source.ll"
    backend = command.without_outputs([*command.backend(arguments[:-1]), "-x", "ir"])

    def compiled(name: str, more: Sequence[str], agent: channel.Agent | None) -> Listing:
        listing = Listing(scratch / name)
        ir, remarks, assembly, frames = map(str, map(listing.file, (".ll", ".yaml", ".s", ".su")))
        asking = ["-opt-record-file", remarks, "-opt-record-passes", "^inline(-ml)?$"]
        asking += ["-opt-record-format", "yaml"]
        run([*backend, str(source), *asking, *more, "-emit-llvm", "-o", ir], agent)
        output = ["-stack-usage-file", frames, "-S", "-o", assembly]
        run([*backend, ir, "-disable-llvm-passes", *output], None)
        return listing

    # If a fault is the file's own, the real compile reports it. The others are from unknown output.
    with contextlib.suppress(Skip, ValueError, KeyError):
        frontend = [*command.without_outputs(arguments), "-disable-llvm-passes"]
        run([*frontend, "-emit-llvm", "-o", str(source)], None)
        if _is_fragile(text_of(source)):
            return None
        plain, kept = compiled("plain", (), None), set[str]()
        # Under LTO, a callee that is kept here could not be inlined in the link either.
        for trial in range(1 if command.lto_of(arguments) else _MAX_TRIALS):
            more = [f"-force-attribute={name}:noinline" for name in sorted(kept)]
            more = [word for option in more for word in ("-mllvm", option)]
            ours = compiled(f"ours{trial}", more, channel.Follower(policy))
            if ours.bodies != plain.bodies and not ours.has_asked_model:
                return None  # So the remarks do not tell what was inlined.
            if wrongly := _wrongly_inlined(plain, ours):
                kept |= wrongly
            else:
                return None if _wrongly_keeps(plain, ours) else more
    return None


def for_command(found: Sequence[Clearance]) -> Clearance:
    """That of a command, from those of its files. What one file needs could harm another."""
    if len(found) == 1:
        return found[0]
    return [] if found and all(each == [] for each in found) else None


def _family(architecture: str) -> str:
    found = (name for name, pattern in _FAMILIES.items() if re.match(pattern, architecture))
    return next(found, architecture)


def _wrongly_inlined(plain: Listing, ours: Listing) -> set[str]:
    """The callees that the policy inlines beyond the heuristic, and that must stay calls."""
    found = set()
    for callee, caller in ours.inlined - plain.inlined:
        before = plain.frame_bytes[caller]
        growth = ours.frame_bytes[caller] - before if caller in plain.bodies else 0
        adds_to_frame = growth > before // 2 or " alloca " in plain.bodies.get(callee, "")
        if (
            not _is_harmless(plain, callee)
            or growth >= _MAX_GROWTH_BYTES
            or (adds_to_frame and ours.is_recursive(caller))
        ):
            found.add(callee)
    return found


def _wrongly_keeps(plain: Listing, ours: Listing) -> bool:
    """Whether the policy keeps a call that the program may need to have inlined."""
    if _undefined(ours.ir) - _undefined(plain.ir):
        return True
    if _may_lack_library(plain) and _needs_more_helpers(plain, ours):
        return True
    # The plain compile may have made a loop of a recursion.
    shared = ours.bodies.keys() & plain.bodies.keys()
    return any(ours.is_recursive(name) and not plain.is_recursive(name) for name in shared)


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
    if (body := plain.bodies.get(function)) is None:
        return True
    return (
        not known_ir.unknown_in_code(body, only_harmless=True)
        and not _OPAQUE.search(body)
        and not (_AND.search(body) and _BLEND.search(body))
        and plain.frame_bytes.get(function, _LARGE_FRAME_BYTES) < _LARGE_FRAME_BYTES
    )


def _is_fragile(text: str) -> bool:
    """Whether the unoptimised IR has something for which the whole file goes to the heuristic."""
    if any(re.search(pattern, text, re.MULTILINE) for pattern in _IN_SOURCE.values()):
        return True
    if not known_ir.is_understood(text):
        return True
    used = set(known_ir.function_attributes(text))
    return any(len({tuple(re.findall(check, each)) for each in used}) > 1 for check in _CHECKS)


def _undefined(text: str) -> set[str]:
    pattern = (
        rf"(?m)^(?:declare|define available_externally) [^@\n]*@({NAME})|^@({NAME}) = external "
    )
    names = (function or variable for function, variable in re.findall(pattern, text))
    # LLVM calls bcmp for memcmp only where it knows that the C library has both.
    return {"memcmp" if name == "bcmp" else name for name in names if not _RUNTIME.match(name)}
