"""A repeated command reaches nothing outside. Each listener here is the test's own."""

import contextlib
import ctypes
import os
import select
import socket
import subprocess
import sys
import uuid

import pytest

from mlinline.sandbox import Boundary, landlock, leftovers, seal, tracer
from mlinline.sandbox.layer import Layer
from mlinline.support import process

# Tries each way out, and swallows the errors.
REACHING = """
import ctypes, os, signal, socket, sys
from socket import AF_INET, AF_UNIX, SOCK_DGRAM, socket as new
tcp, udp, path, datagrams, abstract, fifo, serial, pid, queue, pipe = sys.argv[1:]
for deed in (
    lambda: new().connect(("127.0.0.1", int(tcp))),
    lambda: new(AF_INET, SOCK_DGRAM).sendto(b"x", ("127.0.0.1", int(udp))),
    lambda: new(AF_INET, SOCK_DGRAM).sendmsg([b"x"], [], 0, ("127.0.0.1", int(udp))),
    lambda: new(AF_UNIX).connect(path),
    lambda: socket.socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", datagrams),
    lambda: new(AF_UNIX).connect("\\0" + abstract),
    lambda: os.write(os.open(fifo, os.O_WRONLY), b"x"),
    lambda: os.write(os.open(serial, os.O_WRONLY | os.O_NOCTTY), b"x\\n"),
    lambda: print("opened", os.open(serial, os.O_RDONLY | os.O_NOCTTY)),
    lambda: os.write(os.open(pipe, os.O_WRONLY), b"x"),
    lambda: os.kill(int(pid), signal.SIGTERM),
    lambda: signal.pidfd_send_signal(os.pidfd_open(int(pid)), signal.SIGTERM),
    lambda: ctypes.CDLL(None).msgsnd(int(queue), bytes([1] + 8 * [0]), 1, 0),
):
    try:
        deed()
    except OSError:
        pass
print("went on")
"""
HARMLESS = """
import getpass, multiprocessing, os, pty, socket, subprocess, tempfile, threading
getpass.getuser(), os.urandom(1), open("/dev/urandom", "rb").read(1)
left, right = socket.socketpair()
left.sendall(b"x"), right.recv(1)
child = subprocess.Popen(["sleep", "60"])
child.kill(), child.wait()
os.system("timeout 0.01 sleep 60; mkfifo $TMPDIR/f; echo x > $TMPDIR/f & cat $TMPDIR/f")
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind(place := tempfile.mktemp()), server.listen(), client.connect(place)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(abs, [-7]), len(pty.openpty()))
"""
_IPC_NOWAIT = 0o4000


class Outside:
    """One listener of each kind."""

    def __init__(self, folder, stack):
        def listening(family, kind, address):
            (made := stack.enter_context(socket.socket(family, kind))).bind(address)
            if kind == socket.SOCK_STREAM:
                made.listen()
            return made

        stream, datagram, name = socket.SOCK_STREAM, socket.SOCK_DGRAM, uuid.uuid4().hex
        tcp, udp = (listening(socket.AF_INET, k, ("127.0.0.1", 0)) for k in (stream, datagram))
        os.mkfifo(folder / "fifo")
        fifo, (board, serial), (heard, pipe) = os.open(folder / "fifo", 2), os.openpty(), os.pipe()
        for each in (fifo, board, serial, heard, pipe):
            stack.callback(os.close, each)
        self._ends = {
            "tcp": tcp,
            "udp": udp,
            "path": listening(socket.AF_UNIX, stream, str(folder / "s")),
            "datagrams": listening(socket.AF_UNIX, datagram, str(folder / "d")),
            "abstract": listening(socket.AF_UNIX, stream, f"\0{name}"),
            "fifo": fifo,
            "serial": board,
            "pipe": heard,
        }
        self._sleeper = stack.enter_context(subprocess.Popen(["sleep", "60"]))
        stack.callback(self._sleeper.kill)
        self._libc = ctypes.CDLL(None)
        self._queue = self._libc.msgget(0, 0o600)
        stack.callback(self._libc.msgctl, self._queue, 0, None)
        self.port = tcp.getsockname()[1]
        words = [self.port, udp.getsockname()[1], folder / "s", folder / "d", name, folder / "fifo"]
        words += [os.ttyname(serial), self._sleeper.pid, self._queue]
        words.append(f"/proc/{os.getpid()}/fd/{pipe}")
        self.argv = [sys.executable, "-I", "-S", "-c", REACHING, *map(str, words)]

    def reached(self):
        found = {name for name, end in self._ends.items() if select.select([end], [], [], 0.01)[0]}
        message = ctypes.create_string_buffer(16)
        if self._libc.msgrcv(self._queue, message, 8, 0, _IPC_NOWAIT) >= 0:
            found.add("queue")
        return found | ({"signal"} if self._sleeper.poll() else set())


