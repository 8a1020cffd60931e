import json
import shutil
import subprocess
from pathlib import Path

import pytest

CALLS = (
    "static int twice(int x) { return 2 * x; }\nint f(int x) { return twice(x) + twice(x * x); }\n"
)


class Tree:
    """A folder of sources, with a compilation database if it is given commands."""

    calls = CALLS

    def __init__(self, root):
        self.root = root
        root.mkdir()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        return self

    def database(self, *commands):
        """Each command is a file and a line."""
        rows = [{"directory": str(self.root), "file": f, "command": line} for f, line in commands]
        return self.write({"compile_commands.json": json.dumps(rows)}).root

    def run(self, *argv, **options):
        done = subprocess.run(argv, cwd=self.root, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def snapshot(self):
        return {path: path.stat().st_mtime_ns for path in [self.root, *self.root.rglob("*")]}


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "my trée").write({"a.c": CALLS})


@pytest.fixture(scope="session")
def program():
    """Finds an outside program, or skips."""
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def llvm19(program):
    prefix = Path(program("clang-19")).resolve().parent.parent
    if not (prefix / "include/llvm").exists():
        pytest.skip("LLVM 19's headers are not installed")
    return prefix
