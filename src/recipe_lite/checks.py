"""Calls a test's post-process hooks, and explains the checks that fail."""

import linecache
import os
import re
import reprlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from recipe_lite.errors import Unsupported, did_you_mean, recipe_traceback, short_path
from recipe_lite.public.post_process_inputs import Command, Step
from recipe_lite.public.recipe_test_api import Hook
from recipe_lite.simulation import RESULT, Record

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 400
_BRIEF.maxlist = _BRIEF.maxdict = 20


class _Check:
    """`check(condition)` or `check(hint, condition)`: notes a failure, and carries on."""

    def __init__(self) -> None:
        self.failures: list[str] = []

    def __call__(self, *arguments: Any) -> bool:
        *hint, condition = arguments
        if not condition:
            lines = [*map(str, hint), *_explain(sys._getframe(1))]
            self.failures.append("\n".join(lines))
        return bool(condition)


def _explain(frame: FrameType) -> Iterator[str]:
    """Yields the source of the failed call, and the values of the variables that it names."""
    code = frame.f_code
    if code.co_filename.startswith(os.path.dirname(__file__)):
        return  # The ready-made checks say it all in their hints.
    first, last, start, end = list(code.co_positions())[frame.f_lasti // 2]
    file = linecache.getlines(code.co_filename)
    lines = [line.encode() for line in file[(first or 1) - 1 : last or 0]] or [b""]
    lines[-1] = lines[-1][:end]  # The columns count bytes.
    source = " ".join(b"".join(lines)[start:].decode(errors="replace").split())
    yield f"{short_path(code.co_filename)}:{frame.f_lineno}: {source}"
    for name in dict.fromkeys(re.findall(r"\w+", source)):
        value = frame.f_locals.get(name, _explain)
        if not callable(value) and not (isinstance(value, dict) and RESULT in value):
            yield f"  {name} = {_BRIEF.repr(value)}"


def _as_step(record: Record) -> Any:
    if record["name"] == RESULT:
        return record
    logs = {name: "\n".join(lines) for name, lines in record.get("logs", {}).items()}
    fields: Record = record | {"cmd": Command(record["cmd"]), "logs": logs}
    return Step(**fields)


def run_hooks(hooks: list[Hook], records: dict[str, Record]) -> tuple[dict[str, Record], list[str]]:
    """Returns the records that the hooks keep for the expectation file, and what failed."""
    problems = []
    steps = {name: _as_step(record) for name, record in records.items()}
    for hook in hooks:
        check = _Check()
        try:
            kept = hook.function(check, dict(steps), *hook.args, **hook.kwargs)
            if hook.may_filter and kept is not None:
                steps = _subset(steps, kept)
        except KeyError as error:
            check.failures.append(f"there is no {error}; {did_you_mean(str(error), steps)}")
        except Exception as error:
            check.failures.append(recipe_traceback(error))
        for failure in check.failures:
            text = f"The check at {short_path(hook.filename)}:{hook.line} failed:\n{failure}"
            problems.append(text.replace("\n", "\n  "))
    return {name: records[name] for name in steps}, problems


def _subset(steps: dict[str, Any], kept: Any) -> dict[str, Any]:
    if not isinstance(kept, dict):
        raise TypeError(f"a post_process hook returns steps or None, not {kept!r}; use post_check")
    if list(kept) != [name for name in steps if name in kept]:
        raise ValueError("a post_process hook may drop steps, but not add or reorder them")
    if any(step != steps[name] for name, step in kept.items()):
        raise Unsupported("post_process hooks that keep part of a step")
    return kept
