import itertools
from typing import Any

from recipe_engine import recipe_api
from recipe_engine.config_types import Path

_TIMEOUT_S = 60 * 60


class CasUtilApi(recipe_api.RecipeApi):
    def upload(self, directory: Path, step_name: str, *, output_property: str = "") -> str:
        """Archives a folder, and returns its digest, which is the same in either store."""
        if self.m.infra.on_builder:
            digest = self.m.infra.retry(
                lambda: self.m.cas.archive(step_name, directory, timeout=_TIMEOUT_S)
            )
        else:
            digest = self._local(step_name, "archive", directory)
        presentation = self.m.step.active_result.presentation
        presentation.step_text = digest
        if output_property:
            presentation.properties[output_property] = digest
        return digest

    def download(self, digest: str, directory: Path, step_name: str) -> None:
        """Writes the tree `digest` to `directory`, which must not exist yet.

        Raises:
            InfraFailure: if the store does not hold it.
        """
        attempts = itertools.count()

        def from_service() -> None:
            if next(attempts):
                # The client stops at a link or a copy that its last attempt has already made.
                self.m.file.rmtree(f"clear the rest of {step_name}", directory)
            with self.m.time.timeout(_TIMEOUT_S):
                self.m.cas.download(step_name, digest, directory)

        if not self.m.infra.on_builder:
            self._local(step_name, "download", digest, directory)
            return
        advice = (
            f"Cannot download `{digest}` from CAS. Check that an earlier build on this instance "
            f"made it, and that it has not expired. The step `{step_name}` has the client's words."
        )
        self.m.infra.retry(from_service, advice)

    def location(self, digest: str) -> str:
        """The address at which a browser shows a tree that a builder has archived."""
        return self.m.cas.viewer_url(digest)

    def _local(self, name: str, *args: Any) -> str:
        step = self.m.step(
            name,
            ["vpython3", self.resource("local_cas.py"), self.m.infra.store_dir / "cas", *args],
            infra_step=True,
            raise_on_failure=False,
            timeout=_TIMEOUT_S,
            stdout=self.m.json.output(),
            step_test_data=lambda: self.test_api.local_digest(name),
        )
        if "error" in (step.stdout or {}):
            raise self.m.step.InfraFailure(f"{name}: {step.stdout['error']}")
        return self.m.step.raise_on_failure(step).stdout["digest"]
