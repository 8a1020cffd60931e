"""A tuned network's table of call sites, as native/advisor/Advisor.cpp reads it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from mlinline.compile.rollout import Rollout, Session
from mlinline.inlining import flips
from mlinline.model.network import Network

# A program is still known while any one of so many functions is unchanged.
_WITNESSES = 8


def _signed(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def sites_for(session: Session, network: Network, rollout: Rollout) -> dict[int, int]:
    """The sites that make the network repeat `rollout`."""
    actions = rollout.decisions["action"]
    agrees = network.decide(rollout.decisions["features"]) == actions
    sites = {}
    for (caller, callee), rows in flips.rows_by_pair(rollout.decisions).items():
        if not agrees[rows].all():
            key = 3 * session.functions[caller].fingerprint + session.functions[callee].fingerprint
            bits = sum(int(actions[rows[min(bit, len(rows) - 1)]]) << bit for bit in range(64))
            sites[_signed(key)] = _signed(bits)
    return sites


def merged(modules: Sequence[tuple[Mapping[int, int], Sequence[int]]]) -> dict[int, int]:
    """One table, from each module's sites and, if it is a whole program, its fingerprints.

    Programs that share code have the same keys for it, and each needs its own answers. So each
    adds an offset to its keys. The advisor finds that in an entry whose key is the fingerprint of
    a witness: a function that no other program has.
    """
    prints = [set(map(_signed, functions)) for _, functions in modules]
    holders = Counter(each for functions in prints for each in functions)
    table: dict[int, int] = {}
    for (sites, _), functions in zip(modules, prints, strict=True):
        is_alone = all(holders[each] == 1 for each in functions)
        own = sorted(each for each in functions if holders[each] == 1 and not is_alone)
        offset = own[0] if own else 0
        table |= dict.fromkeys(own[:_WITNESSES], offset)
        table |= {_signed(key + offset): answers for key, answers in sites.items()}
    return table if any(sites for sites, _ in modules) else {}
