"""Plays a compile decision by decision. `native/server/Deciders.cpp` is the other end."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlinline.compile import Compiler, Session
from mlinline.corpus import Module
from mlinline.linkmodel.atoms import Atom
from mlinline.model import ALL_FEATURES, FEATURES

INSTRUCTIONS, CALLER, CALLEE, HEURISTIC, FIRST_FEATURE = range(5)
"""Where each stands in a question."""

_QUESTION_BYTES = 1 + 8 * (FIRST_FEATURE + len(ALL_FEATURES))
_OUTPUTS = {"object": "module.o", "count": "count"}


@dataclass(frozen=True)
class Ending:
    atoms: list[Atom]
    object_bytes: int
    instructions: int  # Of IR, after all optimisation.
    content: bytes


class Player:
    """A Clang that waits at the module's first decision, and forks there for each episode."""

    def __init__(self, compiler: Compiler, module: Module, counting: bool) -> None:
        with contextlib.ExitStack() as stack:
            session = stack.enter_context(Session.open(compiler, module))
            self._server = session.server
            self.names = [*(function.symbol for function in session.functions), ""]
            self.baseline = self._ending(self._server.ask("baseline", "atoms", **_OUTPUTS))
            reply = self._server.ask("episodes", counting=counting, **_OUTPUTS)
            self.has_decisions = "ready" in reply
            self._playing = False
            self.close = stack.pop_all().close

    def start(self) -> NDArray[np.int64] | Ending:
        if self._playing:
            self._server.send(b"x")
            self._server.reply()
        self._server.send(b'{"op": "episode", "object": "module.o"}\n')
        return self._next()

    def answer(self, inline: bool) -> NDArray[np.int64] | Ending:
        self._server.send(b"1" if inline else b"0")
        return self._next()

    def _next(self) -> NDArray[np.int64] | Ending:
        self._playing = self._server.peek() == b"Q"
        if self._playing:
            question = self._server.take(_QUESTION_BYTES)[1:]
            return np.frombuffer(question, np.int64, FIRST_FEATURE + len(FEATURES))
        return self._ending(self._server.reply("atoms"))

    def _ending(self, reply: Any) -> Ending:
        scratch = self._server.scratch
        atoms = [Atom(*row) for row in reply["atoms"]]
        instructions = int((scratch / "count").read_text())
        return Ending(atoms, reply["text_bytes"], instructions, (scratch / "module.o").read_bytes())
