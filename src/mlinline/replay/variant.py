"""A recording as it would be had the build been given more flags."""

from collections.abc import Sequence
from dataclasses import replace

from mlinline.compile import Flags
from mlinline.compile.flags import quietly
from mlinline.record.recording import Command, Recording
from mlinline.replay import relink
from mlinline.replay.replay import Replay


def _with(argv: Sequence[str], flags: Flags) -> list[str]:
    end = argv.index("--") if "--" in argv else len(argv)
    return [*argv[:end], *quietly([*flags.compile, *flags.link]), *argv[end:]]


def linker_words(replay: Replay, link: Command, flags: Flags) -> list[str]:
    """A compile's flag can change the link too, as by a run-time library. The driver knows how."""
    is_lto = any(word.startswith("-flto") for word in flags.compile)
    if flags == Flags() or not link.driver or (link.is_partial and not is_lto):
        return [*link.argv, *flags.for_linker]
    return relink.through_driver(replay.stored, link, flags, replay.folder())


def of(replay: Replay, flags: Flags) -> Recording:
    """Its digests still name the old outputs, which is how a replay knows each one's maker."""
    compiles = [replace(each, argv=_with(each.argv, flags)) for each in replay.stored.compiles]
    links = [
        replace(
            each,
            argv=linker_words(replay, each, flags),
            driver=tuple(_with(each.driver, flags)) if each.driver else (),
        )
        for each in replay.stored.links
    ]
    return replace(replay.stored, compiles=compiles, links=links)
