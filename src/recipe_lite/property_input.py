"""Reads properties as users write them: JSON, YAML, and key=value."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from recipe_lite.errors import UsageError

_UNTAGGED = "untagged"


class Unquoted(str):
    """Text written without quotes. The property's type decides what it means.

    Guessing would turn the revision 0123456 into a number, and the branch `no` into false.
    """


def parse_pair(pair: str) -> dict[str, Any]:
    key, equals, text = pair.partition("=")
    if not (key and equals):
        raise UsageError(f"{pair!r} is no property; write key=value")
    try:
        value = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        value = None
    return {key: value if isinstance(value, str | list | dict) else Unquoted(text)}


def read_file(name: str) -> dict[str, Any]:
    """Reads a JSON or a YAML file. `-` is standard input."""
    try:
        data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        # This tells UTF-16, which PowerShell writes, from UTF-8, and drops a byte order mark.
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from error
    except UnicodeError as error:
        raise UsageError(f"{name} is not UTF-8; save it as UTF-8 ({error})") from error
    return parse_text(text, "standard input" if name == "-" else name)


def parse_text(text: str, source: str) -> dict[str, Any]:
    """Takes JSON, and YAML too unless `source` ends in .json."""
    try:
        try:
            value = json.loads(text, object_pairs_hook=_without_repeats)
        except json.JSONDecodeError:
            if source.lower().endswith(".json"):
                raise
            value = yaml.load(text, _Loader)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"{source} is not valid JSON: {where}: {error.msg}") from error
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise UsageError(f"{source} is neither JSON nor YAML: {where}{problem}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {source}: {str(error).splitlines()[0]}") from error
    if not isinstance(value, dict):
        raise UsageError(f'{source} must map names to values, as in {{"key": "value"}}')
    return value


def _without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if not isinstance(key, str):
            raise UsageError(f"a property's name must be text, not {key!r}")
        if key in mapping:
            raise UsageError(f"the property {key!r} is set twice; remove one")
        mapping[str(key)] = value
    return mapping


class _Loader(yaml.BaseLoader):
    """Builds only text, lists and mappings, whatever tags the file has."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return _UNTAGGED

    def construct_scalar(self, node: Any) -> str:
        if node.style or node.tag != _UNTAGGED:
            return node.value
        return Unquoted("null" if node.value in ("", "~", "Null", "NULL") else node.value)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        own = _without_repeats(self.construct_pairs(node, deep=True))
        merged: dict[str, Any] = {}
        bases = own.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise ValueError("`<<` takes a mapping, or a list of them")
            merged = base | merged
        return merged | own
