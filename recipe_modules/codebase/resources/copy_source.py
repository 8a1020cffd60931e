"""Usage: copy_source.py SOURCE COPY LEFT_OUT... Prints JSON, with an `error` if it fails.

No link in the copy leads out of it, so a build there cannot write to the user's files through one.
"""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Set
from pathlib import Path


def copy_folder(folder: Path, to: Path, copies: Mapping[Path, Path], left_out: Set[Path]) -> None:
    """`copies` maps each tree that is being copied to its place in the copy."""
    to.mkdir(parents=True)
    for entry in sorted(folder.iterdir()):
        real, new = Path(os.path.realpath(entry)), to / entry.name
        if real in left_out:
            continue
        tree = next((each for each in copies if real.is_relative_to(each)), None)
        if tree and entry.is_symlink():
            new.symlink_to(os.path.relpath(copies[tree] / real.relative_to(tree), to))
        elif real.is_file():
            # With its time, from which Make decides what to generate again.
            shutil.copy2(real, new)
        elif real.is_dir() and tree:
            copy_folder(real, new, copies, left_out)
        elif real.is_dir():
            if any(each.is_relative_to(real) for each in copies):
                raise OSError(f"the link {entry} leads to {real}, which holds the project itself")
            copy_folder(real, new, {**copies, real: new}, left_out)


def main(source: Path, copy: Path, *left_out: Path) -> dict[str, str]:
    try:
        copy_folder(source, copy, {source: copy}, {copy, *left_out})
    except OSError as error:
        return {"error": f"{error}. Mend or remove that, or use `git_url`."}
    return {}


if __name__ == "__main__":
    print(json.dumps(main(*(Path(each).resolve() for each in sys.argv[1:]))))
