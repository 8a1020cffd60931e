"""Reads from a linked program's instructions which function calls which."""

import bisect
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mlinline.support import process
from mlinline.toolchain import symbols
from mlinline.toolchain.llvm import Toolchain

_INSTRUCTION = re.compile(r"(?m)^ *([0-9a-f]+):[ \t]+(?:[0-9a-f]{2} )*[ \t]*([a-z.]\S*)[ \t]*(.*)")
_CALL = re.compile(r"call.*|r?[ei]*call|bl[rx]?(eq|ne|[hl][sieot]|g[et]|mi|pl)?|blra.*|jalr?|bal")
_NOT_CALLS = ("bls", "blo", "blt", "ble")  # Arm's conditional jumps.
_JUMP = re.compile(r"[bj].*|[ct]bn?z|tail|rjmp")
_TARGET = re.compile(r"(?<![#@/] )0x([0-9a-f]+) <([^>]+)>")  # One in a comment is data.
_HALF = re.compile(r"(\w+), #(0x[0-9a-f]+|\d+)")
# What lld and GNU ld put between a call and a function that is out of its reach.
_THUNK = re.compile(r"__\w*?Thunk_(.+)|__(.+)_(?:veneer|from_thumb|from_arm)")
_OUTLINED = "OUTLINED_FUNCTION_"


class Node(NamedTuple):
    """A function, as it is known in two builds of one program."""

    name: str
    region: str = ""


class Span(NamedTuple):
    """Addresses that belong to a region."""

    begin: int
    end: int
    region: str


POINTER = Node("a function pointer")
_OUTLINED_CODE = "code that the compiler outlined"


@dataclass
class Function:
    bytes: int = 0
    aliases: set[Node] = field(default_factory=set)  # All at its address, itself too.
    calls: Counter[Node] = field(default_factory=Counter)  # With the number of call sites.
    returning: set[Node] = field(default_factory=set)  # Those that are more than tail calls.


Graph = Mapping[Node, Function]


def reached(graph: Graph, start: Node, passes: Callable[[Node], bool]) -> Counter[Node]:
    """The calls that `start` would make, if the callees that `passes` chooses were inlined.

    Those callees are counted too.
    """
    found: Counter[Node] = Counter()
    pending, seen = [(start, 1)], {start}
    while pending:
        caller, copies = pending.pop()
        for callee, sites in graph[caller].calls.items():
            found[callee] += copies * sites
            if callee not in seen and callee in graph and passes(callee):
                seen.add(callee)
                pending.append((callee, copies * sites))
    return found


class _Call(NamedTuple):
    target: int | str  # The address of a function, or the name of one that is not in the program.
    returns: bool


def graph(toolchain: Toolchain, binary: Path, spans: Sequence[Span] = ()) -> Graph:
    """Thunks and outlined code count as parts of their callers. Raises MlinlineError."""
    argv = [str(toolchain.tool("llvm-objdump")), "-d", "--no-show-raw-insn", str(binary)]
    listing = process.run(argv, f"cannot disassemble {binary}.", quiet=True)
    if symbols.is_wasm(binary):
        return _of_wasm(toolchain, binary, listing)
    return _Code(toolchain, binary, spans).graph(listing)


def _of_wasm(toolchain: Toolchain, binary: Path, listing: str) -> Graph:
    said = process.run([toolchain.tool("llvm-readobj"), "-s", binary], f"cannot read {binary}.")
    rows = re.findall(r"Name: (.*)\n *Type: FUNCTION[^}]*?ElementIndex: (\w+)", said)
    by_index = {int(index, 16): Node(name) for name, index in rows}
    found = {node: Function(aliases={node}) for node in by_index.values()}
    _, *pieces = re.split(r"(?m)^[0-9a-f]+ <(.*)>:$", listing)
    for name, body in zip(pieces[::2], pieces[1::2], strict=True):
        function = found.get(Node(name), Function())
        for is_tail, index in re.findall(r"\t(return_)?call(?:_indirect|\s+(\d+))", body):
            callee = by_index.get(int(index), POINTER) if index else POINTER
            function.calls[callee] += 1
            if not is_tail:
                function.returning.add(callee)
    return found


