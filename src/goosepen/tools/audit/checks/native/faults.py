"""What is wrong with an image: missing defences, and libraries that others could supply."""

import posixpath
from collections.abc import Iterator

from goosepen.base.paths import within
from goosepen.tools.audit.checks.native import image
from goosepen.tools.audit.checks.native.image import Image
from goosepen.tools.audit.findings import Finding, Place, Severity

_OWN_FOLDER = ("$ORIGIN", "${ORIGIN}", "@loader_path", "@executable_path", "@rpath")
_SHARED = ("/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp", "/Users/Shared")
_HOMES = ("/home", "/Users", "/root")
_FIXES = {
    image.NX: "-z noexecstack (/NXCOMPAT on Windows)",
    image.W_XOR_X: "no segment that is both writable and executable",
    image.PIE: "-fPIE -pie (/DYNAMICBASE on Windows)",
    image.RELRO: "-z relro -z now",
    image.CANARY: "-fstack-protector-strong",
}


def hardening(found: Image, place: Place) -> Iterator[Finding]:
    missing = [name for name in _FIXES if found.defences.get(name) == "no"]
    # A canary is also absent from code that needs none, so by itself that says nothing.
    if missing and missing != [image.CANARY]:
        yield Finding(
            "weak-hardening",
            "medium" if {image.NX, image.W_XOR_X} & set(missing) else "low",
            693,
            f"The {found.kind} lacks these defences: {', '.join(missing)}.",
            place,
            f"Build it with {'; '.join(_FIXES[name] for name in missing)}.",
            "code",
        )


def library_paths(found: Image, place: Place, privileged: bool) -> Iterator[Finding]:
    by_path = (name for name in found.libraries if "/" in name and found.format != image.PE)
    for path in dict.fromkeys((*found.search_paths, *by_path)):
        if risk := _risk(path):
            yield Finding(
                "unsafe-library-path",
                "high" if privileged else risk[0],
                427,
                f"It loads libraries from {path or '.'}, {risk[1]}.",
                place,
                "Link it with paths below $ORIGIN or @loader_path, or with none.",
                "code",
            )


def _risk(path: str) -> tuple[Severity, str] | None:
    if path.partition("/")[0] in _OWN_FOLDER:
        return None
    if not path.startswith("/"):
        return "medium", "which depends on the folder that it is started in"
    path = posixpath.normpath("/" + path.lstrip("/"))
    if any(within(path, folder) for folder in _SHARED):
        return "medium", "where any user can put one"
    if any(within(path, folder) for folder in _HOMES):
        return "low", "which is in someone's home folder"
    return None
