"""Commands about the toolchain and the code base."""

import enum
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mlinline.builds import cmake
from mlinline.builds import sample as samples
from mlinline.cli import options
from mlinline.cli.common import Command, Invocation, Result, app
from mlinline.cli.options import Lto, Pipeline
from mlinline.compile import Flags
from mlinline.compile import launcher as launchers
from mlinline.compile.routes import Launcher, Plugin
from mlinline.flows import machine, policies
from mlinline.gate import marks
from mlinline.profile import data as profiles
from mlinline.support import MlinlineError, watchdog
from mlinline.toolchain import cross as crossing
from mlinline.toolchain import llvm, unquoted

BuildsLto = Annotated[Lto | None, Option(help="Fail unless the policy serves this kind of LTO.")]


class Processor(enum.StrEnum):
    AARCH64 = "aarch64"


class Step(enum.StrEnum):
    COMPILE = "compile"
    LINK = "link"
    LLD = "lld"
    GCC = "gcc"


@app.command(cls=Command)
def flags(
    ctx: Invocation,
    policy: options.Policy = None,
    step: Annotated[
        Step | None,
        Option(
            "--for",
            help="Print only the flags for compiles, for Clang's links, for ld.lld itself, or "
            "for a link through GCC or --ld-path. Default: one set for compiles and links.",
        ),
    ] = None,
    launcher: Annotated[
        bool, Option("--launcher", help="Print a compiler launcher, which needs no plugin.")
    ] = False,
    profile: Annotated[
        Path | None, Option(metavar="FILE", help="A PGO profile: make only cold code small.")
    ] = None,
    cold_cutoff: options.Cutoff = profiles.DEFAULT_CUTOFF_PERCENT,
    lto: BuildsLto = None,
    pipeline: options.Pipelines = Pipeline.BEST,
    cmake_module: Annotated[
        bool, Option("--cmake-module", help="Print the path of a file for CMake's include().")
    ] = False,
) -> Result:
    """Print the flags that make Clang inline for size with a trained policy."""
    if cmake_module:
        return Result({"cmake_module": cmake.MODULE}, str(cmake.MODULE))
    if launcher and profile:
        raise MlinlineError(
            "only the plugin can keep a policy out of hot code. Leave out --launcher."
        )
    if launcher and (lto or step):
        raise MlinlineError(
            "the launcher goes before the compiler, and cannot reach a link. "
            "Leave out --lto and --for."
        )
    route = Launcher() if launcher else Plugin(ctx.obj)
    followed = policies.for_build(policy, lto, pipeline is Pipeline.BEST, ctx.obj.progress)
    found = route.following(followed)
    if found.launched:
        words = launchers.command(found.launched)
        return Result({"launcher": words}, unquoted.joined(words))
    if profile:
        found = Flags(tuple(profiles.flags(profile, cold_cutoff, ctx.obj.toolchain))) + found
    data = {
        "flags": found.text,
        "link_flags": unquoted.joined(found.link),
        "compile": found.compile,
        "link": found.link,
        "lld": found.lld,
        "other_driver": found.for_other_driver,
    }
    by_step = {
        None: found.line,
        Step.COMPILE: found.compile,
        Step.LINK: found.link,
        Step.LLD: found.lld,
        Step.GCC: found.for_other_driver,
    }
    return Result(data, unquoted.joined(by_step[step]))


@app.command(cls=Command)
def verify(
    ctx: Invocation,
    binaries: Annotated[
        list[Path], Argument(metavar="BINARY...", help="Programs or shared libraries.")
    ],
    policy: options.Policy = None,
    lto: BuildsLto = None,
    pipeline: options.Pipelines = Pipeline.BEST,
    partly: Annotated[
        bool, Option("--partly", help="Allow objects that are prebuilt, or not built for size.")
    ] = False,
) -> Result:
    """Check that binaries were built under a policy. Give it the options that `flags` got."""
    wanted = policies.for_build(policy, lto, pipeline is Pipeline.BEST, ctx.obj.progress)
    found = {
        str(path): marks.faults(ctx.obj.toolchain, path, wanted, lto or "", partly)
        for path in binaries
    }
    lines = []
    for name, faults in found.items():
        lines += [f"FAILED: {name}: {fault}" for fault in faults]
        if not faults:
            lines.append(f"{name} followed the policy {wanted.digest[:16]}")
    passed = not any(found.values())
    data = {"passed": passed, "policy_digest": wanted.digest, "failures": found}
    return Result(data, "\n".join(lines), passed)


