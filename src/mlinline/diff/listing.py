"""Splits Clang's assembly into functions, leaving out what says nothing about the code.

That is comments, debug information, the compiler's name, the numbers in local labels, and in
strings the folders of source files, dates and times.
"""

import re
import zlib
from collections import ChainMap
from collections.abc import Iterator, Mapping
from itertools import pairwise

REST = "(data and directives)"

# Clang brackets each function with comments, whose sign depends on the target.
_BEGIN = re.compile(r"(?<!\S)(\S+) -- Begin function (.*)$", re.MULTILINE)
_STRING = r'"(?:[^"\\]|\\.)*"'
_WORD = re.compile(rf"{_STRING}|[\w.$]+")
_LABEL = re.compile(rf"({_STRING}|[^\s\"]+):")
_SECTION = re.compile(r"\.(section |(text|data|bss)$)")
_DEBUG_SECTION = re.compile(r"\.section (\.debug|\.custom_section\.\.debug|__DWARF|\.apple_)")
_NOISE = re.compile(r"\.(file|ident|loc|cfi_sections|cv_\w+|size)\b")
_TEXT = re.compile(r"\.(asciz|ascii|string) ")
_SOURCE_FILE = re.compile(r"/[\w.+-]+\.([ch](c|h|pp|xx|\+\+)?|[it]pp|in[cl]|tcc|def|mm?)\b")
_CLOCK = re.compile(r"([A-Z][a-z]{2} ){1,2}[ \d]\d( \d\d:\d\d:\d\d)? \d{4}|\d\d:\d\d:\d\d")
_NUMBERED_LABEL = re.compile(r"((?:\.L|L|l|\$|GCC_except_table)[\w.$]*?)\d+(_\d+)?")


def function_names(assembly: str) -> set[str]:
    """The symbols that the functions can have in the object, where some formats add a prefix."""
    return {prefix + name for _, name in _BEGIN.findall(assembly) for prefix in ("", "_")}


def split(assembly: str) -> dict[str, list[str]]:
    """The lines of each function by its symbol, in order, and then all others as REST."""
    blocks: list[list[str]] = []
    rest: list[str] = []
    for block, line in _placed_lines(assembly):
        if block is None:
            rest.append(line)
        else:
            blocks += [[] for _ in range(block + 1 - len(blocks))]
            blocks[block].append(line)
    used = {
        word
        for lines in (*blocks, rest)
        for line in lines
        if not _LABEL.fullmatch(line)
        for word in _WORD.findall(line)
    }
    parts = {}
    # For Windows, a string's symbol spells out its text, folders and all.
    strings = {
        label[:-1]: f"string_{zlib.crc32(text.encode()):08x}"
        for label, text in pairwise(rest)
        if label.startswith('"??_C@') and _TEXT.match(text)
    }
    renamed = dict(strings)
    for lines in filter(None, blocks):
        symbol = _symbol(lines)
        local = _local_names(lines, symbol, used)
        parts[symbol.strip('"')] = list(_relabelled(lines, ChainMap(local, strings)))
        renamed |= {old: new and f"{symbol}.{new}" for old, new in local.items()}
    # Debug information puts labels between functions too.
    unused = {line[:-1]: "" for line in rest if _is_temporary(line) and line[:-1] not in used}
    parts[REST] = list(_relabelled(rest, renamed | unused))
    return parts


def _placed_lines(assembly: str) -> Iterator[tuple[int | None, str]]:
    """Each line that matters, and the number of the function that it is in."""
    first = _BEGIN.search(assembly)
    sign = re.escape(first[1]) if first else "(?:#|//|@|;) "
    before_comment = re.compile(rf'(?:{_STRING}|(?!(?<!\S){sign})[^"])*')
    count, block = 0, None
    section = ".text"
    announced: dict[int | None, str] = {}
    for raw in assembly.split("\n"):
        code = before_comment.match(raw)
        assert code
        line, comment = code[0].strip().replace("\t", " "), raw[code.end() :]
        if "-- Begin function" in comment:
            block, count = count, count + 1
        if _SECTION.match(line):
            # Sections of one name are told apart by a counter.
            section = re.sub(r",unique,\d+$", ",unique", line)
        elif line and not _DEBUG_SECTION.match(section) and not _NOISE.match(line):
            if announced.get(block) != section:
                announced[block] = section
                yield block, section
            yield block, _stable(line) if _TEXT.match(line) else line
        if "-- End function" in comment:
            block = None


def _stable(line: str) -> str:
    """A string directive without what __FILE__, __DATE__ and __TIME__ put into it."""
    pieces = re.split(r'([":])', _CLOCK.sub("", line))
    for number, piece in enumerate(pieces):
        if file := _SOURCE_FILE.search(piece):
            start = piece.rfind(" ", 0, piece.index("/")) + 1
            pieces[number] = piece[:start] + piece[file.start() + 1 :]
    return "".join(pieces)


def _is_temporary(line: str) -> bool:
    return bool(re.fullmatch(r"(\.L|L|\$)(tmp|func_begin|func_end|sec_end)\d+:", line))


def _symbol(lines: list[str]) -> str:
    """The function's own label. Constants come before it, in sections of their own."""
    labels = [line[:-1] for line in lines if _LABEL.fullmatch(line)]
    constant = r"(\.L|L|l|\$)(CPI\d+_\d+|tmp\d+)$|__(real|[xyz]mm)@"
    return next((label for label in labels if not re.match(constant, label)), lines[-1])


def _local_names(lines: list[str], symbol: str, used: set[str]) -> dict[str, str]:
    """A name for each label that no other function's labels affect, or "" if it is unused."""
    names: dict[str, str] = {}
    counts: dict[str, int] = {}
    for label in (line[:-1] for line in lines if _LABEL.fullmatch(line)):
        if label == symbol or not (numbered := _NUMBERED_LABEL.fullmatch(label)):
            continue
        stem, within_function = numbered.groups()
        if label not in used:
            names[label] = ""
        elif within_function:
            names[label] = stem + within_function
        else:
            counts[stem] = counts.get(stem, -1) + 1
            names[label] = f"{stem}_{counts[stem]}"
    return names


def _relabelled(lines: list[str], names: Mapping[str, str]) -> Iterator[str]:
    for line in lines:
        if not line.endswith(":"):
            yield "  " + _WORD.sub(lambda word: names.get(word[0], word[0]), line)
        elif label := names.get(line[:-1], line[:-1]):
            yield f"{label}:"
