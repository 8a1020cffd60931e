"""A round of the search that keeps each flip which gains. `tune` and imitation are made of it."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from mlinline.compile.rollout import Session
from mlinline.inlining.screen import Known
from mlinline.linkmodel.link import Pricing
from mlinline.model.network import Network
from mlinline.train import improving, trace
from mlinline.train.checkpoint import State
from mlinline.train.improving import Found, Trials
from mlinline.train.rounds import SHARDED_EFFORT, Search
from mlinline.train.scoreboard import SHARDS
from mlinline.train.settings import Tuning

_LEAST_ROUND_PASSES = 5  # About half of that goes to other things than flips.
_SHARE_OF_COMPILING = 0.8  # Of a shard's time.

# No module can bring in or retire a shared function by itself, so the rounds vary its price.
_PRICINGS = (Pricing.HOPEFUL, Pricing.EVEN, Pricing.EXACT)


def _within(effort: float, search: Search, spare_s: float, shards: int) -> float:
    """The last round that a large program has time for takes all of it, and reaches each shard."""
    workers = min(shards, search.job.workers.size())
    passes = _SHARE_OF_COMPILING * spare_s / search.clock.pass_s
    is_last = passes < effort / workers + _LEAST_ROUND_PASSES
    return max(passes, 0.5) * workers if is_last else effort


class Descent:
    """Each module's best decisions so far, and what is known of its flips.

    `compile` takes the decisions from a network. Each `improve` then tries more flips, and puts
    the outcome into `modules`. What flips have shown is remembered through both.
    """

    def __init__(self, settings: Tuning) -> None:
        self._settings = settings
        self.modules: dict[int, Found] = {}
        self.memories: dict[int, dict[int, Known]] = defaultdict(dict)

    def state(self) -> State:
        return {
            "sites": [(i, list(each.sites.items())) for i, each in self.modules.items()],
            "memories": [(i, list(each.items())) for i, each in self.memories.items()],
        }

    def restore(self, state: State) -> None:
        self.modules = {i: Found([], dict(sites)) for i, sites in state["sites"]}
        for i, rows in state["memories"]:
            self.memories[i] = {key: Known(*row) for key, row in rows}

    def compile(self, search: Search, networks: Mapping[int, Network]) -> None:
        """Put each of these modules on the board, as its network compiles it."""
        # Each shard's worker needs this compile in the next round, so all do it now, side by side.
        orders = {
            i: [improving.Start(network, shard) for shard in search.shards(i)]
            for i, network in networks.items()
        }
        done = search.in_parts(improving.start, orders)
        self.modules |= {i: parts[0] for i, parts in done.items()}

    def require_calls(self, search: Search) -> None:
        if not any(each.has_calls for each in self.modules.values()):
            raise trace.no_call_sites(search.job.corpus)

    def is_worth_a_round(self, search: Search, then_s: float) -> bool:
        """`then_s` is the time that the round needs after `improve`."""
        is_gaining = search.rounds_without_gain < self._settings.patience
        return is_gaining and search.has_time_for_shards(then_s)

    def improve(
        self,
        search: Search,
        task: Callable[[Session, Trials], Found],
        network: Network,
        number: int,
        spare_s: float = math.inf,
    ) -> list[int]:
        """Do this round of the search, with `task` for the modules that are not divided.

        Flips are tried for at most `spare_s`. Returns the divided modules, which lack an object.
        """
        trials = self._trials(search, network, number, spare_s)
        whole = {i: orders for i, orders in trials.items() if len(orders) == 1}
        divided = {i: orders for i, orders in trials.items() if len(orders) > 1}
        changes = {}
        for i, parts in search.in_parts(improving.try_flips, divided, partly=True).items():
            for part in parts:
                self.memories[i] |= part.learned
            first = divided[i][0]
            changes[i] = [
                improving.Changes(first.network, improving.compatible(parts), first.shard)
            ]
        applied = search.in_parts(improving.apply, changes, partly=True)
        for i, (found,) in (applied | search.in_parts(task, whole, partly=True)).items():
            self.modules[i] = found
            self.memories[i] |= found.learned
        return list(applied)

    def _trials(
        self, search: Search, network: Network, number: int, spare_s: float
    ) -> dict[int, list[Trials]]:
        board, settings = search.board, self._settings
        pricing = _PRICINGS[(number - 1) % len(_PRICINGS)] if number > 1 else Pricing.EVEN
        # A program of one module shares nothing.
        shares = board.shares(Pricing.EXACT if board.is_merged else pricing)
        until, orders = time.time() + spare_s, {}
        for i in board.active:
            shards = search.shards(i)
            effort, trusts = settings.effort_in(number / max(1, len(shards) / SHARDS)), False
            if len(shards) > 1:
                effort *= SHARDED_EFFORT
                if len(board.active) == 1:
                    effort = _within(effort, search, spare_s, len(shards))
                if board.is_merged and number <= settings.trusting_rounds:
                    trusts = board.program_bytes[i] >= settings.least_trusted_bytes
            own = replace(network, sites=self.modules[i].sites)
            orders[i] = [
                Trials(own, shares[i], self.memories[i], effort, shard, until, trusts)
                for shard in shards
            ]
        return orders