@app.command(context_settings={"allow_interspersed_args": False})
def launch(
    words: Annotated[list[str], Argument(metavar="COMPILER ARGUMENT...", help="The command.")],
    policy: options.Policy = None,
) -> None:
    """Run a Clang that cannot load plugins under a policy."""
    watchdog.start()
    try:
        code = launchers.launch(words, policies.load(policy), policy)
    except (MlinlineError, OSError) as error:
        print(f"error: mlinline: {error}", file=sys.stderr)
        code = 2
    except KeyboardInterrupt:
        code = 130
    raise typer.Exit(code)


@app.command(cls=Command)
def doctor(
    ctx: Invocation,
    install: Annotated[
        bool, Option("--install", help="Install what is missing, and build the plugin.")
    ] = False,
) -> Result:
    """Say which toolchain is used, why, and what it can do."""
    try:
        toolchain, paths = machine.inspect(ctx.obj, install)
    except llvm.NoToolchainError as error:
        reason = f"{error}\nThe first command that needs LLVM installs it from conda-forge."
        return Result({"prefix": None, "reason": reason}, f"{reason} To do so now, add --install.")
    data = {
        **paths,
        "version": toolchain.version,
        "banner": toolchain.banner,
        "origin": toolchain.origin,
        "reason": toolchain.reason,
        "rejected": toolchain.rejected,
    }
    rows = [
        ("LLVM", f"{toolchain.version} in {toolchain.prefix}"),
        ("Chosen because", toolchain.reason),
        *(("Passed over", why) for why in toolchain.rejected),
        ("Plugin", paths["plugin"] or "will be built on first use"),
        ("CMake", paths["cmake"] or "will be installed on first use"),
        ("Ninja", paths["ninja"] or "will be installed on first use"),
        ("Cache", paths["cache"]),
    ]
    return Result(data, "\n".join(f"{label:<16}{value}" for label, value in rows))


@app.command(cls=Command)
def sample(ctx: Invocation, out: options.Out) -> Result:
    """Fetch the sample code base: the ninja build tool."""
    source = samples.unpack(samples.SAMPLE, out, ctx.obj.progress)
    data = {
        "source": str(source),
        "name": samples.SAMPLE.name,
        "version": samples.SAMPLE.version,
        "sha256": samples.SAMPLE.sha256,
        "cmake_options": samples.CMAKE_OPTIONS,
        "binaries": samples.BINARIES,
        # Isolated, so that the package's modules beside the script cannot shadow Python's own.
        "check": [sys.executable, "-I", str(samples.CHECK_SCRIPT), "{build}/ninja"],
    }
    return Result(data, f"{samples.SAMPLE.name} {samples.SAMPLE.version} is in {source}")


@app.command(cls=Command)
def build(
    ctx: Invocation,
    source: Annotated[Path, Argument(metavar="SOURCE", help="A CMake project's folder.")],
    out: options.Out,
    cmake_option: options.CmakeOptions = None,
    target: options.Targets = None,
    cross: Annotated[
        Processor | None,
        Option(help="Build for Linux on this processor, with libraries from conda-forge."),
    ] = None,
) -> Result:
    """Build a CMake project at -Oz with the toolchain, as a baseline to train on."""
    for_machine = crossing.cmake_options(cross, ctx.obj.progress) if cross else []
    configured = cmake.Project.for_size(source, [*for_machine, *(cmake_option or ())], target or ())
    binaries = cmake.build(configured, out, ctx.obj)
    out = out.resolve()
    data = {"build": str(out), "database": str(out / "compile_commands.json"), "binaries": binaries}
    return Result(data, f"Built {', '.join(binaries) or 'no binary'} in {out}")


@app.command(cls=Command, context_settings={"allow_interspersed_args": False})
def record(
    ctx: Invocation,
    words: Annotated[list[str], Argument(metavar="-- COMMAND...", help="Your build's command.")],
    out: options.Out,
    confined: Annotated[
        bool, Option("--confined", help="Keep the build from changing files outside this folder.")
    ] = False,
) -> Result:
    """Run any build in the current folder, and keep its compiles and links."""
    from mlinline.record import recorder

    made = recorder.confined(words, out) if confined else recorder.record(words, out, None)
    programs, gaps = made.programs, recorder.gaps(made)
    data = {
        "recording": made.root,
        "compiles": len(made.compiles),
        "binaries": programs,
        "compiler": made.compiler,
        "warnings": gaps,
    }
    text = (
        f"Recorded {len(made.compiles)} compiles in {out}, for: {', '.join(programs) or 'nothing'}"
    )
    return Result(data, "\n".join([text, *(f"Note: {gap}" for gap in gaps)]))
