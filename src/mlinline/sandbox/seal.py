"""Keeps a repeated command from asking anything outside itself to act.

A Layer takes a command's writes to files. This covers all other ways out: the network, local
sockets, FIFOs, devices, signals, and every system call that is not known to be harmless.
"""

import errno
import os
import re
import socket
import stat
import termios
from collections.abc import Callable

from mlinline.sandbox import syscalls
from mlinline.sandbox.layer import Layer
from mlinline.sandbox.syscalls import Only, Use
from mlinline.sandbox.tracee import Tracee

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal")
# Calls that act on a process, and the argument that names it. 0 stands for the caller.
_ON_A_PROCESS = {
    "prlimit64": 0,
    "setpriority": 1,
    "sched_setaffinity": 0,
    "sched_setscheduler": 0,
    "sched_setparam": 0,
}
_FICLONE, _TIOCGPTN, _TIOCSPTLCK, _TIOCGPTPEER = 0x40049409, 0x80045430, 0x40045431, 0x5441
_TCGETS2 = 0x802C542A
# They act on a descriptor, or on a terminal that the command has made for itself.
_IOCTLS = (
    *(termios.FIONREAD, termios.FIONBIO, termios.FIOCLEX, termios.FIONCLEX, _FICLONE),
    *(getattr(termios, name, 0) for name in ("TCGETS", "TCSETS", "TCSETSW", "TCSETSF")),
    *(termios.TIOCGWINSZ, termios.TIOCSWINSZ, termios.TIOCGPGRP, termios.TIOCSCTTY),
    *(_TCGETS2, _TIOCGPTN, _TIOCSPTLCK, _TIOCGPTPEER),
)
# The C library tries these for the names of users, and for its log, and does without them.
_OPTIONAL_SERVICES = re.compile(
    r"(/var)?/run/(nscd|systemd/(userdb|journal))/|/var/lib/sss/|/dev/log"
)
_NOTE, _RULE = "mlinline: it tried to ", "which a repeated command may not do"
_PATIENCE = 100


def answers(otherwise: int) -> dict[str, int | Only]:
    """For a filter: what a sealed command may always do. `otherwise` is for other arguments."""
    found: dict[str, int | Only] = dict.fromkeys(syscalls.HARMLESS, syscalls.ALLOW)
    found |= {name: Only(at, [0], otherwise) for name, at in _ON_A_PROCESS.items()}
    found["ioctl"] = Only(1, _IOCTLS, syscalls.FAIL | errno.ENOTTY)
    found["sendto"] = Only(5, [0], otherwise)  # With no address, on a socket that is connected.
    found["io_uring_setup"] = syscalls.ABSENT  # A ring makes calls that no filter sees.
    return found


def notes(deeds: list[str]) -> str:
    """Lines to add to what a command printed."""
    return "".join(f"\n{_NOTE}{deed}, {_RULE}\n" for deed in deeds[:3])


def deeds_in(said: str) -> list[str]:
    """What was refused, from the output of a command that ran in a layer."""
    return re.findall(f"(?m)^ *{_NOTE}(.*), {_RULE}$", said)


class _Refused(Exception):
    """Without a `deed`, it is a probe that programs make in passing, and is not reported."""

    def __init__(self, deed: str = "", code: int = errno.EACCES) -> None:
        self.deed, self.code = deed, code


