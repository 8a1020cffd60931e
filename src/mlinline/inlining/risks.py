"""Finds the calls that are at risk in a compiler that has the policy and not the rules."""

from dataclasses import dataclass

from mlinline.compile import pool
from mlinline.compile.pool import WorkerPool
from mlinline.compile.rollout import Session
from mlinline.compile.server import CompileError
from mlinline.corpus.store import Corpus
from mlinline.model.network import Network
from mlinline.support.progress import SILENT, Progress

# These rules of native/advisor/Rules.h are about speed or size, and keep no program working.
_HARMLESS = frozenset({"profile", "speed", "unasked", "growth"})


@dataclass(frozen=True)
class Risk:
    """A call that the policy by itself would decide otherwise than a rule does."""

    module: str
    place: str  # "file:line:column", if the module has debug information.
    caller: str  # A symbol, as is the callee.
    callee: str
    rule: str
    rule_inlines: bool


def _risks(session: Session, order: tuple[str, Network]) -> list[Risk]:
    module, network = order
    rollout, notes = session.annotate(network, ruled=True)
    names = session.labels
    decisions = rollout.logged[["caller", "callee", "action"]].tolist()
    return [
        Risk(module, note.place, names[caller], names[callee], note.rule, bool(action))
        for (caller, callee, action), note in zip(decisions, notes, strict=True)
        if note.own_answer != bool(action) and note.rule not in _HARMLESS
    ]


def calls_at_risk(
    corpus: Corpus, network: Network, workers: WorkerPool, progress: Progress = SILENT
) -> list[Risk]:
    """The calls for which a safety rule overrules `network`, in the order of the corpus's modules.

    LLVM's own slot has no rule, so it follows the policy there. With none, the rules change
    none of its answers.
    """
    modules = corpus.modules
    found: list[Risk] = []
    for result in pool.each(
        workers,
        _risks,
        [(module, (module.name, network)) for module in modules],
        lambda done: progress.status(f"Looking for calls at risk: {done} of {len(modules)}"),
    ):
        if isinstance(result, CompileError):
            progress.note(f"Not searched for calls at risk: {result}")
        else:
            found += result
    return found
