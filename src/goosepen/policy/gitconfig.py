"""git's config syntax, read without running git, and which settings cannot start a program."""

from __future__ import annotations

from goosepen.base import files
from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator, Sequence

MAX_BYTES = 1024 * 1024

_SPACE = " \t\r\n"
_ESCAPES = {"n": "\n", "t": "\t", "b": "\b", "\\": "\\", '"': '"', "\n": ""}

_INERT_SECTIONS = (
    *("advice", "checkout", "color", "column", "extensions", "feature", "grep", "index", "pack"),
    *("rerere", "splitindex", "status", "worktree"),
)
_INERT = {
    "core": """repositoryformatversion filemode bare logallrefupdates ignorecase symlinks
        precomposeunicode autocrlf safecrlf eol quotepath sparsecheckout sparsecheckoutcone
        sharedrepository untrackedcache compression longpaths abbrev whitespace commentchar
        commitgraph multipackindex preloadindex splitindex""",
    "user": "name email signingkey useconfigonly",
    "author": "name email",
    "committer": "name email",
    "remote": """url pushurl fetch push mirror promisor partialclonefilter tagopt prune prunetags
        pushdefault followremotehead skipdefaultupdate skipfetchall gh-resolved glab-resolved""",
    "branch": """remote merge rebase pushremote description autosetupmerge autosetuprebase sort
        vscode-merge-base gh-merge-base github-pr-owner-number github-pr-base-branch""",
    "submodule": "url active path branch ignore shallow recurse fetchrecursesubmodules",
    "init": "defaultbranch",
    "pull": "rebase ff",
    # Not instructionFormat, which can add an `exec` line to every rebase.
    "rebase": """autosquash autostash updaterefs stat forkpoint backend rebasemerges
        abbreviatecommands missingcommitscheck""",
    "push": "default autosetupremote followtags recursesubmodules",
    "fetch": "prune prunetags recursesubmodules parallel writecommitgraph",
    "merge": "ff conflictstyle renames renamelimit autostash",
    "diff": "algorithm renames renamelimit colormoved submodule context mnemonicprefix noprefix",
    "commit": "gpgsign verbose cleanup",
    "blame": "ignorerevsfile markignoredlines date",
    "log": "date decorate follow abbrevcommit",
    "tag": "gpgsign sort",
    "gc": "auto autodetach",
    "maintenance": "auto strategy",
    "receive": "denynonfastforwards denydeletes",
    "lfs": """repositoryformatversion access locksverify fetchinclude fetchexclude
        concurrenttransfers""",
}
# These can name a program, but not with these values. git-lfs writes the filter's.
_INERT_VALUES = {
    ("core", "fsmonitor"): ("true", "false"),
    ("submodule", "update"): ("checkout", "rebase", "merge", "none"),
    ("filter", "clean"): ("git-lfs clean -- %f",),
    ("filter", "smudge"): ("git-lfs smudge -- %f", "git-lfs smudge --skip -- %f"),
    ("filter", "process"): ("git-lfs filter-process", "git-lfs filter-process --skip"),
    ("filter", "required"): ("true",),
}


class Setting(Record):
    section: str  # lower case, as is the key
    subsection: str | None
    key: str
    value: str | None  # None for a bare key, which means true

    @property
    def name(self) -> str:
        parts = (self.section, self.subsection, self.key)
        return ".".join(part for part in parts if part is not None)

    @property
    def inert(self) -> bool:
        """Whether it is known that git starts no program because of this."""
        value = self.value or ""
        if self.section in ("remote", "branch", "submodule") and _names_a_helper(value):
            return False
        if value in _INERT_VALUES.get((self.section, self.key), ()):
            return self.section != "filter" or self.subsection == "lfs"
        return self.section in _INERT_SECTIONS or self.key in _INERT.get(self.section, "").split()


def is_plain_remote_name(name: str) -> bool:
    """git takes the name of a remote that has no address for a path. This one is a single name."""
    return name[:1].isalnum() and all(each.isalnum() or each in "-_." for each in name)


def _names_a_helper(address: str) -> bool:
    """git runs `git-remote-NAME` for `NAME::ADDRESS`. IPv6 has its colons in brackets."""
    return "::" in address.partition("[")[0]


def read(path: str) -> list[Setting]:
    """Raises OSError, or ValueError for what git would not read either."""
    return parse(files.read_bounded(path, MAX_BYTES).decode("utf-8", "surrogateescape"))


def read_if_possible(path: str) -> list[Setting]:
    try:
        return read(path)
    except (OSError, ValueError):
        return []


def parse(text: str) -> list[Setting]:
    return [part for part, _, _ in _parts(_plain(text)) if part.key]


