"""A simulated step, as post-process checks see it."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


class Command(list[str]):
    """Arguments. `in` finds one, or a run of them, in which `...` stands for any gap.

    A compiled regular expression matches any argument that it is found in.
    """

    def __contains__(self, wanted: object) -> bool:
        several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
        patterns: Any = wanted if several else [wanted]
        start = 0
        for is_gap, group in itertools.groupby(patterns, lambda pattern: pattern is ...):
            if is_gap:
                continue
            run = list(group)
            for index in range(start, len(self) - len(run) + 1):
                if all(map(_matches, run, self[index : index + len(run)])):
                    start = index + len(run)
                    break
            else:
                return False
        return True


def _matches(pattern: object, argument: str) -> bool:
    if isinstance(pattern, re.Pattern):
        return bool(pattern.search(argument))
    return isinstance(pattern, str) and pattern == argument


@dataclass
class Step:
    name: str
    cmd: Command = field(default_factory=Command)
    cwd: str = ""
    env: dict[str, str | None] = field(default_factory=dict)
    env_prefixes: dict[str, list[str]] = field(default_factory=dict)
    env_suffixes: dict[str, list[str]] = field(default_factory=dict)
    timeout: float | None = None
    luci_context: dict[str, Any] = field(default_factory=dict)
    infra_step: bool = False
    stdin: str = ""
    nest_level: int = 0
    step_text: str = ""
    step_summary_text: str = ""
    logs: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    output_properties: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    status: str = "SUCCESS"
