"""The files that a step reads where they are, such as its script or a key.

Any of them may be a secret, so a recording holds only a fingerprint of each. That is salted, slow
to compute, and too short to single out one content among all that are possible.
"""

import hashlib
import importlib.util
import os
import secrets
from collections.abc import Mapping

from mlinline.support import MlinlineError

_SALT_BYTES, _FINGERPRINT_BYTES = 8, 4


def digest_at(path: str) -> str:
    """Empty unless it is a regular file that can be read."""
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except (OSError, ValueError):
        return ""


def fingerprint(digest: str, salt: str = "") -> str:
    """Of the content with this SHA-256, as SALT:HASH."""
    salt = salt or secrets.token_hex(_SALT_BYTES)
    slow = hashlib.scrypt(
        digest.encode(), salt=os.fsencode(salt), n=1 << 12, r=8, p=1, dklen=_FINGERPRINT_BYTES
    )
    return f"{salt}:{slow.hex()}"


def lasting(path: str) -> str:
    """Python reads a module's cache in its place, and that may be deleted at any time."""
    try:
        return importlib.util.source_from_cache(path) if path.endswith(".pyc") else path
    except ValueError:
        return path


class Checker:
    def __init__(self) -> None:
        self._matched: set[tuple[str, str]] = set()

    def require_unchanged(self, fingerprints: Mapping[str, str], output: str) -> None:
        """`fingerprints` is by path, and of the step that makes `output`."""
        for path, recorded in fingerprints.items():
            if (digest := digest_at(path), recorded) in self._matched:
                continue
            if not digest or fingerprint(digest, recorded.partition(":")[0]) != recorded:
                fault = "has changed since" if digest else "is gone or cannot be read"
                raise MlinlineError(
                    f"cannot make {output} again, so there is no verdict: its step reads {path}, "
                    f"which {fault}. A recording holds no copy of such a file. Put it back as it "
                    "was, or record the build again and have the build leave it there."
                )
            self._matched.add((digest, recorded))
