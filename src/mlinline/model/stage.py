"""Where in a build a policy decides. `compile/flags.py` says how to apply one there."""

import enum
from collections.abc import Mapping


class Stage(enum.Enum):
    """A policy file stores the value: the kind of pipeline, then the variant of that kind."""

    COMPILE = 0, 0
    THIN_LINK = 1, 0  # Its modules were compiled without a policy, or as they came.
    THIN_LINK_AFTER_SHIPPED = 1, 1  # They were compiled with the embeddable shipped policy.

    @property
    def is_at_link(self) -> bool:
        return self is not Stage.COMPILE

    @property
    def follows_shipped(self) -> bool:
        return self is Stage.THIN_LINK_AFTER_SHIPPED

    @property
    def traits(self) -> dict[str, bool]:
        """How version 1 of the policy and of the corpus say it."""
        return {"thin_lto": self.is_at_link, "after_shipped": self.follows_shipped}

    @staticmethod
    def of_traits(traits: Mapping[str, object]) -> "Stage":
        if not traits.get("thin_lto"):
            return Stage.COMPILE
        return Stage.THIN_LINK_AFTER_SHIPPED if traits.get("after_shipped") else Stage.THIN_LINK
