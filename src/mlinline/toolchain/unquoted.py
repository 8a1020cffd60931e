"""Names the cache by a path that needs no quotes, which build systems would drop or keep."""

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


def cache_root() -> Path:
    """The cache itself, or if its path has a space or the like, a symbolic link to it."""
    if _PLAIN_PATH.fullmatch(str(root := files.cache_root())):
        return root
    (folder := Path(_ALIASES.format(user=os.getuid()))).mkdir(mode=0o700, exist_ok=True)
    # Whoever can write there could have the compiler load a library of theirs.
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise MlinlineError(
            f"the path of the cache, {root}, needs quotes, and {folder} cannot stand for it, since "
            "it is not yours alone. Set MLINLINE_CACHE to a path of letters, digits and dashes."
        )
    root.mkdir(parents=True, exist_ok=True)
    alias = folder / hashlib.sha256(os.fsencode(root)).hexdigest()[:12]
    with contextlib.suppress(FileExistsError):
        alias.symlink_to(root)
    return alias


def joined(words: Sequence[str]) -> str:
    """As `shlex.join`, but a letter outside ASCII is no reason for quotes."""
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else shlex.quote(word) for word in words)
