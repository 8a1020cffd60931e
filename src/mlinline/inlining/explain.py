"""Says, call by call, what the heuristic and a policy decide, and what the other answer costs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from mlinline.compile import pool
from mlinline.compile.pool import WorkerPool
from mlinline.compile.rollout import Session
from mlinline.compile.server import CompileError
from mlinline.corpus.store import Corpus, Module, Program
from mlinline.errors import MlinlineError
from mlinline.inlining import flips
from mlinline.linkmodel.atoms import Atom
from mlinline.linkmodel.link import Linked, Pricing, Shares
from mlinline.model.network import Network
from mlinline.support.progress import SILENT, Progress
from mlinline.toolchain import symbols
from mlinline.toolchain.llvm import Toolchain


@dataclass(frozen=True)
class Call:
    module: str
    place: str
    caller: str
    callee: str
    heuristic: bool
    policy: bool
    flip_bytes: int | None  # None under a rule, and in a function that the optimiser made.
    rule: str  # The rule that decided in the policy's place, or "".


def _survey(session: Session, network: Network) -> tuple[list[Atom], list[str]]:
    return session.compile(network).atoms, [function.symbol for function in session.functions]


def _explain(session: Session, order: tuple[str, Network, Shares, set[int] | None]) -> list[Call]:
    module, network, shares, callers = order
    rollout, notes = session.annotate(network, ruled=True)
    worth: dict[int, int] = {}
    if len(rollout.decisions):
        bench = flips.Bench(session, rollout, shares)
        rows: dict[flips.Flip, int] = {}
        ruled = flips.rows_by_pair(rollout.fixed)
        for pair, numbers in flips.rows_by_pair(rollout.logged).items():
            if pair not in ruled and (callers is None or pair[0] in callers):
                worth |= dict.fromkeys(numbers, 0)
                if bench.may_flip(*pair):
                    singles = flips.single_calls({pair: bench.answers(*pair)})
                    rows |= zip(singles, numbers, strict=True)
        for outcomes in bench.sweep(list(rows), float("inf")):
            worth |= {rows[each.flip]: round(each.added_bytes) for each in outcomes}
    names = session.labels
    decisions = rollout.logged[["caller", "callee", "action"]].tolist()
    return [
        Call(
            module,
            note.place,
            names[caller],
            names[callee],
            note.heuristic,
            bool(action),
            worth.get(row),
            note.rule,
        )
        for row, ((caller, callee, action), note) in enumerate(zip(decisions, notes, strict=True))
        if callers is None or caller in callers
    ]


def _is_of(module: Module, file: str) -> bool:
    """One path ends in the other, since a module's name starts below the sources' top folder."""
    name, given = f"/{module.name.partition('~')[0]}", f"/{os.path.normpath(file)}"
    return any(
        a.endswith(b)
        for own in (name, name.removesuffix(".o"))
        for a, b in ((own, given), (given, own))
    )


def calls(
    corpus: Corpus,
    network: Network,
    file: str | None,
    function: str | None,
    toolchain: Toolchain,
    workers: WorkerPool,
    progress: Progress = SILENT,
) -> list[Call]:
    """The calls in `file`, in the functions whose symbol or readable name holds `function`."""
    chosen = {module for module in corpus.modules if not file or _is_of(module, file)}
    if not chosen:
        some = ", ".join(module.name for module in corpus.modules[:5])
        raise MlinlineError(f"the corpus has no module for {file}. Its names are like {some}.")
    orders: list[tuple[Module, tuple[str, Network, Shares, set[int] | None]]] = []
    for program in corpus.programs:
        if chosen.isdisjoint(program.modules):
            continue
        atoms, defined = _compile(program, network, chosen if file else set(), workers, progress)
        shares = Linked(atoms, program.link).shares(defined, Pricing.EXACT)
        readable = symbols.demangled(toolchain, (name for names in defined for name in names))
        for module, names, own in zip(program.modules, defined, shares, strict=True):
            callers = {
                i
                for i, name in enumerate(names)
                if function == name or (function or "") in readable[name]
            }
            if module in chosen and (callers or not function):
                orders.append((module, (module.name, network, own, callers if function else None)))
    if not orders:
        raise MlinlineError(
            f"no function in {file or 'the corpus'} is named like {function}. "
            "Give its symbol, or a part of its name as C++ writes it."
        )
    found = []
    for result in pool.each(
        workers,
        _explain,
        orders,
        lambda done: progress.status(f"Flipping calls: {done} of {len(orders)} modules"),
    ):
        if isinstance(result, CompileError):
            raise result
        found += result
    return found


def _compile(
    program: Program, network: Network, needed: set[Module], workers: WorkerPool, progress: Progress
) -> tuple[list[list[Atom]], list[list[str]]]:
    """The whole program, since a flip's worth depends on what the other modules keep."""
    modules = program.modules
    results = pool.each(
        workers,
        _survey,
        [(module, network) for module in modules],
        lambda done: progress.status(f"Compiling: {done} of {len(modules)}"),
    )
    for module, result in zip(modules, results, strict=True):
        if isinstance(result, CompileError):
            if module in needed:
                raise result
            progress.note(f"Set aside: {result}")
    rows = [([], []) if isinstance(result, CompileError) else result for result in results]
    return [row[0] for row in rows], [row[1] for row in rows]


def table(found: Sequence[Call], readable: dict[str, str]) -> str:
    lines, heading = [], None
    for call in found:
        if heading != (call.module, call.caller):
            heading = call.module, call.caller
            lines.append(f"\n{call.module}: {readable[call.caller]}")
        answers = ["inline" if answer else "call" for answer in (call.heuristic, call.policy)]
        worth = "?" if call.flip_bytes is None else f"{call.flip_bytes:+d}"
        place = f"  at {call.place}" if call.place else ""
        if call.rule:
            worth, place = "-", f"{place}  (rule: {call.rule})"
        lines.append(f"  {answers[0]:<11}{answers[1]:<8}{worth:>7}  {readable[call.callee]}{place}")
    if not lines:
        return "There is no call here that Clang could inline."
    return "\n".join([f"  {'Heuristic':<11}{'Policy':<8}{'Flipped':>7}  Callee", *lines])
