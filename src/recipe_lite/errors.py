"""The engine's own errors, as opposed to a recipe's failures."""

import difflib
import os
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

_PACKAGE = os.path.dirname(__file__)


class UsageError(Exception):
    """Bad input. The message names the cause and the cure."""


class Unsupported(BaseException):
    """A recipe asked for something that this engine lacks.

    It is no `Exception`, so that a recipe's own error handling cannot hide it.
    """

    def __init__(self, what: str) -> None:
        super().__init__(
            f"recipe_lite does not have {what}. If LUCI's engine does, run with "
            "-O recipe_engine=PATH or add it to src/recipe_lite"
        )


def no_attribute(owner: str, name: str) -> NoReturn:
    """The body of a `__getattr__` that refuses by name."""
    if name.startswith("__"):  # Python probes for these itself.
        raise AttributeError(name)
    raise Unsupported(f"{owner}.{name}")


def no_options(function: str, options: dict[str, Any]) -> None:
    """Refuses, by name, the keyword arguments that `function` did not take."""
    for name in options:
        raise Unsupported(f"{function}({name}=)")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Returns a sentence's tail that offers the closest known name, or else all of them."""
    names = sorted(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from: {', '.join(names)}" if names else "there are none"


def _recipe_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_PACKAGE, "<frozen", os.path.dirname(os.__file__)))
    ]


def describe(error: BaseException) -> str:
    """Returns one line: the error, and the line of recipe code that it came from."""
    ours = isinstance(error, UsageError | Unsupported)
    text = str(error) if ours else f"{type(error).__name__}: {error}"
    for frame in _recipe_frames(error)[-1:]:
        return f"{short_path(frame.filename)}:{frame.lineno}: {text}"
    return text


def recipe_traceback(error: BaseException) -> str:
    """Returns a traceback without the engine's own frames."""
    lines = traceback.format_list(_recipe_frames(error)) + traceback.format_exception_only(error)
    return "".join(lines).rstrip()


def short_path(path: str | Path) -> str:
    """Returns `path` as a user in the current folder would type it."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative
