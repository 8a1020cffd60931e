"""The training stages, one at a time or all together."""

import contextlib
import enum
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from mlinline import evaluate as evaluation
from mlinline import pipeline
from mlinline import tune as tuning
from mlinline.cli.common import (
    Context,
    CorpusFolder,
    Out,
    OutFile,
    PolicyOrShipped,
    Result,
    command,
    policy_or_shipped,
    split,
)
from mlinline.cluster import Cluster
from mlinline.corpus import extract, store
from mlinline.limits import Limits
from mlinline.policy import POLICY_FILE, Policy
from mlinline.report import details, page
from mlinline.server import Compiler
from mlinline.train import trace as tracing
from mlinline.train.rounds import Job
from mlinline.workers import Workers

DEFAULT_BUDGET_S = 180

Budget = Annotated[
    float | None,
    typer.Option(
        min=1,
        max=1e8,
        metavar="SECONDS",
        help=f"Time for training. Default: {DEFAULT_BUDGET_S}, or no limit with --rounds.",
    ),
]
Rounds = Annotated[int | None, typer.Option(min=0, metavar="N", help="Stop after N rounds.")]
Binaries = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="Measure this, in the build folder. Default: all it links."),
]
Check = Annotated[
    str | None,
    typer.Option(metavar="COMMAND", help="Must pass in the rebuilt folder, which is {build}."),
]
CheckWords = Annotated[
    list[str] | None, typer.Option(metavar="WORD", help="One word of the check. Repeatable.")
]
MinGain = Annotated[float, typer.Option(min=0, metavar="PERCENT", help="The pass mark.")]
Surveyed = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Report where the policy departs on this corpus.")
]
Address = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Compile on this Dask scheduler's workers.")
]
Clone = Annotated[
    bool,
    typer.Option("--clone", help="Start from a clone of the heuristic, not the shipped policy."),
]
PluginFeatures = Annotated[
    bool,
    typer.Option(
        "--plugin-features", help="Gain more, with a policy that cannot be embedded in LLVM."
    ),
]


class Algorithm(enum.StrEnum):
    COUNTERFACTUAL = "counterfactual"
    PPO = "ppo"


def _workers(
    context: Context, cluster: str | None = None, budget_s: float | None = None
) -> Workers:
    compiler = Compiler.of(context.toolchain, context.progress, Limits.chosen(budget_s))
    return Cluster(compiler, cluster) if cluster else Workers(compiler, context.jobs)


@contextlib.contextmanager
def job_of(
    context: Context,
    corpus: store.Corpus,
    out: Path,
    budget: float | None,
    rounds: int | None,
    cluster: str | None,
    checkpoint: Path | None = None,
) -> Iterator[Job]:
    budget_s = DEFAULT_BUDGET_S if budget is None and rounds is None else budget
    with _workers(context, cluster, budget_s) as workers:
        yield Job(
            corpus, out, workers, budget_s, rounds, context.seed, context.progress, checkpoint
        )


def starting_policy(given: Policy | None, plugin_features: bool) -> Policy:
    from mlinline.train.network import with_plugin_features

    start = given or Policy.shipped(plugin_features=plugin_features)
    return with_plugin_features(start) if plugin_features else start


def _searched(summary: dict[str, Any]) -> Result:
    text = f"{_change(summary['estimate'])} (an estimate of the link)\nPolicy: {summary['policy']}"
    if aside := summary["set_aside"]:
        text += f"\nSet aside, since Clang failed on them: {', '.join(aside)}"
    return Result(summary, text)


def gate_of(
    binaries: list[str] | None, check: str | None, words: list[str] | None, min_gain: float
) -> evaluation.Gate:
    argv = [*split(check, "--check"), *(words or ())]
    return evaluation.Gate(binaries or (), argv, min_gain)


def _change(sizes: dict[str, Any]) -> str:
    before, after = sizes["baseline_bytes"], sizes["policy_bytes"]
    gain = evaluation.gain_percent(before, after)
    return f"{before:,} -> {after:,} bytes, {abs(gain):.2f}% {'larger' if gain < 0 else 'smaller'}"


def verdict(report: dict[str, Any]) -> Result:
    measure = "linked" if report["measure"] == "linked" else "an estimate of the link"
    lines = [f"{row['name']}: {_change(row)} ({measure})" for row in report["binaries"]]
    lines += [
        f"  {row['name']:<20}{row['bytes']:>12,} bytes{row['median_s']:>10.3f} s"
        for row in report.get("variants", ())
    ]
    lines += [f"Note: {warning}" for warning in report.get("warnings", ())]
    lines += [f"FAILED: {failure}" for failure in report["failures"]]
    lines += [
        f"{name.title() + ':':<8}{report[name]}" for name in ("check", "policy", "report", "flags")
    ]
    return Result(report, "\n".join(lines), report["passed"])


