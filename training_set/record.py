"""Records the programs that the shipped policy learns from, and lists them as code bases.

    tools/run.sh training_set/record.py --out out/set

It writes full.json and thin.json there, for `mlinline corpus` and `mlinline evaluate`. What is
recorded already is kept. It needs Debian 12, with dpkg-dev, autoconf, automake, libtool, bison,
flex, libreadline-dev, libc++-22-dev, libc++abi-22-dev, libstdc++-12-dev-arm64-cross and
libstdc++-12-dev-armhf-cross.
"""

from collections.abc import Container
from functools import partial
from pathlib import Path

import builds
from harness import CONTEXT, LOG, parser_for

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


def listed(lto: str, out: Path, only: Container[str] | None = None) -> Path:
    """Record the programs with this value of -flto=, and return their list."""
    wanted = [each for each in builds.packages(lto) if only is None or each.name in only]
    rows = list(process.in_parallel(partial(entry, lto, out), wanted, CONTEXT.jobs))
    if failures := [str(each) for each in rows if isinstance(each, MlinlineError)]:
        raise SystemExit("\n".join(failures))
    files.write_json(file := out / f"{lto}.json", {"code_bases": rows})
    return file


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--lto", nargs="+", choices=("full", "thin"), default=("full", "thin"))
    options = parser.parse_args()
    for lto in options.lto:
        listed(lto, options.out.resolve())


if __name__ == "__main__":
    main()
