"""The command line, which is the part of LUCI's that this engine can honour."""

import argparse
import io
import json
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from recipe_lite import imports
from recipe_lite.errors import Unsupported, UsageError, describe
from recipe_lite.repo import Repo

_LUCI_ONLY = ("analyze", "autoroll", "bundle", "deps", "doc", "fetch", "lint", "luciexe")
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See ./{self.prog} --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="recipes.py",
        description="Runs and tests this repository's recipes, here with recipe_lite.",
        epilog="To use LUCI's own engine, start with -O recipe_engine=PATH. See docs/deploying.md.",
    )
    parser.add_argument("--package", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("-O", "--repo-override", help=argparse.SUPPRESS)
    commands = parser.add_subparsers(dest="command", required=True, metavar="{run,test}")

    run = commands.add_parser("run", help="run a recipe for real")
    run.add_argument("--workdir", metavar="DIR", help="where the recipe works (default: out/work)")
    source = run.add_mutually_exclusive_group()
    source.add_argument("--properties", metavar="JSON", help="properties, as one object")
    source.add_argument("--properties-file", metavar="FILE", help="JSON or YAML; - reads stdin")
    run.add_argument(
        "--print-properties", action="store_true", help="check them, print them as JSON, and stop"
    )
    run.add_argument("recipe")
    run.add_argument("pairs", nargs="*", default=[], metavar="key=value", help="more properties")

    test = commands.add_parser("test", help="test the recipes in simulation")
    actions = test.add_subparsers(dest="action", required=True)
    for action, purpose in (
        ("run", "run the tests"),
        ("train", "run the tests, and rewrite the expectation files"),
        ("list", "print the tests' names"),
    ):
        actions.add_parser(action, help=purpose).add_argument(
            "--filter",
            action="append",
            default=[],
            metavar="RECIPE[.TEST]",
            help="only the tests that match this glob; may be repeated",
        )
    for command in _LUCI_ONLY:
        commands.add_parser(command)
    return parser


def main(arguments: list[str]) -> int:
    """Returns 0 for success, 1 for a failed run or test, 2 for bad input, 130 if interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a locale that is not UTF-8.
    try:
        # key=value may follow an option, where argparse no longer expects it.
        args, extra = _parser().parse_known_args(arguments)
        if args.command in _LUCI_ONLY:
            raise Unsupported(f"the command `{args.command}`")
        if args.repo_override:
            raise Unsupported(f"-O {args.repo_override}")
        for argument in extra:
            if argument.startswith("-"):
                raise Unsupported(f"the option {argument}")
            if args.command != "run":
                raise UsageError(f"unexpected argument {argument!r}; to choose tests, use --filter")
        repo = Repo(args.package)
        imports.install(repo)
        return _run(repo, args, extra) if args.command == "run" else _test(repo, args)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Exception, Unsupported) as error:
        # What is left here comes from bad input, or from a recipe that does not load.
        print(f"error: {describe(error)}", file=sys.stderr)
        return 2


def _run(repo: Repo, args: argparse.Namespace, more_pairs: list[str]) -> int:
    # Each command imports only its own half of the engine, to start sooner.
    from recipe_lite import execution, property_input, property_types

    recipe = repo.recipe(args.recipe)
    given: dict[str, Any] = {}
    if args.properties is not None:
        given = property_input.parse_text(args.properties, "--properties")
    if args.properties_file is not None:
        given = property_input.read_file(args.properties_file)
    for pair in [*args.pairs, *more_pairs]:
        given |= property_input.parse_pair(pair)
    properties = property_types.resolve(repo, recipe, given)
    if args.print_properties:
        print(json.dumps(properties, indent=2, sort_keys=True))
        return 0

    workdir = os.path.abspath(os.path.expanduser(args.workdir or repo.root / "out" / "work"))
    result = execution.run_recipe(repo, recipe, properties, Path(workdir))
    if result.summary:
        print(result.summary.rstrip())
    return {"SUCCESS": 0, "CANCELED": _INTERRUPTED}.get(result.status, 1)


def _test(repo: Repo, args: argparse.Namespace) -> int:
    from recipe_lite import suite

    selection = suite.Filter(args.filter)
    if args.action == "list":
        for name in suite.list_tests(repo, selection):
            print(name)
        return 0
    return 0 if suite.Suite(repo, selection, train=args.action == "train").run() else 1
