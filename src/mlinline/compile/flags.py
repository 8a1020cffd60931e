"""The flags that apply a policy at its stage."""

import re
from dataclasses import dataclass
from pathlib import Path

from mlinline.model import Policy, Stage
from mlinline.model.policy import compiles_before
from mlinline.support import SILENT, Progress
from mlinline.toolchain import Toolchain, llvm, plugin, size_options

# Unlike -Wl it keeps commas, and unlike -Xlinker it is one word, which Meson cannot part.
_TO_LINKER = "--for-linker="
_TO_LLVM = "-Wl,-mllvm,"


def quietly(words: list[str]) -> list[str]:
    """The flags, in a form that draws no warning from a step that has no use for them."""
    return ["--start-no-unused-arguments", *words, "--end-no-unused-arguments"]


@dataclass(frozen=True)
class Flags:
    """What to add to a build's commands, as Clang's driver takes it."""

    compile: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    launched: Path | None = None  # A policy that the launcher applies, in front of the commands.
    without_rules: bool = False  # The plugin then decides as an unmodified LLVM does.

    @property
    def line(self) -> list[str]:
        """One list that serves for compiling and for linking."""
        return quietly([*self.compile, *self.link]) if self.link else [*self.compile]

    @property
    def for_linker(self) -> list[str]:
        """`link` as the driver hands it on. A gate makes sure that lld is the linker already."""
        words = []
        for word in self.link:
            if word.startswith("-Wl,"):
                words += word.split(",")[1:]
            elif word != "-fuse-ld=lld":
                words.append(word.removeprefix(_TO_LINKER))
        return words

    def __add__(self, more: "Flags") -> "Flags":
        launched = self.launched or more.launched
        bare = self.without_rules or more.without_rules
        again = {f"{_TO_LLVM}{option}" for option in size_options.ALL}.intersection(self.link)
        link = self.link + tuple(word for word in more.link if word not in again)
        return Flags(self.compile + more.compile, link, launched, bare)

    @property
    def env(self) -> dict[str, str]:
        return {"MLINLINE_WITHOUT_RULES": "1"} if self.without_rules else {}


def without_ours(argv: list[str]) -> list[str]:
    """A command of Clang or of a linker, less the flags that make it follow a policy."""
    if not any(word.endswith(f"/{plugin.LOADER}") for word in argv):
        return argv
    options = [r"-rng-seed=\d+"]
    if any("--lto-newpm-passes=" in word for word in argv):
        options += size_options.ALL
    ours = rf"(-Xlinker\0)?[^\0]*/{plugin.LOADER}|({_TO_LLVM}|-mllvm\0)({'|'.join(options)})"
    ours += r"|(--for-linker=)?--lto-newpm-passes=[^\0]*|-Xclang\0-disable-llvm-passes"
    return re.sub(rf"\0({ours})(?=\0|$)", "", "\0".join(argv)).split("\0")


def before_link(toolchain: Toolchain, stage: Stage, trained: Policy | None = None) -> Flags:
    """How the objects are compiled that a link of this stage takes."""
    if stage.follows_unoptimised:
        return Flags(("-Xclang", "-disable-llvm-passes"))
    policy = Policy.shipped() if stage.follows_shipped else trained
    return Flags(following(toolchain, policy).compile) if policy else Flags()


def for_size_in_link(toolchain: Toolchain) -> Flags:
    return Flags(link=tuple(_TO_LLVM + each for each in size_options.known_to(toolchain.clang)))


def without_policy(toolchain: Toolchain, stage: Stage) -> Flags:
    """What a stage changes in a build, apart from who decides."""
    if not stage.replaces_pipeline:
        return Flags()
    passes = f"{_TO_LINKER}--lto-newpm-passes={llvm.spelled(stage.pipeline(), toolchain.banner)}"
    return before_link(toolchain, stage) + Flags(link=(passes,)) + for_size_in_link(toolchain)


def following(toolchain: Toolchain, policy: Policy, progress: Progress = SILENT) -> Flags:
    """The flags that make the toolchain follow `policy`."""
    loader = plugin.loader(toolchain, policy, progress)
    stage, in_compiles = policy.stage, Flags((f"-fpass-plugin={loader}",))
    if not stage.is_at_link:
        return in_compiles
    link = ["-fuse-ld=lld", f"{_TO_LINKER}--load-pass-plugin={loader}"]
    if stage.lto == "full":
        return without_policy(toolchain, stage) + Flags(link=tuple(link))
    # The key of lld's ThinLTO cache ignores plugins, but holds LLVM's options.
    link.append(f"{_TO_LLVM}-rng-seed={int(policy.digest[:15], 16)}")
    if stage.is_in_compiles:
        return in_compiles + Flags(link=tuple(link))
    return before_link(toolchain, stage, compiles_before(policy)) + Flags(link=tuple(link))
