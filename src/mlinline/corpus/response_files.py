"""Reads `@FILE` arguments as Clang and the linkers do, which is not as a shell would."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from mlinline.support import files, limits

MAX_DEPTH = 16
MAX_BYTES = 16 << 20

# A backslash escapes any character, even within single quotes, and a quote may be left open.
_PART = re.compile(r"""\\(.)|"((?:\\.|[^"])*)"?|'((?:\\.|[^'])*)'?|([^ \t\r\n])""", re.DOTALL)
_WINDOWS_PART = re.compile(r'(\\*)("+)|([ \t\r\n\0])|(\\+|.)', re.DOTALL)
# These take a name that starts with @, such as @loader_path, and need no such file.
_BEFORE_NAMES = ("-rpath", "-install_name", "-Xlinker", "-dylib_install_name")


def split(text: str) -> list[str]:
    words, end = [], -1
    for part in _PART.finditer(text):
        if part.start() != end:
            words.append("")
        escaped, double, single, plain = part.groups("")
        words[-1] += escaped + plain + re.sub(r"\\(.)", r"\1", double + single, flags=re.DOTALL)
        end = part.end()
    return words


def split_for_windows(text: str) -> list[str]:
    """Backslashes count only before a quote, and two quotes within quotes give one."""
    words: list[str] = []
    in_word = in_quotes = False
    for slashes, quotes, space, plain in _WINDOWS_PART.findall(text):
        if space and not in_quotes:
            in_word = False
            continue
        if not in_word:
            words.append("")
            in_word = True
        escaped = len(slashes) % 2
        words[-1] += "\\" * (len(slashes) // 2) + '"' * escaped + space + plain
        left = len(quotes) - escaped
        while left:
            if in_quotes and left > 1:
                words[-1] += '"'
                left -= 2
            else:
                in_quotes = not in_quotes
                left -= 1
    return words


def _is_for_windows(argv: Sequence[str]) -> bool:
    chosen = [word for word in argv if word.startswith("--rsp-quoting=")]
    if chosen:
        return chosen[-1].endswith("=windows")
    return "clang-cl" in os.path.basename(argv[0]) or "--driver-mode=cl" in argv


def expanded(argv: Sequence[str], find: Callable[[str], Path], strict: bool = False) -> list[str]:
    """The command with its response files read. Raises OSError or ValueError.

    `find` says where a name leads. A word that names no file stays, unless this is `strict`.
    """
    splitter = split_for_windows if _is_for_windows(argv) else split
    result, left = [argv[0]], MAX_BYTES
    pending = [(word, 0) for word in reversed(argv[1:])]
    while pending:
        word, depth = pending.pop()
        must_exist = strict and result[-1] not in _BEFORE_NAMES
        if not word.startswith("@") or not (must_exist or find(word[1:]).is_file()):
            result.append(word)
            continue
        data = limits.read_bytes(find(word[1:]), MAX_BYTES)
        if depth == MAX_DEPTH or (left := left - len(data) - 4096) < 0:
            raise ValueError(f"{word} is past the limits on response files")
        text = os.fsdecode(files.as_utf8(data))
        pending += [(inner, depth + 1) for inner in reversed(splitter(text))]
    return result
