#!/usr/bin/env python3
"""Writes docs/commands.md from the command line's own help.

Run it as: PYTHONPATH=src "$(python3 tools/bootstrap.py dev)" tools/write_commands.py
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from mlinline.cli import loaded
from mlinline.cli.common import SHARED_OPTIONS
from mlinline.cli.overview import GROUPS

PAGE = Path(__file__).resolve().parent.parent / "docs/commands.md"
_HEAD = """\
# Commands

<!-- tools/write_commands.py writes this page. Edit the help in src/mlinline/cli/. -->

The exit code is 0 for success, 1 for a failed check or a difference, and 2 for bad input.
Every command except `launch` takes these options:
"""


def commands(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    """The command, or each of its subcommands."""
    if not hasattr(command, "commands"):
        yield name, command
        return
    for word, each in command.commands.items():
        yield from commands(f"{name} {word}".strip(), each)


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar)
    spelled = parameter.get_help_record(typer.Context(typer.core.TyperCommand("")))[0]
    return str(spelled).replace("<", "").replace(">", "")


def _item(parameter: Any) -> str:
    default = getattr(parameter.default, "value", parameter.default)
    ending = "" if default is None or default is False else f" Default: {default}."
    return f"- `{_spelling(parameter)}`: {parameter.help}{ending}"


def _own(command: Any) -> list[Any]:
    return [each for each in command.params if each not in SHARED_OPTIONS and not each.hidden]


def _section(name: str, command: Any, shared: set[str]) -> Iterator[str]:
    own = _own(command)
    required = [_spelling(each) for each in own if each.required]
    usage = ["mlinline", name, *sorted(required, key=lambda each: each.startswith("-- "))]
    yield f"### {name}"
    yield f"`{' '.join(usage)}`"
    yield command.help
    described = [each for each in own if each.opts != ["--out"]]
    yield "\n".join(_item(each) for each in described if _item(each) not in shared)
    options = (each for each in described if _item(each) in shared)
    if names := [f"`{each.opts[0]}`" for each in options if not each.required]:
        yield f"[Also](#common-options): {', '.join(names)}."


def page() -> str:
    program: Any = typer.main.get_command(loaded())
    uses = Counter(
        (_spelling(each), _item(each))
        for _, command in commands("", program)
        for each in _own(command)
        if each.opts != ["--out"]
    )
    # Where an option means two things, the rarer one is described with its commands.
    usual = {spelling: item for (spelling, item), _ in reversed(uses.most_common())}
    shared = [usual[spelling] for spelling in sorted(usual) if uses[spelling, usual[spelling]] > 1]
    blocks = [_HEAD.strip(), "\n".join(map(_item, SHARED_OPTIONS))]
    for title, names in GROUPS.items():
        blocks.append(f"## {title}")
        for name in names:
            for full_name, command in commands(name, program.commands[name]):
                blocks += _section(full_name, command, set(shared))
    blocks += ["## Common options", "`--out` names the folder or file to write."]
    blocks.append("\n".join(shared))
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
