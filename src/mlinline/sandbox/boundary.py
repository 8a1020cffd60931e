"""Keeps a command that we run on the user's behalf from having any effect outside our folders.

There are two ways. The kernel's Landlock refuses other writes, and costs nothing. A Layer takes
them in the user's files' place, so that the command does not notice, and costs a tracer. A command
gets the first unless it needs the second, or the kernel has no Landlock.

Both ways also seal the command off from the network, from devices and from other processes. Only
a tracer can say what was refused: see `seal.deeds_in`.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlinline.sandbox import landlock, syscalls
from mlinline.sandbox.layer import Layer

_LAYERED = Path(__file__).with_name("layered.py")


@dataclass(frozen=True)
class Boundary:
    folder: Path  # Ours. It also takes the command's temporary files.
    also: tuple[Path, ...] = ()  # More folders and files that it may change.
    layer: Path | None = None  # The layer's root, if that is not to be a new folder in `folder`.
    needs_layer: bool = False
    # A build that the user asks for, unlike one that we repeat, may use the network and the like.
    may_reach_out: bool = False

    @property
    def root(self) -> Path:
        return self.layer or self.folder / "layer"

    @property
    def own(self) -> list[str]:
        return [os.path.realpath(each) for each in (self.folder, *self.also)]

    @property
    def env(self) -> dict[str, str]:
        return {"TMPDIR": os.path.abspath(self.folder)}

    @property
    def is_layered(self) -> bool:
        needs_tracer = self.needs_layer or self.may_reach_out
        return syscalls.IS_KNOWN and (needs_tracer or not landlock.is_available())

    def with_layer(self) -> "Boundary":
        return replace(self, needs_layer=True)

    def allowing(self, *more: Path) -> "Boundary":
        return replace(self, also=(*self.also, *more))

    def as_layer(self) -> Layer:
        """For a caller that traces the command itself."""
        return Layer(str(self.root), self.own)

    def start(self, argv: Sequence[str | Path], **how: Any) -> "subprocess.Popen[Any]":
        """As subprocess.Popen."""
        how["env"] = {**(how.get("env") or os.environ), **self.env}
        if self.is_layered:
            kind = "open" if self.may_reach_out else "sealed"
            python = [sys.executable, "-I", "-S"]
            lead = [*python, _LAYERED, kind, self.root.absolute(), *self.own, "--"]
            return subprocess.Popen([*map(str, lead), *argv], **how)
        if not landlock.is_available():  # Not Linux on a machine that we know.
            return subprocess.Popen(argv, **how)

        def restricted() -> "subprocess.Popen[Any]":
            landlock.hold_in(self.own)
            return subprocess.Popen(argv, **how)

        # Restrictions last as long as the thread that took them, and its children inherit them.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(restricted).result()
