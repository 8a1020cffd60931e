"""A Clang that holds one module and compiles it on request. `native/server/` is its inside."""

import contextlib
import hashlib
import json
import os
import select
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from mlinline.corpus import Module
from mlinline.model import Network, Policy
from mlinline.model.network import NEVER
from mlinline.sandbox import Boundary
from mlinline.support import SILENT, Limits, MlinlineError, Progress, files, process
from mlinline.toolchain import Toolchain, plugin


def _settings(module: Module) -> dict[str, str]:
    """The server's plan, and the pipeline that it runs in place of Clang's, if any."""
    plan = Policy.of(NEVER, module.objective).stored_plan
    return {"MLINLINE_PIPELINE": module.pipeline, "MLINLINE_PLAN": plan}


class CompileError(MlinlineError):
    """Clang failed on one module."""


@dataclass(frozen=True)
class Compiler:
    """A Clang, with the server library built for it."""

    clang: Path
    library: Path
    banner: str
    limits: Limits

    @staticmethod
    def of(
        toolchain: Toolchain, progress: Progress = SILENT, limits: Limits | None = None
    ) -> "Compiler":
        library = plugin.server(toolchain, progress)
        return Compiler(toolchain.clang, library, toolchain.banner, limits or Limits.chosen())

    def command(self, module: Module) -> list[str]:
        """What compiles the module, less `-o FILE`."""
        return [str(self.clang), *module.command(), "-x", "ir", str(module.bitcode)]


class Server:
    """Each wait is bounded. After a CompileError the server is of no further use."""

    @staticmethod
    @contextlib.contextmanager
    def start(compiler: Compiler, module: Module) -> Iterator["Server"]:
        argv = [*compiler.command(module), f"-fpass-plugin={compiler.library}", "-o", "-"]
        own = {"LLVM_DISABLE_SYMBOLIZATION": "1", **_settings(module)}
        # One of LLVM's own options may name a file to write, and a server gets no second try.
        names_files = any(a == "-mllvm" and "/" in b for a, b in pairwise(module.arguments))
        with files.scratch() as scratch, (scratch / "stderr").open("wb") as errors:
            clang = Boundary(scratch, needs_layer=names_files).start(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=scratch,
                env=os.environ | own,
                process_group=0,
            )
            try:
                compiler.limits.confine(clang.pid)
                server = Server(compiler, module, argv, clang, scratch)
                yield server
                server.finish()
            finally:
                process.end(clang)

    def __init__(
        self,
        compiler: Compiler,
        module: Module,
        argv: Sequence[str],
        clang: "subprocess.Popen[bytes]",
        scratch: Path,
    ) -> None:
        assert clang.stdin and clang.stdout
        self.scratch = scratch
        self._compiler, self._module, self._argv, self._clang = compiler, module, argv, clang
        self._input, self._output = clang.stdin.fileno(), clang.stdout.fileno()
        self._readable = select.poll()
        self._readable.register(self._output, select.POLLIN)
        self._unread = b""
        self._networks: dict[Network, str] = {}
        self._context: list[dict[str, object]] = []  # The requests that the next answer depends on.
        self.has_failed = False

    def stored(self, network: Network) -> str:
        """The name by which a request refers to the network."""
        if network not in self._networks:
            self._networks[network] = f"policy{len(self._networks)}"
            files.put(self.scratch / self._networks[network], Policy.of(network).to_bytes())
        return self._networks[network]

    def ask(self, op: str, key: str | None = None, **arguments: object) -> Any:
        """Return the reply to the operation `op`. Raises CompileError if it lacks `key`."""
        request = {"op": op, **arguments}
        self._context = [request] if op == "end" else [*self._context, request]
        self.send(json.dumps(request).encode() + b"\n")
        reply = self.reply(key)
        if "ready" not in reply:
            self._context.pop()
        return reply

    def send(self, data: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._input, data) :]

    def peek(self) -> bytes:
        """The first byte of what comes next."""
        if not self._unread:
            self._receive()
        return self._unread[:1]

    def take(self, count: int) -> bytes:
        while len(self._unread) < count:
            self._receive()
        taken, self._unread = self._unread[:count], self._unread[count:]
        return taken

    def reply(self, key: str | None = None) -> Any:
        if self.peek() != b"{":
            raise self._failure("ran no inliner, as at -O0,")
        while b"\n" not in self._unread:
            self._receive()
        line, _, self._unread = self._unread.partition(b"\n")
        reply = json.loads(line)
        if key and key not in reply:
            raise self._failure("crashed" if "signal" in reply else "failed")
        return reply

    def _receive(self) -> None:
        if not self._readable.poll(1000 * self._compiler.limits.seconds):
            raise self._failure(self._compiler.limits.too_slow)
        if not (data := os.read(self._output, 1 << 16)):
            raise self._failure("failed" if self._clang.wait() >= 0 else "crashed")
        self._unread += data

    @property
    def cpu_s(self) -> float:
        """Of the Clangs that wait for requests, and of all that they have forked and reaped."""
        with contextlib.suppress(psutil.Error):
            first = psutil.Process(self._clang.pid)
            return sum(sum(each.cpu_times()[:4]) for each in [first, *first.children()])
        return 0

    def finish(self) -> None:
        """Between requests it ends at once, and so accounts for its children's CPU time."""
        if not self.has_failed:
            self._clang.communicate()

    def _failure(self, what: str) -> CompileError:
        self.has_failed = True
        # With the disk full, Clang could not even have said so.
        files.put(self.scratch / "probe", bytes(1 << 16))
        said = (self.scratch / "stderr").read_text(errors="replace").partition("PLEASE submit")[0]
        lines = [
            f"Clang {self._compiler.limits.exhausted(said) or what} on {self._module.name}",
            process.tail(said, 5),
            f"  $ {self._reproducer()}",
        ]
        return CompileError("\n".join(filter(None, lines)))

    def _reproducer(self) -> str:
        """Clang alone if no decision of ours had a part. Else the requests, kept in the cache."""
        undecided = all(each["op"] in ("baseline", "end") for each in self._context)
        if undecided and not self._module.pipeline:
            return shlex.join([*self._compiler.command(self._module), "-o", "/dev/null"])
        kept = {name: Policy.of(network).to_bytes() for network, name in self._networks.items()}
        kept["requests"] = "".join(f"{json.dumps(each)}\n" for each in self._context).encode()
        digest = hashlib.sha256(b"".join(kept.values())).hexdigest()
        folder = files.cache_root() / "failures" / digest[:16]
        with contextlib.suppress(OSError):  # A read-only cache must not end the run.
            for name, content in kept.items():
                files.write_bytes(folder / name, content)
        argv = ["env", *map("=".join, _settings(self._module).items()), *self._argv]
        return f"{process.command_line(argv, folder)} < requests"
