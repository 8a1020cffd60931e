"""The gate measures the program that the build leaves, by whatever steps it gets there."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from safety.policies import ALWAYS, placed

from mlinline.record import recording
from mlinline.toolchain import symbols

OBJECTS = "$CC -c one.c && $CC -c count.c"
LINK = "$CC one.o count.o"
# A program that is right only if its table has the addresses that its functions now have.
TWO_PASSES = {
    "checked.c": """
extern const unsigned long table;
int tally_main(void);
__attribute__((noinline)) int last(void) { return 7; }
int main(void) { return tally_main() || table != (unsigned long)last; }
""",
    "blank.c": "const unsigned long table = 1;\n",
    "table.py": """
import subprocess, sys
rows = subprocess.check_output(["nm", "first"], text=True).splitlines()
address = next(row.split()[0] for row in rows if row.endswith(" last"))
open("table.c", "w").write(f"const unsigned long table = 0x{address};")
""",
    "table.awk": '$NF == "last" { print "const unsigned long table = 0x" $1 ";" }\n',
}
FIRST = (
    "$CC -Dmain=tally_main -c one.c && $CC -c count.c checked.c blank.c\n"
    "$CC -no-pie one.o count.o checked.o blank.o -Wl,-Map=first.map -o first\n"
)
FINAL = "\n$CC -c table.c\n$CC -no-pie one.o count.o checked.o table.o -o final\nrm first"


class Script:
    """A user whose build is a shell script, which takes more flags from $MORE."""

    def __init__(self, user):
        self.user = user
        tools = {name: user.toolchain.tool(f"llvm-{name.lower()}") for name in ("STRIP", "OBJCOPY")}
        tools |= {"CLANG": user.toolchain.clang, "PYTHON": sys.executable}
        self._start = "".join(f"{name}={path}\n" for name, path in tools.items())
        self._start += 'CC="$CLANG -Oz -Iinclude $MORE"\nset -e\n'

    def record(self, text):
        self.user.tree.write({"build.sh": self._start + text})
        return json.loads(self.user.record("sh", "build.sh").stdout)

    def by_hand(self, flags):
        self.user.tree.run("sh", "build.sh", env=os.environ | {"MORE": " ".join(flags)})

    def judge(self, *options):
        user, before = self.user, self.user.tree.snapshot()
        report = user.cli.json("evaluate", user.recording, "--out", user.out, *options, code=None)
        assert user.tree.snapshot() == before
        assert report["decisions"] and report["check"] == ("passed" if options else "none")
        return report

    def agrees(self, *options):
        """The gate's programs are those of a build by hand, in every byte that is loaded."""
        user, report = self.user, self.judge(*options)
        user.agrees_by_hand(report, ".", self.by_hand)
        assert report["baseline_bytes"] != report["policy_bytes"]
        return report


@pytest.fixture
def script(user):
    return Script(user)


@pytest.mark.parametrize(
    ("after", "programs"),
    [
        ("$STRIP one", ["one"]),
        ("strip one && $OBJCOPY -R .eh_frame_hdr -R .note.ABI-tag one", ["one"]),
        ("$OBJCOPY --only-keep-debug one one.debug && $STRIP one -o small", ["one", "small"]),
        ("mkdir -p dist && install -s one dist/one && rm one", ["dist/one"]),
        ("ln -f one kept && rm one", ["kept"]),
        ("cksum < one > sum && cat sum >> one", ["one"]),
        ("sh -c 'printf v1 >> one'", ["one"]),
        ("printf X > x && dd if=x of=one bs=1 seek=9 conv=notrunc", ["one"]),
    ],
)
def test_an_edit_after_the_link_is_repeated(script, user, after, programs):
    made = script.record(f"{OBJECTS} && {LINK} -Wl,--build-id=none -o one && {after}")
    assert (made["binaries"], made["warnings"]) == (programs, [])
    script.agrees()
    for name in programs:
        assert (user.out / "policy" / name).read_bytes() == (user.tree.root / name).read_bytes()


def test_a_program_of_which_only_an_image_is_left_is_measured(script, user):
    made = script.record(f"{OBJECTS} && {LINK} -o one && $OBJCOPY -O binary one one.bin && rm one")
    assert made["binaries"] == ["one"]
    script.by_hand(shlex.split(script.judge("--check=cksum one.bin")["flags"]))
    assert (user.out / "policy/one.bin").read_bytes() == (user.tree.root / "one.bin").read_bytes()


@pytest.mark.parametrize(
    "step",
    [
        "nm first | sort | awk -f table.awk > table.c",
        "$PYTHON table.py",
        "awk -f table.awk first.map | sed s/0x0x/0x/ > table.c",
        "sh -c '{ echo // made; nm first | awk -f table.awk; echo // end; } > table.c'",
    ],
)
def test_a_second_link_gets_a_table_from_the_new_first_one(script, user, step):
    user.tree.write(TWO_PASSES)
    made = script.record(FIRST + step + FINAL)
    assert (made["binaries"], made["warnings"]) == (["final"], [])
    old = (user.tree.root / "table.c").read_text()
    script.agrees("--check=./final")
    assert (user.tree.root / "table.c").read_text() != old


