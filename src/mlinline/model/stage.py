"""Where in a build a policy decides. `compile/flags.py` says how to apply one there."""

import enum
from collections.abc import Mapping


class Stage(enum.Enum):
    """A policy file stores the value: the kind of pipeline, then the variant of that kind."""

    COMPILE = 0, 0
    THIN_LINK = 1, 0  # Its modules were compiled without a policy, or as they came.
    THIN_LINK_AFTER_SHIPPED = 1, 1  # They were compiled with the embeddable shipped policy.
    THIN_BOTH = 1, 2  # The one policy decides in the compiles too, and is trained there.
    THIN_LINK_AFTER_TRAINED = 1, 3  # They were compiled with a policy that this one carries.
    FULL_LINK = 2, 0  # In lld's own pipeline.
    FULL_LINK_OZ = 2, 1  # In the pipeline of a compile at -Oz, which inlines more thoroughly.
    FULL_LINK_UNOPTIMISED = 2, 2  # The same, on modules that their compiles left as they were.
    FULL_LINK_TWICE = 2, 3  # The same, and then lld's own pipeline too.

    @property
    def lto(self) -> str:
        """The value of -flto= that it needs, or ""."""
        return ("", "thin", "full")[self.value[0]]

    @property
    def is_at_link(self) -> bool:
        return self is not Stage.COMPILE

    @property
    def is_in_compiles(self) -> bool:
        """If so, its corpus holds the modules of the compiles, and otherwise those of the link."""
        return self in (Stage.COMPILE, Stage.THIN_BOTH)

    @property
    def follows_shipped(self) -> bool:
        return self is Stage.THIN_LINK_AFTER_SHIPPED

    @property
    def follows_trained(self) -> bool:
        return self is Stage.THIN_LINK_AFTER_TRAINED

    @property
    def follows_unoptimised(self) -> bool:
        return self in (Stage.FULL_LINK_UNOPTIMISED, Stage.FULL_LINK_TWICE)

    @property
    def replaces_pipeline(self) -> bool:
        return self.lto == "full" and self is not Stage.FULL_LINK

    def pipeline(self, level: str = "O2") -> str:
        """What its corpus is optimised by, as LLVM writes it. A compile runs Clang's own: ""."""
        if self.is_in_compiles:
            return ""
        if self.replaces_pipeline:
            return "default<Oz>,lto<O2>" if self is Stage.FULL_LINK_TWICE else "default<Oz>"
        return f"thinlto<{level}>" if self.lto == "thin" else f"lto<{level}>"

    @property
    def title(self) -> str:
        return self.name.lower().replace("_", "-")

    @property
    def traits(self) -> dict[str, object]:
        """How a corpus and a policy's provenance say it."""
        if self.lto == "full":
            return {"full_lto": self.title}
        if self is Stage.THIN_BOTH:
            return {"thin_both": True}
        if self.follows_trained:
            return {"thin_lto": True, "after_trained": True}
        return {"thin_lto": self.is_at_link, "after_shipped": self.follows_shipped}

    @staticmethod
    def of_traits(traits: Mapping[str, object]) -> "Stage":
        """Raises KeyError if they name a stage that is unknown."""
        if traits.get("full_lto"):
            return {each.title: each for each in Stage}[str(traits["full_lto"])]
        if traits.get("thin_both"):
            return Stage.THIN_BOTH
        if not traits.get("thin_lto"):
            return Stage.COMPILE
        if traits.get("after_trained"):
            return Stage.THIN_LINK_AFTER_TRAINED
        return Stage.THIN_LINK_AFTER_SHIPPED if traits.get("after_shipped") else Stage.THIN_LINK
