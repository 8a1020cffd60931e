"""Checks the gate against builds by hand, on real projects with six build systems.

    tools/run.sh tests/checks/by_hand.py --out out/by-hand

Each project is built under `mlinline record`, judged, and built again by hand with the printed
flags. It needs Debian's make, meson, generate-ninja, automake, libtool, gcc-arm-none-eabi,
libnewlib-arm-none-eabi and libstdc++-arm-none-eabi-newlib.
"""

import json
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import CONTEXT, LOG, MLINLINE, parser_for
from programs import PROGRAMS
from programs.targets import CORTEX_M4

from mlinline.builds import sample
from mlinline.builds.sample import Sdist
from mlinline.model import Policy
from mlinline.model.network import HEURISTIC
from mlinline.support import process
from mlinline.toolchain import symbols

LIBUV = Sdist(
    "uvloop",
    "0.23.0",
    "28d160f51ab4da3b187063652e643dea6831072add4adc1e6d62afbe73b6be27",
    "vendor/libuv",
)
JOBS = f"-j{CONTEXT.jobs}"

Steps = tuple[list[str], list[str]]
"""The command that configures with these flags, and the one that builds."""


@dataclass(frozen=True)
class Project:
    system: str
    sdist: Sdist
    steps: Callable[[Path, list[str]], Steps]
    folder: str = ""  # A CMake build folder, which is judged as it is, without a recording.
    image: str = ""  # A file made from the program, which the gate must give byte for byte.


def lua(source: Path, flags: list[str]) -> Steps:
    own = shlex.join(["-Oz", "-DLUA_USE_POSIX", *flags])
    make = ["make", JOBS, f"CC={CONTEXT.toolchain.clang}", f"CFLAGS={own}", "MYLIBS="]
    return [*make, "clean"], make


def pkgconf(source: Path, flags: list[str]) -> Steps:
    """The flags go into the project's file."""
    start = re.compile(r"(?m)^(add_project_arguments.*# Ours\n)?(?=cc = )")
    line = f"add_project_arguments({flags}, language: 'c') # Ours\n"
    file = source / "meson.build"
    file.write_text(start.sub(lambda _: line, file.read_text(), count=1))
    own = "-Dc_args=-Oz"
    return ["meson", "setup", "out", "--buildtype=plain", own], ["ninja", JOBS, "-C", "out"]


def skia(source: Path, flags: list[str]) -> Steps:
    tools = f'cc="{CONTEXT.toolchain.clang}" cxx="{CONTEXT.toolchain.clangxx}"'
    options = f"{tools} extra_cflags={json.dumps(['-Oz', *flags])} is_official_build=true"
    configure = [
        "gn",
        "gen",
        "out",
        f"--args={options} skia_compile_sksl_tests=false skia_lex=true",
    ]
    return configure, ["ninja", JOBS, "-C", "out", "sksllex"]


def _cmake(source: Path, language: str, flags: Sequence[str], *options: str) -> Steps:
    own = f"-DCMAKE_{language}_FLAGS_MINSIZEREL={shlex.join(['-Oz', '-DNDEBUG', *flags])}"
    configure = ["cmake", f"-S{source}", "-Bout", "-GNinja", "-DCMAKE_BUILD_TYPE=MinSizeRel", own]
    return [*configure, *options], ["ninja", JOBS, "-C", "out"]


def libuv(source: Path, flags: list[str]) -> Steps:
    return _cmake(source, "C", flags, "-DLIBUV_BUILD_TESTS=OFF", "-DLIBUV_BUILD_SHARED=ON")


def imgui(source: Path, flags: list[str]) -> Steps:
    project = PROGRAMS["imgui-cortex-m4"].prepare(source)
    cross = CORTEX_M4.flags().cmake
    lines = ['set({} "{}")'.format(*option[2:].split("=")) for option in cross]
    lines += [f'set(CMAKE_C_COMPILER "{CONTEXT.toolchain.clang}")']
    lines += [f'set(CMAKE_CXX_COMPILER "{CONTEXT.toolchain.clangxx}")']
    (file := source.with_name("cortex-m4.cmake")).write_text("\n".join(lines))
    own = [each for each in project.options if each not in cross and "MINSIZEREL" not in each]
    return _cmake(project.source, "CXX", flags, f"-DCMAKE_TOOLCHAIN_FILE={file}", *own)


def libuv_by_libtool(source: Path, flags: list[str]) -> Steps:
    if not (source / "configure").exists():
        process.run(["sh", "autogen.sh"], "cannot make the configure script.", cwd=source)
    own = shlex.quote(f"CFLAGS={' '.join(['-Oz', *flags])}")
    configure = f"mkdir out && cd out && sh ../configure --disable-static {own}"
    return ["sh", "-c", configure], ["make", JOBS, "-C", "out"]