def test_steps_outlive_the_tree_and_can_be_trained_on(script, user, cli):
    user.tree.write(TWO_PASSES)
    awk = f"awk {shlex.quote(TWO_PASSES['table.awk'])}"
    script.record(f"{FIRST}nm first | {awk} > table.c{FINAL}\n$STRIP final")
    shutil.rmtree(user.tree.root)
    options = ["--out", user.out, "--rounds=0", "--check=./final"]
    assert cli.json("run", user.recording, *options, code=None)["check"] == "passed"
    assert not user.tree.root.exists()


@pytest.mark.parametrize(
    "rest",
    [
        "A=$(nm first | awk '/ last/ {print $1}')\n"
        'echo "const unsigned long table = 0x$A;" > table.c' + FINAL,
        "A=$(nm first | awk '/ last/ {print $1}')\n"
        "echo 'const unsigned long table = AT;' > table.c" + FINAL.replace("-c", "-DAT=0x$A -c"),
        "cp blank.c table.c" + FINAL + "\nprintf v1 >> final",
        "cp blank.c table.c" + FINAL + "\nrm final && cp /bin/true final",
    ],
    ids=["by a file", "by a flag", "edited", "replaced"],
)
def test_a_step_that_cannot_be_repeated_gives_no_verdict(script, user, cli, rest):
    user.tree.write(TWO_PASSES)
    made = script.record(f"$CC one.c count.c -o other\n{FIRST}{rest}")
    assert made["binaries"] == ["final", "other"]
    assert "final can get no verdict" in made["warnings"][0]
    assert "cannot be repeated" in cli.refusal("evaluate", user.recording, "--out", user.out)
    report = cli.json("evaluate", user.recording, "--out", user.out, "--binary=other", code=None)
    assert [row["name"] for row in report["binaries"]] == ["other"]


@pytest.mark.parametrize(("tail", "is_refused"), [(b"", False), (b"signed", True)])
def test_a_program_that_the_build_script_moves_is_not_lost(user, tail, is_refused):
    link = [str(user.toolchain.clang), "-Oz", "-Iinclude", "one.c", "count.c", "-o"]
    code = f"""import os, subprocess
for name in ("test", "draft"):
    subprocess.run({link} + [name, f"-Wl,--defsym={{name}}=1"], check=True)
content = open("draft", "rb").read()
open("shipped", "wb").write(content + {tail})
os.remove("draft")"""
    made = json.loads(user.record(sys.executable, "-c", code).stdout)
    assert made["binaries"] == ["shipped", "test"]
    assert any("shipped can get no verdict" in each for each in made["warnings"]) == is_refused


def test_a_build_may_look_at_its_programs_and_run_them(script, user):
    made = script.record(f"""{OBJECTS} && {LINK} -o one
size one && size one > sizes.txt && nm one | sort > symbols.txt && ./one > said.txt
echo 'int main(void) {{ return 0; }}' > try.c && $CC try.c -o try && N=$(wc -c < try) && rm try
echo "int probed = $N;" > probed.c && $CC probed.c one.o count.o -o two
""")
    assert (made["binaries"], made["warnings"]) == (["one", "two"], [])
    assert not recording.load(user.recording).steps
    script.agrees()


def test_a_program_that_holds_another_holds_the_new_one(script, user):
    user.tree.write({"blob.s": '.section .rodata\n.incbin "inner.bin"\n.section .note.GNU-stack\n'})
    script.record(f"""{OBJECTS} && {LINK} -o inner && $OBJCOPY -O binary -j .text inner inner.bin
$CLANG -c blob.s && {LINK} blob.o -o outer && rm inner""")
    assert [row["name"] for row in script.agrees()["binaries"]] == ["outer"]


@pytest.mark.parametrize(
    "build",
    [
        f"$CC -save-temps -c one.c && $CC -save-temps=obj -c count.c && {LINK} -o one",
        "$CC -save-temps one.c count.c -o one",
        "$CC -save-temps -flto -fuse-ld=lld -Wl,--save-temps one.c count.c -o one",
        f"$CC -S one.c count.c && $CLANG -c one.s count.s && {LINK} -o one",
        f"$CC -E one.c -o one.i && $CC -c one.i count.c && {LINK} -o one",
        'cd .. && $CC -working-directory "$OLDPWD" -c one.c -o one.o && '
        f'$CC -working-directory="$OLDPWD" -c count.c && cd "$OLDPWD" && {LINK} -o one',
    ],
)
def test_other_ways_to_an_object(script, user, cli, tmp_path, build):
    assert script.record(build)["warnings"] == []
    script.agrees()
    modules = cli.json("corpus", user.recording, "--out", tmp_path / "corpus")["modules"]
    assert modules == (1 if "-flto" in build else 2)


MODULES = {
    "m.cppm": "export module m;\nstatic int twice(int x) { return 2 * x; }\n"
    "export int f(int x) { return twice(x) + twice(x * x); }\n"
    "export inline int g(int x) { return x * x / 3 + f(x); }\n",
    "use.cpp": "import m;\nint main(int n, char **) { return g(n) + g(n + 1) == 0; }\n",
}


