"""What each command replaces at --out, checked before it starts any work."""

import mmap
from collections.abc import Iterator, Mapping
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


_POLICY = _File("a policy", (b'"__metadata__":{"mlinline":',))
_PAGE = _File("a report", (" · mlinline</title>".encode(),))
_REPORT = _File("a report", (b'"min_gain_percent":',))
_PROFILE = _File("a profile", (b"\xfflprofi\x81", b"# Func Hash:", b":ir\n"))
_CORPUS = _Folder(
    "a corpus that mlinline made",
    "mlinline.json",
    ("corpus_description.json", "*.bc", "*.cmd", "compiles.safetensors", "profiles/*"),
)
_Places = dict[str, _File | _Folder]
_JUDGED: _Places = {
    "report.json": _REPORT,
    "report.html": _PAGE,
    "before": _Folder(),
    "policy": _Folder(),
}
_TRAINED: _Places = {
    "policy.safetensors": _POLICY,
    "training/policy.safetensors": _POLICY,
    "training/start.safetensors": _POLICY,
    "corpus": _CORPUS,
    "compiles/policy.safetensors": _POLICY,
    "compiles/corpus": _CORPUS,
}
# By a command's module and function. The name "" is --out itself.
_WRITES: dict[str, _Places] = {
    "stages.run": _JUDGED | _TRAINED,
    "stages.evaluate": _JUDGED | {"start.safetensors": _POLICY},
    "stages.judge": {"report.json": _REPORT, "report.html": _PAGE},
    "stages.corpus": {"": _CORPUS},
    "stages.trace": {"": _File("a trace", (b"feature_names.npy",))},
    "stages.warmstart": {"": _POLICY},
    "stages.train": {"policy.safetensors": _POLICY, "compiles/policy.safetensors": _POLICY},
    "stages.tune": {"": _POLICY},
    "profiling.run": _JUDGED | _TRAINED,
    "profiling.evaluate": _JUDGED | {"start.safetensors": _POLICY},
    "profiling.project_onto": {"": _PROFILE},
    "profiling.add_supplement": {"": _PROFILE},
    "inspecting.report": {"report.json": _REPORT, "report.html": _PAGE},
    "inspecting.search": {"": _File("a saved state", (b'"mlinline_state_format"',))},
    "comparing.record": {"": _Folder("a baseline", "baseline.json", ("*.s.gz",))},
}


def _paths(values: object) -> Iterator[Path]:
    for value in values if isinstance(values, list | tuple) else [values]:
        if isinstance(value, Path):
            yield value


def require_harmless(module: str, function: str, given: Mapping[str, object]) -> None:
    """Raises MlinlineError if the command would replace an input, or a file that is not ours."""
    name = f"{module.rpartition('.')[2]}.{function}"
    inputs = [path for key, value in given.items() if key != "out" for path in _paths(value)]
    if name == "stages.run":  # The policy in use competes, and is replaced only by a better one.
        inputs = [each for each in inputs if each is not given["warmstart"]]
    if name == "inspecting.report":  # It writes its input again as it was.
        inputs = []
    for out in _paths(given.get("out")):
        for part, kind in _WRITES.get(name, {}).items():
            kind.require(out / part, inputs)
