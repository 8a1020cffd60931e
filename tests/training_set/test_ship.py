"""The script that puts trained rows into the shipped policy."""

from dataclasses import replace

import pytest

from mlinline import MlinlineError
from mlinline.model import Place, Plan, Policy, objectives, shipped
from mlinline.model.network import NEVER
from training_set import ship


def trained(objective, network=NEVER):
    return replace(Policy.of(network, objective), provenance={"round": 7})


@pytest.mark.parametrize(
    ("place", "objective", "plan"),
    [
        (Place.FULL_LINK, objectives.FULL_LINK, Plan()),
        (Place.SLOT, objectives.COMPILE, shipped().plan),
    ],
)
def test_only_the_named_row_changes(tmp_path, place, objective, plan):
    ship.with_rows(shipped(), {place: trained(objective)}).save(tmp_path / "new")
    new, old = Policy.load(tmp_path / "new"), shipped()
    digests = {name: network.digest for name, network in old.networks.items()}
    found = {name: network.digest for name, network in new.networks.items()}
    assert found == digests | {place: NEVER.digest}
    assert (new.plan, new.architectures) == (plan, old.architectures)
    entries = new.provenance["networks"]
    assert entries.keys() == set(Place)
    assert entries.items() >= (old.provenance["networks"] | {place: {"round": 7}}).items()


def test_a_missing_or_tuned_row_is_refused():
    with pytest.raises(MlinlineError, match="no such row"):
        ship.with_rows(shipped(), {Place.THIN_LINK: trained(objectives.COMPILE)})
    tuned = trained(objectives.COMPILE, replace(NEVER, sites={1: 1}))
    with pytest.raises(MlinlineError, match="tuned"):
        ship.with_rows(shipped(), {Place.COMPILE: tuned})
