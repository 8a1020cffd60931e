"""Builds LLVM 19 by its own CMake with a published package, and checks that Clang and lld.

    tools/run.sh tests/checks/whole_llvm.py --out out/whole

It needs what .ci/run installs, and Debian's clang-tools-19, libclang-19-dev, liblld-19-dev,
libclang-rt-19-dev and libzstd-dev. It goes on where it stopped.
Exits with 1 if a claim fails.
"""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import kept, mlinline, parser_for
from safety import fragile
from whole import builds, llvm, release, vendors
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
IN_COLD_CALLERS = "-Wl,-mllvm,-ml-inliner-skip-policy=if-caller-not-cold"
FOR_PHONES = (
    builds.AARCH64,
    "-fno-exceptions",
    "-fno-asynchronous-unwind-tables",
    "-fno-unwind-tables",
)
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
        earlier = (
            "CMAKE_PROJECT_LLVM_INCLUDE",
            "*MLINLINE*",
            "*TENSORFLOW*",
            "*_TF_AOT",
            "*MODEL*",
        )
        llvm.configure(self.build, [*(f"-U{name}" for name in earlier), *words])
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
        folder = (
            self.out / "ninja" / "".join(["stock", *flags[:3], *(w[-22:] for w in ours.compile)])
        )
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

    def android(self) -> Iterator[Claim]:
        """The shipped policy, beside a model for register allocation that TensorFlow compiles."""
        script = release.ROOT / "tools/install_extras.py"
        python = subprocess.check_output([sys.executable, script, "tensorflow"], text=True).strip()
        self.make(*vendors.android(self.generated("shipped", shipped()), Path(python)))
        yield from self._without_lto_and_thin()
        yield from self._for_phones()
        yield from self._with_a_profile()

    def _for_phones(self) -> Iterator[Claim]:
        flags = ("-Oz", "-flto", *FOR_PHONES)
        marked = self.ninja("aarch64", *flags, *IN_COMPILES)
        ours, before = marked.linked(), self.stock(None, *flags).bytes
        yield "AArch64, full LTO: the plugin's bytes", ours == self.stock(shipped(), *flags)
        gain = gain_percent(before, ours.bytes)
        yield f"AArch64, full LTO: {change(before, ours.bytes)}", gain >= LEAST_GAIN_PERCENT
        both = marked.linked("-Wl,-mllvm,-regalloc-enable-advisor=release")
        text = f"The same, with the model for register allocation: {change(before, both.bytes)}"
        yield text, both != ours and both.bytes < before
        thin = self.ninja("aarch64-thin", "-Oz", "-flto=thin", *FOR_PHONES)
        before, after = thin.linked().bytes, thin.linked(*CHROMIUMS).bytes
        yield f"AArch64, Chromium's flags: {change(before, after)}", after < before

    def _with_a_profile(self) -> Iterator[Claim]:
        """The program's own check is its workload."""
        raw, profile = self.out / "raw-profiles", self.out / "ninja.profdata"
        counting = ("-O2", f"-fprofile-generate={raw}")
        Ninja(self.installed, self.source, self.out / "ninja/counting", counting).linked(
            counting[1]
        )
        process.run(
            [self.installed.tool("llvm-profdata"), "merge", raw, "-o", profile], "it failed"
        )
        fast = self.ninja("profiled", "-O2", "-flto=thin", f"-fprofile-use={profile}", *FOR_PHONES)
        before, after = fast.linked().bytes, fast.linked(*CHROMIUMS, IN_COLD_CALLERS).bytes
        yield f"AArch64, Chromium's profile build: {change(before, after)}", after < before

    def _without_lto_and_thin(self) -> Iterator[Claim]:
        policy = shipped()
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
        settings = {
            "TENSORFLOW_AOT_PATH": root / "tensorflow",
            "LLVM_OVERRIDE_MODEL_HEADER_INLINERSIZEMODEL": root / package.HEADER,
            "LLVM_OVERRIDE_MODEL_OBJECT_INLINERSIZEMODEL": root / package.OBJECT,
            "LLVM_RAEVICT_MODEL_PATH": "none",
        }
        self.make(*llvm.defined(settings))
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
    parts = {"fuchsia": tree.fuchsia(options.train), "android": tree.android(), "slot": tree.slot()}
    for name, part in parts.items():
        for text, holds in kept(tree.out / f"{name}.json", partial(list, part)):
            print(f"{'ok' if holds else 'FAILED':<7}{text}", flush=True)
            passed &= holds
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
