"""Checks that real programs print the same with a policy as without, for each target.

    tools/run.sh training_set/same_output.py --out out/set

It takes the programs that have `runs` in programs.toml. Each is linked with the shipped policy, and
with plans that `run` could have chosen. Real code has shapes that Csmith's programs lack.
It needs what record.py does, and qemu-user.
"""

import random
import sys
from functools import partial
from pathlib import Path

import builds
from harness import CONTEXT, parser_for
from safety import policies

from mlinline.model import Policy, shipped
from mlinline.record import recording
from mlinline.support import files, process
from mlinline.toolchain import loading, symbols

_CPU_S = 20


def differences(out: Path, variants: int, job: tuple[str, builds.Package]) -> int:
    """Prints a line for the program. Raises MlinlineError if its stock build fails."""
    (lto, package), toolchain = job, CONTEXT.toolchain
    made = builds.recorded(package, lto, out, toolchain)
    link, host = recording.load(made).links[-1], package.host
    emulator = f"qemu-{host.partition('-')[0]} -L /usr/{host}" if host else ""
    with files.scratch() as scratch:
        binary = scratch / Path(package.program).name
        env = {"P": f"prlimit --cpu={_CPU_S} {emulator} {binary}"}

        def printed(policy: Policy | None) -> tuple[int, str]:
            ours = loading.of(toolchain, policy, root=scratch).for_lld if policy else ()
            stock = [word for word in link.argv if word != "-s"]  # Choices go by function names.
            argv: list[str | Path] = [*stock, *ours, "-o", binary]
            process.run(argv, f"{package.name} does not link.", cwd=Path(link.directory))
            done = process.attempt(["sh", "-c", package.runs], cwd=made.with_name("tree"), env=env)
            return done.returncode, done.stdout

        if not (expected := printed(None))[1]:
            sys.exit(f"{package.name}'s stock build prints nothing: check its `runs`.")
        functions = list(symbols.function_bytes(toolchain, binary))
        tried = {"the shipped policy": shipped()}
        for seed in range(variants):
            draw = random.Random(f"{package.name} {seed}")
            tried[f"variant {seed}"] = policies.varied(shipped(), draw, functions)
        wrong = [name for name, policy in tried.items() if printed(policy) != expected]
    outcome = f"DIFFERS with {', '.join(wrong)}" if wrong else "the same"
    print(f"{package.name}, {' '.join([f'-flto={lto}', *package.traits])}: {outcome}", flush=True)
    return len(wrong)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--variants", type=int, default=3, help="plans besides the shipped one")
    options = parser.parse_args()
    jobs = [(lto, each) for lto in ("full", "thin") for each in builds.packages(lto) if each.runs]
    work = partial(differences, options.out.resolve(), options.variants)
    wrong = sum(process.in_parallel(work, jobs, CONTEXT.jobs))
    print(f"{wrong} of {len(jobs) * (1 + options.variants)} links print something else")
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