@command()
def run(
    context: Context,
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A build folder, database or corpus.")
    ],
    out: Out,
    budget: Budget = None,
    rounds: Rounds = None,
    binary: Binaries = None,
    check: Check = None,
    check_arg: CheckWords = None,
    min_gain: MinGain = 0,
    clone: Clone = False,
    plugin_features: PluginFeatures = False,
    cluster: Address = None,
) -> Result:
    """Train a policy for a build, and measure it: all stages."""

    def learn(corpus: store.Corpus, file: Path) -> dict[str, Any]:
        from mlinline.train import counterfactual, warmstart

        with job_of(context, corpus, file, budget, rounds, cluster) as job:
            start = None
            if clone:
                recorded, _ = tracing.record(corpus, job.workers, context.progress)
                start = warmstart.clone(recorded, context.seed)
            return counterfactual.train(job, starting_policy(start, plugin_features))

    gate = gate_of(binary, check, check_arg, min_gain)
    return verdict(
        pipeline.run(source, out, context.toolchain, gate, learn, context.jobs, context.progress)
    )


@command()
def corpus(
    context: Context,
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Databases, build folders, objects or corpora."),
    ],
    out: Out,
    link_flags: Annotated[
        str | None,
        typer.Option(metavar="FLAGS", help="The program's link flags. Default: build.ninja's."),
    ] = None,
) -> Result:
    """Extract a corpus from builds, or combine corpora. Each input is one program."""
    made, skipped = extract.extract(
        inputs, out, context.toolchain, context.jobs, context.progress, link_flags
    )
    data = {
        "corpus": str(made.root),
        "digest": made.digest,
        "modules": len(made.modules),
        "skipped": dict(skipped.counts),
    }
    return Result(
        data, f"{len(made.modules)} modules in {made.root}, {skipped.counts.total()} skipped"
    )


@command()
def trace(context: Context, corpus: CorpusFolder, out: OutFile) -> Result:
    """Record the default heuristic's decisions, and derive the input scaling."""
    loaded = context.corpus(corpus)
    with _workers(context) as workers:
        recorded, modules = tracing.record(loaded, workers, context.progress)
    recorded.save(out)
    data = {"trace": str(out.absolute()), "decisions": len(recorded.actions), "modules": modules}
    return Result(data, f"{len(recorded.actions):,} decisions from {modules} modules in {out}")


@command()
def warmstart(
    context: Context,
    trace: Annotated[Path, typer.Argument(metavar="TRACE", help="What `trace` wrote.")],
    out: OutFile,
    clone: Clone = False,
) -> Result:
    """Write the policy that training starts from, and compare it with the heuristic."""
    recorded = tracing.Trace.load(trace)
    if clone:
        from mlinline.train import warmstart

        policy = warmstart.clone(recorded, context.seed)
    else:
        policy = Policy.shipped()
    policy.save(out)
    agreement = float((policy.decide(recorded.features) == recorded.actions).mean())
    data = {"policy": str(out.absolute()), "agreement": agreement}
    return Result(data, f"{out} repeats {agreement:.1%} of the heuristic's decisions")


@command()
def train(
    context: Context,
    corpus: CorpusFolder,
    out: Out,
    warmstart: PolicyOrShipped = None,
    plugin_features: PluginFeatures = False,
    budget: Budget = None,
    rounds: Rounds = None,
    algorithm: Annotated[
        Algorithm, typer.Option(help="ppo is MLGO's method, for comparison.")
    ] = Algorithm.COUNTERFACTUAL,
    cluster: Address = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Resume from this. Default: one in --out.")
    ] = None,
) -> Result:
    """Train a policy on a corpus, and keep the best one."""
    loaded = context.corpus(corpus)
    start = starting_policy(Policy.load(warmstart) if warmstart else None, plugin_features)
    from mlinline.train import counterfactual, ppo

    method = ppo.train if algorithm is Algorithm.PPO else counterfactual.train
    with job_of(context, loaded, out / POLICY_FILE, budget, rounds, cluster, checkpoint) as job:
        return _searched(method(job, start))


@command()
def tune(
    context: Context,
    corpus: CorpusFolder,
    out: OutFile,
    policy: PolicyOrShipped = None,
    budget: Budget = None,
    rounds: Rounds = None,
    cluster: Address = None,
) -> Result:
    """Search this code base's own call sites for decisions that beat a policy's."""
    loaded, start = context.corpus(corpus), policy_or_shipped(policy)
    with job_of(context, loaded, out, budget, rounds, cluster) as job:
        return _searched(tuning.tune(job, start))


@command()
def evaluate(
    context: Context,
    build: Annotated[Path, typer.Argument(metavar="BUILD", help="A CMake build folder.")],
    out: Out,
    policy: PolicyOrShipped = None,
    binary: Binaries = None,
    check: Check = None,
    check_arg: CheckWords = None,
    min_gain: MinGain = 0,
    corpus: Surveyed = None,
) -> Result:
    """Rebuild and link a project with a policy, compare sizes, and run its check."""
    gate, loaded = gate_of(binary, check, check_arg, min_gain), policy_or_shipped(policy)
    surveyed = context.corpus(corpus) if corpus else None
    report = evaluation.evaluate(
        build, loaded, out, context.toolchain, gate, context.jobs, context.progress
    )
    report["policy"] = str(policy.absolute()) if policy else "shipped"
    details.add_policy(report, loaded, surveyed, context.toolchain, context.jobs, context.progress)
    return verdict(page.write(report, out))
