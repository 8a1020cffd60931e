"""A CMake project: a folder, a git repository, or the toolkit's sample."""

from collections.abc import Generator, Mapping
from typing import Any

from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine.config_types import Path
from RECIPE_MODULES.mlinline.toolkit.api import Call, Task

from .project import Project

# The sample exports nothing, and compares no functions' addresses. Nobody knows that of another.
_HIDDEN = ("-DCMAKE_C_VISIBILITY_PRESET=hidden", "-DCMAKE_CXX_VISIBILITY_PRESET=hidden")
_BESIDE_SAMPLES_LTO = (
    "-ffunction-sections -fdata-sections -fuse-ld=lld -Wl,--gc-sections -Wl,--icf=all"
)


class CMakeProject(Project):
    def __init__(self, m: Any, props: InputProperties, *folders: Path) -> None:
        super().__init__(m, props, *folders)
        self._options = list(props.cmake_options)
        self._is_sample = not (props.source_dir or props.git_url)
        if props.source_dir:
            self._source = m.infra.user_path(props.source_dir)
        elif self._is_sample:
            self._fetch_sample()

    def _fetch_sample(self) -> None:
        sample = self._m.toolkit("fetch sample", "sample", out=self._source)
        self._source, self.revision = sample["source"], f"{sample['name']}-{sample['version']}"
        hidden = _HIDDEN if self._props.lto else ()
        self._options = [*sample["cmake_options"], *hidden, *self._options]
        self._binaries = self._binaries or list(sample["binaries"])
        self._check = self._check or list(sample["check"])

    def steps(self, clang: Path | str) -> Task:
        options = {
            "out": self._build_dir,
            "cmake_option": self._options,
            "target": list(self._props.targets),
            "llvm": clang,
            "jobs": self._props.jobs,
        }
        if self.has_profile:
            yield from self._profile(self._source, options)
            return
        options["cross"] = self._props.cross
        if lto := self._props.lto:
            line = (
                f"-flto={lto} {_BESIDE_SAMPLES_LTO}"
                if self._is_sample
                else (yield from self._advised(options))
            )
            script = self._m.codebase.resource("lto.cmake")
            added = [f"-DCMAKE_PROJECT_INCLUDE={script}", f"-DMLINLINE_LTO_FLAGS={line}"]
            options["cmake_option"] = [*self._options, *added]
        yield Call("build at -Oz", "build", [self._source], options)

    def _advised(self, options: Mapping[str, Any]) -> Generator[Call, Any, str]:
        """The flags for LTO with which the project keeps all that it has without them."""
        m, plain = self._m, self._root / "without_lto"
        yield Call("build without LTO", "build", [self._source], {**options, "out": plain})
        trial = {"lto": self._props.lto, "binary": self._binaries, "check_arg": self._check}
        trial |= {"llvm": options["llvm"], "jobs": options["jobs"]}
        advice = yield Call("try LTO", "advise", [plain], trial)
        if advice["failures"]:
            raise m.step.StepFailure(
                f"`lto` is not safe for this project: {advice['failures'][0]}. Mend that, or "
                "remove `lto` and put any flags of your own in `cmake_options`."
            )
        line = " ".join(rung["flags"] for rung in advice["rungs"] if rung["kept"]).strip()
        if self._is_alone:
            m.step.active_result.presentation.step_text = line
        return line
