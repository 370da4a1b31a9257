"""Finding the git repositories in a folder, without running git or looking at most files."""

from __future__ import annotations

import errno
import os
import stat
import time

from goosepen.base.files import read_bounded
from goosepen.base.paths import ancestors, child, entries, follow, parent
from goosepen.base.record import Record
from goosepen.policy.model import WRITE, Rule, Survey, is_writable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Mapping

MAX_POINTER_BYTES = 1024 * 1024  # git's own limit
_CLOCK_SLACK = 3  # seconds: some file systems keep time roughly

# Package managers fill these with most of a large project's folders. Before a pen starts, only each
# package's own top is checked. They are known by name, since a pen could plant a marker file.
_PACKAGE_FOLDERS = ("node_modules", "site-packages")


def survey(rules: Mapping[str, Rule], *, since: float = 0) -> Survey:
    """Every work tree and git folder that the rules make writable.

    Those that were already there at `since` may be left out. With `since`, a pen has been at work,
    so packages and git's own folders are searched too: a commit can make a submodule of any path.
    """
    started, search = time.time(), _Search(rules, since - _CLOCK_SLACK)
    for path, rule in rules.items():
        if rule.kind == WRITE and rule.source is None:
            search.walk(path)
    found = (search.work_trees, search.git_folders, search.unlisted)
    work_trees, git_folders, unlisted = map(tuple, found)
    return Survey(work_trees, git_folders, unlisted, search.folders, started, (*search.detours,))


def pointer(path: str, prefix: str = "") -> str | None:
    """The path that one of git's one-line files points to, made absolute but not resolved."""
    try:
        text = os.fsdecode(read_bounded(path, MAX_POINTER_BYTES)).partition("\0")[0]
    except OSError:
        return None
    if not text.startswith(prefix):
        return None
    return os.path.join(parent(path), text[len(prefix) :].rstrip("\r\n"))


def git_folder_of(work_tree: str) -> str:
    """Where the `.git` of a work tree says that the repository is, unresolved."""
    dot_git = child(work_tree, ".git")
    return pointer(dot_git, "gitdir: ") or dot_git


class Checkout(Record):
    tree: str
    git_folder: str
    common: str  # the git folder that it shares with the repository's other work trees


def checkout_at(tree: str) -> Checkout:
    folder = follow(git_folder_of(tree))[0]
    return Checkout(tree, folder, follow(pointer(f"{folder}/commondir") or folder)[0])


def checkout_of(path: str) -> Checkout | None:
    """The nearest work tree above `path`."""
    trees = (folder for folder in ancestors(path) if os.path.lexists(child(folder, ".git")))
    return next(map(checkout_at, trees), None)


