"""The user's git settings for a method that cannot mount, when some of them hold a secret.

git stops at a file of settings that it cannot read, also at one that is included. So every one of
them is copied, and the copies include each other.
"""

from __future__ import annotations

import os

from goosepen.base.files import read_if_possible
from goosepen.base.paths import follow, parent
from goosepen.policy import gitconfig, protected
from goosepen.policy.home.ways import MAX_FILE_BYTES
from goosepen.policy.model import COPY, SHOWN, Policy, kind_at

FIRST = "config"  # the copy that GIT_CONFIG_GLOBAL should name


def copies(policy: Policy, folder: str) -> dict[str, bytes]:
    """The files to make in `folder`; none if git can read the user's own."""
    home, named = policy.folders.home, policy.environment.get("GIT_CONFIG_GLOBAL")
    tops = [named] if named else protected.user_git_files(policy.folders)[::-1]  # the last wins
    paths = [path for path in protected.git_settings(tops, home)[0] if os.path.isfile(path)]
    kinds = {path: kind_at(follow(path)[0], policy.rules) for path in paths}
    if COPY not in kinds.values():
        return {}
    places = {path: f"{folder}/{number}" for number, path in enumerate(paths)}
    includes = "".join(f"[include]\n\tpath = {places[top]}\n" for top in tops if top in places)
    files = {f"{folder}/{FIRST}": os.fsencode(includes)}
    for path, kind in kinds.items():
        content = policy.rules[follow(path)[0]].content if kind == COPY else b""
        if kind in SHOWN:
            content = read_if_possible(path, MAX_FILE_BYTES) or b""
        included = {
            os.fsencode(each.value): os.path.normpath(
                protected.git_path(each.value, parent(path), home)
            )
            for each in gitconfig.read_if_possible(path)
            if each.section in ("include", "includeif") and each.value
        }
        lines = content.split(b"\n")
        for number, line in enumerate(lines):
            before, _, value = line.partition(b"=")
            target = included.get(value.partition(b" #")[0].strip().strip(b'"'), "")
            if before.strip().lower().endswith(b"path") and target in places:
                lines[number] = before + b"= " + os.fsencode(places[target])
        files[places[path]] = b"\n".join(lines)
    return files
