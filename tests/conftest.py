"""Fixtures for the real toolchain and a small real project, and CI's rule on skips."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    # A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "unserved: needs a program that no package registry serves")
    config.addinivalue_line("markers", "long: too slow for CI; tools/long_tests.sh runs it")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("unserved"):
        report.outcome = "failed"
        report.longrepr = f"CI installs what the tests need, so a skip fails: {report.longrepr}"
    return report


class CommandLine:
    """Runs `mlinline` as a user does."""

    def __init__(self):
        self.argv = [sys.executable, "-m", "mlinline"]
        self.env = {**os.environ, "PYTHONPATH": str(ROOT / "src")}
        forking = [sys.executable, ROOT / "tests/forking_cli.py"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.forker = subprocess.Popen(forking, env=self.env, **pipes)

    def _run(self, arguments, env, cwd):
        # Other variables may matter to Python's own start.
        if not all(name.startswith("MLINLINE_") for name in env):
            how = {"capture_output": True, "text": True, "timeout": 900}
            return subprocess.run([*self.argv, *arguments], env=self.env | env, cwd=cwd, **how)
        with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as errors:
            request = {"arguments": arguments, "env": env, "cwd": cwd or os.getcwd()}
            request["outputs"] = out.name, errors.name
            print(json.dumps(request, default=str), file=self.forker.stdin, flush=True)
            code = int(self.forker.stdout.readline())
            return subprocess.CompletedProcess(arguments, code, out.read(), errors.read())

    def __call__(self, *arguments, code=0, env=None, cwd=None):
        done = self._run([*map(str, arguments)], env or {}, cwd)
        assert done.returncode in ((0, 1) if code is None else (code,)), done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, **options):
        """The one message with which bad input is refused."""
        done = self(*arguments, code=2, **options)
        assert not done.stdout
        assert sum(line.startswith("error: ") for line in done.stderr.splitlines()) == 1
        return done.stderr


@pytest.fixture(scope="session")
def cli():
    with (made := CommandLine()).forker:
        yield made


@pytest.fixture(scope="session")
def data():
    return DATA


@pytest.fixture(scope="session")
def toolchain():
    from mlinline.toolchain import llvm

    return llvm.find()


@pytest.fixture(scope="session")
def context():
    from mlinline.toolchain.context import Context

    return Context(jobs=2)


@pytest.fixture(scope="session")
def compiler(toolchain):
    from mlinline.compile.server import Compiler

    return Compiler.of(toolchain)


@pytest.fixture(scope="session")
def demo_build(cli, tmp_path_factory):
    out = tmp_path_factory.mktemp("demo") / "build"
    cli("build", DATA / "demo", "--out", out)
    return out


@pytest.fixture(scope="session")
def demo_corpus(cli, demo_build):
    cli("corpus", demo_build, "--out", demo_build.parent / "corpus")
    return demo_build.parent / "corpus"


@pytest.fixture(scope="session")
def demo_trace(cli, demo_corpus):
    cli("trace", demo_corpus, "--out", demo_corpus.parent / "trace.npz")
    return demo_corpus.parent / "trace.npz"


@pytest.fixture(scope="session")
def demo_warmstart(cli, demo_trace):
    cli("warmstart", demo_trace, "--out", demo_trace.parent / "warmstart.safetensors")
    return demo_trace.parent / "warmstart.safetensors"


@pytest.fixture(scope="session")
def train_demo(demo_corpus, demo_warmstart):
    """The arguments that give `demo_policy`, but for --out."""
    # With conda-forge's C++ library, it may take four rounds to get well below the warm start.
    return ("train", demo_corpus, "--warmstart", demo_warmstart, "--rounds=4")


@pytest.fixture(scope="session")
def demo_training(cli, train_demo, demo_corpus):
    return cli.json(*train_demo, "--out", demo_corpus.parent / "trained")


@pytest.fixture(scope="session")
def demo_policy(demo_training):
    return Path(demo_training["policy"])


@pytest.fixture(scope="session")
def python_with():
    def find(name):
        variable = f"MLINLINE_{name.upper()}_PYTHON"
        if os.environ.get(variable):
            return os.environ[variable]
        if not os.environ.get("CI"):
            pytest.skip(f"set {variable} to what `tools/install_extras.py {name}` prints")
        return subprocess.check_output(
            [sys.executable, ROOT / "tools/install_extras.py", name], text=True
        ).strip()

    return find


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
def unmarked(toolchain):
    """An object's bytes, less the section in which the advisor leaves its mark."""
    argv = [toolchain.tool("llvm-objcopy"), "--remove-section=.comment"]
    return lambda path: subprocess.check_output([*argv, path, "-"])


@pytest.fixture(scope="session")
def llvm19():
    # Debian's is also found where tools/without_llvm.sh has taken it off PATH.
    prefix = Path(shutil.which("clang-19") or "/usr/lib/llvm-19/bin/clang").resolve().parent.parent
    if not (prefix / "include/llvm").exists():
        pytest.skip("LLVM 19 and its headers are not installed")
    return prefix


@pytest.fixture(scope="session")
def lto_without_lld(toolchain, tmp_path_factory):
    """The flags with which a linker that mlinline does not know as lld can link bitcode.

    GNU ld needs LLVMgold.so for that, which conda-forge's LLVM lacks. There a copy of lld stands
    in under the name `ld`: it takes the same command line.
    """
    if (toolchain.prefix / "lib/LLVMgold.so").exists():
        return []
    prefix = tmp_path_factory.mktemp("linker")
    (prefix / "bin").mkdir()
    (prefix / "lib").symlink_to(toolchain.prefix / "lib")
    shutil.copy(toolchain.tool("lld"), prefix / "bin/ld")
    return [f"-B{prefix}/bin"]
