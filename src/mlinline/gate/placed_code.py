"""Finds code that has left the place that a script gave it, or that now depends on code elsewhere.

A *region* is all that is placed in one section of the program. Within one, anything may be inlined.
"""

from collections import Counter
from collections.abc import Collection, Iterator

from mlinline.toolchain.calls import Graph, Node, reached


def is_internal(graph: Graph, function: Node) -> bool:
    """Whether it is called, and only from its own region. Inlining may then leave nothing of it."""
    callers = [node for node, each in graph.items() if function in each.calls and node != function]
    return bool(callers) and all(each.region == function.region for each in callers)


def faults(old: Graph, new: Graph, incidental: Collection[str]) -> Iterator[str]:
    """`incidental` names functions of which any file may have a copy."""
    for caller in sorted(old.keys() & new.keys()):
        if old[caller].calls == new[caller].calls:
            continue
        # A function that is new was a part of its caller.
        calls = reached(new, caller, lambda callee: callee not in old)
        for callee in _new_calls_out(old, new, caller, calls) if caller.region else ():
            yield f"has a new call out of {caller.region}, from {caller.name} to {callee.name}"
        for callee in _copied_out(old, new, caller, calls):
            if callee.name not in incidental:
                yield f"has a copy of {callee.name} outside {callee.region}, in {caller.name}"


def _new_calls_out(old: Graph, new: Graph, caller: Node, calls: Counter[Node]) -> Iterator[Node]:
    """The calls of a function that was inlined are not new."""
    sites = old[caller].calls
    earlier = reached(old, caller, lambda callee: calls[callee] < max(1, sites[callee]))
    for callee in calls:
        names = new[callee].aliases if callee in new else {callee}
        if callee.region != caller.region and names.isdisjoint(earlier):
            yield callee


def _copied_out(old: Graph, new: Graph, caller: Node, calls: Counter[Node]) -> Iterator[Node]:
    """Placed functions whose calls have gone from a caller elsewhere."""
    own = old[caller].calls
    earlier = reached(old, caller, lambda callee: not calls[callee] and not callee.region)
    has_grown = new[caller].bytes > old[caller].bytes
    for callee, sites in earlier.items():
        if callee.region in ("", caller.region) or calls[callee] >= sites:
            continue
        # The call may have moved into a function that used to be inlined here.
        left = reached(new, caller, lambda each: each not in own and not each.region)[callee]
        # Calls also merge, and loops are rolled up, but neither makes a function larger.
        if not left or (left < own[callee] and has_grown):
            yield callee
