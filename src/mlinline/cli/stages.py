"""The training stages, one at a time or all together."""

import enum
from dataclasses import astuple
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mlinline.cli import advice, options, outs, verdicts
from mlinline.cli.common import Command, Invocation, Result, app
from mlinline.cli.options import Lto, Pipeline
from mlinline.cli.verdicts import change, judged
from mlinline.compile import workers
from mlinline.compile.routes import BUILT_IN, IN_SLOT
from mlinline.corpus import extract
from mlinline.flows import code_bases, corpora, judging, policies, starts
from mlinline.flows import run as running
from mlinline.flows.training import DEFAULT_BUDGET_S, Settings
from mlinline.gate.trial import Gate
from mlinline.gate.verdict import Marks
from mlinline.model import Policy, objectives
from mlinline.support import MlinlineError
from mlinline.train import trace as tracing
from mlinline.train.summary import Summary

Builds = Annotated[
    list[Path],
    Argument(metavar="BUILD...", help="Recordings, CMake build folders, or a JSON list of them."),
]
HeldOut = Annotated[
    list[Path] | None,
    Option(metavar="BUILD", help="A build that is judged but never trained on. Repeatable."),
]
Budget = Annotated[
    float | None,
    Option(
        min=1,
        max=1e8,
        metavar="SECONDS",
        help=f"How long to train. Default: {DEFAULT_BUDGET_S}, or no limit with --rounds.",
    ),
]
Rounds = Annotated[int | None, Option(min=0, metavar="N", help="Stop training after N rounds.")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Compile on this Dask scheduler's workers.")
]
Clone = Annotated[
    bool, Option("--clone", help="Start from a clone of Clang's heuristic, not the shipped policy.")
]
PluginFeatures = Annotated[bool, Option("--plugin-features", hidden=True)]  # It has no effect.
Binaries = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="A program of the build to measure. Repeatable. Default: all."),
]
Check = Annotated[
    str | None,
    Option(metavar="COMMAND", help="A test that must pass in the rebuilt folder, `{build}`."),
]
CheckWords = Annotated[
    list[str] | None, Option(metavar="WORD", help="One more argument of the test. Repeatable.")
]
MinGain = Annotated[float, Option(min=0, metavar="PERCENT", help="The least gain that passes.")]
MaxGrowth = Annotated[
    float, Option(min=0, metavar="PERCENT", help="By how much any one program may grow.")
]
MaxStackGrowth = Annotated[
    int | None, Option(min=0, metavar="BYTES", help="By how much any stack frame may grow.")
]
Start = Annotated[
    Path | None, Option(metavar="FILE", help="The policy that training started from. It competes.")
]
InUse = Annotated[
    Path | None, Option(metavar="FILE", help="The policy that the winner would replace.")
]
Surveyed = Annotated[
    Path | None, Option(metavar="DIR", help="Report changed decisions in these training modules.")
]
AsPackage = Annotated[
    bool, Option("--as-package", help="Also measure the policy as built into a toolchain.")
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


def gate_of(
    binary: list[str] | None,
    check: str | None,
    check_arg: list[str] | None,
    min_gain: float = 0,
    max_stack_growth: int | None = None,
    max_growth: float = 0,
    as_package: bool = False,
) -> Gate:
    argv = [*options.split(check, "--check"), *(check_arg or ())]
    routes = (BUILT_IN, IN_SLOT) if as_package else ()
    return Gate(binary or (), argv, min_gain, max_stack_growth, max_growth, as_package=routes)


@app.command(cls=Command)
def run(
    ctx: Invocation,
    source: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Builds, as for `evaluate`, or a compilation database."),
    ],
    out: options.Out,
    budget: Budget = None,
    rounds: Rounds = None,
    cluster: Cluster = None,
    binary: Binaries = None,
    check: Check = None,
    check_arg: CheckWords = None,
    min_gain: MinGain = 0,
    max_stack_growth: MaxStackGrowth = None,
    max_growth: MaxGrowth = 0,
    clone: Clone = False,
    plugin_features: PluginFeatures = False,
    pipeline: options.Pipelines = Pipeline.BEST,
    advised: Annotated[
        bool, Option("--advised", help="First add the stock flags that `advise` recommends.")
    ] = False,
    held_out: HeldOut = None,
    warmstart: Annotated[
        Path | None, Option(metavar="FILE", help="The policy to start from. Default: the build's.")
    ] = None,
) -> Result:
    """Train a policy on your build, measure it in the real link, and keep the best one."""
    # --warmstart may be replaced: it competes, and gives way only to a better policy.
    outs.declare(out, outs.RUN, *source, *(held_out or ()), ctx.obj.llvm)
    settings = Settings(budget, rounds, cluster, clone=clone)
    gate = gate_of(binary, check, check_arg, min_gain, max_stack_growth, max_growth)
    choose = pipeline is Pipeline.BEST
    if clone and warmstart:
        raise MlinlineError("--clone and --warmstart each name the start. Give one of them.")
    given = code_bases.entries(source, held_out or (), gate)
    start = Policy.load(warmstart) if warmstart else None
    return judged(running.run(given, settings, out, ctx.obj, choose, advised, start))


