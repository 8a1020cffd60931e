"""Runs a recorded link again, with the user's own linker, on objects that were made anew."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from mlinline.compile import Flags
from mlinline.corpus import Skip, driver
from mlinline.record import archives, recording
from mlinline.record.recording import Command, Recording
from mlinline.replay.mirror import Mirror
from mlinline.support import MlinlineError, files, process
from mlinline.toolchain import Toolchain, llvm, loading, remarks, symbols

Made = Callable[[str, str], Path | None]
"""Gives the new form of a file, from its name and its recorded digest, if there is one."""

STRIPS = ("-s", "--strip-all", "-x", "--discard-all")
# The values of these go into the output as they are, or name a part of the linker.
_VERBATIM = re.compile(
    r"--?(rpath|R|dynamic-linker|soname|h|plugin|load-pass-plugin|(dep)?audit|filter|auxiliary)"
)
_PATH = re.compile(r"(-[LTo]|-[^/]*=|)(/.*)", re.DOTALL)
_CACHE = re.compile(r"--thinlto-cache-\w+=|--?plugin-opt=cache-\w+=")
# A distributor would send code to other machines. Without these, lld does that work itself.
_DISTRIBUTION = re.compile(r"--thinlto-(distributor|remote-compiler)[\w-]*")


def is_lld(program: str) -> bool:
    return any("lld" in os.path.basename(each) for each in (program, os.path.realpath(program)))


def loads_plugin(stored: Recording, program: str) -> bool:
    """Whether this linker is the lld of the build's own Clang."""
    version = llvm.version_in(stored.compiler)
    return is_lld(program) and f"LLD {version}" in llvm.version_text(Path(program))


def is_wasm(stored: Recording, link: Command) -> bool:
    return stored.magic(link.digest).startswith(symbols.WASM)


def has_distributor(link: Command) -> bool:
    return any(map(_DISTRIBUTION.match, link.argv))


def makes_library(link: Command) -> bool:
    return not {"-shared", "--shared", "-Bshareable"}.isdisjoint(link.argv)


def is_shared(magic: bytes) -> bool:
    return magic.startswith(b"\x7fELF") and magic[16:18] in (b"\3\0", b"\0\3")


@dataclass(frozen=True)
class Linked:
    output: Path
    mirror: Mirror
    said: str
    frames: Counter[str]  # Of the functions that the link itself compiled.


def run(
    stored: Recording,
    link: Command,
    argv: Sequence[str],
    made: Made,
    scratch: Path,
    toolchain: Toolchain,
    env: Mapping[str, str],
) -> Linked:
    """Run `argv`, which is the link's own or a variant. It can write only in `scratch`."""
    contents = {name: made(name, each) or stored.file(each) for name, each in link.inputs.items()}
    mirror = Mirror(scratch, link, contents)
    libraries = [name for name, each in link.inputs.items() if is_shared(stored.magic(each))]
    for name, digest in link.inputs.items():
        if b"\0" not in (magic := stored.magic(digest)) or magic.startswith(b"!<"):
            _refresh(name, contents[name].read_bytes(), link, made, mirror, toolchain)
    words, within = _redirected(argv, mirror), mirror.boundary.allowing(Path(env["MLINLINE_AUDIT"]))
    if any(recording.is_installed(name, argv[0]) for name in link.inputs if name.startswith("/")):
        within = within.with_layer()  # A folder such as /usr/local/lib holds ours and the system's.
    for name in named_by_path(stored, link):
        if contents[name] == stored.file(link.inputs[name]):  # Not ours: only the original will do.
            words = [name if word == mirror.inside(name) else word for word in words]
    # GNU ld looks for the libraries' own libraries, in folders that we leave as they are.
    folders = dict.fromkeys(mirror.place(name).parent for name in libraries)
    words += [f"-rpath-link={folder}" for folder in folders]
    if not is_wasm(stored, link):
        words += _asking_for_frames(words, scratch / "remarks")
    # lld takes its flavour only from the command line itself.
    lead = 3 if words[1] == "-flavor" else 1
    files.put(scratch / "words", process.response_file(words[lead:]))
    output = mirror.place(link.output)
    said = process.run(
        [*words[:lead], f"@{scratch}/words"],
        f"cannot link {link.name or link.output} again, as: {shlex.join(argv)[:2000]}",
        cwd=mirror.directory,
        env={**link.env, **env},
        within=within,
    )
    frames: Counter[str] = Counter()
    for file in scratch.glob("remarks*"):
        with remarks.FORMAT.reading(file):
            for row in remarks.read(file, b"NumStackBytes"):
                frames[row["Function"]] = int(row["NumStackBytes"])
    return Linked(output, mirror, said, frames)


