import difflib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine import recipe_api

_FUCHSIA_NEEDS = ("manifest", "remote")
_FUCHSIA_BUILDS = ("architectures", "fint_params_paths")
_ARCHITECTURES = ("arm64", "x64")
_FUCHSIA = (
    *_FUCHSIA_NEEDS,
    *_FUCHSIA_BUILDS,
    "project",
    "revision",
    "num_iterations",
    "mlgo_image",
)
_NEED_PROFILE = ("cold_cutoff_percent", "supplement_workloads", "supplement_prefixes")
_NEED_WORKLOADS = ("max_slowdown_percent", "timing_repeats")
_CMAKE = ("cmake_options", "targets", "lto", "cross")
_PROJECT = (
    "workloads",
    "profile",
    *_NEED_PROFILE,
    *_NEED_WORKLOADS,
    *_CMAKE,
    "source_dir",
    "git_url",
    "git_revision",
    "build_command",
    "binaries",
    "check",
    "llvm",
    "max_stack_growth_bytes",
    "code_bases",
)
_FOR_ALL_CODE_BASES = ("code_bases", "lto", "llvm", "max_stack_growth_bytes")
_ONLY_FOR = {
    "mlinline": (
        "budget_s",
        "rounds",
        "seed",
        "jobs",
        "cluster",
        "clone_heuristic",
        "plugin_features",
        "pipeline",
        "warmstart",
    ),
    "mlgo": ("num_iterations", "mlgo_image"),
}
_ZERO_IS_DEFAULT = ("budget_s", "jobs", "num_iterations", "cold_cutoff_percent", *_NEED_WORKLOADS)
_EXCLUSIVE = (
    ("source_dir", "git_url"),
    ("llvm", "toolchain_cas"),
    ("warmstart", "clone_heuristic"),
    _FUCHSIA_BUILDS,
)
# Properties that LUCI adds by itself, besides those that start with "$".
_FROM_LUCI = re.compile(r"recipe|repository|branch|buildername|buildnumber|bot_id|led_.*")
_PACKAGE_PART = r"(?!\.+(/|$))[a-z0-9_.-]+"