@pytest.mark.parametrize(
    "build",
    ["$CC --precompile m.cppm -o m.pcm && $CC -c m.pcm -o m.o", "$CC -fmodule-output -c m.cppm"],
)
def test_cxx_modules(script, user, cli, tmp_path, build):
    user.tree.write(MODULES)
    made = script.record(f"""CC="$CC -std=c++20" && {build}
$CC -fmodule-file=m=m.pcm -c use.cpp && $CC m.o use.o -o use""")
    assert (made["binaries"], made["warnings"]) == (["use"], [])
    report = script.judge()
    user.agrees_by_hand(report, ".", script.by_hand)
    shutil.rmtree(user.tree.root)
    again = cli.json("evaluate", user.recording, "--out", user.out, code=None)
    assert again["binaries"] == report["binaries"]
    assert cli.json("corpus", user.recording, "--out", tmp_path / "corpus")["modules"] == 2


def test_incbin_takes_the_recorded_file_and_not_the_one_on_disk(script, user, tmp_path):
    (blob := tmp_path / "blob").write_text("as recorded")
    user.tree.write({"blob.c": f'__asm__(".section .rodata\\n.incbin \\"{blob}\\"\\n.text");\n'})
    script.record("$CC blob.c one.c count.c -o one")
    for change in (lambda: blob.write_text("changed since"), blob.unlink):
        change()
        script.judge()
        assert b"as recorded" in (user.out / "policy/one").read_bytes()


@pytest.mark.parametrize("path", ['"$PWD/lib/libcount.so"', "../lib/libcount.so"])
def test_the_check_loads_the_new_library_that_has_no_soname(script, user, path):
    user.tree.write({"versions": "V1 { global: *; };\n"})
    script.record(f"""mkdir -p lib bin && $CC -c one.c && L={path}
$CC -fPIC -shared -Wl,--version-script=versions count.c -o lib/libcount.so
cd bin && $CC ../one.o "$L" -o one""")
    script.agrees("--check=sh -c 'bin/one && ldd bin/one | grep -F {build}/lib/libcount.so'")


FRAMES = """
void use(char *) __attribute__((weak));
static void fill(int n) { char b[600]; b[0] = n; use(b); }
int outer(int n) { char b[600]; use(b); fill(n); use(b); return 45; }
int other(int n) { fill(n); return 1; }
"""


def inlining_all(folder):
    placed(ALWAYS).save(folder / "always")
    return folder / "always"


def test_a_limit_on_frames_steers_the_policy_as_in_the_real_build(script, user, tmp_path):
    always = inlining_all(tmp_path)
    user.tree.write({"frames.c": FRAMES})
    script.record("$CC -Werror -Wframe-larger-than=1024 frames.c one.c count.c -o one")
    report = user.cli.json(
        "evaluate", user.recording, "--out", user.out, "--policy", always, code=None
    )
    user.agrees_by_hand(report, ".", script.by_hand)


@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
@pytest.mark.long
def test_frames_are_measured_under_lto_with_gnu_ld(user, cli, llvm19, tmp_path, lto):
    # The rules would keep an array out of its caller.
    small = FRAMES.replace(
        "char b[600]; b[0] = n; use(b);", "struct { char b[56]; } s; *s.b = n; use(s.b);"
    )
    user.tree.write(
        {"frames.c": small.replace("fill(n); return 1;", "fill(n); return outer(n) + outer(1);")}
    )
    clang = [llvm19 / "bin/clang", "-Oz", lto, "-Iinclude", "-Wl,-E"]
    user.record(*clang, "frames.c", "one.c", "count.c", "-o", "one")
    options = ["--policy", inlining_all(tmp_path), "--max-stack-growth=30"]
    report = cli.json("evaluate", user.recording, "--out", user.out, *options, code=1)
    assert any("stack frame of other" in each for each in report["failures"])


def test_ram_leaves_out_the_linkers_padding(script, user, toolchain):
    script.record("$CC -fuse-ld=lld one.c count.c -o one")
    table = subprocess.check_output([toolchain.tool("llvm-size"), "-A", user.tree.root / "one"])
    sizes = {row[0]: row[1] for row in map(str.split, table.decode().splitlines()) if row}
    assert int(sizes[".relro_padding"]) > 0
    assert symbols.memory(toolchain, user.tree.root / "one").bss == int(sizes[".bss"])


def test_format_3_opens(data):
    stored = recording.load(data / "formats/recording-3")
    header, strip, image = stored.steps
    assert stored.finals == {"board": strip} and stored.link_of(strip) is stored.links[0]
    assert [each.output for each in stored.makers_of_inputs(header)] == ["count.o"]
    assert list(header.in_place) == ["/opt/tally/size.awk"]
    assert image.is_image and not stored.file(image.digest).exists()


def test_format_2_opens(data):
    stored = recording.load(data / "formats/recording-2")
    assert stored.programs == ["board"] and stored.finals["board"] in stored.steps
    assert stored.link_of(stored.finals["board"]) is stored.links[0]
    assert [each.name for each in stored.steps if each.is_image] == ["board.bin"]
