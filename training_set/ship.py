"""Puts rows of trained policies into the shipped policy, and keeps its other rows.

    tools/run.sh training_set/ship.py full-link=full-model/policy.safetensors

Name each row: a trained policy also has rows that are only a by-product, such as `slot`.
The row `full-link` brings its plan along. The shipped policy's list of architectures stays.
"""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlinline.model import Place, Policy
from mlinline.support import MlinlineError

SHIPPED_FILE = Path(__file__).resolve().parents[1] / "src/mlinline/model/shipped.safetensors"


def provenance_of(policy: Policy, place: Place) -> Mapping[str, Any]:
    """A shipped policy has one entry for all rows that share a network."""
    if "networks" not in policy.provenance:
        return policy.provenance
    by_digest = {
        policy.networks[Place(name)].digest: entry
        for name, entry in policy.provenance["networks"].items()
    }
    return by_digest[policy.networks[place].digest]


def with_rows(shipped: Policy, trained: Mapping[Place, Policy]) -> Policy:
    """Raises MlinlineError for a row that cannot serve other programs."""
    for place, policy in trained.items():
        if place not in policy.networks:
            rows = ", ".join(policy.networks)
            raise MlinlineError(f"the policy for {place} has no such row. Name one of: {rows}.")
        if policy.networks[place].sites:
            raise MlinlineError(
                f"the policy for {place} is tuned for one program's calls. "
                "Give the one that `mlinline train` wrote."
            )
    sources = {**dict.fromkeys(shipped.networks, shipped), **trained}
    networks = {place: source.networks[place] for place, source in sources.items()}
    entries = {place: provenance_of(source, place) for place, source in sources.items()}
    provenance = {**shipped.provenance, "networks": entries}
    return Policy(networks, sources[Place.FULL_LINK].plan, shipped.architectures, provenance)


def row(word: str) -> tuple[Place, Path]:
    place, _, file = word.partition("=")
    if place not in list(Place) or not file:
        raise argparse.ArgumentTypeError(f"{word} is not PLACE=FILE for any of: {', '.join(Place)}")
    return Place(place), Path(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", type=row, nargs="+", metavar="PLACE=FILE")
    parser.add_argument("--out", type=Path, default=SHIPPED_FILE, help="default: the shipped file")
    options = parser.parse_args()
    try:
        trained = {place: Policy.load(file) for place, file in options.rows}
        with_rows(Policy.load(SHIPPED_FILE), trained).save(options.out)
    except MlinlineError as error:
        sys.exit(f"error: {error}")
    print(f"{options.out} has new rows for: {', '.join(trained)}")


if __name__ == "__main__":
    main()
