"""Finds the functions that need more stack than they did.

Inlining moves a callee's frame into its caller, and keeping a call moves it out. So a frame is not
compared with the same function's old one, but with the chain of frames that it replaces. Callees
that both builds have count with their old depth, so that only one function is blamed for a growth.

    f (0 bytes) calls g (88)            f (80) has taken in g       no growth
    f (0) calls g (88), then h (88)     f (80) still calls h        80 bytes, which h now runs below
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from mlinline.toolchain import symbols
from mlinline.toolchain.calls import POINTER, Function, Graph, Node, reached

_LONGEST_CHAIN = 100


class Growth(NamedTuple):
    before_bytes: int
    after_bytes: int


def _callees_first(
    roots: Iterable[Node], edges: Mapping[Node, Iterable[Node]], seen: set[Node]
) -> Iterator[Node]:
    """All that the roots lead to and that is not yet `seen`, each after what it leads to."""
    path = [(POINTER, iter(roots))]
    while path:
        if (callee := next((each for each in path[-1][1] if each not in seen), None)) is not None:
            seen.add(callee)
            path.append((callee, iter(edges.get(callee, ()))))
        elif (done := path.pop()[0]) and path:
            yield done


class Stacks:
    """One form of a program."""

    def __init__(self, graph: Graph, frames: Mapping[str, int]) -> None:
        """If the graph is not known and so empty, each function stands alone."""
        self.graph = graph = graph or {
            Node(symbols.plain_name(each)): Function() for each in frames
        }
        self.frames: dict[Node, int] = defaultdict(int)
        for symbol, size in frames.items():
            node = Node(symbols.plain_name(symbol))
            self.frames[node] = max(self.frames[node], size)
        self.measured = set(self.frames)  # Not assembly, a prebuilt library or a second name.
        self.callers: dict[Node, list[Node]] = defaultdict(list)
        for caller, function in graph.items():
            for callee in function.calls:
                self.callers[callee].append(caller)
        # Kosaraju's algorithm. Functions that are recursive together get the same head.
        order = list(_callees_first(graph, {n: each.calls for n, each in graph.items()}, set()))
        self._heads: dict[Node, Node] = {}
        seen: set[Node] = set()
        for head in reversed(order):
            self._heads |= dict.fromkeys(_callees_first([head], self.callers, seen), head)
        self.depths: dict[Node, int] = defaultdict(int)  # Short of any recursion.
        for node in order:
            self.depths[node] = self.chain(node, lambda _: False, self.depths).deepest

    def chain(
        self, start: Node, passes: Callable[[Node], bool], depths: Mapping[Node, int]
    ) -> "_Chain":
        """The stack from `start` on. Callees that `passes` does not choose count with `depths`."""
        known: dict[Node, _Chain] = {}

        def walk(node: Node, level: int) -> _Chain:
            frame = self.frames[node]
            deepest, own, repeated = frame, frame, None
            known[node] = _Chain(0, 0, None)  # In case that it is recursive.
            for callee in self.graph[node].calls if node in self.graph else ():
                if (
                    callee != start
                    and callee in self.graph
                    and passes(callee)
                    and level < _LONGEST_CHAIN
                ):
                    below = known.get(callee) or walk(callee, level + 1)
                elif callee == POINTER or self._heads[callee] == self._heads[start]:
                    below = _Chain(0, 0, 0)
                else:
                    below = _Chain(depths[callee], 0, None)
                held = frame if callee in self.graph[node].returning else 0
                if held + below.deepest > deepest:
                    deepest, own = held + below.deepest, held + below.own
                if below.repeated is not None:
                    repeated = max(repeated or 0, held + below.repeated)
            known[node] = _Chain(deepest, own, repeated)
            return known[node]

        return walk(start, 0)


class _Chain(NamedTuple):
    deepest: int
    own: int  # The part of that in the frames that were walked through.
    # What is held during a call that is recursive, or through a pointer and so might be.
    repeated: int | None


def grown(old: Stacks, new: Stacks) -> dict[str, Growth]:
    """By symbol."""
    found, largest = {}, max(old.frames.values(), default=0)
    for node, function in new.graph.items():
        if node not in old.graph:
            # Its frame counts with its callers'. If none is known, it was in a frame of any size.
            growth = Growth(largest, 0 if new.callers[node] else new.frames[node])
        elif node in new.measured and (
            new.frames[node] > old.frames[node] or function != old.graph[node]
        ):
            growth = _growth(old, new, node)
        else:
            continue
        if growth.after_bytes > growth.before_bytes:
            found[node.name] = growth
    return found


def _growth(old: Stacks, new: Stacks, node: Node) -> Growth:
    def is_new(callee: Node) -> bool:
        return callee not in old.graph

    still_called = reached(new.graph, node, is_new)
    before = old.chain(node, lambda callee: not still_called[callee], old.depths)
    after = new.chain(node, is_new, old.depths)
    more = after.deepest - before.deepest
    replaced = max(after.own - more, old.frames[node])
    growths = [Growth(replaced, replaced + more)]
    if after.repeated is not None:
        growths.append(Growth(before.repeated or 0, after.repeated))
    return max(growths, key=lambda each: each.after_bytes - each.before_bytes)
