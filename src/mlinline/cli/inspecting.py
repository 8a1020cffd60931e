"""Commands that show what a policy does, and experiment with decisions."""

import enum
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mlinline.cli.common import (
    CorpusFolder,
    Out,
    OutFile,
    PolicyOrShipped,
    Result,
    command,
    policy_or_shipped,
    split,
)
from mlinline.compile import workers
from mlinline.corpus import extract
from mlinline.errors import MlinlineError
from mlinline.toolchain import symbols
from mlinline.toolchain.context import Context


@command()
def explain(
    context: Context,
    corpus: CorpusFolder,
    file: Annotated[str | None, typer.Option(metavar="PATH", help="A source file.")] = None,
    function: Annotated[
        str | None, typer.Option(metavar="NAME", help="A symbol, or part of a function's name.")
    ] = None,
    policy: PolicyOrShipped = None,
) -> Result:
    """List each call's decisions, and the bytes that flipping the policy's would add."""
    from mlinline.inlining import explain

    if not file and not function:
        raise MlinlineError("nothing is named. Give --file, --function, or both.")
    loaded = extract.load(corpus, toolchain := context.toolchain)
    followed = policy_or_shipped(policy).network_for(loaded.objective)
    with workers.start(context) as pool:
        calls = explain.calls(loaded, followed, file, function, toolchain, pool, context.progress)
    readable = symbols.demangled(
        toolchain, (n for call in calls for n in (call.caller, call.callee))
    )
    rows = [
        asdict(call) | {"caller_name": readable[call.caller], "callee_name": readable[call.callee]}
        for call in calls
    ]
    return Result({"calls": rows}, explain.table(calls, readable))


@command()
def report(
    context: Context,
    file: Annotated[Path, typer.Argument(metavar="REPORT", help="A report.json.")],
    out: Out,
) -> Result:
    """Write report.html from a report.json."""
    from mlinline.report import page

    path = page.rewrite(file, out)
    return Result({"report": path}, str(path))


class Tuner(enum.StrEnum):
    RANDOM = "random"
    GREEDY = "greedy"
    NEVERGRAD = "nevergrad"


@command()
def search(
    context: Context,
    corpus: CorpusFolder,
    benchmark: Annotated[str, typer.Argument(metavar="BENCHMARK", help="A module's name or URI.")],
    out: OutFile,
    tuner: Tuner = Tuner.GREEDY,
    budget: Annotated[float, typer.Option(min=0, metavar="SECONDS")] = 60,
    reward: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: linked-oz; with --run, runtime-oz.")
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Times the program, which is {binary}.")
    ] = None,
    link: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Links {objects} into {binary}.")
    ] = None,
) -> Result:
    """Search one module's decisions through the environment, and save the best episode."""

    def keep(best: "tuners.Best") -> None:
        best.state.save(out)
        context.progress.status(f"Episode {best.episodes}: {best.info['cost']:,.10g}")

    try:
        from mlinline import env
        from mlinline.env import tuners

        runtime = env.Runtime(split(run, "--run"), split(link, "--link")) if run else None
        reward = reward or ("runtime-oz" if run else "linked-oz")
        with env.InlineEnv(corpus, reward=reward, runtime=runtime, llvm=context.llvm) as opened:
            best = tuners.run(tuner, opened, benchmark, budget, context.seed, keep)
    except ModuleNotFoundError as error:
        extra = "nevergrad" if tuner is Tuner.NEVERGRAD else "env"
        raise MlinlineError(
            f"this needs {error.name}. Install mlinline with its `{extra}` extra."
        ) from error
    data = {
        "state": str(out.absolute()),
        "reward": best.reward,
        "episodes": best.episodes,
        **best.info,
    }
    change = f"{best.info['oz_cost']:,.10g} -> {best.info['cost']:,.10g}"
    return Result(
        data, f"{reward.partition('-')[0]}: {change} in {best.episodes} episodes\nState: {out}"
    )
