"""What an episode's object is worth."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlinline.compile import CompileError, Compiler, Session
from mlinline.corpus import Corpus, Module, Program
from mlinline.env.episodes import Ending
from mlinline.linkmodel.atoms import Atom
from mlinline.linkmodel.link import Linked
from mlinline.support import files, process, timing

REWARDS = tuple(
    measure + suffix
    for measure in ("linked", "object", "instructions", "runtime")
    for suffix in ("", "-oz")
)


@dataclass(frozen=True)
class Runtime:
    """How to time a program. `{binary}` stands for it, and the word `{objects}` for its objects."""

    run: Sequence[str]
    link: Sequence[str] = ()  # Default: the toolchain's clang++, with no option.
    repeats: int = 5


class Judge:
    """Measures a module's object in its program, whose other modules stay as at -Oz."""

    def __init__(self, corpus: Corpus, compiler: Compiler, runtime: Runtime | None) -> None:
        self._corpus, self._compiler, self._runtime = corpus, compiler, runtime
        self._baselines: dict[Program, list[tuple[list[Atom], bytes]]] = {}
        self._linked_bytes: dict[Program, int] = {}

    def costs(
        self, measure: str, module: Module, ending: Ending, baseline: Ending
    ) -> tuple[float, float]:
        """The episode's cost, and that of -Oz."""
        if measure == "object":
            return ending.object_bytes, baseline.object_bytes
        if measure == "instructions":
            return ending.instructions, baseline.instructions
        program = next(each for each in self._corpus.programs if module in each.modules)
        if program not in self._baselines:
            compiled = process.in_parallel(self._compile, program.modules, process.default_jobs())
            self._baselines[program] = list(compiled)
            self._linked_bytes[program] = Linked(
                [row[0] for row in self._baselines[program]], program.link
            ).size
        before = self._baselines[program]
        after = list(before)
        after[program.modules.index(module)] = ending.atoms, ending.content
        if measure == "linked":
            return Linked([row[0] for row in after], program.link).size, self._linked_bytes[program]
        return self._time([row[1] for row in after], [row[1] for row in before])

    def _compile(self, module: Module) -> tuple[list[Atom], bytes]:
        try:
            with Session.open(self._compiler, module) as session:
                return session.baseline().atoms, session.object_file.read_bytes()
        except CompileError:
            if self._runtime:
                raise
            return [], b""  # It is missing from both sides of the estimate alike.

    def _time(self, *sides: list[bytes]) -> tuple[float, float]:
        assert self._runtime
        link = self._runtime.link or [f"{self._compiler.clang}++", "{objects}", "-o", "{binary}"]
        with files.scratch() as scratch:
            commands = []
            for side, contents in enumerate(sides):
                binary = f"{scratch}/program{side}"
                objects = [f"{binary}.{number}.o" for number in range(len(contents))]
                for path, content in zip(objects, contents, strict=True):
                    files.put(Path(path), content)
                words = []
                for word in link:
                    words += objects if word == "{objects}" else [word.replace("{binary}", binary)]
                process.run(
                    words, "cannot link the program. Give a link command with its libraries."
                )
                argv = [word.replace("{binary}", binary) for word in self._runtime.run]
                commands.append(timing.Command(argv, Path.cwd()))
            ours, theirs = map(
                statistics.median, timing.interleaved(commands, self._runtime.repeats)
            )
        return ours, theirs
