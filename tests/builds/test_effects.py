"""Measuring a build has no effect outside, and recording one misses no step."""

import http.server
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from mlinline.record import recorder
from mlinline.sandbox import leftovers, syscalls

RELEASE = """
import sys, urllib.request as web
port, mode = sys.argv[1:]
content = open("one", "rb").read()
try:
    request = web.Request(f"http://127.0.0.1:{port}/", content, method="PUT")
    receipt = web.build_opener(web.ProxyHandler({})).open(request).read()
except OSError:
    if mode == "fails":
        raise
    receipt = b"offline"
open("one", "ab").write(b"v1" if mode == "ignores" else receipt)
"""


@pytest.fixture
def server():
    """A stand-in for a release server, on loopback. It counts its `requests`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            made.requests += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"receipt")

        do_PUT = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as made:
        made.requests = 0
        threading.Thread(target=made.serve_forever, args=[0.05], daemon=True).start()
        yield made
        made.shutdown()


def link(user):
    return f"{user.toolchain.clang} -Oz -Iinclude one.c count.c -o one"


@pytest.mark.parametrize("mode", ["fails", "swallows", "ignores"])
def test_a_step_never_uploads_again(user, cli, server, mode):
    user.tree.write({"release.py": RELEASE})
    build = f"{link(user)} && {sys.executable} -I -S release.py {server.server_port} {mode}"
    cli("record", "--confined", "--out", user.recording, "sh", "-c", build, cwd=user.tree.root)
    evaluate = ["evaluate", user.recording, "--out", user.out]
    if mode == "ignores":
        assert cli.json(*evaluate, code=None)["decisions"]
    else:
        said = cli.refusal(*evaluate)
        assert f"needs to connect to port {server.server_port} of 127.0.0.1" in said
    assert server.requests == 1


def test_a_first_cmake_build_may_download_and_its_copy_may_not(cli, tree, server, tmp_path):
    project = f"""cmake_minimum_required(VERSION 3.16)
project(p C)
set(ENV{{no_proxy}} 127.0.0.1)
file(DOWNLOAD http://127.0.0.1:{server.server_port}/ "${{PROJECT_BINARY_DIR}}/got"
     EXPECTED_MD5 1e11b989ba2f5e161cdad604bf3de90b)
add_executable(app a.c)"""
    tree.write({"CMakeLists.txt": project, "a.c": "int main(void) { return 0; }"})
    cli("build", tree.root, "--out", tmp_path / "build")
    said = cli.refusal("evaluate", tmp_path / "build", "--out", tmp_path / "out")
    assert "needs to connect to port" in said and "mlinline record" in said
    assert server.requests == 1


# Appends the first byte of its program to it, and has no library, so that it can be of 32 bits.
STAMP = r"""
static long call(long number, long a, long b, long c, long d) {
#if __i386__
  __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c), "S"(d) : "memory");
#else
  register long fourth __asm__("r10") = d;
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(fourth)
                   : "rcx", "r11", "memory");
