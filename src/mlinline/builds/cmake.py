"""Reads a CMake build folder's configuration, and builds a project in a folder of ours."""

import contextlib
import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.compile.flags import quietly
from mlinline.corpus import database
from mlinline.sandbox import Boundary
from mlinline.support import (
    Format,
    MlinlineError,
    files,
    limits,
    process,
    require_outside,
    require_replaceable,
)
from mlinline.toolchain import Context, Toolchain, build_tools

MODULE = Path(__file__).resolve().with_name("mlinline.cmake")

_CACHE = "CMakeCache.txt"
_RECORD = "mlinline-build.json"
_FORMAT = Format("build record", "Delete its folder, and run `mlinline build` again.")
_PRIVATE = ".mlinline"
_API = Path(".cmake/api/v1")
_LANGUAGES = ("C", "CXX")
_FOR_SIZE = (
    "-DCMAKE_BUILD_TYPE=MinSizeRel",
    *(f"-DCMAKE_{language}_FLAGS_MINSIZEREL=-Oz -DNDEBUG" for language in _LANGUAGES),
)
_FOR_SPEED = (
    "-DCMAKE_BUILD_TYPE=Release",
    *(f"-DCMAKE_{language}_FLAGS_RELEASE=-O2 -DNDEBUG" for language in _LANGUAGES),
)
# CMake reads these only when it first configures a folder.
_VARIABLES = ("CFLAGS", "CXXFLAGS", "ASMFLAGS", "LDFLAGS", "CMAKE_TOOLCHAIN_FILE")
_GENERATOR_ENTRIES = ("CMAKE_MAKE_PROGRAM", "CMAKE_CONFIGURATION_TYPES")


@dataclass(frozen=True)
class Cache:
    """A build folder's CMakeCache.txt."""

    folder: Path
    entries: dict[str, tuple[str, str]]  # Each name's type and value.

    @staticmethod
    def of(folder: Path) -> "Cache":
        if not is_cmake_build(folder):
            raise MlinlineError(
                f"{folder} is neither a recording nor a CMake build folder. Make one with "
                "`mlinline record --out DIR -- COMMAND`, with CMake, or with `mlinline build`."
            )
        text = os.fsdecode(files.as_utf8(limits.read_bytes(folder / _CACHE)))
        rows = re.findall(
            r'(?m)^"?([^#/\s"][^:="\n]*)"?:(\w+)=(.*?)[ \t]*$', "\n".join(text.splitlines())
        )
        cache = Cache(folder, {name: (kind, value) for name, kind, value in rows})
        if not cache["CMAKE_HOME_DIRECTORY"] or not (cache.source / "CMakeLists.txt").is_file():
            raise MlinlineError(
                f"the sources of {folder} are gone ({cache.source}). Configure it again."
            )
        return cache

    def __getitem__(self, name: str) -> str:
        value = self.entries.get(name, ("", ""))[1]
        return value[1:-1] if re.fullmatch(r"'.*\s'", value) else value

    @property
    def source(self) -> Path:
        return Path(self["CMAKE_HOME_DIRECTORY"])

    def options(self, copy: Path | None) -> dict[str, str]:
        """The options that configure the same build in the folder `copy`, or in any other.

        None may lead into this tree, as FetchContent's do, or the other build would write there.
        """
        options = {}
        for name, (kind, _) in self.entries.items():
            value, inside = self[name], self._below(self[name])
            if name.startswith("FETCHCONTENT_SOURCE_DIR_") and not value:
                fetched = f"{name.removeprefix('FETCHCONTENT_SOURCE_DIR_').lower()}-src"
                path = Path(self["FETCHCONTENT_BASE_DIR"], fetched)
                value = str(path) if path.is_dir() else ""  # Only read, and not downloaded again.
            elif name == "FETCHCONTENT_BASE_DIR" and inside is None:
                continue
            elif inside is not None and not os.path.isfile(value):
                if not copy:
                    continue
                value = str(copy / inside)
            if kind not in ("INTERNAL", "STATIC"):
                options[name] = f"-D{name}:{kind}={value}"
        return options

    def _below(self, value: str) -> Path | None:
        """The part of a path that is below the folder, however either is spelled."""
        if not value.startswith("/"):
            return None
        path, folder = Path(os.path.realpath(value)), self.folder.resolve()
        is_source = path.is_relative_to(source := self.source.resolve()) and source == folder
        return path.relative_to(folder) if path.is_relative_to(folder) and not is_source else None


