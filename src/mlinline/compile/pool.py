"""What a pool of workers is, and what its kinds share."""

import contextlib
import resource
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, NamedTuple, Protocol, TypeVar

from mlinline.compile.rollout import Session
from mlinline.compile.server import CompileError, Compiler
from mlinline.corpus import Module

_Order = TypeVar("_Order")
_Result = TypeVar("_Result")

Task = Callable[[Session, Any], Any]
Answer = futures.Future[tuple[Any, float] | None]
"""What `perform` returns. None asks for the task to be submitted again."""

_POLL_S = 2.0


class Shard(NamedTuple):
    """One of the equal parts into which a round divides a large module's flips."""

    number: int
    of: int


WHOLE = Shard(0, 1)


class WorkerPool(Protocol):
    """Results depend on the tasks alone, never on the pool or its size."""

    compiler: Compiler
    cpu_s: float  # Spent on finished tasks, by workers and their compilers.

    def size(self) -> int:
        """How many tasks can run at once."""

    def submit(self, task: Task, module: Module, order: Any, again: bool) -> Answer: ...

    def result(self, answer: Answer) -> tuple[Any, float] | None:
        """Raises MlinlineError if the task was lost."""

    def check_alive(self) -> None:
        """Called while no result comes. Raises MlinlineError if none ever will."""

    def close(self) -> None: ...


class OutOfTime(Exception):
    """The deadline passed. `done` holds the results so far, by their orders' positions."""

    def __init__(self, done: dict[int, Any]) -> None:
        self.done = done


class _Held(threading.local):
    """A worker's session on a large module, which its next task is likely to want too."""

    def __init__(self) -> None:
        self.stack = contextlib.ExitStack()
        self.sessions: dict[tuple[Compiler, Module], Session] = {}

    def session(self, compiler: Compiler, module: Module) -> Session:
        if (compiler, module) not in self.sessions:
            self.release()
            self.sessions[compiler, module] = self.stack.enter_context(
                Session.open(compiler, module)
            )
        return self.sessions[compiler, module]

    def release(self) -> None:
        self.sessions.clear()
        self.stack.close()

    @property
    def cpu_s(self) -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        waiting_s = sum(session.server.cpu_s for session in self.sessions.values())
        return waiting_s + sum(usage.ru_utime + usage.ru_stime for usage in usages)


_HELD = _Held()


def perform(task: Task, compiler: Compiler, module: Module, order: Any) -> tuple[Any, float]:
    """Return the task's result or Clang's failure, and the CPU seconds that it took."""
    import threadpoolctl  # Late: only workers need it.

    started_s, keep = _HELD.cpu_s, False
    try:
        # Idle BLAS threads spin, on cores that Clang needs.
        with threadpoolctl.threadpool_limits(1):
            result = task(_HELD.session(compiler, module), order)
        keep = getattr(order, "shard", WHOLE) != WHOLE
    except CompileError as error:
        result = error
    finally:
        if not keep:
            _HELD.release()
    return result, _HELD.cpu_s - started_s


def each(
    pool: WorkerPool,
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
    running = {pool.submit(task, *orders[i], again=False): i for i in by_size}
    while running:
        left_s = _POLL_S if deadline is None else deadline - time.monotonic()
        if left_s <= 0:
            raise OutOfTime(results)
        done, _ = futures.wait(running, min(left_s, _POLL_S), futures.FIRST_COMPLETED)
        if not done:
            pool.check_alive()
        for future in done:
            i = running.pop(future)
            if answer := pool.result(future):
                results[i] = answer[0]
                pool.cpu_s += answer[1]
            else:
                running[pool.submit(task, *orders[i], again=True)] = i
        tick(len(results))
    return [results[i] for i in range(len(orders))]
