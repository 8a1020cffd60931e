import re

from hypothesis import given, settings
from hypothesis import strategies as st

from recipe_lite.public.post_process_inputs import Command


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.text("ab", max_size=7), st.lists(st.sampled_from(["a", "b", ...]), max_size=5))
def test_a_run_with_gaps_matches_as_the_regular_expression_would(arguments, run):
    pattern = "".join(".*" if item is ... else item for item in run)
    assert (run in Command(arguments)) == bool(re.search(pattern, arguments))


def test_text_matches_a_whole_argument_and_a_pattern_any_part():
    command = Command(["cc", "-Oz"])
    assert "-Oz" in command and re.compile("O") in command
    assert "O" not in command