@dataclass(frozen=True)
class Project:
    source: Path
    options: tuple[str, ...]
    targets: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()  # Added to every compile and link.

    @staticmethod
    def for_size(source: Path, options: Sequence[str], targets: Sequence[str]) -> "Project":
        """The project in `source` at -Oz, unless `options` say otherwise."""
        if not (source / "CMakeLists.txt").is_file():
            raise MlinlineError(f"{source} has no CMakeLists.txt. Give a CMake project's folder.")
        return Project(source.resolve(), (*_FOR_SIZE, *options), tuple(targets))

    @staticmethod
    def for_speed(source: Path, options: Sequence[str], targets: Sequence[str]) -> "Project":
        """The same at -O2."""
        return replace(Project.for_size(source, (), targets), options=(*_FOR_SPEED, *options))

    @staticmethod
    def of_build(folder: Path) -> "Project":
        """The project as the CMake build in `folder` configures it."""
        folder = folder.resolve()
        if is_ours(folder):
            with _FORMAT.reading(folder / _RECORD):
                _FORMAT.check(record := limits.read_json(folder / _RECORD), folder)
                lists = (
                    tuple(map(os.fspath, list.copy(record[key])))
                    for key in ("options", "targets", "project_flags")
                )
                return Project(Path(record["source"]), *lists)
        cache = Cache.of(folder)
        options = cache.options(None).items()
        return Project(cache.source, tuple(o for n, o in options if n not in _GENERATOR_ENTRIES))


def is_cmake_build(folder: Path) -> bool:
    return (folder / _CACHE).is_file()


def is_ours(folder: Path) -> bool:
    return (folder / _RECORD).is_file()


def _record(project: Project, toolchain: Toolchain) -> dict[str, object]:
    return {
        **_FORMAT.stamp,
        "source": str(project.source),
        "options": list(project.options),
        "targets": list(project.targets),
        "project_flags": list(project.flags),
        "compiler": f"{toolchain.prefix}: {toolchain.banner}",
        "environment": {name: os.environ.get(name, "") for name in _VARIABLES},
    }


def boundary(out: Path, is_repeat: bool) -> Boundary:
    """For CMake in a folder of ours. What the project writes elsewhere goes to a layer in it.

    A build that the user has asked for may use the network. One that we repeat may not.
    """
    (scratch := out / _PRIVATE / "tmp").mkdir(parents=True, exist_ok=True)
    layer = out / _PRIVATE / "layer"
    within = Boundary(scratch, (out,), layer, needs_layer=True, may_reach_out=not is_repeat)
    for ours in list(within.root.rglob("*")):  # It must not hide what the user has changed since.
        with contextlib.suppress(OSError):
            theirs = Path("/", ours.relative_to(within.root))
            if theirs.lstat().st_ctime_ns > ours.lstat().st_ctime_ns and not theirs.is_dir():
                ours.unlink()
    return within


def ask_for_model(out: Path) -> None:
    files.write_bytes(out / _API / "query/codemodel-v2", b"")


def _claim(out: Path, project: Project, toolchain: Toolchain) -> None:
    """Make `out` a build folder of ours, emptied unless it holds the same build."""
    require_replaceable(out, is_ours, "a build that mlinline made")
    require_outside(out, project.source)
    record = _record(project, toolchain)
    if is_ours(out):
        with contextlib.suppress(ValueError):
            if limits.read_json(out / _RECORD) == record:
                return
    files.remove_folder(out)
    with files.staged_folder(out) as draft:
        files.write_json(draft / _RECORD, record)
        ask_for_model(draft)


def configured(project: Project, out: Path, context: Context) -> list[str | Path]:
    """Configure the project in `out`, and return the command that builds it."""
    out, toolchain, progress = out.resolve(), context.toolchain, context.progress
    _claim(out, project, toolchain)
    launchers = []
    if project.flags:
        # A launcher reaches every compile, whatever the project does to CMake's flag variables.
        script = out / "mlinline-launcher.sh"
        line = shlex.join(quietly(list(project.flags)))
        files.write_bytes(script, f'#!/bin/sh\nexec "$@" {line}\n'.encode())
        launchers = [
            f"-DCMAKE_{language}_{tool}_LAUNCHER=/bin/sh;{script}"
            for language in _LANGUAGES
            for tool in ("COMPILER", "LINKER")
        ]

    cmake = build_tools.ensure("cmake", progress)
    configure: list[str | Path] = [cmake, "-S", project.source, "-B", out, "-G", "Ninja"]
    configure += [
        "-DCMAKE_CXX_SCAN_FOR_MODULES=OFF",
        *project.options,
        f"-DCMAKE_MAKE_PROGRAM={build_tools.ensure('ninja', progress)}",
        *launchers,
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
    ]
    progress.note(f"Building {project.source} in {out}")
    # These give way to a compiler that an option or a toolchain file names.
    ours = {"CC": str(toolchain.clang), "CXX": str(toolchain.clangxx)}
    failure = f"CMake cannot configure {project.source}. Check its options."
    process.run(configure, failure, env=ours, within=boundary(out, is_repeat=False))
    clang_of(out)
    targets = ["--target", *project.targets] if project.targets else []
    return [cmake, "--build", out, "--parallel", str(context.jobs), *targets]


