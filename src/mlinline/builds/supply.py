"""Gives a corpus the modules of a recording, and what each real link keeps of them."""

import contextlib
import os
import re
import shutil
from collections.abc import Sequence
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from mlinline.builds.host import Host
from mlinline.compile import Flags
from mlinline.corpus import Link, Skip, command, objects, sources
from mlinline.corpus.extract import Supply, Work
from mlinline.corpus.units import Unit, run_clang, unique_names
from mlinline.model import Objective, Place, Policy
from mlinline.record.recording import Command
from mlinline.replay import relink
from mlinline.replay.recompile import Job
from mlinline.replay.replay import Products, Replay
from mlinline.toolchain import symbols


class _Saved(NamedTuple):
    """Where lld's --save-temps has the modules that a link is about to optimise."""

    step: str
    ending: str  # Of the files' names.


_SAVED = {
    "thin": _Saved("import", ".3.import.bc"),
    "full": _Saved("internalize", ".0.2.internalize.bc"),
}


def of(
    replay: Replay, host: Host, links: Sequence[Command], objective: Objective, as_built: bool
) -> Supply:
    """With no link, all compiles are taken for one program."""
    if not links:
        return Supply([(_compile_units(replay, host, replay.stored.compiles), Link())])
    toolchain, compiles = replay.context.toolchain, Flags()
    if objective.follows_compiles:
        compiles = host.route.following(Policy.of(objective.fixed[Place.THIN_COMPILE]))
    # A corpus of the compiles has them run again in any case.
    as_built = as_built and objective.is_in_link
    made = replay.inputs_of_links(compiles) if as_built else replay.make(compiles)
    surveys = []
    for link in links:
        argv = [*(word for word in link.argv if word not in relink.STRIPS), "-t", "-t"]
        if host.is_wasm:
            argv.append("--no-demangle")  # Its names of functions are then the symbols.
        if objective.is_in_link:
            argv.append(f"--save-temps={_SAVED[objective.lto].step}")
        linked = replay.link(link, argv, made.copy())
        surveys.append((link, linked, _taken(replay, link, linked.said)))
    shared: dict[Command, Work] = {}
    if not objective.is_in_link:
        every = list(dict.fromkeys(each for _, _, taken in surveys for each in taken))
        shared = dict(zip(every, _compile_units(replay, host, every), strict=True))
    programs = []
    for link, linked, taken in surveys:
        if objective.is_in_link:
            work = _link_units(replay, link, linked, made, taken, objective)
        else:
            work = [shared[each] for each in taken]
        kept, exported = symbols.defined(toolchain, linked.output)
        options = [word.lstrip("-") for word in link.argv if word.startswith("-")]
        collects = [word for word in options if word in ("gc-sections", "no-gc-sections")]
        facts = Link(
            gc_sections=collects[-1] == "gc-sections" if collects else host.is_wasm,
            dynamic=any(word.startswith(("dynamic-linker", "shared")) for word in options),
            objective=objective,
            kept=frozenset(filterfalse(symbols.is_made_up, kept)),
            exported=exported,
        )
        programs.append((work, facts.folding(" ".join(link.argv))))
    return Supply(programs)


def _taken(replay: Replay, link: Command, trace: str) -> list[Command]:
    """The compiles whose objects the link took. It takes from an archive only what it needs."""
    lines = [set(map(os.path.basename, re.split("[()]", line))) for line in trace.split("\n")]
    traced = set[str]().union(*lines)
    found: list[Command] = []
    for part in replay.stored.parts(link):
        maker = replay.stored.maker(part.name, part.digest, link)
        if not maker or (part.archive and trace and os.path.basename(part.name) not in traced):
            continue
        found += replay.compiles_behind(maker)
    return list(dict.fromkeys(found))


def _source(compile_: Command) -> Path:
    given = (word for word in compile_.argv[1:] if word in compile_.inputs)
    source = next((word for word in given if sources.is_source(word)), compile_.output)
    return Path(compile_.directory, compile_.source or source)


def _ours(host: Host, arguments: list[str]) -> list[str]:
    """The arguments of the build's Clang, as the one that trains takes them."""
    return arguments if host.trains else objects.known_to(host.context.toolchain, arguments)


def _write_bitcode(job: Job, host: Host, frontend: list[str], out: Path) -> None:
    """Raises Skip."""
    toolchain, output = host.context.toolchain, [*sources.UNOPTIMISED, "-o", str(out)]
    if host.gives_bitcode:
        job.run([*frontend, *output])
        with contextlib.suppress(Skip):
            if host.trains or objects.disassembly(out, toolchain):
                return
    # The build's own Clang finds the headers and sets the macros, and ours does the rest.
    *options, _, language, _ = frontend
    job.run([*frontend, "-E", "-o", str(text := out.with_suffix(".i"))])
    options = _ours(host, command.for_preprocessed(options))
    run_clang([toolchain.clang, *options, "-w", "-x", language, text, *output], out.parent)


def _compile_units(replay: Replay, host: Host, compiles: Sequence[Command]) -> list[Work]:
    def unit(compile_: Command) -> Unit:
        scratch = replay.folder()
        job = replay.job(compile_, (), replay.compile(), scratch)
        command.require_optimised(job.arguments)
        frontend = command.without_outputs(job.arguments)
        _write_bitcode(job, host, frontend, scratch / "module.bc")
        backend = [job.mirror.with_profile_kept(word) for word in command.backend(frontend[:-1])]
        bitcode = (scratch / "module.bc").read_bytes()
        shutil.rmtree(scratch)
        return Unit(bitcode, _ours(host, backend), Path(compile_.directory))

    replay.compile()
    names = unique_names(list(map(_source, compiles)))
    return [(name, partial(unit, each)) for name, each in zip(names, compiles, strict=True)]


def _link_units(
    replay: Replay,
    link: Command,
    linked: relink.Linked,
    made: Products,
    taken: Sequence[Command],
    objective: Objective,
) -> list[Work]:
    """Each module as the real link was about to optimise it."""
    if not (first := next((each for each in taken if each.lto), None)):
        return []
    job = replay.job(first, (), made, replay.folder())
    levels = re.findall(r"(?m)^(?:--?plugin-opt=|--lto-)(O[123])$", "\n".join(link.argv))
    is_pic = not {"-pie", "-shared"}.isdisjoint(link.argv)
    backend = command.backend(job.arguments[:-1])
    arguments = command.at_link_time(backend, f"-{(levels or ['O2'])[-1]}", is_pic)
    root, ending = linked.mirror.root, _SAVED[objective.lto].ending
    saved = sorted(root.rglob(f"*{ending}"))

    def unit(path: Path) -> Unit:
        return Unit(path.read_bytes(), arguments, root, at_link=True)

    name = link.name or os.path.basename(link.output)  # A step may make the program from it.
    if objective.is_whole_program:
        return [(name, partial(unit, path)) for path in saved]
    # A member of an archive has its offset in its name, which a policy's compile can move.
    names = unique_names(
        [Path(re.sub(r" at \d+\)", ")", str(p)).removesuffix(ending)) for p in saved]
    )
    return [(f"{name}/{n}", partial(unit, p)) for n, p in zip(names, saved, strict=True)]
