"""The training stages, one at a time or all together."""

import enum
from dataclasses import astuple, replace
from pathlib import Path
from typing import Annotated

import typer

from mlinline.cli import advice, verdicts
from mlinline.cli.common import (
    CorpusFolder,
    Lto,
    Out,
    OutFile,
    Pipeline,
    PolicyOrShipped,
    Result,
    command,
    split,
)
from mlinline.cli.verdicts import change, judged
from mlinline.compile import workers
from mlinline.compile.routes import BUILT_IN, IN_SLOT
from mlinline.corpus import extract
from mlinline.flows import code_bases, corpora, judging, starts
from mlinline.flows import run as running
from mlinline.flows.training import DEFAULT_BUDGET_S, Settings
from mlinline.gate.trial import Gate
from mlinline.gate.verdict import Marks
from mlinline.model import Place, Policy, objectives, shipped
from mlinline.support import MlinlineError
from mlinline.toolchain import Context
from mlinline.train import trace as tracing
from mlinline.train.summary import Summary

BuildFolder = Annotated[
    Path, typer.Argument(metavar="BUILD", help="A recording or a CMake build folder.")
]
Builds = Annotated[
    list[Path],
    typer.Argument(metavar="BUILD...", help="Recordings, CMake build folders, or a list of them."),
]
HeldOut = Annotated[
    list[Path] | None,
    typer.Option(metavar="BUILD", help="Never trained on. These decide the verdict. Repeatable."),
]
MaxGrowth = Annotated[
    float, typer.Option(min=0, metavar="PERCENT", help="By how much one program may grow.")
]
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
    typer.Option("--plugin-features", help="Has no effect: training reads all features."),
]
AsPackage = Annotated[
    bool, typer.Option("--as-package", help="Also judge it in each way that its package runs.")
]
Pipelines = Annotated[
    Pipeline, typer.Option(help="Under LTO: the default plan, or the smallest in real links.")
]


PlanName = enum.StrEnum("PlanName", {each.name: each.name for each in objectives.ALL})  # type: ignore[misc]


class Algorithm(enum.StrEnum):
    COUNTERFACTUAL = "counterfactual"
    PPO = "ppo"


def _searched(summary: Summary) -> Result:
    text = f"{change(*astuple(summary.estimate))} (an estimate of the link)"
    text += f"\nPolicy: {summary.policy}"
    if summary.set_aside:
        text += f"\nSet aside, since Clang failed on them: {', '.join(summary.set_aside)}"
    return Result(summary, "\n".join([text, *(f"Note: {each}" for each in summary.warnings)]))


def _gate(
    binary: Binaries = None,
    check: Check = None,
    check_arg: CheckWords = None,
    min_gain: MinGain = 0,
    max_stack_growth: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="BYTES", help="Fail if a function's stack frame grows by more."
        ),
    ] = None,
    max_growth: MaxGrowth = 0,
) -> Gate:
    argv = [*split(check, "--check"), *(check_arg or ())]
    return Gate(binary or (), argv, min_gain, max_stack_growth, max_growth)


def packaged(gate: Gate, as_package: bool) -> Gate:
    return replace(gate, as_package=(BUILT_IN, IN_SLOT) if as_package else ())


def _settings(budget: Budget = None, rounds: Rounds = None, cluster: Address = None) -> Settings:
    return Settings(budget, rounds, cluster)


def _contest(
    policy: PolicyOrShipped = None,
    start: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What it was trained from. That competes.")
    ] = None,
    in_use: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The policy that the winner would replace.")
    ] = None,
) -> judging.Contest:
    return judging.Contest(policy, start, in_use)


Policies = Annotated[judging.Contest, _contest]
GateOptions = Annotated[Gate, _gate]
TrainingOptions = Annotated[Settings, _settings]


@command()
def run(
    context: Context,
    source: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Builds, a list of them, or a database or corpus."),
    ],
    out: Out,
    settings: TrainingOptions,
    gate: GateOptions,
    clone: Clone = False,
    plugin_features: PluginFeatures = False,
    pipeline: Pipelines = Pipeline.BEST,
    advised: Annotated[
        bool, typer.Option("--advised", help="First add the stock flags that `advise` recommends.")
    ] = False,
    held_out: HeldOut = None,
    warmstart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The policy in use. Default: the build's.")
    ] = None,
) -> Result:
    """Train a policy for some builds, and measure it: all stages."""
    settings = replace(settings, clone=clone)
    choose = pipeline is Pipeline.BEST
    if clone and warmstart:
        raise MlinlineError("--clone and --warmstart each name the start. Give one of them.")
    given = code_bases.entries(source, held_out or (), gate)
    start = Policy.load(warmstart) if warmstart else None
    return judged(running.run(given, settings, out, context, choose, advised, start))


@command()
def corpus(
    context: Context,
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Recordings, databases, objects or corpora."),
    ],
    out: Out,
    link_flags: Annotated[
        str | None,
        typer.Option(metavar="FLAGS", help="The program's link flags. Default: build.ninja's."),
    ] = None,
    binary: Binaries = None,
    pipeline: Pipelines = Pipeline.OWN,
    plugin_features: Annotated[
        bool, typer.Option("--plugin-features", help="The same as --pipeline best.")
    ] = False,
    after: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take ThinLTO's link, after compiles with this policy."),
    ] = None,
    plan: Annotated[PlanName | None, typer.Option(metavar="NAME", help="Take this plan.")] = None,
) -> Result:
    """Extract a corpus from builds, or combine corpora. A database is one program."""
    choose = corpora.chooser(plan, after, best=pipeline is Pipeline.BEST or plugin_features)
    made, skipped = corpora.extracted(inputs, out, context, link_flags, binary or (), choose)
    data = {
        "corpus": str(made.root),
        "digest": made.digest,
        "modules": len(made.modules),
        "stage": made.objective.name,
        "skipped": dict(skipped.counts),
    }
    return Result(
        data, f"{len(made.modules)} modules in {made.root}, {skipped.counts.total()} skipped"
    )


