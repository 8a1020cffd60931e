"""A policy, and its file. `native/policy/Policy.cpp` reads the same file in C++."""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from mlinline.model import migration
from mlinline.model import objective as objectives
from mlinline.model.features import ALL_FEATURES, FEATURES
from mlinline.model.network import HEURISTIC, Network, Tensors, digest_of, require
from mlinline.model.objective import Networks, Objective
from mlinline.model.plan import LINKS, Place, Plan
from mlinline.support import Format, MlinlineError, files

POLICY_FILE = "policy.safetensors"
FORMAT = Format("policy", "Copy it again, or train a new one.", version=5)
MAX_FILE_BYTES = 64 << 20

# safetensors writes its metadata in hash order. One key keeps the file's bytes reproducible.
_METADATA_KEY = "mlinline"
_NOTE = "note"  # In the provenance, so that it stays with a copy and goes with training.


@dataclass(frozen=True, eq=False)
class Policy:
    """A table with a network for each place where the policy can be asked.

    Whoever asks takes the row that fits: the advisor by the step of the build that it runs in, and
    the launcher or LLVM's own slot always the row Place.SLOT. Where a row is missing, Clang's
    heuristic decides. The shipped policy fills every row, and a trained one those of its build:

        policy = Policy.load("model/policy.safetensors")    # trained on a build without LTO
        list(policy.networks)                               # [Place.COMPILE, Place.SLOT]
    """

    networks: Networks
    plan: Plan = field(default_factory=Plan)
    # The first parts of the target triples that it has seen. It steps aside on other targets,
    # unless none is listed.
    architectures: tuple[str, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(network: Network, objective: Objective = objectives.COMPILE) -> "Policy":
        return Policy(objective.networks(network), objective.plan)

    @property
    def notes(self) -> list[str]:
        """What its user should know, if an earlier release made it."""
        return [str(self.provenance[_NOTE])] if _NOTE in self.provenance else []

    @property
    def ltos(self) -> list[str]:
        """The values of -flto= for whose link it has a network."""
        return [lto for lto, place in LINKS.items() if place in self.networks]

    @property
    def sites(self) -> dict[int, int]:
        return {key: bits for each in self.networks.values() for key, bits in each.sites.items()}

    @property
    def has_model(self) -> bool:
        return any(each.digest != HEURISTIC.digest for each in self.networks.values())

    def places_in(self, lto: str) -> list[Place]:
        """Those of its rows that the advisor asks in a build with this value of -flto=, or ""."""
        asked = [Place.COMPILE]
        if lto in self.ltos:
            asked = [Place.THIN_COMPILE, Place.THIN_LINK] if lto == "thin" else [Place.FULL_LINK]
        return [place for place in asked if place in self.networks]

    def objective_in(self, lto: str | None = None) -> Objective:
        """What training would fill its rows for such a build. Default: the one it was made for."""
        if lto is None:
            lto = self.ltos[0] if len(self.ltos) == 1 else ""
        if lto not in self.ltos:
            return objectives.COMPILE
        if lto == "full":
            return objectives.FULL_LINK_OZ if self.plan.passes else objectives.FULL_LINK
        if not (compiles := self.networks.get(Place.THIN_COMPILE)):
            return objectives.THIN_LINK
        if compiles.digest == self.networks[Place.THIN_LINK].digest:
            return objectives.THIN_BOTH
        return thin_link_after(self.networks)

    def network_for(self, objective: Objective | None = None) -> Network:
        """The one that best suits the objective's modules. Default: what it was made for."""
        found = (objective or self.objective_in()).start_in(self.networks)
        return found or next(iter(self.networks.values()))

    @property
    def bare(self) -> Network:
        """Its network for LLVM's own slot and the launcher. Raises MlinlineError if it has none."""
        if Place.SLOT not in self.networks:
            raise MlinlineError(
                "this policy has no network for LLVM's own features, so only the advisor can "
                "follow it. Use it through `mlinline flags` or `mlinline generate`, or train again."
            )
        return self.networks[Place.SLOT]

    def in_slot(self) -> "Policy":
        """What LLVM's own slot makes of it: its bare network, in a link only if trained there."""
        same = {p: each for p, each in self.networks.items() if each.digest == self.bare.digest}
        return Policy(same) if same.keys() & LINKS.values() else Policy.of(self.bare)

    def without(self, *places: Place) -> "Policy":
        rows = {place: each for place, each in self.networks.items() if place not in places}
        return replace(self, networks=rows, plan=self.plan.within(rows))

    def without_plan(self) -> "Policy":
        """The functions that are left to the heuristic stay so."""
        return replace(self, plan=self.plan.within(()))

    # The public attributes of its main network.
    layers = property(lambda self: self.network_for().layers)
    input_feature = property(lambda self: self.network_for().input_feature)
    input_threshold = property(lambda self: self.network_for().input_threshold)

    @property
    def features(self) -> tuple[str, ...]:
        """What it reads of a call: FEATURES, and after them any that only the advisor gives."""
        return self.network_for().features

    def scores(self, features: ArrayLike) -> NDArray[np.int64]:
        """A positive score means "inline". Rows with only FEATURES go to the bare network."""
        rows, network = np.atleast_2d(np.asarray(features, np.int64)), self.network_for()
        if rows.shape[-1] == len(FEATURES):
            network = self.networks.get(Place.SLOT, network)
        return network.scores(rows)

    def decide(self, features: ArrayLike) -> NDArray[np.bool_]:
        """Whether to inline, for each row of `features`."""
        return self.scores(features) > 0

    @functools.cached_property
    def digest(self) -> str:
        """SHA-256 of all that affects the code. Provenance is not a part of it."""
        return digest_of(self._tensors())

    @property
    def _distinct(self) -> dict[str, Network]:
        """Its networks by digest, in the order in which its file numbers them."""
        return {self.networks[p].digest: self.networks[p] for p in Place if p in self.networks}

    @property
    def stored_plan(self) -> str:
        """All but its networks' weights, as JSON."""
        numbers = list(self._distinct)
        rows = {place: numbers.index(each.digest) for place, each in self.networks.items()}
        fields = {"networks": rows, "architectures": self.architectures, **self.plan.stored}
        return json.dumps(fields, sort_keys=True, separators=(",", ":"))

    def _tensors(self) -> Tensors:
        networks = list(self._distinct.values())
        tensors: Tensors = {}
        for number, network in enumerate(networks):
            tensors |= network.tensors(_prefix(number))
        if self.stored_plan != Policy.of(networks[0]).stored_plan:
            tensors["plan"] = np.frombuffer(self.stored_plan.encode(), np.uint8)
        return tensors

    def to_bytes(self) -> bytes:
        header = {
            **FORMAT.stamp,
            "features": max((each.features for each in self.networks.values()), key=len),
            "sha256": self.digest,
            "provenance": dict(self.provenance),
        }
        metadata = {_METADATA_KEY: json.dumps(header, sort_keys=True)}
        return safetensors.numpy.save(self._tensors(), metadata)

    def save(self, path: str | Path) -> None:
        """Write the policy atomically."""
        files.write_bytes(Path(path), self.to_bytes())

    @staticmethod
    def shipped(*, plugin_features: bool = False, lto: str = "") -> "Policy":
        """The policy that comes with mlinline.

        With `plugin_features` that is all of it, and without only its bare network. With `lto`
        "full" or "thin", it is the part for such a build.
        """
        whole = shipped()
        if lto:
            return whole.without(*{*Place} - {*whole.places_in(lto), Place.SLOT})
        if plugin_features:
            return whole
        return replace(whole.without_plan(), networks=whole.in_slot().networks)

    @staticmethod
    def load(path: str | Path) -> "Policy":
        """Read a policy. Raises MlinlineError if it is missing, damaged or for another LLVM."""
        path = Path(path)
        if not path.is_file():
            raise MlinlineError(
                f"there is no policy file at {path}. "
                "Give the policy.safetensors that `mlinline run` or `mlinline train` wrote."
            )
        with FORMAT.reading(path, safetensors.SafetensorError):
            require(path.stat().st_size <= MAX_FILE_BYTES, "it is larger than 64 MiB")
            with safetensors.safe_open(path, "np") as stored:
                header = _header(path, stored.metadata() or {})
                tensors = {name: stored.get_tensor(name) for name in list(stored.keys())}
            require(digest_of(tensors) == header.get("sha256"), "its checksum does not match")
            policy = _take_policy(tensors, header["provenance"], header[FORMAT.key])
            require(not tensors, f"tensor {min(tensors, default='')} is unknown")
            require(len(policy.features) <= len(header["features"]), "an input names no feature")
            return policy


@functools.cache
def shipped() -> Policy:
    """The general policy that comes with mlinline."""
    return Policy.load(Path(__file__).with_name("shipped.safetensors"))


def is_shipped(network: Network) -> bool:
    return network.digest in shipped()._distinct


def thin_link_after(networks: Networks) -> Objective:
    """ThinLTO's link after these networks' compiles. A training may have kept the shipped one."""
    if is_shipped(networks[Place.THIN_COMPILE]):
        return objectives.THIN_LINK_AFTER_SHIPPED.after(networks)
    return objectives.THIN_LINK_AFTER_TRAINED.after(networks)


def without_model(plan: Plan) -> Policy:
    """The plan's passes and options, with the heuristic deciding."""
    links = (place for lto, place in LINKS.items() if plan.applies_in(lto))
    return Policy(dict.fromkeys(links, HEURISTIC) or {Place.FULL_LINK: HEURISTIC}, plan)


def _prefix(number: int) -> str:
    return f"network{number}." if number else ""


def _header(path: Path, metadata: Mapping[str, str]) -> Any:
    header = json.loads(metadata.get(_METADATA_KEY, "null"))
    require(isinstance(header, dict), "it is not an mlinline policy")
    FORMAT.check(header, path)
    require(isinstance(header.get("provenance"), dict), "it has no provenance")
    require(isinstance(names := header.get("features"), list), "it names no features")
    if tuple(names) != ALL_FEATURES[: max(len(names), len(FEATURES))]:
        faults = [f"unknown feature {name}" for name in names if name not in ALL_FEATURES]
        faults += [f"missing feature {name}" for name in FEATURES if name not in names]
        raise MlinlineError(
            f"{path} is a policy for another LLVM or mlinline "
            f"({', '.join(faults[:4]) or 'feature order'}). Train a new one with this toolchain."
        )
    return header


def _take_policy(tensors: Tensors, provenance: Mapping[str, Any], version: int) -> Policy:
    if version < 4:
        old, plan, note = migration.policy(tensors, provenance, version)
        return Policy(old, plan, provenance={**provenance, _NOTE: note} if note else provenance)
    if "plan" not in tensors:
        return replace(Policy.of(Network.take(tensors)), provenance=provenance)
    stored = json.loads(tensors.pop("plan").tobytes())
    numbers = {Place(name): number for name, number in dict.items(stored["networks"])}
    networks = [Network.take(tensors, _prefix(n)) for n in range(len({*numbers.values()}))]
    require(networks and {*numbers.values()} == {*range(len(networks))}, "its plan lacks a network")
    rows = {place: networks[numbers[place]] for place in Place if place in numbers}
    require(Place.SLOT not in rows or rows[Place.SLOT].is_bare, "its slot's network is not bare")
    return Policy(
        rows, Plan.of_stored(stored), tuple(map(str, stored["architectures"])), provenance
    )
