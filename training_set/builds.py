"""Builds a Debian package of programs.toml with its own build system, and records that."""

import os
import shlex
import shutil
import subprocess
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness import MLINLINE
from safety import debian

from mlinline.record import recording
from mlinline.support import MlinlineError, files
from mlinline.toolchain import Toolchain, build_tools

_HERE = Path(__file__).resolve().parent
_ALWAYS = "-w -Qunused-arguments -fuse-ld=lld -Wno-everything -fcommon"
_TIGHT = "-DNDEBUG -ffunction-sections -fdata-sections -fvisibility=hidden"
_TIGHT += " -Wl,--gc-sections,--icf=all"
_TRAITS = {
    "Os": "-Os",
    "no-exceptions": "-fno-exceptions",
    "no-tables": "-fno-unwind-tables -fno-asynchronous-unwind-tables",
    "libc++": "",
    "aarch64": "--target=aarch64-linux-gnu",
    "armv7": "--target=arm-linux-gnueabihf -mthumb -march=armv7-a",
    # Cortex-M's code, with a C library that has all that these programs call.
    "cortex-m": "--target=arm-linux-gnueabihf -mthumb -mcpu=cortex-m4 -fno-pic -no-pie",
}
_HOSTS = {
    "aarch64": "aarch64-linux-gnu",
    **dict.fromkeys(("armv7", "cortex-m"), "arm-linux-gnueabihf"),
}


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    program: str
    runs: str = ""
    system: str = ""
    options: str = ""
    make: Sequence[str] = ()
    traits: Sequence[str] = ()
    thin: Sequence[str] | None = None
    chooses: bool = False

    @property
    def host(self) -> str:
        """The triple of its C library, or "" for this machine's own."""
        return next((_HOSTS[each] for each in self.traits if each in _HOSTS), "")

    @property
    def configuring(self) -> list[list[str]]:
        own = shlex.split(self.options)
        hosts = [f"--host={self.host}"] if self.host else []
        configure = ["./configure", "--disable-shared", "--disable-nls", *hosts, *own]
        static = ["-DBUILD_SHARED_LIBS=OFF", "-DCMAKE_POLICY_VERSION_MINIMUM=3.5"]
        return {
            "": [],
            "script": [["./configure", *own]],
            "configure": [configure],
            "autoreconf": [["autoreconf", "-fi"], configure],
            "cmake": [[str(build_tools.ensure("cmake")), "-S.", "-Bbuilt", *static, *own]],
        }[self.system]


def packages(lto: str) -> list[Package]:
    listed = tomllib.loads((_HERE / "programs.toml").read_text())
    found = [Package(name, **fields) for name, fields in listed.items()]
    if lto == "full":
        return found
    return [replace(each, traits=each.thin) for each in found if each.thin is not None]


def _environment(package: Package, toolchain: Toolchain, tools: Path, flags: str) -> dict[str, str]:
    tools.mkdir(exist_ok=True)
    stand_ins = dict.fromkeys(("cc", "gcc", "c++", "g++"), _HERE / "compiler.sh")
    for name in "llvm-ar", "llvm-ranlib":
        stand_ins |= dict.fromkeys((name, name.removeprefix("llvm-")), toolchain.tool(name))
    for name, target in {**stand_ins, "strip": Path("/bin/true")}.items():
        (tools / name).unlink(missing_ok=True)
        (tools / name).symlink_to(target)
    return os.environ | {
        "PATH": f"{tools}:{os.environ['PATH']}",
        "SOURCE_DATE_EPOCH": "0",
        "CC": "gcc",
        "CXX": "g++",
        "CLANG": str(toolchain.clang),
        "FLAGS": " ".join([_ALWAYS, flags, *(_TRAITS[each] for each in package.traits)]),
        "CXX_ONLY": "-stdlib=libc++" if "libc++" in package.traits else "",
    }


def recorded(package: Package, lto: str, top: Path, toolchain: Toolchain) -> Path:
    """The recording, which is made unless it is below `top`. Raises MlinlineError."""
    folder = top / lto / package.name
    if recording.is_recording(made := folder / "recording"):
        return made
    files.remove_folder(folder)
    source = debian.patched(package.name, package.version)
    shutil.copytree(source, tree := folder / "tree", symlinks=True)

    def run(argv: Sequence[str], where: Path, flags: str) -> None:
        env = _environment(package, toolchain, folder / "tools", flags)
        with (folder / "log").open("ab") as log:
            if subprocess.call(argv, cwd=where, env=env, stdout=log, stderr=log):
                raise MlinlineError(f"{package.name} does not build: see {folder / 'log'}")

    for argv in package.configuring:
        run(argv, tree, "")
    runs = package.make or [Path(package.program).name]
    # Its generated files are up to date, whatever the order in which they were unpacked.
    script = " && ".join(f"make ACLOCAL=: AUTOCONF=: AUTOMAKE=: AUTOHEADER=: {x}" for x in runs)
    record = [*MLINLINE, "record", f"--out={made}", "--", "sh", "-c", script]
    # With the folder's path or the date in it, a program would give other labels in each run.
    flags = f"-Oz -flto={lto} {_TIGHT} -ffile-prefix-map={tree}/="
    run(record, tree / ("built" if package.system == "cmake" else ""), flags)
    return made
