"""Steps that run the `cas` client, which is installed through CIPD."""

import functools
from typing import Any

from recipe_lite.modules import BuiltinApi
from recipe_lite.public.config_types import Path
from recipe_lite.public.step_data import StepData

DEPS = ["cipd", "file", "json", "path", "raw_io", "runtime", "step"]

_CLIENT = "infra/tools/luci/cas/${platform}"
_EMPTY_TREE = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855/0"


class API(BuiltinApi):
    @property
    def instance(self) -> str:
        return f"projects/{self._project}/instances/default_instance"

    @property
    def _project(self) -> str:
        server = self._engine.environ.get("SWARMING_SERVER") or "example-cas-server"
        return server.removeprefix("https://").removesuffix(".appspot.com")

    def viewer_url(self, digest: str) -> str:
        viewer = "cas-viewer-dev" if self._project == "chromium-swarm-dev" else "cas-viewer"
        return f"https://{viewer}.appspot.com/{self.instance}/blobs/{digest}/tree"

    def archive(
        self, step_name: str, root: Path, *paths: Path, log_level: str = "info", **options: Any
    ) -> str:
        for path in root, *paths:
            self.m.path.assert_absolute(path)
        pairs = [[root, self.m.path.relpath(path, root)] for path in paths or [root]]
        arguments = ["archive", "-log-level", log_level, "-cas-instance", self.instance]
        arguments += ["-dump-digest", self.m.raw_io.output_text()]
        arguments += ["-paths-json", self.m.json.input(pairs)]
        fake = functools.partial(self.m.raw_io.test_api.output_text, _EMPTY_TREE)
        step = self._cas(step_name, arguments, step_test_data=fake, **options)
        step.presentation.links["CAS UI"] = self.viewer_url(step.raw_io.output_text)
        return step.raw_io.output_text

    def download(self, step_name: str, digest: str, output_dir: Path) -> StepData:
        options = ["-cas-instance", self.instance, "-digest", digest, "-dir", output_dir]
        return self._cas(step_name, ["download", *options])

    def _cas(self, name: str, arguments: list[Any], **options: Any) -> StepData:
        client = self.m.cipd.ensure_tool(_CLIENT, self._client_version)
        return self.m.step(name, [client, *arguments], **{"infra_step": True} | options)

    @functools.cached_property
    def _client_version(self) -> str:
        # The real pin is a file of LUCI's engine, so here only a simulation can read it.
        if self.m.runtime.is_experimental or not self._engine.test:
            return "latest"
        pin, fake = self.resource("infra.sha1"), "git_revision:mock_infra_git_revision"
        return self.m.file.read_text("read infra revision", pin, test_data=fake).strip()
