"""The process that keeps the folders which an agent other than Goose finds in place of its own.

They lie in the project's history, and they last: whatever the agent writes there is kept for its
later sandboxed sessions in that project, and never reaches the user's own folders. At each start
the user's settings are laid in. What was laid in last time is kept where no pen can write, so a
change of the agent's can be told from one of the user's. If both changed a key, the user's holds.
The model can write there too, so what the agent added that can run a program is set aside.

A pen has written these folders, and may be writing them now, so no link in them is followed.
"""

import contextlib
import fnmatch
import json
import os
import stat
import tomllib
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from goosepen.backends import confinement
from goosepen.base import beneath, wire
from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_if_possible, write_atomically
from goosepen.base.messages import say
from goosepen.base.record import Record
from goosepen.helpers import agent_code
from goosepen.helpers.agent_code import ABSENT, Judge
from goosepen.helpers.goose.history import History, wait_for_agent
from goosepen.policy.folders import Folders

MAX_BYTES = 64 << 20
SHARED = ".agent"  # in the shared /tmp, for what an agent has its shell write
_NO_CODE = (".md", ".txt", "keybindings.json")  # other JSON can say where a plugin is
_MOST_NAMED, _LONGEST_NAME = 8, 60


class Order(Record):
    folders: Folders
    project: str
    agent: str
    session: str


class Opened(Record):
    home: str  # what the agent's pen may write
    tmp: str
    seed: bytes  # of its stand-ins, which are in files that its sessions share


class Copy(Record):
    """Of one of the user's files of settings."""

    content: bytes  # as JSON, since a writer of TOML is slow to load and seldom needed
    forced: tuple[tuple[str, ...], ...] = ()  # the keys that the agent cannot change for long
    is_state: bool = False  # the agent changes it all the time, which is not worth a word
    judge: Judge = Judge()  # which of the agent's changes may last


def home_in(history: str, agent: str) -> str:
    return f"{history}/agents/{agent}/home"


def main(monitor: wire.Channel, order: Order, fds: list[int]) -> None:
    """The planner asks to open the folders, and then to fill them. It may give up before either."""
    planner, history = wire.Channel(fds[0]), History(order.folders, order.project)
    os.dup2(fds[1], 2)
    if not planner.receive()[0]:
        return
    try:
        history.open()
        home = Home(home_in(history.folder, order.agent))
        with _folder_fd(f"{history.tmp}/shared") as shared:
            os.close(beneath.make_folder(shared, SHARED))
        confinement.to_files(["/"], [os.path.dirname(home.path)])
        planner.send("done", Opened(home.path, history.tmp, home.seed()))
        if not (message := planner.receive())[0]:
            return
        folders, copies, links, pages, stores = message[1]
        for path in stores:
            os.makedirs(path, mode=0o700, exist_ok=True)
        for folder, (programs, with_headers) in folders.items():
            home.set_code_aside(folder, programs, with_headers, {*links, *pages})
        before = home.fill([*folders], copies, links)
        home.copy_pages(pages)
    except (Refused, OSError) as error:
        planner.send("refused", f"cannot set up the folders of {order.agent}: {reason(error)}")
        return
    planner.send("done", _listed(home.aside))
    wait_for_agent(monitor)
    with contextlib.suppress(OSError):
        os.unlink(f"{home.path}/{order.session}")  # the launcher's socket
    if changed := home.changed(before):
        say(
            f"{order.agent} changed its settings ({changed}). What can run no program is kept for"
            " its sandboxed sessions in this project; your own settings are as they were"
        )
    history.close()


