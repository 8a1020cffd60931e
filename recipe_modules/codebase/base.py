"""What the flow asks of a code base."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from PB.mlinline.training import Verdict
from recipe_engine.config_types import Path

POLICY_FILE = "policy.safetensors"
# The rivals of a new model, as the toolkit names them.
START, SHIPPED, IN_USE = "start", "shipped", "in use"


class Model(NamedTuple):
    policy_dir: Path
    packages: Mapping[str, Path] = {}  # By platform, if they have been made.


class ClangNeeds(NamedTuple):
    """What a trainer needs of a Clang that is built from source."""

    defines: Mapping[str, Any]
    install_targets: Sequence[str] = ()


# Given an `llvm.builder`, builds any libraries that the Clang must link.
NeedsOf = Callable[[Any], ClangNeeds]
# Given a build's name and its compilation database, reads the bitcode out of its objects.
ExtractIr = Callable[[str, Path], None]


def archive_report(m: Any, folder: Path) -> str:
    """Archives the report that is in `folder`, and returns where a reader finds it."""
    kept = m.infra.work_dir / "report"
    m.file.ensure_directory("make report folder", kept)
    for name in ("report.html", "report.json"):
        m.file.copy(f"copy {name}", folder / name, kept / name)
    digest = m.cas_util.upload(kept, "archive report", output_property="report_cas")
    place = m.cas_util.location(digest) if m.infra.on_builder else str(kept / "report.html")
    m.step.active_result.presentation.links["report"] = (
        place if m.infra.on_builder else f"file://{place}"
    )
    return place


class Codebase(abc.ABC):
    """Checked-out code. Making one runs the steps that fetch it."""

    # The CIPD package of its policy, unless a property names another.
    default_prefix: str
    # The trainer, unless a property names another.
    default_trainer: str
    # The disk space that a run needs, unless a property says otherwise.
    default_free_gb: int
    # A commit if `in_git`. Otherwise a label, which may stand for different code on each run.
    revision: str
    in_git: bool
    # What is known of the compiler.
    compiler = ""
    # Whether a profile keeps the policy out of hot code.
    has_profile = False
    # Whether `measure` needs the package for this host.
    needs_package = False

    @property
    def programs(self) -> list[str]:
        """Which of the programs that `build` links to train for. Empty for all."""
        return []

    @abc.abstractmethod
    def provide_clang(self, needs_of: NeedsOf) -> Path | str:
        """Returns the prefix of the Clang to train with, or "" to leave it to the toolkit."""

    @abc.abstractmethod
    def build(self, clang: Path | str, extract_ir: ExtractIr | None = None) -> list[Path | str]:
        """Builds without a model, and returns build folders, recordings or compilation databases.

        With `extract_ir`, objects embed their bitcode, and it is called after each build.
        """

    @abc.abstractmethod
    def measure(
        self, clang: Path | str, model: Model, rivals: Mapping[str, Model], corpus_dir: Path
    ) -> Verdict:
        """Links the code with no model and with each one, judges the table, and reports it.

        START and SHIPPED may win in the model's place. IN_USE is only compared with the winner.
        """

    @abc.abstractmethod
    def measure_again(self, model: Model, in_use: Model) -> Verdict:
        """Judges two published models on the build that `measure` has used. It writes no report."""
