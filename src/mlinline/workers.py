"""Runs a task for each module, in worker processes."""

import multiprocessing
import os
import resource
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, Self, TypeVar

import threadpoolctl

from mlinline.corpus.store import Module
from mlinline.errors import MlinlineError
from mlinline.rollout import CompileError, Compiler, Session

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
        with threadpoolctl.threadpool_limits(1), compiler.open(module) as session:
            result = task(session, order)
    except CompileError as error:
        result = error
    return result, _cpu_s() - started_s


def _start_worker() -> None:
    """The parent decides what Ctrl-C means. A worker only must not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch_parent, daemon=True).start()


def _perform_locally(*arguments: Any) -> tuple[Any, float]:
    """On SIGTERM, unwind the session before dying, which ends its Clang and removes its files."""

    def unwind(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise SystemExit

    try:
        signal.signal(signal.SIGTERM, unwind)
        try:
            return perform(*arguments)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except SystemExit:
        os._exit(1)


class Workers:
    """A pool of processes. Results depend on the tasks alone, never on the number of jobs."""

    _lost: tuple[type[BaseException], ...] = (futures.BrokenExecutor,)

    def __init__(self, compiler: Compiler, jobs: int) -> None:
        self.compiler = compiler
        self.cpu_s = 0.0  # Spent on finished tasks, by workers and their compilers.
        # Forking a process that has loaded JAX can deadlock.
        context = multiprocessing.get_context("spawn")
        self._pool: Any = futures.ProcessPoolExecutor(jobs, context, _start_worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # The public terminate_workers() comes only with Python 3.14.
        for worker in list((self._pool._processes or {}).values()):
            worker.terminate()
        self._pool.shutdown(cancel_futures=True)

    def _submit(
        self, task: Callable[[Session, Any], Any], module: Module, order: Any, again: bool
    ) -> futures.Future[tuple[Any, float] | None]:
        """Start a task. If its worker answers None, it is submitted `again`."""
        return self._pool.submit(_perform_locally, task, self.compiler, module, order)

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
