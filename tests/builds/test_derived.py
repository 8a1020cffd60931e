"""What a build makes from an object or a link is made again, or the change is not offered."""

import os
import subprocess

import pytest

from mlinline import MlinlineError, Policy
from mlinline.builds import kinds
from mlinline.compile import Flags

# Its exit code is the number that the build has derived: the offset of `b`.
SOURCES = {
    "layout.c": """
struct s { char a[N]; char b; };
char OFFSET[__builtin_offsetof(struct s, b)] = {1};
const char TEXT[] = {'0' + __builtin_offsetof(struct s, b)};
void f(void) { __asm__ volatile("\\n.ascii \\"->%c0\\"" : : "i"(__builtin_offsetof(struct s, b))); }
""",
    "main.c": 'int main(void) { return\n#include "offset.h"\n; }\n',
}
SIZE = """awk '$4 == "OFFSET" { print "0x" $2 }'"""
MARKED = r"""sed -n 's/^\s*\.ascii\s*"->\([0-9]*\)"$/\1/p'"""
OBJECT = "$CC -c layout.c"
WAYS = {
    "object": f"{OBJECT} && $NM -S layout.o | {SIZE} > offset.h",
    "archive": f"{OBJECT} && $AR rcs lib.a layout.o && $NM -S lib.a | {SIZE} > offset.h",
    "assembly": f"$CC -S layout.c && {MARKED} layout.s > offset.h",
    "printed": f"$CC -S layout.c -o - | {MARKED} > offset.h",
    "section": f"{OBJECT} && $OBJCOPY -O binary -j .rodata layout.o offset.h",
}
HIDDEN_WAYS = {
    "a variable": f'{OBJECT} && N=$($NM -S layout.o | {SIZE}) && echo "$N" > offset.h',
    "a side file": f"{OBJECT} -fstack-usage && awk 'END {{ print 5 }}' layout.su > offset.h",
    "an edit": f"{OBJECT} && $NM -S layout.o | {SIZE} > offset.h && echo >> offset.h",
}
OTHER_LAYOUT, LTO = Flags(("-UN", "-DN=7")), Flags(("-flto",), ("-fuse-ld=lld",))


@pytest.fixture
def recorded(user, context):
    """Records a script, and opens that as a build."""

    def record(script):
        names = ("NM", "AR", "OBJCOPY")
        start = "".join(f"{n}={user.toolchain.tool(f'llvm-{n.lower()}')}\n" for n in names)
        start += f'CC="{user.toolchain.clang} -Oz -DN=5 $MORE"\nset -e\n'
        user.tree.write({**SOURCES, "build.sh": start + script})
        assert '"warnings": []' in user.record("sh", "build.sh").stdout
        return kinds.opened(user.recording, user.out, context)

    return record


def exit_code(remade):
    return subprocess.run([remade.folder / "app"]).returncode


@pytest.mark.parametrize("way", WAYS)
def test_a_header_is_derived_again_and_never_from_bitcode(recorded, way):
    with recorded(f"{WAYS[way]}\n$CC main.c -o app") as build:
        assert exit_code(build.baseline(["app"])) == 5
        assert exit_code(build.remake(OTHER_LAYOUT)) == 7
        with pytest.raises(MlinlineError, match=r"makes offset\.h from .*bitcode"):
            build.adding(LTO).remake(Flags())
        if way == "section":
            with pytest.raises(MlinlineError, match=r"move all of its \.rodata"):
                build.remake(Flags(("-fdata-sections",)))
        elif way == "object":  # A symbol's size does not depend on its section.
            assert exit_code(build.remake(OTHER_LAYOUT + Flags(("-fdata-sections",)))) == 7


@pytest.mark.parametrize("way", HIDDEN_WAYS)
def test_what_cannot_be_derived_again_must_stay_the_same(recorded, way):
    with recorded(f"{HIDDEN_WAYS[way]}\n$CC main.c -o app") as build:
        with pytest.raises(MlinlineError, match="cannot be repeated"):
            build.remake(OTHER_LAYOUT)
        assert exit_code(build.remake(build.host.route.following(Policy.shipped()))) == 5


@pytest.mark.parametrize(
    "edit",
    [
        "$OBJCOPY --redefine-sym g=h g.o && $AR rcs lib.a g.o",
        "$AR rcs first.a g.o && $OBJCOPY --redefine-sym g=h first.a lib.a",
    ],
)
def test_an_edited_object_is_edited_again(recorded, user, edit):
    main = "int h(void); int main(void) { return h(); }"
    user.tree.write({"g.c": "int g(void) { return N; }", "calls.c": main})
    with recorded(f"$CC -c g.c && {edit} && $CC calls.c lib.a -o app") as build:
        assert exit_code(build.baseline(["app"])) == 5
        assert exit_code(build.remake(OTHER_LAYOUT)) == 7


def test_a_later_link_gets_the_new_import_library(recorded, user):
    user.tree.write(
        {
            "secure.c": 'char pad[N * 64] __attribute__((section(".text.pad"))) = {1};\n'
            "__attribute__((cmse_nonsecure_entry)) int entry(void) { return 1; }",
            "secure.ld": "SECTIONS { .text 0x1000 : { *(.text*) }\n"
            ".gnu.sgstubs ALIGN(32) : { *(.gnu.sgstubs*) } }",
            "plain.c": "int entry(void); int _start(void) { return entry() + 1; }",
        }
    )
    script = """CC="$CC --no-default-config --target=thumbv8m.main-none-eabi -nostdlib -fuse-ld=lld"
$CC -mcmse secure.c -T secure.ld -Wl,-e,entry,--cmse-implib,--out-implib=veneers.o -o secure
$CC plain.c veneers.o -o plain"""
    with recorded(script) as build:
        old = (user.tree.root / "plain").read_bytes()
        new = (build.remake(OTHER_LAYOUT).folder / "plain").read_bytes()
    user.tree.run("sh", "build.sh", env=os.environ | {"MORE": "-UN -DN=7"})
    assert old != new == (user.tree.root / "plain").read_bytes()
