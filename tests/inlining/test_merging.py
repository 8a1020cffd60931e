from mlinline.compile.rollout import Action
from mlinline.inlining.flips import Flip, Outcome
from mlinline.inlining.merging import compatible
from mlinline.inlining.screen import Hope


def keeping(callee, cone, added, twin=0):
    return Outcome(Flip(callee, ((cone[0], (Action.KEEP,)),)), added, frozenset(cone), {}, {}, twin)


def callees(flips):
    return sorted(flip.callee for flip in flips)


def test_of_nested_gains_from_two_shards_the_greater_stays():
    inner, outer, apart = keeping(3, [2, 1, 0], -30), keeping(1, [0], -20), keeping(4, [0], -1)
    assert callees(compatible([[inner], [outer, apart]], [])) == [3, 4]
    assert callees(compatible([[inner, outer], [apart]], [])) == [1, 3, 4]


def test_equal_callees_are_kept_if_together_they_pay_for_one_copy():
    hopes = [Hope(keeping(10 + n, [n], -40, twin=7), 100) for n in range(3)]
    assert callees(compatible([], hopes)) == [10, 11, 12]
    assert compatible([], hopes[:2]) == []
    assert callees(compatible([[keeping(20, [10, 0], -50)]], hopes)) == [20]


def test_a_wrapper_is_no_twin_of_the_function_that_it_wraps():
    wrapper, wrapped = keeping(1, [0], -80, twin=7), keeping(2, [1, 0], -80, twin=7)
    assert compatible([], [Hope(wrapper, 100), Hope(wrapped, 100)]) == []
