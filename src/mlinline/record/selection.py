"""Chooses, from all that a build ran, its programs and the commands that they need."""

import functools
import os
import re
from dataclasses import replace
from pathlib import Path

from mlinline.record import elf, in_place, recording
from mlinline.record.observed import PROBES, Files
from mlinline.record.products import Product
from mlinline.record.recording import Command, Recording
from mlinline.record.watcher import Watcher

_HEX_IMAGE = re.compile(rb"(:|S\d)[\dA-F]{8}")  # Intel's and Motorola's.


def _place(command: Command) -> str:
    return os.path.normpath(os.path.join(command.directory, command.output))


def _program(product: Product) -> Command:
    assert product.program  # Only what comes from a link is followed to the build's end.
    return product.program


class _Selection:
    def __init__(self, whole: Recording, watcher: Watcher, files: Files) -> None:
        self._whole, self._watcher, self._files = whole, watcher, files
        self._ours = self._with_clangs_code()
        self.places: dict[Command, str] = {}  # Of the programs, and of `images` of them.
        self.images: set[Command] = set()
        self.copies: dict[Command, list[str]] = {}
        self.faults: dict[Command, str] = {}
        self._locate()

    def _makers(self, command: Command) -> set[Command]:
        return set(self._whole.makers_of_inputs(command))

    def _with_clangs_code(self) -> set[Command]:
        """The commands whose outputs a policy can change."""
        ours = set(self._whole.compiles)
        for command in self._whole.after_compiles:
            if self._makers(command) & ours and not PROBES.search(_place(command)):
                ours.add(command)
        return ours

    def _is_image(self, product: Product) -> bool:
        """Whether it is a program in another form, and not a listing or a part of another one."""
        content = self._whole.file(product.digest).read_bytes()
        return product.maker not in self._whole.linked and bool(
            b"\0" in content or _HEX_IMAGE.match(content)
        )

    def _locate(self) -> None:
        found = sorted(self._watcher.products.surviving(), key=lambda row: row[1].is_copy)
        found = [row for row in found if row[1].program in self._ours and not PROBES.search(row[0])]
        for place, product in found:
            maker, program = product.maker, _program(product)
            if maker in self.places and maker.digest == product.digest:
                self.copies.setdefault(maker, []).append(place)
            elif maker is program and maker.digest == product.digest:
                self.places[maker] = place
            elif maker in self._ours and self._is_image(product):
                self.places[maker] = place
                self.images.add(maker)
            elif not maker and self._was_the_program(product):
                self.places.setdefault(program, place)
                self.faults[program] = "something that cannot be repeated edits it"
        self._measure_in_place_of_images([product for _, product in found])
        self._find_lost([product for _, product in found])

    def _was_the_program(self, product: Product) -> bool:
        magic = self._whole.magic
        return magic(product.digest)[:4] == magic(_program(product).digest)[:4]

    def _measure_in_place_of_images(self, products: list[Product]) -> None:
        """A build may keep only a raw image, which has no sections."""
        tools = (*self._whole.compiles, *self._whole.links)
        embedded = {digest for each in tools for digest in each.inputs.values()}
        links = {self._whole.link_of(each) for each in self.places.keys() - self.images}
        for product in products:
            is_image = product.maker in self.images if product.maker else self._is_image(product)
            is_final = is_image and product.digest not in embedded
            if is_final and self._whole.link_of(program := _program(product)) not in links:
                self.places[program] = _place(program)
        for image in list(self.images):  # It was made in its program's own place.
            if list(self.places.values()).count(self.places[image]) > 1:
                self.images.remove(image)
                del self.places[image]

    def _find_lost(self, products: list[Product]) -> None:
        """Links of which no step left anything, but which the build has not just thrown away."""
        left = {origin for each in products for origin in each.origins}
        for place, link in {_place(link): link for link in self._whole.links}.items():
            if link not in self._ours or link in left or link.is_partial:
                continue
            if self._unfollowed(place):
                self.places[link] = place
                self.faults[link] = "something that cannot be repeated replaces it"
            else:
                self._find_heir(link)

    def _unfollowed(self, path: str) -> bytes:
        real = self._files.real(path)
        is_other = os.path.isfile(real) and not self._watcher.products.at(real)
        return Path(real).read_bytes() if is_other else b""

    def _find_heir(self, link: Command) -> None:
        """The build's own script may have read it, and written it under another name."""
        for path in (path for path, origins in self._watcher.suspect.items() if link in origins):
            content = self._unfollowed(path)
            if (digest := recording.digest_of(content)) == link.digest:
                self.places[link] = path
                self.faults.pop(link, None)
                return
            is_image = b"\0" in content and Path(path).stem == Path(link.output).stem
            if is_image or (elf.is_program(content) and not self._whole.maker("", digest)):
                self.places[link] = path
                self.faults[link] = "the script that also runs the compiler makes it from the link"

    def needed_by(self, *commands: Command) -> set[Command]:
        found, pending = set(commands), list(commands)
        while pending:
            more = (self._makers(pending.pop()) & self._ours) - found
            found |= more
            pending += more
        return found

    def fault(self, program: Command) -> str:
        """Why the program cannot be made again with other code, if it cannot."""
        hidden, unexplained = self._watcher.hidden, self._watcher.products.unexplained
        if program in self.faults or not (hidden or unexplained or self._watcher.unfollowed):
            return self.faults.get(program, "")
        needed = self.needed_by(program)
        for command in sorted(needed, key=lambda each: each.order):
            if tool := self._watcher.unfollowed.get(command):
                return (
                    f"{command.output} may depend on {tool}, whose system calls cannot be followed"
                )
            edited = [unexplained.get(digest, ()) for digest in command.inputs.values()]
            # A number from a program that shares no code with this one may well be a test's.
            told = [each for each in hidden.get(command, ()) if self._makers(each) & needed]
            for origin in self._ours & self._whole.linked & set(told).union(*edited):
                return (
                    f"{command.output} depends on the link of {origin.output}, by way of the "
                    "script or the tool that also runs the compiler, which cannot be repeated"
                )
        return ""

    def pinned(self, needed: set[Command]) -> set[Command]:
        """The compiles and steps whose outputs reach these commands in an unrepeatable way.

        Unlike a link's output, such a file often stays the same under other flags.
        """
        watcher, found = self._watcher, set[Command]()
        # A tool such as SCons reads every object, and only to learn whether it has changed.
        linked = {each for link in needed & self._whole.linked for each in self._makers(link)}
        objects = linked.intersection(self._whole.compiles)
        hashed = watcher.read_by_builders if objects <= watcher.read_by_builders else set()
        for command in needed:
            found |= watcher.hidden.get(command, frozenset()) - hashed
            for digest in command.inputs.values():
                found |= watcher.products.unexplained.get(digest, frozenset())
        # A replay does not write the other outputs of a compile.
        by_steps = {each for step in needed & {*self._whole.steps} for each in step.inputs.values()}
        found |= {each for each in self._whole.compiles if by_steps & {*each.sides.values()}}
        return {each for each in found & self._ours if not self._whole.link_of(each)}

    def unseen(self) -> list[str]:
        """Objects by Clang in programs that outlived the build, of which no compile was seen."""
        whole = self._whole
        left = {link for _, each in self._watcher.products.surviving() for link in each.origins}
        found = {
            f"{part.archive}({part.name})" if part.archive else part.name: None
            for link in whole.links
            if link in left and not PROBES.search(_place(link))
            for part in whole.parts(link)
            if whole.maker(part.name, part.digest) not in self._ours
            and whole.is_by_clang(link, part)
        }
        return list(found)