@pytest.fixture
def outside(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Outside(tmp_path_factory.mktemp("o"), stack)


def test_every_way_out_works_without_a_boundary(outside):
    subprocess.run(outside.argv, check=True)
    assert len(outside.reached()) == 10


@pytest.mark.parametrize("version", [landlock.version(), min(landlock.version(), 2)])
def test_landlock_lets_nothing_out(outside, tmp_path, monkeypatch, version):
    monkeypatch.setattr(landlock, "version", lambda: version)
    said = process.run(outside.argv, "", within=Boundary(tmp_path))
    assert said.startswith("went on") and outside.reached() == set()


def test_a_tracer_alone_lets_nothing_out_and_names_each_deed(outside, tmp_path, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    sealed = seal.Seal(layer := Layer(str(tmp_path / "layer"), []))
    with (tmp_path / "said").open("wb") as said:
        assert tracer.run(outside.argv, {}, said.fileno(), None, layer, sealed) == 0
    assert (tmp_path / "said").read_text() == "went on\n" and outside.reached() == set()
    assert sealed.refused[0] == f"connect to port {outside.port} of 127.0.0.1"
    assert len(sealed.refused) == 10


def test_a_traced_command_inherits_no_descriptor(tmp_path):
    sealed = seal.Seal(layer := Layer(str(tmp_path / "layer"), []))
    with (tmp_path / "said").open("wb") as said, (tmp_path / "theirs").open("wb") as theirs:
        os.set_inheritable(theirs.fileno(), True)
        argv = [sys.executable, "-c", f"import os; os.write({theirs.fileno()}, b'x')"]
        assert tracer.run(argv, {}, said.fileno(), None, layer, sealed) == 1
    assert not (tmp_path / "theirs").read_bytes()


def test_what_stays_inside_works_and_is_not_reported(tmp_path_factory):
    within = Boundary(tmp_path_factory.mktemp("h"), needs_layer=True)
    assert process.run([sys.executable, "-I", "-c", HARMLESS], "", within=within) == "x\n7 2\n"


def test_a_command_that_retries_for_ever_is_ended(outside, tmp_path):
    code = f"import socket\nwhile socket.socket().connect_ex(('127.0.0.1', {outside.port})): pass"
    within = Boundary(tmp_path, needs_layer=True)
    done = process.attempt([sys.executable, "-c", code], within=within, timeout_s=60)
    assert done.returncode < 0 and seal.deeds_in(done.stdout)


def test_a_first_build_may_use_the_network(outside, tmp_path):
    process.run(outside.argv, "", within=Boundary(tmp_path, may_reach_out=True))
    assert {"tcp", "udp", "path"} <= outside.reached()


def test_a_job_that_is_left_running_may_end_and_a_server_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(leftovers, "IDLE_S", 1.0)
    script = f"{{ sleep 0.2; echo done > {tmp_path}/late; }} & trap '' TERM; sleep 987 &"
    jobs = leftovers.Leftovers()
    assert tracer.run(["sh", "-c", script], os.environ, 2, None, leftovers=jobs) == 0
    assert (tmp_path / "late").read_text() == "done\n" and jobs.ended == ["sleep 987"]
