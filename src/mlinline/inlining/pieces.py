"""Takes large functions apart again, so that a flip in one of them is quick to measure.

A link inlines nearly every function that has one caller, and so builds a few large ones. A flip
deep inside changes about as many bytes if the function around it stays a function of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from mlinline.compile.rollout import Action, Answers, Function, Pair, Rollout, Script
from mlinline.linkmodel.atoms import FUNCTION
from mlinline.model.features import ALL_FEATURES

_LEAST_PIECE_BYTES = 120
_LEAST_WHOLE_BYTES = 800


def cuts(rollout: Rollout, functions: Sequence[Function]) -> list[Pair]:
    """The inlined calls to keep instead, each before those that its caller is inlined by."""
    sizes = {n: atom.size for atom in rollout.atoms if atom.flags & FUNCTION for n in atom.names}
    inlined = rollout.logged[rollout.logged["action"] == Action.INLINE]
    times, ruled = Counter(inlined["callee"].tolist()), set(rollout.fixed["callee"].tolist())
    estimates = inlined["features"][:, ALL_FEATURES.index("callee_bytes")].tolist()
    only_calls = {
        callee: (caller, size)
        for (caller, callee), size in zip(
            inlined[["caller", "callee"]].tolist(), estimates, strict=True
        )
        if times[callee] == 1 and callee not in ruled and -1 not in (caller, callee)
        if functions[callee].symbol not in sizes
    }
    whole: dict[int, int] = {}
    for callee, (caller, _) in reversed(only_calls.items()):
        whole[callee] = whole.get(caller, sizes.get(functions[caller].symbol, 0))
    found, removed = [], Counter[int]()
    for callee, (caller, size) in only_calls.items():
        if whole[callee] >= _LEAST_WHOLE_BYTES and size - removed[callee] >= _LEAST_PIECE_BYTES:
            found.append((caller, callee))
            removed[caller] += size
        else:
            removed[caller] += removed[callee]
    return found


def script_after(script: Script, cut: Sequence[Pair]) -> dict[Pair, Answers]:
    """The script with those calls kept.

    An inlined function hands the calls that it kept to its caller, which is asked about them again,
    after its own. Those answers go back to the piece.
    """
    answers: dict[int, dict[int, Answers]] = defaultdict(dict)
    for (caller, callee), old in script.items():
        answers[caller][callee] = old
    hosts = {callee: caller for (caller, callee), old in script.items() if Action.INLINE in old}
    for host, piece in reversed(cut):
        answers[host][piece] = (Action.KEEP,)
        for callee, own in answers[piece].items():
            if not (handed := own.count(Action.KEEP)):
                continue
            caller, later = host, Answers()
            while callee in answers[caller]:
                old = answers[caller].pop(callee)
                if old[:-handed]:
                    answers[caller][callee] = old[:-handed]
                later = old[-handed:]
                if (
                    Action.KEEP not in later
                    or (hosts.get(caller, -1), caller) in cut
                    or caller not in hosts
                ):
                    break
                caller = hosts[caller]
            if later and Action.KEEP not in later:
                answers[piece][callee] = (Action.INLINE,) * len(own)
    return {(caller, callee): new for caller, row in answers.items() for callee, new in row.items()}
