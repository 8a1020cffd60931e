"""Measures linked sizes on real programs, and prints the table of docs/results.md.

    PYTHONPATH=src "$(python3 tools/bootstrap.py toolkit)" benchmarks/size.py --out out/size

Each program's figures are kept under --out, so an interrupted run goes on where it stopped.
A budget of 0 leaves that stage out.
"""

import json
import statistics
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from programs import Program
from programs.log import CONTEXT, LOG
from programs.options import BY_NAME, parser_for

from mlinline import Policy
from mlinline.builds import cmake, kinds
from mlinline.compile import Flags
from mlinline.corpus import extract, store
from mlinline.flows import training
from mlinline.gate import evaluate
from mlinline.support import files
from mlinline.toolchain import symbols

STAGES = ("shipped", "trained", "tuned")
FOLDING = Flags(link=("-fuse-ld=lld", "-Wl,--icf=all"))


def measure(
    program: Program, folder: Path, policy: Policy, train_s: float, tune_s: float
) -> dict[str, Any]:
    toolchain = CONTEXT.toolchain
    build, gate = folder / "build", program.gate(folder / "source")
    cmake.build(program.prepare(folder / "source", LOG), build, CONTEXT)
    if not store.is_corpus(folder / "corpus"):
        extract.extract([build], folder / "corpus", CONTEXT, cmake.link_flags)
    corpus = store.load(folder / "corpus")
    before = symbols.text_bytes(toolchain, build / program.binary)
    result: dict[str, Any] = {"baseline_bytes": before}
    history = policy.digest[:12]  # In each file's name, so that only an equal search resumes.

    for stage, search, budget_s in (
        ("shipped", None, 0),
        ("trained", training.train, train_s),
        ("tuned", training.tune, tune_s),
    ):
        if search and not budget_s:
            continue
        if search:
            history += f"-{stage}-{budget_s:g}"
            file = folder / f"{history}.safetensors"
            settings = training.Settings(budget_s)
            result[f"{stage}_summary"] = search(corpus, file, settings, CONTEXT, policy)
            policy = Policy.load(file)
        with kinds.opened(build, folder / "gate", CONTEXT) as opened:
            report = evaluate.evaluate(opened, policy, gate)
            folded, unaided = (
                opened.size([program.binary], flags + FOLDING)
                for flags in (opened.host.route.following(policy), Flags())
            )
        if report.subject.check != "passed":
            sys.exit(f"{program.name} fails its check with the {stage} policy: {report.failures}")
        result[stage] = report.totals[1] / before
        result[f"{stage}_icf"] = folded / unaided
        LOG.note(f"{program.name}, {stage}: {percent(result[stage])} smaller")
    return result


def percent(ratio: float) -> str:
    return f"{1 - ratio:z.1%}"


def traits(program: Program) -> str:
    words = [program.language, program.templates and f"templates: {program.templates}"]
    words += ["exceptions" * program.exceptions, "`--gc-sections`" * program.gc_sections]
    words += ["`--icf=all`" * program.icf]
    return ", ".join(filter(None, words))


def table(results: dict[Program, dict[str, Any]]) -> str:
    stages = [stage for stage in STAGES if stage in next(iter(results.values()))]

    def cells(group: list[dict[str, Any]]) -> list[str]:
        def mean(key: str) -> str:
            return percent(statistics.geometric_mean(each[key] for each in group))

        return [*map(mean, stages), " / ".join(mean(f"{stage}_icf") for stage in stages)]

    rows = [["Program", "Traits", "Bytes at `-Oz`", *map(str.title, stages), "With `--icf=all`"]]
    rows.append(["---"] * 2 + ["--:"] * (2 + len(stages)))
    for program, result in results.items():
        size = f"{result['baseline_bytes']:,}"
        rows.append([program.name, traits(program), size, *cells([result])])
    for language in ("C++", "C"):
        if group := [
            result
            for program, result in results.items()
            if program.language == language and not program.target.runner
        ]:
            rows.append([f"**Geometric mean, {language}**", "on the host", "", *cells(group)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--embeddable", action="store_true", help="without the plugin's features")
    parser.add_argument("--icf", action="store_true", help="link with --icf=all, and train for it")
    options = parser.parse_args()
    start, results = Policy.shipped(plugin_features=not options.embeddable), {}
    for program in (replace(BY_NAME[name], icf=options.icf) for name in options.only):
        folder = options.out.resolve() / (program.name + "-icf" * options.icf)
        kept = folder / f"{start.digest[:12]}-{options.train:g}-{options.tune:g}.json"
        if not kept.exists():
            files.write_json(kept, measure(program, folder, start, options.train, options.tune))
        results[program] = json.loads(kept.read_text())
    print(table(results))


if __name__ == "__main__":
    main()
