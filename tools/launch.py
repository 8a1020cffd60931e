"""Chooses the recipe engine for recipes.py, prepares it, and replaces this process with it."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import bootstrap

_CHOICE = "MLINLINE_ENGINE"
_CONFIG = bootstrap.ROOT / "infra" / "config" / "recipes.cfg"


def main(arguments: list[str]) -> None:
    arguments = _with_separate_values(arguments)
    if "--package" not in arguments:
        arguments = ["--package", str(_CONFIG), *arguments]
    overrides = [_value_of(flag, arguments) for flag in ("-O", "--repo-override")]
    override = next((value for value in overrides if value.startswith("recipe_engine=")), "")
    choice = os.environ.get(_CHOICE, "")
    if choice not in ("", "lite", "luci"):
        _fail(f"{_CHOICE} is {choice!r}; set it to 'lite' or 'luci', or unset it")

    has_depot_tools = _on_path("cipd") and _on_path("vpython3")
    if not (override or choice == "luci" or (has_depot_tools and not choice)):
        argv = [*_lite(), *arguments]
        os.execv(argv[0], argv)
    if not has_depot_tools:
        _fail("LUCI's engine needs cipd and vpython3 on PATH; depot_tools has both")
    engine = Path(override.partition("=")[2]).expanduser() if override else _pinned_engine()
    engine = engine.absolute()
    entry = engine / "recipe_engine" / "main.py"
    if not entry.is_file():
        _fail(f"{engine} is not a checkout of luci/recipes-py: it has no recipe_engine/main.py")
    argv = ["vpython3", "-vpython-spec", str(engine / ".vpython3"), "-u", str(entry)]
    os.execvpe(argv[0], argv + _without_yaml(arguments), os.environ | {"PYTHONPATH": str(engine)})


def _lite() -> list[str]:
    # -I keeps the user's PYTHONPATH out of the engine, yet leaves it for the recipe's steps.
    entry = bootstrap.ROOT / "src" / "recipe_lite" / "__main__.py"
    return [str(bootstrap.ensure_or_exit("engine")), "-I", str(entry)]


def _with_separate_values(arguments: list[str]) -> list[str]:
    """Splits `--flag=value` and `-Ovalue` in two, for the few flags that are read here."""
    words: list[str] = []
    for argument in arguments:
        flag, equals, value = argument.partition("=")
        if equals and flag in ("-O", "--package", "--properties-file", "--repo-override"):
            words += [flag, value]
        elif equals and flag.startswith("-O"):
            words += ["-O", argument[2:]]
        else:
            words.append(argument)
    return words


def _value_of(flag: str, arguments: list[str]) -> str:
    return arguments[arguments.index(flag) + 1] if flag in arguments[:-1] else ""


def _without_yaml(arguments: list[str]) -> list[str]:
    """LUCI's engine reads only JSON, so recipe_lite converts a YAML file of properties for it."""
    is_yaml = _value_of("--properties-file", arguments).lower().endswith((".yaml", ".yml"))
    if not (is_yaml and "run" in arguments):
        return arguments
    import subprocess

    run = arguments[arguments.index("run") :]
    convert = [*_lite(), "--package", _value_of("--package", arguments), *run, "--print-properties"]
    done = subprocess.run(convert, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    at = arguments.index("--properties-file")
    return [*arguments[:at], "--properties", done.stdout, *arguments[at + 2 :]]


def _on_path(program: str) -> bool:
    files = [os.path.join(folder, program) for folder in os.get_exec_path()]
    return any(os.path.isfile(file) and os.access(file, os.X_OK) for file in files)


def _pinned_engine() -> Path:
    """Checks out the revision that recipes.cfg names, where LUCI's engine expects itself."""
    import json
    import subprocess

    pin = json.loads(_CONFIG.read_bytes())["deps"]["recipe_engine"]
    folder = bootstrap.ROOT / ".recipe_deps" / "recipe_engine"
    folder.mkdir(parents=True, exist_ok=True)
    # A git hook sets some of these, and they would turn the checkout on the user's repository.
    elsewhere = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
    env = {name: value for name, value in os.environ.items() if name not in elsewhere}

    def git(*words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["git", *words], cwd=folder, env=env, capture_output=True, text=True)

    checkout = ("--git-dir=.git", "checkout", "--force", "--detach", pin["revision"])
    if git(*checkout).returncode == 0:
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
