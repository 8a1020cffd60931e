"""What is added to a build's commands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlinline.model import POLICY_FILE, Policy
from mlinline.model.plan import SIZE_OPTIONS
from mlinline.support import SILENT, Progress
from mlinline.toolchain import Toolchain, llvm_options, loading, plugin, unquoted

_TO_LLVM = "-Wl,-mllvm,"


def quietly(words: list[str]) -> list[str]:
    """The flags, in a form that draws no warning from a step that has no use for them."""
    return ["--start-no-unused-arguments", *words, "--end-no-unused-arguments"]


def added(argv: Sequence[str], words: Sequence[str]) -> list[str]:
    """A command of Clang with these flags after its own."""
    end = argv.index("--") if "--" in argv else len(argv)
    return [*argv[:end], *quietly(list(words)), *argv[end:]]


@dataclass(frozen=True)
class Flags:
    """`compile` and `link` are as Clang's driver takes them."""

    compile: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    launched: Path | None = None  # A policy that the launcher applies, in front of the commands.
    without_rules: bool = False  # The policy then decides as in LLVM's own slot.
    lld: tuple[str, ...] = ()  # What the response file in `link` gives lld.

    @property
    def line(self) -> list[str]:
        """One list that serves for compiling and for linking."""
        loading_ = dict.fromkeys(word for word in self.compile + self.link if word.startswith("@"))
        compile_, link = ([w for w in ws if w not in loading_] for ws in (self.compile, self.link))
        return [*(quietly(compile_ + link) if link else compile_), *loading_]

    @property
    def text(self) -> str:
        return unquoted.joined(self.line)

    @property
    def for_linker(self) -> list[str]:
        """`link` as the driver hands it on. A gate makes sure that lld is the linker already."""
        words = []
        for word in self.link:
            if word.startswith("-Wl,"):
                words += word.split(",")[1:]
            elif word != "-fuse-ld=lld" and not word.startswith("@"):
                words.append(word)
        return [*words, *(word for word in self.lld if word not in words)]

    @property
    def for_other_driver(self) -> list[str]:
        """`lld` for g++, or for a Clang that is told the linker's path."""
        return [f"-Wl,{word}" for word in self.lld]

    def __add__(self, more: "Flags") -> "Flags":
        return Flags(
            self.compile + more.compile,
            self.link + more.link,
            self.launched or more.launched,
            self.without_rules or more.without_rules,
            self.lld + more.lld,
        )

    @property
    def env(self) -> dict[str, str]:
        """Set in either case, so that a measurement never inherits it."""
        return {"MLINLINE_WITHOUT_RULES": "1" if self.without_rules else "0"}


def following(
    toolchain: Toolchain, policy: Policy, progress: Progress = SILENT, awaits_switch: bool = False
) -> Flags:
    """The flags that load the advisor, with `policy`, as a plugin.

    With `awaits_switch`, it acts as one that is built into the toolchain does.
    """
    found = loading.of(toolchain, policy, progress, awaits_switch)
    return Flags(
        compile=(found.word,) if loading.is_loaded_in_compiles(policy) or awaits_switch else (),
        link=(found.word,) if policy.ltos else (),
        lld=found.for_lld if policy.ltos else (),
    )


def for_size_in_link(toolchain: Toolchain) -> Flags:
    options = llvm_options.known_to(toolchain.clang, SIZE_OPTIONS)
    return Flags(link=tuple(_TO_LLVM + option for option in options))


# Runs of words, each word as a pattern. A command with none of these has nothing of ours.
_LOADING = (
    (rf"@{loading.FOLDER}\.{loading.RESPONSE_FILE}",),
    (rf"--config={loading.FOLDER}/{loading.CONFIGURATION}",),
    ("--config", rf"{loading.FOLDER}/{loading.CONFIGURATION}"),
    ("-Xlinker", rf".*/{plugin.LOADER}"),
    (rf".*/{plugin.LOADER}",),
)
_BESIDE = (
    tuple(quietly([rf"({loading.IDENTITY}|-frandom-seed=mlinline-)\w+"])),
    (r"(-Wl,)?--?mllvm[=,]-rng-seed=\d+",),
    ("-mllvm", r"-rng-seed=\d+"),
    # A recording of version 1 can have a plan's passes on the command line.
    ("-Xclang", "-disable-llvm-passes"),
)
_PASSES = r"(--for-linker=)?--lto-newpm-passes=default<O[z2]>(,lto<O2>)?"
_OPTION = "|".join(SIZE_OPTIONS)
_WITH_PASSES = ((_PASSES,), (f"{_TO_LLVM}({_OPTION})",), ("-mllvm", _OPTION))


def _without(argv: Sequence[str], runs: Sequence[tuple[str, ...]]) -> list[str]:
    kept: list[str] = []
    for word in argv:
        kept.append(word)
        for run in runs:
            if len(kept) > len(run) and all(map(re.fullmatch, run, kept[-len(run) :])):
                del kept[-len(run) :]
                break
    return kept


def without_ours(argv: Sequence[str]) -> list[str]:
    """A command of Clang or of a linker, less the flags that make it follow a policy."""
    if len(rest := _without(argv, _LOADING)) == len(argv):
        return rest
    has_passes = any(re.fullmatch(_PASSES, word) for word in rest)
    return _without(rest, _BESIDE + _WITH_PASSES if has_passes else _BESIDE)


def policy_files(argv: Sequence[str]) -> list[Path]:
    """Where the advisor that a command loads would read its policy."""
    ours = rf"(/.*/plugins/[^/]+-[0-9a-f]{{16}})/({loading.CONFIGURATION}|{plugin.LOADER})$"
    found = (re.search(ours, word) for word in argv if "/plugins/" in word)
    return list(dict.fromkeys(Path(each[1], POLICY_FILE) for each in found if each))