class _Code:
    """The functions of an ELF program, by address."""

    def __init__(self, toolchain: Toolchain, binary: Path, spans: Sequence[Span]) -> None:
        self._spans = spans
        self._names: dict[int, set[str]] = defaultdict(set)
        self._sizes: Counter[int] = Counter()
        self._is_arm = symbols.header(binary).is_arm
        sections = symbols.rows_of(toolchain, binary, "Section")
        code = {row["Index"] for row in sections if symbols.is_code(row)}
        rows = symbols.rows_of(toolchain, binary, "Symbol")
        rows = [row for row in rows if row["Section"]["Value"] in code]
        for row in rows:
            if row["Type"]["Name"] == "Function":
                address = self._even(row["Value"])
                self._names[address].add(row["Name"]["Name"])
                self._sizes[address] = max(self._sizes[address], row["Size"])
        self._starts = sorted(self._names)
        for row in rows:  # Assembly may give its functions no type.
            name, address = row["Name"]["Name"], row["Value"]
            is_label = row["Type"]["Name"] == "None" and not name.startswith(("$", ".L"))
            start = self._start_of(address)
            if is_label and (start is None or address >= start + max(1, self._sizes[start])):
                self._names[address].add(name)
        self._starts = sorted(self._names)

    def _even(self, address: int) -> int:
        """Thumb's functions have odd addresses."""
        return address & ~1 if self._is_arm else address

    def _start_of(self, address: int) -> int | None:
        at = bisect.bisect_right(self._starts, address)
        return self._starts[at - 1] if at else None

    def _region(self, address: int) -> str:
        return next((each.region for each in self._spans if each.begin <= address < each.end), "")

    def _nodes(self, address: int) -> set[Node]:
        region = self._region(address)
        return {Node(symbols.plain_name(name), region) for name in self._names[address]}

    def _calls(self, listing: str) -> Iterator[tuple[int, _Call]]:
        """Each call, with the address of its instruction."""
        low_halves: dict[str, int] = {}
        for found in _INSTRUCTION.finditer(listing):
            address, mnemonic, operands = int(found[1], 16), found[2], found[3]
            mnemonic = mnemonic.removesuffix(".w")
            is_call = bool(_CALL.fullmatch(mnemonic)) and mnemonic not in _NOT_CALLS
            target = _TARGET.search(operands) if is_call or _JUMP.fullmatch(mnemonic) else None
            loaded = None  # With -mlong-calls, Arm loads a callee's address in one of two ways.
            if target and target[2].endswith("@plt"):
                yield address, _Call(target[2], is_call)
            elif target:
                callee = self._start_of(int(target[1], 16))
                is_itself = is_call and callee == int(target[1], 16)
                if callee is not None and (is_itself or callee != self._start_of(address)):
                    yield address, _Call(callee, is_call)
            elif is_call:
                yield address, _Call(POINTER.name, True)
            elif self._is_arm and mnemonic == ".word":
                loaded = int(operands.split()[0], 16)
            elif self._is_arm and mnemonic == "movw" and (half := _HALF.match(operands)):
                low_halves[half[1]] = int(half[2], 0)
            elif self._is_arm and mnemonic == "movt" and (half := _HALF.match(operands)):
                loaded = int(half[2], 0) << 16 | low_halves.get(half[1], 0)
            if loaded and self._sizes[self._even(loaded)]:
                yield address, _Call(self._even(loaded), True)

    def graph(self, listing: str) -> Graph:
        direct: dict[int | None, list[_Call]] = defaultdict(list)
        for address, call in self._calls(listing):
            direct[self._start_of(address)].append(call)
        by_name = {name: address for address, names in self._names.items() for name in names}
        helpers = set()
        for name, address in by_name.items():
            if (thunk := _THUNK.fullmatch(name)) and (thunk[1] or thunk[2]) in by_name:
                direct[address] = [_Call(by_name[thunk[1] or thunk[2]], False)]
                helpers.add(address)
            elif name.startswith(_OUTLINED):
                helpers.add(address)

        def callees(start: int, path: tuple[int, ...]) -> Iterator[tuple[Node, bool]]:
            for target, returns in direct[start]:
                if isinstance(target, str):
                    yield Node(target), returns
                elif target not in helpers:
                    yield from ((node, returns) for node in self._nodes(target))
                elif target not in path:
                    is_outlined = min(self._names[target]).startswith(_OUTLINED)
                    if is_outlined and self._region(target) != self._region(start):
                        yield Node(_OUTLINED_CODE, self._region(target)), returns
                    for node, inner_returns in callees(target, (*path, target)):
                        yield node, returns or inner_returns

        found: dict[Node, Function] = defaultdict(Function)
        for start in sorted(self._names.keys() - helpers):
            nodes, made = self._nodes(start), list(callees(start, ()))
            for node in nodes:  # Local functions of one name count together.
                found[node].bytes += self._sizes[start]
                found[node].aliases |= nodes
                found[node].calls.update(callee for callee, _ in made)
                found[node].returning.update(callee for callee, returns in made if returns)
        return dict(found)
