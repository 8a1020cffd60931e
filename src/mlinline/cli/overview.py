"""The list of commands in `mlinline --help`."""

from typing import Any

from typer.core import TyperGroup

# In the order in which a user meets them.
GROUPS = {
    "Everyday commands": ("flags", "verify", "record", "advise", "run", "evaluate", "recheck"),
    "Setting up": ("doctor", "launch", "profile", "sample", "build"),
    "For toolchains": ("generate", "embed", "export", "diff"),
    "Training, one stage at a time": ("corpus", "trace", "warmstart", "train", "tune", "judge"),
    "Looking inside": ("explain", "report", "search"),
}
_WHOLE_SENTENCE = 200  # Characters. Click would cut a longer one short.


class Overview(TyperGroup):
    # Typer's releases differ in where these two types come from.
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(n, self.commands[n].get_short_help_str(_WHOLE_SENTENCE)) for n in names]
                )