#endif
  return number;
}
enum { IS_32 = sizeof(long) == 4, READ = IS_32 ? 3 : 0, WRITE = IS_32 ? 4 : 1 };
static long opened(const char *name, int flags) {
  unsigned long long how[3] = {flags, flags ? 0755 : 0, /* RESOLVE_BENEATH */ 8};
  return IS_32 ? call(5, (long)name, flags, 0755, 0) : call(437, -100, (long)name, (long)how, 24);
}
static char content[1 << 20];
void _start(void) {
  long size = call(READ, opened("one", 0), (long)content, sizeof content, 0);
  long ring = call(425, 1, (long)content + size + 8, 0, 0);
  long written = call(WRITE, opened("stamped", 01101), (long)content, size + 1, 0);
  call(IS_32 ? 1 : 60, written <= 1 || ring != -38, 0, 0, 0);
}
"""


@pytest.mark.skipif(not syscalls.IS_X86, reason="the tool is written for x86")
@pytest.mark.parametrize("bits", [32, 64], ids=["32 bits", "openat2"])
def test_a_step_is_followed_by_whatever_call_it_opens_files(user, cli, tmp_path, bits):
    (source := tmp_path / "stamp.c").write_text(STAMP)
    options = [f"--target={'i386' if bits == 32 else 'x86_64'}-linux-gnu", "--no-default-config"]
    options += ["-O1", "-mno-sse", "-static", "-nostdlib", "-fno-pic", "-fuse-ld=lld"]
    user.tree.run(user.toolchain.clang, *options, source, "-o", tmp_path / "stamp")
    made = json.loads(user.record("sh", "-c", f"{link(user)} && {tmp_path}/stamp").stdout)
    assert made["binaries"] == ["one", "stamped"]
    before = user.tree.snapshot()
    cli("evaluate", user.recording, "--out", user.out, code=None)
    new = (user.out / "policy/one").read_bytes()
    assert (user.out / "policy/stamped").read_bytes() == new + b"\0"
    assert new != (user.tree.root / "one").read_bytes() and user.tree.snapshot() == before


HIDING = """import ctypes
ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE, as tools that handle keys do.
open("size.h", "w").write(f"#define SIZE {len(open('one', 'rb').read())}")"""


def test_a_step_that_hides_from_the_tracer_gives_no_verdict(user, cli, program):
    user.tree.write({"hiding.py": HIDING})
    build = f"{link(user)} && {sys.executable} -I -S hiding.py && {link(user)}2 -include size.h"
    # Root sees into every process.
    lead = [program("setpriv"), "--bounding-set=-sys_ptrace"] if not os.getuid() else []
    argv = [*lead, *cli.argv, "record", "--out", user.recording, "sh", "-c", build]
    said = user.tree.run(*argv, env=cli.env)
    assert "one2 can get no verdict" in said and "cannot be followed" in said


def test_record_waits_for_a_job_and_names_a_server(user, monkeypatch):
    monkeypatch.setattr(leftovers, "IDLE_S", 1.5)
    monkeypatch.chdir(user.tree.root)
    build = f"{link(user)}; {{ sleep 0.2; strip one -o small; }} & sleep 987 &"
    with open(os.devnull, "wb") as log:
        made = recorder.record(["sh", "-c", build], user.recording, None, log)
    assert made.programs == ["one", "small"]
    assert ["left `sleep 987` running" in each for each in recorder.gaps(made)] == [True]


def test_a_compiler_that_cannot_be_followed_is_named(user, tmp_path):
    """As with `zig cc`, which has Clang inside."""
    (prefix := tmp_path / "bin").mkdir()
    (tmp_path / "lib").symlink_to(user.toolchain.prefix / "lib")
    other = shutil.copy(user.toolchain.clang, prefix / "othercc")
    said = user.record(other, "-c", "a.c", code=2).stderr
    assert f"It compiles with {other}" in said and "ccache" not in said


def test_clang_ends_when_the_one_that_answers_it_is_killed(cli, toolchain, tree, tmp_path):
    code = f"""import time
from mlinline.compile import channel
def agent(names):
    print(flush=True)
    time.sleep(60)
channel.run([{str(toolchain.clang)!r}, "-Oz", "-c", "a.c"], agent, {{}})"""
    (scratch := tmp_path / "scratch").mkdir()
    how = {"cwd": tree.root, "env": cli.env | {"TMPDIR": str(scratch)}, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **how) as launcher:
        launcher.stdout.readline()
        family = psutil.Process(launcher.pid).children(recursive=True)
        assert any(each.name().startswith("clang") for each in family)
        launcher.send_signal(signal.SIGKILL)

    def running():
        return [each for each in family if each.is_running() and each.status() != "zombie"]

    deadline = time.monotonic() + 20
    while running() and time.monotonic() < deadline:
        time.sleep(0.05)
    for each in (left := running()):
        each.kill()
    assert not left and os.listdir(scratch) == [] and os.listdir(tree.root) == ["a.c"]
