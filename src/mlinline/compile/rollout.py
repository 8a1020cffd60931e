"""Compiles a module under a network, in the real Clang.

The server greets with its feature names and the module's functions, whose positions stand for
them from then on. A request names its operation, and for a compile a network, a script and the
files to write. The reply is the object's atoms, or a failed compile's exit code or signal.
"""

import contextlib
import enum
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlinline.compile.server import Compiler, Server
from mlinline.corpus.store import Module
from mlinline.errors import MlinlineError
from mlinline.linkmodel.atoms import Atom
from mlinline.model.features import ALL_FEATURES, padded
from mlinline.model.network import SCORE_UNIT, Network
from mlinline.support import files

DECISION = np.dtype(
    [
        ("caller", np.int64),  # -1 for a function that the optimiser created
        ("callee", np.int64),
        ("action", np.int64),
        ("features", np.int64, len(ALL_FEATURES)),
    ]
)

Pair = tuple[int, int]
"""A caller and a callee."""


class Action(enum.IntEnum):
    """What becomes of a call. The values are those of a decision's `action`."""

    KEEP = 0
    INLINE = 1

    @property
    def opposite(self) -> "Action":
        return Action(1 - self)


Answers = tuple[Action, ...]
"""For a pair's calls, in the order asked. The last one repeats."""

Script = Mapping[Pair, Answers]
"""Fixed answers. A call that a rule decides uses up its answer, and ignores it."""

_FIXED = 2  # Added to an action that was not the network's to take.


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
    fixed: NDArray[np.void]  # The decisions that a rule took from the network.
    logged: NDArray[np.void]  # Both kinds, in the order taken.
    outlined: Sequence[str] = ()  # The machine outliner's functions: `native/objects/Outlined.h`.


class Note(NamedTuple):
    """What explains a decision."""

    heuristic: bool
    place: str  # "file:line:column", if the module has debug information.
    rule: str  # The rule that decided, or "" if the network did.
    own_answer: bool  # What the network says, or would have said but for the rule.


def _lines(script: Script) -> list[tuple[int, int, str]]:
    """The server reads answers as a string of digits."""
    return [(*pair, "".join(map(str, answers))) for pair, answers in script.items()]


def _rollout(
    log: bytes, atoms: list[Atom], text_bytes: int, outlined: Sequence[str] = ()
) -> Rollout:
    logged = np.frombuffer(log, DECISION).copy()
    ruled = logged["action"] >= _FIXED
    logged["action"] %= _FIXED
    return Rollout(logged[~ruled], atoms, text_bytes, logged[ruled], logged, outlined)


