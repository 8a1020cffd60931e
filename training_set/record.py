"""Records the programs that the shipped policies learn from, and lists them as code bases.

    PYTHONPATH=src "$(python3 tools/bootstrap.py dev)" benchmarks/training_set.py --out out/set

It writes full.json and thin.json there, for the commands of docs/training.md. What is recorded
already is kept. It needs Debian 12, and the packages that docs/training.md names.
"""

import argparse
from functools import partial
from pathlib import Path

from general import builds
from programs.log import CONTEXT, LOG

from mlinline.support import MlinlineError, files, process


def entry(lto: str, out: Path, package: builds.Package) -> dict[str, object] | MlinlineError:
    try:
        made = builds.recorded(package, lto, out, CONTEXT.toolchain)
    except MlinlineError as error:
        LOG.note(str(error))
        return error
    LOG.note(f"{package.name} is recorded with -flto={lto}")
    row = {"name": package.name, "build": str(made.relative_to(out))}
    return {**row, "binaries": [package.program], "held_out": package.chooses}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--lto", nargs="+", choices=("full", "thin"), default=("full", "thin"))
    options = parser.parse_args()
    out = options.out.resolve()
    for lto in options.lto:
        wanted = builds.packages(lto)
        rows = list(process.in_parallel(partial(entry, lto, out), wanted, CONTEXT.jobs))
        if failures := [str(each) for each in rows if isinstance(each, MlinlineError)]:
            raise SystemExit("\n".join(failures))
        files.write_json(out / f"{lto}.json", {"code_bases": rows})


if __name__ == "__main__":
    main()
