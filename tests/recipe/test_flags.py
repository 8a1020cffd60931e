"""Every cipd, cas, led and lucicfg flag that the recipe emits, or the docs show, exists."""

import json
import re
import shlex

import pytest

CLIENTS = ("cipd", "cas", "led", "lucicfg")


def emitted(repo):
    for folder in ("recipes", "recipe_modules"):
        for file in (repo / folder).rglob("*.expected/*.json"):
            for step in json.loads(file.read_text()):
                program, *args = step.get("cmd") or [""]
                if program.rpartition("/")[2] in CLIENTS:
                    yield program.rpartition("/")[2], *args


def documented(repo):
    for page in (repo / "README.md", *(repo / "docs").glob("*.md")):
        for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
            for command in re.split(r"[|\n]", block.replace("\\\n", " ")):
                if command.split()[:1] in ([client] for client in CLIENTS):
                    yield tuple(shlex.split(command, comments=True))


def unknown_flags(luci, commands):
    usages, unknown = {}, set()
    for client, verb, *args in commands:
        if (client, verb) not in usages:
            usages[client, verb] = luci(client, "help", verb)
        known = re.findall(r"^  (-[\w-]+)", usages[client, verb], re.MULTILINE)
        flags = {arg.partition("=")[0] for arg in args if arg.startswith("-")}
        unknown |= {(client, verb, flag) for flag in flags.difference(known)}
    return unknown


@pytest.mark.parametrize(
    ("source", "verbs"),
    [
        (
            emitted,
            {
                "acl-check",
                "describe",
                "ensure",
                "pkg-build",
                "search",
                "pkg-register",
                "set-tag",
                "set-ref",
                "archive",
                "download",
            },
        ),
        (
            documented,
            {"get-builder", "edit", "edit-recipe-bundle", "launch", "pkg-deploy", "generate"},
        ),
    ],
)
def test_flags_exist(luci, repo, source, verbs):
    commands = list(source(repo))
    assert verbs <= {command[1] for command in commands}
    assert unknown_flags(luci, commands) == set()


def test_a_made_up_flag_is_noticed(luci):
    assert unknown_flags(luci, [("led", "edit", "-p", "-pq")]) == {("led", "edit", "-pq")}


def test_cipd_accepts_our_tags_refs_and_metadata(luci, repo):
    def complaint(verb, *flags):
        # The flags are parsed in order, and -help stops the client before it does anything.
        output = luci("cipd", verb, *flags, "-help", check=False)
        return re.findall(r"^(?:invalid value|flag provided).*", output, re.MULTILINE)

    verbs = ("pkg-register", "set-tag", "set-ref")
    commands = [command for command in emitted(repo) if command[1] in verbs]
    assert len(commands) >= 21
    for _, verb, _subject, *flags in commands:
        assert all(flag.startswith("-") for flag in flags[::2])
        assert complaint(verb, *flags) == []
    assert complaint("set-tag", "-tag", "key:no#hash")
