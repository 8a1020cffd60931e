"""A small process that outlives ours, to end what we started if we are killed outright.

It reads lines that add ("+") or withdraw ("-") a process's number or a scratch folder. When its
input ends, which is when we do, it kills and removes all that is still listed.
"""

import os
import sys


def main() -> None:
    listed: dict[bytes, None] = {}
    for line in sys.stdin.buffer:
        if line.startswith(b"+"):
            listed[line[1:-1]] = None
        else:
            listed.pop(line[1:-1], None)
    if not listed:
        return
    import shutil

    sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", ".."))
    from mlinline.support.process import kill_tree

    for entry in reversed(listed):
        if entry.isdigit():
            kill_tree(int(entry))
        else:
            shutil.rmtree(entry, ignore_errors=True)


if __name__ == "__main__":
    main()
