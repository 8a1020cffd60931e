"""Profiles in any of LLVM's formats, what "cold" means in one, and the flags that use it."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mlinline.profile import text
from mlinline.profile.text import Profile, Record
from mlinline.support import MlinlineError, files, limits, process
from mlinline.toolchain import Toolchain, unquoted

DEFAULT_CUTOFF_PERCENT = 80.0

# Before it instruments or reads a profile, Clang inlines for speed, in cold code too. We turn that
# off. Counters then fit only a build that does the same, so a record in the profile says so.
NO_EARLY_INLINER = "-mllvm=-disable-preinline"
MARK = Record("__mlinline_no_early_inliner", 0, (0,))

# A profile's summary has these cut-offs, in millionths. LLVM takes the next one up.
_TENTHS = range(100_000, 1_000_000, 100_000)
CUTOFFS = (10_000, *_TENTHS, 950_000, 990_000, 999_000, 999_900, 999_990, 999_999)
_HOT_CUTOFF = 990_000
_CONTEXT_SENSITIVE = 1 << 60  # In a record's hash. Such records have a summary of their own.
_TEXT_SUFFIXES = (".proftext", ".txt")
# By default llvm-profdata samples the temporal traces, and cuts them short.
_WHOLE = (
    "--temporal-profile-trace-reservoir-size=1000000",
    "--temporal-profile-max-trace-length=100000000",
)
_CURE = "Make one with -fprofile-generate and llvm-profdata, or `mlinline profile build`."


def merged(inputs: Sequence[Path], toolchain: Toolchain, *options: str) -> bytes:
    """The sum of `inputs`, as llvm-profdata writes it."""
    with files.scratch() as scratch:
        for number, path in enumerate(inputs):  # It would read a comma in a name as a weight.
            (scratch / f"input{number}").symlink_to(path.absolute())
        files.put(scratch / "list", "\n".join(f"input{n}" for n in range(len(inputs))).encode())
        argv = ["merge", *_WHOLE, *options, "--input-files=list", "--output=merged"]
        done = process.attempt([toolchain.tool("llvm-profdata"), *argv], cwd=scratch)
        if done.returncode:
            limits.require_space(done.stdout)
            raise MlinlineError(
                f"llvm-profdata cannot read {inputs[0]}. {_CURE}\n{process.tail(done.stdout, 3)}"
            )
        return (scratch / "merged").read_bytes()


def load(path: Path, toolchain: Toolchain) -> Profile:
    """Raises MlinlineError unless it is an IR-level profile with some function in it."""
    if not path.is_file():
        raise MlinlineError(f"there is no profile at {path}. {_CURE}")
    try:
        content = files.as_utf8(limits.read_bytes(path))
        if b"\0" in content[:64]:
            content = merged([path], toolchain, "--text")
        profile = text.parse(os.fsdecode(content))
    except ValueError as error:
        raise MlinlineError(f"{path} is a malformed profile: {error}. {_CURE}") from error
    if not profile.records:
        raise MlinlineError(f"{path} is an empty profile. {_CURE}")
    if {":ir", ":csir"}.isdisjoint(profile.flags):
        raise MlinlineError(
            f"{path} is a front-end profile, which Clang does not use to make cold code small. "
            "Instrument with -fprofile-generate, not -fprofile-instr-generate."
        )
    return profile


def save(profile: Profile, out: Path, toolchain: Toolchain) -> None:
    """Write it as text if `out` ends in .proftext or .txt, else indexed."""
    if out.suffix in _TEXT_SUFFIXES:
        files.write_bytes(out, os.fsencode(text.write(profile)))
    else:
        files.write_bytes(out, _indexed(profile, toolchain))


def _indexed(profile: Profile, toolchain: Toolchain) -> bytes:
    with files.scratch() as scratch:
        files.put(scratch / "text", os.fsencode(text.write(profile)))
        return merged([scratch / "text"], toolchain)


def cutoff(percent: float) -> int:
    if not 0 < percent <= CUTOFFS[-1] / 1e4:
        raise MlinlineError(f"the cold cut-off is {percent:g}%. Give one above 0, up to 99.9999.")
    return next(each for each in CUTOFFS if each >= round(percent * 1e4))


def cold_threshold(profile: Profile, percent: float) -> int:
    """The least count among the hottest that make up `percent` of all. Colder code is below."""
    blocks = Counter(
        count
        for record in profile.records
        # The two largest values only mark a function as hot or warm.
        if not record.hash & _CONTEXT_SENSITIVE and record.counts[0] < text.MAX_COUNT - 1
        for count in record.counts
    )
    left = sum(count * times for count, times in blocks.items()) * cutoff(percent) // 1_000_000
    threshold = 0
    for count in sorted(blocks, reverse=True):
        if left <= 0:
            break
        threshold, left = count, left - count * blocks[count]
    return threshold


def flags(path: Path, percent: float, toolchain: Toolchain) -> list[str]:
    """What to add to -O2. They name a copy of the profile, so they change with it."""
    profile, cold = load(path, toolchain), cutoff(percent)
    if not any(any(record.counts) for record in profile.records):
        raise MlinlineError(f"{path} is an empty profile: all its counts are 0. Run a workload.")
    content = path.read_bytes()
    name = f"{hashlib.sha256(content).hexdigest()[:16]}-{toolchain.major}.profdata"
    copy = unquoted.lasting_root() / "profiles" / name
    if not content.startswith(b"\xfflprofi\x81"):
        content = _indexed(profile, toolchain)
    files.restore(copy, content)
    options = [
        "-pgo-cold-func-opt=minsize",
        f"-profile-summary-cutoff-cold={cold}",
        # LLVM would call the threshold itself cold. Its counts of blocks are also not exact.
        f"-profile-summary-cold-count={cold_threshold(profile, percent) * 9 // 10}",
        f"-profile-summary-cutoff-hot={min(cold, _HOT_CUTOFF)}",  # Nothing may be both.
    ]
    # One word each, since CMake drops a repeated -mllvm.
    words = [f"-fprofile-use={copy}", *(f"-mllvm={option}" for option in options)]
    return [*words, NO_EARLY_INLINER] if MARK in profile.records else words
