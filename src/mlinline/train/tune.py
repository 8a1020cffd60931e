"""Searches a code base's own call sites for decisions that beat its network's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mlinline.model import Network, Policy
from mlinline.train import improving, rounds, sites
from mlinline.train.checkpoint import State
from mlinline.train.descent import Descent
from mlinline.train.rounds import Job, Search
from mlinline.train.settings import Tuning
from mlinline.train.summary import Summary


class _Tuner(rounds.Learner):
    samples = False

    def __init__(self, start: Network) -> None:
        self._start, self._descent = start, Descent(Tuning())
        self._fingerprints: dict[int, Sequence[int]] = {}  # They tell whole programs apart.

    def state(self) -> State:
        return self._descent.state() | {"fingerprints": list(self._fingerprints.items())}

    def restore(self, state: State) -> None:
        self._descent.restore(state)
        self._fingerprints = dict(state["fingerprints"])

    def begin(self, search: Search) -> None:
        self._descent.compile(search, dict.fromkeys(search.board.active, self._start))
        self._descent.require_calls(search)
        if search.job.corpus.objective.is_whole_program:
            self._fingerprints = {i: each.fingerprints for i, each in self._descent.modules.items()}
        self.measure(search, 0)

    def step(self, search: Search, number: int) -> bool:
        descent, start = self._descent, self._start
        if not descent.is_worth_a_round(search, search.clock.pass_s):
            return False
        # It takes about a pass to apply a divided module's gains, and another to compile it.
        spare_s = search.clock.left_s - 2 * search.clock.pass_s
        divided = descent.improve(search, improving.improve_object, start, number, spare_s)
        descent.compile(
            search, {i: replace(start, sites=descent.modules[i].sites) for i in divided}
        )
        self.measure(search, number)
        return True

    def measure(self, search: Search, number: int) -> None:
        modules = self._descent.modules
        rows = [(modules[i].sites, self._fingerprints.get(i, ())) for i in sorted(modules)]
        search.record(replace(self._start, sites=sites.merged(rows)), number)

    def facts(self, job: Job) -> dict[str, Any]:
        return {"sites": len(Policy.load(job.out).network_for(job.corpus.objective).sites)}


def tune(job: Job) -> Summary:
    """Search from the job's start, keeping the best network and sites so far in its file."""
    return rounds.run(job, _Tuner, Tuning(), "tune")
