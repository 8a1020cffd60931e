"""The script that makes the shipped policy."""

import subprocess
import tomllib
from pathlib import Path

import pytest

from mlinline.model import Place, Policy, shipped
from mlinline.model.plan import FOR_SIZE

ROOT = Path(__file__).parents[2]
ARM = {"aarch64", "armv7", "cortex-m"}


@pytest.mark.parametrize("key", ["traits", "thin"])
def test_at_least_half_of_the_programs_that_teach_are_for_arm(key):
    rows = tomllib.loads((ROOT / "training_set/programs.toml").read_text()).values()
    built = [row for row in rows if not row.get("chooses") and (key == "traits" or key in row)]
    assert 2 * sum(bool(ARM & {*row.get(key, ())}) for row in built) >= len(built) > 10


def test_the_shipped_policy_has_todays_plan_and_goes_on_from_the_start():
    start, described = Policy.load(ROOT / "training_set/start.safetensors"), shipped().provenance
    assert shipped().plan == FOR_SIZE and shipped().architectures == start.architectures
    assert described["networks"].keys() == shipped().networks.keys() == set(Place)
    assert all("curve" in each and "command" not in each for each in described["networks"].values())


@pytest.mark.long
def test_two_folders_give_the_same_file(tmp_path):
    """It needs what training_set/record.py does."""
    for name in "a", "another":
        argv = [ROOT / "tools/run.sh", ROOT / "training_set/ship.py", "--out", tmp_path / name]
        argv += ["--policy", tmp_path / f"{name}.policy", "--only", "gddrescue", "zopfli"]
        subprocess.run(argv, check=True)
    made = [(tmp_path / f"{name}.policy").read_bytes() for name in ("a", "another")]
    assert made[0] == made[1]
