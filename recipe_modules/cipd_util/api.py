import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from recipe_engine import recipe_api
from recipe_engine.config_types import Path

_TIMEOUT_S = 30 * 60
_NO_SUCH_VERSION = "invalid_version_error"


@dataclasses.dataclass(frozen=True)
class Instance:
    """One version of a package."""

    package: str
    id: str


@dataclasses.dataclass(frozen=True)
class Built:
    """A .cipd file that has not been registered."""

    instance: Instance
    file: Path


class _Pin(NamedTuple):
    name: str
    version: str


class CipdUtilApi(recipe_api.RecipeApi):
    def install(self, name: str, root: Path, packages: Mapping[str, Sequence[Any]]) -> None:
        """Installs pins, listed by subfolder of `root`. This always uses the service."""
        ensure_file = self.m.cipd.EnsureFile()
        for subdir, pins in packages.items():
            for pin in pins:
                ensure_file.add_package(pin.name, pin.version, subdir)

        def ensure() -> None:
            with self.m.time.timeout(_TIMEOUT_S):
                self.m.cipd.ensure(root, ensure_file, name=name)

        self.m.infra.retry(ensure)

    def fetch(self, name: str, root: Path, instances: Mapping[str, Instance]) -> None:
        """Unpacks registered instances, each into its subfolder of `root`."""
        if self.m.infra.on_builder:
            pins = {folder: [_Pin(each.package, each.id)] for folder, each in instances.items()}
            self.install(name, root, pins)
            return
        places = [
            word
            for folder, each in instances.items()
            for word in (self.location(each), root / folder)
        ]
        self._cipd(name, ["unpack", *places], None)

    def build(self, package: str, directory: Path) -> Built:
        """Packs a folder. The same files give the same instance."""
        file = self.m.infra.work_dir / f"{package.replace('/', '+')}.cipd"
        args = ["-in", directory, "-name", package, "-out", file, "-install-mode", "copy"]
        pin = self._cipd(f"build {package}", ["pkg-build", *args], self.test_api.pin(package))
        return Built(Instance(package, pin["instance_id"]), file)

    def search(self, package: str, tag: str) -> Instance | None:
        """Returns the instance that has `tag` ("key:value"), if any.

        Raises:
            StepFailure: if several have it, since such a tag no longer resolves.
        """
        name = f"search {package} by {tag.partition(':')[0]}"
        pins = self._cipd(name, ["search", package, "-tag", tag], None) or []
        if len(pins) > 1:
            raise self.m.step.StepFailure(
                f"`{tag}` is on {len(pins)} instances of `{package}`. "
                "An owner of the package must take it off all but one."
            )
        return Instance(package, pins[0]["instance_id"]) if pins else None

    def may_write(self, prefix: str) -> bool:
        """Whether the service lets this builder's account publish under `prefix`.

        Raises:
            InfraFailure: if the service does not answer.
        """
        return self._cipd(
            f"check the right to write {prefix}", ["acl-check", prefix, "-writer"], True
        )

    def describe(self, package: str, ref: str) -> tuple[Instance, list[str]] | None:
        """Returns the instance that `ref` names, and its tags, if any.

        Raises:
            InfraFailure: if the service does not answer.
        """
        args = ["describe", package, "-version", ref]
        found = self._cipd(f"describe {ref} of {package}", args, None, absent_ok=True)
        if not found:
            return None
        tags = [entry["tag"] for entry in found.get("tags", ())]
        return Instance(package, found["pin"]["instance_id"]), tags

    def register(self, built: Built, tag: str, metadata: Mapping[str, str]) -> Instance:
        """Registers `built` under `tag`, unless that is taken. Returns the tag's instance."""
        package = built.instance.package
        existing = self.search(package, tag)
        if existing:
            return existing
        args = ["pkg-register", built.file, "-tag", tag]
        for key, value in sorted(metadata.items()):
            args += ["-metadata", f"{key}:{value}"]
        self._cipd(f"register {package}", args, self.test_api.pin(package))
        return built.instance

    def set_tag(self, instance: Instance, tag: str) -> None:
        """Adds a tag. The caller makes sure that no other instance has it."""
        self._attach(f"tag {instance.package} with {tag.partition(':')[0]}", instance, "tag", tag)

    def set_ref(self, instance: Instance, ref: str) -> None:
        """Moves a ref to `instance`."""
        self._attach(f"move {ref} of {instance.package}", instance, "ref", ref)

    def location(self, instance: Instance) -> str:
        """The page of a registered instance, or its file in the local store."""
        if self.m.infra.on_builder:
            return self.m.cipd.make_link(instance.package, instance.id)
        return str(self.local_store.joinpath(instance.package, "+", f"{instance.id}.cipd"))

    @property
    def local_store(self) -> Path:
        return self.m.infra.store_dir / "cipd"

    def _attach(self, name: str, instance: Instance, kind: str, value: str) -> None:
        args = [f"set-{kind}", instance.package, "-version", instance.id, f"-{kind}", value]
        self._cipd(name, args, None)

    def _cipd(self, name: str, args: list[Any], test_result: Any, absent_ok: bool = False) -> Any:
        """Runs the client, or the local store, which takes the same arguments."""

        def run(*client: Any) -> Any:
            step = self.m.step(
                name,
                [*client, *args, "-json-output", self.m.json.output()],
                infra_step=True,
                raise_on_failure=False,
                timeout=_TIMEOUT_S,
                step_test_data=lambda: self.test_api.result(test_result),
            )
            answer = step.json.output or {}
            if absent_ok and answer.get("error_code") == _NO_SUCH_VERSION:
                step.presentation.status = self.m.step.SUCCESS
                return None
            if step.retcode and answer.get("error"):
                raise self.m.step.InfraFailure(f"{name}: {answer['error']}")
            return self.m.step.raise_on_failure(step).json.output["result"]

        if self.m.infra.on_builder:
            return self.m.infra.retry(lambda: run(self.m.cipd.executable))
        return run("vpython3", self.resource("local_cipd.py"), self.local_store)