class Session:
    @staticmethod
    @contextlib.contextmanager
    def open(compiler: Compiler, module: Module) -> Iterator["Session"]:
        """Start a Clang that holds the module, ready to compile it many times."""
        with Server.start(compiler, module) as server:
            greeting = server.reply()
            if tuple(greeting["features"]) != ALL_FEATURES:
                raise MlinlineError(
                    f"{compiler.clang} has other inlining features than LLVM 19 to 22. "
                    "Choose one of those with --llvm."
                )
            yield (session := Session(server, [Function(*row) for row in greeting["functions"]]))
            session._stop_slicing()

    def __init__(self, server: Server, functions: list[Function]) -> None:
        self.server, self.functions = server, functions
        # A worker keeps a large module's session, so that its next task need not repeat these.
        self._base: tuple[str, Rollout] | None = None
        self._sliced: tuple[Script, Sequence[str]] | None = None
        self._first_slice: tuple[object, list[Atom]] | None = None

    @property
    def labels(self) -> list[str]:
        """What to show for each number in a decision, of which -1 is the last."""
        return [*(function.symbol for function in self.functions), "(made by the optimiser)"]

    @property
    def object_file(self) -> Path:
        """The object of the latest compile."""
        return self.server.scratch / "module.o"

    def baseline(self) -> Rollout:
        """Compile with LLVM's own advisor, as if there were no plugin. It logs no decisions."""
        return self._compile("baseline")

    def compile(self, network: Network | None, script: Script | None = None) -> Rollout:
        """Compile, asking `script` first and then `network`, or the heuristic if that is None."""
        stored = network and self.server.stored(network)
        return self._compile("compile", policy=stored, script=_lines(script or {}))

    def inline(self, network: Network, script: Script) -> Rollout:
        """The decisions of `compile`, in less than half of its time. There is no object."""
        self._stop_slicing()
        stored = self.server.stored(network)
        self.server.ask("compile", log="log", policy=stored, script=_lines(script))
        return _rollout((self.server.scratch / "log").read_bytes(), [], 0)

    def base(self, network: Network) -> Rollout:
        """What `compile` gives for the network alone. It is not done twice in a row."""
        if not self._base or self._base[0] != network.digest:
            self._base = network.digest, self.compile(network)
        return self._base[1]

    def annotate(self, network: Network, *, ruled: bool = False) -> tuple[Rollout, list[Note]]:
        """Compile, and return a note for each of `decisions`, or with `ruled` each of `logged`."""
        stored = self.server.stored(network)
        rollout = self._compile("compile", policy=stored, script=[], notes="notes")
        lines = (self.server.scratch / "notes").read_bytes().splitlines()
        notes = [Note(*json.loads(line)) for line in lines]
        return rollout, [note for note in notes if ruled or not note.rule]

    def sample(self, network: Network, temperature: float, seed: int) -> Rollout:
        """Compile, drawing each decision with the chance that the network's score gives it."""
        draws = {"noise": temperature * SCORE_UNIT, "seed": seed, "script": []}
        return self._compile("compile", policy=self.server.stored(network), **draws)

    def slicing(self, script: Script, wanted: Set[int], outlined: Sequence[str] = ()) -> list[Atom]:
        """Optimise each function once under `script`, for `slice`. Returns the code of `wanted`.

        Slices are not outlined. Where one has a sequence of `outlined`, that counts as a call.
        """
        if self._sliced != (script, outlined):
            self._stop_slicing()
            self.server.ask("slicing", "ready", script=_lines(script), outlined=outlined)
            self._sliced = script, outlined
        if not self._first_slice or self._first_slice[0] != wanted:
            own = {pair: answers for pair, answers in script.items() if pair[0] in wanted}
            self._first_slice = wanted, self.slice(own, wanted, wanted, ())
        return self._first_slice[1]

    def _stop_slicing(self) -> None:
        if self._sliced is not None and not self.server.has_failed:
            self.server.ask("end")
        self._sliced = self._first_slice = None

    def slice(
        self, script: Script, rebuild: Iterable[int], emit: Iterable[int], known: Iterable[int]
    ) -> list[Atom]:
        """Optimise the functions `rebuild` again under `script`, which is silent for "no".

        Code is generated for `emit`, and for what that refers to unless it is `known`.
        """
        sets = {"rebuild": list(rebuild), "emit": list(emit), "known": list(known)}
        return self._compile("slice", script=_lines(script), **sets).atoms

    def decide(self, network: Network, features: NDArray[np.int64]) -> NDArray[np.bool_]:
        """What the plugin's own inference answers for each row of `features`."""
        files.put(self.server.scratch / "rows", padded(features).tobytes())
        reply = self.server.ask("decide", policy=self.server.stored(network), rows="rows")
        return np.frombuffer(reply["actions"].encode(), np.uint8) == ord("1")

    def _compile(self, op: str, **arguments: object) -> Rollout:
        if op != "slice":
            self._stop_slicing()
        reply = self.server.ask(op, "atoms", object=self.object_file.name, log="log", **arguments)
        log = (self.server.scratch / "log").read_bytes() if op == "compile" else b""
        return _rollout(
            log,
            [Atom(*row) for row in reply["atoms"]],
            reply["text_bytes"],
            reply.get("outlined", ()),
        )