def _aliases(place: Path, files: Files) -> tuple[str, ...]:
    beside = (
        place.with_name(each.name) for each in Path(files.real(str(place))).parent.glob("*.so*")
    )
    return tuple(
        sorted(e.name for e in beside if e != place and files.resolved(str(e)) == str(place))
    )


def selected(empty: Recording, watcher: Watcher, files: Files, may_move_top: bool) -> Recording:
    """Keep the programs that outlived the build and hold code by Clang, and all that they need.

    If none is below the top, and that may move, they are named from the folder that has them all.
    """
    whole = replace(empty, compiles=watcher.compiles, links=watcher.links, steps=watcher.steps)
    chosen, top = _Selection(whole, watcher, files), files.top
    places = {command: Path(place) for command, place in chosen.places.items()}
    programs = [place for command, place in places.items() if command not in chosen.images]
    if may_move_top and programs and not any(place.is_relative_to(top) for place in programs):
        top = Path(os.path.commonpath([place.parent for place in programs]))

    def name_of(place: Path) -> str:
        return str(place.relative_to(top if place.is_relative_to(top) else "/"))

    loose = [each for each in whole.compiles if os.path.isfile(files.real(_place(each)))]
    needed = chosen.needed_by(*(places or loose))
    pinned = chosen.pinned(needed)
    needed |= chosen.needed_by(*pinned)
    read = {digest for each in needed for digest in each.inputs.values()}
    by_tools = {digest for each in needed - {*whole.steps} for digest in each.inputs.values()}
    fingerprint = functools.cache(in_place.fingerprint)

    def named(command: Command) -> Command:
        # What a compiler or a linker has also read is in the recording in any case.
        copied = {path: each for path, each in command.in_place.items() if each in by_tools}
        stored = replace(
            command,
            inputs=command.inputs | copied,
            in_place={
                p: fingerprint(each) for p, each in command.in_place.items() if p not in copied
            },
            sides={name: digest for name, digest in command.sides.items() if digest in read},
            is_pinned=command in pinned,
        )
        if not (place := places.get(command)):
            return stored
        copies = map(Path, chosen.copies.get(command, ()))
        return replace(
            stored,
            name=name_of(place),
            aliases=_aliases(place, files),
            copies=tuple(name_of(each) for each in copies if each.is_relative_to(top)),
            is_image=command in chosen.images,
            fault=chosen.fault(command),
            is_private=not files.is_public(str(place)),
        )

    compiles, links, steps = (
        [named(each) for each in commands if each in needed]
        for commands in (whole.compiles, whole.links, whole.steps)
    )
    return replace(whole, compiles=compiles, links=links, steps=steps, unseen=chosen.unseen())
