"""Searches a code base's own call sites for decisions that beat its policy's."""

from dataclasses import replace

from mlinline.model.policy import Policy
from mlinline.train import sites, trace
from mlinline.train.descent import PATIENCE, Descent
from mlinline.train.rounds import Job, Search
from mlinline.train.summary import Summary


def tune(job: Job, start: Policy) -> Summary:
    """Search from `start`, keeping the best policy and sites so far in the job's file."""
    are_programs = job.corpus.objective.is_whole_program
    search = Search(job, "tune", start, descent := Descent(are_programs), held_out=set())

    def record(number: int) -> None:
        found = [descent.modules[i] for i in sorted(descent.modules)]
        rows = [(each.sites, each.fingerprints if are_programs else ()) for each in found]
        search.record(replace(start, sites=sites.merged(rows)), number)

    with search.running() as afresh:
        if afresh:
            descent.start_from(search, start)
            if all(each.finished for each in descent.modules.values()):
                raise trace.no_call_sites(job.corpus)
            record(0)
        for number in search.rounds():
            if search.rounds_without_gain >= PATIENCE or not search.has_time_for_shards():
                break
            descent.step(search, start, number)
            record(number)
    return replace(search.summary(), sites=len(Policy.load(job.out).sites))
