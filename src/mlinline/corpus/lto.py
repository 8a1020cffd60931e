"""Links bitcode where the real link is not known, for the modules that a link optimises."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from mlinline.corpus import command, store
from mlinline.corpus.store import Module
from mlinline.sandbox import Boundary
from mlinline.support import files, process
from mlinline.toolchain import Context, companions

MERGED = "merged"


def count_mains(modules: Sequence[Module], context: Context) -> int:
    argv = ["--defined-only", "--just-symbol-name"]
    with tempfile.NamedTemporaryFile("wb", prefix="mlinline-") as listing:
        listing.write(process.response_file([each.bitcode for each in modules]))
        listing.flush()
        tool = context.toolchain.tool("llvm-nm")
        said = process.run([tool, *argv, f"@{listing.name}"], "cannot list the modules' symbols.")
    return said.split().count("main")


def link(
    modules: Sequence[Module], lto: str, partial: bool, unoptimised: bool, context: Context
) -> list[Module]:
    """Replace the modules with their form in the link. `partial`: there is other code too.

    With `unoptimised`, they have yet to go through the pipeline of a compile for full LTO.
    """
    toolchain = context.toolchain
    with files.scratch() as scratch:
        inputs = [f"{number}.o" for number in range(len(modules))]

        def prepare(number: int) -> None:
            module, file = modules[number], scratch / inputs[number]
            files.put(file, module.bitcode.read_bytes())
            if unoptimised:
                words = [*module.command(), "-flto=full", "-emit-llvm-bc", "-x", "ir"]
                words.remove("-emit-obj")
                argv: list[str | Path] = [toolchain.clang, *words, module.bitcode, "-o", file]
                failure = f"Clang cannot compile {module.name} for full LTO."
                process.run(argv, failure, within=Boundary(scratch))

        list(process.in_parallel(prepare, range(len(modules)), context.jobs))
        files.put(scratch / "inputs", "\n".join(inputs).encode())
        # Whatever other code may call must not become local, as it would in a closed program.
        closed = count_mains(modules, context) and not partial
        options = (
            ["-pie", "--entry=main", "--unresolved-symbols=ignore-all"] if closed else ["-shared"]
        )
        options += ["--allow-multiple-definition", "--noinhibit-exec", "--lto-CGO0"]
        options += ["--save-temps=import", "--save-temps=internalize", "--thinlto-emit-index-files"]
        options += [f"--thinlto-jobs={context.jobs}", "@inputs", "-o", "program"]
        process.run(
            [companions.lld(toolchain, same_release=True), "-flavor", "gnu", *options],
            "lld cannot do the LTO link. It needs an ELF target, and one program in the input.",
            cwd=scratch,
        )
        if lto == "full":
            first, merged = modules[0], (scratch / "program.0.2.internalize.bc").read_bytes()
            for module in modules:
                store.remove_module(module)
            arguments = command.at_link_time(first.arguments)
            return [store.add_module(first.root, f"{first.name}.{MERGED}", merged, arguments)]
        linked = []
        for module, file in zip(modules, inputs, strict=True):
            imported = (scratch / f"{file}.3.import.bc").read_bytes()
            arguments = command.at_link_time(module.arguments)
            linked.append(store.add_module(module.root, module.name, imported, arguments))
            files.put(linked[-1].index, (scratch / f"{file}.thinlto.bc").read_bytes())
        return linked
