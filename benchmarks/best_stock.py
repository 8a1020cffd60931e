"""Measures policies against each program's best stock build, and prints the tables of results.md.

    PYTHONPATH=src "$(python3 tools/bootstrap.py toolkit)" benchmarks/best_stock.py --out out/lto

Every build, search and measurement is kept under --out, so an interrupted run goes on where it
stopped, and so does a search that gets a larger budget. A budget of 0 leaves that stage out.
"""

import contextlib
import functools
import json
import re
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from programs import Program
from programs.log import CONTEXT, LOG
from programs.options import BY_NAME, parser_for

from mlinline import Policy
from mlinline.builds import cmake, kinds
from mlinline.builds.build import Build
from mlinline.corpus import extract, store
from mlinline.flows import training, two_steps
from mlinline.gate import choice, evaluate
from mlinline.model import objectives
from mlinline.model.policy import planned
from mlinline.record import recorder, recording
from mlinline.support import files, plain
from mlinline.toolchain import symbols
from mlinline.train import checkpoint
from mlinline.train.summary import Summary

KINDS = {"": "no LTO", "thin": "ThinLTO", "full": "full LTO"}


@dataclass(frozen=True)
class Setting:
    lto: str
    plugin_features: bool = True  # Also lets measurement choose the plan.
    against_best: bool = True  # Or else against the same build without a policy.
    for_speed_too: bool = False  # -Os.


SETTINGS = {
    "best": Setting("full"),
    "embeddable": Setting("full", plugin_features=False),
    "thin": Setting("thin", against_best=False),
    "no-lto": Setting("", against_best=False),
    "Os": Setting("full", plugin_features=False, against_best=False, for_speed_too=True),
}


def kept(file: Path, measure: Callable[[], object]) -> Any:
    if not file.exists():
        files.write_json(file, measure())
    return json.loads(file.read_text())


def recorded(program: Program, top: Path) -> Path:
    folder = top / f"{program.level[1:]}-{program.lto or 'no'}-lto"
    if not recording.is_recording(folder / "recording"):
        files.remove_folder(folder / "build")
        argv = cmake.configured(program.prepare(top / "source", LOG), folder / "build", CONTEXT)
        with (folder / "log").open("wb") as log:
            recorder.record(argv, folder / "recording", folder / "build", log)
    return folder


def stock_bytes(program: Program, top: Path) -> int:
    return symbols.text_bytes(CONTEXT.toolchain, recorded(program, top) / "build" / program.binary)


def go_on_from_shorter(file: Path, stem: str, budget_s: float) -> None:
    """Give a search the checkpoint of the longest equal one that had less time."""
    found = {
        float(seconds[1]): path
        for path in file.parent.iterdir()
        if (seconds := re.fullmatch(rf"{re.escape(stem)}([\d.]+)\.checkpoint\.npz", path.name))
    }
    if earlier := [seconds for seconds in found if seconds <= budget_s]:
        files.write_bytes(checkpoint.path_for(file), found[max(earlier)].read_bytes())


