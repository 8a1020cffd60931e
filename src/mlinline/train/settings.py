"""The settings of each method of search. A policy's provenance keeps those that made it.

An effort is the time for a module's flips in one round, in compiles of the whole module.
"""

from dataclasses import dataclass, replace

MANY_CODE_BASES = 12


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """Counterfactual training. The defaults suit a trained start and one code base."""

    first_effort: float = 3
    effort: float = 8
    whole_every: int = 4  # Visits to a module. Only whole functions show what their size costs.
    label_decay: float = 0.9  # Of a label's weight, in each round after its own.
    max_labels: int = 400_000  # The oldest go first.
    max_anchors: int = 100_000  # The start's decisions, which stand for calls with no label.
    anchor_share: float = 0.3  # Of the weight in a fit.
    bare_anchor_share: float = 0.5
    labels_per_step: int = 16
    least_steps: int = 1500
    most_steps: int = 3000
    rate: float = 3e-3
    weight_decay: float = 1.0
    least_blend: float = 0.3  # Were the weights to go all the way in each round, sizes would swing.
    # The start knows what these labels cannot teach again. So the anchors keep how sure it was,
    # and weight decay pulls toward its weights, not toward zero.
    keeps_start: bool = True
    # Labels come from a few programs at a time, so no one round is trusted in full.
    many_programs: bool = False
    # There are labels enough to learn all anew, and trees stand between them and the network.
    by_trees: bool = False

    def effort_in(self, number: int) -> float:
        """Short rounds first: their labels are the cheapest, and move the network most."""
        return min(self.effort, self.first_effort * number)

    def blend_in(self, number: int) -> float:
        """How far the weights move toward the round's fit."""
        if self.by_trees:  # The mean of the rounds' fits errs less than the last.
            return max(self.least_blend, 1 / number)
        return max(self.least_blend, float((number + 1 if self.many_programs else number) ** -0.5))

    def anchor_share_in(self, number: int) -> float:
        fades = self.keeps_start and not self.many_programs
        return self.anchor_share * (self.blend_in(number) if fades else 1)


def labelling_for(code_bases: int, is_clone: bool = False) -> Labelling:
    """With several code bases, the policy is also for code that is not in the corpus."""
    if code_bases >= MANY_CODE_BASES:
        return Labelling(
            first_effort=5, effort=5, anchor_share=0.2, keeps_start=False, by_trees=True
        )
    if code_bases > 1:
        several = Labelling(first_effort=4, effort=4, least_steps=600, many_programs=True)
        return replace(several, anchor_share=0.1 if is_clone else 0.4, keeps_start=not is_clone)
    if is_clone:
        return Labelling(first_effort=2.5, anchor_share=0.03, least_steps=600, keeps_start=False)
    return Labelling()


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The search that keeps each flip which gains."""

    effort: float = 12
    rounds_to_full_effort: int = 3  # So that a small budget reaches every module and shard.
    patience: int = 6  # The rounds without a gain after which the search ends.
    # A large program's first gains are large, so a few false ones cost less than to rule them out.
    trusting_rounds: int = 2
    least_trusted_bytes: int = 512 << 10

    def effort_in(self, number: float) -> float:
        return self.effort * min(1, number / self.rounds_to_full_effort)


@dataclass(frozen=True, kw_only=True)
class Imitation(Tuning):
    """The fit of a network to the outcome of tuning."""

    labelling: Labelling | None = None  # Counterfactual training that comes first,
    labelling_visits: int = 2  # until it has visited each module so often.
    passes: int = 4
    rows_per_step: int = 8
    least_steps: int = 200  # Of one pass.
    most_steps: int = 2500
    rate: float = 3e-3
    weight_decay: float = 0.1  # Toward the start's weights.
    wrong_weight: float = 8  # Added to a row in each pass that finds it decided wrongly.
    tolerated_share: float = 0.0005  # Of rows decided wrongly, at which the passes end early.
    least_logit: float = 2.5
    # The network ends up surer of calls that were tried, so that a later search starts with others.
    tried_margin: float = 3.0


@dataclass(frozen=True, kw_only=True)
class Ppo:
    episodes: int = 2  # Sampled compiles of each module in each round.
    temperature: float = 1.5  # A cloned network is too sure of itself to explore at 1.
    clip: float = 0.8  # With the usual 0.2, a short run changes almost no decision.
    entropy: float = 0.003
    rate: float = 1e-3
    steps: int = 200
    batch: int = 1024


Method = Labelling | Tuning | Ppo
