"""The program behind `api.file`. It replies in a JSON file, and so always exits with 0."""

import argparse
import errno
import glob
import json
import os
import shutil
from pathlib import Path


def _remove_tree(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        Path(path).unlink(missing_ok=True)
        return
    # Nothing can be deleted from a read-only folder, and package managers leave those behind.
    os.chmod(path, 0o700)
    for name in os.listdir(path):
        _remove_tree(os.path.join(path, name))
    os.rmdir(path)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--json-output", type=Path)
    parser.add_argument("--mode")
    parser.add_argument("--symlinks", action="store_true")
    parser.add_argument("verb")
    parser.add_argument("paths", nargs="+")
    args = parser.parse_intermixed_args()
    first, last = args.paths[0], args.paths[-1]
    verbs = {
        "copy": lambda: shutil.copy(first, last),
        "copytree": lambda: shutil.copytree(first, last, symlinks=args.symlinks),
        "ensure-directory": lambda: os.makedirs(first, int(args.mode, 8), exist_ok=True),
        "glob": lambda: print(*sorted(glob.glob(last, root_dir=first, recursive=True)), sep="\n"),
        "move": lambda: shutil.move(first, last),
        "remove": lambda: Path(first).unlink(missing_ok=True),
        "rmtree": lambda: _remove_tree(first),
    }
    reply: dict[str, object] = {"ok": True}
    try:
        verbs[args.verb]()
    except OSError as error:
        name = errno.errorcode.get(error.errno or 0, "")
        reply = {"ok": False, "errno_name": name, "message": str(error)}
    args.json_output.write_text(json.dumps(reply))


if __name__ == "__main__":
    main()
