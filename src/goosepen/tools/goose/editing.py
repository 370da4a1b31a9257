"""Making a change in one of Goose's settings files, and leaving the rest of it as it is."""

import io
import os
import stat

from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.error import YAMLError

from goosepen.base import yaml
from goosepen.base.errors import Refused
from goosepen.base.files import decode, write_atomically
from goosepen.helpers.goose import changes, document
from goosepen.helpers.goose.changes import LEVELS, PERMISSIONS, Change
from goosepen.helpers.goose.document import Document


def apply(change: Change, path: str) -> None:
    """`path` is the real one. Raises Refused, or OSError, and has then changed nothing."""
    before = Document(path, document.read(path) or b"")
    if changes.value(change.file, before.table, change.name) not in (change.old, change.new):
        raise Refused("you have changed it since")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise Refused(f"{path} is read-only")
    if changes.value(change.file, before.table, change.name) == change.new:
        return
    edit = _with_level if change.file == PERMISSIONS else _with_setting
    try:
        after = Document(path, edit(decode(before.data), change).encode())
    except (Refused, YAMLError, TypeError, AttributeError):
        after = before
    made = list(changes.between(change.file, before.table, after.table))
    if made != [change] or after.data.count(b"#") != before.data.count(b"#"):
        raise Refused(f"{path} is not in a form that goosepen can edit")
    write_atomically(path, after.data, lambda fd: _make_like(path, fd))


def _with_setting(text: str, change: Change) -> str:
    root = yaml.reader().compose(text)
    for key, node in root.value if root else ():
        if key.value == change.name:
            start, end = node.start_mark.index, node.end_mark.index
            return text[:start] + (" " if start == end else "") + change.new + text[end:]
    newline = "\r\n" if "\r\n" in text else "\n"
    ending = newline if text and not text.endswith("\n") else ""
    return f"{text}{ending}{change.name}: {change.new}{newline}"


def _with_level(text: str, change: Change) -> str:
    editor = yaml.reader("rt")
    editor.preserve_quotes, editor.width = True, document.MAX_BYTES
    table, written = editor.load(text), io.StringIO()
    if table is None:  # it can only have comments
        table = {}
        written.write(text.rstrip() + "\n" if text.strip() else "")
    lists = table.setdefault("user", {})
    comment = None
    for level in LEVELS:  # Goose needs all three
        tools = lists.setdefault(level, CommentedSeq())
        while change.name in tools:
            comment = tools.ca.items.get(tools.index(change.name), comment)
            tools.remove(change.name)
    tools = lists[change.new]
    tools.append(change.name)
    if comment:
        tools.fa.set_block_style()
        tools.ca.items[len(tools) - 1] = comment
    editor.dump(table, written)
    return written.getvalue()


def _make_like(path: str, fd: int) -> None:
    if os.path.exists(path):
        info = os.stat(path)
        os.fchmod(fd, stat.S_IMODE(info.st_mode))
        if os.geteuid() == 0:
            os.fchown(fd, info.st_uid, info.st_gid)
