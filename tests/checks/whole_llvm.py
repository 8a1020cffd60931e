"""Builds LLVM 19 by its own CMake with a published package, and checks that Clang and lld.

    tools/run.sh tests/checks/whole_llvm.py --out out/whole

It needs what .ci/run installs, Debian's clang-tools-19, and 15 GB. It goes on where it stopped.
Exits with 1 if a claim fails.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import kept, mlinline, parser_for
from safety import fragile
from whole import builds, llvm, release
from whole.builds import Built, Ninja

from mlinline import Policy
from mlinline.aot import package, platforms
from mlinline.builds import sample
from mlinline.compile import Flags, following
from mlinline.compile.routes import SWITCH, for_slot
from mlinline.gate.verdict import gain_percent
from mlinline.model import POLICY_FILE, shipped
from mlinline.support import process
from mlinline.toolchain import llvm as toolchains

IN_COMPILES = ("-mllvm", SWITCH)
SELECTOR = "-ml-inliner-model-selector=arm64-mixed"
CHROMIUMS = (f"-Wl,-mllvm,{SWITCH}", f"-Wl,-mllvm,{SELECTOR}")
LEAST_GAIN_PERCENT = 4

Claim = tuple[str, bool]


def change(before: int, after: int) -> str:
    return f"{before:,} to {after:,} bytes, {gain_percent(before, after):.2f}% smaller"


class WholeLlvm:
    """One tree of LLVM. Each part configures it with another package, and yields its claims."""

    def __init__(self, out: Path) -> None:
        self.out, self.build = out, out / "build"
        self.installed = toolchains.find(llvm.INSTALLED)
        self.whole = replace(self.installed, prefix=self.build)
        self.source = sample.unpack(sample.SAMPLE, out / "sample")

    def make(self, *words: str | Path) -> None:
        llvm.configure(self.build, words)
        llvm.make(self.build, process.default_jobs())
        if not (link := self.whole.tool("llvm-readobj")).exists():
            link.symlink_to(self.installed.tool(link.name))

    def generated(self, name: str, policy: Policy) -> Path:
        policy.save(file := self.out / name / POLICY_FILE)
        host = platforms.host_name()
        mlinline("generate", "--policy", file, "--platform", host, "--out", file.parent)
        return file.parent / host

    def ninja(self, name: str, *flags: str) -> Ninja:
        return Ninja(self.whole, self.source, self.out / "ninja" / name, flags)

    def stock(self, policy: Policy | None, *flags: str, without_rules: bool = False) -> Built:
        """By the installed LLVM, with the plugin if there is a policy."""
        ours = following(self.installed, policy) if policy else Flags()
        folder = self.out / "ninja" / "".join(["stock", *flags, *(w[-22:] for w in ours.compile)])
        env = Flags(without_rules=without_rules).env
        made = Ninja(self.installed, self.source, folder, [*flags, *ours.compile], env)
        return made.linked(*ours.link)

    def fuchsia(self, budget_s: int) -> Iterator[Claim]:
        level = "-DCMAKE_CXX_FLAGS_MINSIZEREL=-Os -DNDEBUG"
        properties = {"lto": "full", "cmake_options": [level], "budget_s": budget_s}
        root = release.installed(properties | {"llvm": str(llvm.INSTALLED)}, self.out)
        self.make("-C", root / package.CMAKE)
        policy, flags = Policy.load(root / POLICY_FILE), ("-Os", "-flto")
        ours, plain = self.ninja("full", *flags, *IN_COMPILES).linked(), self.stock(None, *flags)
        yield "Full LTO: the plugin's bytes", ours == self.stock(policy, *flags)
        gain = gain_percent(plain.bytes, ours.bytes)
        yield f"Fuchsia's flags: {change(plain.bytes, ours.bytes)}", gain >= LEAST_GAIN_PERCENT
        yield self._fragile("full")
        yield self._webassembly("full")

    def thin(self) -> Iterator[Claim]:
        policy = shipped()
        self.make("-C", self.generated("thin", policy) / package.CMAKE)
        ours = self.ninja("no-lto", "-Oz", *IN_COMPILES).linked()
        yield "No LTO: the plugin's bytes", ours == self.stock(policy, "-Oz")
        flags = ("-Oz", "-flto=thin")
        marked, plain = self.ninja("thin", *flags, *IN_COMPILES), self.ninja("plain", *flags)
        yield "ThinLTO: the plugin's bytes", marked.linked() == self.stock(policy, *flags)
        unasked = plain.linked()
        yield "Without the switch: the installed LLVM's bytes", unasked == self.stock(None, *flags)
        after = plain.linked(*CHROMIUMS).bytes
        yield f"Chromium's flags: {change(unasked.bytes, after)}", after < unasked.bytes
        before, after = plain.distributed().bytes, marked.distributed().bytes
        yield f"-fthinlto-index: {change(before, after)}", after < before
        after = plain.distributed(*IN_COMPILES).bytes
        yield (
            f"The same, with the switch in those commands alone: {change(before, after)}",
            after < before,
        )
        yield from map(self._fragile, ("", "thin"))
        yield self._webassembly("thin")

    def slot(self) -> Iterator[Claim]:
        root = self.generated("slot", policy := Policy.of(shipped().bare))
        # That folder holds no header, and as an -I it would have all of LLVM compiled again.
        unsaid = (
            f'list(APPEND CMAKE_${{x}}_IMPLICIT_INCLUDE_DIRECTORIES "{root}/tensorflow/include")'
        )
        (script := self.out / "slot.cmake").write_text(
            f"foreach(x C CXX ASM)\n{unsaid}\nendforeach()\n"
        )
        settings = {
            "CMAKE_PROJECT_LLVM_INCLUDE": script,
            "TENSORFLOW_AOT_PATH": root / "tensorflow",
            "LLVM_OVERRIDE_MODEL_HEADER_INLINERSIZEMODEL": root / package.HEADER,
            "LLVM_OVERRIDE_MODEL_OBJECT_INLINERSIZEMODEL": root / package.OBJECT,
            "LLVM_RAEVICT_MODEL_PATH": "none",
        }
        self.make("-ULLVM_*MLINLINE*", *(f"-D{name}={value}" for name, value in settings.items()))
        flags = for_slot(policy)
        assert flags
        words = flags.compile
        ours = self.ninja("slot", "-Oz", *words, "-mllvm", SELECTOR).linked()
        same = ours == self.stock(policy, "-Oz", without_rules=True)
        yield "LLVM's own slot, with a selector: the plugin's bytes without the rules", same
        said = process.attempt(
            [self.whole.clang, "-Oz", *words, "-xc", "-c", "/dev/null", "-o/dev/null"]
        )
        yield "It needs no selector", not said.returncode

    def _webassembly(self, lto: str) -> Claim:
        size = partial(builds.webassembly, self.whole, self.out, f"-flto={lto}")
        before, after = size(), size(*IN_COMPILES)
        return f"wasm-ld, {lto} LTO: the policy steps aside", after == before

    def _fragile(self, lto: str) -> Claim:
        file, built, broken = self.out / "fragile.c", 0, 0
        for kind in fragile.KINDS:
            for seed in range(4):
                file.write_text(fragile.source(kind, seed))
                made = partial(fragile.build, self.whole, file, fragile.TARGETS[seed % 2], lto)
                if not isinstance(plain := made(), str):
                    built += 1
                    broken += bool(fragile.faults(plain, made(Flags(IN_COMPILES))))
        return (
            f"Fragile programs, {lto or 'no'} LTO: {broken} of {built} break",
            built > 0 and broken == 0,
        )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--train", type=int, default=300, metavar="SECONDS")
    options = parser.parse_args()
    tree, passed = WholeLlvm(options.out.resolve()), True
    parts = {"fuchsia": tree.fuchsia(options.train), "thin": tree.thin(), "slot": tree.slot()}
    for name, part in parts.items():
        for text, holds in kept(tree.out / f"{name}.json", partial(list, part)):
            print(f"{'ok' if holds else 'FAILED':<7}{text}", flush=True)
            passed &= holds
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
