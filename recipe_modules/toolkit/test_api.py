from typing import Any, ClassVar

from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import StepTestData


class ToolkitTestApi(recipe_test_api.RecipeTestApi):
    # The fields that the recipe reads from each command's JSON, with made-up values.
    ANSWERS: ClassVar[dict[str, dict[str, Any]]] = {
        "doctor": {
            "prefix": "/llvm",
            "version": "22.1.8",
            "banner": "clang version 22.1.8",
            "reason": "it is on this machine",
        },
        "sample": {
            "source": "/sample",
            "name": "sample",
            "version": "1.0",
            "cmake_options": ["-DBUILD_TESTING=OFF"],
            "binaries": ["app"],
            "check": ["{build}/app", "--self-test"],
        },
        "build": {"build": "/build"},
        "record": {"compiles": 30, "binaries": ["app"]},
        "profile build": {
            "database": "/build/guided",
            "profile": "/build/profile.profdata",
            "cold_threshold": 1000,
            "added": [],
            "left_out": [],
        },
        "judge": {
            "passed": True,
            "winner": "new",
            "binaries": [{"name": "x64", "baseline_bytes": 1_000_000, "policy_bytes": 960_000}],
            "baseline_bytes": 1_000_000,
            "policy_bytes": 960_000,
            "gain_percent": 4.0,
            "check": "none",
            "flags": "-mllvm -enable-ml-inliner=release",
        },
        "advise": {
            "failures": [],
            "rungs": [
                {"kept": True, "flags": ""},
                {"kept": True, "flags": "-flto=thin -fuse-ld=lld"},
                {"kept": False, "flags": "-ffunction-sections -fdata-sections -Wl,--gc-sections"},
                {"kept": True, "flags": "-Wl,--icf=safe"},
            ],
        },
        "corpus": {"modules": 30, "stage": "compile"},
        "trace": {"decisions": 20_000, "stage": "compile", "lto": ""},
        "warmstart": {"policy": "/warmstart.safetensors", "origin": "shipped"},
        "train": {"rounds": 8, "best_round": 6, "seed": 0, "compiler": "clang version 22.1.8"},
        "generate": {"passed": True, "packages": [{"platform": "linux-amd64", "verified": "run"}]},
        "diff baseline": {"modules": 30},
        "diff check": {"identical": True, "modules": 30, "differences": []},
        "evaluate": {
            "passed": True,
            "winner": "new",
            "failures": [],
            "binaries": [{"name": "app", "baseline_bytes": 200_000, "policy_bytes": 190_000}],
            "baseline_bytes": 200_000,
            "policy_bytes": 190_000,
            "gain_percent": 5.0,
            "check": "passed",
            "flags": "-fpass-plugin=/plugin.so",
            "stage": "compile",
            "package_bytes": 190_000,
            "slot_bytes": 189_900,
            "split": {
                "by_policy": 10_000,
                "by_other_flags": 0,
                "in_code": 10_500,
                "in_tables": -500,
            },
            "memory": [
                {
                    "binary": "app",
                    "baseline_flash_bytes": 201_000,
                    "policy_flash_bytes": 191_000,
                    "baseline_ram_bytes": 3000,
                    "policy_ram_bytes": 3008,
                }
            ],
        },
    }
    ANSWERS["profile evaluate"] = ANSWERS["evaluate"]

    def answer(self, command: str, retcode: int | None = None, **changes: Any) -> StepTestData:
        """A command's usual answer, with `changes`."""
        return self.exits(retcode, self.ANSWERS[command] | changes)

    def together(self, *commands: str) -> StepTestData:
        return self.exits(None, [self.ANSWERS[command] for command in commands])

    def error(self, message: str) -> StepTestData:
        """The answer to bad input."""
        return self.exits(2, {"error": message})

    def exits(self, retcode: int | None, answer: Any) -> StepTestData:
        data = self.m.json.output_stream(answer)
        data.retcode = retcode
        return data

    def installed(self) -> StepTestData:
        return self.m.raw_io.stream_output_text("/toolkit/bin/python\n")
