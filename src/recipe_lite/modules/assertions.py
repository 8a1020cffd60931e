"""unittest's assertions, for use in RunSteps."""

import functools
import inspect
import unittest
from typing import Any

from recipe_lite.modules import BuiltinApi

# Only those that LUCI's engine has too, so that a test does not pass here and fail there.
_NAMES = (
    "assertAlmostEqual assertCountEqual assertDictEqual assertEqual assertFalse assertGreater "
    "assertGreaterEqual assertIn assertIs assertIsInstance assertIsNone assertIsNot "
    "assertIsNotNone assertLess assertLessEqual assertListEqual assertNotEqual assertNotIn "
    "assertRaises assertTrue fail"
)
_ASSERTIONS = {name: name for name in _NAMES.split()} | {
    "assertRaisesRegexp": "assertRaisesRegex",
    "assertRegexpMatches": "assertRegex",
}


class API(BuiltinApi):
    maxDiff: int | None = unittest.TestCase.maxDiff
    longMessage = True

    def __getattr__(self, name: str) -> Any:
        if name not in _ASSERTIONS:
            return super().__getattr__(name)
        return functools.partial(self._assert, _ASSERTIONS[name])

    def _assert(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        case = unittest.TestCase()
        case.maxDiff, case.longMessage = self.maxDiff, self.longMessage
        try:
            return getattr(case, name)(*args, **kwargs)
        except AssertionError as error:
            text = str(error).replace("self.maxDiff", "assertions.maxDiff")
        # A custom message may name the assertion's arguments, as in "{first} is too small".
        given = inspect.signature(getattr(case, name)).bind(*args, **kwargs).arguments
        for argument, value in given.items():
            text = text.replace(f"{{{argument}}}", str(value))
        raise AssertionError(text)
