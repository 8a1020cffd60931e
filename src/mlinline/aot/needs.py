"""How a model must be run to decide as it was trained, and whether an unmodified LLVM can."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mlinline.compile import Flags
from mlinline.model import Stage
from mlinline.model.features import GROWTH_LIMIT

SWITCH = "-enable-ml-inliner=release"
_LIMIT_OPTION, _, _TRAINED_LIMIT = GROWTH_LIMIT.partition("=")


@dataclass(frozen=True)
class Needs:
    stage: Stage
    growth_limit: float = float(_TRAINED_LIMIT)

    @staticmethod
    def of_provenance(provenance: Mapping[str, Any]) -> "Needs":
        """Raises ValueError, or another sign of damage."""
        if "stage" not in provenance:  # The first packages have only the training's record.
            return Needs(Stage.of_traits(provenance["model"].get("training", {})))
        stages = {each.title: each for each in Stage}
        if (title := provenance["stage"]) not in stages:
            raise ValueError(f"its stage {title} is unknown to this mlinline")
        if not 0 < (limit := float(provenance["growth_limit"])) < 1e6:
            raise ValueError(f"its growth limit is {limit}")
        return Needs(stages[title], limit)

    @property
    def stock_flags(self) -> Flags | None:
        """The flags for an unmodified LLVM that was built with the model, if any will do.

        Such an LLVM has one model, and full LTO's link does not ask it.
        """
        options = (SWITCH, f"{_LIMIT_OPTION}={self.growth_limit:g}")
        compiles = Flags(tuple(word for option in options for word in ("-mllvm", option)))
        link = Flags(link=("-fuse-ld=lld", *(f"-Wl,-mllvm,{option}" for option in options)))
        by_stage = {
            Stage.COMPILE: compiles,
            Stage.THIN_LINK: link,
            Stage.THIN_BOTH: compiles + link,
        }
        return by_stage.get(self.stage)

    def for_provenance(self) -> dict[str, object]:
        return {
            "stage": self.stage.title,
            "growth_limit": self.growth_limit,
            "llvm_flags": self.stock_flags,
        }

    def for_cmake(self) -> str:
        """What a package tells whoever builds an LLVM with it."""
        if flags := self.stock_flags:
            steps = {"compile": flags.compile, "link": flags.link}
            how = [f"{step} with {' '.join(words)}" for step, words in steps.items() if words]
            return f'\nmessage(STATUS "To use the inlining model, {", and ".join(how)}")\n'
        return (
            f'\nmessage(WARNING "This model is for the stage {self.stage.title}, where an '
            'unmodified LLVM cannot run it. Make a Clang with `mlinline embed`.")\n'
        )