class OptionsApi(recipe_api.RecipeApi):
    def check(self, props: InputProperties) -> None:
        """Stops the build on properties that are unknown, incomplete or in conflict.

        Raises:
            StepFailure: naming the first problem and its cure.
        """
        given = {field.name for field, _ in props.ListFields()}
        codebase_problems = self._code_bases if props.code_bases else self._project
        codebase_problems = self._fuchsia if given & set(_FUCHSIA) else codebase_problems
        for problems in (
            _unknown(self.m.properties, props),
            self._warmstart(props),
            codebase_problems(props, given),
            _values(props, given),
        ):
            for problem in problems:
                raise self.m.step.StepFailure(problem)
        zeros = [name for name in _ZERO_IS_DEFAULT if name in self.m.properties.keys() - given]
        if zeros:
            text = f"0 means the default for {', '.join(zeros)}"
            self.m.step.empty("properties", self.m.step.WARNING, text, raise_on_failure=False)

    def of_code_bases(self, props: InputProperties) -> list[InputProperties]:
        """For each of `code_bases`, the properties of a run on that project alone."""
        found = []
        for entry in props.code_bases:
            own = type(props)(jobs=props.jobs, lto="" if entry.build_command else props.lto)
            fields = {field.name: value for field, value in entry.ListFields()}
            own.MergeFrom(type(props)(**{n: v for n, v in fields.items() if n in _PROJECT}))
            found.append(own)
        return found

    def _warmstart(self, props: InputProperties) -> Iterator[str]:
        path = self.m.infra.user_path(props.warmstart)
        if props.warmstart not in ("", "shipped") and not self.m.path.exists(path):
            yield f"`{path}` does not exist. Set `warmstart` to a policy file, or to shipped."
        yield from self._outside_work_dir(props, "warmstart")

    def _outside_work_dir(self, props: InputProperties, *names: str) -> Iterator[str]:
        work_dir = self.m.path.abspath(self.m.infra.work_dir)
        for name in names:
            path = self.m.infra.user_path(value := getattr(props, name))
            if value and f"{path}/".startswith(f"{work_dir}/"):
                yield f"`{name}` is in `{work_dir}`, which each run empties. Use another --workdir."

    def _code_bases(self, props: InputProperties, given: set[str]) -> Iterator[str]:
        for name in _PROJECT:
            if name in given and name not in _FOR_ALL_CODE_BASES:
                yield f"`{name}` is for one project. Move it into an entry of `code_bases`."
        if props.trainer == "mlgo":
            yield "The mlgo trainer works only on Fuchsia. Remove `trainer`."
        yield from self._outside_work_dir(props, "llvm")
        names = [entry.name.lower() for entry in props.code_bases]
        rows = zip(
            props.code_bases,
            self.of_code_bases(props),
            self.m.properties["code_bases"],
            strict=True,
        )
        for entry, own, raw in rows:
            yield from (f"In `code_bases`: {each}" for each in _unknown(raw, entry))
            if (
                not re.fullmatch(r"\w[\w-]*", entry.name, re.ASCII)
                or names.count(entry.name.lower()) > 1
            ):
                yield (
                    "Each of `code_bases` needs a `name` of its own, of letters, digits, _ and -. "
                    f"`{entry.name}` will not do."
                )
            fields = {field.name for field, _ in own.ListFields()}
            for problem in (*self._project(own, fields), *_values(own, fields)):
                yield f"`{entry.name}`: {problem}"
        if all(entry.held_out for entry in props.code_bases):
            yield "All of `code_bases` are held out. Add one to train on."

    def _fuchsia(self, props: InputProperties, given: set[str]) -> Iterator[str]:
        selector = next(name for name in _FUCHSIA if name in given)
        for name in _PROJECT:
            if name in given:
                yield (
                    f"`{selector}` selects Fuchsia, but `{name}` is for a project of your own. "
                    "Remove one. (Such a project takes `git_revision` and `rounds`.)"
                )
        for name in _FUCHSIA_NEEDS:
            if name not in given:
                yield f"`{selector}` selects Fuchsia, which needs `{name}` too."
        if not given & set(_FUCHSIA_BUILDS):
            yield f"`{selector}` selects Fuchsia. Set `architectures` or `fint_params_paths` too."
        for name in props.architectures:
            if name not in _ARCHITECTURES:
                yield (
                    f"The recipe has fint parameters for {' and '.join(_ARCHITECTURES)}, not for "
                    f"`{name}`. Name your own in `fint_params_paths`."
                )
        for name in sorted(props.fint_params_paths):
            if not re.fullmatch(r"\w[\w-]*", name):
                yield f"`{name}` in `fint_params_paths` names a folder. Use one such as x64."

    def _project(self, props: InputProperties, given: set[str]) -> Iterator[str]:
        if props.trainer == "mlgo":
            yield "The mlgo trainer works only on Fuchsia. Remove `trainer`, or set `manifest`."
        if props.git_revision and not props.git_url:
            yield "`git_revision` needs `git_url`."
        for name in (*_NEED_PROFILE, *_NEED_WORKLOADS):
            if name in given and not (props.workloads or (props.profile and name in _NEED_PROFILE)):
                yield f"`{name}` needs `workloads`."
        yield from self._outside_work_dir(props, "source_dir", "git_url", "llvm", "profile")
        yield from _build_command(props, given) if props.build_command else _lto(props)
        yield from _cross(props)
        if props.source_dir:
            source = self.m.infra.user_path(props.source_dir)
            if props.build_command and not self.m.path.exists(source):
                yield f"`{source}` does not exist. Set `source_dir` to the project's folder."
            if not (props.build_command or self.m.path.exists(f"{source}/CMakeLists.txt")):
                yield (
                    f"`{source}` has no CMakeLists.txt. Set `source_dir` to a CMake project, "
                    "or set `build_command`."
                )


