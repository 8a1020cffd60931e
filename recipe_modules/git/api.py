import re
from typing import Any

from recipe_engine import recipe_api
from recipe_engine.config_types import Path

_TIMEOUT_S = 60 * 60


class GitApi(recipe_api.RecipeApi):
    def public_url(self, url: str) -> str:
        """Turns a Google-internal sso:// address into its https:// form."""
        return re.sub(r"^sso://([^/]+)", r"https://\1.googlesource.com", url)

    def remote_head(self, url: str, ref: str) -> str:
        """Returns the commit that `ref` names in a remote repository.

        Raises:
            StepFailure: if there is no such ref.
        """
        listing = self.m.infra.retry(
            lambda: self._read(
                f"resolve {ref}", ["ls-remote", "--", url, ref], f"{self.test_api.HEAD}\t{ref}"
            )
        )
        if not listing:
            raise self.m.step.StepFailure(f"{url} has no {ref}. Name a revision.")
        return listing.split()[0]

    def checkout(self, url: str, revision: str, path: Path, *, submodules: bool = False) -> str:
        """Checks out one branch, tag or full commit hash into a folder. Returns its commit.

        If the folder has an earlier checkout, files that stay the same keep their times.

        Raises:
            InfraFailure: if it cannot be fetched.
        """
        self._git("git init", ["init", "--quiet", path])
        with self.m.context(cwd=path):
            self._git("git remote", ["config", "--", "remote.origin.url", url])
            self.m.infra.retry(
                lambda: self._git("git fetch", ["fetch", "--depth=1", "--", "origin", revision]),
                f"Cannot fetch `{revision}` from `{url}`. Check the address, and that the "
                "revision is a branch, a tag or a full commit hash.",
            )
            self._git("git checkout", ["checkout", "--quiet", "--force", "--detach", "FETCH_HEAD"])
            if submodules:
                update = ["submodule", "update", "--init", "--recursive"]
                self.m.infra.retry(lambda: self._git("git submodule", update))
            return self._read("git rev-parse", ["rev-parse", "HEAD"], self.test_api.HEAD)

    def _read(self, name: str, args: list[Any], test_stdout: str) -> str:
        return self._git(
            name,
            args,
            stdout=self.m.raw_io.output_text(),
            step_test_data=lambda: self.test_api.stdout(test_stdout),
        ).stdout.strip()

    def _git(self, name: str, args: list[Any], **kwargs: Any) -> Any:
        # Nobody is there to answer a password prompt.
        with self.m.context(env={"GIT_TERMINAL_PROMPT": "0"}):
            return self.m.step(name, ["git", *args], infra_step=True, timeout=_TIMEOUT_S, **kwargs)
