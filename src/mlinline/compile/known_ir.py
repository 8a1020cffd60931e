"""Finds what printed LLVM IR has beyond the names that `known_ir.toml` lists."""

import functools
import re
import tomllib
from pathlib import Path

from mlinline.compile.listing import DEFINITION, NAME

# Names, strings, comments, labels, and the lines of metadata and of attributes.
_NOT_WORDS = re.compile(
    rf'(?m)^(?:!|attributes #| +#dbg_).*|^{NAME}:|[%@$!#]{NAME}|"[^"]*"|;.*', re.ASCII
)
_PARENTHESES = re.compile(r"\([^()\n]*\)")
_WORD = re.compile(r"[^\s,=\[\]{}<>]+")
_NUMBER = re.compile(r"(i|f|[-+])?\d[\w.+-]*|[-+](inf|[qs]?nan)")


@functools.cache
def listed(kind: str, only_harmless: bool = False) -> frozenset[str]:
    """The known "words", "intrinsics" or "attributes"."""
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())[kind]
    rows = [*table["harmless"].values(), *(() if only_harmless else table["restricted"].values())]
    return frozenset(" ".join(rows).split())


def unknown_in_code(ir: str, only_harmless: bool = False) -> set[str]:
    """Its other words and intrinsics. What cannot be parsed is left over as such a word."""
    code, count = _NOT_WORDS.sub(" ", ir), 1
    while count:  # They hold parameters and constants.
        code, count = _PARENTHESES.subn(" ", code)
    words = set(_WORD.findall(code)) - listed("words", only_harmless)
    prefixes = tuple(f"{name}." for name in listed("intrinsics", only_harmless))
    called = set(re.findall(r"@llvm\.([\w.]+)\(", ir))
    return {word for word in words if not _NUMBER.fullmatch(word)} | {
        name for name in called if not f"{name}.".startswith(prefixes)
    }


def function_attributes(ir: str) -> list[str]:
    """Those of each function, except the ones that Clang makes up with only some of the flags."""
    groups = dict(re.findall(r"(?m)^attributes (#\d+) = (.*)", ir))
    return [
        " ".join(groups[number] for number in re.findall(r"(?<= )#\d+", head))
        for name, head, _ in DEFINITION.findall(ir)
        if not name.startswith("__clang_") and " section " not in head
    ]


def _attribute_names(group: str) -> set[str]:
    return set(_WORD.findall(re.sub(r'=("[^"]*"|\w+)|\([^)]*\)|"', " ", group)))


def unknown_attributes(ir: str) -> set[str]:
    """As in the advisor, one that every function has is from a flag, and survives inlining."""
    used = set(re.findall(r" (#\d+)\b", re.sub(r"(?m)^(attributes |declare .*@llvm\.).*", "", ir)))
    groups = re.findall(r"(?m)^attributes (#\d+) = (.*)", ir)
    names = _attribute_names(" ".join(group for number, group in groups if number in used))
    if functions := set(function_attributes(ir)):
        names -= set.intersection(*map(_attribute_names, functions))
    return {name for name in names - listed("attributes") if not name.startswith("no-builtin-")}


def is_understood(ir: str) -> bool:
    is_parsed = len(DEFINITION.findall(ir)) == len(re.findall(r"(?m)^\s*define\b", ir))
    return is_parsed and not unknown_in_code(ir) and not unknown_attributes(ir)
