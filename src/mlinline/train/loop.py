"""Counterfactual training: measure the policy, label flips around it, fit, and repeat."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlinline.corpus.store import Corpus
from mlinline.errors import MlinlineError
from mlinline.policy import Policy
from mlinline.progress import SILENT, Progress
from mlinline.rollout import CompileError
from mlinline.train import labels, trace
from mlinline.train.network import Examples, Network
from mlinline.train.scoreboard import Score, Scoreboard, hold_out
from mlinline.workers import OutOfTime, Workers

_COMPILES = 4  # With flips, for each module in each round.
_DECAY = 0.9  # Of a label's weight in each round, as the policy that it was measured on recedes.
_ANCHOR_SHARE = 0.15  # Of the weight, on the first policy's decisions, for calls with no label.
_MAX_ANCHORS = 100_000
_STEPS = 600
_RATE = 3e-3
_BLEND = 0.5  # How far the weights move toward each round's fit. All the way, sizes swing.


@dataclass(frozen=True)
class Limits:
    """Training ends at whichever comes first. Time never changes what a round does."""

    budget_s: float | None
    rounds: int | None


class _Labels:
    """All that flips have shown so far."""

    def __init__(self, modules: int) -> None:
        self.tried: list[Counter[labels.FlipKey]] = [Counter() for _ in range(modules)]
        self.anchors: list[NDArray[np.void]] = []
        self.count = 0
        self._found: list[NDArray[np.void]] = []

    def add(self, number: int, findings: labels.Findings, program_bytes: int) -> None:
        self.tried[number].update(findings.labels.keys())
        self.anchors.append(findings.anchors)
        for found in findings.labels.values():
            self.count += len(found)
            # Each program counts by the share of its size, however large it is.
            found["bytes"] /= max(1, program_bytes)
            self._found.append(found[found["bytes"] > 0])

    def examples(self) -> Examples:
        """The examples to fit now. Each call ages the labels by a round."""
        found = np.concatenate([np.empty(0, labels.LABEL), *self._found])
        anchors = np.concatenate(self.anchors)
        anchors["bytes"] = _ANCHOR_SHARE / (1 - _ANCHOR_SHARE) * (found["bytes"].sum() or 1)
        anchors["bytes"] /= len(anchors)
        both = np.concatenate([found, anchors])
        found["bytes"] *= _DECAY
        self._found = [found]
        return Examples(both["features"], both["action"], both["bytes"])


def train(
    corpus: Corpus,
    start: Policy,
    out: Path,
    workers: Workers,
    limits: Limits,
    seed: int,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Train from `start`, keeping the best policy so far in `out`, and return a summary.

    Round n measures the policy that n fits have made, and labels flips for the next fit.
    """
    began = time.monotonic()
    deadline = None if limits.budget_s is None else began + limits.budget_s
    cpu_before_s = workers.cpu_s
    rng = np.random.default_rng(seed)
    network = Network.of(start)
    policy = replace(start, sites={})
    known = _Labels(len(corpus.modules))
    curve: list[dict[str, Any]] = []
    best: tuple[Score, int] | None = None
    identity = {"compiler": workers.compiler.banner, "corpus_digest": corpus.digest, "seed": seed}
    round_s = 0.0

    def state() -> str:
        left = f", {max(0, deadline - time.monotonic()):.0f} s left" if deadline else ""
        saved = f"{best[0].total[0] - best[0].total[1]:,}" if best else "no"
        return f"{saved} bytes saved so far (estimate){left}"

    try:
        board = Scoreboard(corpus, workers, progress, hold_out(corpus.modules), deadline)
        for number in count():
            round_began = time.monotonic()
            # The last policy only needs measuring, which takes a fraction of a round.
            last = number == limits.rounds or bool(
                deadline and round_began + 1.4 * round_s > deadline
            )
            active = board.active
            orders = [
                labels.Order(
                    policy,
                    board.shares[i],
                    compiles=0 if last or i in board.held_out else _COMPILES,
                    seed=(seed, number, i),
                    tried=known.tried[i],
                    anchors=0 if number or i in board.held_out else _MAX_ANCHORS // len(active) + 1,
                )
                for i in active
            ]
            results = workers.each(
                labels.explore,
                [(board.modules[i], order) for i, order in zip(active, orders, strict=True)],
                lambda done, n=number: progress.status(f"Round {n}: {state()}"),
                deadline,
            )
            for i, result in zip(active, results, strict=True):
                if isinstance(result, CompileError):
                    board.fail(i, result)
                else:
                    board.atoms[i] = result.atoms
                    known.add(i, result, board.program_bytes[i])
            if not sum(map(len, known.anchors)):
                raise trace.no_call_sites(corpus)

            score = board.score()
            if not best or score.ratio < best[0].ratio:
                best = score, number
                provenance = {"stage": "train", "warmstart": start.digest, "round": number}
                replace(policy, provenance=identity | provenance).save(out)
            cpu_s = round(workers.cpu_s - cpu_before_s, 1)
            curve.append({"round": number, "cpu_s": cpu_s, **_sizes(score)})
            held = score.held_out
            progress.note(
                f"Round {number}: {1 - score.ratio:.1%} smaller"
                + (f", {1 - held[1] / held[0]:.1%} on held-out modules" if held[0] else "")
                + f"; {state()}"
            )
            if last:
                break
            fitted = network.fit(known.examples(), _STEPS, _RATE, rng)
            network = network.toward(fitted, _BLEND if number else 1)
            policy = network.policy()
            round_s = time.monotonic() - round_began
    except OutOfTime:
        pass
    if not best:
        raise MlinlineError(
            f"{limits.budget_s:g} s is too short for one round on these {len(corpus.modules)} "
            "modules. Raise --budget or --jobs, or give --rounds instead."
        )
    return {
        **identity,
        **_sizes(best[0]),
        "policy": str(out.absolute()),
        "policy_digest": Policy.load(out).digest,
        "rounds": curve[-1]["round"],
        "best_round": best[1],
        "curve": curve,
        "labels": known.count,
        "set_aside": [board.modules[i].name for i in sorted(board.set_aside)],
        "elapsed_s": round(time.monotonic() - began, 1),
    }


def _sizes(score: Score) -> dict[str, dict[str, int]]:
    return {
        name: {"baseline_bytes": before, "policy_bytes": after}
        for name, (before, after) in (("estimate", score.total), ("held_out", score.held_out))
    }
