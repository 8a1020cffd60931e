"""Compiles a module under a policy, in the real Clang. `native/Server.cpp` is the other end.

The server greets with its feature names and the module's functions, whose positions stand for
them from then on. A request names a policy, a script, and files for the object and the log of
decisions. The reply is the object's atoms, or the exit code or signal of a failed compile.
"""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlinline import process
from mlinline.corpus.store import Module
from mlinline.errors import MlinlineError
from mlinline.features import FEATURES
from mlinline.policy import SCORE_UNIT, Policy
from mlinline.progress import SILENT, Progress
from mlinline.toolchain import plugin
from mlinline.toolchain.llvm import Toolchain

COMPILE_TIMEOUT_S = 600

DECISION = np.dtype(
    [
        ("caller", np.int64),  # -1 for a function that the optimiser created
        ("callee", np.int64),
        ("action", np.int64),
        ("features", np.int64, len(FEATURES)),
    ]
)

Pair = tuple[int, int]
"""A caller and a callee."""

Script = Mapping[Pair, str]
"""Answers for a pair's calls, as "0" and "1", in the order asked. The last one repeats."""

FUNCTION, GLOBAL, WEAK, ROOT, IMPORT = 1, 2, 4, 8, 16


class Atom(NamedTuple):
    """A function with its tables, the rest of a section, or an undefined symbol."""

    names: list[str]
    size: int
    flags: int
    code_hash: int
    uses: list[int]  # Positions of the atoms that it refers to.


class Function(NamedTuple):
    """A function as it stands before inlining."""

    symbol: str
    fingerprint: int
    discardable: bool  # Emitted only if something refers to it.
    address_taken: bool
    instructions: int


@dataclass(frozen=True)
class Rollout:
    decisions: NDArray[np.void]
    atoms: list[Atom]
    text_bytes: int  # The `text` column of llvm-size for the object.


class CompileError(MlinlineError):
    """Clang failed on one module."""