class Home:
    """Paths in it are relative."""

    def __init__(self, path: str) -> None:
        self.path, self._own = path, os.path.dirname(path)
        self.aside: list[str] = []  # what has been set aside, for the user to hear of
        os.makedirs(path, mode=0o700, exist_ok=True)
        os.chmod(path, 0o700)  # an earlier pen may have locked it

    def seed(self) -> bytes:
        with contextlib.suppress(FileExistsError):
            os.symlink(os.urandom(16).hex(), f"{self._own}/seed")
        return bytes.fromhex(os.readlink(f"{self._own}/seed"))

    def fill(
        self, folders: list[str], copies: Mapping[str, Copy], links: Mapping[str, str]
    ) -> dict[str, Any]:
        """Returns the settings as they now are, but for those that are only state."""
        for path in folders:
            with self._in(f"{path}/"):
                pass
        record = f"{self._own}/links.json"
        linked = _parsed(record, read_if_possible(record, MAX_BYTES)) or {}
        for path in linked.keys() - links.keys():
            with self._in(path) as (folder, name), contextlib.suppress(OSError):
                if os.readlink(name, dir_fd=folder) == linked[path]:
                    os.unlink(name, dir_fd=folder)
        for path, target in links.items():
            self._link(path, target)
        if linked != links:
            write_atomically(record, json.dumps(links).encode())
        tables = {path: self._lay(path, copy) for path, copy in copies.items()}
        return {path: table for path, table in tables.items() if not copies[path].is_state}

    def set_code_aside(
        self, top: str, programs: Sequence[str], pages: Sequence[str], laid_in: Container[str]
    ) -> None:
        """What the agent made at `programs`, and each page below `pages` that can start one."""
        for pattern in programs:
            for folder, name, path in self._matching(os.path.normpath(f"{top}/{pattern}")):
                is_link = stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode)
                if not (is_link and path in laid_in):
                    self._set_aside(folder, name, path)
        for place in pages:
            for above, name, path in self._matching(f"{top}/{place}"):
                if not stat.S_ISDIR(os.lstat(name, dir_fd=above).st_mode):
                    continue
                for below, _, files, folder in os.fwalk(name, dir_fd=above):
                    for file in (file for file in files if file.lower().endswith(".md")):
                        page = f"{os.path.dirname(path)}/{below}/{file}"
                        if page not in laid_in and agent_code.running_header(
                            _read(folder, file) or b""
                        ):
                            self._set_aside(folder, file, page)

    def _matching(self, pattern: str, above: str = "") -> Iterator[tuple[int, str, str]]:
        """The folder that holds each, its name there, and its path."""
        first, _, rest = pattern.partition("/")
        with self._in(f"{above}/") as (place, _), _folder_fd(".", place) as folder:
            for name in os.listdir(folder):
                if not fnmatch.fnmatchcase(name.lower(), first.lower()):
                    continue
                path = os.path.join(above, name)
                if not rest:
                    yield folder, name, path
                elif stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                    yield from self._matching(rest, path)

    def _set_aside(self, folder: int, name: str, path: str) -> None:
        before = len(os.listdir(folder))
        beneath.set_aside(folder, name)
        if len(os.listdir(folder)) == before:  # else it was empty, and is gone
            self.aside.append(path)

    def copy_pages(self, pages: Mapping[str, str]) -> None:
        """`pages` has the user's file for each path. One that is no longer named is removed."""
        record = f"{self._own}/pages.json"
        copied = _parsed(record, read_if_possible(record, MAX_BYTES)) or {}
        for path in copied.keys() - pages.keys():
            with self._in(path) as (folder, name), contextlib.suppress(OSError):
                os.unlink(name, dir_fd=folder)
        for path, source in pages.items():
            if (content := read_if_possible(source, MAX_BYTES) or b"") != self._read(path):
                self._write(path, content)
        if copied != pages:
            write_atomically(record, json.dumps(pages).encode())

    def changed(self, before: Mapping[str, Any]) -> str:
        names = []
        for path, old in before.items():
            with contextlib.suppress(OSError):
                new = _parsed(path, self._read(path)) or {}
                keys = (key for key in old | new if old.get(key) != new.get(key))
                names += [key for key in keys if key != "$schema"]
        return _listed(names)

    def _link(self, path: str, target: str) -> None:
        """The agent's own version of a page stays until the user changes theirs."""
        with self._in(path) as (folder, name):
            with contextlib.suppress(FileNotFoundError):
                own = os.lstat(name, dir_fd=folder)
                may_stay = stat.S_ISREG(own.st_mode) and name.endswith(_NO_CODE)
                if may_stay and own.st_ctime > os.stat(target).st_ctime:
                    return
            beneath.make_link(folder, name, target)

    def _lay(self, path: str, copy: Copy) -> Any:
        record = f"{self._own}/given/{path}"
        last, present = read_if_possible(record, MAX_BYTES), self._read(path)
        given, own = json.loads(copy.content), _parsed(path, present)
        table = given if own is None else merged(_parsed(".json", last) or {}, own, given)
        for keys in copy.forced:
            table = _forced(table, given, keys)
        whole, table = table, copy.judge.kept(table, given)
        if not copy.is_state and present and present != dumped(".json", given):
            if agent_code.may_hide_keys(present + json.dumps(table, default=str).encode()):
                own, table = None, given
        if added := [".".join(keys) for keys, _ in agent_code.left_out(whole, table)]:
            self._write(f"{path}.{os.urandom(4).hex()}.aside", present or b"")
            self.aside += added
        if table != own and (table or present is not None):
            self._write(path, dumped(path, table))
        if last != copy.content:
            write_atomically(record, copy.content)
        return table

    def _read(self, path: str) -> bytes | None:
        with self._in(path) as (folder, name):
            return _read(folder, name)

    def _write(self, path: str, content: bytes) -> None:
        with self._in(path) as (folder, name):
            beneath.make_file(folder, name)
            draft, flags = f".{os.urandom(8).hex()}.draft", os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(draft, flags, 0o600, dir_fd=folder), "wb") as file:
                file.write(content)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)

    @contextlib.contextmanager
    def _in(self, path: str) -> Iterator[tuple[int, str]]:
        """The folder that holds `path`, and its name there."""
        above, _, name = path.rpartition("/")
        with _folder_fd(self.path) as top:
            folder = beneath.make_folder(top, above)
        try:
            yield folder, name
        finally:
            os.close(folder)


