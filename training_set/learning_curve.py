"""Shows how a general policy's gain on unseen programs grows with the programs that it learns from.

    tools/run.sh training_set/learning_curve.py out/set/full.json

The list is one that record.py wrote. For each count, `mlinline run` trains for one round on so many
of its programs, and links the held-out ones. It starts from a clone of the heuristic, since the
shipped policy has seen them all. Results are kept beside the list.
"""

import json
import random
import statistics
from functools import partial
from pathlib import Path
from typing import Any

from harness import kept, mlinline, parser_for

from mlinline.support import files


def held_out_ratios(report: Any) -> list[float]:
    """For each held-out code base, its size with the new policy over that with no model."""
    sizes = {each["name"]: each["programs"] for each in report["candidates"]}
    new, unaided = sizes["new"], sizes.get("no model", sizes["baseline"])
    groups = [each["programs"] for each in report["code_bases"] if each["held_out"]]
    return [sum(new[n] for n in names) / sum(unaided[n] for n in names) for names in groups]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("list", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[2, 5, 10, 19, 38])
    options = parser.parse_args()
    listed = options.list.resolve()
    rows = json.loads(listed.read_text())["code_bases"]
    held_out = [row for row in rows if row["held_out"]]
    teaching = [row for row in rows if not row["held_out"]]
    random.Random(0).shuffle(teaching)
    print("| Programs | Labels | Against no model | The least |\n|--:|--:|--:|--:|")
    for count in options.counts:
        taken = teaching[:count]
        out = listed.with_name(f"{listed.stem}-curve-{len(taken)}")
        files.write_json(part := Path(f"{out}.json"), {"code_bases": [*taken, *held_out]})
        run = partial(mlinline, "run", part, "--clone", "--rounds=1", "--out", out)
        report = kept(Path(f"{out}-result.json"), run)
        ratios, labels = held_out_ratios(report), report["training"]["labels"]
        gains = f"{1 - statistics.geometric_mean(ratios):.2%} | {1 - max(ratios):.2%}"
        print(f"| {len(taken)} | {labels:,} | {gains} |", flush=True)


if __name__ == "__main__":
    main()
