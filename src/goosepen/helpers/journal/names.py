"""Session names. A running session holds a lock on a file that stands for its name."""

from __future__ import annotations

import errno
import fcntl
import os

from goosepen.base.errors import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.helpers.journal.masking import Mask

SUFFIX = ".name"
LONGEST = 64
_TRIES = 100


def check(name: str, mask: Mask) -> None:
    plain = name.replace("-", "").replace("_", "").replace(".", "")
    if not (len(name) <= LONGEST and name.isascii() and name[:1].isalnum() and plain.isalnum()):
        raise Refused(
            f"--name takes up to {LONGEST} letters, digits, dots, dashes and underscores, "
            "starting with a letter or digit"
        )
    if (masked := mask.text(name, LONGEST)) != name:
        raise Refused(f"--name {masked}: a name is recorded, so it cannot hold a secret")


class Claim:
    def __init__(self, folder: str, name: str) -> None:
        """Raises `Refused` if the name is taken."""
        self._path = f"{folder}/{name}{SUFFIX}"
        for _ in range(_TRIES):
            self.fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Its last holder may have removed the file between the open and the lock.
                if os.path.samestat(os.fstat(self.fd), os.stat(self._path)):
                    os.utime(self.fd)  # pruning keeps away from a recent claim
                    return
            except FileNotFoundError:
                pass
            except OSError as error:
                os.close(self.fd)
                if isinstance(error, BlockingIOError):
                    taken = f"a running session is named {name} (see `goosepen ps`)"
                    raise Refused(f"{taken}; choose another --name") from None
                raise
            os.close(self.fd)
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY), self._path)

    def release(self) -> None:
        try:
            os.unlink(self._path)
        except OSError:
            pass  # the lock is the claim; a file without one is nobody's
        os.close(self.fd)