@command()
def trace(context: Context, corpus: CorpusFolder, out: OutFile) -> Result:
    """Record the default heuristic's decisions, and derive the input scaling."""
    loaded = extract.load(corpus, context.toolchain)
    with workers.start(context) as pool:
        recorded, modules = tracing.record(loaded, pool, context.progress)
    recorded.save(out)
    data = {"trace": str(out.absolute()), "decisions": len(recorded.actions), "modules": modules}
    data |= {"stage": loaded.objective.name, "lto": loaded.objective.lto}
    return Result(data, f"{len(recorded.actions):,} decisions from {modules} modules in {out}")


@command()
def warmstart(
    context: Context,
    trace: Annotated[Path, typer.Argument(metavar="TRACE", help="What `trace` wrote.")],
    out: OutFile,
    clone: Clone = False,
    lto: Annotated[Lto | None, typer.Option(help="The build's -flto.")] = None,
    plugin_features: PluginFeatures = False,
    in_use: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take this one, if it suits the build.")
    ] = None,
) -> Result:
    """Write the policy that training starts from, and compare it with the heuristic."""
    recorded, used = tracing.Trace.load(trace), in_use and starts.readable(in_use)
    objective = objectives.FULL_LINK if lto is Lto.FULL else objectives.COMPILE
    used = used if used and starts.suits(used, objective) else None
    if clone:
        from mlinline.train import warmstart

        policy = warmstart.clone(recorded, context.seed)
    else:
        policy = used or shipped()
    policy.save(out)
    origin = "clone" if clone else "in use" if used else "shipped"
    data = {"policy": str(out.absolute()), "origin": origin, "agreement": None}
    if Place.SLOT not in policy.networks:
        return Result(data, f"{out} reads more of a call than the trace holds")
    agreement = float((policy.decide(recorded.features) == recorded.actions).mean())
    text = f"{out} repeats {agreement:.1%} of the heuristic's decisions"
    return Result({**data, "agreement": agreement}, text)


@command()
def train(
    context: Context,
    corpus: CorpusFolder,
    out: Out,
    settings: TrainingOptions,
    warmstart: PolicyOrShipped = None,
    plugin_features: PluginFeatures = False,
    algorithm: Annotated[
        Algorithm, typer.Option(help="ppo is MLGO's method, for comparison.")
    ] = Algorithm.COUNTERFACTUAL,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Resume from this. Default: one in --out.")
    ] = None,
    build: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="BUILD",
            help="What the corpus is from. Under ThinLTO its link is then trained too. Repeatable.",
        ),
    ] = None,
    binary: Binaries = None,
) -> Result:
    """Train a policy on a corpus, and keep the best one."""
    start = Policy.load(warmstart) if warmstart else None
    settings = replace(settings, ppo=algorithm is Algorithm.PPO, checkpoint=checkpoint)
    builds = code_bases.entries(build, (), Gate(binary or ())) if build else []
    return _searched(corpora.train(corpus, builds, out, settings, context, start))


@command()
def tune(
    context: Context,
    corpus: CorpusFolder,
    out: OutFile,
    settings: TrainingOptions,
    policy: PolicyOrShipped = None,
) -> Result:
    """Search this code base's own call sites for decisions that beat a policy's."""
    start = Policy.load(policy) if policy else None
    return _searched(corpora.tune(corpus, out, settings, context, start))


@command()
def evaluate(
    context: Context,
    build: Builds,
    out: Out,
    gate: GateOptions,
    contest: Policies,
    corpus: Surveyed = None,
    as_package: AsPackage = False,
    held_out: HeldOut = None,
) -> Result:
    """Rebuild and link projects with a policy, compare sizes, and run their checks."""
    given = code_bases.entries(build, held_out or (), packaged(gate, as_package))
    return judged(judging.evaluate(given, contest, corpus, out, context))


@command()
def recheck(
    context: Context,
    builds: Builds,
    gate: GateOptions,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The policy in use. Default: the build's.")
    ] = None,
) -> Result:
    """Check that the policy in use still passes, and still beats a shipped one."""
    return verdicts.rechecked(
        judging.recheck(code_bases.entries(builds, (), gate), policy, context)
    )


@command()
def judge(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="Sizes by candidate, as JSON.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a report here.")] = None,
    min_gain: MinGain = 0,
    max_growth: MaxGrowth = 0,
) -> Result:
    """Give the gate's verdict on sizes that another build system has measured."""
    return judged(judging.judge(table, Marks(min_gain, max_growth_percent=max_growth), out))


@command()
def advise(
    context: Context,
    build: BuildFolder,
    binary: Binaries = None,
    check: Check = None,
    check_arg: CheckWords = None,
    lto: Annotated[
        Lto | None, typer.Option(help="Only find the flags for this LTO. Fails if it is unsafe.")
    ] = None,
) -> Result:
    """Measure what safe stock flags, and then the shipped policy, would save on a build."""
    gate, table = _gate(binary, check, check_arg), advice.Table(context.progress)
    return table.advised(judging.advise(build, gate, lto, context, table.show))
