"""The process between the host and the pen. It sees the user's files and never runs pen code.

It has a session of its own, so it is neither stopped nor killed along with the user's job: the
time limit holds while the job is stopped, and the cleaning up is done even if the host is killed.
"""

from __future__ import annotations

import errno
import os
import select

from goosepen.backends import OFF
from goosepen.backends.interface import FAILED
from goosepen.backends.linux import covering, kernel, watch
from goosepen.backends.linux import pen as init
from goosepen.backends.linux.setup import Setup
from goosepen.base.errors import Refused
from goosepen.base.files import close_all_but
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.helpers.guard.interface import Cover


def run(setup: Setup) -> None:
    kernel.set_name(b"pen-keeper")
    _enter_user_namespace()
    myself = kernel.pidfd_open(os.getpid())
    (built, building), (seen, seeing) = os.pipe(), os.pipe()
    pid = setup.fork(lambda: init.run(setup, myself, building, (seen, seeing)))
    os.setsid()
    setup.guard.started(pid)
    cgroup = setup.cgroup.descriptors if setup.cgroup else ()
    kept = (2, setup.reports, setup.orders[1], built, seeing, *setup.owners, *cgroup)
    close_all_but((*kept, *setup.guard.descriptors), first=0)
    failure = None
    try:
        _Watch(setup, pid).until_the_end(built, seeing)
    except Refused as error:
        failure = error
    finally:
        os.kill(pid, signal.SIGKILL)
        # Pid 1 is reaped only after all else in its namespace.
        if os.waitpid(pid, 0)[1] != 0 and failure:  # else it had ended by itself
            setup.report(FAILED, failure)
        watch.clean_up(setup)


def _enter_user_namespace() -> None:
    """Only the user's own ids are mapped. Children will be in a new pid namespace."""
    uid, gid = os.geteuid(), os.getegid()
    try:
        kernel.unshare(kernel.CLONE_NEWUSER | kernel.CLONE_NEWPID)
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{uid} {uid} 1"),
            ("gid_map", f"{gid} {gid} 1"),
        ):
            fd = os.open(f"/proc/self/{name}", os.O_WRONLY)
            os.write(fd, text.encode())
            os.close(fd)
    except OSError as error:
        cause = "none is left" if error.errno == errno.ENOSPC else error.strerror
        raise Refused(
            f"cannot make a user namespace ({cause}). They are blocked inside a pen, in most "
            "containers and by some distributions. Use --sandbox=landlock, or see `goosepen "
            f"doctor`. {OFF}"
        ) from None


class _Watch:
    def __init__(self, setup: Setup, pid: int) -> None:
        self._setup, self._pid = setup, pid
        self._mounts = -1  # the pen's mount namespace

    def until_the_end(self, built: int, seeing: int) -> None:
        setup = self._setup
        ends = select.poll()
        for fd in (kernel.pidfd_open(self._pid), *setup.owners, built):
            ends.register(fd, select.POLLIN)
        # Init writes one byte once it has its namespaces, and closes the pipe once it has built
        # the view. It then shuts everyone out of its /proc, but not before `seeing` is closed.
        if [fd for fd, _ in ends.poll()] != [built] or not os.read(built, 1):
            return
        try:
            self._mounts = os.open(f"/proc/{self._pid}/ns/mnt", os.O_RDONLY)
        except OSError as error:
            raise Refused(f"cannot watch over the pen: {error.strerror}") from None
        os.close(seeing)
        if [fd for fd, _ in ends.poll()] != [built]:
            return
        ends.unregister(built)
        watch.until_the_end(setup, ends, self._cover, self._mounts)

    def _cover(self, wanted: Cover) -> bool:
        """Only a child can visit the pen's mounts, since there is no way back from them."""
        try:
            if (pid := os.fork()) == 0:
                status = 2
                try:
                    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
                    status = int(covering.cover(self._mounts, wanted))
                except FileNotFoundError:
                    status = 1  # it is gone again
                finally:
                    os._exit(status)
            outcome = os.waitpid(pid, os.WUNTRACED)[1]
            if os.WIFSTOPPED(outcome):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        except OSError:
            outcome = -1
        if outcome not in (0, 1 << 8):
            raise Refused(f"ended the pen: {wanted.path} was replaced, and cannot be covered again")
        return outcome != 0
