"""An episode so far, in a form that can be stored."""

from dataclasses import asdict, dataclass
from pathlib import Path

from mlinline import files, limits
from mlinline.errors import MlinlineError

_VERSION_KEY, _FORMAT_VERSION = "mlinline_state_format", 1


@dataclass(frozen=True)
class State:
    benchmark: str
    actions: str  # "0" and "1", in order.
    checksum: int  # Of every observation so far.
    object_bytes: int | None  # Once the episode has ended.

    def save(self, path: str | Path) -> None:
        files.write_json(Path(path), {_VERSION_KEY: _FORMAT_VERSION, **asdict(self)})

    @staticmethod
    def load(path: str | Path) -> "State":
        """Raises MlinlineError if the file is missing or is not a state."""
        try:
            stored = limits.read_json(Path(path))
            if (version := stored[_VERSION_KEY]) != _FORMAT_VERSION:
                raise MlinlineError(f"{path} has state format {version}. Upgrade mlinline.")
            state = State(*(stored[name] for name in State.__annotations__))
            if not isinstance(state.benchmark, str) or str.strip(state.actions, "01"):
                raise ValueError("its benchmark or its actions are malformed")
        except (OSError, ValueError, TypeError, LookupError) as error:
            raise MlinlineError(
                f"{path} is not a saved state: {error!r}. Give a file that `State.save` wrote."
            ) from error
        return state
