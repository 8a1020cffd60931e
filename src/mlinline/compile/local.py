"""A pool of worker processes on this machine."""

import contextlib
import multiprocessing
import os
import pickle
import queue
import shutil
import tempfile
import threading
from concurrent import futures
from multiprocessing.connection import Connection
from typing import Any

from mlinline.compile.pool import Answer, Task, perform
from mlinline.compile.server import CompileError, Compiler
from mlinline.corpus import Module
from mlinline.support import process


def _serve(pipe: Connection, scratch: str) -> None:
    """A worker's life. The parent decides what a signal means; a worker must not outlive it."""
    os.setsid()
    tempfile.tempdir = scratch

    def watch_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        for _ in range(2):  # The main thread may just have been starting a Clang.
            process.kill_tree(os.getpid())
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    watcher = threading.Thread(target=watch_parent)
    watcher.start()
    with contextlib.suppress(EOFError, OSError):
        while True:
            request = pipe.recv_bytes()
            try:
                answer: Any = perform(*pickle.loads(request))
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
        if self._process.is_alive() and self._process.pid:
            process.kill_tree(self._process.pid)
        self._process.join()
        shutil.rmtree(self._scratch, ignore_errors=True)


class LocalPool:
    def __init__(self, compiler: Compiler, jobs: int) -> None:
        self.compiler, self.cpu_s, self._jobs = compiler, 0.0, jobs
        self._pool = futures.ThreadPoolExecutor(jobs)
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._all: list[_Worker] = []
        self._hiring, self._closed = threading.Lock(), False

    def size(self) -> int:
        return self._jobs

    def close(self) -> None:
        with self._hiring:
            self._closed = True
        for worker in self._all:
            worker.kill()
        self._pool.shutdown(cancel_futures=True)

    def _perform(self, task: Task, module: Module, order: Any) -> tuple[Any, float]:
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

    def submit(self, task: Task, module: Module, order: Any, again: bool) -> Answer:
        return self._pool.submit(self._perform, task, module, order)

    def result(self, answer: Answer) -> tuple[Any, float] | None:
        return answer.result()

    def check_alive(self) -> None:
        """A dead worker is noticed at once, by the thread that waits for it."""
