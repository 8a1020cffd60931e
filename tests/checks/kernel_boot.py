"""Builds a small Linux with the shipped policy, and starts a program on it under QEMU.

    tools/run.sh tests/checks/kernel_boot.py --out out/linux

Needs Debian's linux-source-6.1, qemu-system-x86, flex, bison and bc.
"""

import re
import shlex
import sys
from pathlib import Path

from harness import parser_for

from mlinline.compile import following
from mlinline.model import shipped
from mlinline.support import files, process
from mlinline.toolchain import Toolchain, llvm

GREETING = "init is running"
INIT = f"""
void _start(void) {{
  int call = 4; // write
  __asm__ volatile("int $0x80" : "+a"(call) : "b"(1), "c"("{GREETING}"), "d"({len(GREETING)}));
  __asm__ volatile("int $0x80" : : "a"(1), "b"(0)); // exit
}}
"""
# Beyond tinyconfig: a console, and a first program.
ENABLED = ("PRINTK", "TTY", "SERIAL_8250", "SERIAL_8250_CONSOLE", "BLK_DEV_INITRD", "BINFMT_ELF")
DISABLED = ("VT", "INPUT")
# The one reference from ordinary code into an __init section that Clang 22 leaves without a policy.
KNOWN_MISMATCH = "percpu_setup_exception_stacks"


def build(toolchain: Toolchain, source: Path, out: Path, audit: Path) -> Path:
    out.mkdir(exist_ok=True)
    (out / "init.c").write_text(INIT)
    link = ["--target=i386-linux-gnu", "-Os", "-nostdlib", "-static", "-fuse-ld=lld"]
    process.run([toolchain.clang, *link, "init.c", "-o", "first"], "init fails.", cwd=out)
    (out / "files").write_text(
        f"dir /dev 755 0 0\nnod /dev/console 600 0 0 c 5 1\nfile /init {out}/first 755 0 0\n"
    )
    # At the kernel's own -Os: at -Oz, Clang calls shift routines that it lacks on this target.
    flags = shlex.join(following(toolchain, shipped()).line)
    make = ["make", "-s", f"-j{process.default_jobs()}", f"-C{source}", f"O={out}", "ARCH=i386"]
    make += [f"LLVM={toolchain.prefix}/bin/", f"KCFLAGS={flags}"]
    process.run([*make, "tinyconfig"], "cannot configure Linux.")
    changes = [word for name in (*ENABLED, "SECTION_MISMATCH_WARN_ONLY") for word in ("-e", name)]
    changes += [word for name in DISABLED for word in ("-d", name)]
    changes += ["--set-str", "INITRAMFS_SOURCE", str(out / "files")]
    process.run([source / "scripts/config", *changes], "cannot configure Linux.", cwd=out)
    process.run([*make, "olddefconfig"], "cannot configure Linux.")
    env = {"MLINLINE_AUDIT": str(audit)}
    said = process.run([*make, "bzImage"], "Linux does not build.", env=env)
    if new := set(re.findall(r"section mismatch in reference: (\S+)", said)) - {KNOWN_MISMATCH}:
        sys.exit(f"FAILED: these now refer into another section: {', '.join(sorted(new))}")
    return out / "arch/x86/boot/bzImage"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--archive", type=Path, default="/usr/src/linux-source-6.1.tar.xz")
    options = parser.parse_args()
    out, archive = options.out.resolve(), options.archive.resolve()

    def unpack(draft: Path) -> None:
        argv = ["tar", "-xf", str(archive), "--strip-components=1"]
        process.run(argv, "install linux-source-6.1.", cwd=draft)

    source = files.cached_folder(out / "source", unpack)
    image = build(llvm.find(), source, out / "build", out / "audit")
    decisions = sum(int(line.split()[1]) for line in (out / "audit").read_text().splitlines())
    machine = ["qemu-system-i386", "-nographic", "-no-reboot", "-nic", "none"]
    argv = [*machine, "-kernel", str(image), "-append", "console=ttyS0 panic=-1"]
    said = process.attempt(argv, timeout_s=120).stdout
    # The kernel panics when its first program ends, and names that program's exit code.
    started = GREETING in said and "exitcode=0x00000000" in said
    print(f"The policy took {decisions:,} decisions.")
    print("Linux ran its first program." if started else f"FAILED:\n{process.tail(said)}")
    sys.exit(0 if started and decisions else 1)


if __name__ == "__main__":
    main()
