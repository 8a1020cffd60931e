"""Trains the policies that mlinline ships, on programs that no benchmark measures.

python benchmarks/train_shipped.py --out out/shipped
cp out/shipped/shipped*.safetensors src/mlinline/model/
"""

import argparse
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from programs import FURTHER_TRAINING, TRAINING, Program
from programs.log import CONTEXT, LOG

from mlinline import Policy
from mlinline.builds import cmake
from mlinline.compile import workers
from mlinline.corpus import extract, store
from mlinline.toolchain import llvm
from mlinline.train import counterfactual, method, network, trace, warmstart
from mlinline.train.rounds import Job
from mlinline.train.summary import Summary

SEED = 0
EMBEDDABLE_ROUNDS, EMBEDDABLE_EFFORT = 40, 4
PLUGIN_ROUNDS, PLUGIN_EFFORT = 24, 8


def _link_flags(program: Program) -> Callable[[Path], str]:
    """A program that is not linked has them only in the catalogue."""
    return lambda folder: shlex.join(program.link_flags) or cmake.link_flags(folder)


def combined(programs: Sequence[Program], out: Path, name: str) -> store.Corpus:
    for program in programs:
        folder = out / program.name
        if not store.is_corpus(folder / "corpus"):
            # Two toolchains, so that the policy sees an old libstdc++ and a new one.
            own = replace(CONTEXT, llvm=llvm.from_conda(LOG).prefix) if program.conda else CONTEXT
            cmake.build(program.prepare(folder / "source", LOG), folder / "build", own)
            extract.extract([folder / "build"], folder / "corpus", own, _link_flags(program))
    corpora = [out / program.name / "corpus" for program in programs]
    return extract.extract(corpora, out / name, CONTEXT)[0]


def stamp(
    file: Path, programs: Sequence[Program], summary: Summary, script: str = "train_shipped.py"
) -> None:
    policy = Policy.load(file)
    origin = {
        "stage": "shipped",
        "command": f"python benchmarks/{script} --out DIR",
        "programs": {each.name: f"{each.sdist.name} {each.sdist.version}" for each in programs},
    }
    replace(policy, provenance={**policy.provenance, **origin}).save(file)
    print(
        {
            key: getattr(summary, key)
            for key in ("estimate", "held_out", "labels", "cpu_s", "elapsed_s")
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--plugin-only", action="store_true", help="go on from the embeddable policy now shipped"
    )
    options = parser.parse_args()
    out, embeddable = options.out.resolve(), Policy.shipped()
    with workers.start(CONTEXT) as pool:
        if not options.plugin_only:
            corpus, file = combined(TRAINING, out, "combined"), out / "shipped.safetensors"
            start = warmstart.clone(trace.record(corpus, pool, LOG)[0], SEED)
            job = Job(corpus, file, pool, None, EMBEDDABLE_ROUNDS, SEED, LOG)
            stamp(
                file, TRAINING, counterfactual.train(job, start, method.general(EMBEDDABLE_EFFORT))
            )
            embeddable = Policy.load(file)

        programs = (*TRAINING, *FURTHER_TRAINING)
        corpus, file = combined(programs, out, "further"), out / "shipped-plugin.safetensors"
        job = Job(corpus, file, pool, None, PLUGIN_ROUNDS, SEED, LOG)
        start = network.with_plugin_features(embeddable)
        stamp(file, programs, counterfactual.train(job, start, method.general(PLUGIN_EFFORT)))


if __name__ == "__main__":
    main()
