"""A folder in the cache that makes a Clang and its lld load the advisor with one policy.

A build gets the one word `@FOLDER.flags`. Each indirection below that serves a build system:

- libtool drops a link's flags that it does not know, but keeps a response file.
- Clang never warns of an unused flag from a configuration file, so -Werror passes in each step.
- ccache knows that file by its size and time, and not by its path, so two users share objects.
- Clang hands no plugin to the linker, and any other linker than lld would refuse the option. So
  the configuration puts a script first in the search for `ld.lld`, and only that adds it.
"""

import hashlib
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from mlinline.model import Policy
from mlinline.support import SILENT, Progress, files
from mlinline.toolchain import companions, plugin, unquoted
from mlinline.toolchain.llvm import Toolchain

RESPONSE_FILE, CONFIGURATION = "flags", "clang.cfg"
SEED = "-frandom-seed=mlinline-"  # Clang ignores it, and ccache hashes it however it is set up.

_LLD_SCRIPT = """\
#!/bin/sh
# For MinGW, ld.lld is another linker, which loads no plugin.
case " $* " in *" -m i386pe"* | *" -m thumb2pe "* | *" -m arm64pe "* | *" -m arm64ecpe "*)
  exec {lld} "$@"
esac
exec {lld} "$@" "--load-pass-plugin=${{0%/*}}/{loader}" {salt}
"""


@dataclass(frozen=True)
class Loading:
    folder: Path
    key: str

    @property
    def word(self) -> str:
        """For Clang's driver, in any step."""
        return f"@{self.folder}.{RESPONSE_FILE}"

    @property
    def for_frontend(self) -> str:
        """For `clang -cc1`."""
        return f"-fpass-plugin={self.folder / plugin.LOADER}"

    @property
    def for_lld(self) -> tuple[str, str]:
        return f"--load-pass-plugin={self.folder / plugin.LOADER}", salt(self.key)


def salt(digest: str) -> str:
    """The key of lld's ThinLTO cache ignores plugins, but holds LLVM's options."""
    return f"--mllvm=-rng-seed={int(digest[:15], 16)}"


def lld_names(major: int) -> tuple[str, str]:
    """The names by which Clang can look for lld and find the script."""
    return "ld.lld", f"ld.lld-{major}"


def of(
    toolchain: Toolchain, policy: Policy, progress: Progress = SILENT, awaits_switch: bool = False
) -> Loading:
    """Make the folder, unless it is there.

    It is named after the policy, so no build system reuses an object of another one.
    """
    native, plan = plugin.ensure(toolchain, progress), policy.plan
    # Unlike the folder's name, it is the same for every user of this Clang and this mlinline.
    kind = "-switched" * awaits_switch
    key = hashlib.sha256(f"{plugin.sources_key()}{kind} {policy.digest}".encode()).hexdigest()
    name = Path("plugins", f"{native.name}{kind}-{policy.digest[:16]}")
    folder = unquoted.cache_root() / name

    def fill(draft: Path) -> None:
        plugin.pair(native, policy, draft)
        if awaits_switch:
            (draft / "awaits-switch").touch()  # native/plugin/Loader.cpp looks for it.
        in_compiles = plan.needs_compiles or awaits_switch
        lines = [f"-fpass-plugin=<CFGDIR>/{plugin.LOADER}"] if in_compiles else []
        if plan.needs_link:
            lines.append("-B<CFGDIR>")
            _write_lld(draft, toolchain, key, progress)
        files.put(draft / CONFIGURATION, "".join(f"{line}\n" for line in lines).encode())
        os.utime(draft / CONFIGURATION, (time_s := 1_000_000_000 + int(key[:7], 16), time_s))

    files.cached_folder(files.cache_root() / name, fill)
    # Apart from the folder, since it names that, and a cache can be moved.
    seed = f"--start-no-unused-arguments {SEED}{key[:16]} --end-no-unused-arguments"
    words = f"--config {folder / CONFIGURATION} {seed}\n"
    files.restore(folder.with_name(f"{folder.name}.{RESPONSE_FILE}"), os.fsencode(words))
    return Loading(folder, key)


def _write_lld(draft: Path, toolchain: Toolchain, key: str, progress: Progress) -> None:
    lld = companions.lld(toolchain, progress, same_release=True)
    program = shlex.quote(str(lld.with_name(f"ld.{lld.name}")))
    script = _LLD_SCRIPT.format(lld=program, loader=plugin.LOADER, salt=salt(key))
    for name in lld_names(toolchain.major):
        files.put(draft / name, os.fsencode(script))
        (draft / name).chmod(0o755)
