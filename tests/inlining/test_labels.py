"""Labels on real compiles: each callee's calls are answered together."""

from dataclasses import replace

import numpy as np
import pytest

from mlinline.compile.rollout import Action, Session
from mlinline.corpus import Link, store
from mlinline.inlining import flips, labels, pieces
from mlinline.linkmodel.atoms import FUNCTION, GLOBAL, IMPORT, Atom
from mlinline.linkmodel.link import Linked, Shares
from mlinline.model.features import ALL_FEATURES
from mlinline.model.network import HEURISTIC, NEVER

KEEP, INLINE = Action.KEEP, Action.INLINE

# Each copy of `small` is a little longer than a call to it, and two are less than the function.
TWO_CALLEES = """
void out(int), other(int);
extern int a, b;
static void small(void) { out(a); }
static void large(int x) { out(x); other(a); out(b); other(x + a); out(b * x); other(7); out(9); }
void one(int x) { small(); other(x); large(x); out(1); }
void two(int x) { other(x); small(); large(x + 1); out(2); }
void three(int x) { large(x + 2); out(3); }
"""

STEPS = "".join(
    f"static void step{n}(int x) {{ {'other(x * a + b); ' * 12} tiny(x + {n}); out({n}); }}\n"
    for n in range(6)
)
ONE_LARGE_FUNCTION = f"""
void out(int), other(int);
extern int a, b;
static void tiny(int x) {{ out(x + a); other(b); out(b - x); }}
{STEPS}
void all(int x) {{ {"".join(f"step{n}(x); " for n in range(6))} out(0); }}
"""


@pytest.fixture
def session(cli, compiler, request, tree):
    tree.write({"a.c": request.param}).database(("a.c", "cc -Oz -c a.c"))
    cli("corpus", tree.root, "--out", tree.root.with_name("corpus"))
    with Session.open(compiler, store.load(tree.root.with_name("corpus")).modules[0]) as opened:
        yield opened


def column(found, name):
    return found["features"][:, ALL_FEATURES.index(name)]


@pytest.mark.parametrize("session", [TWO_CALLEES], indirect=True)
def test_the_first_call_bears_what_inlining_them_all_would_gain(session):
    found = labels.explore(session, labels.Order(NEVER, effort=1000)).labels
    small, large = (found[column(found, "callee_arguments") == count] for count in (0, 1))
    # Once a call is kept, the callee stays, and the next one only adds bytes.
    assert small["action"].tolist() == [True, False] and not large["action"].any()

    kept = session.compile(NEVER)
    script, callee = flips.script_of(kept.logged), session.labels.index("small")
    inlined = session.compile(NEVER, {pair: (INLINE,) for pair in script if pair[1] == callee})
    assert small["bytes"][0] == pytest.approx(kept.text_bytes - inlined.text_bytes, abs=8)


@pytest.mark.parametrize("session", [ONE_LARGE_FUNCTION], indirect=True)
def test_a_flip_in_a_piece_costs_less_and_gives_the_same_answer(session):
    rollout, tiny = session.base(HEURISTIC), session.labels.index("tiny")
    work, added, cuts = [], [], pieces.cuts(rollout, session.functions)
    for taken in [], cuts:
        bench = flips.Bench(session, rollout, Shares(), taken)
        flip = flips.Flip(tiny, ((session.labels.index("step2"), (INLINE,)),))
        work.append(bench.work(bench.cone(flip)))
        added.append(bench.measure([flip])[0].added_bytes)
    assert len(cuts) == 6 and work[1] < work[0] / 2
    assert min(added) > 10
    order = labels.Order(HEURISTIC, effort=1000)
    whole, apart = (labels.explore(session, replace(order, in_pieces=x)) for x in (False, True))
    assert np.isin(whole.tried, apart.tried).all() and len(apart.labels)


def test_calls_that_a_piece_handed_to_its_host_go_back_to_it():
    host, piece, shared, once = range(4)
    script = {(piece, shared): (KEEP,), (piece, once): (KEEP,), (host, piece): (INLINE,)}
    script |= {(host, shared): (INLINE, KEEP, KEEP), (host, once): (INLINE,)}
    assert pieces.script_after(script, [(host, piece)]) == {
        (piece, shared): (KEEP,),
        (piece, once): (INLINE,),
        (host, piece): (KEEP,),
        (host, shared): (INLINE, KEEP),
    }
    assert pieces.script_after(script, []) == script


def test_a_function_is_worth_inlining_away_only_if_all_its_callers_have_its_body():
    def function(name, *uses):
        return Atom(size=100, flags=FUNCTION | GLOBAL, code_hash=name, names=[name], uses=uses)

    imported = Atom(size=0, flags=IMPORT | GLOBAL, code_hash=0, names=["f"], uses=())
    objects = [
        [function("main", 1, 2), function("f"), imported._replace(names=["g"])],
        [function("g", 1), imported],
    ]
    linked = Linked(objects, Link(gc_sections=True))
    parts = [linked.shares([["main", "f"], g])[0].of_having("f") for g in (["g", "f"], ["g"])]
    assert parts == [0.5, 0]
