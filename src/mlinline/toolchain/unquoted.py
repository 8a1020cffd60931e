"""Says where the files are that a build's flags name, by a path that needs no quotes.

Build systems would drop some quotes, and keep others.
"""

import contextlib
import hashlib
import os
import re
import shlex
import stat
from collections.abc import Sequence
from pathlib import Path

from mlinline.support import MlinlineError, files

_PLAIN_PATH = re.compile(r"[\w./+-]+")
_PLAIN_WORD = re.compile(r"[\w@%+=:,./-]+")
_ALIASES = "/var/tmp/mlinline-{user}"


def _lasting_root() -> Path:
    """A configured build goes on naming its files, so they must outlast the cache."""
    with contextlib.suppress(OSError, RuntimeError):
        data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
        (root := Path(data).absolute() / "mlinline").mkdir(parents=True, exist_ok=True)
        if os.access(root, os.W_OK):
            return root
    return files.cache_root()  # As for a container's user, who has no home.


def lasting_root() -> Path:
    """The folder itself, or if its path has a space or the like, a symbolic link to it."""
    if _PLAIN_PATH.fullmatch(str(root := _lasting_root())):
        return root
    (folder := Path(_ALIASES.format(user=os.getuid()))).mkdir(mode=0o700, exist_ok=True)
    # Whoever can write there could have the compiler load a library of theirs.
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise MlinlineError(
            f"the path {root} needs quotes, and {folder} cannot stand for it, since "
            "it is not yours alone. Set XDG_DATA_HOME to a path of letters, digits and dashes."
        )
    root.mkdir(parents=True, exist_ok=True)
    alias = folder / hashlib.sha256(os.fsencode(root)).hexdigest()[:12]
    with contextlib.suppress(FileExistsError):
        alias.symlink_to(root)
    return alias


def joined(words: Sequence[str]) -> str:
    """As `shlex.join`, but a letter outside ASCII is no reason for quotes."""
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else shlex.quote(word) for word in words)
