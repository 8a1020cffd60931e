"""`test run`, `test train` and `test list`."""

import difflib
import fnmatch
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from recipe_lite import loader
from recipe_lite.checks import run_hooks
from recipe_lite.engine import Result
from recipe_lite.errors import (
    Unsupported,
    UsageError,
    describe,
    did_you_mean,
    recipe_traceback,
    short_path,
)
from recipe_lite.files import write_atomically
from recipe_lite.line_coverage import LineCoverage
from recipe_lite.public.recipe_test_api import TestData
from recipe_lite.repo import Recipe, Repo, files_under
from recipe_lite.simulation import CRASH, Simulation, expectation_text


class Filter:
    """Globs of the form RECIPE[.TEST]. Without a dot, a glob is the start of a recipe's name."""

    def __init__(self, globs: Sequence[str]) -> None:
        self.globs = [glob if "." in glob else f"{glob}*.*" for glob in globs]

    def recipes(self, repo: Repo) -> list[Recipe]:
        heads = [glob.partition(".")[0] for glob in self.globs]
        return [recipe for name, recipe in sorted(repo.recipes.items()) if _matches(name, heads)]

    def takes(self, recipe: Recipe, test: TestData) -> bool:
        return _matches(f"{recipe.name}.{test.name}", self.globs)


def _matches(name: str, globs: Sequence[str]) -> bool:
    return not globs or any(fnmatch.fnmatchcase(name, glob) for glob in globs)


def _cases(repo: Repo, recipe: Recipe) -> dict[Path, TestData]:
    """Returns a recipe's tests by their expectation files."""
    cases: dict[Path, TestData] = {}
    for test in recipe.symbols["GenTests"](loader.make_test_api(repo, recipe)):
        if not isinstance(test, TestData) or not test.name:
            raise UsageError(f"GenTests of {recipe.name} must yield api.test(NAME, ...)")
        file = recipe.expectation_dir / (re.sub(r'[<>:"\\/|?*\0]', "_", test.name) + ".json")
        if file in cases:
            raise UsageError(f"two tests of {recipe.name} would share {file.name}; rename one")
        cases[file] = test
    return cases


def list_tests(repo: Repo, selection: Filter) -> list[str]:
    return sorted(
        f"{recipe.name}.{test.name}"
        for recipe in selection.recipes(repo)
        for test in _cases(repo, recipe).values()
        if selection.takes(recipe, test)
    )


