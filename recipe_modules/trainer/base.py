"""The stages that every trainer has, and how their products are archived and restored."""

import abc
import dataclasses
from typing import Any

from google.protobuf import json_format
from PB.mlinline.training import Provenance
from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine.config_types import Path
from RECIPE_MODULES.mlinline.codebase.base import POLICY_FILE, Model

_FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Corpus:
    dir: Path
    digest: str


@dataclasses.dataclass(frozen=True)
class Policy:
    # The folder that is published, and the digest of the whole model that holds it.
    dir: Path
    digest: str
    provenance: Provenance


class Trainer(abc.ABC):
    """Each public method is one stage. Making a trainer runs the steps that provide its Clang."""

    name: str
    # Whether it can go on from a published model.
    retrains = False
    # The folder in a model that is published as the policy.
    _policy_folder: str

    def __init__(self, m: Any, props: InputProperties, codebase: Any) -> None:
        self._m, self._props, self._codebase = m, props, codebase
        self._work_dir = m.infra.work_dir
        self._model_dir = self._work_dir / "model"
        self._trace_file = None
        # The policy that training started from, and the shipped one if that is another. Both are
        # parts of the model.
        self.start: Model | None = None
        self.shipped: Model | None = None
        if props.toolchain_cas:
            self.clang = self._restore("toolchain", self._work_dir / "clang")
        else:
            self.clang = codebase.provide_clang(self._clang_needs)

    @staticmethod
    def programs(m: Any) -> list[str]:
        """The programs that it expects on the machine."""
        return []

    @staticmethod  # noqa: B027 - a trainer may need nothing
    def fetch(m: Any, props: InputProperties) -> None:
        """Downloads what it needs besides the toolkit."""

    def extract_corpus(self) -> Corpus:
        folder = self._work_dir / "corpus"
        with self._m.step.nest("corpus"):
            if self._props.corpus_cas:
                return Corpus(self._restore("corpus", folder), self._props.corpus_cas)
            self._extract_corpus(folder)
            digest = self._m.cas_util.upload(folder, "archive corpus", output_property="corpus_cas")
            return Corpus(folder, digest)

    def trace(self, corpus: Corpus) -> Path:
        """Records the decisions of Clang's own heuristic."""
        with self._m.step.nest("trace"):
            folder = self._new_folder("trace")
            self._trace_file = self._trace(corpus, folder)
            self._m.cas_util.upload(folder, "archive default trace")
        return self._trace_file

    def warmstart(self, trace: Path, latest: Model | None = None) -> Path:
        """Makes the policy that training starts from."""
        with self._m.step.nest("warmstart"):
            folder = self._new_folder("warmstart")
            policy = self._warmstart(trace, folder, latest)
            self._m.cas_util.upload(folder, "archive warmstart")
        return policy

    def train(self, corpus: Corpus, warmstart: Path) -> Policy:
        with self._m.step.nest("train"):
            provenance = Provenance(
                format_version=_FORMAT_VERSION,
                trainer=self.name,
                corpus_digest=corpus.digest,
                **self._train(corpus, warmstart),
            )
            self._m.file.write_json(
                "write provenance",
                self._model_dir / "provenance.json",
                json_format.MessageToDict(provenance, preserving_proto_field_name=True),
                indent=2,
            )
            digest = self._m.cas_util.upload(
                self._model_dir, "archive model", output_property="policy_cas"
            )
        return Policy(self._model_dir / self._policy_folder, digest, provenance)

    def restore_policy(self) -> Policy:
        """Stands in for trace, warmstart and train, with the model of an earlier run.

        Raises:
            StepFailure: if the digest is not that of a model of this trainer.
        """
        with self._m.step.nest("policy"):
            file = self._restore("policy", self._model_dir) / "provenance.json"
            try:
                record = self._m.file.read_json("read provenance", file)
                provenance = json_format.ParseDict(record, Provenance(), ignore_unknown_fields=True)
            except (self._m.file.Error, json_format.ParseError, TypeError, ValueError):
                provenance = Provenance()
            if (provenance.format_version, provenance.trainer) != (_FORMAT_VERSION, self.name):
                raise self._m.step.StepFailure(
                    f"policy_cas is not a model of the {self.name} trainer in format "
                    f"{_FORMAT_VERSION}. Pass the policy_cas output of a run with that trainer."
                )
        if self._m.path.exists(self._model_dir / "start"):
            self.start = Model(self._model_dir / "start")
        if self._m.path.exists(self._model_dir / "shipped"):
            self.shipped = Model(self._model_dir / "shipped")
        return Policy(self._model_dir / self._policy_folder, self._props.policy_cas, provenance)

    def exchange(self, policy: Policy, file: str) -> Policy:
        """Puts the winner of the gate in the place of a policy that lost."""
        with self._m.step.nest("take the winner"):
            self._m.file.copy("copy policy", file, policy.dir / POLICY_FILE)
            digest = self._m.cas_util.upload(
                self._model_dir, "archive model", output_property="policy_cas"
            )
        return dataclasses.replace(policy, digest=digest)

    def generate(self, corpus: Corpus, policy: Policy, for_all: bool = True) -> dict[str, Path]:
        """Compiles the policy. Returns the package of each platform, or only of this one."""
        root = self._work_dir / "inliner_model"
        platforms = self._m.pins.PLATFORMS if for_all else [self._m.cipd.platform]
        packages = {platform: root / platform for platform in platforms}
        with self._m.step.nest("generate"):
            self._generate(corpus, policy, packages)
        return packages

    @abc.abstractmethod
    def evaluate_on_corpus(self, corpus: Corpus, policy: Policy) -> None:
        """Runs the trainer's own checks of a policy on the corpus."""

    @abc.abstractmethod
    def _clang_needs(self, builder: Any) -> Any: ...

    @abc.abstractmethod
    def _extract_corpus(self, folder: Path) -> None: ...

    @abc.abstractmethod
    def _trace(self, corpus: Corpus, folder: Path) -> Path: ...

    @abc.abstractmethod
    def _warmstart(self, trace: Path, folder: Path, latest: Model | None) -> Path: ...

    @abc.abstractmethod
    def _train(self, corpus: Corpus, warmstart: Path) -> dict[str, str]:
        """Fills the model's folder. Returns the trainer's own fields of the provenance."""

    @abc.abstractmethod
    def _generate(self, corpus: Corpus, policy: Policy, packages: dict[str, Path]) -> None: ...

    def _new_folder(self, name: str) -> Path:
        self._m.file.ensure_directory(f"make {name} folder", self._work_dir / name)
        return self._work_dir / name

    def _restore(self, product: str, folder: Path) -> Path:
        digest = getattr(self._props, f"{product}_cas")
        self._m.cas_util.download(digest, folder, f"download {product}")
        self._m.step.active_result.presentation.properties[f"{product}_cas"] = digest
        return folder
