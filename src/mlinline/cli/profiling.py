"""The `profile` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from mlinline import evaluate as evaluation
from mlinline import project
from mlinline.cli import stages
from mlinline.cli.common import (
    CmakeOptions,
    Context,
    Cutoff,
    Out,
    OutFile,
    PolicyOrShipped,
    Result,
    Targets,
    app,
    command,
    policy_or_shipped,
    split,
)
from mlinline.corpus import extract
from mlinline.errors import MlinlineError
from mlinline.policy import POLICY_FILE, Policy
from mlinline.profile import data, editing, flow, inspection, supplement
from mlinline.report import details, page
from mlinline.toolchain import plugin

group = typer.Typer(
    help="Keep hot code fast, and use a policy only where a profile says that code is cold.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(group, name="profile")

_SLOWDOWN_PERCENT, _REPEATS = 3.0, 20


def _commands(what: str) -> Any:
    return typer.Option(
        metavar="COMMAND", help=f"{what}, in the build folder {{build}}. Repeatable."
    )


Source = Annotated[Path, typer.Argument(metavar="PROJECT", help="A CMake source or build folder.")]
Production = Annotated[Path, typer.Argument(metavar="PROFILE", help="The production profile.")]
Workloads = Annotated[list[str] | None, _commands("Profile and time this")]
RareWorkloads = Annotated[list[str] | None, _commands("Supplement the profile with this")]
Given = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Use this profile. The workloads are then only timed."),
]
Prefixes = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Supplement the functions that start so. Repeatable."),
]
ModulePrefixes = Annotated[
    list[str] | None, typer.Option(metavar="OLD=NEW", help="Maps local symbols' paths. Repeatable.")
]
Slowdown = Annotated[
    float, typer.Option(min=0, metavar="PERCENT", help="The most at the median and at p95.")
]
Repeats = Annotated[int, typer.Option(min=5, metavar="N", help="Timed runs of each build.")]


def _flow(context: Context, root: Path) -> flow.Flow:
    return flow.Flow(root.resolve(), context.toolchain, context.jobs, context.progress)


def _project(
    source: Path, out: Path, options: Sequence[str] | None, targets: Sequence[str] | None
) -> project.Project:
    if not project.is_cmake_build(source):
        return project.Project.for_speed(source, options or (), targets or ())
    evaluation.require_apart(out, source)
    own = project.Project.of_build(source)
    return project.Project(
        own.source, (*own.options, *(options or ())), tuple(targets or own.targets)
    )


def _request(
    workloads: list[str] | None,
    profile: Path | None,
    percent: float,
    rare: list[str] | None,
    prefixes: list[str] | None,
) -> flow.Request:
    usual, others = (
        [split(line, "a workload") for line in lines or ()] for lines in (workloads, rare)
    )
    if not all((*usual, *others)):
        raise MlinlineError("a workload is empty. Give a command, such as '{build}/app input'.")
    return flow.Request(usual, profile, percent, others, prefixes or ())


def _listing(result: dict[str, Any]) -> str:
    lines = [f"Added {name}" for name in result["added"]]
    return "\n".join(
        lines + [f"Left out {row['name']}: {row['reason']}" for row in result["left_out"]]
    )


def _require_new(out: Path, *inputs: Path) -> None:
    if out.exists() and any(each.exists() and out.samefile(each) for each in inputs):
        raise MlinlineError(
            f"{out} is an input, and a profile is never changed in place. Give another --out."
        )


@command("build", group)
def build(
    context: Context,
    source: Source,
    out: Out,
    workload: Workloads = None,
    profile: Given = None,
    cold_cutoff: Cutoff = data.DEFAULT_CUTOFF_PERCENT,
    supplement_workload: RareWorkloads = None,
    prefix: Prefixes = None,
    cmake_option: CmakeOptions = None,
    target: Targets = None,
) -> Result:
    """Build instrumented, run the workloads, and rebuild with their profile."""
    request = _request(workload, profile, cold_cutoff, supplement_workload, prefix)
    made = _flow(context, out).prepare(_project(source, out, cmake_option, target), request)
    lines = [
        _listing(made),
        f"Profile: {made['profile']}",
        f"Train on: {made['database']}",
    ]
    return Result(made, "\n".join(filter(None, lines)))


@command("evaluate", group)
def evaluate(
    context: Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `profile build` wrote.")],
    out: Out,
    policy: PolicyOrShipped = None,
    binary: stages.Binaries = None,
    check: stages.Check = None,
    check_arg: stages.CheckWords = None,
    min_gain: stages.MinGain = 0,
    max_slowdown: Slowdown = _SLOWDOWN_PERCENT,
    repeats: Repeats = _REPEATS,
    corpus: stages.Surveyed = None,
) -> Result:
    """Rebuild with the profile and a policy, and compare size and time with the fast build."""
    gate, loaded = stages.gate_of(binary, check, check_arg, min_gain), policy_or_shipped(policy)
    surveyed = context.corpus(corpus) if corpus else None
    report = _flow(context, folder).judge(loaded, out, gate, max_slowdown, repeats)
    report["policy"] = str(policy.absolute()) if policy else "shipped"
    details.add_policy(report, loaded, surveyed, context.toolchain, context.jobs, context.progress)
    return stages.verdict(page.write(report, out))


@command("run", group)
def run(
    context: Context,
    source: Source,
    out: Out,
    workload: Workloads = None,
    profile: Given = None,
    cold_cutoff: Cutoff = data.DEFAULT_CUTOFF_PERCENT,
    supplement_workload: RareWorkloads = None,
    prefix: Prefixes = None,
    cmake_option: CmakeOptions = None,
    target: Targets = None,
    budget: stages.Budget = None,
    rounds: stages.Rounds = None,
    plugin_features: stages.PluginFeatures = False,
    cluster: stages.Address = None,
    binary: stages.Binaries = None,
    check: stages.Check = None,
    check_arg: stages.CheckWords = None,
    min_gain: stages.MinGain = 0,
    max_slowdown: Slowdown = _SLOWDOWN_PERCENT,
    repeats: Repeats = _REPEATS,
) -> Result:
    """Profile a project, train a policy for its cold code, and measure it: all stages."""
    from mlinline.train import counterfactual

    request = _request(workload, profile, cold_cutoff, supplement_workload, prefix)
    gate, steps = stages.gate_of(binary, check, check_arg, min_gain), _flow(context, out / "builds")
    made = steps.prepare(_project(source, out, cmake_option, target), request)
    if listing := _listing(made):
        context.progress.note(listing)
    tools = context.toolchain, context.jobs, context.progress
    corpus, skipped = extract.extract([steps.profiled], out / "corpus", *tools)
    with stages.job_of(context, corpus, out / POLICY_FILE, budget, rounds, cluster) as job:
        training = counterfactual.train(job, stages.starting_policy(None, plugin_features))
    policy = Policy.load(out / POLICY_FILE)
    report = steps.judge(policy, out, gate, max_slowdown, repeats)
    report |= {"policy": training["policy"], "training": training, "skipped": dict(skipped.counts)}
    details.add_policy(report, policy, corpus, *tools)
    return stages.verdict(page.write(report, out))


@command("supplement", group)
def add_supplement(
    context: Context,
    production: Production,
    workload: Annotated[
        Path, typer.Argument(metavar="WORKLOAD_PROFILE", help="The dedicated workload's profile.")
    ],
    build: Annotated[
        Path, typer.Option(metavar="DIR", help="The workload's own build folder or database.")
    ],
    out: OutFile,
    prefix: Prefixes = None,
    map_prefix: ModulePrefixes = None,
    cold_cutoff: Cutoff = data.DEFAULT_CUTOFF_PERCENT,
) -> Result:
    """Make a path that is rare in production count as hot."""
    if not prefix:
        raise MlinlineError("no function is named. Give --prefix, once for each.")
    _require_new(out, production, workload)
    tools = context.toolchain, context.jobs, context.progress
    made = supplement.run(
        production, workload, build, prefix, map_prefix or (), cold_cutoff, out, *tools
    )
    return Result(made | {"profile": str(out.absolute())}, _listing(made))


@command("verify", group)
def verify(
    context: Context,
    profile: Annotated[
        Path, typer.Argument(metavar="PROFILE", help="What `profile supplement` wrote.")
    ],
    build: Annotated[
        Path, typer.Option(metavar="DIR", help="The production build folder or database.")
    ],
    policy: PolicyOrShipped = None,
    cold_cutoff: Cutoff = data.DEFAULT_CUTOFF_PERCENT,
) -> Result:
    """Check that each supplemented function is optimised for speed, or gone."""
    if not (added := supplement.listed(profile)):
        raise MlinlineError(
            f"{supplement.list_file(profile)} is missing. Give a supplemented profile."
        )
    toolchain = context.toolchain
    flags = data.flags(profile, cold_cutoff, toolchain)
    flags += plugin.flags(toolchain, policy_or_shipped(policy), context.progress)
    failures = inspection.still_small(
        added, inspection.smallness(build, flags, toolchain, context.jobs, context.progress)
    )
    text = (
        "\n".join(f"FAILED: {each}" for each in failures)
        or f"All {len(added)} are optimised for speed, or gone"
    )
    return Result({"passed": not failures, "failures": failures}, text, not failures)


@command("map", group)
def project_onto(
    context: Context,
    production: Production,
    benchmark: Annotated[
        Path,
        typer.Argument(
            metavar="BENCHMARK_PROFILE", help="Of any run of the instrumented benchmark."
        ),
    ],
    out: OutFile,
    map_prefix: ModulePrefixes = None,
) -> Result:
    """Project the production profile onto a benchmark, keeping the meaning of "cold"."""
    _require_new(out, production, benchmark)
    real, target = [data.load(path, context.toolchain) for path in (production, benchmark)]
    edit = editing.project(real, target, map_prefix or ())
    data.save(edit.profile, out, context.toolchain)
    unmatched = [{"name": name, "reason": why} for name, why in edit.left_out]
    text = f"{len(edit.taken):,} matched, {len(unmatched):,} kept under placeholders, in {out}"
    return Result(
        {"profile": str(out.absolute()), "matched": edit.taken, "unmatched": unmatched}, text
    )
