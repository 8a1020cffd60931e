"""Runs a task for each module, in worker processes."""

import multiprocessing
import os
import resource
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Self, TypeVar

from mlinline.corpus.store import Module
from mlinline.errors import MlinlineError
from mlinline.rollout import CompileError, Compiler, Session

_Order = TypeVar("_Order")
_Result = TypeVar("_Result")


class OutOfTime(Exception):
    """The deadline passed before every module was done."""


def _start_worker() -> None:
    # The parent decides what Ctrl-C means. A worker only must not outlive it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _abandon)

    def watch_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch_parent, daemon=True).start()


_busy = False


def _abandon(*_: object) -> None:
    if _busy:
        raise SystemExit  # Unwinds the session, which ends its Clang and removes its files.
    os._exit(1)


def _cpu_s() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _perform(
    task: Callable[[Session, Any], Any], compiler: Compiler, module: Module, order: Any
) -> tuple[Any, float]:
    global _busy
    started_s = _cpu_s()
    try:
        _busy = True
        with compiler.open(module) as session:
            result = task(session, order)
    except CompileError as error:
        result = error
    except SystemExit:
        os._exit(1)
    finally:
        _busy = False
    return result, _cpu_s() - started_s


class Workers:
    """A pool of processes. Results depend on the tasks alone, never on the number of jobs."""

    def __init__(self, compiler: Compiler, jobs: int) -> None:
        self.compiler = compiler
        self.cpu_s = 0.0  # Spent on finished tasks, by workers and their compilers.
        # Forking a process that has loaded JAX can deadlock.
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(jobs, context, _start_worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in list((self._pool._processes or {}).values()):
            worker.terminate()
        self._pool.shutdown(cancel_futures=True)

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
        futures: dict[Future[tuple[Any, float]], int] = {
            self._pool.submit(_perform, task, self.compiler, *orders[i]): i for i in by_size
        }
        results: dict[int, _Result | CompileError] = {}
        try:
            for future in as_completed(futures, deadline and max(0, deadline - time.monotonic())):
                results[futures[future]], cpu_s = future.result()
                self.cpu_s += cpu_s
                tick(len(results))
        except TimeoutError:
            raise OutOfTime from None
        except BrokenProcessPool as error:
            raise MlinlineError(
                "a worker process was killed, perhaps for want of memory. Try fewer --jobs."
            ) from error
        return [results[i] for i in range(len(orders))]