def _unknown(given: Iterable[str], message: Any) -> Iterator[str]:
    # The engine drops them in silence, and a run with a mistyped one can waste hours.
    fields = message.DESCRIPTOR.fields_by_name
    is_top = "code_bases" in fields
    for name in sorted(given):
        if name in fields or (is_top and (name.startswith("$") or _FROM_LUCI.fullmatch(name))):
            continue
        close = difflib.get_close_matches(name, list(fields), n=1)
        hint = f"Did you mean `{close[0]}`?" if close else f"Known: {', '.join(sorted(fields))}."
        yield f"Unknown property `{name}`. {hint}"


def _build_command(props: InputProperties, given: set[str]) -> Iterator[str]:
    if not (props.source_dir or props.git_url):
        yield "`build_command` needs `source_dir` or `git_url`."
    if not props.build_command[0]:
        yield '`build_command` must start with a program, as in ["make", "-j8"].'
    for name in _CMAKE:
        if name in given:
            yield (
                f"`{name}` is for a project that the recipe builds with CMake, and "
                "`build_command` chooses its own flags and targets. Remove one."
            )


def _lto(props: InputProperties) -> Iterator[str]:
    if not props.lto:
        return
    if props.lto not in ("full", "thin"):
        yield f"`lto` is `{props.lto}`. Use full or thin."
    if props.workloads or props.profile:
        yield "A build with a profile cannot use `lto`. Remove it, or `workloads` and `profile`."
    if any(re.match(r"(-D)?CMAKE_PROJECT_INCLUDE[:=]", word) for word in props.cmake_options):
        yield (
            "`lto` sets CMAKE_PROJECT_INCLUDE, and so does `cmake_options`. "
            "Name your file in CMAKE_PROJECT_INCLUDE_BEFORE or CMAKE_PROJECT_<name>_INCLUDE."
        )


def _cross(props: InputProperties) -> Iterator[str]:
    if props.cross not in ("", "aarch64"):
        yield f"`cross` is `{props.cross}`. Use aarch64, or a toolchain file in `cmake_options`."
    if props.cross and (props.workloads or props.profile):
        yield "A build with a profile cannot use `cross`. Remove it, or `workloads` and `profile`."
    if props.cross and not (props.source_dir or props.git_url):
        yield "The sample's check cannot run with `cross`. Set `source_dir` or `git_url` too."


def _values(props: InputProperties, given: set[str]) -> Iterator[str]:
    trainer = props.trainer or ("mlgo" if props.manifest else "mlinline")
    if trainer not in _ONLY_FOR:
        yield f"`trainer` is `{trainer}`. Use mlinline or mlgo."
    for owner, names in _ONLY_FOR.items():
        for name in names:
            if name in given and owner != trainer:
                yield f"`{name}` is for the {owner} trainer, not for {trainer}. Remove it."
    if props.pipeline not in ("", "best", "own"):
        yield f"`pipeline` is `{props.pipeline}`. Use best or own."
    for first, second in _EXCLUSIVE:
        if {first, second} <= given:
            yield f"Set `{first}` or `{second}`, not both."
    for name in ("toolchain_cas", "corpus_cas", "policy_cas"):
        if name in given and not re.fullmatch(r"[0-9a-f]{64}/[0-9]+", getattr(props, name)):
            yield f"`{name}` must be a digest, HASH/SIZE, as in an earlier run's output properties."
    for name in ("min_gain_percent", "max_growth_percent"):
        if not 0 <= getattr(props, name) < 100:
            yield f"`{name}` must be at least 0 and under 100."
    if props.cipd_prefix and not re.fullmatch(
        f"(?!-){_PACKAGE_PART}(/{_PACKAGE_PART})*", props.cipd_prefix
    ):
        yield "`cipd_prefix` must be a package name: parts of a-z, 0-9, _, - and ., joined by /."
