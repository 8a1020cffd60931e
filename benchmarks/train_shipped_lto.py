"""Trains the shipped policies for full LTO's link, on programs that no benchmark measures.

    python benchmarks/train_shipped_lto.py --out out/shipped-lto
    cp out/shipped-lto/shipped*.safetensors src/mlinline/model/

The training set holds libraries. Each is linked as a program would link it: some of the functions
that no other file calls are its entries, and all else is local, or is dropped.
"""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from programs import FURTHER_TRAINING, TRAINING, Program
from programs.log import CONTEXT, LOG
from programs.targets import CORTEX_M4
from train_shipped import SEED, stamp

from mlinline import Policy
from mlinline.builds import cmake
from mlinline.compile import workers
from mlinline.corpus import Link, command, extract, objects, store
from mlinline.corpus.units import Unit
from mlinline.model import Plan, plans
from mlinline.support import process
from mlinline.toolchain import symbols
from mlinline.train import counterfactual, method, network
from mlinline.train.rounds import Job

NAMES = (
    *("yaml-cpp", "marisa", "jsoncpp", "sleigh", "re2", "protobuf-lite", "gdstk"),
    *("double-conversion", "pugixml", "xatlas", "meshoptimizer", "lodepng", "libyaml", "munk2d"),
)
ENTRIES = 60
EMBEDDABLE_ROUNDS, PLUGIN_ROUNDS = 3, 6
EFFORT = 4


def _symbols(option: str, inputs: Sequence[Path]) -> list[list[str]]:
    argv: list[str | Path] = [CONTEXT.toolchain.tool("llvm-nm"), "--portability", option, *inputs]
    return [line.split() for line in process.run(argv, "no symbols.").splitlines() if " " in line]


def merged(program: Program, folder: Path) -> Path:
    """Link the library, and return the program. Its module stands beside it."""
    if not (linked := folder / "program").exists():
        project = program.tight("full").prepare(folder / "source", LOG)
        cmake.build(project, folder / "build", CONTEXT)
        inputs = sorted(folder.glob("build/CMakeFiles/*.dir/**/*.o*"))
        inputs = [path for path in inputs if path.suffix in (".o", ".obj")]
        called = {row[0] for row in _symbols("--undefined-only", inputs)}
        free = sorted({r[0] for r in _symbols("--defined-only", inputs) if r[1] == "T"} - called)
        entries = random.Random(SEED).sample(free, min(ENTRIES, len(free)))
        options = ["--gc-sections", "--icf=all", "--save-temps=internalize", "--lto-CGO0"]
        options += [
            "--unresolved-symbols=ignore-all",
            "--noinhibit-exec",
            "--allow-multiple-definition",
        ]
        options += [f"--undefined={name}" for name in entries]
        options += ["-pie"] * (program.target is not CORTEX_M4)
        lld = CONTEXT.toolchain.tool("ld.lld")
        process.run([lld, *options, *inputs, "-o", linked], f"{program.name} does not link.")
    return linked


def supply(program: Program, out: Path, plan: Plan) -> extract.Supply:
    linked, toolchain = merged(program, out / program.name), CONTEXT.toolchain
    module = linked.with_name(f"{linked.name}.0.2.internalize.bc")
    arguments = command.at_link_time(objects.implied_arguments(module, toolchain))
    unit = Unit(module.read_bytes(), arguments, out, at_link=True)
    kept, is_hosted = symbols.defined(toolchain, linked)[0], program.target is not CORTEX_M4
    link = Link(gc_sections=True, icf=True, dynamic=is_hosted, plan=plan, kept=kept)
    return extract.Supply([([(program.name, lambda: unit)], link)])


def halfway(start: Policy, trained: Policy) -> Policy:
    """So few programs teach their own quirks too: on others, all the way gains less than none."""
    blended = network.Network.of(start).toward(network.Network.of(trained), 0.5).policy()
    return replace(trained, layers=blended.layers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", choices=("plugin", "embeddable"))
    options = parser.parse_args()
    out = options.out.resolve()
    programs = [each for each in (*TRAINING, *FURTHER_TRAINING) if each.name in NAMES]
    plugins = network.with_plugin_features(Policy.shipped(plugin_features=True), whole_program=True)
    runs = {
        "plugin": ("shipped-lto-plugin", plugins, plans.FULL_LINK_OZ, PLUGIN_ROUNDS),
        "embeddable": ("shipped-lto", Policy.shipped(), plans.FULL_LINK, EMBEDDABLE_ROUNDS),
    }
    with workers.start(CONTEXT) as pool:
        for name, start, plan, rounds in (runs[k] for k in runs if options.only in (k, None)):
            if not store.is_corpus(root := out / f"{name}-corpus"):
                extract.extract([supply(each, out, plan) for each in programs], root, CONTEXT)
            job = Job(store.load(root), out / f"{name}.safetensors", pool, None, rounds, SEED, LOG)
            how = replace(method.general(EFFORT), keeps_start=True, anchor_share=0.2)
            summary = counterfactual.train(job, start, how)
            halfway(start, Policy.load(job.out)).save(job.out)
            stamp(job.out, programs, summary, Path(__file__).name)


if __name__ == "__main__":
    main()
