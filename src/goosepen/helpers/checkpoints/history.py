"""What happened to a repository's branches and commits between two checkpoints."""

import heapq
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dulwich.objects import Commit

from goosepen.helpers.checkpoints import trees
from goosepen.helpers.checkpoints.overview import count, shown
from goosepen.helpers.checkpoints.repository import Repository
from goosepen.helpers.checkpoints.store import Store
from goosepen.helpers.checkpoints.trees import Change

MOST_COMMITS = 1000  # that are counted
_MOST_STEPS = 20_000
_LOOSE = re.compile(r"/objects/([0-9a-f]{2})/([0-9a-f]{38,62})$")
_KINDS = {"refs/heads/": "branch", "refs/tags/": "tag", "refs/remotes/": "remote branch"}


@dataclass(frozen=True)
class Summary:
    """One commit."""

    id: str
    subject: str


@dataclass(frozen=True)
class Move:
    name: str  # in words
    old: str | None
    new: str | None


@dataclass
class History:
    folder: str
    created: bool = False
    deleted: bool = False
    moves: list[Move] = field(default_factory=list)
    gained: list[Summary] = field(default_factory=list)
    rewritten: list[Summary] = field(default_factory=list)  # by a rebase or an amend
    lost: list[Summary] = field(default_factory=list)  # no branch or tag leads to them any more
    destroyed: int = 0  # files of git's objects, with nothing in their place

    @property
    def losses(self) -> list[str]:
        """In words."""
        commits = count(len(self.lost), "commit")
        if len(self.lost) >= MOST_COMMITS:
            commits = f"at least {commits}"
        if self.deleted:
            return [f"the repository {shown(self.folder)} was deleted, with {commits}"]
        found = []
        if self.lost:
            found.append(
                f"{commits} in {shown(self.folder)} can no longer be reached from a branch"
            )
        if self.destroyed:
            files = count(self.destroyed, "file")
            found.append(f"{files} of objects in {shown(self.folder)} went or changed")
        return found


def of(store: Store, folder: str, changes: Sequence[Change], before: str, after: str) -> History:
    old, new = Repository(store, before, folder), Repository(store, after, folder)
    history = History(folder, new.exists and not old.exists, old.exists and not new.exists)
    for name in sorted(old.refs.keys() | new.refs.keys()):
        was, now = old.refs.get(name), new.refs.get(name)
        is_news = name.startswith("refs/heads/") or (old.exists and new.exists)
        if was != now and is_news and not (name == "HEAD" and None in (was, now)):
            history.moves.append(Move(in_words(name), _short(was), _short(now)))
    gone = _only_in(old, _tips(old, local=True), new, _tips(new))
    gained = _only_in(new, _tips(new, local=True), old, _tips(old))
    authored = {(commit.author, commit.author_time, commit.message) for commit in gained.values()}
    amended = {(c.author, c.author_time, tuple(c.parents)) for c in gained.values()}
    for name, c in gone.items():
        kept = (c.author, c.author_time, c.message) in authored
        kept |= (c.author, c.author_time, tuple(c.parents)) in amended
        (history.rewritten if kept else history.lost).append(_summary(name, c))
    history.gained = [_summary(name, commit) for name, commit in gained.items()]
    history.destroyed = 0 if history.deleted else _destroyed(changes, new)
    return history


def in_words(ref: str) -> str:
    for prefix, kind in _KINDS.items():
        if ref.startswith(prefix):
            return f"{kind} {ref.removeprefix(prefix)}"
    return "the stash" if ref == "refs/stash" else ref


def _short(value: str | None) -> str | None:
    if value and value.startswith("ref: "):
        return in_words(value.removeprefix("ref: "))
    return value and value[:10]


def _tips(repository: Repository, *, local: bool = False) -> set[str]:
    return {
        value
        for name, value in repository.refs.items()
        if not value.startswith("ref: ")
        and not (local and name.startswith(("refs/remotes/", "refs/stash")))
    }


def _only_in(
    one: Repository, tips: set[str], other: Repository, its_tips: Iterable[str]
) -> dict[str, Commit]:
    """The commits that `tips` lead to and `its_tips` do not, latest first.

    As in git, both are walked together by date, until all that waits is known to be shared.
    """
    if not (tips := tips - set(its_tips)):
        return {}
    commits: dict[str, Commit] = {}
    shared: set[str] = set()
    waiting: list[tuple[int, str]] = []
    own: dict[str, Commit] = {}

    def reach(name: str, is_shared: bool) -> None:
        if (commit := commits.get(name) or one.commit(name) or other.commit(name)) is None:
            return
        if name not in commits:
            name = commit.get_id(one.format).decode()  # it may have been a tag's
        if name in shared or (name in commits and not is_shared):
            return
        commits[name] = commit
        heapq.heappush(waiting, (-commit.commit_time, name))
        if is_shared:
            shared.add(name)
            own.pop(name, None)

    for name in its_tips:
        reach(name, True)
    for name in tips:
        reach(name, False)
    oldest = 1 << 63
    for _ in range(_MOST_STEPS):
        if not waiting or len(own) >= MOST_COMMITS:
            break
        if -waiting[0][0] < oldest and all(name in shared for _, name in waiting):
            break
        name = heapq.heappop(waiting)[1]
        if name not in shared:
            own[name] = commits[name]
            oldest = min(oldest, commits[name].commit_time)
        for parent in commits[name].parents:
            reach(parent.decode(errors="replace"), name in shared)
    return own


def _destroyed(changes: Sequence[Change], now: Repository) -> int:
    """`git gc` removes such files too, but puts what is still needed in a new pack."""
    repacked = any(c.path.endswith(".pack") and c.old is None for c in changes)
    number = 0
    for change in changes:
        loose, old, new = _LOOSE.search(change.path), change.old, change.new
        if old and old.kind == trees.FILE and (loose or change.path.endswith((".pack", ".idx"))):
            if new:
                number += new.ref != old.ref
            elif not repacked:
                number += not (loose and now.has(loose[1] + loose[2]))
    return number


def _summary(name: str, commit: Commit) -> Summary:
    return Summary(name[:10], (commit.message or b"").partition(b"\n")[0].decode(errors="replace"))
