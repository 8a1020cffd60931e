"""What a package records of how its model must be run, to decide as it was trained."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mlinline.compile import Flags
from mlinline.compile.routes import TRAINED_GROWTH_LIMIT, BareModel
from mlinline.model import Plan, Policy, migration
from mlinline.model.policy import never, planned


@dataclass(frozen=True)
class Needs:
    plan: Plan
    growth_limit: float = TRAINED_GROWTH_LIMIT

    @staticmethod
    def of_provenance(provenance: Mapping[str, Any]) -> "Needs":
        """Raises ValueError, or another sign of damage."""
        if "stage" not in provenance:  # The first packages have only the training's record.
            name = migration.name_of_fields(provenance["model"].get("training", {}))
            return Needs(migration.nearest(name))
        if not 0 < (limit := float(provenance["growth_limit"])) < 1e6:
            raise ValueError(f"its growth limit is {limit}")
        return Needs(migration.nearest(provenance["stage"]), limit)

    @property
    def stand_in(self) -> Policy:
        """A policy with this plan, for whose own network the compiled model answers."""
        return planned(never(), self.plan)

    @property
    def stock_flags(self) -> Flags | None:
        """The flags for an unmodified LLVM that was built with the model, if any will do."""
        route = BareModel(self.growth_limit)
        return route.following(self.stand_in) if route.reaches(self.plan) else None

    def for_provenance(self) -> dict[str, object]:
        flags = self.stock_flags
        return {
            "stage": self.plan.name,
            "growth_limit": self.growth_limit,
            "llvm_flags": flags and {"compile": flags.compile, "link": flags.link},
        }

    def for_cmake(self) -> str:
        """What a package tells whoever builds an LLVM with it."""
        if flags := self.stock_flags:
            steps = {"compile": flags.compile, "link": flags.link}
            how = [f"{step} with {' '.join(words)}" for step, words in steps.items() if words]
            return f'\nmessage(STATUS "To use the inlining model, {", and ".join(how)}")\n'
        return (
            f'\nmessage(WARNING "This model is for the plan {self.plan.name}, in which an '
            'unmodified LLVM cannot run it. Make a Clang with `mlinline embed`.")\n'
        )
