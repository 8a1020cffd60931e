"""Records the default heuristic's decisions, and derives the policy's input scaling."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mlinline.compile import CompileError, Session, WorkerPool, pool
from mlinline.corpus import Corpus, panel
from mlinline.model import FEATURES
from mlinline.support import SILENT, Format, MlinlineError, Progress, files

_FORMAT = Format("trace", "Make it again with `mlinline trace`.")
MAX_DECISIONS = 500_000
_QUANTILES = 24

# These two count the whole module. Through them any flip would disturb every later decision,
# and a network would learn which module it is in rather than what the call is like.
_IGNORED = ("node_count", "edge_count")


@dataclass(frozen=True)
class Trace:
    features: NDArray[np.int64]  # [decisions, FEATURES]
    actions: NDArray[np.bool_]
    input_feature: NDArray[np.int32]  # The scaling, as a Network holds it.
    input_threshold: NDArray[np.int64]

    def save(self, path: Path) -> None:
        data = io.BytesIO()
        np.savez_compressed(
            data, format_version=_FORMAT.version, feature_names=FEATURES, **vars(self)
        )
        files.write_bytes(path, data.getvalue())

    @staticmethod
    def load(path: Path) -> "Trace":
        with _FORMAT.reading(path), zipfile.ZipFile(path), np.load(path) as stored:
            _FORMAT.check(stored, path)
            if tuple(stored["feature_names"]) != FEATURES:
                raise ValueError("it has another LLVM's features")
            trace = Trace(*(stored[name] for name in Trace.__annotations__))
            if trace.features.shape != (len(trace.actions), len(FEATURES)):
                raise ValueError("its arrays do not match")
        return trace


def no_call_sites(corpus: Corpus) -> MlinlineError:
    return MlinlineError(
        f"the corpus in {corpus.root} has no call site that Clang could inline, so there is "
        "nothing to learn. A callee must be defined in its caller's source file or headers."
    )


def unusable(corpus: Corpus, first: CompileError) -> MlinlineError:
    return MlinlineError(
        f"no module of {corpus.root} compiles with this Clang. Extract the corpus again with it, "
        f"or choose its own with --llvm. {first}"
    )


def _heuristic_decisions(session: Session, limit: int) -> NDArray[np.void]:
    decisions = session.compile(None).decisions
    return decisions[:: len(decisions) // limit + 1]


def record(corpus: Corpus, workers: WorkerPool, progress: Progress = SILENT) -> tuple[Trace, int]:
    """Return the trace, and the number of modules that compiled."""
    corpus = panel.of(corpus)
    limit = MAX_DECISIONS // len(corpus.modules) + 1
    results = pool.each(
        workers,
        _heuristic_decisions,
        [(module, limit) for module in corpus.modules],
        lambda done: progress.status(f"Tracing the heuristic: {done} of {len(corpus.modules)}"),
    )
    logs = [result for result in results if not isinstance(result, CompileError)]
    errors = [result for result in results if isinstance(result, CompileError)]
    if not logs:
        raise unusable(corpus, errors[0])
    for error in errors:
        progress.note(f"Set aside: {error}")
    decisions = np.concatenate(logs)
    if not len(decisions):
        raise no_call_sites(corpus)
    features = decisions["features"][:, : len(FEATURES)]
    return Trace(features, decisions["action"] != 0, *_scaling(features)), len(logs)


def _scaling(features: NDArray[np.int64]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Cut each feature's range into steps.

    Most calls are to trivial wrappers, and would take every quantile. Counting equal rows once
    leaves steps for the larger callees, where the bytes are.
    """
    distinct = np.unique(features * [name not in _IGNORED for name in FEATURES], axis=0)
    levels = np.linspace(0, 1, _QUANTILES, endpoint=False)
    inputs = [(0, 0)]  # One at least, even if all calls look alike.
    for number, column in enumerate(distinct.T):
        # Likewise the commonest value counts once, or it would fill a sparse feature's quantiles.
        values, counts = np.unique(column, return_counts=True)
        spread = np.repeat(values, np.sqrt(counts).round().astype(int))
        cuts = np.unique(np.quantile(spread, levels, method="lower"))
        inputs += [(number, cut) for cut in cuts if cut < values[-1]]
    feature, threshold = zip(*dict.fromkeys(inputs), strict=True)
    return np.array(feature, np.int32), np.array(threshold, np.int64)
