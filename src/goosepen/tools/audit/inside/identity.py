"""What was audited: the package's own name and version, and a hash of its bytes."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from goosepen.base.errors import Refused
from goosepen.tools.audit.checks import reading
from goosepen.tools.audit.findings import File, Identity

_METADATA = re.compile(r"(?:[^/]+/)?(?:METADATA|PKG-INFO|package\.json|pyproject\.toml)")


def of(files: Sequence[File], originals: Sequence[str]) -> Iterator[Identity]:
    """One file or archive among the `originals` has its own SHA-256. Anything else has that of
    the lines that `sha256sum` prints for its files, in the order of their paths.
    """
    if len(originals) == 1:
        digest = _sha256(originals[0])
    else:
        lines = (f"{_sha256(f.location)}  {f.path}\n" for f in sorted(files, key=lambda f: f.path))
        digest = hashlib.sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()
    # An archive has a folder at its top. In a folder, a package one step down is only a part.
    near = [
        file
        for file in files
        if _METADATA.fullmatch(file.path)
        and (originals or "/" not in file.path or ".dist-info/" in file.path)
    ]
    for file in sorted(near, key=lambda each: each.path.count("/")):
        with suppress(Refused, OSError):
            name, version = _named(reading.Text(file.path, file.read(reading.MAX_BYTES)))
            if isinstance(name, str):
                yield Identity(name, version if isinstance(version, str) else "", digest)
                return
    yield Identity("", "", digest)


def _named(text: reading.Text) -> tuple[object, object]:
    if text.name == "package.json":
        table = text.table()
    elif text.name == "pyproject.toml":
        table = reading.table_at(text.table("toml"), "project")
    else:
        head = text.data.partition(b"\n\n")[0].decode(errors="replace")
        table = {key.lower(): value for key, value in re.findall(r"(?m)^(\w+): (.*)$", head)}
    return table.get("name"), table.get("version")


def _sha256(location: str) -> str:
    try:
        with open(location, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unread"
