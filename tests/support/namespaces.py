"""Holds the namespaces of a test's own network; `hosts.Network` runs it as a program.

It starts in a new network namespace, "far", and moves to a second, "near", joined to the first by
a cable and to nothing else. Each request on stdin is a command to run or a socket to make.
"""

import ctypes
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys

CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def keep_to_loopback():
    """Leave this thread, and all that it starts, no network but a loopback of their own.

    That takes root. Another user would need a user namespace too, in which root's files have no
    owner, and the tests would no longer see the machine as its users do.
    """
    if sys.platform == "linux" and ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def main():
    libc, test = ctypes.CDLL(None), socket.socket(fileno=0)
    sides = {"far": os.open("/proc/self/ns/net", os.O_RDONLY)}
    assert libc.unshare(CLONE_NEWNET) == 0
    sides["near"] = os.open("/proc/self/ns/net", os.O_RDONLY)
    while request := test.recv(65536):
        side, what = json.loads(request)
        assert libc.setns(sides[side], CLONE_NEWNET) == 0
        problem, made = "", []
        if isinstance(what, str):
            script = what.replace("{far}", f"/proc/{os.getpid()}/fd/{sides['far']}")
            done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
            problem = f"{script}: {done.stderr}" if done.returncode else ""
        else:
            family, kind, place = what
            try:
                made = [socket.socket(family, kind)]
                if place:
                    made[0].bind(tuple(place))
            except OSError as error:
                problem, made = f"{place}: {error}", []
        assert libc.setns(sides["near"], CLONE_NEWNET) == 0
        socket.send_fds(test, [json.dumps(problem).encode()], [each.fileno() for each in made])
        for each in made:
            each.close()


if __name__ == "__main__":
    main()
