"""System V shared memory, semaphores and queues of the pen's own, as PostgreSQL and fakeroot need.

With no IPC namespace, keys and ids are the whole machine's. So the supervisor makes each object
with no key, keeps the pen's keys in a table, and lets a call through only for an id that it made.
An id is passed in a register, so it cannot change after the check.
"""

from __future__ import annotations

import _thread
import ctypes
import errno
import os

from goosepen.backends.linux import kernel
from goosepen.backends.linux.seccomp.numbers import CALLS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.linux.sockets.listener import Call, Listener

# By the argument that holds the flags, or the command.
MAKING = {"shmget": 2, "semget": 2, "msgget": 1}
CONTROLLING = {"shmctl": 1, "semctl": 2, "msgctl": 1}
USING = ("shmat", "semop", "semtimedop", "msgsnd", "msgrcv")

_PRIVATE, _CREATE, _EXCLUSIVE, _FOR_OTHERS = 0, 0o1000, 0o2000, 0o077
_REMOVE, _SET, _STAT = 0, 1, 2
# The other commands take a place in the machine's table, and not an id.
_BY_ID = {"shm": (_REMOVE, _SET, _STAT, 11, 12), "msg": (_REMOVE, _SET, _STAT)}
_BY_ID["sem"] = (_REMOVE, _SET, _STAT, *range(11, 18))
_CREATOR_OFFSET = 80  # of shm_cpid in struct shmid64_ds
_MOST = 1024


class Objects:
    def __init__(self) -> None:
        self._sizes: dict[tuple[str, int], int] = {}  # by kind and id
        self._keys: dict[tuple[str, int], int] = {}  # ids, by kind and key
        self._lock = _thread.allocate_lock()

    def handle(self, listener: Listener, call: Call) -> None:
        with self._lock:
            if call.name in MAKING:
                listener.answer_number(call, self._get(call))
                return
            kind, number = call.name[:3], call.integer(0)
            command = call.integer(CONTROLLING[call.name]) if call.name in CONTROLLING else _STAT
            if not self._is_own(kind, number) or command not in _BY_ID[kind]:
                raise OSError(errno.EINVAL, "not the pen's")
            if command == _REMOVE:
                self._remove(kind, number)
                listener.answer(call, 0)
            else:
                listener.let_through(call)

    def remove_all(self) -> None:
        """Once the pen is empty. No more can be made afterwards."""
        self._lock.acquire()
        for kind, number in list(self._sizes):
            try:
                if self._is_own(kind, number):
                    self._remove(kind, number)
            except OSError:
                pass  # the user has removed it

    def _get(self, call: Call) -> int:
        kind, key, flags = call.name[:3], call.integer(0), call.integer(MAKING[call.name])
        size = {"shm": call.arguments[1], "sem": call.integer(1), "msg": 0}[kind]
        if (known := self._keys.get((kind, key))) is not None:
            if flags & _CREATE and flags & _EXCLUSIVE:
                raise OSError(errno.EEXIST, "the key is taken")
            if size > self._sizes[kind, known]:
                raise OSError(errno.EINVAL, "larger than it was made")
            return known
        if key != _PRIVATE and not flags & _CREATE:
            raise OSError(errno.ENOENT, "no such key")
        if len(self._sizes) >= _MOST:
            self._sizes = {own: n for own, n in self._sizes.items() if self._is_own(*own)}
            self._keys = {k: n for k, n in self._keys.items() if (k[0], n) in self._sizes}
        if len(self._sizes) >= _MOST:
            raise OSError(errno.ENOSPC, "too many objects")
        flags = flags & ~_FOR_OTHERS | _CREATE
        number = _call(call.name, _PRIVATE, *([flags] if kind == "msg" else [size, flags]))
        self._sizes[kind, number] = size
        if key != _PRIVATE:
            self._keys[kind, key] = number
        return number

    def _is_own(self, kind: str, number: int) -> bool:
        """A removed segment lasts while it is attached, and its id may then be used again."""
        if (kind, number) not in self._sizes:
            return False
        if kind != "shm":
            return True
        found = ctypes.create_string_buffer(256)
        try:
            _call("shmctl", number, _STAT, found)
        except OSError:
            return False
        return ctypes.c_int.from_buffer(found, _CREATOR_OFFSET).value == os.getpid()

    def _remove(self, kind: str, number: int) -> None:
        self._keys = {key: n for key, n in self._keys.items() if (key[0], n) != (kind, number)}
        if kind != "shm":
            del self._sizes[kind, number]
        _call(f"{kind}ctl", number, _REMOVE, _REMOVE, 0)


def _call(name: str, *arguments: object) -> int:
    return kernel.syscall(name, CALLS[os.uname().machine][name], *arguments)
