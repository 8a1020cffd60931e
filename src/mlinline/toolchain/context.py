"""What every piece of work needs to know."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

from mlinline.support import SILENT, Progress, process
from mlinline.toolchain import llvm as toolchains
from mlinline.toolchain import plugin


@dataclass(frozen=True)
class Context:
    """The options common to all commands."""

    jobs: int = field(default_factory=process.default_jobs)
    seed: int = 0
    llvm: Path | None = None
    progress: Progress = SILENT

    @functools.cached_property
    def toolchain(self) -> toolchains.Toolchain:
        trial = functools.partial(plugin.try_once, progress=self.progress)
        return toolchains.find(self.llvm, progress=self.progress, trial=trial)
