"""Measures linked sizes on real programs, and prints the table of docs/results.md.

    PYTHONPATH=src "$(python3 tools/bootstrap.py toolkit)" benchmarks/size.py --out out/size

Each program's figures are kept under --out, so an interrupted run goes on where it stopped.
A budget of 0 leaves that stage out.
"""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any

from programs import BENCHMARKS, Program
from programs.log import LOG

from mlinline import Policy, evaluate, files, process, project, tune
from mlinline.corpus import extract
from mlinline.server import Compiler
from mlinline.toolchain import build_tools, llvm
from mlinline.train import counterfactual
from mlinline.train.rounds import Job
from mlinline.workers import Workers

COLUMNS = {
    "shipped": "Shipped",
    "trained": "Trained",
    "tuned": "Tuned",
    "icf": "With `--icf=all`",
}


def folded_bytes(toolchain: llvm.Toolchain, build: Path, binary: str) -> int:
    """Link the same objects again with lld and --icf=all."""
    commands = process.run(
        [build_tools.ensure("ninja"), "-t", "commands", "-s", binary], "", cwd=build
    )
    link = commands.strip().removesuffix("&& :")
    process.run(
        ["sh", "-c", f"{link} -fuse-ld=lld -Wl,--icf=all -o folded"], "lld fails", cwd=build
    )
    return evaluate.text_bytes(toolchain, build / "folded")


def measure(program: Program, folder: Path, train_s: float, tune_s: float) -> dict[str, Any]:
    toolchain, jobs = llvm.find(), process.default_jobs()
    build, gate = folder / "build", program.gate(folder / "source")
    project.build(program.prepare(folder / "source", LOG), build, toolchain, jobs, LOG)
    corpus, _ = extract.extract([build], folder / "corpus", toolchain, jobs, LOG)
    before = evaluate.text_bytes(toolchain, build / program.binary)
    folded_before = folded_bytes(toolchain, build, program.binary)
    result: dict[str, Any] = {"baseline_bytes": before}

    policy = Policy.shipped()
    for stage, search, budget_s in (
        ("shipped", None, 0),
        ("trained", counterfactual.train, train_s),
        ("tuned", tune.tune, tune_s),
    ):
        if search and not budget_s:
            continue
        if search:
            file = folder / f"{stage}.safetensors"
            with Workers(Compiler.of(toolchain), jobs) as workers:
                result[f"{stage}_summary"] = search(
                    Job(corpus, file, workers, budget_s, None, 0, LOG), policy
                )
            policy = Policy.load(file)
        report = evaluate.evaluate(build, policy, folder / "gate", toolchain, gate, jobs, LOG)
        if report["check"] != "passed":
            sys.exit(
                f"{program.name} fails its check with the {stage} policy: {report['failures']}"
            )
        result[stage] = report["policy_bytes"] / before
        result[f"{stage}_icf"] = (
            folded_bytes(toolchain, folder / "gate/policy", program.binary) / folded_before
        )
        LOG.note(f"{program.name}, {stage}: {percent(result[stage])} smaller")
        result["icf"] = result[f"{stage}_icf"]
    return result


def percent(ratio: float) -> str:
    return f"{1 - ratio:.1%}"


def traits(program: Program) -> str:
    words = [program.language, program.templates and f"templates: {program.templates}"]
    words += ["exceptions" * program.exceptions, "`--gc-sections`" * program.gc_sections]
    return ", ".join(filter(None, words))


def table(results: dict[Program, dict[str, Any]]) -> str:
    columns = {key: title for key, title in COLUMNS.items() if key in next(iter(results.values()))}
    rows = [["Program", "Traits", "Bytes at `-Oz`", *columns.values()]]
    rows.append(["---"] * 2 + ["--:"] * (1 + len(columns)))
    for program, result in results.items():
        sizes = [percent(result[column]) for column in columns]
        rows.append([program.name, traits(program), f"{result['baseline_bytes']:,}", *sizes])
    for language in ("C++", "C"):
        if group := [
            result
            for program, result in results.items()
            if program.language == language and not program.target.runner
        ]:
            means = [
                math.prod(each[column] for each in group) ** (1 / len(group)) for column in columns
            ]
            rows.append(
                [f"**Geometric mean, {language}**", "on the host", "", *map(percent, means)]
            )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    known = {program.name: program for program in BENCHMARKS}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--train", type=float, default=600, metavar="SECONDS")
    parser.add_argument("--tune", type=float, default=600, metavar="SECONDS")
    parser.add_argument("--only", nargs="+", choices=known, default=known)
    options = parser.parse_args()
    results = {}
    for program in map(known.__getitem__, options.only):
        folder = options.out.resolve() / program.name
        kept = folder / f"{Policy.shipped().digest[:12]}-{options.train:g}-{options.tune:g}.json"
        if not kept.exists():
            files.write_json(kept, measure(program, folder, options.train, options.tune))
        results[program] = json.loads(kept.read_text())
    print(table(results))


if __name__ == "__main__":
    main()