def run_build(argv: Sequence[str | Path], out: Path, failure: str, is_repeat: bool) -> None:
    # A cache would be filled in the layer, where nobody finds it.
    env = {"CCACHE_DISABLE": "1"}
    process.run(argv, failure, env=env, within=boundary(out.resolve(), is_repeat))


def build(project: Project, out: Path, context: Context) -> list[str]:
    """Build in `out`, and return the executables and shared libraries that came of it."""
    argv = configured(project, out := out.resolve(), context)
    names = [name for each in configurations(out).values() for name in each.programs]
    if outside := [name for name in names if os.path.isabs(name)]:
        raise MlinlineError(
            f"the project writes {outside[0]} outside its build folder, where mlinline changes "
            "nothing. Build it yourself, and give mlinline that build folder."
        )
    run_build(argv, out, f"{project.source} does not build. Mend it.", is_repeat=False)
    _correct_database(out / database.FILE_NAME, project.flags)
    return sorted(name for name in names if (out / name).is_file())


def _correct_database(path: Path, flags: Sequence[str]) -> None:
    """Drop the entries for targets that were not built, and add what the launcher adds."""

    def built(row: dict[str, str]) -> bool:
        words = shlex.split(row["command"])
        return "-o" not in words or Path(row["directory"], words[words.index("-o") + 1]).exists()

    if path.exists():
        added = f" {shlex.join(flags)}" if flags else ""
        rows = filter(built, json.loads(path.read_bytes()))
        files.write_json(
            path, [row | {"command": row["command"].removesuffix(added) + added} for row in rows]
        )


def clang_of(out: Path) -> Path | None:
    """A configured folder's compiler. Raises MlinlineError if that is not Clang."""
    clang = None
    for file in sorted(out.glob("CMakeFiles/*/CMakeC*Compiler.cmake")):
        text = os.fsdecode(file.read_bytes())
        facts = dict(re.findall(r'set\(CMAKE_(?:C|CXX)_(COMPILER(?:_ID)?) "(.+)"\)', text))
        if "Clang" not in (kind := facts.get("COMPILER_ID", "Clang")):
            raise MlinlineError(
                f"the project's compiler is {kind}, and a policy needs Clang. Configure it with "
                "CC=clang CXX=clang++, or with a toolchain file that names Clang."
            )
        clang = Path(facts["COMPILER"]) if "COMPILER" in facts else clang
    return clang


@dataclass(frozen=True)
class Configuration:
    programs: list[str]  # That it would link. One outside the folder has its absolute path.
    compiles: list[list[str]]  # The flags of each group of sources.


def configurations(out: Path) -> dict[str, Configuration]:
    """Those of a folder of ours."""
    reply = out / _API / "reply"
    model = limits.read_json(max(reply.glob("codemodel-v2-*.json"), key=os.path.getmtime))
    names = {}
    for configuration in model["configurations"]:
        own = names[configuration["name"]] = Configuration([], [])
        for target in (limits.read_json(reply / t["jsonFile"]) for t in configuration["targets"]):
            if target.get("imported") or not (paths := target.get("artifacts")):
                continue
            if target["type"] in ("EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY"):
                place = (out / paths[0]["path"]).resolve()
                own.programs.append(paths[0]["path"] if place.is_relative_to(out) else str(place))
            for group in target.get("compileGroups", ()):
                parts = group.get("compileCommandFragments", ())
                own.compiles.append([word for part in parts for word in part["fragment"].split()])
    return names


def link_flags(folder: Path) -> str:
    manifest = folder / "build.ninja"
    text = manifest.read_text(errors="replace") if manifest.is_file() else ""
    return " ".join(re.findall(r"^\s+LINK_(?:FLAGS|ARGS|LIBRARIES) = (.*)", text, re.MULTILINE))


def require_apart(out: Path, build: Path) -> None:
    if out.resolve().is_relative_to(build.resolve()):
        raise MlinlineError(
            f"{out} is inside the build tree {build}, which mlinline never changes. "
            "Give --out a folder elsewhere."
        )
