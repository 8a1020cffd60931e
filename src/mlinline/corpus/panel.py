"""Samples a large corpus, so that a round of training costs the same however large it is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import TypeVar

import numpy as np

from mlinline.corpus.store import Corpus, Module, Program

_T = TypeVar("_T")

MOST_MODULES, MOST_MERGED = 192, 48
_OF_ONE_PROGRAM = 48  # Taken together, so that they show which functions they share.


def in_turns(groups: Iterable[Iterable[_T]]) -> Iterator[_T]:
    """One of each group, then the next of each."""
    return (each for row in zip_longest(*groups) for each in row if each is not None)


def shuffled(items: Sequence[_T], rng: np.random.Generator) -> list[_T]:
    return [items[i] for i in rng.permutation(len(items))]


def _ranked(
    programs: Sequence[tuple[int, Program]], rng: np.random.Generator
) -> list[tuple[int, Module]]:
    """A code base's modules, each with the number of one program that has it."""
    rows = [[(n, each) for each in shuffled(p.modules, rng)] for n, p in shuffled(programs, rng)]
    first = (each for row in rows for each in row[:_OF_ONE_PROGRAM])
    found: dict[Module, int] = {}
    for number, module in (*first, *(each for row in rows for each in row[_OF_ONE_PROGRAM:])):
        found.setdefault(module, number)
    return [(number, module) for module, number in found.items()]


def _size(corpus: Corpus) -> int:
    most = MOST_MERGED if corpus.objective.is_whole_program else MOST_MODULES
    return max(most, len(corpus.code_bases))


def is_needed(corpus: Corpus) -> bool:
    return len(corpus.modules) > _size(corpus)


def of(corpus: Corpus, seed: int = 0) -> Corpus:
    """The modules on which sizes are measured: all, or an equal number from each code base."""
    if not is_needed(corpus):
        return corpus
    most = _size(corpus)
    rng, grouped = np.random.default_rng(seed), defaultdict(list)
    for number, program in enumerate(corpus.programs):
        grouped[program.code_base].append((number, program))
    taken: dict[int, set[Module]] = defaultdict(set)
    for number, module in islice(in_turns([_ranked(each, rng) for each in grouped.values()]), most):
        taken[number].add(module)
    programs = []
    for number in sorted(taken):
        program = corpus.programs[number]
        modules, link = tuple(filter(taken[number].__contains__, program.modules)), program.link
        if len(modules) < len(program.modules) and not link.kept:
            link = replace(link, gc_sections=False)  # What keeps them alive is not in the sample.
        programs.append(replace(program, modules=modules, link=link))
    return replace(corpus, programs=tuple(programs))
