"""A CMake project: a folder, a git repository, or the toolkit's sample."""

from collections.abc import Mapping
from typing import Any

from recipe_engine.config_types import Path

from .base import ExtractIr
from .project import Project

# The sample exports nothing, and compares no functions' addresses. Nobody knows that of another.
_HIDDEN = ("-DCMAKE_C_VISIBILITY_PRESET=hidden", "-DCMAKE_CXX_VISIBILITY_PRESET=hidden")
_BESIDE_SAMPLES_LTO = (
    "-ffunction-sections -fdata-sections -fuse-ld=lld -Wl,--gc-sections -Wl,--icf=all"
)


class CMakeProject(Project):
    def __init__(self, m: Any, props: Any) -> None:
        super().__init__(m, props)
        self._options = list(props.cmake_options)
        self._built: Path | str = ""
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

    def build(self, clang: Path | str, extract_ir: ExtractIr | None = None) -> list[Path | str]:
        assert not extract_ir, "only Fuchsia's build embeds bitcode"
        options = {
            "out": self._build_dir,
            "cmake_option": self._options,
            "target": list(self._props.targets),
            "llvm": clang,
            "jobs": self._props.jobs,
        }
        if not self._built and self.is_profiled:
            self._built = self._profile(self._source, options)
        elif not self._built:
            if self._props.lto:
                options["cmake_option"] = [*self._options, *self._lto_options(options)]
            self._m.toolkit("build at -Oz", "build", self._source, **options)
            self._built = self._build_dir
        return [self._built]

    def _lto_options(self, options: Mapping[str, Any]) -> list[str]:
        lto, script = self._props.lto, self._m.codebase.resource("lto.cmake")
        line = f"-flto={lto} {_BESIDE_SAMPLES_LTO}" if self._is_sample else self._advised(options)
        return [f"-DCMAKE_PROJECT_INCLUDE={script}", f"-DMLINLINE_LTO_FLAGS={line}"]

    def _advised(self, options: Mapping[str, Any]) -> str:
        """The flags for LTO with which the project keeps all that it has without them."""
        m, props, plain = self._m, self._props, self._m.infra.work_dir / "without_lto"
        m.toolkit("build without LTO", "build", self._source, **{**options, "out": plain})
        advice = m.toolkit(
            "try LTO",
            "advise",
            plain,
            lto=props.lto,
            binary=self._binaries,
            check_arg=self._check,
            llvm=options["llvm"],
            jobs=props.jobs,
        )
        if advice["failures"]:
            raise m.step.StepFailure(
                f"`lto` is not safe for this project: {advice['failures'][0]}. Mend that, or "
                "remove `lto` and put any flags of your own in `cmake_options`."
            )
        line = " ".join(rung["flags"] for rung in advice["rungs"] if rung["kept"]).strip()
        m.step.active_result.presentation.step_text = line
        return line