class Suite:
    """One pass over the selected tests, which prints what fails as it goes."""

    def __init__(self, repo: Repo, selection: Filter, train: bool) -> None:
        if not repo.config.get("no_docs"):
            raise Unsupported('README.recipes.md (set "no_docs": true in recipes.cfg)')
        self._repo = repo
        self._selection = selection
        self._train = train
        # Part of the tests cannot be expected to cover everything.
        self._coverage = LineCoverage(enabled=not selection.globs)
        self._passed = self._failed = 0
        self._all_ran = True

    def run(self) -> bool:
        """Returns whether everything passed."""
        started = time.monotonic()
        repo = self._repo
        if not self._selection.globs:
            with self._coverage.measure(*repo.modules.values()):
                for name, folder in repo.modules.items():
                    self._load_module(name, folder)

        stale = set()
        if not self._selection.globs:
            for folder, _, _ in repo.recipe_folders():
                files = files_under(folder, ".json", skip=(".resources",))
                stale |= {file for file in files if file.parent.suffix == ".expected"}
        for recipe in self._selection.recipes(repo):
            stale.update(recipe.expectation_dir.glob("*.json"))
            # A module's code counts as covered only by that module's own tests.
            own_module = [repo.modules[recipe.module]] if recipe.module else []
            with self._coverage.measure(recipe.path, *own_module):
                stale.difference_update(self._run_recipe(recipe))
        if self._selection.globs and not self._passed + self._failed:
            raise UsageError("no test matches --filter; `./recipes.py test list` names them all")

        self._clear(stale)
        # A test that stopped early leaves gaps that say nothing new.
        if self._all_ran and (gaps := self._coverage.gaps()):
            self._fail(
                "coverage", ["Every line must run in its own recipe's or module's tests."], gaps
            )
        print(f"Ran the recipes' tests in {time.monotonic() - started:.2f} s")
        print(f"{self._passed} passed, {self._failed} failed")
        return not self._failed

    def _load_module(self, name: str, folder: Path) -> None:
        try:
            loader.load_module(self._repo, self._repo.name, name)
        except (Exception, Unsupported) as error:
            self._crashed(f"module {name}", error)
        if not any(recipe.module == name for recipe in self._repo.recipes.values()):
            self._fail(
                f"module {name}", [f"It has no tests. Add one in {short_path(folder)}/tests."]
            )

    def _run_recipe(self, recipe: Recipe) -> list[Path]:
        """Runs the selected tests, and returns the expectation files that belong to a test."""
        try:
            cases = _cases(self._repo, recipe)
        except (Exception, Unsupported) as error:
            self._crashed(recipe.name, error)
            return list(recipe.expectation_dir.glob("*.json"))
        for file, test in cases.items():
            if not self._selection.takes(recipe, test):
                continue
            try:
                problems = list(self._run_test(recipe, test, file))
            except Unsupported as error:
                self._crashed(f"{recipe.name}.{test.name}", error)
                continue
            if problems:
                self._fail(f"{recipe.name}.{test.name}", problems)
            else:
                self._passed += 1
        return list(cases)

    def _run_test(self, recipe: Recipe, test: TestData, file: Path) -> Iterator[str]:
        """Yields what is wrong."""
        engine = Simulation(recipe.name, test)
        result = engine.run(lambda: loader.run_steps(self._repo, recipe, engine))
        engine.finish(result)
        if mismatch := _crash_mismatch(test, result):
            self._all_ran = False
            yield mismatch
            return
        expected = test.expected_status or "SUCCESS"
        if result.status != expected and self._repo.config.get("enforce_test_expected_status"):
            yield f"The status is {result.status}, not {expected}. Summary: {result.summary!r}"
        for name in engine.unused_step_data:
            if name in engine.records:
                yield f"There is step data for {name!r}, a parent step. Give it to a child."
            else:
                hint = did_you_mean(name, engine.records)
                yield f"There is step data for {name!r}, which did not run; {hint}"
        kept, problems = run_hooks(test.hooks, engine.records)
        yield from problems
        if CRASH in kept:
            raise Unsupported("LUCI's traceback in an expectation file (use DropExpectation)")
        yield from self._compare(file, expectation_text(kept).encode() if kept else None)

    def _compare(self, file: Path, actual: bytes | None) -> Iterator[str]:
        # Git for Windows may have checked the file out with CRLF.
        stored = file.read_bytes().replace(b"\r\n", b"\n") if file.exists() else None
        if stored == actual:
            return
        name = short_path(file)
        if self._train and actual is None:
            self._clear({file})
        elif self._train and actual:
            write_atomically(file, actual)
            print(f"wrote {name}")
        else:
            if stored is None or actual is None:
                yield f"{name} is {'missing' if actual else 'there, but the test drops it'}."
            else:
                old, new = (text.decode(errors="replace").split("\n") for text in (stored, actual))
                yield "\n".join(difflib.unified_diff(old, new, name, "this run", n=5, lineterm=""))
            yield "If that is intended, run ./recipes.py test train"

    def _clear(self, stale: set[Path]) -> None:
        if stale and not self._train:
            cure = "No test has these files. To remove them, run ./recipes.py test train"
            self._fail("stale expectations", [cure], sorted(map(short_path, stale)))
            return
        for file in sorted(stale):
            file.unlink()
            print(f"removed {short_path(file)}")

    def _crashed(self, what: str, error: BaseException) -> None:
        self._all_ran = False
        ours = isinstance(error, UsageError | Unsupported)
        self._fail(what, [describe(error) if ours else recipe_traceback(error)])

    def _fail(self, what: str, problems: list[str], details: Sequence[str] = ()) -> None:
        self._failed += 1
        body = "\n".join([*problems, *details]).replace("\n", "\n  ")
        print(f"FAIL {what}\n  {body}\n")


def _crash_mismatch(test: TestData, result: Result) -> str | None:
    raised = {type(result.crash).__name__} if result.crash else set()
    if raised == set(test.expected_exceptions):
        return None
    if not result.crash:
        return f"RunSteps did not raise {', '.join(test.expected_exceptions)}."
    return f"RunSteps raised what the test does not expect:\n{recipe_traceback(result.crash)}"
