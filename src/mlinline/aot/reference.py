"""Reference data: rows of features, and the outputs that a model must give for them."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mlinline.model.features import FEATURES
from mlinline.model.network import Network
from mlinline.support.formats import Format

_FORMAT = Format(
    "reference",
    f"It must be an .npz with the integer arrays features [rows, {len(FEATURES)}] and outputs "
    "[rows] or [rows, outputs].",
)
DEFAULT_ROWS = 8192
MIN_ROWS, MAX_ROWS = 1024, 1_000_000

_INT64 = np.iinfo(np.int64)
# The ends of int64, and where narrowing to 32 bits or to a double would change a value.
_EXTREMES = np.array(
    [_INT64.min, _INT64.min + 1, -(2**31) - 1, -1, 0, 2**31, 2**32, 2**53 + 1, _INT64.max]
)


@dataclass(frozen=True)
class Reference:
    features: NDArray[np.int64]  # [rows, FEATURES]
    outputs: NDArray[np.int64]  # [rows, outputs]. The first output is the decision.

    def to_bytes(self) -> bytes:
        """An .npz without timestamps or compression, which the package's C++ test reads as is."""
        arrays: dict[str, NDArray[np.generic]] = {
            "format_version": np.array(_FORMAT.version, "<i8"),
            "feature_names": np.array(FEATURES, "S64"),
            "features": np.ascontiguousarray(self.features, "<i8"),
            "outputs": np.ascontiguousarray(self.outputs, "<i8"),
        }
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as archive:
            for name, array in arrays.items():
                member = io.BytesIO()
                np.save(member, array)
                archive.writestr(zipfile.ZipInfo(f"{name}.npy"), member.getvalue())
        return data.getvalue()

    @staticmethod
    def load(path: Path) -> "Reference":
        """Read ours, or a user's with only `features` and `outputs`. Raises MlinlineError."""
        with _FORMAT.reading(path):
            with zipfile.ZipFile(path), np.load(path) as stored:
                _FORMAT.check({**_FORMAT.stamp, **stored}, path)
                names = np.array(stored.get("feature_names", FEATURES), str).tolist()
                features, outputs = (
                    np.asarray(stored[name]).astype(np.int64, casting="safe")
                    for name in ("features", "outputs")
                )
            if names != list(FEATURES):
                raise ValueError("its feature_names are not this LLVM's, in LLVM's order")
            if features.shape[1:] != (len(FEATURES),) or not len(features):
                raise ValueError(f"features has the shape {features.shape}")
            if outputs.shape[:1] != features.shape[:1] or not outputs.size:
                raise ValueError(f"outputs has the shape {outputs.shape}")
        return Reference(features, outputs.reshape(len(features), -1))


def inputs(
    rows: int, seed: int, traced: NDArray[np.int64] | None = None, network: Network | None = None
) -> NDArray[np.int64]:
    """Rows to test on: real call sites for up to half, then extremes, then random mixtures.

    A network sees only which side of each threshold a feature is on, so its mixtures are made of
    the thresholds and their neighbours.
    """
    rng = np.random.default_rng(seed)
    width = len(FEATURES)
    real = np.empty((0, width), np.int64) if traced is None else np.unique(traced, axis=0)
    real = rng.permutation(real)[: rows // 2]

    def values(number: int) -> NDArray[np.int64]:
        if network is None:
            found = np.append(real[:, number], 2 ** np.arange(12))
        else:
            found = network.input_threshold[network.input_feature == number]
        return np.concatenate([[0], found, found + (found < _INT64.max)])

    mixed = np.stack([rng.choice(values(number), rows) for number in range(width)], axis=1)
    # First each extreme in each feature, then in all features, then here and there.
    cells = np.arange(width * len(_EXTREMES))
    mixed[cells, cells % width] = _EXTREMES[cells // width]
    mixed[len(cells) : len(cells) + len(_EXTREMES)] = _EXTREMES[:, None]
    rest = mixed[len(cells) + len(_EXTREMES) :: 4]
    chosen = rng.random(rest.shape) < 0.2
    rest[chosen] = rng.choice(_EXTREMES, chosen.sum())
    return np.concatenate([real, mixed])[:rows]