@app.command(cls=Command)
def corpus(
    ctx: Invocation,
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Recordings, databases, objects or corpora."),
    ],
    out: options.Out,
    link_flags: Annotated[
        str | None,
        Option(metavar="FLAGS", help="The program's link flags. Default: build.ninja's."),
    ] = None,
    binary: Binaries = None,
    pipeline: options.Pipelines = Pipeline.OWN,
    plugin_features: Annotated[
        bool, Option("--plugin-features", help="The same as --pipeline best.")
    ] = False,
    after: Annotated[
        Path | None,
        Option(metavar="FILE", help="Extract ThinLTO's link, compiled with this policy."),
    ] = None,
    plan: Annotated[PlanName | None, Option(help="The step of the build to train for.")] = None,
) -> Result:
    """Extract a corpus, the LLVM modules to train on, from builds. Or combine corpora."""
    outs.declare(out, outs.CORPUS, *inputs, after, ctx.obj.llvm)
    choose = corpora.chooser(plan, after, best=pipeline is Pipeline.BEST or plugin_features)
    made, skipped = corpora.extracted(inputs, out, ctx.obj, link_flags, binary or (), choose)
    data = {
        "corpus": made.root,
        "digest": made.digest,
        "modules": len(made.modules),
        "stage": made.objective.name,
        "skipped": dict(skipped.counts),
    }
    return Result(
        data, f"{len(made.modules)} modules in {made.root}, {skipped.counts.total()} skipped"
    )


@app.command(cls=Command)
def trace(ctx: Invocation, corpus: options.Corpus, out: options.OutFile) -> Result:
    """Record the decisions of Clang's heuristic on a corpus."""
    outs.declare(out, outs.TRACE, corpus)
    loaded = extract.load(corpus, ctx.obj.toolchain)
    with workers.start(ctx.obj) as pool:
        recorded, modules = tracing.record(loaded, pool, ctx.obj.progress)
    recorded.save(out)
    data = {"trace": str(out.absolute()), "decisions": len(recorded.actions), "modules": modules}
    data |= {"stage": loaded.objective.name, "lto": loaded.objective.lto}
    return Result(data, f"{len(recorded.actions):,} decisions from {modules} modules in {out}")


@app.command(cls=Command)
def warmstart(
    ctx: Invocation,
    trace: Annotated[Path, Argument(metavar="TRACE", help="A file that `trace` wrote.")],
    out: options.OutFile,
    clone: Clone = False,
    lto: Annotated[Lto | None, Option(help="The build's kind of LTO.")] = None,
    plugin_features: PluginFeatures = False,
    in_use: Annotated[
        Path | None, Option(metavar="FILE", help="Take this policy, if it suits the build.")
    ] = None,
) -> Result:
    """Write the policy that training starts from, and compare it with the heuristic."""
    outs.declare(out, outs.POLICY, trace, in_use)
    origin, agreement = starts.write_first(trace, out, clone, lto, in_use, ctx.obj.seed)
    data = {"policy": out.absolute(), "origin": origin, "agreement": agreement}
    if agreement is None:
        return Result(data, f"{out} reads more of a call than the trace holds")
    return Result(data, f"{out} repeats {agreement:.1%} of the heuristic's decisions")


