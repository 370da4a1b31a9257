"""How much room there is."""

import os


def free_bytes(path: str | int) -> int:
    info = os.statvfs(path)
    return info.f_bavail * info.f_frsize
