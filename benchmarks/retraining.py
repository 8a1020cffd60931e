"""Retrains on ninja a year after the policy in use was trained, from that and from the shipped one.

    tools/run.sh benchmarks/retraining.py CLONE --out out/year

CLONE is a git clone of ninja-build/ninja. Exits with 1 unless retraining gives the least.
"""

import io
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

from harness import kept, mlinline, parser_for, record

OLD = "bf84799b"
FLAGS = "-flto -ffunction-sections -fdata-sections -fvisibility=hidden"
LINK = "-fuse-ld=lld -Wl,--gc-sections -Wl,--icf=all"


def recorded(clone: Path, commit: str, folder: Path) -> Path:
    if not (recording := folder / "recording").exists():
        data = subprocess.check_output(["git", "-C", clone, "archive", commit])
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            archive.extractall(folder / "source", filter="data")
        tools = mlinline("doctor", "--install")
        settings = {"BUILD_TYPE": "MinSizeRel", "CXX_FLAGS_MINSIZEREL": "-Oz -DNDEBUG"}
        settings |= {"CXX_COMPILER": tools["clangxx"], "MAKE_PROGRAM": tools["ninja"]}
        settings |= {"CXX_FLAGS": FLAGS, "EXE_LINKER_FLAGS": LINK}
        options = ["-DBUILD_TESTING=OFF", *(f"-DCMAKE_{n}={v}" for n, v in settings.items())]
        argv = [
            tools["cmake"],
            "-GNinja",
            *options,
            "-S",
            folder / "source",
            "-B",
            folder / "build",
        ]
        subprocess.run(argv, stdout=sys.stderr, check=True)
        record([tools["ninja"]], folder / "build", recording)
    return recording


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    out, git = options.out.resolve(), ["git", "-C", str(options.clone)]
    then = int(subprocess.check_output([*git, "log", "-1", "--format=%ct", OLD]))
    listing = ["rev-list", "-1", "--first-parent", f"--before={then + 366 * 86400}", "HEAD"]
    later = subprocess.check_output([*git, *listing], text=True).strip()
    old, new = (recorded(options.clone, commit, out / commit[:8]) for commit in (OLD, later))

    def run(name: str, *words: str | Path) -> Any:
        return kept(out / f"{name}.json", lambda: mlinline("run", *words, "--out", out / name))

    first = run("old", old, "--rounds=5")
    again = run("retrained", new, "--budget=120", "--warmstart", first["policy"])
    sizes = {
        "No policy": again["baseline_bytes"],
        "The old policy": again["retraining"]["in_use_bytes"],
        "Two minutes from the shipped policy": run("afresh", new, "--budget=120")["policy_bytes"],
        "Two minutes from the old policy": again["policy_bytes"],
    }
    print(f"Ninja at {later[:8]}")
    print("\n".join(f"| {name} | {size:,} |" for name, size in sizes.items()))
    *others, retrained = sizes.values()
    sys.exit(0 if retrained < min(others) else 1)


if __name__ == "__main__":
    main()
