"""Turns a verdict into the files of `--out`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.compile import WorkerPool, workers
from mlinline.corpus import Corpus
from mlinline.gate import comparison, view
from mlinline.gate.verdict import Verdict
from mlinline.inlining import risks
from mlinline.model import Place, Policy
from mlinline.report import departures, page
from mlinline.toolchain import Context, symbols


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    brief: dict[str, object]  # The stored report, without its long tables.


def _with_risks(
    verdict: Verdict, policy: Policy, corpus: Corpus, pool: WorkerPool, context: Context
) -> Verdict:
    """LLVM's own slot asks a policy's bare network in the compiles, without the safety rules."""
    is_asked = policy.network_for(corpus.objective).is_bare or not corpus.objective.is_in_link
    if Place.SLOT not in policy.networks or not is_asked:
        return verdict
    found = risks.calls_at_risk(corpus, policy.bare, pool, context.progress)
    subject = verdict.subject
    verdict = verdict.including(replace(subject, facts=replace(subject.facts, calls_at_risk=found)))
    if not found:
        return verdict
    readable = symbols.demangled(context.toolchain, [found[0].caller, found[0].callee])
    return verdict.noting(
        f"a safety rule overrules the policy on {len(found):,} calls, such as from "
        f"{readable[found[0].caller]:.80} to {readable[found[0].callee]:.80} ({found[0].rule}). "
        "LLVM's own slot for a model has no such rules: use any other route"
    )


def report(
    verdict: Verdict,
    model: Policy,
    corpus: Corpus | None,
    out: Path,
    context: Context,
    more: Mapping[str, object] = {},
    beside: Mapping[str, bytes] = {},
) -> Outcome:
    """Write the report, with what the policy does on `corpus`, and the files `beside` it."""
    if corpus:
        unlinked, toolchain = verdict.measure != "linked", context.toolchain
        with workers.start(context) as pool:
            network = model.network_for(corpus.objective)
            found = departures.survey(corpus, network, toolchain, pool, context.progress, unlinked)
            verdict = _with_risks(verdict, model, corpus, pool, context)
        more = {**more, "departures": found[0]}
        if unlinked:
            more["functions"] = comparison.function_sizes(toolchain, "", *found[1])
    content = {**view.as_json(verdict), **more, "provenance": dict(model.provenance)}
    return Outcome(verdict, page.write(content, out, beside))
