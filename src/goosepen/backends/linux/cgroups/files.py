"""The kernel's control files. Each takes one write, and that write is what fails."""

import os


def read(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.readall()).rstrip("\n")


def write(path: str, value: str | int) -> None:
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, str(value).encode())
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(fd)


def counter(path: str, key: str) -> int:
    """One number from a file of `key number` lines."""
    for line in read(path).split("\n"):
        name, _, number = line.partition(" ")
        if name == key:
            return int(number)
    return 0
