"""Chooses the recipe engine for recipes.py, prepares it, and replaces this process with it."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import bootstrap

_CHOICE = "MLINLINE_ENGINE"


def main(arguments: list[str]) -> None:
    override = _engine_override(arguments)
    choice = os.environ.get(_CHOICE, "")
    if choice not in ("", "lite", "luci"):
        _fail(f"{_CHOICE} is {choice!r}; set it to 'lite' or 'luci', or unset it")
    if not any(argument.partition("=")[0] == "--package" for argument in arguments):
        arguments = ["--package", str(bootstrap.ROOT / "infra/config/recipes.cfg"), *arguments]

    has_depot_tools = _on_path("cipd") and _on_path("vpython3")
    if override or choice == "luci" or (has_depot_tools and not choice):
        if not has_depot_tools:
            _fail("LUCI's engine needs cipd and vpython3 on PATH; depot_tools has both")
        engine = Path(override).expanduser().absolute() if override else _check_out_pinned_engine()
        entry = engine / "recipe_engine" / "main.py"
        if not entry.is_file():
            _fail(f"{engine} is not a checkout of luci/recipes-py: it has no recipe_engine/main.py")
        argv = ["vpython3", "-vpython-spec", str(engine / ".vpython3"), "-u", str(entry)]
        os.execvpe(argv[0], argv + arguments, os.environ | {"PYTHONPATH": str(engine)})

    python = str(bootstrap.ensure_or_exit("engine"))
    # -I keeps the user's PYTHONPATH out of the engine, yet leaves it for the recipe's steps.
    os.execv(
        python, [python, "-I", str(bootstrap.ROOT / "src/recipe_lite/__main__.py"), *arguments]
    )


def _engine_override(arguments: list[str]) -> str | None:
    """Returns PATH of `-O recipe_engine=PATH`, in any of the spellings that argparse takes."""
    flags = ("-O", "--repo-override")
    for before, argument in zip(["", *arguments], arguments, strict=False):
        head, found, path = argument.partition("recipe_engine=")
        if found and (head.rstrip("=") in flags or (not head and before in flags)):
            return path
    return None


def _on_path(program: str) -> bool:
    return any(os.access(os.path.join(folder, program), os.X_OK) for folder in os.get_exec_path())


def _check_out_pinned_engine() -> Path:
    import json
    import subprocess

    config = json.loads((bootstrap.ROOT / "infra/config/recipes.cfg").read_bytes())
    pin = config["deps"]["recipe_engine"]
    # LUCI's engine expects to find itself here.
    folder = bootstrap.ROOT / ".recipe_deps" / "recipe_engine"
    folder.mkdir(parents=True, exist_ok=True)

    def git(*words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["git", *words], cwd=folder, capture_output=True, text=True)

    checkout = ("checkout", "--force", "--detach", pin["revision"])
    if (folder / ".git").exists() and git(*checkout).returncode == 0:
        return folder
    for command in ("init",), ("fetch", pin["url"], pin["branch"]), checkout:
        if (done := git(*command)).returncode:
            _fail(
                f"cannot check out LUCI's engine; set {_CHOICE}=lite to do without it.\n"
                f"$ git {' '.join(command)}\n{done.stderr.rstrip()}"
            )
    return folder


def _fail(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)