def _asking_for_frames(argv: Sequence[str], file: Path) -> list[str]:
    """Options that have LTO tell the size of each stack frame. They override the build's own."""
    options = [f"opt-remarks-filename={file}", "opt-remarks-passes=prologepilog"]
    options.append("opt-remarks-format=yaml")
    if is_lld(argv[0]):
        return [word for option in options for word in f"--{option}".split("=", 1)]
    has_plugin = any(word.endswith("/LLVMgold.so") for word in argv)
    return [f"-plugin-opt={option}" for option in options] if has_plugin else []


def through_driver(stored: Recording, link: Command, more: Flags, scratch: Path) -> list[str]:
    """The linker's command that the link's own Clang gives, with `more` flags.

    The word that loads a policy would have Clang name our script, which only Clang can start.
    That script runs the linker that Clang chooses without the word, and adds `more.lld`.
    """
    words = [word for word in more.line if not word.startswith("@")]
    argv = _job_of_driver(stored, link, words, scratch)
    return [*argv, *(word for word in more.lld if word not in argv)]


def _job_of_driver(
    stored: Recording, link: Command, more: Sequence[str], scratch: Path
) -> list[str]:
    if not link.driver:
        name = link.name or link.output
        raise MlinlineError(f"{name} is not linked through Clang, which these flags need.")
    mirror = Mirror(scratch, link, {name: stored.file(each) for name, each in link.inputs.items()})
    # The command may also have compiled.
    objects = {each.source: each.output for each in stored.compiles if each.argv == [*link.driver]}
    program, *words = (objects.get(word, word) for word in link.driver)
    words = [mirror.if_kept(word) if word.startswith("/") else word for word in words]
    try:
        jobs = driver.jobs([program, *words, *more], mirror.directory, link.env, mirror.root)
    except Skip as skip:
        raise MlinlineError(f"Clang cannot link {link.name} so: {skip.detail}") from skip
    return list(map(mirror.original, jobs[-1]))


def searches_for_lld(stored: Recording, link: Command, major: int, scratch: Path) -> bool:
    """Whether its Clang would find the `ld.lld` with which the usual flag reaches a link."""
    for name in loading.lld_names(major):
        (scratch / name).touch(0o700)
    files.put(configuration := scratch / "probe.cfg", b"-B<CFGDIR>")
    try:
        found = _job_of_driver(stored, link, [f"--config={configuration}"], scratch)
    except MlinlineError:
        return False  # The words for lld itself are right in either case.
    return Path(found[0]).parent == scratch


def named_by_path(stored: Recording, link: Command) -> list[str]:
    """Shared libraries without a soname, which the output names by their absolute paths."""
    given = [name for name in link.argv if name.startswith("/") and name in link.inputs]
    shared = [name for name in given if is_shared(stored.magic(link.inputs[name]))]
    output = stored.file(link.digest).read_bytes() if shared else b""
    return [name for name in shared if b"\0%s\0" % os.fsencode(name) in output]


def _redirected(argv: Sequence[str], mirror: Mirror) -> list[str]:
    words = [argv[0]]
    for before, word in pairwise(argv):
        if _CACHE.match(word) or _DISTRIBUTION.match(word) or _DISTRIBUTION.fullmatch(before):
            continue
        verbatim = _VERBATIM.fullmatch(before) or _VERBATIM.fullmatch(word.partition("=")[0])
        if not verbatim and (found := _PATH.fullmatch(word)):
            word = found[1] + (
                f"{mirror.root}{found[2]}" if before == "-o" else mirror.inside(found[2])
            )
        elif not verbatim and "/" in word and (before.startswith("-") or "=" in word):
            mirror.place(word.rpartition("=")[2].removeprefix("-L"))  # It may be a map's folder.
        words.append(word)
    return words


def _refresh(
    name: str, content: bytes, link: Command, made: Made, mirror: Mirror, toolchain: Toolchain
) -> None:
    """Put new members into an archive, and the mirror's paths into a linker script."""
    tool, failure = toolchain.tool("llvm-ar"), f"cannot make the archive {name} again."
    if content.startswith(archives.REGULAR):
        old = archives.members(content)
        remade = [made(each.name, recording.digest_of(each.content)) for each in old]
        if any(remade):
            new = [
                each._replace(content=file.read_bytes()) if file else each
                for each, file in zip(old, remade, strict=True)
            ]
            process.run([tool, "s", mirror.write(name, archives.unindexed(new))], failure)
    elif content.startswith(archives.THIN):
        paths = recording.thin_members(name, content)
        places = [str(mirror.place(path)) if path in link.inputs else path for path in paths]
        (archive := mirror.place(name)).unlink()
        files.put(listing := mirror.root.with_name("members"), process.response_file(places))
        process.run([tool, "qcs", "--thin", archive, f"@{listing}"], failure)
    elif b"\0" not in content:
        paths_in_script = r'(?<=")/[^"\n]+(?=")|(?<=[\s(,])/[\w.+-][^\s(),;"*]*'
        text = re.sub(paths_in_script, lambda path: mirror.if_kept(path[0]), os.fsdecode(content))
        mirror.write(name, os.fsencode(text))
