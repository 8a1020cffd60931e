"""An episode so far, in a form that can be stored."""

from dataclasses import asdict, dataclass
from pathlib import Path

from mlinline.support import Format, files, limits

_FORMAT = Format("saved state", "Give a file that `State.save` wrote.", "mlinline_state_format")


@dataclass(frozen=True)
class State:
    benchmark: str
    actions: str  # "0" and "1", in order.
    checksum: int  # Of every observation so far.
    object_bytes: int | None  # Once the episode has ended.

    def save(self, path: str | Path) -> None:
        files.write_json(Path(path), {**_FORMAT.stamp, **asdict(self)})

    @staticmethod
    def load(path: str | Path) -> "State":
        """Raises MlinlineError if the file is missing or is not a state."""
        with _FORMAT.reading(path := Path(path)):
            _FORMAT.check(stored := limits.read_json(path), path)
            state = State(*(stored[name] for name in State.__annotations__))
            if not isinstance(state.benchmark, str) or str.strip(state.actions, "01"):
                raise ValueError("its benchmark or its actions are malformed")
        return state
