"""The lines in which two versions of a file differ. No secret's value is among them."""

import difflib
import fnmatch
import re
from dataclasses import dataclass, field

from goosepen.helpers.checkpoints import trees
from goosepen.helpers.checkpoints.store import Damaged, Store
from goosepen.helpers.checkpoints.trees import Change, Entry
from goosepen.helpers.journal.masking import Mask

LARGEST = 1 << 20  # bytes of a file whose lines are shown
_MOST_MATCHED = 4000  # lines, for difflib's time can grow with the square and worse
_CONTEXT = 3
_SETTINGS_WITH_SECRETS = (".env", ".env.*", "*.env", ".npmrc", ".pypirc", ".netrc", "*.tfvars")
_SAMPLES = (".example", ".sample", ".template", ".dist")
_ALL_SECRET = ("*.key", "*.tfstate", "*credentials*", "secrets.*")
_CODE = (".py", ".js", ".ts", ".go", ".rs", ".java", ".rb", ".c", ".h", ".sh", ".md", ".html")
_VALUE = re.compile(r"^(\s*(?:export\s+)?[\w./:@-]{1,60}\s*=)(?!=*$).*|^\s*[^#\s].*")
_KEY_LINE = re.compile(r"^\s*[A-Za-z0-9+/=]{16,}\s*$")


@dataclass
class Patch:
    lines: list[str] = field(default_factory=list)  # each begins with a space, +, - or @
    added: int = 0
    removed: int = 0
    note: str = ""  # why no lines are shown


def of(store: Store, change: Change, mask: Mask) -> Patch:
    if trees.is_opaque(change.old) or trees.is_opaque(change.new):
        damaged = trees.DAMAGED in (change.old, change.new)
        return Patch(note="its copy in the store is damaged" if damaged else "it is not held")
    entries = (change.old, change.new)
    if change.old and change.new and change.old.ref == change.new.ref:
        return Patch()
    if any(entry and entry.size > LARGEST for entry in entries):
        return Patch(note=f"too large to show, {_sizes(change)}")
    try:
        contents = [_content(store, entry) for entry in entries]
    except Damaged:
        return Patch(note="its copy in the store is damaged")
    # A shell runs a script that has a NUL byte after its first line, so one must not hide it.
    if any(
        b"\0" in data.partition(b"\n")[0] or data.count(0) > len(data) // 50 + 8
        for data in contents
    ):
        return Patch(note=f"binary, {_sizes(change)}")
    old, new = (_lines(data) for data in contents)
    patch = Patch(lines=_differences(old, new))
    patch.added = sum(line.startswith("+") for line in patch.lines)
    patch.removed = sum(line.startswith("-") for line in patch.lines)
    name, has_key = change.path.rpartition("/")[2], any(b"PRIVATE KEY-----" in c for c in contents)
    patch.lines = [
        line if line.startswith("@") else line[0] + _masked(line[1:], name, has_key, mask)
        for line in patch.lines
    ]
    return patch


def _content(store: Store, entry: Entry | None) -> bytes:
    if entry and entry.kind == trees.LINK:
        return b"a link to " + store.get(entry.ref) + b"\n"
    return store.get(entry.ref) if entry and entry.kind == trees.FILE else b""


def _lines(data: bytes) -> list[str]:
    *whole, last = data.decode(errors="surrogateescape").split("\n")
    return [*whole, f"{last}\n"] if last else whole  # so that a missing line break is a change


def _differences(old: list[str], new: list[str]) -> list[str]:
    same = min(len(old), len(new))
    start = next((at for at in range(same) if old[at] != new[at]), same)
    end = next((at for at in range(same - start) if old[-1 - at] != new[-1 - at]), same - start)
    start, end = max(0, start - _CONTEXT), max(0, end - _CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    groups: list[list[tuple[str, int, int, int, int]]] = [[("replace", 0, len(old), 0, len(new))]]
    if min(len(old), len(new)) <= _MOST_MATCHED:
        groups = [
            [*g] for g in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)
        ]
    lines = []
    for group in groups:
        (_, a, _, b, _), (_, _, a_end, _, b_end) = group[0], group[-1]
        lines.append(f"@@ -{_range(start + a, a_end - a)} +{_range(start + b, b_end - b)} @@")
        for kind, a, a_end, b, b_end in group:
            lines += [(" " if kind == "equal" else "-") + line for line in old[a:a_end]]
            lines += [f"+{line}" for line in new[b:b_end] if kind != "equal"]
    return [line.replace("\n", " [no line break]") for line in lines]


def _range(first: int, length: int) -> str:
    return f"{first + bool(length)},{length}"


def _masked(line: str, name: str, has_key: bool, mask: Mask) -> str:
    """Code is shown as it is, but for the values of the user's own secret variables."""
    if (has_key and _KEY_LINE.match(line)) or (
        _matches(name, _ALL_SECRET) and not name.endswith(_CODE)
    ):
        return "[secret]" if line.strip() else line
    if _matches(name, _SETTINGS_WITH_SECRETS) and not name.endswith(_SAMPLES):
        return _VALUE.sub(lambda found: f"{found[1] or ''}[secret]", line)
    return mask.values(line)


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _sizes(change: Change) -> str:
    return " to ".join(f"{entry.size:,}" for entry in (change.old, change.new) if entry) + " bytes"
