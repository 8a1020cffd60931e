"""Measures what policies for full LTO cost the sample, in link time and in running time.

    python benchmarks/lto_cost.py --out out/lto [POLICY...]

--out is that of best_stock.py, whose build of the sample this uses or makes. The shipped policy is
always measured. A link's time is the least CPU time of its repeats, and a build is made once.
"""

import argparse
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from best_stock import recorded
from hot_code import ninja as workload
from programs.log import CONTEXT
from programs.options import BY_NAME

from mlinline import Policy
from mlinline.builds import kinds
from mlinline.compile import Flags
from mlinline.profile import speed


def cpu_s(action: Callable[[], object]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("policies", nargs="*", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--links", type=int, default=3)
    parser.add_argument("--runs", type=int, default=30)
    options = parser.parse_args()
    sample = BY_NAME["ninja"].tight("full")
    source, names = recorded(sample, options.out.resolve() / "ninja") / "recording", ["ninja"]
    policies = {"shipped": Policy.shipped(plugin_features=True, lto="full")}
    policies |= {path.stem: Policy.load(path) for path in options.policies}

    with tempfile.TemporaryDirectory() as name, kinds.opened(source, None, CONTEXT) as build:
        sides = {"stock": Flags()} | {n: build.host.route.following(p) for n, p in policies.items()}
        whole = {}
        for number, (side, flags) in enumerate(sides.items()):
            shutil.copytree(build.remake(flags).folder, Path(name, side))
            # A replay does not repeat a command that it has run, so each gets a flag of its own.
            whole[side] = cpu_s(partial(build.size, names, flags + Flags((f"-DSIDE={number}",))))
        links: dict[str, list[float]] = {side: [] for side in sides}
        for repeat in range(options.links):
            again = Flags(link=(f"-Wl,--defsym=repeat={repeat}",))
            for side, flags in sides.items():
                links[side].append(cpu_s(partial(build.size, names, flags + again)))
        run = partial(subprocess.run, workload(Path(name), 2), check=True, capture_output=True)
        runs: dict[str, list[float]] = {side: [] for side in sides}
        for _ in range(options.runs):
            for side in sides:
                runs[side].append(cpu_s(partial(run, cwd=Path(name, side))))

    print(f"The stock link takes {min(links['stock']):.1f} s, and the build {whole['stock']:.1f} s")
    print("| Policy | Plan | Link time | Build time | Running time | Its 95% interval |")
    print("|---|---|--:|--:|--:|--:|")
    for side, policy in policies.items():
        median = speed.compare(side, runs["stock"], runs[side], 0)[0]
        low, high = median.interval
        print(
            f"| {side} | `{policy.plan.name}` | {min(links[side]) / min(links['stock']):.2f} "
            f"| {whole[side] / whole['stock']:.2f} "
            f"| {median.slowdown_percent:+.1f}% | {low:+.1f}% to {high:+.1f}% |"
        )


if __name__ == "__main__":
    main()
