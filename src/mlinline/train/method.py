"""The settings of counterfactual training, for each kind of start."""

from dataclasses import dataclass

from mlinline.model import Policy

MANY_CODE_BASES = 12
_LEAST_BLEND = 0.3  # Were the weights to go all the way in each round, sizes would swing.


@dataclass(frozen=True)
class Method:
    # Time for a module's flips, in compiles of the whole module: in the first round, and at most.
    first_effort: float
    effort: float
    anchor_share: float  # Of the weight, on the first policy's decisions, for calls with no label.
    least_steps: int
    # The first policy knows what these labels cannot teach again. So the anchors keep how sure
    # it was, and weight decay pulls toward its weights, not toward zero.
    keeps_start: bool = False
    # Labels come from a few programs at a time, so no one round is trusted in full.
    many_programs: bool = False
    # There are labels enough to learn all anew, and trees stand between them and the network.
    by_trees: bool = False

    def effort_in(self, number: int) -> float:
        """Short rounds first: their labels are the cheapest, and move the policy most."""
        return min(self.effort, self.first_effort * number)

    def blend_in(self, number: int) -> float:
        """How far the weights move toward the round's fit."""
        if self.by_trees:  # The mean of the rounds' fits errs less than the last.
            return max(_LEAST_BLEND, 1 / number)
        return max(_LEAST_BLEND, float((number + self.many_programs) ** -0.5))

    def anchor_share_in(self, number: int) -> float:
        fades = self.keeps_start and not self.many_programs
        return self.anchor_share * (self.blend_in(number) if fades else 1)


def for_start(start: Policy, code_bases: int = 1) -> Method:
    """With several code bases, the policy is also for code that is not in the corpus."""
    if code_bases >= MANY_CODE_BASES:
        return Method(5, 5, anchor_share=0.2, least_steps=0, by_trees=True)
    is_general = code_bases > 1
    if start.provenance.get("stage") == "warmstart":
        if is_general:
            return Method(4, 4, anchor_share=0.1, least_steps=600, many_programs=True)
        return Method(first_effort=2.5, effort=8, anchor_share=0.03, least_steps=600)
    if is_general:
        return Method(4, 4, anchor_share=0.4, least_steps=600, keeps_start=True, many_programs=True)
    return Method(first_effort=3, effort=8, anchor_share=0.3, least_steps=1500, keeps_start=True)
