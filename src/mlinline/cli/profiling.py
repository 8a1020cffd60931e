"""The `profile` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mlinline.cli import stages
from mlinline.cli.common import (
    CmakeOptions,
    Cutoff,
    Out,
    OutFile,
    PolicyOrShipped,
    Result,
    Targets,
    command,
    policy_or_shipped,
    split,
    subcommands,
)
from mlinline.cli.verdicts import judged
from mlinline.flows import profiled
from mlinline.profile import data, editing, folder, race, supplement
from mlinline.profile.collection import Request
from mlinline.support import MlinlineError, plain
from mlinline.toolchain import Context

group = subcommands(
    "profile", "Keep hot code fast, and use a policy only where a profile says that code is cold."
)


def _commands(what: str) -> Any:
    return typer.Option(
        metavar="COMMAND", help=f"{what}, in the build folder {{build}}. Repeatable."
    )


Source = Annotated[
    Path, typer.Argument(metavar="PROJECT", help="A recording, or a CMake source or build folder.")
]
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
Repeats = Annotated[
    int, typer.Option(min=race.LEAST_REPEATS, metavar="N", help="Timed runs of each build.")
]


def _project(
    source: Source, out: Out, cmake_option: CmakeOptions = None, target: Targets = None
) -> folder.Source:
    return folder.source_in(source, out, cmake_option or (), target or ())


def _request(
    workload: Workloads = None,
    profile: Given = None,
    cold_cutoff: Cutoff = data.DEFAULT_CUTOFF_PERCENT,
    supplement_workload: RareWorkloads = None,
    prefix: Prefixes = None,
) -> Request:
    usual, others = (
        [split(line, "a workload") for line in lines or ()]
        for lines in (workload, supplement_workload)
    )
    if not all((*usual, *others)):
        raise MlinlineError("a workload is empty. Give a command, such as '{build}/app input'.")
    return Request(usual, profile, cold_cutoff, others, prefix or ())


def _limits(max_slowdown: Slowdown = 3.0, repeats: Repeats = 20) -> race.Limits:
    return race.Limits(max_slowdown, repeats)


Project = Annotated[folder.Source, _project]
SpeedOptions = Annotated[race.Limits, _limits]


@command("build", group)
def build(
    context: Context,
    project: Project,
    out: Out,
    request: Annotated[Request, _request],
) -> Result:
    """Build instrumented, run the workloads, and rebuild with their profile."""
    made = profiled.build(project, request, out, context)
    lines = [*made.lines, f"Profile: {made.profile}", f"Train on: {made.database}"]
    return Result(made, "\n".join(lines))


@command("evaluate", group)
def evaluate(
    context: Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `profile build` wrote.")],
    out: Out,
    gate: stages.GateOptions,
    limits: SpeedOptions,
    contest: stages.Policies,
    corpus: stages.Surveyed = None,
    as_package: stages.AsPackage = False,
) -> Result:
    """Rebuild with the profile and a policy, and compare size and time with the fast build."""
    gate = stages.packaged(gate, as_package)
    return judged(profiled.evaluate(folder, contest, corpus, gate, limits, out, context))


@command("run", group)
def run(
    context: Context,
    project: Project,
    out: Out,
    request: Annotated[Request, _request],
    settings: stages.TrainingOptions,
    gate: stages.GateOptions,
    limits: SpeedOptions,
    plugin_features: stages.PluginFeatures = False,
) -> Result:
    """Profile a project, train a policy for its cold code, and measure it: all stages."""
    return judged(profiled.run(project, request, settings, gate, limits, out, context))


@command("supplement", group)
def add_supplement(
    context: Context,
    production: Production,
    workload: Annotated[
        Path, typer.Argument(metavar="WORKLOAD_PROFILE", help="The dedicated workload's profile.")
    ],
    build: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The workload's own build, or its database."),
    ],
    out: OutFile,
    prefix: Prefixes = None,
    map_prefix: ModulePrefixes = None,
    cold_cutoff: Cutoff = data.DEFAULT_CUTOFF_PERCENT,
) -> Result:
    """Make a path that is rare in production count as hot."""
    if not prefix:
        raise MlinlineError("no function is named. Give --prefix, once for each.")
    made = supplement.run(
        production, workload, build, prefix, map_prefix or (), cold_cutoff, out, context
    )
    return Result(plain(made) | {"profile": out.absolute()}, "\n".join(made.lines))


@command("verify", group)
def verify(
    context: Context,
    profile: Annotated[
        Path, typer.Argument(metavar="PROFILE", help="What `profile supplement` wrote.")
    ],
    build: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The production build, or its database."),
    ],
    policy: PolicyOrShipped = None,
    cold_cutoff: Cutoff = data.DEFAULT_CUTOFF_PERCENT,
) -> Result:
    """Check that each supplemented function is optimised for speed, or gone."""
    if not (added := supplement.listed(profile)):
        raise MlinlineError(
            f"{supplement.list_file(profile)} is missing. Give a supplemented profile."
        )
    failures = supplement.verify(profile, build, policy_or_shipped(policy), cold_cutoff, context)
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
    real, target = [data.load(path, context.toolchain) for path in (production, benchmark)]
    edit = editing.project(real, target, map_prefix or ())
    data.save(edit.profile, out, context.toolchain)
    unmatched = [{"name": name, "reason": why} for name, why in edit.left_out]
    text = f"{len(edit.taken):,} matched, {len(unmatched):,} kept under placeholders, in {out}"
    return Result(
        {"profile": str(out.absolute()), "matched": edit.taken, "unmatched": unmatched}, text
    )
