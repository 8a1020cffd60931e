"""Measures the way from a build as it is to the smallest one, a rung at a time."""

import math
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from mlinline.builds.build import Build
from mlinline.compile import Flags, launcher
from mlinline.compile.flags import for_size_in_link
from mlinline.model import Policy, plans
from mlinline.model.policy import planned, without_model
from mlinline.support import MlinlineError

_LTO = "longer links; assembly and linker scripts that name symbols or objects can break"
_HIDDEN = Flags(("-fvisibility=hidden",))
_STOCK = (
    ("-Oz", Flags(("-Oz",)), "slower code"),
    (
        "sections and garbage collection",
        Flags(("-ffunction-sections", "-fdata-sections"), ("-Wl,--gc-sections",)),
        "drops what only a linker script finds, unless it says KEEP",
    ),
    ("hidden symbols", _HIDDEN, "plugins and dlsym no longer find the program's functions"),
    (
        "identical code folding",
        Flags(link=("-fuse-ld=lld", "-Wl,--icf=all")),
        "needs lld; two functions can have one address",
    ),
    ("ThinLTO", Flags(("-flto=thin",)), _LTO),
    ("full LTO", Flags(("-flto",)), _LTO),
    ("merged string tails", Flags(link=("-Wl,-O2",)), "longer links"),
    (
        "packed relocations",
        Flags(link=("-Wl,-z,pack-relative-relocs",)),
        "needs glibc 2.36, or another loader that knows DT_RELR",
    ),
    (
        "frame pointers",
        Flags(("-fno-omit-frame-pointer",)),
        "one register less; it pays through smaller unwind tables",
    ),
)


@dataclass(frozen=True)
class Rung:
    name: str
    bytes: int | None  # With it and all the rungs kept before it. None if that does not build.
    kept: bool  # It is smaller, so later rungs stand on it.
    flags: str
    risk: str  # Or why it does not build.


@dataclass(frozen=True)
class Ladder:
    binaries: Sequence[str]
    rungs: list[Rung]
    baseline_bytes: int
    stock_bytes: int  # The least without a policy.
    stock_flags: str
    policy_bytes: int  # The least of all.
    flags: str
    launcher: str  # What goes before the compiler too, if anything.


class _Climb:
    def __init__(self, build: Build, names: Sequence[str]) -> None:
        self._build, self._names = build, names
        self.flags, self.bytes = Flags(), build.size(names, Flags())
        self.rungs = [Rung("as it is", self.bytes, True, "", "")]

    def attempt(self, name: str, ways: Iterable[Flags], risk: str, on: Flags | None = None) -> None:
        """Add the rung in the way that gives the least bytes, on the flags so far or `on` those."""
        self._build.context.progress.note(f"Measuring: {name}")
        on = self.flags if on is None else on
        tried = ((self._measured(name, on, more, risk), more) for more in ways)
        rung, more = min(tried, key=lambda row: row[0].bytes or math.inf)
        self.rungs.append(rung)
        if rung.bytes and rung.kept:
            self.flags, self.bytes = on + more, rung.bytes

    def _measured(self, name: str, on: Flags, more: Flags, risk: str) -> Rung:
        words = shlex.join(dict.fromkeys([*more.compile, *more.link]))
        try:
            size = self._build.size(self._names, on + more)
        except MlinlineError as error:
            errors = [line.strip() for line in str(error).splitlines() if "error" in line]
            return Rung(name, None, False, words, (errors or [str(error)])[0][:200])
        return Rung(name, size, size < self.bytes, words, risk)


def _stock(build: Build) -> Iterator[tuple[str, Flags, str]]:
    # A library that hides its functions is smaller, and of no use.
    has_library = any(".so" in name for name in build.programs)
    for name, more, risk in _STOCK:
        if not build.has(more) and not (more is _HIDDEN and has_library):
            yield name, more, risk


def _lto(build: Build, names: Sequence[str], stock: Flags) -> str:
    """The build's value of -flto=, or "", once it has the stock flags."""
    added = [word.partition("=")[2] or "full" for word in stock.compile if word.startswith("-flto")]
    return added[-1] if added else build.plans(names)[0].lto


def _shipped(build: Build, names: Sequence[str], stock: Flags) -> list[Policy]:
    """The shipped policy in each plan that the build allows, once it has the stock flags."""
    allowed, lto = build.plans(names), _lto(build, names, stock)
    policy = build.host.route.shipped(lto)
    if lto != allowed[0].lto or "-Oz" in stock.compile:
        allowed = list(dict.fromkeys([policy.plan, policy.plan.in_own_pipeline()]))
    return [planned(policy, plan) for plan in allowed]


def measure(build: Build, names: Sequence[str]) -> Ladder:
    build.baseline(names)
    climb, route = _Climb(build, names), build.host.route
    for name, more, risk in _stock(build):
        climb.attempt(name, [more], risk)
    if _lto(build, names, climb.flags) and route.reaches(plans.FULL_LINK):
        options = for_size_in_link(build.context.toolchain)
        if not build.has(options):
            climb.attempt("LLVM's options for size", [options], "slower loops")
    stock_bytes, stock = climb.bytes, climb.flags
    ours = _shipped(build, names, stock)
    if passes := [route.following(without_model(each.plan)) for each in ours if each.plan.passes]:
        climb.attempt("extra passes", passes, f"needs the {route.name}; longer links; slower loops")
    risk = f"needs the {route.name}; slower code, larger stack frames"
    climb.attempt("the shipped policy", map(route.following, ours), risk, on=stock)
    return Ladder(
        names,
        climb.rungs,
        build.size(names, Flags()),
        stock_bytes,
        stock.text,
        climb.bytes,
        climb.flags.text,
        shlex.join(launcher.command(climb.flags.launched)) if climb.flags.launched else "",
    )
