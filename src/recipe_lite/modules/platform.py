"""The machine that the recipe runs on."""

import os
import sys

from recipe_lite.errors import Unsupported
from recipe_lite.modules import BuiltinApi
from recipe_lite.public.recipe_test_api import RecipeTestApi, TestData


class API(BuiltinApi):
    is_win = False

    def initialize(self) -> None:
        if self._test_data.enabled:
            host = self._test_data.get("host", ("linux", 64, "intel"))
            self.cpu_count = 8
        else:
            machine = os.uname().machine
            host = (
                "mac" if sys.platform == "darwin" else "linux",
                64 if "64" in machine else 32,
                "arm" if machine.startswith(("arm", "aarch")) else "intel",
            )
            self.cpu_count = os.cpu_count() or 1
        self.name, self.bits, self.arch = host
        self.is_linux = self.name == "linux"
        self.is_mac = self.name == "mac"


class TEST_API(RecipeTestApi):
    def __call__(self, name: str, bits: int, arch: str = "intel") -> TestData:
        if name not in ("linux", "mac") or bits not in (32, 64) or arch not in ("intel", "arm"):
            raise Unsupported(f"the simulated platform {name}, {bits} bits, {arch}")
        test = TestData()
        test.mod_data["platform"]["host"] = name, bits, arch
        return test
