"""The paths in writable folders that a pen can read, but not change.

No ordinary work needs to change them. Those that it does need are in `watched`.
"""

from __future__ import annotations

import os
import sys

from goosepen.base.paths import child, follow, parent, within
from goosepen.base.python import IMPORT_ROOT, PACKAGE
from goosepen.policy import gitconfig
from goosepen.policy.model import OTHER_WORK_TREE, OWN_INSTALL, PROTECT, UNSEARCHED, Rule, Survey
from goosepen.policy.repositories import checkout_at, git_folder_of, pointer
from goosepen.policy.rules import Namer, named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from goosepen.policy.folders import Folders

_IN_HOME = """
    .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile
    .zlogin .xprofile .gitconfig .config/git .config/fish .config/autostart .config/systemd
    .config/environment.d .local/bin Library/LaunchAgents"""

GIT_CONFIG, GIT_HOOKS = "git config", "git hooks"
_OF_OTHER_TREE = "the state of a work tree outside the project"
MAX_INCLUDE_DEPTH = 10  # git's own


def git_settings(paths: Iterable[str], home: str) -> tuple[list[str], list[gitconfig.Setting]]:
    """Config files with all that they include, whatever the condition, and what they set."""
    files, settings = [], []
    level = list(paths)
    for _ in range(MAX_INCLUDE_DEPTH + 1):
        included = []
        for path in level:
            if path not in files:
                files.append(path)
                for setting in gitconfig.read_if_possible(path):
                    settings.append(setting)
                    if setting.section in ("include", "includeif") and setting.value:
                        included.append(git_path(setting.value, parent(path), home))
        level = [os.path.normpath(path) for path in included[:100]]
    return files, settings


def git_path(value: str, start: str, home: str) -> str:
    return home + value[1:] if value.startswith("~/") else os.path.join(start, value)


def user_git_files(folders: Folders) -> list[str]:
    return [f"{folders.home}/.gitconfig", f"{folders.config}/git/config"]


def rules(
    tops: Iterable[str], found: Survey, folders: Folders, writable: Callable[[str], bool]
) -> Iterator[Rule]:
    """A rule for each protected path, present or not. Some may lie outside what is writable.

    `tops` are the writable folders that no pen can remove.
    """
    for rule in of_the_user(folders):
        # In a repository of dot-files git must be able to write them, so they are watched.
        if not any(within(rule.path, tree) for tree in found.work_trees):
            yield rule
        elif rule.links:
            yield from (rule.derived(PROTECT, link) for link in rule.links)
    namer = Namer()
    yield from _of_git(list(tops), found, writable, namer)
    for path in found.unlisted:
        yield Rule(PROTECT, path, "could not be searched for git repositories", purpose=UNSEARCHED)
    for path in own_install():
        yield namer(PROTECT, path, "goosepen's own install", OWN_INSTALL)


def of_the_user(folders: Folders) -> Iterator[Rule]:
    """What the user's shell and git run or obey in every folder."""
    namer = Namer()
    for home in folders.homes:
        for name in _IN_HOME.split():
            yield namer(PROTECT, f"{home}/{name}", "run at login, or by git")
    for path in git_settings(user_git_files(folders), folders.home)[0]:
        yield namer(PROTECT, path, "your own git config")


def main_repositories(tops: Iterable[str], found: Survey) -> list[str]:
    """The git folders, with the config and hooks, of the repositories at these folders."""
    commons = (checkout_at(top).common if top in found.work_trees else top for top in tops)
    return [folder for folder in dict.fromkeys(commons) if folder in found.git_folders]


def on_search_path(
    search_path: str, folder: str, writable: Callable[[str], bool]
) -> Iterator[Rule]:
    """An activated virtual environment puts a folder of the project's ahead of goosepen's own."""
    for programs in search_path.split(":"):
        if writable(os.path.normpath(place := os.path.join(folder, programs))):
            for name in ("goosepen", "goose"):
                if not os.path.isdir(path := f"{place}/{name}"):
                    yield named(PROTECT, path, f"would be run in place of {name}")


def _of_git(
    tops: list[str], found: Survey, writable: Callable[[str], bool], namer: Namer
) -> Iterator[Rule]:
    # An extension gets no copy of its own, and runs no hook that another pen has left in one.
    for folder in main_repositories(tops, found) if found.own_git else found.git_folders:
        for name, origin in (("config", GIT_CONFIG), ("hooks", GIT_HOOKS)):
            if os.path.lexists(f"{folder}/{name}"):
                yield namer(PROTECT, f"{folder}/{name}", origin)
    for folder in found.git_folders:
        dot_git = pointer(f"{folder}/gitdir") or folder
        if dot_git.endswith("/.git") and not writable(follow(parent(dot_git))[0]):
            state = (f"{folder}/{name}" for name in ("HEAD", "index", "gitdir", "commondir"))
            for path in filter(os.path.exists, state):
                yield namer(PROTECT, path, _OF_OTHER_TREE, OTHER_WORK_TREE)
    for tree in set(tops).intersection(found.work_trees):
        dot_git, folder = child(tree, ".git"), git_folder_of(tree)
        if folder != dot_git or os.path.islink(dot_git):
            # Naming a file through `.git` keeps each link on the way from being swapped.
            pointers = (dot_git, f"{folder}/commondir", f"{folder}/gitdir")
            for path in filter(os.path.isfile, pointers):
                yield namer(PROTECT, path, "says where the repository is")
            if os.path.islink(dot_git):
                yield namer(PROTECT, f"{dot_git}/config", GIT_CONFIG)


def own_install() -> list[str]:
    """What the next goosepen will run with all of the user's rights."""
    main = os.path.abspath(sys.argv[0])
    script = [main, main.removesuffix("-main")] if main.endswith("/goosepen-main") else []
    places = [sys.prefix, sys.base_prefix, sys.executable, PACKAGE, IMPORT_ROOT]
    return [path for path in (*places, *script) if path.startswith("/") and os.path.exists(path)]
