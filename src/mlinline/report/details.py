"""Gathers what the report shows beyond the verdict."""

from collections import Counter
from pathlib import Path
from typing import Any

from mlinline import symbols
from mlinline.corpus.store import Corpus
from mlinline.policy import Policy
from mlinline.progress import Progress
from mlinline.report import departures
from mlinline.server import Compiler
from mlinline.toolchain.llvm import Toolchain
from mlinline.workers import Workers


def _functions(
    toolchain: Toolchain, binary: str, before: Counter[str], after: Counter[str]
) -> list[dict[str, Any]]:
    readable = symbols.demangled(toolchain, sorted(before | after))
    return [
        {
            "name": name,
            "binary": binary,
            "baseline_bytes": before[symbol],
            "policy_bytes": after[symbol],
        }
        for symbol, name in readable.items()
    ]


def of_binaries(
    toolchain: Toolchain, before: Path, after: Path, names: list[str]
) -> dict[str, Any]:
    """The sections and functions of the binaries `names` in two build folders."""
    sections, functions = [], []
    for name in names:
        old, new = (symbols.section_bytes(toolchain, side / name) for side in (before, after))
        sections += [
            {
                "name": section,
                "binary": name,
                "baseline_bytes": old[section],
                "policy_bytes": new[section],
            }
            for section, _ in (old | new).most_common()
        ]
        sizes = (symbols.function_bytes(toolchain, side / name) for side in (before, after))
        functions += _functions(toolchain, name, *sizes)
    return {"sections": sections, "functions": functions}


def add_policy(
    report: dict[str, Any],
    policy: Policy,
    corpus: Corpus | None,
    toolchain: Toolchain,
    jobs: int,
    progress: Progress,
) -> None:
    """Add the policy's provenance, and what it does on `corpus`."""
    report["provenance"] = dict(policy.provenance)
    if corpus:
        unlinked = "functions" not in report
        with Workers(Compiler.of(toolchain, progress), jobs) as workers:
            found = departures.survey(corpus, policy, toolchain, workers, progress, unlinked)
        report["departures"], sizes = found
        if unlinked:
            report["functions"] = _functions(toolchain, "", *sizes)
