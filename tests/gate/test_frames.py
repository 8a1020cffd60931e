"""A stack frame is compared with the chain of frames that it replaces."""

import pytest

from mlinline.compile import Flags
from mlinline.gate import comparison

# -DNEW turns each decision around, so these frames depend on no policy and no safety rule.
SOURCE = """
#ifdef NEW
#define TAKEN static inline __attribute__((always_inline))
#define KEPT static __attribute__((noinline))
#else
#define TAKEN static __attribute__((noinline))
#define KEPT static inline __attribute__((always_inline))
#endif
#define WIDE(x) { char b[400]; use(b, x); }
__attribute__((weak)) void use(char *p, int x) { *p = x; }
__attribute__((weak)) void deep(int x) WIDE(x)
TAKEN void wide(int x) WIDE(x)
TAKEN void middle(int x) { wide(x); use(0, x); }
KEPT void part(int x) WIDE(x)

void replaces_a_chain(int x) { middle(x); use(0, 1); }
void holds_it_over_a_call(int x) { wide(x); deep(x); use(0, 2); }
void recurses(int x) { wide(x); if (x) recurses(x - 1); use(0, 3); }
void calls_a_pointer(void (*f)(void)) { wide(1); f(); use(0, 4); }
void gives_its_frame_away(int x) { part(x); use(0, 5); }
void no_longer_shares_it(int x) { WIDE(x) part(x); use(0, 6); }
"""


@pytest.mark.parametrize(
    "target",
    [
        "-fPIC -shared",
        "--target=thumbv7m-none-eabi -s",
        "--target=riscv32-unknown-elf -mno-relax",
        "--target=wasm32 -Wl,--no-entry,--export-all,--strip-debug",
    ],
    ids=["host", "stripped_thumb", "far_riscv", "wasm"],
)
def test_only_a_deeper_stack_is_growth(record, open_build, tree, target):
    tree.write({"a.c": SOURCE})
    build = open_build(record(f"cc -Oz -nostdlib -fuse-ld=lld {target} a.c -o out"))
    flags = Flags(("-DNEW",))
    before, after = build.baseline(["out"]), build.remake(flags)
    assert after.frames["out"]["replaces_a_chain"] >= before.frames["out"]["replaces_a_chain"] + 380
    rows = comparison.grown_frames(build, flags, "out", before, after)
    grown = {row.name: row.policy_bytes - row.baseline_bytes for row in rows}
    assert {name for name, size in grown.items() if size > 48} == {
        *("holds_it_over_a_call", "recurses", "calls_a_pointer", "no_longer_shares_it")
    }
    assert 350 < max(grown.values()) < 470
