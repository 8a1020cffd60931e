"""Does ThinLTO's thin link, which gives each module as the link-time stage will see it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from mlinline.corpus import command, store
from mlinline.corpus.store import Module
from mlinline.support import process
from mlinline.toolchain import Toolchain, companions


def link(modules: Sequence[Module], partial: bool, toolchain: Toolchain, jobs: int) -> list[Module]:
    """Replace each module with its form after importing. `partial`: there is other code too."""
    with tempfile.TemporaryDirectory(prefix="mlinline-") as name:
        scratch = Path(name)
        for number, module in enumerate(modules):
            (scratch / f"{number}.o").write_bytes(module.bitcode.read_bytes())
        inputs = [f"{number}.o" for number in range(len(modules))]
        (scratch / "inputs").write_text("\n".join(inputs))
        symbols = process.run(
            [toolchain.tool("llvm-nm"), "--defined-only", "--just-symbol-name", "@inputs"],
            "cannot list the symbols of the ThinLTO modules.",
            cwd=scratch,
        )
        # Whatever other code may call must not become local, as it would in a closed program.
        closed = "main" in symbols.split() and not partial
        options = (
            ["-pie", "--entry=main", "--unresolved-symbols=ignore-all"] if closed else ["-shared"]
        )
        options += ["--allow-multiple-definition", "--noinhibit-exec", "--lto-CGO0"]
        options += ["--save-temps=import", "--thinlto-emit-index-files", f"--thinlto-jobs={jobs}"]
        process.run(
            [
                companions.lld(toolchain, same_release=True),
                "-flavor",
                "gnu",
                *options,
                "@inputs",
                "-o",
                "program",
            ],
            "lld cannot do the ThinLTO link. It needs an ELF target, and one program in the input.",
            cwd=scratch,
        )
        linked = []
        for module, file in zip(modules, inputs, strict=True):
            made = store.add_module(
                module.root,
                module.name,
                (scratch / f"{file}.3.import.bc").read_bytes(),
                command.at_link_time(module.arguments),
            )
            made.index.write_bytes((scratch / f"{file}.thinlto.bc").read_bytes())
            linked.append(made)
        return linked
