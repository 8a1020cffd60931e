#!/usr/bin/env python3
"""Makes a virtual environment from requirements/NAME.txt and prints the path of its Python.

This runs before anything is installed, so it uses the standard library alone.
"""

from __future__ import annotations

import hashlib
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENTS = ("engine", "toolkit", "dev")

# A folder counts only once this file is in it. A venv records its own path, so it cannot be
# made elsewhere and renamed into place.
_READY = ".ready"


class BootstrapError(Exception):
    """An environment cannot be made. The message names the cause and the cure."""


def cache_root() -> Path:
    """Returns the user's cache folder for this project."""
    if chosen := os.environ.get("MLINLINE_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "mlinline"


def ensure(name: str, cache: Path | None = None, uv: str | None = None) -> Path:
    """Returns the Python of environment `name`, which is made first if need be.

    Raises:
        BootstrapError: the environment cannot be made.
    """
    if sys.version_info < (3, 11):  # noqa: UP036 - this is what tells an older Python's user
        raise BootstrapError(f"Python 3.11 or later is needed; {sys.executable} is older")
    if os.name != "posix":
        raise BootstrapError("Linux or macOS is needed; on Windows, use WSL")
    try:
        envs = (cache or cache_root()).absolute() / "envs"
        folder = _folder(envs, name)
        if not _is_whole(folder):
            _make(folder, name, uv)
    except OSError as error:
        raise BootstrapError(
            f"cannot make the {name} environment: {error}. "
            "To keep it elsewhere, set MLINLINE_CACHE to a folder that you can write to"
        ) from error
    return folder / "bin" / "python"


def _requirements(name: str) -> Path:
    return ROOT / "requirements" / f"{name}.txt"


def _base_python() -> str:
    # The same answer inside and outside a venv, so that both share one environment.
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def _folder(envs: Path, name: str) -> Path:
    key = _requirements(name).read_bytes() + os.fsencode(_base_python() + sys.version)
    return envs / f"{name}-{hashlib.sha256(key).hexdigest()[:16]}"


def _make(folder: Path, name: str, uv: str | None) -> None:
    # Imported late: every run of recipes.py loads this file, and nearly none gets here.
    import fcntl
    import shutil
    import venv

    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_whole(folder):
            return
        # A file that was harmed in place is the same file in uv's cache.
        afresh = ["--no-cache"] * (folder / _READY).exists()
        shutil.rmtree(folder, ignore_errors=True)
        pinned = ["--require-hashes", "--only-binary=:all:", "-r", str(_requirements(name))]
        if name == "uv":
            _install_with_pip(folder, pinned)
        else:
            print(f"Installing the {name} environment, once, in {folder}", file=sys.stderr)
            uv = uv or _find_uv(folder.parent)
            venv.EnvBuilder(symlinks=True).create(folder)
            python = str(folder / "bin" / "python")
            _run(
                [uv, "pip", "install", "--quiet", "--python", python, *afresh, *pinned],
                _uv_settings(folder.parent),
            )
        (folder / _READY).write_bytes(_inventory(folder))


def _inventory(folder: Path) -> bytes:
    paths = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
    rows = (f"{os.lstat(path).st_size} {os.path.relpath(path, folder)}\n" for path in paths)
    return os.fsencode("".join(row for row in rows if not row.endswith(".pyc\n")) + "end\n")


def _is_whole(folder: Path) -> bool:
    """Whether all that was installed is still there, at its size."""
    try:
        # Environments of the first release have an empty list.
        *rows, last = os.fsdecode((folder / _READY).read_bytes()).splitlines() or ["end"]
        pairs = (row.split(" ", 1) for row in rows)
        return last == "end" and all(os.lstat(f"{folder}/{n}").st_size == int(s) for s, n in pairs)
    except (OSError, ValueError):
        return False


def _find_uv(envs: Path) -> str:
    """Returns uv, which installs the toolkit several times as fast as pip does."""
    import shutil
    import subprocess

    # It is tried first, since a version manager leaves shims on PATH that do not run.
    found = shutil.which("uv")
    if found and subprocess.run([found, "--version"], capture_output=True).returncode == 0:
        return found
    folder = _folder(envs, "uv")
    _make(folder, "uv", None)
    return str(folder / "bin" / "uv")


def _install_with_pip(folder: Path, arguments: list[str]) -> None:
    import tempfile

    with tempfile.TemporaryDirectory() as scratch:
        quiet = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_ROOT_USER_ACTION": "ignore"}
        # A user's pip.conf may set either of these, and both rule out --target.
        allowed = {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0"}
        install = ["install", "--quiet", "--no-compile", "--target", str(folder), *arguments]
        _run([sys.executable, *_find_pip(Path(scratch)), *install], quiet | allowed)


def _find_pip(scratch: Path) -> list[str]:
    """Returns the arguments that make Python run pip. A pip wheel runs without being installed."""
    import importlib.util
    import shutil
    import sysconfig

    if importlib.util.find_spec("pip"):
        return ["-m", "pip"]
    places = [
        Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"),
        Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or scratch),
    ]
    wheels = [wheel for place in places for wheel in place.glob("pip-*.whl")]
    if not wheels and shutil.which("apt-get"):
        wheels = _download_debian_pip(scratch)
    if not wheels:
        raise BootstrapError(f"{sys.executable} has no pip. Install pip, or put uv on PATH")
    return [str(wheels[0] / "pip")]


def _download_debian_pip(scratch: Path) -> list[Path]:
    """Debian leaves pip out of its Python, but apt downloads a package for any user."""
    (scratch / "lists" / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::Cache={scratch}"]
    download = ["download", "python3-pip-whl"]
    try:
        _run([*apt, *download], cwd=scratch)
    except BootstrapError:
        # The system's package lists are empty or stale, and only root may refresh those.
        apt += ["-o", f"Dir::State::Lists={scratch / 'lists'}"]
        _run([*apt, "update"])
        _run([*apt, *download], cwd=scratch)
    for package in scratch.glob("*.deb"):
        _run(["dpkg-deb", "--extract", str(package), str(scratch)])
    return list(scratch.glob("usr/share/python-wheels/pip-*.whl"))


def _uv_settings(envs: Path) -> dict[str, str]:
    """Returns the variables that make uv follow the mirror and certificates set up for pip."""
    import configparser

    config = configparser.RawConfigParser()
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    files = [Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf", config_home / "pip/pip.conf"]
    try:
        config.read([*files, os.environ.get("PIP_CONFIG_FILE", "")])
    except (configparser.Error, UnicodeError) as error:
        raise BootstrapError(f"pip's configuration is damaged: {error}") from error

    def pip_setting(key: str) -> str:
        values = [config.get(section, key, fallback="") for section in ("install", "global")]
        return os.environ.get("PIP_" + key.upper().replace("-", "_")) or values[0] or values[1]

    settings = {"UV_SYSTEM_CERTS": "1", "SSL_CERT_FILE": pip_setting("cert")}
    # Beside the environments, uv can link files into them rather than copy.
    settings["UV_CACHE_DIR"] = str(envs / "uv-cache")
    if "UV_INDEX_URL" not in os.environ:
        settings["UV_DEFAULT_INDEX"] = pip_setting("index-url")
    return {key: value for key, value in settings.items() if value and key not in os.environ}


def _run(argv: list[str], env: dict[str, str] | None = None, cwd: Path | None = None) -> None:
    import subprocess

    try:
        done = subprocess.run(
            argv,
            env=os.environ | (env or {}),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise BootstrapError(f"cannot run {argv[0]}: {error.strerror}") from error
    if done.returncode:
        raise BootstrapError(
            "an installer failed. Check the network and the package index, then run this again.\n"
            f"$ {' '.join(argv)}\n{done.stdout.rstrip()}"
        )


def ensure_or_exit(name: str, cache: Path | None = None, uv: str | None = None) -> Path:
    """Like `ensure`, for scripts: a failure ends the process with one message."""
    try:
        return ensure(name, cache, uv)
    except BootstrapError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def main() -> None:
    import argparse

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=ENVIRONMENTS)
    parser.add_argument("--cache", type=Path, metavar="DIR", help="default: the user's cache")
    parser.add_argument("--uv", metavar="PATH", help="default: uv on PATH, else a pinned one")
    args = parser.parse_args()
    print(ensure_or_exit(args.name, args.cache, args.uv))


if __name__ == "__main__":
    main()
