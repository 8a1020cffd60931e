"""A search's state after a round, from which the same command goes on.

It is a NumPy `.npz`. The entry `state` holds JSON, in which {"array": NAME} stands for an entry.
"""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlinline.model import Network
from mlinline.support import Format, Progress, files

FORMAT = Format(
    "checkpoint",
    "Delete it to start afresh; the policy beside it can be the warm start.",
    "mlinline_checkpoint_format",
    version=3,
)
_MAX_UNPACKED_BYTES = 16 << 30

State = dict[str, Any]
"""JSON, in which NumPy's arrays may stand too."""


def path_for(policy_file: Path) -> Path:
    return policy_file.with_name(f"{policy_file.stem}.checkpoint.npz")


def _read(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {_MAX_UNPACKED_BYTES >> 30} GiB")
    with np.load(path) as stored:
        return json.loads(
            stored["state"].tobytes(),
            object_hook=lambda row: stored[row["array"]] if "array" in row else row,
        )


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: dict[str, object]  # All that decides the result, but for the budget and the rounds.

    def start(self, wanted: Network, progress: Progress) -> Network:
        """Where this run starts: from the best of an earlier release's search, if one is here."""
        if not self.path.exists():
            return wanted
        with FORMAT.reading(self.path):
            FORMAT.check(whole := _read(self.path), self.path)
            if whole[FORMAT.key] == FORMAT.version:
                return Network.take(whole["state"]["start"]) if whole["run"] == self.run else wanted
            best = Network.take(whole["state"]["best"][2])
        if len(best.features) > len(wanted.features):  # This build may be unable to supply them.
            return wanted
        progress.note(f"Starting from the best policy in {self.path}, an earlier release's")
        return best

    def save(self, state: State) -> None:
        arrays: dict[str, NDArray[Any]] = {}

        def refer(array: Any) -> dict[str, str]:
            arrays[name := str(len(arrays))] = np.asarray(array)
            return {"array": name}

        whole = {**FORMAT.stamp, "run": self.run, "state": state}
        text = json.dumps(whole, default=refer, separators=(",", ":"))
        arrays["state"] = np.frombuffer(text.encode(), np.uint8)
        data = io.BytesIO()
        # NumPy's own compression level would take longer than the round's fit.
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, array)
        files.write_bytes(self.path, data.getvalue())

    def load(self, rounds: int | None, progress: Progress) -> State | None:
        """This run's saved state, if any. Another's, or one past `rounds`, is moved aside."""
        if not self.path.exists():
            return None
        with FORMAT.reading(self.path):
            FORMAT.check(whole := _read(self.path), self.path)
            differing = [
                name for name, value in self.run.items() if whole["run"].get(name) != value
            ]
            if rounds is not None and whole["state"]["round"] > rounds:
                differing.append("number of rounds")
            if whole[FORMAT.key] < FORMAT.version:
                differing = ["release"]
        if not differing:
            return dict(whole["state"])
        aside = self.path.replace(self.path.with_suffix(".previous.npz"))
        progress.note(f"Starting afresh: {aside} is from another {', '.join(differing)}")
        return None
