"""The environment itself."""

import copy
import weakref
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mlinline.compile import CompileError, Compiler
from mlinline.corpus import Module, extract
from mlinline.env import episodes
from mlinline.env.episodes import Ending, Player
from mlinline.env.rewards import REWARDS, Judge, Runtime
from mlinline.env.state import State
from mlinline.model import FEATURES
from mlinline.support import MlinlineError
from mlinline.toolchain import llvm as toolchains

_WARM_MODULES = 8  # Each keeps a Clang waiting.
_INT64 = np.iinfo(np.int64)

_Step = tuple[Any, float, bool, bool, dict[str, Any]]


def _uri(name: str) -> str:
    return name if "://" in name else f"benchmark://corpus/{quote(name, errors='surrogateescape')}"


def _close_all(players: dict[Module, Player]) -> None:
    while players:
        players.popitem()[1].close()


class InlineEnv(gymnasium.Env[Any, Any]):
    """An episode compiles one module. Action 1 inlines the call at hand, and 0 keeps it."""

    def __init__(
        self,
        corpus: str | Path,
        benchmark: str | None = None,
        observation: str = "vector",
        reward: str = "linked-oz",
        runtime: Runtime | None = None,
        llvm: str | Path | None = None,
    ) -> None:
        for value, known in ((observation, ("vector", "named")), (reward, REWARDS)):
            if value not in known:
                raise MlinlineError(f"{value!r} is unknown. Choose one of {', '.join(known)}.")
        self._measure, _, self._against_oz = reward.partition("-")
        if (self._measure == "runtime") != bool(runtime):
            raise MlinlineError(
                "a runtime reward and a run command go together. Give both or neither."
            )
        toolchain = toolchains.find(Path(llvm) if llvm else None)
        loaded, self._compiler = extract.load(Path(corpus), toolchain), Compiler.of(toolchain)
        self._judge = Judge(loaded, self._compiler, runtime)
        self._modules = {_uri(module.name): module for module in loaded.modules}
        self._chosen = benchmark and self._known(benchmark)
        self._named = observation == "named"
        self.action_space = spaces.Discrete(2)
        self.observation_space = (
            spaces.Dict(
                [(name, spaces.Box(_INT64.min, _INT64.max, (), np.int64)) for name in FEATURES]
            )
            if self._named
            else spaces.Box(_INT64.min, _INT64.max, (len(FEATURES),), np.int64)
        )
        self._begin_life()

    def _begin_life(self) -> None:
        self._players: dict[Module, Player] = {}
        weakref.finalize(self, _close_all, self._players)
        self._player: Player | None = None  # While an episode is under way.
        self._benchmark = ""

    @property
    def benchmarks(self) -> list[str]:
        """The URI of each module."""
        return list(self._modules)

    def _known(self, benchmark: str) -> str:
        """Takes a module's name as well."""
        benchmark = _uri(benchmark)
        if benchmark not in self._modules:
            raise MlinlineError(
                f"the corpus has no {benchmark}. It has, for one, {self.benchmarks[0]}."
            )
        return benchmark

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start `options["benchmark"]`, else the environment's own, else a random one."""
        super().reset(seed=seed)
        self._player, fault = None, "it has no call that Clang could inline"
        wanted = (options or {}).get("benchmark", self._chosen)
        if wanted:
            choices = [self._known(wanted)]
        else:
            choices = self.np_random.permutation(self.benchmarks).tolist()
        for benchmark in choices:
            try:
                if self._start(benchmark):
                    return self._observation(), self._info()
            except CompileError as error:
                fault = str(error)
        raise MlinlineError(f"cannot start {wanted or 'any benchmark'}: {fault}. Choose another.")

    def _start(self, benchmark: str) -> bool:
        module = self._modules[benchmark]
        is_warm = module in self._players
        player = self._players.pop(module, None) or Player(
            self._compiler, module, self._measure == "instructions"
        )
        self._players[module] = player
        if len(self._players) > _WARM_MODULES:
            self._players.pop(next(iter(self._players))).close()
        if not player.has_decisions:
            return False
        try:
            question = player.start()
        except CompileError:
            self._players.pop(module).close()
            if is_warm:  # Its Clang died while it waited.
                return self._start(benchmark)
            raise
        assert not isinstance(question, Ending)
        self._player, self._benchmark = player, benchmark
        self._actions: list[str] = []
        self._checksum = 0
        self._object_bytes: int | None = None
        self._ask(question)
        return True

    def _ask(self, question: NDArray[np.int64]) -> None:
        self._question = question
        self._checksum = zlib.crc32(question[episodes.FIRST_FEATURE :].tobytes(), self._checksum)

    def _observation(self) -> Any:
        values = self._question[episodes.FIRST_FEATURE :].copy()
        return {name: values[i, ...] for i, name in enumerate(FEATURES)} if self._named else values

    def _info(self) -> dict[str, Any]:
        assert self._player
        names, question = self._player.names, self._question
        return {
            "benchmark": self._benchmark,
            "heuristic": int(question[episodes.HEURISTIC]),
            "caller": names[question[episodes.CALLER]],
            "callee": names[question[episodes.CALLEE]],
        }

    def step(self, action: Any) -> _Step:
        if not (player := self._player):
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset().")
        if action not in (0, 1):
            raise MlinlineError(f"{action!r} is not an action. Give 1 to inline, or 0.")
        module, count = self._modules[self._benchmark], self._question[episodes.INSTRUCTIONS]
        try:
            outcome = player.answer(bool(action))
        except CompileError as error:
            self._player = None
            self._players.pop(module).close()
            reason = str(error).partition("\n  $ ")[0]
            info: dict[str, Any] = {"benchmark": self._benchmark, "reason": reason}
            return self._observation(), 0.0, False, True, info
        self._actions.append("1" if action else "0")
        if not isinstance(outcome, Ending):
            self._ask(outcome)
            reward = 0.0 if self._against_oz else float(count - outcome[episodes.INSTRUCTIONS])
            return self._observation(), reward, False, False, self._info()

        self._player, self._object_bytes = None, outcome.object_bytes
        cost, oz = self._judge.costs(self._measure, module, outcome, player.baseline)
        # A module can change only its own part of a program's size.
        scale = player.baseline.object_bytes if self._measure == "linked" else oz
        reward = (oz - cost) / (scale or 1) if self._against_oz else float(count - cost)
        info = {"benchmark": self._benchmark, "cost": cost, "oz_cost": oz}
        return self._observation(), reward, True, False, info

    def multistep(self, actions: Iterable[int]) -> _Step:
        """Take the actions until they or the episode end. The reward is their sum."""
        total, last = 0.0, None
        for action in actions:
            last = self.step(action)
            total += last[1]
            if last[2] or last[3]:
                break
        if not last:
            raise MlinlineError("there are no actions. Give at least one.")
        return last[0], total, last[2], last[3], last[4]

    @property
    def state(self) -> State:
        if not self._benchmark:
            raise gymnasium.error.ResetNeeded("There has been no episode. Call reset().")
        return State(self._benchmark, "".join(self._actions), self._checksum, self._object_bytes)

    def replay(self, state: State) -> _Step:
        """Go to a saved state. Raises MlinlineError unless every observation and the size recur."""
        observation, info = self.reset(options={"benchmark": state.benchmark})
        last = observation, 0.0, False, False, info
        if state.actions:
            last = self.multistep(map(int, state.actions))
        if self.state != state:
            raise MlinlineError(
                f"the saved state of {state.benchmark} does not recur. "
                "Use the corpus and the Clang that it was made with."
            )
        return last

    def fork(self) -> "InlineEnv":
        """An independent environment at the same point of the same episode."""
        other = copy.copy(self)
        other._begin_life()
        other.np_random = copy.deepcopy(self.np_random)
        if self._benchmark:
            other.replay(self.state)
        return other

    def close(self) -> None:
        self._player = None
        _close_all(self._players)