def edit(text: str, add: Sequence[Setting], remove: Collection[Setting]) -> str:
    """`text` with these settings added and removed. Its comments and layout stay."""
    text = _plain(text).rstrip("\n") + "\n" if text.strip() else ""
    if text.endswith("\\\n"):
        text += "\n"  # or its last value would go on into what is added
    parts = list(_parts(text))
    gone = {index for index, (part, _, _) in enumerate(parts) if part in remove}
    last = {(part.section, part.subsection): index for index, (part, _, _) in enumerate(parts)}
    after: dict[int, str] = {}
    new: dict[tuple[str, str | None], list[Setting]] = {}
    for setting in add:
        if (index := last.get(place := (setting.section, setting.subsection))) is None:
            new.setdefault(place, []).append(setting)
        else:
            after[index] = after.get(index, "") + f"\n{_line(setting)}"
    headers = [index for index, (part, _, _) in enumerate(parts) if not part.key]
    for header, end in zip(headers, [*headers[1:], len(parts)], strict=False):
        below = range(header + 1, end)
        if below and gone.issuperset(below) and end - 1 not in after:
            gone.add(header)
    pieces, at = [], 0
    for index, (_, start, end) in enumerate(parts):
        before = text[at:start]
        if index in gone:
            pieces.append(before.rstrip(" \t").removesuffix("\n"))
        else:
            pieces.append(before + text[start:end])
        if index in after:  # a header may have another behind it, on its line
            pieces.append(after[index] + ("" if text[end] == "\n" else "\n"))
        at = end
    edited = "".join(pieces) + text[at:]
    return edited.lstrip("\n") + "".join(map(render, new.values()))


def _plain(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _parts(text: str) -> Iterator[tuple[Setting, int, int]]:
    """Each setting, and each header as one with no key, with its span. `text` is plain."""
    if "\0" in text:
        raise ValueError("a NUL byte")
    text += "\n\n"
    section, subsection, at = "", None, 0
    while at < len(text):
        first, start = text[at], at
        if first in _SPACE:
            at += 1
        elif first in "#;":
            at = text.index("\n", at)
        elif first == "[":
            section, subsection, at = _header(text, at + 1)
            yield Setting(section, subsection, "", None), start, at
        elif first.isascii() and first.isalpha():
            key, at = _word(text, at, "-")
            while text[at] in " \t":
                at += 1
            value = None
            if text[at] == "=":
                value, at = _value(text, at + 1)
            elif text[at] != "\n":
                raise ValueError("a key with no equals sign")
            yield Setting(section, subsection, key, value), start, at
        else:
            raise ValueError("a line that is no setting")


def render(settings: Iterable[Setting]) -> str:
    lines, place = [], None
    for setting in settings:
        if place != (place := (setting.section, setting.subsection)):
            name = "" if setting.subsection is None else f" {_quoted(setting.subsection)}"
            lines.append(f"[{setting.section}{name}]\n")
        lines.append(f"{_line(setting)}\n")
    return "".join(lines)


def _line(setting: Setting) -> str:
    if (value := setting.value) is None:
        return f"\t{setting.key}"
    plain = value.isprintable() and value == value.strip() and set(value).isdisjoint('#;"\\')
    return f"\t{setting.key} = {value if plain and value else _quoted(value)}"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _word(text: str, at: int, extra: str) -> tuple[str, int]:
    end = at
    while (text[end].isascii() and text[end].isalnum()) or text[end] in extra:
        end += 1
    return text[at:end].lower(), end


def _header(text: str, at: int) -> tuple[str, str | None, int]:
    word, at = _word(text, at, "-.")
    section, dot, dotted = word.partition(".")
    if section and text[at] == "]":
        return section, dotted if dot else None, at + 1
    start = at
    while text[at] in " \t\r":
        at += 1
    if not section or at == start or text[at] != '"':
        raise ValueError("a bad section header")
    name = dotted + dot
    while text[at := at + 1] != '"':
        at += text[at] == "\\"
        if text[at] == "\n":
            raise ValueError("a section header with no end")
        name += text[at]
    if text[at + 1] != "]":
        raise ValueError("a bad section header")
    return section, name, at + 2


def _value(text: str, at: int) -> tuple[str, int]:
    value: list[str] = []
    spaces, quoted = "", False
    while (character := text[at]) != "\n":
        at += 1
        if not quoted and character in "#;":
            at = text.index("\n", at)
        elif not quoted and character in _SPACE:
            spaces += character if value else ""
        else:
            value += spaces
            spaces = ""
            if character == '"':
                quoted = not quoted
            elif character != "\\":
                value += character
            elif text[at] in _ESCAPES:
                value += _ESCAPES[text[at]]
                at += 1
            else:
                raise ValueError("an unknown escape")
    if quoted:
        raise ValueError("a quote with no end")
    return "".join(value), at
