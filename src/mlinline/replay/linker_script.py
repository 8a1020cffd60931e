"""Finds what a linker script keeps or places, and has the linker say what went there.

The script is not interpreted. Each such rule gets a symbol before it and one after it, so that the
user's own linker gives the answer, under LTO too.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# Where a compiler puts what has no `section` attribute. As a name, or as a pattern for such names.
_BULK = re.compile(
    r"\.(text|l?rodata|s?rodata|[slt]?data|[slt]?bss)[12]?(\.rel(\.ro)?(\.local)?)?(\.?\*)?"
    r"|\.text\.(\*_)?(unlikely|startup|exit|hot|sorted|split)(\.?\*)?|\.?s?rodata\.(str|cst).*"
    r"|\.gnu\.linkonce\..*|(LARGE_)?COMMON|\.[st]common"
)
# What the compiler, the linker and the C library make for themselves.
_TOOLS = re.compile(
    r"\.(eh_frame|gcc_except_table|ARM\.|glue_7|vfp11_veneer|v4_bx|i?got|i?plt|rela?\.|relr|dyn|"
    r"debug|stab|gnu\.(hash|version|warning|attributes|sgstubs)|note\.(gnu|GNU|ABI-tag)|riscv\.|"
    r"sframe|stapsdt|llvm).*|\.(init|fini|interp|hash|comment|line|stub|jcr|tm_clone_table|"
    r"relro_padding|bss\.rel\.ro|rela?\*)|__(libc|lcxx)_\w+"
)
# The optimiser may run a constructor ahead of time, and drop its entry.
_CONSTRUCTORS = re.compile(r"\.((pre)?init_array|fini_array|[cd]tors).*")

_COMMENT = re.compile(r'"[^"]*"|/\*.*?\*/|(?m:^[ \t]*#.*?$)', re.DOTALL)
_TOKEN = re.compile(r'"[^"]*"|[(){};=,]|[^\s(){};=,"]+')
_PREFIXES = ("EXCLUDE_FILE", "INPUT_SECTION_FLAGS")
_NO_RULES = ("", "SECTIONS", "MEMORY", "PHDRS", "VERSION")
_FILE = re.compile(r'KEEP|SORT\w*|REVERSE|.*[*?].*|.*\.(o|obj|a|lib)(:.*)?"?')


def is_ordinary(section: str) -> bool:
    """Whether its content comes and goes with optimisation."""
    return bool(_BULK.fullmatch(section) or _TOOLS.fullmatch(section))


def may_shrink(section: str) -> bool:
    return bool(_CONSTRUCTORS.fullmatch(section))


def lays_out(text: str) -> bool:
    return bool(re.search(r"\bSECTIONS\s*\{", _without_comments(text)))


def bounds(number: int) -> tuple[str, str]:
    return f"__mlinline_{number}_begin", f"__mlinline_{number}_end"


@dataclass(frozen=True)
class Rule:
    text: str
    may_shrink: bool
    keeps: bool
    takes_whole_files: bool  # With whatever the compiler happens to put into them.


class Marker:
    """Marks the files of one link's script."""

    def __init__(self) -> None:
        self.rules: list[Rule] = []  # The position of each is the number of its `bounds`.
        self.words: set[str] = set()  # All outside the rules, such as the outputs' names.
        self._left_over: set[str] = set()  # Sections of which EXCLUDE_FILE has left some behind.

    def marked(self, text: str) -> str:
        text, pieces, done = _without_comments(text), [], 0
        for start, end in self._descriptions(text):
            pieces += [text[done:start], self._marked(text[start:end])]
            done = end
        return "".join([*pieces, text[done:]])

    def _marked(self, rule: str) -> str:
        bare = re.sub(rf"({'|'.join(_PREFIXES)})\s*\([^)]*\)", "", rule)
        file, *sections = re.findall(
            r"[^\s(),]+", re.sub(r"\b(KEEP|SORT\w*|REVERSE)\s*\(", "(", bare)
        )
        sections = [each for each in sections or ["*"] if not _TOOLS.fullmatch(each)]
        watched, after, keeps = rule, "", rule.startswith("KEEP")
        stems = {each.rstrip(".*") for each in sections}
        if "EXCLUDE_FILE" in rule:
            self._left_over |= stems
        takes_the_rest = "EXCLUDE_FILE" not in rule and bool(stems & self._left_over)
        if file == "*" and not keeps and not takes_the_rest:
            own = [each for each in sections if not _BULK.fullmatch(each)]
            if own != sections:  # Ordinary code is in it too, and that may change freely.
                watched, after, sections = f"*({' '.join(own)})", rule, own
        if not sections:
            return rule
        begin, end = bounds(len(self.rules))
        is_bulk = any(each == "*" or _BULK.fullmatch(each) for each in sections)
        text = " ".join(watched.split())
        self.rules.append(Rule(text, all(map(may_shrink, sections)), keeps, is_bulk))
        return f" {begin} = .; {watched} {end} = .; {after}"

    def _descriptions(self, text: str) -> Iterator[tuple[int, int]]:
        """Where each input section description starts and ends."""
        tokens, at = list(_TOKEN.finditer(text)), 0
        words = [*(each[0] for each in tokens), ""]
        # A file that another includes may begin inside an output section.
        blocks, is_expression = [] if "{" in words else ["included"], False
        header: list[str] = []
        while at < len(tokens):
            word, end = words[at], _past_groups(words, at + 1)
            if word == "{":
                blocks.append(_block(header))
            elif word == "}":
                blocks = blocks[:-1]
            is_open = blocks and blocks[-1] not in _NO_RULES and "/DISCARD/" not in blocks
            if is_open and not is_expression and (word in _PREFIXES or _FILE.fullmatch(word)):
                last = at
                while words[last] in _PREFIXES:
                    last, end = end, _past_groups(words, end + 1)
                yield tokens[at].start(), tokens[min(end, len(tokens)) - 1].end()
            else:
                self.words.add(word.strip('":'))
            is_expression = word == "=" or (is_expression and word not in "{};")
            header = [] if word in "{};" else [*header, word]
            at = end


def _block(header: list[str]) -> str:
    """What a brace opens, from the words before it."""
    if any(word.startswith("/DISCARD/") for word in header):
        return "/DISCARD/"
    return header[-1] if header and header[-1] in _NO_RULES else "output"


def _past_groups(words: list[str], at: int) -> int:
    """The position after any brackets that open at `at`."""
    depth = 0
    while at < len(words) - 1 and (depth or words[at] == "("):
        depth += {"(": 1, ")": -1}.get(words[at], 0)
        at += 1
    return min(at, len(words) - 1)


def _without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: found[0] if found[0].startswith('"') else " ", text)
