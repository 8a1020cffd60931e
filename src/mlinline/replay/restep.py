"""Runs a recorded step again, on objects and programs that were made anew."""

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

from mlinline.record import in_place
from mlinline.record.recording import Command, Recording
from mlinline.replay.mirror import Mirror
from mlinline.sandbox import seal
from mlinline.support import MlinlineError, process

_TIMEOUT_S = 3600


class StepFailed(MlinlineError):
    """It ran, and gave no output."""


class Steps:
    def __init__(self, stored: Recording, new_folder: Callable[[], Path]) -> None:
        self._stored, self._new_folder = stored, new_folder
        self._checker = in_place.Checker()
        self._as_recorded: dict[Command, Path | None] = {}

    def run(self, step: Command, contents: Mapping[str, Path]) -> Path:
        """Return its output. It runs as written, and finds `contents` under their old names."""
        self._checker.require_unchanged(step.in_place, name := step.name or step.output)
        output, code, said = self._attempt(step, contents)
        line = f"  $ {shlex.join(step.argv)[:2000]}"
        # It may have swallowed the refusal. That is harmless only if its output does not show it.
        if (deeds := seal.deeds_in(said)) and not (output and self._recorded_output(step)):
            raise MlinlineError(
                f"cannot make {name} again, so there is no verdict: its step needs to {deeds[0]}, "
                "and a repeated command may not reach outside. Record a build that leaves out the "
                f"upload, download or device, or has it in a command of its own.\n{line}"
            )
        if not output:
            fault = f"exits with {code}" if code else "does not write it"
            raise StepFailed(
                f"cannot make {name} again, so there is no verdict: the build's step {fault}. "
                "Check that its tools, files and variables are as when it was recorded.\n"
                f"{line}\n{process.tail(said)}"
            )
        return output

    def _recorded_output(self, step: Command) -> Path | None:
        """What it gives from its recorded inputs, if that is what it gave in the build."""
        if step not in self._as_recorded:
            contents = {}
            for name, digest in step.inputs.items():
                maker, file = self._stored.maker(name, digest, step), self._stored.file(digest)
                if not file.exists() and maker in self._stored.steps and maker:
                    file = self._recorded_output(maker) or file
                contents[name] = file
            is_whole = all(each.exists() for each in contents.values())
            output = self._attempt(step, contents)[0] if is_whole else None
            is_same = output and in_place.digest_at(str(output)) == step.digest
            self._as_recorded[step] = output if is_same else None
        return self._as_recorded[step]

    def _attempt(self, step: Command, contents: Mapping[str, Path]) -> tuple[Path | None, int, str]:
        """Its output if it succeeds, its exit code, and what it printed."""
        mirror = Mirror(self._new_folder(), step, {})
        for name, content in contents.items():
            # A copy, since it may be edited in place. It may also be a program.
            mirror.write(name, content.read_bytes()).chmod(0o700)
        within, output = mirror.boundary.with_layer(), mirror.place(step.output)
        if not output.exists():  # Or a tool that finds the old one up to date would write nothing.
            within.as_layer().hide(mirror.original(str(output)))
        folder = step.directory if Path(step.directory).is_dir() else mirror.directory
        done = process.attempt(
            step.argv, cwd=Path(folder), env=step.env, timeout_s=_TIMEOUT_S, within=within
        )
        succeeded = not done.returncode and output.is_file()
        return output if succeeded else None, done.returncode, done.stdout