def stripped_imgui(source: Path, flags: list[str]) -> Steps:
    configure, build = imgui(source, flags)
    program, tool = PROGRAMS["imgui-cortex-m4"].binary, CONTEXT.toolchain.tool
    strip = f"{tool('llvm-strip')} out/{program}"
    image = f"{tool('llvm-objcopy')} -O binary out/{program} out/image.bin"
    return configure, ["sh", "-c", f"{shlex.join(build)} && {strip} && {image}"]


PROJECTS = {
    "lua": Project("Make", PROGRAMS["lua"].sdist, lua),
    "pkgconf": Project(
        "Meson",
        Sdist(
            "pkgconf",
            "3.0.7.post0",
            "26db22dbba85a818604ff49260c98748af9ded2d145eb6688dbc6ace055a1668",
            "subprojects/pkgconf",
        ),
        pkgconf,
    ),
    "skia": Project(
        "GN",
        Sdist(
            "skia-pathops",
            "0.9.2",
            "4b6d8459f6f4a69282cb26fca0c2bb0b321cc58a9bf9cc6579a52a391edc0319",
            "src/cpp/skia-builder/skia",
        ),
        skia,
    ),
    "libuv": Project("CMake, shared library", LIBUV, libuv, "out"),
    "imgui": Project("CMake, Cortex-M4", PROGRAMS["imgui-cortex-m4"].sdist, imgui, "out"),
    "libtool": Project("Automake and libtool", LIBUV, libuv_by_libtool),
    "stripped": Project(
        "CMake, Cortex-M4, stripped",
        PROGRAMS["imgui-cortex-m4"].sdist,
        stripped_imgui,
        image="out/image.bin",
    ),
}


def timed(argv: Sequence[str | Path], source: Path) -> float:
    began = time.monotonic()
    process.run(argv, "the build failed.", cwd=source)
    return time.monotonic() - began


def measure(name: str, project: Project, out: Path, repeats: int) -> str:
    """A row of the table of times, or with no `repeats` of that of sizes."""
    source = sample.unpack(project.sdist, out / name / "source", LOG)
    recording = out / name / "recording"

    def build(flags: list[str], *wrapper: str | Path) -> float:
        configure, command = project.steps(source, flags)
        shutil.rmtree(source / "out", ignore_errors=True)
        process.run(configure, "cannot configure.", cwd=source)
        return timed([*wrapper, *command], source)

    def judge(*options: str | Path) -> list[dict[str, object]]:
        judged = source / project.folder if project.folder else recording
        argv = [*MLINLINE, "evaluate", judged, "--out", out / name / "gate", *options]
        (out / name / "gate/report.json").unlink(missing_ok=True)
        if (done := process.attempt(argv)).returncode > 1:
            sys.exit(done.stdout)
        report = json.loads((out / name / "gate/report.json").read_text())
        return [row | {"flags": report["flags"]} for row in report["binaries"]]

    def sizes(rows: list[dict[str, object]]) -> list[int]:
        paths = (source / project.folder / str(row["name"]) for row in rows)
        return [symbols.text_bytes(CONTEXT.toolchain, path) for path in paths]

    recorded, plain = [], []
    for _ in range(repeats or 1):
        recorded.append(build([], *MLINLINE, "record", "--out", recording, "--"))
        plain += [build([])] if repeats else []
    if repeats:
        ours, theirs = min(recorded), min(plain)
        return f"| {name} | {theirs:.1f} | {ours:.1f} | {ours / theirs - 1:+.0%} |"
    stamps = {path: path.lstat().st_mtime_ns for path in source.rglob("*")}
    Policy.of(HEURISTIC).save(out / "heuristic")
    same = judge("--policy", out / "heuristic")
    rows = judge(*([f"--check=cksum {project.image}"] if project.image else []))
    untouched = stamps == {path: path.lstat().st_mtime_ns for path in source.rglob("*")}
    build([])
    before = sizes(rows)
    build(shlex.split(str(rows[0]["flags"])))
    after = sizes(rows)
    reported = [[row[key] for row in rows] for key in ("baseline_bytes", "policy_bytes")]
    folders = [source, out / name / "gate/policy"] if project.image else []
    images = [folder / project.image for folder in folders]
    checks = [
        reported == [before, after] and len({path.read_bytes() for path in images}) <= 1,
        all(r["baseline_bytes"] == r["policy_bytes"] for r in same),
        untouched,
    ]
    cells = [name, project.system, str(len(rows)), f"{sum(before):,}", f"{sum(after):,}"]
    cells += ["yes" if each else "**NO**" for each in checks]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=PROJECTS, default=PROJECTS)
    parser.add_argument(
        "--time", type=int, default=0, metavar="N", help="only time N builds of each"
    )
    options = parser.parse_args()
    os.environ.update(CC=str(CONTEXT.toolchain.clang), CXX=str(CONTEXT.toolchain.clangxx))
    rows = []
    for name in options.only:
        rows.append(measure(name, PROJECTS[name], options.out.resolve(), options.time))
        print(rows[-1], flush=True)
    sys.exit(any("**NO**" in row for row in rows))


if __name__ == "__main__":
    main()
