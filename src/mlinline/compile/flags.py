"""The flags that apply a policy at its stage."""

from dataclasses import dataclass

from mlinline.model import Policy
from mlinline.support import SILENT, Progress
from mlinline.toolchain import Toolchain, plugin


def quietly(words: list[str]) -> list[str]:
    """The flags, in a form that draws no warning from a step that has no use for them."""
    return ["--start-no-unused-arguments", *words, "--end-no-unused-arguments"]


@dataclass(frozen=True)
class Flags:
    """What to add to a build's commands, as Clang's driver takes it."""

    compile: tuple[str, ...] = ()
    link: tuple[str, ...] = ()

    @property
    def line(self) -> list[str]:
        """One list that serves for compiling and for linking."""
        return [*self.compile, *(quietly([*self.link]) if self.link else ())]

    def __add__(self, more: "Flags") -> "Flags":
        return Flags(self.compile + more.compile, self.link + more.link)


def following(toolchain: Toolchain, policy: Policy, progress: Progress = SILENT) -> Flags:
    """The flags that make the toolchain follow `policy`."""
    loader = plugin.loader(toolchain, policy, progress)
    if not policy.stage.is_at_link:
        return Flags((f"-fpass-plugin={loader}",))
    before = following(toolchain, Policy.shipped()) if policy.stage.follows_shipped else Flags()
    # The key of lld's ThinLTO cache ignores plugins, but holds LLVM's options.
    salt = f"-Wl,-mllvm,-rng-seed={int(policy.digest[:15], 16)}"
    return before + Flags(link=("-fuse-ld=lld", "-Xlinker", f"--load-pass-plugin={loader}", salt))
