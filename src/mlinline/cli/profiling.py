"""The `profile` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mlinline.cli import options, outs, stages
from mlinline.cli.common import Command, Invocation, Result, subcommands
from mlinline.cli.verdicts import judged
from mlinline.flows import policies, profiled
from mlinline.flows.judging import Contest
from mlinline.flows.training import Settings
from mlinline.profile import data, editing, folder, race, supplement
from mlinline.profile.collection import Request
from mlinline.support import MlinlineError, plain

group = subcommands(
    "profile", "Keep hot code fast, and use a policy only where a profile says that code is cold."
)


Source = Annotated[
    Path, Argument(metavar="PROJECT", help="A recording, or a CMake source or build folder.")
]
Production = Annotated[Path, Argument(metavar="PROFILE", help="The production profile.")]
Workloads = Annotated[
    list[str] | None,
    Option(metavar="COMMAND", help="A command to profile and time in `{build}`. Repeatable."),
]
RareWorkloads = Annotated[
    list[str] | None,
    Option(metavar="COMMAND", help="A command that runs the rare path of --prefix. Repeatable."),
]
Given = Annotated[
    Path | None, Option(metavar="FILE", help="Use this profile, and only time the workloads.")
]
Prefixes = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Keep functions fast whose names start so. Repeatable."),
]
ModulePrefixes = Annotated[
    list[str] | None,
    Option(metavar="OLD=NEW", help="Match static functions under another path. Repeatable."),
]
Slowdown = Annotated[
    float, Option(min=0, metavar="PERCENT", help="The allowed slowdown, at the median and at p95.")
]
Repeats = Annotated[
    int, Option(min=race.LEAST_REPEATS, metavar="N", help="How often to time each build.")
]


def _workloads(lines: list[str] | None) -> list[list[str]]:
    commands = [options.split(line, "a workload") for line in lines or ()]
    if not all(commands):
        raise MlinlineError("a workload is empty. Give a command, such as '{build}/app input'.")
    return commands


@group.command("build", cls=Command)
def build(
    ctx: Invocation,
    source: Source,
    out: options.Out,
    cmake_option: options.CmakeOptions = None,
    target: options.Targets = None,
    workload: Workloads = None,
    profile: Given = None,
    cold_cutoff: options.Cutoff = data.DEFAULT_CUTOFF_PERCENT,
    supplement_workload: RareWorkloads = None,
    prefix: Prefixes = None,
) -> Result:
    """Build instrumented, run the workloads, and rebuild with their profile."""
    project = folder.source_in(source, out, cmake_option or (), target or ())
    usual, rare = _workloads(workload), _workloads(supplement_workload)
    request = Request(usual, profile, cold_cutoff, rare, prefix or ())
    made = profiled.build(project, request, out, ctx.obj)
    lines = [*made.lines, f"Profile: {made.profile}", f"Train on: {made.database}"]
    return Result(made, "\n".join(lines))


@group.command("evaluate", cls=Command)
def evaluate(
    ctx: Invocation,
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder from `profile build`.")],
    out: options.Out,
    binary: stages.Binaries = None,
    check: stages.Check = None,
    check_arg: stages.CheckWords = None,
    min_gain: stages.MinGain = 0,
    max_stack_growth: stages.MaxStackGrowth = None,
    max_growth: stages.MaxGrowth = 0,
    max_slowdown: Slowdown = race.Limits.max_slowdown_percent,
    repeats: Repeats = race.Limits.repeats,
    policy: options.Policy = None,
    start: stages.Start = None,
    in_use: stages.InUse = None,
    corpus: stages.Surveyed = None,
    as_package: stages.AsPackage = False,
) -> Result:
    """Rebuild with the profile and a policy, and compare size and time with the fast build."""
    outs.declare(out, outs.EVALUATION, folder, policy, start, in_use, corpus, ctx.obj.llvm)
    gate = stages.gate_of(
        binary, check, check_arg, min_gain, max_stack_growth, max_growth, as_package
    )
    contest, limits = Contest(policy, start, in_use), race.Limits(max_slowdown, repeats)
    return judged(profiled.evaluate(folder, contest, corpus, gate, limits, out, ctx.obj))


@group.command("run", cls=Command)
def run(
    ctx: Invocation,
    source: Source,
    out: options.Out,
    cmake_option: options.CmakeOptions = None,
    target: options.Targets = None,
    workload: Workloads = None,
    profile: Given = None,
    cold_cutoff: options.Cutoff = data.DEFAULT_CUTOFF_PERCENT,
    supplement_workload: RareWorkloads = None,
    prefix: Prefixes = None,
    budget: stages.Budget = None,
    rounds: stages.Rounds = None,
    cluster: stages.Cluster = None,
    binary: stages.Binaries = None,
    check: stages.Check = None,
    check_arg: stages.CheckWords = None,
    min_gain: stages.MinGain = 0,
    max_stack_growth: stages.MaxStackGrowth = None,
    max_growth: stages.MaxGrowth = 0,
    max_slowdown: Slowdown = race.Limits.max_slowdown_percent,
    repeats: Repeats = race.Limits.repeats,
    plugin_features: stages.PluginFeatures = False,
) -> Result:
    """Profile a project, train a policy for its cold code, and measure it: all stages."""
    outs.declare(out, outs.RUN, source, profile, ctx.obj.llvm)
    project = folder.source_in(source, out, cmake_option or (), target or ())
    usual, rare = _workloads(workload), _workloads(supplement_workload)
    request = Request(usual, profile, cold_cutoff, rare, prefix or ())
    gate = stages.gate_of(binary, check, check_arg, min_gain, max_stack_growth, max_growth)
    settings, limits = Settings(budget, rounds, cluster), race.Limits(max_slowdown, repeats)
    return judged(profiled.run(project, request, settings, gate, limits, out, ctx.obj))


@group.command("supplement", cls=Command)
def add_supplement(
    ctx: Invocation,
    production: Production,
    workload: Annotated[
        Path, Argument(metavar="WORKLOAD_PROFILE", help="The dedicated workload's profile.")
    ],
    build: Annotated[Path, Option(metavar="DIR", help="The workload's build, or its database.")],
    out: options.OutFile,
    prefix: Prefixes = None,
    map_prefix: ModulePrefixes = None,
    cold_cutoff: options.Cutoff = data.DEFAULT_CUTOFF_PERCENT,
) -> Result:
    """Make a path that is rare in production count as hot."""
    outs.declare(out, outs.PROFILE, production, workload, build)
    if not prefix:
        raise MlinlineError("no function is named. Give --prefix, once for each.")
    made = supplement.run(
        production, workload, build, prefix, map_prefix or (), cold_cutoff, out, ctx.obj
    )
    return Result(plain(made) | {"profile": out.absolute()}, "\n".join(made.lines))


@group.command("verify", cls=Command)
def verify(
    ctx: Invocation,
    profile: Annotated[Path, Argument(metavar="PROFILE", help="A file from `profile supplement`.")],
    build: Annotated[Path, Option(metavar="DIR", help="The production build, or its database.")],
    policy: options.Policy = None,
    cold_cutoff: options.Cutoff = data.DEFAULT_CUTOFF_PERCENT,
) -> Result:
    """Check that each supplemented function is optimised for speed, or gone."""
    if not (added := supplement.listed(profile)):
        raise MlinlineError(
            f"{supplement.list_file(profile)} is missing. Give a supplemented profile."
        )
    failures = supplement.verify(profile, build, policies.load(policy), cold_cutoff, ctx.obj)
    text = "\n".join(f"FAILED: {each}" for each in failures)
    text = text or f"All {len(added)} are optimised for speed, or gone"
    return Result({"passed": not failures, "failures": failures}, text, not failures)


@group.command("map", cls=Command)
def project_onto(
    ctx: Invocation,
    production: Production,
    benchmark: Annotated[
        Path, Argument(metavar="BENCHMARK_PROFILE", help="Any profile of the benchmark.")
    ],
    out: options.OutFile,
    map_prefix: ModulePrefixes = None,
) -> Result:
    """Project the production profile onto a benchmark, keeping the meaning of "cold"."""
    outs.declare(out, outs.PROFILE, production, benchmark)
    real, target = [data.load(path, ctx.obj.toolchain) for path in (production, benchmark)]
    edit = editing.project(real, target, map_prefix or ())
    data.save(edit.profile, out, ctx.obj.toolchain)
    unmatched = [{"name": name, "reason": why} for name, why in edit.left_out]
    text = f"{len(edit.taken):,} matched, {len(unmatched):,} kept under placeholders, in {out}"
    return Result(
        {"profile": str(out.absolute()), "matched": edit.taken, "unmatched": unmatched}, text
    )
