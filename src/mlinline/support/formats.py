"""Versioned files, and results as JSON."""

import contextlib
import dataclasses
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mlinline.errors import MlinlineError

# How reading a file that is cut short, edited or of another kind can fail.
_DAMAGE = (
    *(OSError, EOFError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(RuntimeError, zipfile.BadZipFile, zlib.error),
)


@dataclasses.dataclass(frozen=True)
class Format:
    name: str
    cure: str  # For a damaged one.
    key: str = "format_version"
    version: int = 1  # The newest. All earlier ones are read too.

    @property
    def stamp(self) -> dict[str, int]:
        return {self.key: self.version}

    def check(self, stored: Mapping[str, Any], place: Path) -> None:
        if isinstance(version := stored[self.key], str):
            raise ValueError(f"its {self.key} is text, and not a number")
        if version not in range(1, self.version + 1):
            raise MlinlineError(
                f"{place} has {self.name} format {version}, and this mlinline reads up to format "
                f"{self.version}. Upgrade mlinline."
            )

    @contextlib.contextmanager
    def reading(self, place: Path, *also: type[Exception]) -> Iterator[None]:
        """Turns any sign of damage within the block into one clear MlinlineError."""
        try:
            yield
        except _DAMAGE + also as error:
            fault = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise MlinlineError(
                f"{place} is damaged or is not a {self.name}: {fault}. {self.cure}"
            ) from error


def plain(value: Any) -> Any:
    """For `json.dumps(default=...)`. A field that is optional and None is left out."""
    if isinstance(value, Path):
        return str(value)
    return {
        field.name: content
        for field in dataclasses.fields(value)
        if (content := getattr(value, field.name)) is not None or field.default is not None
    }
