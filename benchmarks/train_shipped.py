"""Trains the policy that mlinline ships, on programs that no benchmark measures.

python benchmarks/train_shipped.py --out out/shipped
cp out/shipped/shipped.safetensors src/mlinline/
"""

import argparse
from dataclasses import replace
from pathlib import Path

from programs import TRAINING
from programs.log import LOG

from mlinline import Policy, process, project
from mlinline.corpus import extract, store
from mlinline.server import Compiler
from mlinline.toolchain import llvm
from mlinline.train import counterfactual, trace, warmstart
from mlinline.train.rounds import Job
from mlinline.workers import Workers

ROUNDS = 40
SEED = 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    out = parser.parse_args().out.resolve()
    toolchain, jobs = llvm.find(), process.default_jobs()
    for program in TRAINING:
        folder = out / program.name
        if not store.is_corpus(folder / "corpus"):
            # Two toolchains, so that the policy sees an old libstdc++ and a new one.
            own = llvm.from_conda(LOG) if program.conda else toolchain
            project.build(program.prepare(folder / "source", LOG), folder / "build", own, jobs, LOG)
            extract.extract([folder / "build"], folder / "corpus", own, jobs, LOG)
    corpora = [out / program.name / "corpus" for program in TRAINING]
    corpus, _ = extract.extract(corpora, out / "combined", toolchain, jobs, LOG)

    file = out / "shipped.safetensors"
    with Workers(Compiler.of(toolchain, LOG), jobs) as workers:
        start = warmstart.clone(trace.record(corpus, workers, LOG)[0], SEED)
        summary = counterfactual.train(Job(corpus, file, workers, None, ROUNDS, SEED, LOG), start)
    policy = Policy.load(file)
    origin = {
        "stage": "shipped",
        "command": "python benchmarks/train_shipped.py --out DIR",
        "programs": {each.name: f"{each.sdist.name} {each.sdist.version}" for each in TRAINING},
    }
    replace(policy, provenance={**policy.provenance, **origin}).save(file)
    print({key: summary[key] for key in ("estimate", "held_out", "labels", "cpu_s", "elapsed_s")})


if __name__ == "__main__":
    main()
