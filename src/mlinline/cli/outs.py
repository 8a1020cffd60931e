"""The kinds of output that commands replace at --out, and the check that each makes first."""

import mmap
from dataclasses import dataclass
from pathlib import Path

from mlinline.support import MlinlineError, require_outside, require_replaceable


@dataclass(frozen=True)
class _File:
    what: str
    signs: tuple[bytes, ...]  # One that we wrote holds one of these.

    def require(self, path: Path, inputs: list[Path]) -> None:
        if not path.is_file() or not path.stat().st_size:
            return
        if any(each.exists() and each.samefile(path) for each in inputs):
            raise MlinlineError(f"{path} is an input, and would be replaced. Give another --out.")
        with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
            is_ours = any(data.find(sign) >= 0 for sign in self.signs)
        if not is_ours:
            raise MlinlineError(
                f"{path} exists and is not {self.what}. Move it, or give another --out."
            )


@dataclass(frozen=True)
class _Folder:
    what: str = ""
    index: str = ""  # If there is none, whoever writes the folder knows which files are ours.
    holds: tuple[str, ...] = ()

    def require(self, path: Path, inputs: list[Path]) -> None:
        require_outside(path, *(each for each in inputs if each.resolve() != path.resolve()))
        if self.index:
            holds = (self.index, *self.holds)
            require_replaceable(path, lambda old: (old / self.index).is_file(), self.what, holds)


POLICY = _File("a policy", (b'"__metadata__":{"mlinline":',))
PROFILE = _File("a profile", (b"\xfflprofi\x81", b"# Func Hash:", b":ir\n"))
TRACE = _File("a trace", (b"feature_names.npy",))
STATE = _File("a saved state", (b'"mlinline_state_format"',))
BASELINE = _Folder("a baseline", "baseline.json", ("*.s.gz",))
CORPUS = _Folder(
    "a corpus that mlinline made",
    "mlinline.json",
    ("corpus_description.json", "*.bc", "*.cmd", "compiles.safetensors", "profiles/*"),
)

_Kind = _File | _Folder
_Parts = dict[str, _Kind]  # By their paths in --out.
REPORT: _Parts = {
    "report.json": _File("a report", (b'"min_gain_percent":',)),
    "report.html": _File("a report", (" · mlinline</title>".encode(),)),
}
TRAINING: _Parts = {"policy.safetensors": POLICY, "compiles/policy.safetensors": POLICY}
_PROGRAMS: _Parts = {"before": _Folder(), "policy": _Folder()}
EVALUATION: _Parts = REPORT | _PROGRAMS | {"start.safetensors": POLICY}
RUN: _Parts = {
    **(REPORT | _PROGRAMS | TRAINING),
    "training/policy.safetensors": POLICY,
    "training/start.safetensors": POLICY,
    "corpus": CORPUS,
    "compiles/corpus": CORPUS,
}


def declare(out: Path, outputs: _Kind | _Parts, *inputs: Path | None) -> None:
    """Raises MlinlineError if `outputs` would replace an input, or a file that is not ours."""
    parts = outputs if isinstance(outputs, dict) else {"": outputs}
    for part, kind in parts.items():
        kind.require(out / part, [each for each in inputs if each])