def measure(
    program: Program, top: Path, setting: Setting, budgets_s: dict[str, float]
) -> dict[str, Any]:
    """The verdict of each stage, and the stock sizes that it stands against."""
    program = replace(program, level="-Os") if setting.for_speed_too else program
    rivals = KINDS if setting.against_best else [setting.lto]
    result: dict[str, Any] = {"stock": {k: stock_bytes(program.tight(k), top) for k in rivals}}
    folder, names = recorded(program.tight(setting.lto), top), [program.binary]
    policy = Policy.shipped(plugin_features=setting.plugin_features, lto=setting.lto)
    folder, source = folder / policy.digest[:12], folder / "recording"

    with contextlib.ExitStack() as stack:

        @functools.cache
        def build() -> Build:
            return stack.enter_context(kinds.opened(source, folder / "gate", CONTEXT))

        def bases() -> list[evaluate.CodeBase]:
            return [evaluate.CodeBase(build(), evaluate.Gate(names))]

        def judged(policy: Policy) -> object:
            verdict = evaluate.evaluate(build(), policy, program.gate(top / "source"))
            if verdict.subject.check != "passed":
                sys.exit(f"{program.name} fails its check: {verdict.failures}")
            plan = verdict.subject.facts.stage
            return {"bytes": verdict.totals[1], "plan": plan, **plain(verdict.split)}

        def chosen() -> str:
            best = choice.best_for(choice.starting_from(None))
            return (best if setting.plugin_features else choice.default_plan)(bases()).name

        def corpus() -> store.Corpus:
            if not store.is_corpus(folder / "corpus"):
                extract.extract([build().supply(names, policy.plan)], folder / "corpus", CONTEXT)
            return store.load(folder / "corpus")

        def train(file: Path, settings: training.Settings) -> Summary:
            if two_steps.applies(bases(), settings):
                plan, settings = two_steps.train_compiles(bases(), settings, folder / "compiles")
                extract.extract(choice.supplies(bases(), plan), folder / "corpus", CONTEXT)
            return training.train(corpus(), file, settings, CONTEXT)

        def tune(file: Path, settings: training.Settings) -> Summary:
            return training.tune(corpus(), file, settings, CONTEXT, policy)

        plan = objectives.named(kept(folder / "plan.json", chosen))
        policy = choice.starting_from(None, setting.plugin_features)(plan)
        policy, history = planned(policy, plan), ""
        result["shipped"] = kept(folder / "shipped.json", functools.partial(judged, policy))
        for stage, search in (("trained", train), ("tuned", tune)):
            if not budgets_s[stage]:
                continue
            stem = f"{history}{stage}-"
            history = f"{stem}{budgets_s[stage]:g}."  # So that only an equal search resumes.
            file = folder / f"{history}safetensors"
            if not (measured := folder / f"{history}json").exists():
                settings = training.Settings(
                    budgets_s[stage], plugin_features=setting.plugin_features
                )
                go_on_from_shorter(file, stem, budgets_s[stage])
                files.write_json(folder / f"{history}summary.json", search(file, settings))
            policy = Policy.load(file)
            result[stage] = kept(measured, functools.partial(judged, policy))
    LOG.note(f"{program.name}: {result}")
    return result


def table(results: dict[Program, dict[str, Any]]) -> str:
    stages = [stage for stage in next(iter(results.values())) if stage != "stock"]

    def gain(group: list[dict[str, Any]], stage: str) -> str:
        ratios = (each[stage]["bytes"] / min(each["stock"].values()) for each in group)
        return f"{1 - statistics.geometric_mean(ratios):z.1%}"

    def by_flags(group: list[dict[str, Any]]) -> str:
        ratios = (1 - r[stages[-1]]["by_other_flags"] / min(r["stock"].values()) for r in group)
        return f"{1 - statistics.geometric_mean(ratios):z.1%}"

    rows = [["Program", "Stock build", "Bytes", *map(str.title, stages)]]
    rows[0] += ["Plan", "No model", "Bytes saved in tables"]
    rows.append(["---"] * 2 + ["--:"] * (1 + len(stages)) + ["---", "--:", "--:"])
    for program, result in results.items():
        kind, last = min(result["stock"], key=result["stock"].get), result[stages[-1]]
        rows.append([program.name, KINDS[kind], f"{result['stock'][kind]:,}"])
        rows[-1] += [*(gain([result], stage) for stage in stages), f"`{last['plan']}`"]
        rows[-1] += [by_flags([result]), f"{last['in_tables']:,}"]
    group = [r for p, r in results.items() if p.language == "C++" and not p.target.runner]
    if group[1:]:
        means = (gain(group, stage) for stage in stages)
        rows.append(
            ["**Geometric mean, C++ on the host**", "", "", *means, "", by_flags(group), ""]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--setting", choices=SETTINGS, default="best")
    options = parser.parse_args()
    setting, results = SETTINGS[options.setting], {}
    for program in map(BY_NAME.__getitem__, options.only):
        # Only the plugin can apply a tuned policy.
        budgets_s = {"trained": options.train, "tuned": options.tune * setting.plugin_features}
        results[program] = measure(
            program, options.out.resolve() / program.name, setting, budgets_s
        )
    print(table(results))


if __name__ == "__main__":
    main()
