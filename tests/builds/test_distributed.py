"""Distributed ThinLTO, whose Clangs load no plugin."""

import shlex
import subprocess
import sys

import pytest

DISTRIBUTOR = f"""#!{sys.executable}
import json, subprocess, sys
work = json.load(open(sys.argv[-1]))
for job in work["jobs"]:
    subprocess.check_call(work["common"]["args"] + job["args"])
open("distributed", "a").write("once")
"""
NOTE = "in distributed ThinLTO, Clang loads no plugin"


@pytest.fixture
def clang(toolchain):
    return f"{shlex.quote(str(toolchain.clang))} -Oz -flto=thin"


@pytest.fixture
def sources(project):
    main = "int f(int); int main(int n, char **v) { return f(n) - 4; }"
    return project.write({"f.c": project.calls, "m.c": main, "distribute": DISTRIBUTOR})


def test_a_link_says_that_its_backends_get_no_policy(cli, sources, clang):
    flags = cli("flags").stdout.strip()
    sources.run("sh", "-c", f"{clang} -c f.c m.c")
    sources.write({"long": '"--thinlto-index-only"\n'})
    for more, is_noted in ("", False), ("-Wl,--thinlto-index-only", True), ("-Wl,@long", True):
        line = f"{clang} -fuse-ld=lld f.o m.o {more} {flags} 2>&1"
        assert (NOTE in sources.run("sh", "-c", line)) is is_noted


def test_a_build_with_a_distributor_is_judged_without_running_that(user, sources, clang, toolchain):
    if toolchain.major < 21:
        pytest.skip("-fthinlto-distributor came with Clang 21")
    (sources.root / "distribute").chmod(0o755)

    def line(flags=""):
        link = f"{clang} -fuse-ld=lld -fthinlto-distributor=./distribute f.o m.o -o app"
        return f"{clang} {flags} -c f.c m.c && {link} {flags}"

    user.record("sh", "-c", line())
    report = user.cli.json("evaluate", user.recording, "--out", user.out, code=None)
    assert report["decisions"] > 0 and report["stage"] == "compile"
    assert (sources.root / "distributed").read_text() == "once"

    def by_hand(flags):
        subprocess.run(["sh", "-c", line(shlex.join(flags))], cwd=sources.root, check=True)

    user.agrees_by_hand(report, ".", by_hand)


def test_a_build_with_steps_of_its_own_is_refused(user, sources, clang):
    steps = [f"{clang} -c f.c m.c", f"{clang} -fuse-ld=lld f.o m.o -Wl,--thinlto-index-only"]
    steps += [
        f"{clang} -fno-lto -c -xir {x}.o -fthinlto-index={x}.o.thinlto.bc -o {x}2.o" for x in "fm"
    ]
    user.record("sh", "-c", " && ".join([*steps, f"{clang} -fuse-ld=lld f2.o m2.o -o app"]))
    said = user.cli.refusal("evaluate", user.recording, "--out", user.out)
    assert "-fthinlto-index" in said and "Record a build in which lld" in said
