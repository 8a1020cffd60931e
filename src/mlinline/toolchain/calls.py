"""Reads from a linked program's instructions which function calls which."""

import bisect
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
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


class _Instruction(NamedTuple):
    address: int
    mnemonic: str
    operands: str


class _Registers:
    """Arm calls through a register under -mlong-calls, and at -Oz for a frequent callee."""

    def __init__(self, instructions: Sequence[_Instruction]) -> None:
        words = (each for each in instructions if each.mnemonic == ".word")
        self._pool = {each.address: int(each.operands.split()[0], 16) for each in words}
        self.values: dict[str, int] = {}

    def follow(self, instruction: _Instruction) -> None:
        _, mnemonic, operands = instruction
        register, _, source = operands.partition(", ")
        if mnemonic.startswith(("str", "cmp", "tst")):  # These only read it.
            return
        old, value = self.values.pop(register, 0), None
        if mnemonic == "ldr" and (place := re.search(r"\[pc.* @ (0x[0-9a-f]+)", source)):
            value = self._pool.get(int(place[1], 16))
        elif mnemonic in ("movw", "movt") and (half := re.match(r"#(\w+)", source)):
            value = int(half[1], 0) if mnemonic == "movw" else int(half[1], 0) << 16 | old & 0xFFFF
        elif mnemonic == "mov":
            value = self.values.get(source.strip())
        if value is not None:
            self.values[register] = value


def _far_target(upper: _Instruction, jump: _Instruction) -> int:
    """RISC-V adds 20 bits to its own address in one instruction, and 12 in the next."""
    pages = (int(upper.operands.split()[-1], 0) ^ 0x80000) - 0x80000
    offset = re.search(r"(-?\w+)\(", jump.operands)
    return upper.address + (pages << 12) + (int(offset[1], 0) if offset else 0)


def graph(toolchain: Toolchain, binary: Path, spans: Sequence[Span] = ()) -> Graph:
    """Thunks and outlined code count as parts of their callers. Raises MlinlineError."""
    argv = [str(toolchain.tool("llvm-objdump")), "-d", "--no-show-raw-insn", str(binary)]
    listing = process.run(
        argv, f"cannot disassemble {binary}. Choose an LLVM for its target with --llvm.", quiet=True
    )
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
        self._addresses = {name: at for at, names in self._names.items() for name in names}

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

    def _owner(self, address: int) -> int | None:
        """None for the padding after a function."""
        start = self._start_of(address)
        size = self._sizes[start] if start is not None else 0
        return None if start is not None and size and address >= start + size else start

    def _calls(self, start: int, instructions: Sequence[_Instruction]) -> Iterator[_Call]:
        registers = _Registers(instructions if self._is_arm else ())
        for before, instruction in zip([None, *instructions], instructions, strict=False):
            _, mnemonic, operands = instruction
            is_call = bool(_CALL.fullmatch(mnemonic)) and mnemonic not in _NOT_CALLS
            if not is_call and not _JUMP.fullmatch(mnemonic):
                if self._is_arm:
                    registers.follow(instruction)
                continue
            named = _TARGET.search(operands)
            target = int(named[1], 16) if named else registers.values.get(operands.strip())
            if not named and before and before.mnemonic == "auipc":
                target = _far_target(before, instruction)
            if named and named[2].endswith("@plt"):
                yield _Call(self._addresses.get(named[2].removesuffix("@plt"), named[2]), is_call)
            elif target is not None and (callee := self._owner(self._even(target))) is not None:
                is_start = callee == self._even(target)
                if (is_call and is_start) if callee == start else is_start or self._sizes[callee]:
                    yield _Call(callee, is_call)
            elif is_call:
                yield _Call(POINTER.name, True)

    def graph(self, listing: str) -> Graph:
        direct: dict[int | None, list[_Call]] = defaultdict(list)
        rows = (
            _Instruction(int(row[1], 16), row[2].removesuffix(".w"), row[3])
            for row in _INSTRUCTION.finditer(listing)
        )
        for owner, instructions in groupby(rows, lambda each: self._owner(each.address)):
            if owner is not None:
                direct[owner] += self._calls(owner, list(instructions))
        by_name, helpers = self._addresses, set()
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
