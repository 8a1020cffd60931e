"""Train an inlining-for-size model for a stock Clang.

The command line, `mlinline.env` and the names below are the public interface. The other
submodules are private.
"""

import contextlib as _contextlib

from mlinline.errors import MlinlineError
from mlinline.model.features import FEATURES
from mlinline.model.policy import Policy

__all__ = ["FEATURES", "MlinlineError", "Policy"]
__version__ = "0.5.0"

# `gymnasium.make("mlinline:Inline-v0")` imports this module, and expects the name to be known.
with _contextlib.suppress(ImportError):
    from gymnasium import register as _register

    _register("Inline-v0", "mlinline.env:InlineEnv")
