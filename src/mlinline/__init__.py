"""Train an inlining-for-size model for a stock Clang.

The command line and the names below are the public interface. The submodules are private.
"""

from mlinline.errors import MlinlineError
from mlinline.features import FEATURES
from mlinline.policy import Policy

__all__ = ["FEATURES", "MlinlineError", "Policy"]
