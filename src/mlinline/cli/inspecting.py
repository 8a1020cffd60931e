"""Commands that show what a policy does, and experiment with decisions."""

import enum
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mlinline.cli import options, outs
from mlinline.cli.common import Command, Invocation, Result, app
from mlinline.compile import workers
from mlinline.corpus import extract
from mlinline.errors import MlinlineError
from mlinline.flows import policies
from mlinline.toolchain import symbols


@app.command(cls=Command)
def explain(
    ctx: Invocation,
    corpus: options.Corpus,
    file: Annotated[
        str | None, Option(metavar="PATH", help="Only this source file's calls.")
    ] = None,
    function: Annotated[
        str | None, Option(metavar="NAME", help="Only functions whose name contains this.")
    ] = None,
    policy: options.Policy = None,
) -> Result:
    """List each call's decisions, and the bytes that flipping the policy's would add."""
    from mlinline.inlining import explain

    if not file and not function:
        raise MlinlineError("nothing is named. Give --file, --function, or both.")
    loaded = extract.load(corpus, toolchain := ctx.obj.toolchain)
    followed = policies.load(policy).network_for(loaded.objective)
    with workers.start(ctx.obj) as pool:
        calls = explain.calls(loaded, followed, file, function, toolchain, pool, ctx.obj.progress)
    readable = symbols.demangled(
        toolchain, (n for call in calls for n in (call.caller, call.callee))
    )
    rows = [
        asdict(call) | {"caller_name": readable[call.caller], "callee_name": readable[call.callee]}
        for call in calls
    ]
    return Result({"calls": rows}, explain.table(calls, readable))


@app.command(cls=Command)
def report(
    file: Annotated[Path, Argument(metavar="REPORT", help="A report.json.")],
    out: options.Out,
) -> Result:
    """Write report.html from a report.json."""
    from mlinline.report import page

    outs.declare(out, outs.REPORT)  # Its input is written again as it was.
    path = page.rewrite(file, out)
    return Result({"report": path}, str(path))


class Tuner(enum.StrEnum):
    RANDOM = "random"
    GREEDY = "greedy"
    NEVERGRAD = "nevergrad"


@app.command(cls=Command)
def search(
    ctx: Invocation,
    corpus: options.Corpus,
    benchmark: Annotated[str, Argument(metavar="BENCHMARK", help="A module's name or URI.")],
    out: options.OutFile,
    tuner: Annotated[Tuner, Option(help="The search algorithm.")] = Tuner.GREEDY,
    budget: Annotated[float, Option(min=0, metavar="SECONDS", help="How long to search.")] = 60,
    reward: Annotated[
        str | None, Option(metavar="NAME", help="The goal. Default: linked-oz, or runtime-oz.")
    ] = None,
    run: Annotated[
        str | None, Option(metavar="COMMAND", help="A command that times `{binary}`.")
    ] = None,
    link: Annotated[
        str | None,
        Option(metavar="COMMAND", help="A command that links `{objects}` to `{binary}`."),
    ] = None,
) -> Result:
    """Search one module's decisions through the environment, and save the best episode."""
    outs.declare(out, outs.STATE, corpus)

    def keep(best: "tuners.Best") -> None:
        best.state.save(out)
        ctx.obj.progress.status(f"Episode {best.episodes}: {best.info['cost']:,.10g}")

    try:
        from mlinline import env
        from mlinline.env import tuners

        runtime = (
            env.Runtime(options.split(run, "--run"), options.split(link, "--link")) if run else None
        )
        reward = reward or ("runtime-oz" if run else "linked-oz")
        with env.InlineEnv(corpus, reward=reward, runtime=runtime, llvm=ctx.obj.llvm) as opened:
            best = tuners.run(tuner, opened, benchmark, budget, ctx.obj.seed, keep)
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
