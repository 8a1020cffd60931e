"""Times `mlinline embed` from a package, and compares its builds of the sample with the plugin's.

    PYTHONPATH=src "$(python3 tools/bootstrap.py dev)" benchmarks/embedded_clang.py --out DIR

Needs LLVM 19 as docs/embedding.md lists it. Exits with 1 if a binary differs or `embed` takes
5 minutes.
"""

import argparse
import resource
import shlex
import subprocess
import sys
import time
from pathlib import Path

from safety import debian

from mlinline import Policy
from mlinline.aot import hosts, platforms
from mlinline.builds import sample
from mlinline.model import objectives
from mlinline.model.policy import planned
from mlinline.toolchain import build_tools

LIMIT_S = 300


def mlinline(*arguments: str | Path) -> str:
    return subprocess.check_output([sys.executable, "-m", "mlinline", *arguments], text=True)


def built(source: Path, prefix: Path, flags: str, out: Path) -> bytes:
    """The sample, as the Clang and lld of `prefix` build it."""
    cmake, ninja = build_tools.ensure("cmake"), build_tools.ensure("ninja")
    settings = {
        "MAKE_PROGRAM": ninja,
        "CXX_COMPILER": prefix / "bin/clang++",
        "CXX_FLAGS": f"-Oz -DNDEBUG {flags}",
        "EXE_LINKER_FLAGS": "-fuse-ld=lld",
    }
    options = [*sample.CMAKE_OPTIONS, *(f"-DCMAKE_{name}={v}" for name, v in settings.items())]
    for argv in (
        ["-GNinja", "--fresh", *options, f"-S{source}", f"-B{out}"],
        ["--build", str(out)],
    ):
        subprocess.run([cmake, *argv], check=True, stdout=subprocess.DEVNULL)
    return (out / sample.BINARIES[0]).read_bytes()


def cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    names = [plan.name for plan in objectives.ALL]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--llvm", type=Path, default="/usr/lib/llvm-19")
    parser.add_argument(
        "--plans", nargs="+", choices=names, default=("compile", "thin-link", "full-link")
    )
    parser.add_argument(
        "--published",
        nargs=2,
        type=Path,
        action="append",
        metavar=("POLICY", "PACKAGE"),
        help="a release's policy file and this machine's package, in place of --plans",
    )
    options = parser.parse_args()
    out, llvm, passed = options.out.resolve(), f"--llvm={options.llvm}", True
    drivers = debian.source("llvm-toolchain-19", hosts.SOURCE_PARTS)
    source, host = sample.unpack(sample.SAMPLE, out / "sample"), platforms.host_name()
    print("| Plan | `embed` | Its CPU time | The sample |\n|---|--:|--:|---|")
    models = options.published or []
    for name in () if models else options.plans:
        planned(Policy.shipped(), objectives.named(name)).save(
            policy := out / name / "policy.safetensors"
        )
        mlinline("generate", "--policy", policy, "--platform", host, "--out", out / name)
        models.append((policy, out / name / host))
    for policy, package in models:
        name, kind = (plan := Policy.load(policy).plan).name, plan.lto
        folder, lto = out / name, f"-flto={kind}" if kind else ""
        started_s, spent_s = time.monotonic(), cpu_s()
        inputs = [f"--package={package}", f"--llvm-source={drivers}"]
        mlinline("embed", llvm, *inputs, "--out", folder / "clang")
        wall_s, spent_s = time.monotonic() - started_s, cpu_s() - spent_s

        plugin = shlex.join(shlex.split(mlinline("flags", llvm, "--policy", policy)))
        switch = "-mllvm -enable-ml-inliner=release"
        ours = built(source, folder / "clang", f"{lto} {switch}", folder / "embedded")
        same = ours == built(source, options.llvm, f"{lto} {plugin}", folder / "plugin")
        verdict = "the plugin's, byte for byte" if same else "DIFFERS from the plugin's"
        print(f"| {name} | {wall_s:.0f} s | {spent_s:.0f} s | {verdict} |", flush=True)
        passed &= same and wall_s < LIMIT_S
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
