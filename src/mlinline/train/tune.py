"""Searches a code base's own call sites for decisions that beat its policy's."""

from dataclasses import replace
from typing import Any

from mlinline.model import Network, Policy
from mlinline.train import rounds, sites
from mlinline.train.descent import Descent
from mlinline.train.rounds import Job, Search
from mlinline.train.summary import Summary


class _Tuner(Descent):
    def __init__(self, start: Network, are_programs: bool) -> None:
        super().__init__(keeps_fingerprints=are_programs)
        self._start, self._are_programs = start, are_programs

    def begin(self, search: Search) -> None:
        self.start_from(search, self._start)
        self.require_calls(search)
        self.measure(search, 0)

    def step(self, search: Search, number: int) -> bool:
        if goes_on := self.descend(search, self._start, number):
            self.measure(search, number)
        return goes_on

    def measure(self, search: Search, number: int) -> None:
        found = [self.modules[i] for i in sorted(self.modules)]
        rows = [(each.sites, each.fingerprints if self._are_programs else ()) for each in found]
        search.record(replace(self._start, sites=sites.merged(rows)), number)

    def facts(self, job: Job) -> dict[str, Any]:
        return {"sites": len(Policy.load(job.out).network_for(job.corpus.objective).sites)}


def tune(job: Job) -> Summary:
    """Search from the job's start, keeping the best network and sites so far in its file."""
    are_programs = job.corpus.objective.is_whole_program
    return rounds.run(job, lambda start: _Tuner(start, are_programs), "tune")
