import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from PB.recipe_modules.mlinline.docker.properties import InputProperties
from recipe_engine import recipe_api
from recipe_engine.config_types import Path

_TIMEOUT_S = 30 * 60

Mounts = Sequence[tuple[Path | str, Path | str]]


class DockerApi(recipe_api.RecipeApi):
    def __init__(self, props: InputProperties, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._command = list(props.command) or ["docker"]
        self._container_options = list(props.container_options)
        self._credentials_env: dict[str, Path] = {}
        self._user = ""

    @property
    def program(self) -> str:
        """The program that every step of this module starts."""
        return self._command[0]

    def login(self, registry: str, username: str, password: str) -> None:
        """Logs in for the rest of the build, leaving the machine's own credentials alone."""
        config_dir = self.m.path.cleanup_dir / "docker"
        self.m.file.ensure_directory("make docker config folder", config_dir, mode=0o700)
        self._credentials_env = {
            "DOCKER_CONFIG": config_dir,
            "REGISTRY_AUTH_FILE": config_dir / "config.json",
        }
        self.m.infra.retry(
            lambda: self._manage(
                "docker login",
                ["login", f"--username={username}", "--password-stdin", registry],
                stdin=self.m.raw_io.input_text(password),
            )
        )

    def pull(self, image: str) -> None:
        """Fetches an image, with retries."""
        self.m.infra.retry(lambda: self._manage("docker pull", ["pull", image]))

    def run(
        self,
        name: str,
        image: str,
        cmd: Sequence[Any],
        *,
        mounts: Mounts = (),
        env: Mapping[str, str] | None = None,
        cwd: Path | str | None = None,
        **step_kwargs: Any,
    ) -> Any:
        """Runs `cmd` in a new container, removes it, and returns the step.

        `mounts` pairs a folder of the host with its place in the container. What the command
        writes there belongs to the user of the build.

        Raises:
            StepFailure: if the command fails.
        """
        options = [*self._container_options, *self._user_options()]
        options += [f"--volume={host}:{inside}" for host, inside in mounts]
        options += [f"--env={key}={value}" for key, value in sorted((env or {}).items())]
        if cwd:
            options.append(f"--workdir={cwd}")
        return self._client(name, ["run", "--rm", *options, image, *cmd], **step_kwargs)

    @contextlib.contextmanager
    def create(self, image: str, cmd: Sequence[Any]) -> Iterator[str]:
        """Yields the ID of a container that has not started, and removes it whatever happens."""
        container = self._manage(
            "docker create",
            ["create", *self._container_options, image, *cmd],
            stdout=self.m.raw_io.output_text(),
            step_test_data=lambda: self.test_api.stdout(self.test_api.CONTAINER),
        ).stdout.strip()
        try:
            yield container
        finally:
            self._manage("docker rm", ["rm", "--force", container])

    def start(self, container: str, *, test_stdout: str = "") -> str:
        """Runs a created container to its end, and returns its standard output.

        Raises:
            StepFailure: if its command fails.
        """
        return self._client(
            "docker start",
            ["start", "--attach", container],
            timeout=_TIMEOUT_S,
            stdout=self.m.raw_io.output_text(),
            step_test_data=lambda: self.test_api.stdout(test_stdout),
        ).stdout

    def copy(self, container: str, sources: Sequence[str], destination: Path) -> None:
        """Copies files or folders out of a container, into the folder `destination`."""
        self.m.file.ensure_directory("make destination", destination)
        for source in sources:
            self._manage(
                f"docker cp {source.rpartition('/')[2]}",
                ["cp", f"{container}:{source}", destination],
            )

    def _user_options(self) -> list[str]:
        # Podman already maps the container's root to the caller. Docker's daemon does not, and
        # would leave files that the build cannot delete.
        if "podman" in self.m.path.basename(self.program):
            return []
        if not self._user:
            self._user = self.m.step(
                "read user ID",
                ["sh", "-c", 'echo "$(id -u):$(id -g)"'],
                infra_step=True,
                timeout=60,
                stdout=self.m.raw_io.output_text(),
                step_test_data=lambda: self.test_api.stdout("1000:1000"),
            ).stdout.strip()
        return [f"--user={self._user}"]

    def _manage(self, name: str, args: list[Any], **kwargs: Any) -> Any:
        return self._client(name, args, infra_step=True, timeout=_TIMEOUT_S, **kwargs)

    def _client(self, name: str, args: list[Any], **kwargs: Any) -> Any:
        with self.m.context(env=self._credentials_env):
            return self.m.step(name, [*self._command, *args], **kwargs)
