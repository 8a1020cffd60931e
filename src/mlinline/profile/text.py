"""LLVM's text format for instrumentation profiles, read and written without loss."""

import re
from collections import deque
from dataclasses import dataclass

MAX_COUNT = 2**64 - 1
MEMORY_SIZES = 1  # The kind of value profile whose values are numbers. The others hold names.

_TRACES = ":temporal_prof_traces"
_KNOWN_FLAGS = {
    *(":ir", ":fe", ":csir", ":entry_first", ":not_entry_first", ":single_byte_coverage"),
    *(":instrument_loop_entries", _TRACES),
}

Site = tuple[tuple[str, int], ...]
"""The values seen at one place, each with its count."""


@dataclass(frozen=True)
class Record:
    name: str
    hash: int
    counts: tuple[int, ...]
    bitmap: tuple[int, ...] = ()
    values: tuple[tuple[int, tuple[Site, ...]], ...] = ()  # Each kind, with its sites.

    @property
    def shape(self) -> tuple[int, int]:
        return self.hash, len(self.counts)


@dataclass(frozen=True)
class Profile:
    flags: tuple[str, ...]
    records: tuple[Record, ...]
    traces: tuple[tuple[int, tuple[str, ...]], ...] = ()  # Each one's weight and functions.
    stream_size: int = 0  # How many traces they were sampled from.


class _Lines:
    def __init__(self, text: str) -> None:
        lines = enumerate(text.split("\n"), 1)
        self._left = deque(
            (n, line) for n, raw in lines if (line := raw.strip(" \t\r")) and line[0] != "#"
        )
        self._number = 0

    def peek(self) -> str:
        return self._left[0][1] if self._left else ""

    def take(self, what: str) -> str:
        if not self._left:
            raise ValueError(f"it ends where {what} should be")
        self._number, line = self._left.popleft()
        return line

    def number(
        self, what: str, text: str | None = None, least: int = 0, most: int = MAX_COUNT
    ) -> int:
        text = self.take(what) if text is None else text
        if re.fullmatch(r"[0-9]{1,20}|0x[0-9a-fA-F]{1,16}", text):
            value = int(text, 16 if "x" in text else 10)
            if least <= value <= most:
                return value
        raise self.fault(f"has {text[:40]!r} where {what} should be")

    def fault(self, what: str) -> ValueError:
        return ValueError(f"line {self._number} {what}")


def parse(text: str) -> Profile:
    """Raises ValueError, which names the line."""
    lines, flags, traces, stream_size = _Lines(text), [], [], 0
    while lines.peek().startswith(":"):
        flags.append(lines.take("a flag").lower())
        if flags[-1] not in _KNOWN_FLAGS:
            raise lines.fault(f"has the unknown flag {flags[-1][:40]}")
        if flags[-1] == _TRACES:
            count, stream_size = lines.number("the number of traces"), lines.number("a size")
            for _ in range(count):
                weight, names = lines.number("a weight"), lines.take("a trace").split(",")
                traces.append((weight, tuple(filter(None, map(str.strip, names)))))
    records = []
    while lines.peek():
        records.append(_record(lines))
    return Profile(tuple(flags), tuple(records), tuple(traces), stream_size)


def _record(lines: _Lines) -> Record:
    name, digest = lines.take("a name"), lines.number("a hash")
    size = lines.number("the number of counters", least=1)
    counts = tuple(lines.number("a count") for _ in range(size))
    bitmap: tuple[int, ...] = ()
    if re.fullmatch(r"\$\s*\d+", lines.peek()):
        size = lines.number("the number of bytes", lines.take("a bitmap")[1:].strip())
        bitmap = tuple(lines.number("a byte", most=255) for _ in range(size))
    values = []
    kinds = lines.number("the number of kinds", least=1, most=8) if lines.peek().isdigit() else 0
    for _ in range(kinds):
        kind, size = lines.number("a kind", most=7), lines.number("the number of sites")
        values.append((kind, tuple(_site(lines) for _ in range(size))))
    return Record(name, digest, counts, bitmap, tuple(values))


def _site(lines: _Lines) -> Site:
    seen = []
    for _ in range(lines.number("the number of values")):
        value, _colon, count = lines.take("a value").rpartition(":")
        if not value:
            raise lines.fault("is not a value and its count")
        seen.append((value, lines.number("a count", count)))
    return tuple(seen)


def write(profile: Profile) -> str:
    lines: list[object] = []
    for flag in profile.flags:
        lines.append(flag)
        if flag == _TRACES:
            lines += [len(profile.traces), profile.stream_size]
            for weight, names in profile.traces:
                lines += [weight, ",".join(names) + ","]
    for record in profile.records:
        lines += ["", record.name, "# Func Hash:", record.hash]
        lines += ["# Num Counters:", len(record.counts), "# Counter Values:", *record.counts]
        if record.bitmap:
            lines += ["# Num Bitmap Bytes:", f"${len(record.bitmap)}", *map(hex, record.bitmap)]
        if record.values:
            lines += ["# Num Value Kinds:", len(record.values)]
        for kind, sites in record.values:
            lines += [kind, len(sites)]
            for site in sites:
                lines += [len(site), *(f"{value}:{count}" for value, count in site)]
    return "\n".join(map(str, lines)) + "\n"
