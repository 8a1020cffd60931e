import functools
from typing import Any

from recipe_engine import recipe_api
from recipe_engine.config_types import Path

_TIMEOUT_S = 2 * 60 * 60


class JiriApi(recipe_api.RecipeApi):
    def checkout(self, root: Path, manifest: str, remote: str, project: str, revision: str) -> None:
        """Fills `root` with what `manifest` lists, as of `revision` of its repository.

        `project` is the name that the manifest gives that repository. If it is empty, the last
        part of `remote` is taken.
        """
        self.m.file.ensure_directory("make checkout folder", root)
        cache = self.m.path.cache_dir / "git"
        self.m.file.ensure_directory("make git cache", cache)
        self._jiri(
            root, "init", "-analytics-opt=false", "-rewrite-sso-to-https=true", "-cache", cache
        )
        # Under jiri's own default name, the revision would pin a project that nothing reads.
        name = project or remote.rstrip("/").rpartition("/")[2].removesuffix(".git")
        self._jiri(root, "import", "-name", name, "-revision", revision, manifest, remote)
        # jiri does its own retries.
        self._jiri(root, "update", "-autoupdate=false", "-attempts=3", "-run-hooks=false")
        self._jiri(root, "run-hooks", "-attempts=3")

    def project_revision(self, root: Path, project: str) -> str:
        """The commit that a project of the checkout is at."""
        return self._describe(root, "project", project, {"revision": self.test_api.REVISION})[
            "revision"
        ]

    def package_version(self, root: Path, package: str) -> str:
        """The CIPD version that the checkout pins a package to."""
        return self._describe(root, "package", package, {"version": self.test_api.VERSION})[
            "version"
        ]

    def _describe(self, root: Path, kind: str, name: str, example: dict[str, str]) -> Any:
        entries = self._jiri(
            root,
            kind,
            "-json-output",
            self.m.json.output(),
            name,
            step_test_data=lambda: self.test_api.entries(example),
        ).json.output
        if len(entries or ()) != 1:
            raise self.m.step.StepFailure(
                f"The manifest must list the {kind} `{name}` exactly once. Check `manifest`."
            )
        return entries[0]

    @functools.cached_property
    def _executable(self) -> Path:
        folder = self.m.infra.work_dir / "jiri"
        self.m.cipd_util.install("install jiri", folder, {"": [self.m.pins("jiri")]})
        return folder / "jiri"

    def _jiri(self, root: Path, command: str, *args: Any, **kwargs: Any) -> Any:
        cmd = [self._executable, command, *args]
        with self.m.context(cwd=root):
            return self.m.step(
                f"jiri {command}", cmd, infra_step=True, timeout=_TIMEOUT_S, **kwargs
            )
