"""What a program offers to other programs and links is never counted as a saving."""

import pytest

from mlinline.compile import Flags
from mlinline.gate import losses, steps

GC, LTO, HIDDEN = steps.SECTIONS.flags, steps.LTO["full"].flags, steps.HIDDEN.flags
BARE = "cc -Oz -fno-pic -ffreestanding -nostdlib -static -fuse-ld=lld -Wl,--build-id=none"
API = "int used(int x) { return x * 33 + 1; }\nint spare(int x) { return x - 7; }\n"
START = "int used(int); volatile int v; void _start(void) { for (;;) v = used(v); }\n"
SECURE = (
    f"{BARE} --target=thumbv8m.main-none-eabi -mcmse -Wl,--cmse-implib,--out-implib=api.o "
    "-Wl,--section-start=.gnu.sgstubs=0x100000"
)
VERSIONS = "V1 { global: used; }; V2 { global: spare; } V1;"

# The text of b.c, the build, the flags, and the loss.
CASES = {
    "secure_gateway": (
        API.replace("int spare", "__attribute__((cmse_nonsecure_entry)) int spare"),
        f"{SECURE} a.c b.c -o out",
        LTO,
        "out no longer has a secure gateway for spare",
    ),
    "versioned_export": (
        API,
        "cc -Oz -fPIC -shared -nostdlib -Wl,--version-script=versions b.c -o out",
        HIDDEN,
        "out no longer exports spare@@V2, used@@V1",
    ),
    "webassembly": (
        API,
        "cc --target=wasm32 -Oz -fvisibility=default -nostdlib -Wl,--no-entry,--export-dynamic "
        "b.c -o out",
        HIDDEN,
        "out no longer exports spare, used",
    ),
    "partial_link": (
        API,
        f"{BARE} -r b.c -o out.o && {BARE} a.c b.c",
        HIDDEN,
        "out.o no longer lets a library export spare, used",
    ),
    "just_symbols": (
        API + "void _start(void) {}",
        f"{BARE} -u used b.c -o rom\n"
        f"{BARE} -Wl,--just-symbols=rom -D_start=boot -e boot a.c && rm rom",
        GC,
        "rom no longer offers other links spare",
    ),
    "no_entry": (API, f"{BARE} b.c -s -o out", GC, "out no longer has used at its entry point"),
    "entry_by_address": (
        API + "void _start(void) {}",
        f"{BARE} -Wl,-Ttext=0x400000,-e,0x400000,-u,_start b.c -o out",
        GC,
        "out no longer has used at its entry point",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_an_offer_that_flags_would_lose(record, open_build, tree, case):
    source, line, flags, loss = CASES[case]
    tree.write({"a.c": START, "b.c": source, "versions": VERSIONS})
    build = open_build(record(line))
    assert loss in losses.between(build.outlines(Flags()), build.outlines(flags))
