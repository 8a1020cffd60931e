"""Makes the shipped policy: records the training set, and trains each network on it.

    tools/run.sh training_set/ship.py --out out/set

With Debian 12's Clang 22.1.8 it gives the same bytes each time. Every network goes on from its row
in start.safetensors. Recordings are kept below --out, and a training that was cut off resumes.
record.py names the Debian packages that this needs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import record
from harness import CONTEXT, mlinline, parser_for

from mlinline.compile import workers
from mlinline.corpus import Corpus, store
from mlinline.model import POLICY_FILE, Objective, Place, Policy, objectives
from mlinline.model.plan import FOR_SIZE
from mlinline.train import counterfactual, fitting
from mlinline.train.rounds import Job, as_of_round
from mlinline.train.settings import MANY_CODE_BASES, Labelling, labelling_for

SHIPPED_FILE = Path(__file__).resolve().parents[1] / "src/mlinline/model/shipped.safetensors"
START_FILE = Path(__file__).with_name("start.safetensors")


@dataclass(frozen=True)
class Training:
    objective: Objective
    places: tuple[Place, ...]  # The rows of its policy that are shipped.
    settings: Labelling
    rounds: int


# The links' networks are taught anew, and that for the compiles is only adjusted.
_ANEW, _ADJUSTING = labelling_for(MANY_CODE_BASES), labelling_for(code_bases=2)
TRAININGS = (
    Training(objectives.FULL_LINK_OZ, (Place.FULL_LINK,), _ANEW, rounds=1),
    Training(objectives.THIN_LINK, (Place.THIN_LINK,), _ANEW, rounds=2),
    Training(objectives.THIN_BOTH, (Place.COMPILE, Place.THIN_COMPILE, Place.SLOT), _ADJUSTING, 8),
)


def trained(training: Training, corpus: Corpus, out: Path) -> Policy:
    """That of the last round. The start has seen some of these programs, which flatters it."""
    widen = partial(fitting.with_plugin_features, whole_program=corpus.objective.is_whole_program)
    folder = out.with_name("rounds")
    with workers.start(CONTEXT, None, None) as pool:
        start, progress = Policy.load(START_FILE), CONTEXT.progress
        job = Job(corpus, start, out, pool, None, training.rounds, 0, progress, widen=widen)
        summary = counterfactual.train(replace(job, rounds_folder=folder), training.settings)
    return as_of_round(Policy.load(summary.policy), corpus.objective, folder, training.rounds)


def _described(policy: Policy) -> dict[str, Any]:
    """A corpus's digest depends on the folder in which its programs were built."""
    return {key: value for key, value in policy.provenance.items() if key != "corpus_digest"}


def joined(sources: Mapping[Place, Policy]) -> Policy:
    """Each row is that of its own source."""
    start = Policy.load(START_FILE)
    return replace(
        start,
        networks={place: sources[place].networks[place] for place in Place},
        plan=FOR_SIZE,
        provenance={
            "stage": "shipped",
            "networks": {place: _described(sources[place]) for place in Place},
        },
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--policy", type=Path, default=SHIPPED_FILE, help="the file to write")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="some programs, for a trial")
    options = parser.parse_args()
    out, sources = options.out.resolve(), dict[Place, Policy]()
    for training in TRAININGS:
        name = training.objective.name
        listed = record.listed(training.objective.lto, out, options.only)
        mlinline("corpus", listed, f"--plan={name}", "--out", corpus := out / name / "corpus")
        policy = trained(training, store.load(corpus), out / name / POLICY_FILE)
        sources |= dict.fromkeys(training.places, policy)
    joined(sources).save(options.policy)


if __name__ == "__main__":
    main()
