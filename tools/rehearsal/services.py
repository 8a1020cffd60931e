"""CIPD and CAS on loopback, and launchers that tie LUCI's real clients to them."""

import contextlib
import json
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ANONYMOUS = "anonymous:anonymous"
# A shell pattern. A `cipd` whose arguments match it kills the recipe engine that started it.
KILL_AT = "REHEARSAL_KILL_AT"
# A file. While it does not exist, `cas download` writes its tree, makes the file, and fails.
CUT_DOWNLOAD = "REHEARSAL_CUT_DOWNLOAD"

_START_TIMEOUT_S = 60

# With an empty environment, a client finds neither the user's credentials nor another service.
_CIPD = """#!/bin/sh
case "$*" in ${kill_at}) kill -KILL $PPID; exit 1 ;; esac
exec env -i HOME={home} LUCI_CONTEXT="$LUCI_CONTEXT" CIPD_CONFIG_FILE=- \\
  CIPD_SERVICE_URL=http://{address} {client} "$@"
"""
_CAS = """#!/bin/sh
verb=$1
shift
# The client refuses the name of a hosted instance beside a local address.
env -i HOME={home} {client} "$verb" "$@" -cas-instance= -cas-addr={address} || exit
if [ "$verb" = download ] && [ -n "${cut}" ] && [ ! -e "${cut}" ]; then
  : >"${cut}"
  exit 1
fi
"""


class RehearsalError(Exception):
    """Something that the rehearsal needs, or expects, is not so."""


@dataclass(frozen=True)
class Services:
    # The folder to put first on a build's PATH.
    bin: Path

    def cipd(self, *arguments: str | Path) -> Any:
        """Runs the client, as anonymous, and returns its result.

        Raises:
            RehearsalError: if it fails.
        """
        with tempfile.NamedTemporaryFile() as answer:
            argv = [self.bin / "cipd", *arguments, "-json-output", answer.name]
            done = subprocess.run(argv, capture_output=True, text=True)
            if done.returncode:
                raise RehearsalError(f"cipd {arguments[0]} failed: {done.stderr.strip()}")
            return json.loads(Path(answer.name).read_bytes())["result"]

    def offer(self, package: str, program: Path, name: str, tag: str = "") -> None:
        """Publishes `program` as the file `name` of `package`/<this platform>, at `latest`."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).parent.mkdir(exist_ok=True)
            shutil.copy(program, Path(folder, name))
            create = [
                "create",
                "-in",
                folder,
                "-name",
                f"{package}/${{platform}}",
                "-ref",
                "latest",
            ]
            self.cipd(*create, "-compression-level=0", *(["-tag", tag] if tag else []))

    def install(self, package: str, version: str, root: Path) -> str:
        """Runs `cipd ensure` for one package, and returns the instance that it installed."""
        root.mkdir(parents=True, exist_ok=True)
        wanted = root.with_name(f"{root.name}.ensure")
        wanted.write_text(f"{package} {version}\n")
        return self.cipd("ensure", "-root", root, "-ensure-file", wanted)[""][0]["instance_id"]


def write_program(path: Path, text: str) -> Path:
    path.write_text(text)
    path.chmod(0o755)
    return path


@contextlib.contextmanager
def running(clients: Path, folder: Path, writers: Mapping[str, str]) -> Iterator[Services]:
    """Serves an empty CAS, and a CIPD that holds only the `cas` client.

    Args:
        clients: The folder that tools/install_luci_clients.sh fills.
        folder: An empty folder for the launchers.
        writers: For each CIPD prefix, the identity that may write there. Anyone may read.

    Raises:
        RehearsalError: if a server does not start.
    """
    for name in ("bin", "home"):
        (folder / name).mkdir()
    grants = [f"-writer={prefix}={who}" for prefix, who in {"infra": ANONYMOUS, **writers}.items()]

    def launcher(path: Path, template: str, address: str) -> Path:
        places = {"home": folder / "home", "client": clients / path.name}
        quoted = {key: shlex.quote(str(place)) for key, place in places.items()}
        text = template.format(address=address, kill_at=KILL_AT, cut=CUT_DOWNLOAD, **quoted)
        return write_program(path, text)

    with (
        _server(clients / "cipdserver", grants, folder) as cipd_address,
        _server(clients / "fakecas", [], folder) as cas_address,
    ):
        launcher(folder / "bin/cipd", _CIPD, cipd_address)
        launcher(folder / "bin/cas", _CAS, cas_address)
        services = Services(folder / "bin")
        services.offer("infra/tools/luci/cas", services.bin / "cas", "cas")
        yield services


@contextlib.contextmanager
def _server(program: Path, arguments: list[str], folder: Path) -> Iterator[str]:
    address, log = folder / f"{program.name}.address", folder / f"{program.name}.log"
    argv = [str(program), f"-addr-file={address}", *arguments]
    with log.open("w") as output, subprocess.Popen(argv, env={}, stderr=output) as server:
        try:
            deadline = time.monotonic() + _START_TIMEOUT_S
            while not (address.exists() and address.read_text()):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RehearsalError(f"{program.name} did not start: {log.read_text()}")
                time.sleep(0.05)
            yield address.read_text()
        finally:
            server.kill()
