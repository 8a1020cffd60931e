"""Progress for the benchmarks, on standard error."""

import sys

from mlinline.progress import Progress


class _Log(Progress):
    def note(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)


LOG = _Log()
