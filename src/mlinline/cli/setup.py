"""Commands about the toolchain and the code base."""

import enum
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from mlinline.builds import cmake
from mlinline.builds import sample as samples
from mlinline.cli.common import (
    CmakeOptions,
    Cutoff,
    Lto,
    Out,
    Pipeline,
    PolicyOrShipped,
    Result,
    Targets,
    app,
    chosen_policy,
    command,
    policy_or_shipped,
)
from mlinline.compile import Flags
from mlinline.compile import launcher as launchers
from mlinline.compile.routes import Launcher, Plugin
from mlinline.gate import marks
from mlinline.profile import data as profiles
from mlinline.record import recorder
from mlinline.support import MlinlineError, files, watchdog
from mlinline.toolchain import Context, build_tools, companions, llvm, plugin, unquoted

BuildsLto = Annotated[
    Lto | None, typer.Option(help="Fail unless the policy has a network for this -flto.")
]
Pipelines = Annotated[
    Pipeline, typer.Option(help="own leaves out the extra passes of a plan for full LTO.")
]


class Step(enum.StrEnum):
    COMPILE = "compile"
    LINK = "link"
    LLD = "lld"
    GCC = "gcc"


@command()
def flags(
    context: Context,
    policy: PolicyOrShipped = None,
    step: Annotated[
        Step | None,
        typer.Option(
            "--for",
            help="Print only the flags for Clang's compiles, for its links, for ld.lld itself, or "
            "for a link through GCC or with --ld-path. Default: one set for compiles and links.",
        ),
    ] = None,
    launcher: Annotated[
        bool, typer.Option("--launcher", help="Print a compiler launcher, which needs no plugin.")
    ] = False,
    profile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Make only cold code small, under -O2.")
    ] = None,
    cold_cutoff: Cutoff = profiles.DEFAULT_CUTOFF_PERCENT,
    lto: BuildsLto = None,
    pipeline: Pipelines = Pipeline.BEST,
    cmake_module: Annotated[
        bool, typer.Option("--cmake-module", help="Print the path of a file for CMake's include().")
    ] = False,
) -> Result:
    """Print the compiler flags that make Clang follow a policy."""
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
    route = Launcher() if launcher else Plugin(context)
    found = route.following(chosen_policy(policy, lto, pipeline))
    if found.launched:
        words = launchers.command(found.launched)
        return Result({"launcher": words}, unquoted.joined(words))
    if profile:
        found = Flags(tuple(profiles.flags(profile, cold_cutoff, context.toolchain))) + found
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


@command()
def verify(
    context: Context,
    binaries: Annotated[
        list[Path], typer.Argument(metavar="BINARY...", help="Programs or shared libraries.")
    ],
    policy: PolicyOrShipped = None,
    lto: BuildsLto = None,
    pipeline: Pipelines = Pipeline.BEST,
    partly: Annotated[
        bool, typer.Option("--partly", help="Some files are prebuilt, or not built for size.")
    ] = False,
) -> Result:
    """Check that binaries were built under a policy. Give it the options that `flags` got."""
    wanted = chosen_policy(policy, lto, pipeline)
    found = {
        str(path): marks.faults(context.toolchain, path, wanted, lto or "", partly)
        for path in binaries
    }
    lines = [
        line
        for name, faults in found.items()
        for line in [f"FAILED: {name}: {fault}" for fault in faults]
        or [f"{name} followed the policy {wanted.digest[:16]}"]
    ]
    passed = not any(found.values())
    data = {"passed": passed, "policy_digest": wanted.digest, "failures": found}
    return Result(data, "\n".join(lines), passed)


@app.command(context_settings={"allow_interspersed_args": False})
def launch(
    words: Annotated[list[str], typer.Argument(metavar="COMPILER ARGUMENT...")],
    policy: PolicyOrShipped = None,
) -> None:
    """Run a Clang that cannot load plugins under a policy."""
    watchdog.start()
    try:
        code = launchers.launch(words, policy_or_shipped(policy), policy)
    except (MlinlineError, OSError) as error:
        print(f"error: mlinline: {error}", file=sys.stderr)
        code = 2
    except KeyboardInterrupt:
        code = 130
    raise typer.Exit(code)


@command()
def doctor(
    context: Context,
    install: Annotated[
        bool, typer.Option("--install", help="Install what is missing, and build the plugin.")
    ] = False,
) -> Result:
    """Say which toolchain is used, why, and what it can do."""
    try:
        trial = partial(plugin.try_once, progress=context.progress)
        toolchain = llvm.find(context.llvm, install=install, progress=context.progress, trial=trial)
    except llvm.NoToolchainError as error:
        reason = f"{error}\nThe first command that needs LLVM installs it from conda-forge."
        return Result({"prefix": None, "reason": reason}, f"{reason} To do so now, add --install.")
    if install:
        plugin.server(toolchain, context.progress)
        companions.lld(toolchain, context.progress)
        companions.mlir_folder(toolchain, context.progress)
    tools = {
        name: build_tools.ensure(name, context.progress) if install else build_tools.locate(name)
        for name in ("cmake", "ninja")
    }
    native = plugin.folder(toolchain)
    paths = tools | {
        "prefix": toolchain.prefix,
        "clang": toolchain.clang,
        "clangxx": toolchain.clangxx,
        "plugin": native if native.is_dir() else None,
        "cache": files.cache_root(),
    }
    data = {
        **{name: path and str(path) for name, path in paths.items()},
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
        ("CMake", tools["cmake"] or "will be installed on first use"),
        ("Ninja", tools["ninja"] or "will be installed on first use"),
        ("Cache", paths["cache"]),
    ]
    return Result(data, "\n".join(f"{label:<16}{value}" for label, value in rows))


@command()
def sample(context: Context, out: Out) -> Result:
    """Fetch the sample code base: the ninja build tool."""
    source = samples.unpack(samples.SAMPLE, out, context.progress)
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


@command()
def build(
    context: Context,
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A CMake project's folder.")],
    out: Out,
    cmake_option: CmakeOptions = None,
    target: Targets = None,
) -> Result:
    """Build a CMake project at -Oz with the toolchain, as a baseline to train on."""
    configured = cmake.Project.for_size(source, cmake_option or (), target or ())
    binaries = cmake.build(configured, out, context)
    out = out.resolve()
    data = {"build": str(out), "database": str(out / "compile_commands.json"), "binaries": binaries}
    return Result(data, f"Built {', '.join(binaries) or 'no binary'} in {out}")


@command(allow_interspersed_args=False)
def record(
    context: Context,
    words: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Your own build.")],
    out: Out,
    confined: Annotated[
        bool, typer.Option("--confined", help="Let it change no file outside the current folder.")
    ] = False,
) -> Result:
    """Run any build in the current folder, and keep its compiles and links."""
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
