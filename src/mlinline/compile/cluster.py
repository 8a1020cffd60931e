"""Runs the modules' tasks on Dask distributed workers, which share no files with us."""

import functools
import hashlib
import time
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlinline.compile.pool import Answer, Task, perform
from mlinline.compile.server import Compiler
from mlinline.corpus import Module
from mlinline.support import Limits, MlinlineError, files
from mlinline.toolchain import llvm

_CONNECT_S = 15
_WORKERLESS_S = 60


@functools.cache
def _toolkit_digest() -> str:
    package = Path(__file__).parents[1]
    sources = sorted(path for path in package.rglob("*") if path.suffix in (".py", ".cpp", ".h"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


@functools.cache
def _worker_compiler(banner: str, toolkit_digest: str) -> Compiler:
    """Anything but the same code and the same Clang could give another policy."""
    if toolkit_digest != _toolkit_digest():
        raise MlinlineError("a worker has another version of mlinline. Install this one on each.")
    toolchain = llvm.find()
    if toolchain.banner != banner:
        raise MlinlineError(
            f"a worker has {toolchain.banner}, and this run uses {banner}. "
            "Start each worker with MLINLINE_LLVM set to the same LLVM."
        )
    return Compiler.of(toolchain)


def _perform_remotely(
    task: Task,
    versions: tuple[str, str],
    limits: Limits,
    module: Module,
    digest: str,
    order: Any,
    sizes: dict[str, int],
    contents: dict[str, bytes],
) -> tuple[Any, float] | None:
    """Returns None to ask for the module's files, which it then keeps under their digests."""
    compiler = replace(_worker_compiler(*versions), limits=limits)
    root = files.cache_root() / "modules"
    for name, size in sizes.items():
        if not (root / name).is_file() or (root / name).stat().st_size != size:
            if not contents:
                return None
            files.write_bytes(root / name, contents[name], files.PRIVATE)
    return perform(task, compiler, replace(module, bitcode=root / f"{digest}.bc", root=root), order)


class ClusterPool:
    """The workers of the scheduler at `address`. Dask moves a dead worker's tasks to another."""

    def __init__(self, compiler: Compiler, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise MlinlineError(
                "--cluster needs Dask. Install mlinline with its `cluster` extra."
            ) from error
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise MlinlineError(
                f"cannot reach a Dask scheduler at {address}: {error}. "
                "Start one with `dask scheduler`, and give the address that it prints."
            ) from error
        self.compiler, self.cpu_s = compiler, 0.0
        self._pool: Executor = self._client.get_executor(pure=False)
        self._address, self._staffed_at = address, time.monotonic()
        self._lost = (distributed.KilledWorker, distributed.client.FutureCancelledError, OSError)

    def size(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def close(self) -> None:
        self._client.close()

    def submit(self, task: Task, module: Module, order: Any, again: bool) -> Answer:
        paths = {
            f"{module.digest}.bc": module.bitcode,
            **{n: module.root / n for n in module.profiles},
        }
        return self._pool.submit(
            _perform_remotely,
            task,
            (self.compiler.banner, _toolkit_digest()),
            self.compiler.limits,
            module,
            module.digest,
            order,
            {name: path.stat().st_size for name, path in paths.items()},
            {name: path.read_bytes() for name, path in paths.items() if again},
        )

    def result(self, answer: Answer) -> tuple[Any, float] | None:
        try:
            return answer.result()
        except self._lost as error:
            raise MlinlineError(
                f"a worker was lost, perhaps for want of memory: {error} Try fewer at a time."
            ) from error

    def check_alive(self) -> None:
        try:
            staffed = self._client.status == "running" and self._client.nthreads()
        except OSError:
            staffed = False
        if staffed:
            self._staffed_at = time.monotonic()
        elif time.monotonic() - self._staffed_at > _WORKERLESS_S:
            raise MlinlineError(
                f"the cluster at {self._address} has had no worker for {_WORKERLESS_S} s. "
                f"Start some with `dask worker {self._address} --nthreads 1`."
            )
