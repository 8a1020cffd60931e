"""What the rest of the toolkit asks of a build."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from mlinline.compile import Flags
from mlinline.corpus import Corpus, Skipped


class Build(Protocol):
    """It works below an output folder of ours, and never in the user's tree."""

    def extract(self, out: Path) -> tuple[Corpus, Skipped]:
        """Write its modules and links to `out`, as a corpus."""

    def baseline(self) -> tuple[Path, list[str]]:
        """A folder with its binaries as they are without a policy, and their names in it."""

    def remake(self, flags: Flags, env: Mapping[str, str]) -> Path:
        """Make the same binaries with `flags` added, and return their folder."""
