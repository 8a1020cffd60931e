"""A search starts a round only if its budget holds that round and its measurement."""

from mlinline.train.clock import Clock


def test_a_round_must_leave_time_for_its_measurement():
    clock = Clock(1000, is_binding=True, pass_s=100)
    assert clock.holds_round(7) and not clock.holds_round(8)


def test_a_slow_round_counts_for_the_next_ones():
    clock = Clock(1000, is_binding=True, pass_s=10)
    assert clock.holds_round(5)
    clock.count_round(5, took_s=1000)
    clock.count_round(5, took_s=50)
    assert not clock.holds_round(5)


def test_the_time_before_an_interruption_is_spent():
    clock = Clock(1000, is_binding=False)
    assert clock.deadline is None and clock.holds_round(10**6)
    clock.resume(elapsed_s=1001, pass_s=1, round_pass_s=1)
    assert clock.left_s < 0 and not clock.holds_round(None)


def test_the_budget_that_is_advised_holds_a_round():
    short = Clock(60, is_binding=True, pass_s=100)
    advised = Clock(short.better_budget_s(3), is_binding=True)
    advised.resume(elapsed_s=200, pass_s=100, round_pass_s=0)  # The baseline, and the start.
    assert not short.holds_round(3) and advised.holds_round(3)
