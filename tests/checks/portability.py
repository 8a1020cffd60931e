"""Compiles a package's advisor for each of the six hosts, with Zig's Clang and C libraries.

    tools/run.sh tests/checks/portability.py zig

The arguments start Zig, such as `python -m ziglang`. LLVM's headers are this machine's.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mlinline.aot import advisor, platforms
from mlinline.model import shipped
from mlinline.support import files
from mlinline.toolchain import llvm

SYSTEMS = {"linux": "linux-gnu", "mac": "macos", "windows": "windows-gnu"}
CPUS = {"amd64": "x86_64", "arm64": "aarch64"}
CONFIG = "llvm/Config/llvm-config.h"
NOT_UNIX = f"#include_next <{CONFIG}>\n#undef LLVM_ON_UNIX\n"


def main(zig: list[str]) -> int:
    compilers = {
        name: [*zig, "c++", f"--target={CPUS[cpu]}-{SYSTEMS[system]}"]
        for name in platforms.PLATFORMS
        for system, cpu in [name.split("-")]
    }
    if shutil.which("g++"):
        compilers["this machine, with GCC"] = ["g++"]
    flags = ["-std=c++17", "-fno-exceptions", "-fno-rtti", "-O0", "-g0", f"-I{advisor.INCLUDE}"]
    flags += ["-isystem", str(llvm.find().prefix / "include"), "-c", "-o", "part.o"]
    failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, data in advisor.sources(advisor.Followed.of(shipped())).items():
            files.write_bytes(Path(scratch, name), data)
        files.write_bytes(Path(scratch, "windows", CONFIG), NOT_UNIX.encode())
        for name, argv in compilers.items():
            parts = (advisor.CODE, advisor.MODEL)
            own = ["-Iwindows"] if name.startswith("windows") else []
            codes = [subprocess.call([*argv, *own, *flags, part], cwd=scratch) for part in parts]
            print(f"{name}: {'FAILED' if any(codes) else 'compiles'}", flush=True)
            failed |= any(codes)
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["zig"]))
