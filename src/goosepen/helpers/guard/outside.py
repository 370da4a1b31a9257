"""What the guard must be able to read beyond its pen's writable folders, and goosepen's own."""

import os

from goosepen.base.files import read_if_possible
from goosepen.base.paths import child, follow, parent
from goosepen.policy import protected
from goosepen.policy.model import WRITE, Policy
from goosepen.policy.repositories import checkout_of

_LONGEST_LIST = 1 << 16


def needed(policy: Policy) -> list[str]:
    """The user's history, and the settings and hooks that say which files would be run."""
    folders = policy.folders
    git_folders = [*policy.survey.git_folders]
    for rule in policy.of_kind(WRITE):  # it may be only a part of a work tree
        if rule.source is None and (checkout := checkout_of(child(rule.path, ".git"))):
            git_folders += filter(_is_git_folder, (checkout.git_folder, checkout.common))
            if not os.path.islink(dot_git := child(checkout.tree, ".git")):
                git_folders.append(dot_git)
    configs = [f"{each}/{name}" for each in git_folders for name in ("config", "config.worktree")]
    files, settings = protected.git_settings(
        [*configs, *protected.user_git_files(folders)], folders.home
    )
    named = (each.value or "" for each in settings if each.name == "core.hookspath")
    hooks = [protected.git_path(p, "/", folders.home) for p in named if p.startswith(("/", "~/"))]
    borrowed = [path for folder in git_folders for path in _alternates(folder)]
    return [*git_folders, *files, *hooks, *borrowed, f"{folders.config}/direnv"]


def _alternates(git_folder: str) -> list[str]:
    listed = read_if_possible(f"{git_folder}/objects/info/alternates", _LONGEST_LIST) or b""
    lines = (line for line in os.fsdecode(listed).splitlines() if "\0" not in line)
    places = (follow(line, f"{git_folder}/objects")[0] for line in lines)
    return [path for path in places if path.endswith("/objects") and _is_git_folder(parent(path))]


def _is_git_folder(path: str) -> bool:
    """An earlier pen may have written the file that leads there."""
    return os.path.exists(f"{path}/HEAD")
