"""The sample's check: `sample_check.py [EMULATOR...] NINJA` has that ninja build a project."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

_MANIFEST = """\
rule shout
  command = tr a-z A-Z < $in > $out
rule join
  command = cat $in footer > $out && echo "$out: footer" > $out.d
  depfile = $out.d
  deps = gcc
build a.loud: shout a
build b.loud: shout b
build result: join a.loud b.loud
"""


def check(ninja: list[str], project: Path) -> None:
    plain = {"PATH": os.environ.get("PATH", os.defpath)}  # No NINJA_STATUS or MAKEFLAGS.

    def build(expected: str, steps: int) -> None:
        said = subprocess.check_output(ninja, cwd=project, text=True, env=plain)
        result = (project / "result").read_text()
        ran = sum(line.startswith("[") for line in said.splitlines())
        if (result, ran) != (expected, steps):
            sys.exit(f"ninja made {result!r} in {ran} steps, not {expected!r} in {steps}")

    for name, text in {"build.ninja": _MANIFEST, "a": "a", "b": "b", "footer": "."}.items():
        (project / name).write_text(text)
    build("AB.", 3)
    build("AB.", 0)
    (project / "b.loud").unlink()
    (project / "b").write_text("c")
    build("AC.", 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check([*sys.argv[1:-1], os.path.abspath(sys.argv[-1])], Path(scratch))
