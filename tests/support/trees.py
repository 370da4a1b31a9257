"""Folders as plain data, for comparing them byte for byte."""

import hashlib
import os
import stat


def picture(top):
    """Each path's kind, mode and content. It uses none of goosepen's code."""
    found = {}
    for folder, folders, files in os.walk(os.fsencode(top)):
        for path in (os.path.join(folder, name) for name in (*folders, *files)):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
            found[os.path.relpath(path, os.fsencode(top))] = (oct(mode), content)
    return found