@dataclass(frozen=True)
class Compiler:
    """A Clang, with the server library built for it."""

    clang: Path
    library: Path
    banner: str

    @staticmethod
    def of(toolchain: Toolchain, progress: Progress = SILENT) -> "Compiler":
        library = plugin.ensure(toolchain, progress) / plugin.CORE
        return Compiler(toolchain.clang, library, toolchain.banner)

    def command(self, module: Module) -> list[str]:
        """What compiles the module, less `-o FILE`."""
        return [str(self.clang), *module.arguments, "-x", "ir", str(module.bitcode)]

    @contextlib.contextmanager
    def open(self, module: Module) -> Iterator["Session"]:
        """Start a Clang that holds the module, ready to compile it many times."""
        command = self.command(module)
        with (
            tempfile.TemporaryDirectory(prefix="mlinline-") as scratch,
            Path(scratch, "stderr").open("wb") as errors,
        ):
            server = subprocess.Popen(
                [*command, f"-fpass-plugin={self.library}", "-o", "-"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=scratch,
                env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"},
                process_group=0,
            )
            try:
                yield Session(module, command, server, Path(scratch))
                # Between requests it ends at once, and so accounts for its children's CPU time.
                server.communicate()
            finally:
                process.end_group(server)


def _lines(script: Script) -> list[tuple[int, int, str]]:
    return [(*pair, answers) for pair, answers in script.items()]


class Session:
    def __init__(
        self, module: Module, command: list[str], server: "subprocess.Popen[bytes]", scratch: Path
    ) -> None:
        self._module, self._command, self._server, self._scratch = module, command, server, scratch
        self._policies: dict[Policy, str] = {}
        greeting = self._receive()
        if tuple(greeting["features"]) != FEATURES:
            raise MlinlineError(f"{command[0]} has other inlining features than LLVM 22. Use 22.")
        self.functions = [Function(*row) for row in greeting["functions"]]

    @property
    def object_file(self) -> Path:
        """The object of the latest compile."""
        return self._scratch / "module.o"

    def baseline(self) -> Rollout:
        """Compile with LLVM's own advisor, as if there were no plugin. It logs no decisions."""
        return self._compile({})

    def compile(self, policy: Policy | None, script: Script | None = None) -> Rollout:
        """Compile, asking `script` first and then `policy`, or the heuristic if that is None."""
        stored = policy and self._stored(policy)
        return self._compile({"log": "decisions", "policy": stored, "script": _lines(script or {})})

    def sample(self, policy: Policy, temperature: float, seed: int) -> Rollout:
        """Compile, drawing each decision with the chance that the policy's score gives it."""
        draws = {"noise": temperature * SCORE_UNIT, "seed": seed, "script": []}
        return self._compile({"log": "decisions", "policy": self._stored(policy), **draws})

    @contextlib.contextmanager
    def slicing(self, script: Script) -> Iterator[None]:
        """Optimise each function once under `script`. Within the block, only `slice` works."""
        self._expect("ready", {"script": _lines(script)})
        yield
        self._ask({"end": True})

    def slice(
        self, script: Script, rebuild: Iterable[int], emit: Iterable[int], known: Iterable[int]
    ) -> list[Atom]:
        """Optimise the functions `rebuild` again under `script`, which is silent for "no".

        Code is generated for `emit`, and for what that refers to unless it is `known`.
        """
        sets = {"rebuild": list(rebuild), "emit": list(emit), "known": list(known)}
        return self._compile({"script": _lines(script), **sets}).atoms

    def decide(self, policy: Policy, features: NDArray[np.int64]) -> NDArray[np.bool_]:
        """What the plugin's own inference answers for each row of `features`."""
        np.ascontiguousarray(features, np.int64).tofile(self._scratch / "rows")
        reply = self._ask({"policy": self._stored(policy), "rows": "rows"})
        return np.frombuffer(reply["actions"].encode(), np.uint8) == ord("1")

    def _stored(self, policy: Policy) -> str:
        if policy not in self._policies:
            self._policies[policy] = f"policy{len(self._policies)}"
            (self._scratch / self._policies[policy]).write_bytes(policy.to_bytes())
        return self._policies[policy]

    def _expect(self, key: str, request: dict[str, Any]) -> Any:
        reply = self._ask({**request, "timeout_s": COMPILE_TIMEOUT_S})
        if reply.get("signal") == signal.SIGALRM:
            raise self._failure(f"took over {COMPILE_TIMEOUT_S} s")
        if key not in reply:
            raise self._failure("crashed" if "signal" in reply else "failed")
        return reply

    def _compile(self, request: dict[str, Any]) -> Rollout:
        reply = self._expect("atoms", {**request, "object": self.object_file.name})
        log = (self._scratch / request["log"]).read_bytes() if "log" in request else b""
        atoms = [Atom(*row) for row in reply["atoms"]]
        return Rollout(np.frombuffer(log, DECISION), atoms, reply["text_bytes"])

    def _ask(self, request: dict[str, Any]) -> Any:
        assert self._server.stdin
        with contextlib.suppress(BrokenPipeError):
            self._server.stdin.write(json.dumps(request).encode() + b"\n")
            self._server.stdin.flush()
        return self._receive()

    def _receive(self) -> Any:
        assert self._server.stdout
        line = self._server.stdout.readline()
        if line.startswith(b"{") and line.endswith(b"\n"):
            return json.loads(line)
        raise self._failure("ran no inliner, as at -O0," if line else "failed")

    def _failure(self, what: str) -> CompileError:
        said = (self._scratch / "stderr").read_text(errors="replace").partition("PLEASE submit")[0]
        lines = [
            f"Clang {what} on {self._module.name}",
            process.tail(said, 5),
            f"  $ {shlex.join([*self._command, '-o', '/dev/null'])}",
        ]
        return CompileError("\n".join(filter(None, lines)))
