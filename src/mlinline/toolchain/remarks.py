"""Reads LLVM's optimisation remarks, which are a stream of YAML documents."""

from collections.abc import Iterator
from pathlib import Path


def read(file: Path, mark: bytes) -> Iterator[dict[str, str]]:
    """The fields and arguments of each remark whose text has `mark`. Raises ValueError."""
    import yaml  # Late: `flags` loads this module.

    # Most remarks are of no interest, and parsing is far slower than searching.
    wanted = (each for each in (b"\n" + file.read_bytes()).split(b"\n--- ") if mark in each)
    text = b"".join(b"\n--- " + each for each in wanted).decode(errors="replace")
    try:
        for remark in yaml.load_all(text, yaml.CBaseLoader):
            arguments = remark.pop("Args", ())
            yield {key: value for each in arguments for key, value in each.items()} | remark
    except yaml.YAMLError as error:
        raise ValueError(f"{file.name} is not YAML: {error}") from error
