"""Questions about absolute, normalised paths."""

import os

MAX_LINKS = 40  # the kernel's own limit for one lookup


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it."""
    return path == folder or path.startswith(folder + "/") or folder == "/"


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def child(folder: str, name: str) -> str:
    return f"/{name}" if folder == "/" else f"{folder}/{name}"


def ancestors(path: str) -> list[str]:
    """The folders above `path`, nearest first."""
    found = []
    while path != "/":
        path = parent(path)
        found.append(path)
    return found


def follow(path: str, start: str = "/") -> tuple[str, list[str]]:
    """Where `path` really is, and the real place of each symbolic link on the way there.

    A relative `path` is taken from `start`, a real path. The end of the path need not exist.
    """
    real = "/" if path.startswith("/") else start
    links: list[str] = []
    names = path.split("/")[::-1]
    while names:
        name = names.pop()
        if name == "..":
            real = parent(real)
        elif name not in ("", "."):
            here = child(real, name)
            target = read_link(here) if len(links) < MAX_LINKS else None
            if target is None:
                real = here
            else:
                links.append(here)
                names += target.split("/")[::-1]
                real = "/" if target.startswith("/") else real
    return real, links


def read_link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def entries(folder: str) -> list[os.DirEntry[str]]:
    """What is in `folder`; nothing if it cannot be listed."""
    try:
        with os.scandir(folder) as listing:
            return list(listing)
    except OSError:
        return []


def open_folder(path: str) -> int:
    """A handle on a real folder, reached through no link: a running pen could swap one in."""
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    fd = os.open("/", flags)
    for name in filter(None, path.split("/")):
        try:
            below = os.open(name, flags, dir_fd=fd)
        finally:
            os.close(fd)
        fd = below
    return fd
