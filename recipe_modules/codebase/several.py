"""Several projects, for one model that serves them all and others too."""

import hashlib
from collections.abc import Mapping
from typing import Any

from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine.config_types import Path
from RECIPE_MODULES.mlinline.toolkit.api import Task

from .base import ExtractIr
from .gated import Gated
from .project import Project


class Several(Gated):
    default_free_gb = 10
    in_git = False  # No one commit names them, so each model is a release of its own.

    def __init__(self, m: Any, props: InputProperties) -> None:
        super().__init__(m, props)
        self._build_dir = m.infra.work_dir / "code_bases.json"
        self._projects: dict[str, Project] = {}
        self._keys: dict[str, str] = {}  # Of those whose builds are kept between runs.
        self._is_built = False
        for entry, own in zip(props.code_bases, m.options.of_code_bases(props), strict=True):
            with m.step.nest(entry.name):
                root = m.infra.work_dir.joinpath("code_bases", entry.name)
                kept = self._kept(entry.name) if own.git_url else root
                self._projects[entry.name] = m.codebase.kind(own)(m, own, root, kept)
        revisions = repr([(name, each.revision) for name, each in self._projects.items()])
        self.revision = f"{len(self._projects)}-code-bases-{_digest(revisions)[:12]}"
        self.has_profile = any(each.has_profile for each in self._projects.values())

    def _kept(self, name: str) -> Path:
        return self._m.infra.kept_dir.joinpath("code_bases", name)

    def build(self, clang: Path | str, extract_ir: ExtractIr | None = None) -> list[Path | str]:
        assert not extract_ir, "only Fuchsia's build embeds bitcode"
        if not self._is_built:
            tasks = {name: self._task(name, each, clang) for name, each in self._projects.items()}
            self._m.toolkit.perform(tasks)
            rows = [
                {
                    "name": entry.name,
                    "held_out": entry.held_out,
                    **self._projects[entry.name].listed,
                }
                for entry in self._props.code_bases
            ]
            listing = {"format_version": 1, "code_bases": rows}
            self._m.file.write_json("list the code bases", self._build_dir, listing, indent=2)
            self._is_built = True
        return [self._build_dir]

    def _task(self, name: str, project: Project, clang: Path | str) -> Task:
        if project.in_git:
            m, stamp = self._m, self._kept(name) / "key"
            self._keys[name] = _digest(repr([project.identity, str(clang), self.compiler]))
            is_same = m.path.exists(stamp) and m.file.read_text(f"read the key of {name}", stamp)
            if is_same == self._keys[name]:
                # Only a run that gets its verdict puts it back, so a stale build is made anew.
                m.file.remove(f"take {name} from the cache", stamp)
                return
            m.file.rmtree(f"clear the kept build of {name}", self._kept(name) / "built")
            m.file.remove(f"clear the key of {name}", stamp)
        yield from project.steps(clang)

    def _judged(self) -> None:
        for name, key in self._keys.items():
            self._m.file.write_text(f"keep the build of {name}", self._kept(name) / "key", key)

    def _gate_options(self) -> tuple[str, Mapping[str, Any]]:
        return "evaluate", {}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
