"""Reads LLVM's optimisation remarks, which are a stream of YAML documents."""

from collections.abc import Iterator
from pathlib import Path

from mlinline.support import Format

FORMAT = Format("file of LLVM's remarks", "Check the free space, or use another release of LLVM.")


def read(file: Path, mark: bytes) -> Iterator[dict[str, str]]:
    """The fields and arguments of each remark whose text has `mark`. Raises ValueError."""
    import yaml  # Late: `flags` loads this module.

    # Most remarks are of no interest, and parsing is far slower than searching.
    wanted = (each for each in (b"\n" + file.read_bytes()).split(b"\n--- ") if mark in each)
    text = b"".join(b"\n--- " + each for each in wanted).decode(errors="replace")
    try:
        # Composing stays in libyaml, and leaves each name as text, even one such as `null`.
        for remark in yaml.compose_all(text, yaml.CBaseLoader):
            fields = {key.value: node.value for key, node in remark.value}
            pairs = (pair for argument in fields.pop("Args", ()) for pair in argument.value)
            yield {key.value: node.value for key, node in pairs} | fields
    except yaml.YAMLError as error:
        raise ValueError(f"{file.name} is not YAML: {error}") from error
