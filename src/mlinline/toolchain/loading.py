"""A folder that makes a Clang and its lld load the advisor with one policy.

A build gets the one word `@FOLDER.flags`. Each indirection below that serves a build system:

- libtool drops a link's flags that it does not know, but keeps a response file.
- Clang never warns of an unused flag from a configuration file, so -Werror passes in each step.
- sccache takes the path in `--config PATH` for a second source, so the two are one word. That word
  is also how sccache and ccache tell two policies apart.
- Clang hands no plugin to the linker, and any other linker than lld would refuse the option. So
  the configuration puts a script first in the search for `ld.lld`, and only that adds it.
"""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from mlinline.model import Policy
from mlinline.support import SILENT, MlinlineError, Progress, files
from mlinline.toolchain import plugin, unquoted
from mlinline.toolchain.llvm import Toolchain

RESPONSE_FILE, CONFIGURATION = "flags", "clang.cfg"
# Clang ignores it. With it, ccache may be told to ignore the path of the configuration file.
IDENTITY = "--param=mlinline-"
FOLDER = r".*/plugins/[^/]+-[0-9a-f]{16}"  # A pattern for its path.
IN_FOLDER = re.compile(rf"{FOLDER}(/|\.{RESPONSE_FILE}$|$)")
_LLD_SCRIPT = Path(__file__).with_name("lld.sh")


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


def is_loaded_in_compiles(policy: Policy) -> bool:
    """ThinLTO imports a function without its annotations, so its compile must read those."""
    return bool(policy.places_in("") or policy.places_in("thin"))


def lld_names(major: int) -> tuple[str, str]:
    """The names by which Clang can look for lld and find the script."""
    return "ld.lld", f"ld.lld-{major}"


def of(
    toolchain: Toolchain,
    policy: Policy,
    progress: Progress = SILENT,
    awaits_switch: bool = False,
    root: Path | None = None,
) -> Loading:
    """Make the folder, unless it is there. Default `root`: one that lasts.

    It is named after the policy, so no build system reuses an object of another one.
    """
    native = plugin.ensure(toolchain, progress)
    # Unlike the folder's path, it is the same for every user of this Clang and this mlinline.
    kind, script = "-switched" if awaits_switch else "", _LLD_SCRIPT.read_text()
    parts = f"{plugin.sources_key(start=script)}{kind} {policy.digest}"
    key = hashlib.sha256(parts.encode()).hexdigest()
    folder = (root or unquoted.lasting_root()) / "plugins" / f"{native.name}{kind}-{key[:16]}"

    def fill(draft: Path) -> None:
        plugin.pair(native, policy, draft)
        if awaits_switch:
            (draft / "awaits-switch").touch()  # native/plugin/Loader.cpp looks for it.
        in_compiles = is_loaded_in_compiles(policy) or awaits_switch
        lines = [f"-fpass-plugin=<CFGDIR>/{plugin.LOADER}"] if in_compiles else []
        if policy.ltos:
            lines.append("-B<CFGDIR>")
            _write_lld(draft, toolchain, key, script)
        files.put(draft / CONFIGURATION, "".join(f"{line}\n" for line in lines).encode())

    files.cached_folder(folder, fill)
    # Apart from the folder, since it names that, and the folder can be moved.
    identity = f"--start-no-unused-arguments {IDENTITY}{key[:16]} --end-no-unused-arguments"
    words = f"--config={folder / CONFIGURATION} {identity}\n"
    files.restore(folder.with_name(f"{folder.name}.{RESPONSE_FILE}"), os.fsencode(words))
    return Loading(folder, key)


def _write_lld(draft: Path, toolchain: Toolchain, key: str, script: str) -> None:
    if not (bash := shutil.which("bash", path=os.pathsep.join([os.defpath, *os.get_exec_path()]))):
        raise MlinlineError("a policy needs bash, to get into a link. Install it.")
    ours = f'ours=("--load-pass-plugin=${{0%/*}}/{plugin.LOADER}" {salt(key)})'
    release = f"release={'.'.join(toolchain.version.split('.')[:2])}"
    for name in lld_names(toolchain.major):
        files.put(draft / name, os.fsencode(f"#!{bash} -p\n{ours}\n{release}\n{script}"))
        (draft / name).chmod(0o755)
