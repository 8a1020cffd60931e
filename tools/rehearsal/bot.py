"""A machine that runs builds: it bundles the repository, and runs the bundle as a luciexe."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bootstrap

from rehearsal.services import RehearsalError, Services, write_program

CONFIG = bootstrap.ROOT / "infra/config/generated/cr-buildbucket.cfg"

# vpython makes its environments from the hosted CIPD service, so the user's Python stands in.
# LUCI's engine needs the pure-Python protobuf that vpython would give it.
_VPYTHON = """#!/bin/sh
[ "$1" = -vpython-spec ] && shift 2
PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python exec {python} "$@"
"""


@dataclass(frozen=True)
class Engine:
    """LUCI's recipe engine, as the user has set it up."""

    checkout: Path
    python: Path
    protoc: Path


@dataclass(frozen=True)
class Build:
    """The last state of a build, as Buildbucket would have received it."""

    status: str
    summary: str
    outputs: Mapping[str, Any]
    # Each step's status, by a name such as "publish|search m by released".
    steps: Mapping[str, str]


def find(pattern: str, file: Path) -> str:
    """Returns the first group of `pattern` in `file`."""
    found = file.is_file() and re.search(pattern, file.read_text())
    if not found:
        raise RehearsalError(f"{file} is missing, or has nothing like {pattern}")
    return found[1]


def equip(services: Services, cache: Path) -> None:
    """Gives a builder uv, and the user's cache as its own, so that it installs no toolkit again."""
    uv = find(r'tools/uv/.*"(version:.*?)"', bootstrap.ROOT / "recipe_modules/pins/api.py")
    services.offer("infra/3pp/tools/uv", bootstrap.ensure("uv").with_name("uv"), "uv", uv)
    cache.mkdir(parents=True, exist_ok=True)
    if not (cache / "mlinline").exists():
        (cache / "mlinline").symlink_to(bootstrap.cache_root())


class Bot:
    def __init__(self, engine: Engine, clients: Path, services: Services, folder: Path) -> None:
        """Bundles the working tree into `folder`.

        Raises:
            RehearsalError: if the engine cannot do so.
        """
        self._clients, self._folder, self._count = clients, folder, 0
        self._env = os.environ | {
            "PATH": os.pathsep.join([str(services.bin), *os.get_exec_path()]),
            "GIT_ALLOW_PROTOCOL": "file",
        }
        python = shlex.quote(str(engine.python))
        write_program(services.bin / "vpython3", _VPYTHON.format(python=python))
        _offer_tools(engine, clients, services)
        equip(services, folder / "cache")
        self._run(services.bin / "vpython3", bootstrap.ROOT / "tools/bootstrap.py", "toolkit")
        recipes = [str(bootstrap.ROOT / "recipes.py"), "-O", f"recipe_engine={engine.checkout}"]
        self._run(Path(sys.executable), *recipes, "bundle", "--destination", folder / "bundle")

    def build(
        self,
        builder: str,
        properties: Mapping[str, Any],
        *,
        led: bool = False,
        env: Mapping[str, str] | None = None,
        cancel_at: str = "",
        cache: str = "cache",
    ) -> Build:
        """Runs one build to its end.

        Args:
            builder: BUCKET/BUILDER, in the generated configuration.
            properties: Laid over the builder's own. None removes one.
            led: Whether to run led's copy of the build.
            env: More variables, such as the faults that `services` names.
            cancel_at: The name of a step, at whose start the build is cancelled.
            cache: The name of the bot's folder of caches. Any other is empty at first.

        Raises:
            RehearsalError: if the build could not be started.
        """
        self._count += 1
        folder = self._folder / f"build-{self._count}"
        folder.mkdir()
        (self._folder / cache).mkdir(exist_ok=True)
        flags = {
            "config": CONFIG,
            "project": find(r'name: "(.*)"', CONFIG.with_name("project.cfg")),
            "builder": builder,
            "properties": json.dumps(properties),
            "led": led,
            "bundle": self._folder / "bundle",
            "cache": self._folder / cache,
            "dir": folder,
        }
        argv = [str(self._clients / "luciexehost"), *(f"-{k}={v}" for k, v in flags.items())]
        log = folder / "host.log"
        with (
            log.open("w") as errors,
            subprocess.Popen(
                argv,
                env={**self._env, **(env or {})},
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            ) as host,
        ):
            for step in host.stdout or ():
                if step.rstrip("\n") == cancel_at:
                    host.terminate()
        if host.returncode:
            raise RehearsalError(f"cannot run {builder}: {log.read_text().strip()}")
        last = json.loads((folder / "build.json").read_bytes())
        return Build(
            last["status"],
            last.get("summary_markdown", ""),
            last.get("output", {}).get("properties", {}),
            {step["name"]: step["status"] for step in last.get("steps", ())},
        )

    def _run(self, *argv: str | Path) -> None:
        done = subprocess.run(argv, env=self._env, capture_output=True, text=True)
        if done.returncode:
            raise RehearsalError(f"{shlex.join(map(str, argv))} failed:\n{done.stderr.strip()}")


def _offer_tools(engine: Engine, clients: Path, services: Services) -> None:
    """Publishes what the engine and the recipe install, under the versions that they ask for."""
    ask = [str(engine.python), "-c", "import google.protobuf as p; print(p.__version__)"]
    protobuf = subprocess.run(ask, capture_output=True, text=True).stdout.strip()
    if not protobuf:
        raise RehearsalError(
            f"{engine.python} has no protobuf. Give it the packages of {engine.checkout}/.vpython3"
        )
    revision = r"(git_revision:\w+)"
    cas = find(revision, engine.checkout / "recipe_modules/cas/resources/infra.sha1")
    bundler = find(revision, engine.checkout / "recipe_engine/internal/commands/bundle/cmd.py")
    protoc = f"version:3@{protobuf.partition('.')[2]}"
    for package, program, name, tag in (
        ("tools/luci/cas", services.bin / "cas", "cas", cas),
        ("tools/luci/bundle_recipe", clients / "bundle_recipe", "bundle_recipe", bundler),
        ("3pp/tools/protoc", engine.protoc, "bin/protoc", protoc),
    ):
        services.offer(f"infra/{package}", program, name, tag)
