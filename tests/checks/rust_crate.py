"""Checks that a Rust program prints the same with the shipped policy in lld, and gives its sizes.

    tools/run.sh tests/checks/rust_crate.py --out out/rust

Needs cargo, and a rustc whose LLVM is no newer than ours.
"""

import sys
from pathlib import Path

from harness import CONTEXT, parser_for

from mlinline.compile import following
from mlinline.model import shipped
from mlinline.support import process
from mlinline.toolchain import symbols

CRATE, VERSION = "pulldown-cmark", "0.13.0"
FOR_SIZE = {"OPT_LEVEL": "z", "CODEGEN_UNITS": "1", "PANIC": "abort"}


def built(out: Path, rustc_lto: str, flags: list[str]) -> tuple[int, str]:
    """The program's size, and what it makes of our README."""
    toolchain = CONTEXT.toolchain
    flags = [f"-Clinker={toolchain.clang}", "-Clink-arg=-fuse-ld=lld", *flags]
    env = {f"CARGO_PROFILE_RELEASE_{key}": value for key, value in FOR_SIZE.items()}
    env |= {"CARGO_PROFILE_RELEASE_LTO": rustc_lto, "CARGO_TARGET_DIR": str(out / "target")}
    env["CARGO_ENCODED_RUSTFLAGS"] = "\x1f".join([*flags, "-Clink-arg=-Wl,--icf=all"])
    argv = ["cargo", "install", "--locked", "--force", f"--root={out}", f"{CRATE}@{VERSION}"]
    # With a target, the flags stay away from build scripts.
    process.run([*argv, "--target=host-tuple"], "cargo fails.", env=env)
    program, page = out / "bin" / CRATE, Path(__file__).parents[2] / "README.md"
    return symbols.text_bytes(toolchain, program), process.run([program, page], "it fails.")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    out = parser.parse_args().out.resolve()
    ours = following(CONTEXT.toolchain, shipped()).link
    in_lld, policy = ["-Clinker-plugin-lto"], [f"-Clink-arg={word}" for word in ours]
    builds = {
        '`lto = "fat"`': built(out, "fat", []),
        "And `-Clinker-plugin-lto`": built(out, "fat", in_lld),
        "And the policy": built(out, "fat", in_lld + policy),
    }
    for name, (size, _) in builds.items():
        print(f"| {name} | {size:,} |")
    sys.exit(len({html for _, html in builds.values()}) != 1)


if __name__ == "__main__":
    main()