class _Search:
    def __init__(self, rules: Mapping[str, Rule], since: float) -> None:
        self._rules, self._since = rules, since
        self._shallow = () if since > 0 else _PACKAGE_FOLDERS
        self.work_trees: list[str] = []
        self.git_folders: dict[str, None] = {}
        self.unlisted: list[str] = []
        self.detours: list[str] = []
        self.folders = 0
        self._combed: set[str] = set()

    def walk(self, root: str) -> None:
        waiting = [root]
        while waiting:
            folder = waiting.pop()
            if folder in self._rules and folder != root:
                continue
            try:
                waiting += self._look_in(folder)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
                    self.unlisted.append(folder)

    def _look_in(self, folder: str) -> list[str]:
        """Note what `folder` is, and return the folders in it that need a look of their own."""
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            with os.scandir(fd) as listing:
                found = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listing}
            below = [name for name, is_folder in found.items() if is_folder]
            self.folders += len(below)
            # Most file systems count a folder's subfolders in its links. Where this one is seen
            # to, a subfolder with two links has none, and its files need not be listed.
            own = os.stat(".", dir_fd=fd)
            counted = own.st_nlink == 2 + len(below)
            if ".git" in found:
                self._add_work_tree(folder)
            if _is_git_folder(folder, found):
                self._add_git_folder(folder)
            if folder.rpartition("/")[2] in self._shallow:
                return self._packages_with_git(folder, below, fd)
            deeper = []
            for name in below:
                if counted:
                    info = os.stat(name, dir_fd=fd, follow_symlinks=False)
                    leaf = info.st_nlink == 2 and info.st_dev == own.st_dev and info.st_mode & 0o100
                    if leaf and (info.st_ctime < self._since or not _has_git_file(name, fd)):
                        continue
                if name != ".git" or self._since > 0:
                    deeper.append(child(folder, name))
            return deeper
        finally:
            os.close(fd)

    @staticmethod
    def _packages_with_git(folder: str, names: list[str], fd: int) -> list[str]:
        scopes = [name for name in names if name.startswith("@")]
        names = names + [f"{s}/{e.name}" for s in scopes for e in entries(f"{folder}/{s}")]
        return [
            f"{folder}/{name}"
            for name in names
            if os.access(f"{name}/.git", os.F_OK, dir_fd=fd)
            or not os.access(name, os.X_OK, dir_fd=fd)
        ]

    def _add_work_tree(self, folder: str) -> None:
        self.work_trees.append(folder)
        self._add_git_folder(follow(git_folder_of(folder))[0])

    def _add_git_folder(self, first: str) -> None:
        """Add a git folder, those of its worktrees and submodules, and the one that it shares."""
        waiting = [first]
        while waiting:
            folder = waiting.pop()
            if folder in self.git_folders or not is_writable(folder, self._rules):
                continue
            if not os.path.isdir(folder):
                continue
            self.git_folders[folder] = None
            self._subfolders(folder)
            if common := pointer(f"{folder}/commondir"):
                waiting.append(follow(common)[0])
            waiting += self._subfolders(f"{folder}/worktrees")
            modules = self._subfolders(f"{folder}/modules")
            while modules:  # a submodule's name may have slashes
                module = modules.pop()
                if os.path.lexists(f"{module}/HEAD") or os.path.isfile(f"{module}/config"):
                    waiting.append(module)
                if not os.path.isfile(f"{module}/config"):
                    modules += self._subfolders(module)
            if self._since > 0:
                waiting += self._comb(f"{folder}/modules")

    def _comb(self, modules: str) -> list[str]:
        """The git folders at any depth. `.gitmodules` can give any path here as a name."""
        found, waiting = [], [modules]
        while waiting:
            path = waiting.pop()
            if path in self._combed or path in self._rules:
                continue
            self._combed.add(path)
            try:
                info = os.lstat(path)
                if stat.S_ISDIR(info.st_mode):
                    names = os.listdir(path)
                    if _is_git_folder(path, names):
                        found.append(path)
                    waiting += [f"{path}/{name}" for name in names]
                elif info.st_ctime >= self._since:
                    if stat.S_ISLNK(info.st_mode) or pointer(path, "gitdir: "):
                        self.detours.append(path)
            except PermissionError:
                self.unlisted.append(path)
            except OSError:
                pass  # it is gone, or too deep for git as well
        return found

    def _subfolders(self, folder: str) -> list[str]:
        if os.access(folder, os.F_OK) and not os.access(folder, os.R_OK | os.X_OK):
            self.unlisted.append(folder)
        return [entry.path for entry in entries(folder) if entry.is_dir(follow_symlinks=False)]


def _has_git_file(name: str, fd: int) -> bool:
    return os.access(name + "/.git", os.F_OK, dir_fd=fd) or os.access(
        name + "/HEAD", os.F_OK, dir_fd=fd
    )


def _is_git_folder(folder: str, found: Container[str]) -> bool:
    if "HEAD" in found and ("commondir" in found or ("objects" in found and "refs" in found)):
        return True
    # A pen can take a bare repository's HEAD away for a while, but not these.
    return folder.endswith(".git") and "config" in found and "hooks" in found
