"""Runs a task for each module, in worker processes."""

import contextlib
import multiprocessing
import os
import queue
import resource
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

import psutil
import threadpoolctl

from mlinline import process
from mlinline.corpus.store import Module
from mlinline.errors import MlinlineError
from mlinline.rollout import Session
from mlinline.server import CompileError, Compiler

_Order = TypeVar("_Order")
_Result = TypeVar("_Result")

_POLL_S = 2.0


class OutOfTime(Exception):
    """The deadline passed. `done` holds the results so far, by their orders' positions."""

    def __init__(self, done: dict[int, Any]) -> None:
        self.done = done


def _cpu_s() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def perform(
    task: Callable[[Session, Any], Any], compiler: Compiler, module: Module, order: Any
) -> tuple[Any, float]:
    """Return the task's result or Clang's failure, and the CPU seconds that it took."""
    started_s = _cpu_s()
    try:
        # Idle BLAS threads spin, on cores that Clang needs.
        with threadpoolctl.threadpool_limits(1), Session.open(compiler, module) as session:
            result = task(session, order)
    except CompileError as error:
        result = error
    return result, _cpu_s() - started_s


def _serve(pipe: Connection, scratch: str) -> None:
    """A worker's life. The parent decides what a signal means; a worker must not outlive it."""
    os.setsid()
    tempfile.tempdir = scratch

    def watch_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        for _ in range(2):  # The main thread may just have been starting a Clang.
            process.kill_descendants(psutil.Process())
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    watcher = threading.Thread(target=watch_parent)
    watcher.start()
    with contextlib.suppress(EOFError, OSError):
        while True:
            arguments = pipe.recv()
            try:
                answer: Any = perform(*arguments)
            except Exception as error:
                answer = error
            pipe.send(answer)


class _Worker:
    """A process with a pipe of its own, so that killing it at any moment blocks nobody."""

    def __init__(self) -> None:
        # Forking a process that has loaded JAX can deadlock.
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._scratch = tempfile.mkdtemp(prefix="mlinline-")
        self._process = context.Process(target=_serve, args=(theirs, self._scratch), daemon=True)
        self._process.start()
        theirs.close()

    def kill(self) -> None:
        with contextlib.suppress(psutil.Error):
            worker = psutil.Process(self._process.pid)
            worker.send_signal(signal.SIGSTOP)
            process.kill_descendants(worker)
        self._process.kill()
        self._process.join()
        shutil.rmtree(self._scratch, ignore_errors=True)


class Workers:
    """A pool of processes. Results depend on the tasks alone, never on the number of jobs."""

    _lost: tuple[type[BaseException], ...] = ()

    def __init__(self, compiler: Compiler, jobs: int) -> None:
        self.compiler = compiler
        self.cpu_s = 0.0  # Spent on finished tasks, by workers and their compilers.
        self._pool: Any = futures.ThreadPoolExecutor(jobs)
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._all: list[_Worker] = []
        self._hiring, self._closed = threading.Lock(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._hiring:
            self._closed = True
        for worker in self._all:
            worker.kill()
        self._pool.shutdown(cancel_futures=True)

    def _perform(self, task: Any, module: Module, order: Any) -> tuple[Any, float]:
        """If a worker dies, as for want of memory, the module gets one more chance."""
        for _ in range(2):
            with self._hiring:
                if self._closed:
                    break
                if self._idle.empty():
                    self._all.append(_Worker())
                    self._idle.put(self._all[-1])
                worker = self._idle.get()
            try:
                worker.pipe.send((task, self.compiler, module, order))
                answer = worker.pipe.recv()
            except (EOFError, OSError):
                continue
            self._idle.put(worker)
            if isinstance(answer, Exception):
                raise answer
            return answer
        again = process.command_line([*self.compiler.command(module), "-o", os.devnull])
        return CompileError(f"two workers died on {module.name}\n  $ {again}"), 0

    def _submit(
        self, task: Callable[[Session, Any], Any], module: Module, order: Any, again: bool
    ) -> futures.Future[tuple[Any, float] | None]:
        """Start a task. If its worker answers None, it is submitted `again`."""
        return self._pool.submit(self._perform, task, module, order)

    def _check_alive(self) -> None:
        """Called while no result comes."""

    def each(
        self,
        task: Callable[[Session, _Order], _Result],
        orders: Sequence[tuple[Module, _Order]],
        tick: Callable[[int], None] = lambda done: None,
        deadline: float | None = None,
    ) -> list[_Result | CompileError]:
        """Return `task(session, order)` for each module, or the error if Clang failed on it.

        `tick` gets the number done so far. Raises OutOfTime at `deadline`, a monotonic time.
        """
        # The largest go first, so that no core waits for a straggler.
        by_size = sorted(range(len(orders)), key=lambda i: -orders[i][0].bitcode.stat().st_size)
        results: dict[int, _Result | CompileError] = {}
        try:
            running = {self._submit(task, *orders[i], again=False): i for i in by_size}
            while running:
                left_s = _POLL_S if deadline is None else deadline - time.monotonic()
                if left_s <= 0:
                    raise OutOfTime(results)
                done, _ = futures.wait(running, min(left_s, _POLL_S), futures.FIRST_COMPLETED)
                if not done:
                    self._check_alive()
                for future in done:
                    i = running.pop(future)
                    if answer := future.result():
                        results[i] = answer[0]
                        self.cpu_s += answer[1]
                    else:
                        running[self._submit(task, *orders[i], again=True)] = i
                tick(len(results))
        except self._lost as error:
            raise MlinlineError(
                f"a worker was lost, perhaps for want of memory: {error} Try fewer at a time."
            ) from error
        return [results[i] for i in range(len(orders))]
