"""Progress for the benchmarks, on standard error."""

import sys

from mlinline.support.progress import Progress
from mlinline.toolchain.context import Context


class _Log(Progress):
    def note(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)


LOG = _Log()
CONTEXT = Context(progress=LOG)
