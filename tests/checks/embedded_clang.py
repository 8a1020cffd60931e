"""Checks that a Clang from `mlinline embed` builds the sample byte for byte as the plugin does.

    tools/run.sh tests/checks/embedded_clang.py --out DIR

Needs LLVM 19, with Debian's libclang-19-dev, liblld-19-dev, libpolly-19-dev and libzstd-dev.
Exits with 1 if a binary differs or `embed` takes 5 minutes.
"""

import subprocess
import sys
import time
from pathlib import Path

from harness import children_cpu_s, mlinline, parser_for
from safety import debian

from mlinline import Policy
from mlinline.aot import hosts, platforms
from mlinline.builds import sample
from mlinline.compile.routes import SWITCH
from mlinline.model import POLICY_FILE, shipped
from mlinline.toolchain import build_tools

LIMIT_S = 300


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


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--llvm", type=Path, default="/usr/lib/llvm-19")
    parser.add_argument(
        "--published",
        nargs=2,
        type=Path,
        metavar=("POLICY", "PACKAGE"),
        help="a release's policy file and this machine's package. Default: the shipped policy",
    )
    options = parser.parse_args()
    out, llvm, host = options.out.resolve(), f"--llvm={options.llvm}", platforms.host_name()
    file, package = options.published or (out / POLICY_FILE, out / "packages" / host)
    if not options.published:
        shipped().save(file)
        mlinline("generate", "--policy", file, "--platform", host, "--out", package.parent)
    drivers = debian.source("llvm-toolchain-19", hosts.SOURCE_PARTS)
    inputs = [f"--package={package}", f"--llvm-source={drivers}"]
    started_s, spent_s = time.monotonic(), children_cpu_s()
    mlinline("embed", llvm, *inputs, "--out", out / "clang")
    wall_s = time.monotonic() - started_s
    print(f"`embed` takes {wall_s:.0f} s, and {children_cpu_s() - spent_s:.0f} s of CPU")

    source, passed = sample.unpack(sample.SAMPLE, out / "sample"), wall_s < LIMIT_S
    plugin, policy = mlinline("flags", llvm, "--policy", file)["flags"], Policy.load(file)
    for lto in filter(policy.places_in, ["", *policy.ltos]):
        flag = f"-flto={lto}" if lto else "-fno-lto"
        folder = out / flag.removeprefix("-f").replace("=", "-")
        ours = built(source, out / "clang", f"{flag} -mllvm {SWITCH}", folder / "embedded")
        same = ours == built(source, options.llvm, f"{flag} {plugin}", folder / "plugin")
        print(f"{flag}: {'the same bytes' if same else 'DIFFERENT'}", flush=True)
        passed &= same
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
