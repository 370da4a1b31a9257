"""Keeps the parts of a command's output that may tell of a refused write. The journal judges."""

_SIGNS = (b"ead-only file system", b"EROFS", b"ermission denied", b"esource busy")
_AROUND, _MOST = 1024, 16 * 1024  # bytes


class Complaints:
    kept = b""

    def look_at(self, data: bytes) -> None:
        if found := [at for sign in _SIGNS if (at := data.find(sign)) >= 0]:
            part = data[max(0, min(found) - _AROUND) : max(found) + 4 * _AROUND]
            self.kept = (self.kept + part)[-_MOST:]
