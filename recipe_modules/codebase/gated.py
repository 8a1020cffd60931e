"""What all code bases share that the toolkit's own gate judges."""

import abc
from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format
from PB.mlinline.training import Verdict
from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine.config_types import Path

from .base import IN_USE, POLICY_FILE, START, Codebase, Model, NeedsOf, archive_report


class Gated(Codebase):
    default_prefix = "mlinline/model/inlining"
    default_trainer = "mlinline"
    default_free_gb = 2
    # What `build` makes and the gate reads: a build, a profile's folder, or a list of those.
    _build_dir: Path

    def __init__(self, m: Any, props: InputProperties) -> None:
        self._m, self._props = m, props
        self._clang: Path | str = ""

    def provide_clang(self, needs_of: NeedsOf) -> str:
        return self._props.llvm and self._m.infra.user_path(self._props.llvm)

    def measure(
        self, clang: Path | str, model: Model, rivals: Mapping[str, Model], corpus_dir: Path
    ) -> Verdict:
        # A run that started from an archived corpus has built nothing yet.
        self.build(clang)
        self._clang = clang
        out, props = self._m.infra.work_dir / "evaluation", self._props
        verdict = self._gate(model, rivals, out, corpus=corpus_dir)
        self._judged()
        verdict.report = archive_report(self._m, out)
        if self._m.infra.on_builder:
            # The flags name a file in the builder's cache, which no reader can reach.
            # The policy knows its own plan, so this command serves under LTO too.
            options = " --profile profile.profdata" if props.workloads or props.profile else ""
            if props.cold_cutoff_percent:
                options += f" --cold-cutoff {props.cold_cutoff_percent:g}"
            verdict.flags = f"$(mlinline flags --policy {POLICY_FILE}{options})"
        return verdict

    def measure_again(self, model: Model, in_use: Model) -> Verdict:
        # A program may hold the path of its build, so every model is built in the same place.
        out = self._m.infra.work_dir / "evaluation"
        self._m.file.rmtree("clear the last model's build", out)
        return self._gate(model, {IN_USE: in_use}, out)

    def _judged(self) -> None:
        """Called once the builds have given a verdict."""

    @abc.abstractmethod
    def _gate_options(self) -> tuple[str, Mapping[str, Any]]:
        """The toolkit's command that judges it, and the options that are particular to it."""

    def _gate(self, model: Model, rivals: Mapping[str, Model], out: Path, **more: Any) -> Verdict:
        props, (command, own) = self._props, self._gate_options()
        limits_stack = props.HasField("max_stack_growth_bytes")
        files = {name: each.policy_dir / POLICY_FILE for name, each in rivals.items()}
        report = self._m.toolkit(
            "rebuild with the policy",
            command,
            self._build_dir,
            policy=model.policy_dir / POLICY_FILE,
            start=files.get(START),
            in_use=files.get(IN_USE),
            out=out,
            **own,
            min_gain=props.min_gain_percent,
            max_growth=props.max_growth_percent,
            # As text, since an option that is zero is left out.
            max_stack_growth=str(props.max_stack_growth_bytes) if limits_stack else "",
            as_package=True,
            **more,
            llvm=self._clang,
            jobs=props.jobs,
        )
        return json_format.ParseDict(report, Verdict(), ignore_unknown_fields=True)
