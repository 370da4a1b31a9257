"""Certificates in the text form that files of authorities have."""

from __future__ import annotations

from goosepen.base.files import read_if_possible

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

MAX_FILE_BYTES = 8 * 1024 * 1024

_BEGIN, _END = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"


def contents(paths: Iterable[str]) -> list[bytes]:
    """A file that cannot be read is empty."""
    return [read_if_possible(path, MAX_FILE_BYTES) or b"" for path in paths]


def in_files(paths: Iterable[str]) -> list[str]:
    """Each certificate once."""
    return [*dict.fromkeys(each for content in contents(paths) for each in certificates(content))]


def certificates(content: bytes) -> list[str]:
    """Nothing else is taken: such a file may hold a private key too."""
    text = content.decode("ascii", "ignore")
    blocks = (block.partition(_END) for block in text.split(_BEGIN)[1:])
    return [of("".join(body.split())) for body, end, _ in blocks if end and "-" not in body]


def of(encoded: str) -> str:
    """A certificate that is given in base64."""
    lines = [encoded[at : at + 64] for at in range(0, len(encoded), 64)]
    return "\n".join([_BEGIN, *lines, _END, ""])
