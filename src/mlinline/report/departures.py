"""Where a policy departs from the heuristic, and which features make it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlinline.compile import CompileError, Rollout, Session, WorkerPool, pool
from mlinline.corpus import Corpus, panel
from mlinline.linkmodel.atoms import FUNCTION
from mlinline.model import ALL_FEATURES, Network
from mlinline.support import Progress
from mlinline.toolchain import Toolchain, symbols

_SAMPLE = 4000  # Calls of each kind on which the features are tried.
_CALLEES = 15

_Kind = tuple[bool, bool]
"""The heuristic's answer, and the policy's."""


@dataclass(frozen=True)
class _Survey:
    callees: Counter[tuple[_Kind, str]]
    features: dict[_Kind, NDArray[np.int64]]
    sizes: list[dict[str, int]]  # Of the functions, without and with the policy.


def _sizes(rollout: Rollout) -> dict[str, int]:
    return {atom.names[0]: atom.size for atom in rollout.atoms if atom.flags & FUNCTION}


def _survey(session: Session, order: tuple[Network, int, bool]) -> _Survey:
    policy, limit, with_sizes = order
    rollout, notes = session.annotate(policy)
    names = session.labels
    rows = rollout.decisions
    kinds = [
        (note.heuristic, bool(action)) for note, action in zip(notes, rows["action"], strict=True)
    ]
    features = {}
    for kind in set(kinds):
        own = rows["features"][[each == kind for each in kinds]]
        features[kind] = own[:: len(own) // limit + 1]
    callees = Counter(zip(kinds, (names[number] for number in rows["callee"]), strict=True))
    return _Survey(
        callees, features, [_sizes(session.baseline()), _sizes(rollout)] if with_sizes else []
    )


def _drivers(
    policy: Network, departing: NDArray[np.int64], agreeing: NDArray[np.int64]
) -> list[dict[str, Any]]:
    """The share of departures that vanish when a feature takes an agreed call's value."""
    answers = policy.decide(departing)
    donors = agreeing[np.random.default_rng(0).integers(len(agreeing), size=len(departing))]
    rows: list[dict[str, Any]] = []
    for column, name in enumerate(ALL_FEATURES):
        changed = departing.copy()
        changed[:, column] = donors[:, column]
        medians = [int(np.median(each[:, column])) for each in (departing, agreeing)]
        share = round(float((policy.decide(changed) != answers).mean()), 3)
        rows.append(
            {"feature": name, "share": share, "median": medians[0], "usual_median": medians[1]}
        )
    return sorted((row for row in rows if row["share"]), key=lambda row: -row["share"])[:8]


def survey(
    corpus: Corpus,
    policy: Network,
    toolchain: Toolchain,
    workers: WorkerPool,
    progress: Progress,
    with_sizes: bool,
) -> tuple[dict[str, object], list[Counter[str]]]:
    """Return the report's `departures`, and if asked the functions' sizes in the objects."""
    modules = (corpus if with_sizes else panel.of(corpus)).modules
    results = pool.each(
        workers,
        _survey,
        [(module, (policy, _SAMPLE // len(modules) + 1, with_sizes)) for module in modules],
        lambda done: progress.status(f"Comparing with the heuristic: {done} of {len(modules)}"),
    )
    surveys = [result for result in results if not isinstance(result, CompileError)]
    callees: Counter[tuple[_Kind, str]] = Counter()
    for each in surveys:
        callees.update(each.callees)

    def features(kind: _Kind) -> NDArray[np.int64]:
        parts = [each.features[kind] for each in surveys if kind in each.features]
        return np.concatenate([np.empty((0, len(ALL_FEATURES)), np.int64), *parts])

    departures: dict[str, object] = {"calls": callees.total()}
    for title, answer in (("inlined", True), ("kept", False)):
        own = Counter(
            {name: n for (kind, name), n in callees.items() if kind == (not answer, answer)}
        )
        top = own.most_common(_CALLEES)
        readable = symbols.demangled(toolchain, dict(top))
        departing, agreeing = features((not answer, answer)), features((not answer, not answer))
        has_both = len(departing) and len(agreeing)
        departures[title] = {
            "calls": own.total(),
            "callees": [{"name": readable[name], "calls": count} for name, count in top],
            "drivers": _drivers(policy, departing, agreeing) if has_both else [],
        }
    sizes = [Counter[str](), Counter[str]()] if with_sizes else []
    for each in reversed(surveys):  # As in a link, the first copy of a function counts.
        for total, own_sizes in zip(sizes, each.sizes, strict=True):
            dict.update(total, own_sizes)
    return departures, sizes