def merged(last: Any, own: Any, given: Any) -> Any:
    """`given`, with what the agent has changed since `last` and the user has not."""
    if given == last:
        return own
    if not (isinstance(own, dict) and isinstance(given, dict)):
        return given
    last = last if isinstance(last, dict) else {}
    table = {
        key: merged(*(each.get(key, ABSENT) for each in (last, own, given))) for key in given | own
    }
    return {key: value for key, value in table.items() if value is not ABSENT}


def _forced(table: Any, given: Any, keys: tuple[str, ...]) -> Any:
    if isinstance(table, list) and isinstance(given, list):  # its own are judged, and then named
        return [*table, *(each for each in given if each not in table)]
    if not (keys and isinstance(table, dict)):
        return given
    return table | {keys[0]: _forced(table.get(keys[0]), given[keys[0]], keys[1:])}


def dumped(path: str, table: Mapping[str, Any]) -> bytes:
    if not path.endswith(".toml"):
        return json.dumps(table, indent=2).encode() + b"\n"
    if not table:
        return b"\n"
    import tomlkit  # slow

    return tomlkit.dumps(table).encode()


def _parsed(path: str, data: bytes | None) -> dict[str, Any] | None:
    """None if it is absent or broken."""
    try:
        text = (data or b"\0").decode()
        table = tomllib.loads(text) if path.endswith(".toml") else json.loads(text)
    except (ValueError, RecursionError):
        return None
    return table if isinstance(table, dict) else None


def _read(folder: int, name: str) -> bytes | None:
    try:
        if not stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
            return None
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except (FileNotFoundError, PermissionError):
        return None
    with open(fd, "rb") as file:
        return file.read(MAX_BYTES)


def _listed(names: Sequence[str]) -> str:
    ends = (n if len(n) <= _LONGEST_NAME else f"...{n[-_LONGEST_NAME:]}" for n in names)
    listed = ", ".join([*ends][:_MOST_NAMED])
    return listed + (" and more" if len(names) > _MOST_NAMED else "")


@contextlib.contextmanager
def _folder_fd(path: str, above: int | None = None) -> Iterator[int]:
    fd = os.open(path, beneath.FOLDER, dir_fd=above)
    try:
        yield fd
    finally:
        os.close(fd)
