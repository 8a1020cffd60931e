import re

from recipe_engine import post_process as expect

DEPS = ["pins", "recipe_engine/assertions"]


def RunSteps(api):
    repositories = [key for key, pin in api.pins.TABLE.items() if pin.name.startswith("https://")]
    api.assertions.assertEqual(len(repositories), 9)
    for key in repositories:
        api.assertions.assertTrue(re.fullmatch("[0-9a-f]{40}", api.pins(key).version), key)


def GenTests(api):
    yield api.test("repositories_are_pinned_to_commits", api.post_process(expect.DropExpectation))
