"""Builds a CMake project with the toolchain, in a folder of ours."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.compile.flags import Flags, quietly
from mlinline.corpus import Corpus, Skipped, database, extract
from mlinline.support import Format, MlinlineError, files, limits, process, require_replaceable
from mlinline.toolchain import Context, Toolchain, build_tools

_CACHE = "CMakeCache.txt"
_RECORD = "mlinline-build.json"
_FORMAT = Format("build record", "Delete its folder, and run `mlinline build` again.")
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
# Cache entries that belong to another build's compiler or generator.
_NOT_COPIED = re.compile(
    r"CMAKE_(MAKE_PROGRAM|CONFIGURATION_TYPES|\w+_COMPILER(_AR|_RANLIB|_CLANG_SCAN_DEPS)?)"
)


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
                lists = (tuple(record[key]) for key in ("options", "targets", "project_flags"))
                return Project(Path(record["source"]), *lists)
        if not is_cmake_build(folder):
            raise MlinlineError(
                f"{folder} is not a CMake build folder: it has no {_CACHE}. "
                "Configure the project with CMake, or make one with `mlinline build`."
            )
        text = (folder / _CACHE).read_text(errors="surrogateescape")
        entries = re.findall(r"^([^#/\s][^:=\n]*):(\w+)=(.*)$", text, re.MULTILINE)
        source = next((value for name, _, value in entries if name == "CMAKE_HOME_DIRECTORY"), "")
        if not source or not Path(source, "CMakeLists.txt").is_file():
            raise MlinlineError(f"the sources of {folder} are gone ({source}). Configure it again.")
        # A path into the user's build tree, such as FetchContent's, would have us write there.
        in_tree = re.compile(re.escape(str(folder)) + "(/|$)")
        options = tuple(
            f"-D{name}:{kind}={value}"
            for name, kind, value in entries
            if kind not in ("INTERNAL", "STATIC")
            and not _NOT_COPIED.fullmatch(name)
            and not (in_tree.match(value) and not Path(value).is_file())
        )
        return Project(Path(source), options)


def is_cmake_build(folder: Path) -> bool:
    return (folder / _CACHE).is_file()


def is_ours(folder: Path) -> bool:
    return (folder / _RECORD).is_file()


def _record(project: Project, toolchain: Toolchain, flags: Sequence[str]) -> dict[str, object]:
    return {
        **_FORMAT.stamp,
        "source": str(project.source),
        "options": list(project.options),
        "targets": list(project.targets),
        "project_flags": list(project.flags),
        "compiler": f"{toolchain.prefix}: {toolchain.banner}",
        "flags": list(flags),
    }


def is_built_as(folder: Path, project: Project, toolchain: Toolchain) -> bool:
    """Whether `folder` is ours, and holds `project` as this toolchain builds it unaided."""
    wanted = _record(project, toolchain, ())
    return is_ours(folder) and json.loads((folder / _RECORD).read_text()) == wanted


def build(
    project: Project,
    out: Path,
    context: Context,
    *,
    flags: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
) -> list[str]:
    """Build in `out`, and return the executables and shared libraries that came of it.

    `flags` are added to every compile and link, which makes the build start afresh.
    """
    out, toolchain, progress = out.resolve(), context.toolchain, context.progress
    require_replaceable(out, is_ours, "a build that mlinline made")
    if flags or not is_built_as(out, project, toolchain):
        files.remove_folder(out)
        with files.staged_folder(out) as draft:
            files.write_json(draft / _RECORD, _record(project, toolchain, flags))
    files.write_bytes(out / _API / "query/codemodel-v2", b"")
    launcher = ""
    if flags or project.flags:
        # A launcher reaches every compile, whatever the project does to CMake's flag variables.
        quiet = quietly([*project.flags, *flags])
        script = out / "mlinline-launcher.sh"
        files.write_bytes(script, f'#!/bin/sh\nexec "$@" {shlex.join(quiet)}\n'.encode())
        launcher = f"/bin/sh;{script}"

    cmake = build_tools.ensure("cmake", progress)
    configure: list[str | Path] = [cmake, "-S", project.source, "-B", out, "-G", "Ninja"]
    configure += [
        "-DCMAKE_CXX_SCAN_FOR_MODULES=OFF",
        *project.options,
        f"-DCMAKE_MAKE_PROGRAM={build_tools.ensure('ninja', progress)}",
        f"-DCMAKE_C_COMPILER={toolchain.clang}",
        f"-DCMAKE_CXX_COMPILER={toolchain.clangxx}",
        *(
            f"-DCMAKE_{language}_{tool}_LAUNCHER={launcher}"
            for language in _LANGUAGES
            for tool in ("COMPILER", "LINKER")
        ),
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
    ]
    progress.note(f"Building {project.source} in {out}" + (" with a policy" if flags else ""))
    process.run(configure, f"CMake cannot configure {project.source}. Check its options.")
    targets = ["--target", *project.targets] if project.targets else []
    process.run(
        [cmake, "--build", out, "--parallel", str(context.jobs), *targets],
        f"{project.source} does not build with Clang {toolchain.version}.",
        # A compiler cache that the project sets up itself would answer in the policy's place.
        env={"CCACHE_DISABLE": "1", "SCCACHE_RECACHE": "1", **(env or {})},
    )
    _correct_database(out / database.FILE_NAME, project.flags)
    return _binaries(out)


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


def _binaries(out: Path) -> list[str]:
    reply = out / _API / "reply"
    targets = [json.loads(path.read_bytes()) for path in reply.glob("target-*.json")]
    artifacts = [
        target["artifacts"][0]["path"]
        for target in targets
        if target["type"] in ("EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY")
        and not target.get("imported")
    ]
    if outside := [path for path in artifacts if Path(path).is_absolute() and Path(path).exists()]:
        raise MlinlineError(
            f"the project writes {outside[0]} outside its build folder, so two builds of it "
            "cannot be compared. Set its output folder to one below ${CMAKE_BINARY_DIR}."
        )
    return sorted(path for path in artifacts if (out / path).is_file())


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


class CMakeBuild:
    """A user's build tree may be stale or another compiler's, so it only configures ours."""

    def __init__(self, folder: Path, out: Path, context: Context) -> None:
        require_apart(out, folder)
        self._project, self._context = Project.of_build(folder), context
        # "before" and "policy" are of one length, since a program may hold its build's path.
        usable = is_built_as(folder, self._project, context.toolchain)
        self._before, self._after = folder if usable else out / "before", out.resolve() / "policy"

    def extract(self, out: Path) -> tuple[Corpus, Skipped]:
        return extract.extract([self.baseline()[0]], out, self._context, link_flags)

    def baseline(self) -> tuple[Path, list[str]]:
        return self._before, build(self._project, self._before, self._context)

    def remake(self, flags: Flags, env: Mapping[str, str]) -> Path:
        build(self._project, self._after, self._context, flags=flags.line, env=env)
        return self._after
