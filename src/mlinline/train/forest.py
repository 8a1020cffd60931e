"""Fits boosted trees to the labels of many programs, and has the network repeat the trees.

A label is mostly chance: how registers and jumps happened to fall. A network that is fitted to such
labels learns them by heart, and trees far less so. The trees then answer any number of calls.
"""

import numpy as np
import threadpoolctl
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier

from mlinline.model.features import ALL_FEATURES
from mlinline.train.fitting import Examples, FloatNetwork

_TREES = {"max_iter": 200, "learning_rate": 0.06, "max_features": 0.4, "min_samples_leaf": 60}
_STEPS, _RATE, _WEIGHT_DECAY = 10_000, 4e-3, 0.05
_VARIED_COPIES, _VARIED_SHARE = 4, 0.12
_CAUTION = 0.1  # In logits. Where the trees are less sure than this, the heuristic's answer stands.
# Other modules may keep a callee alive, unseen. The more that would cost, the surer they must be.
_BYTES_PER_LOGIT, _MOST_DOUBT = 30, 6
# Labels are few where the most is at stake: a large callee with many calls, in large functions.
_SAFE_GROWTH, _GROWTH_PER_LOGIT = 60, 60
_HEURISTIC, _LINKAGE, _GROWTH, _EVERYWHERE = map(
    ALL_FEATURES.index, ("heuristic_inlines", "callee_linkage", "growth_here", "growth_everywhere")
)


def _varied(rows: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
    """Calls like these, which have taken a few features from others."""
    copies = np.tile(rows, (_VARIED_COPIES, 1))
    return np.where(rng.random(copies.shape) < _VARIED_SHARE, rng.permutation(copies), copies)


def taught(model: FloatNetwork, examples: Examples, rng: np.random.Generator) -> FloatNetwork:
    """The trees read only those features that the network does."""
    read = np.unique(model.input_feature)
    trees = HistGradientBoostingClassifier(**_TREES, early_stopping=False, random_state=0)
    weights = examples.weights / examples.weights.mean()
    telling = examples.features[examples.weights >= np.median(examples.weights)]
    rows = np.concatenate([examples.features, telling, _varied(telling, rng)])
    with threadpoolctl.threadpool_limits(1):  # Sums must not depend on the number of cores.
        trees.fit(examples.features[:, read], examples.actions > 0.5, weights)
        logits = trees.decision_function(rows[:, read])
    if _HEURISTIC in read:
        logits += _CAUTION * (2 * rows[:, _HEURISTIC] - 1)
    if _GROWTH in read:
        is_gamble = (rows[:, _HEURISTIC] == 0) & (rows[:, _LINKAGE] > 0)
        logits -= is_gamble * (rows[:, _GROWTH] / _BYTES_PER_LOGIT).clip(0, _MOST_DOUBT)
        logits -= ((rows[:, _EVERYWHERE] - _SAFE_GROWTH) / _GROWTH_PER_LOGIT).clip(0, _MOST_DOUBT)
    # Most calls are plain cases. The network's time goes to those near the line.
    lessons = Examples(rows, (1 + np.tanh(logits / 2)) / 2, 1 / (1 + np.abs(logits)))
    return model.fit(lessons, _STEPS, _RATE, rng, _WEIGHT_DECAY)
