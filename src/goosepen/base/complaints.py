"""Keeps the parts of a command's output that may tell of a refused write. The journal judges."""

_SIGNS = (b"ead-only file system", b"EROFS", b"ermission denied", b"esource busy")
_AROUND, _MOST = 1024, 16 * 1024  # bytes


class Complaints:
    kept = _before = b""  # a program may write one message in several pieces

    def look_at(self, data: bytes) -> None:
        text = self._before + data
        if found := [at for sign in _SIGNS if (at := text.find(sign)) >= 0]:
            part = text[max(0, min(found) - _AROUND) : max(found) + 4 * _AROUND]
            self.kept = (self.kept + part + b"\n")[-_MOST:]
        self._before = text[-_AROUND:].rpartition(b"\n")[2]
