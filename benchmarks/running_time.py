"""Times the six programs with the shipped policy for full LTO, against their best stock builds.

    PYTHONPATH=src "$(python3 tools/bootstrap.py dev)" benchmarks/running_time.py --out out/unseen

--out is that of unseen.py. The two builds take turns, and a run's time is its CPU time.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

import hot_code
from programs import Program
from programs.log import CONTEXT
from programs.options import BY_NAME
from unseen import ROWS, Objects, cpu_s

from mlinline import Policy
from mlinline.compile import following
from mlinline.profile import speed

_LIMIT_PERCENT = 2


def workload(program: Program, source: Path, folder: Path) -> list[str]:
    """The program's check, unless that is over too soon or mostly times Python."""
    if program.name == "ninja":
        return hot_code.ninja(folder, 2)
    words = [word.replace("{build}", str(folder)) for word in program.gate(source).check]
    return words + ["20000"] * (program.name == "harfbuzz")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=30)
    options = parser.parse_args()
    ours = following(CONTEXT.toolchain, Policy.shipped(plugin_features=True, lto="full")).line
    for name in ROWS["best"].names:
        program, out = BY_NAME[name].tight("full"), options.out.resolve()
        source = out / "sources" / program.sdist.name
        objects = Objects(program, source, out / "best" / name)
        with tempfile.TemporaryDirectory() as scratch:
            sides = {Path(scratch, "stock"): (), Path(scratch, "model"): ours}
            for folder, flags in sides.items():
                (folder / "scratch").mkdir(parents=True)
                shutil.copy(objects.link(flags), folder)
            commands = {folder: workload(program, source, folder) for folder in sides}
            times: dict[Path, list[float]] = {folder: [] for folder in sides}
            for _ in range(options.runs):
                for folder, argv in commands.items():
                    before_s = cpu_s()
                    subprocess.run(argv, cwd=folder, check=True, capture_output=True)
                    times[folder].append(cpu_s() - before_s)
        stock, model = times.values()
        print(
            f"{speed.compare(name, stock, model, _LIMIT_PERCENT)[0].text}; {min(stock):.2f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