class Seal:
    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self._counts: dict[str, int] = {}

    @property
    def refused(self) -> list[str]:
        """Each ends the sentence "It tried to ..."."""
        return list(self._counts)

    @property
    def is_stuck(self) -> bool:
        """Whether the command keeps trying one thing, and so may never end."""
        return any(count >= _PATIENCE for count in self._counts.values())

    def note(self, deed: str) -> None:
        self._counts[deed] = self._counts.get(deed, 0) + 1

    def allows(self, thread: Tracee, is_inside: Callable[[int], bool]) -> bool:
        """If not, the call has been given an error. `is_inside` knows the command's processes."""
        try:
            self._examine(thread, is_inside)
        except _Refused as refusal:
            if refusal.deed:
                self.note(refusal.deed)
            thread.answer(-refusal.code)
        except OSError as fault:
            thread.answer(-(fault.errno or errno.EIO))
        else:
            return True
        return False

    def _examine(self, thread: Tracee, is_inside: Callable[[int], bool]) -> None:
        name, arguments = thread.name, thread.arguments
        if name in syscalls.CALLS:
            if thread.call.use is Use.OPEN and not thread.flags & (os.O_PATH | os.O_DIRECTORY):
                self._opens(thread, is_inside)
        elif name in SIGNALS or name in _ON_A_PROCESS:
            _acts_on_process(thread, is_inside)
        elif name == "socket":
            if thread.integer(0) not in (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6):
                is_probe = thread.integer(0) == socket.AF_NETLINK  # For the machine's addresses.
                deed = "" if is_probe else f"open a socket of the family {thread.integer(0)}"
                raise _Refused(deed, errno.EAFNOSUPPORT)
        elif name == "setsockopt":
            if thread.integer(1) not in (socket.SOL_SOCKET, socket.IPPROTO_TCP):
                raise _Refused(code=errno.ENOPROTOOPT)
        elif name == "listen":
            link = f"/proc/{thread.tid}/fd/{thread.integer(0)}"
            if not os.getxattr(link, "system.sockprotoname").startswith(b"UNIX"):
                raise _Refused("listen on the network")
        elif name in ("connect", "bind"):
            self._addresses(thread, arguments[1], thread.integer(2))
        elif name == "sendto":
            self._addresses(thread, arguments[4], thread.integer(5))
        elif name == "sendmsg":
            address = thread.field(arguments[1], 0, thread.word_bytes)
            self._addresses(thread, address, thread.field(arguments[1], thread.word_bytes))
        elif name not in syscalls.HARMLESS:
            deed = f"make the system call {thread.number}, which can reach another process"
            raise _Refused(deed, errno.ENOSYS)

    def _opens(self, thread: Tracee, is_inside: Callable[[int], bool]) -> None:
        layer = self._layer
        if not (given := thread.path()):
            return
        if not layer.may_change(given) and (os.path.isfile(given) or not os.path.exists(given)):
            return  # The quick way, for nearly all files.
        path = layer.resolve(given, True, thread.tid)
        if found := re.fullmatch(r"/proc/(\d+)/(task/\d+/)?fd/\d+", path):
            if not is_inside(int(found[1])):
                raise _Refused(f"open {path}, which another process holds")
        elif layer.exists(path) and path not in (*DEVICES, "/dev/ptmx"):
            mode = os.lstat(real := layer.find(path)).st_mode
            if path == "/dev/tty":  # As for any command that has no terminal.
                raise _Refused(code=errno.ENXIO)
            if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
                raise _Refused(f"open the device {path}")
            if stat.S_ISFIFO(mode) and real == path and not layer.is_own(path):
                raise _Refused(f"open the FIFO {path}")

    def _addresses(self, thread: Tracee, address: int, size: int) -> None:
        """Only a socket in a folder of ours can be the command's own."""
        if not address or size <= 0:
            return
        content, is_bind = thread.read(address, min(size, 128)), thread.name == "bind"
        family, place = int.from_bytes(content[:2], "little"), content[2:]
        if family == socket.AF_UNIX and place[:1] not in (b"", b"\0"):
            name = os.fsdecode(place.partition(b"\0")[0])
            given = os.path.join(thread.folder(None), name)
            if self._layer.is_own(self._layer.resolve(given, True, thread.tid)):
                return
            if _OPTIONAL_SERVICES.match(name):
                raise _Refused(code=errno.ENOENT)
            raise _Refused(f"{'make' if is_bind else 'connect to'} the socket {name}")
        # Libraries bind a socket just to learn whether there is IPv6.
        raise _Refused("" if is_bind else f"connect to {_described(family, place)}")


def _described(family: int, place: bytes) -> str:
    if family == socket.AF_UNIX:
        return f"the abstract socket {os.fsdecode(place.strip(bytes(1)))!r}"
    try:
        host = socket.inet_ntop(family, place[2:6] if family == socket.AF_INET else place[6:22])
    except (OSError, ValueError):
        return "an address on the network"
    return f"port {int.from_bytes(place[:2])} of {host}"


def _acts_on_process(thread: Tracee, is_inside: Callable[[int], bool]) -> None:
    pid = thread.integer(_ON_A_PROCESS.get(thread.name, 0))
    if thread.name == "pidfd_send_signal":
        with open(f"/proc/{thread.tid}/fdinfo/{pid}") as facts:
            found = re.search(r"(?m)^Pid:\s+(\d+)", facts.read())
        if not found:
            raise _Refused(code=errno.ESRCH)
        pid = int(found[1])
    elif thread.name == "kill" and not thread.integer(1):
        return  # It only asks whether the process exists.
    elif thread.name == "kill" and pid <= 0:  # A group is the command's own if it began there.
        pid = -pid or os.getpgid(thread.tid)
    if not is_inside(pid):
        raise _Refused(f"signal or change the outside process {pid}", errno.EPERM)