@app.command(cls=Command)
def train(
    ctx: Invocation,
    corpus: options.Corpus,
    out: options.Out,
    budget: Budget = None,
    rounds: Rounds = None,
    cluster: Cluster = None,
    warmstart: Annotated[
        Path | None, Option(metavar="FILE", help="The policy to start from. Default: shipped.")
    ] = None,
    plugin_features: PluginFeatures = False,
    algorithm: Annotated[
        Algorithm, Option(help="`ppo` is MLGO's method, for comparison.")
    ] = Algorithm.COUNTERFACTUAL,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Where to resume from. Default: in --out.")
    ] = None,
    build: Annotated[
        list[Path] | None,
        Option(metavar="BUILD", help="The corpus's build, for real links. Repeatable."),
    ] = None,
    binary: Binaries = None,
    max_stack_growth: MaxStackGrowth = None,
) -> Result:
    """Train a policy on a corpus, and keep the best one."""
    outs.declare(out, outs.TRAINING, corpus, warmstart, checkpoint, *(build or ()))
    start = Policy.load(warmstart) if warmstart else None
    settings = Settings(
        budget, rounds, cluster, ppo=algorithm is Algorithm.PPO, checkpoint=checkpoint
    )
    gate = Gate(binary or (), max_stack_growth_bytes=max_stack_growth)
    builds = code_bases.entries(build, (), gate) if build else []
    return _searched(corpora.train(corpus, builds, gate, out, settings, ctx.obj, start))


@app.command(cls=Command)
def tune(
    ctx: Invocation,
    corpus: options.Corpus,
    out: options.OutFile,
    budget: Budget = None,
    rounds: Rounds = None,
    cluster: Cluster = None,
    policy: options.Policy = None,
) -> Result:
    """Search this code base's own call sites for decisions that beat a policy's."""
    outs.declare(out, outs.POLICY, corpus, policy)
    settings = Settings(budget, rounds, cluster)
    return _searched(corpora.tune(corpus, out, settings, ctx.obj, policies.load(policy)))


@app.command(cls=Command)
def evaluate(
    ctx: Invocation,
    build: Builds,
    out: options.Out,
    binary: Binaries = None,
    check: Check = None,
    check_arg: CheckWords = None,
    min_gain: MinGain = 0,
    max_stack_growth: MaxStackGrowth = None,
    max_growth: MaxGrowth = 0,
    policy: options.Policy = None,
    start: Start = None,
    in_use: InUse = None,
    corpus: Surveyed = None,
    as_package: AsPackage = False,
    held_out: HeldOut = None,
) -> Result:
    """Rebuild with a policy, compare the linked sizes, and run your test."""
    inputs = [*build, *(held_out or ()), policy, start, in_use, corpus]
    outs.declare(out, outs.EVALUATION, *inputs, ctx.obj.llvm)
    gate = gate_of(binary, check, check_arg, min_gain, max_stack_growth, max_growth, as_package)
    given = code_bases.entries(build, held_out or (), gate)
    contest = judging.Contest(policy, start, in_use)
    return judged(judging.evaluate(given, contest, corpus, out, ctx.obj))


@app.command(cls=Command)
def recheck(
    ctx: Invocation,
    builds: Builds,
    binary: Binaries = None,
    check: Check = None,
    check_arg: CheckWords = None,
    min_gain: MinGain = 0,
    max_stack_growth: MaxStackGrowth = None,
    max_growth: MaxGrowth = 0,
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="The policy in use. Default: the build's.")
    ] = None,
) -> Result:
    """Check that the policy in use still passes, and still beats the shipped one."""
    gate = gate_of(binary, check, check_arg, min_gain, max_stack_growth, max_growth)
    given = code_bases.entries(builds, (), gate)
    return verdicts.rechecked(*judging.recheck(given, policy, ctx.obj))


@app.command(cls=Command)
def judge(
    table: Annotated[Path, Argument(metavar="TABLE", help="Sizes by candidate, as JSON.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Write a report here.")] = None,
    min_gain: MinGain = 0,
    max_growth: MaxGrowth = 0,
) -> Result:
    """Pass or fail the sizes that another build system has measured."""
    if out:
        outs.declare(out, outs.REPORT, table)
    return judged(judging.judge(table, Marks(min_gain, max_growth_percent=max_growth), out))


@app.command(cls=Command)
def advise(
    ctx: Invocation,
    build: Annotated[Path, Argument(metavar="BUILD", help="A recording or a CMake build folder.")],
    binary: Binaries = None,
    check: Check = None,
    check_arg: CheckWords = None,
    lto: Annotated[
        Lto | None, Option(help="Only find the flags for this LTO. Fails if it is unsafe.")
    ] = None,
) -> Result:
    """Measure what safe stock flags, and then the shipped policy, would save on a build."""
    gate, table = gate_of(binary, check, check_arg), advice.Table(ctx.obj.progress)
    return table.advised(judging.advise(build, gate, lto, ctx.obj, table.show))
