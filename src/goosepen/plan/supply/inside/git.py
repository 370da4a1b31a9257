"""Runs git, in a pen. `look-up` prints the commit that a name stands for; `copy` fetches it."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> None:
    settings = json.loads(Path(__file__).with_name("settings.json").read_bytes())
    url, ref = os.path.expandvars(settings["url"]), settings["ref"] or "HEAD"
    os.environ["GIT_TERMINAL_PROMPT"] = "0"
    if not shutil.which("git"):
        sys.exit("there is no git in /usr/bin or /usr/local/bin; install it")
    if sys.argv[1] == "look-up":
        print(look_up(url, ref))
    else:
        os.chdir(settings["folder"])
        git("update-ref", "refs/heads/pinned-commit", fetch(url, ref))


def look_up(url: str, ref: str) -> str:
    """A branch comes before a tag of the same name, as it does for uv."""
    names = [f"refs/heads/{ref}", f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"{ref}^{{}}", ref]
    lines = git("ls-remote", "--", url, *names).splitlines()
    commits = {line.partition("\t")[2]: line.partition("\t")[0] for line in lines}
    for name in names:
        if name in commits:
            return commits[name]
    if not re.fullmatch("[0-9a-f]{4,39}", ref):
        sys.exit(f"the repository has no branch or tag {ref}")
    os.chdir(tempfile.mkdtemp())
    return fetch(url, ref)


def fetch(url: str, commit: str) -> str:
    """With the history and the tags, from which a build may work out its version."""
    git("clone", "--quiet", "--bare", "--template=", "--", url, ".")
    git("config", "--remove-section", "remote.origin")
    if not in_full(commit):  # it may be on no branch, as that of a pull request is
        subprocess.run(["git", "fetch", "--quiet", "--", url, commit], capture_output=True)
    found = in_full(commit)
    if not found.startswith(commit):
        sys.exit(f"the repository has no commit {commit}")
    return found


def in_full(commit: str) -> str:
    command = ["git", "rev-parse", "--quiet", "--verify", f"{commit}^{{commit}}"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


if __name__ == "__main__":
    main()
