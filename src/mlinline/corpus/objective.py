"""The modules in which a plan's own network decides, which are those that it is trained on."""

from dataclasses import dataclass, replace

from mlinline.model import Plan
from mlinline.model.plan import Who


@dataclass(frozen=True)
class Objective:
    pipeline_name: str = ""  # Of the link that optimises them. A compile runs Clang's own.
    saved_after: str = ""  # The step after which lld's --save-temps has them,
    saved_ending: str = ""  # and how those files' names end.
    is_whole_program: bool = False  # A flip's bytes are then exactly what the link gains.
    caveat: str = ""  # Why their bytes are not those of the link, if they are not.

    @staticmethod
    def of(plan: Plan) -> "Objective":
        if plan.in_compiles is not Who.OWN:
            return _MERGED if plan.lto == "full" else _IMPORTED
        return _BEFORE_THIN_LTO if plan.lto else _COMPILED

    @property
    def is_in_link(self) -> bool:
        return bool(self.pipeline_name)

    def pipeline(self, level: str) -> str:
        """As LLVM writes it, for a level such as "O2". Clang's own is ""."""
        return f"{self.pipeline_name}<{level}>" if self.is_in_link else ""


_COMPILED = Objective()
_BEFORE_THIN_LTO = replace(
    _COMPILED,
    caveat="are for a link without LTO. ThinLTO finds a part of that gain by itself, so go by the "
    "linked sizes of `run` or `evaluate`",
)
_IMPORTED = Objective("thinlto", "import", ".3.import.bc")
_MERGED = Objective("lto", "internalize", ".0.2.internalize.bc", is_whole_program=True)
