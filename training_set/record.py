"""Records the programs that the shipped policy learns from, and lists them as code bases.

    tools/run.sh training_set/record.py --out out/set

It writes full.json and thin.json there, for `mlinline corpus` and `mlinline evaluate`. What is
recorded already is kept. It needs Debian 12, with dpkg-dev, autoconf, automake, libtool, bison,
flex, libreadline-dev, libc++-22-dev, libc++abi-22-dev, libstdc++-12-dev-arm64-cross and
libstdc++-12-dev-armhf-cross.
"""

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


def main() -> None:
    parser = parser_for(__doc__)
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
