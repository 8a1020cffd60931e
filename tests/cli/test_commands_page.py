"""The manual's reference is written from the commands' own help."""

import re

import typer

from mlinline.cli import loaded
from mlinline.cli.overview import GROUPS
from tools import write_commands

COMMANDS = dict(write_commands.commands("", typer.main.get_command(loaded())))


def test_the_page_is_current():
    assert write_commands.PAGE.read_text() == write_commands.page(), "run tools/write_commands.py"


def test_every_option_and_argument_has_a_sentence():
    for name, command in COMMANDS.items():
        for each in command.params:
            assert each.hidden or re.fullmatch(r".+ .+\.", each.help or ""), (name, each.name)


def test_the_everyday_commands_need_no_words_of_our_own():
    for name in GROUPS["Everyday commands"]:
        texts = [COMMANDS[name].help, *(each.help or "" for each in COMMANDS[name].params)]
        assert not re.search(r"(?i)\b(embeddable|plans?|corpus|routes?)\b", " ".join(texts)), name
