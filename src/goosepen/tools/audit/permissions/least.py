"""From what the code uses to the least manifest that lets it work.

The uses come from untrusted code through a pen, so each is checked here as if a stranger wrote it.
"""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from goosepen.base.paths import within
from goosepen.plan.extensions.drafting import DATA
from goosepen.plan.extensions.variables import loads_code
from goosepen.policy import hosts
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import Options
from goosepen.policy.tool_rules import Tools
from goosepen.policy.variables import looks_secret, names_proxy
from goosepen.tools.audit.checks import stores
from goosepen.tools.audit.findings import Finding, Right, Tool, Use
from goosepen.tools.audit.permissions import known, limits, powers
from goosepen.tools.audit.permissions.limits import PROJECT, Objection

ORIGIN = "the inferred manifest"
MOST = 50  # entries in a list: a longer one would not be read before it is agreed to

_NAME = re.compile(r"[A-Za-z_]\w{0,99}", re.ASCII)
# What every pen has, or what means nothing in one.
_AMBIENT = re.compile(
    r"(?:LC|npm|NODE|SSL|SSH|DBUS|WSL|TERM|CONDA)_.*|.*_CA_BUNDLE|LANG|LANGUAGE|TZ|USER(?:NAME)?"
    r"|LOGNAME|PWD|SHELL|TERM|TMP|TEMP|TMPDIR|DISPLAY|USERPROFILE|(?:LOCAL)?APPDATA|COMSPEC|PATHEXT"
)
_SETTINGS = {"git": ("~/.gitconfig", "~/.config/git/config")}  # that a program reads, if there
_UNKNOWN = {
    "host": "It connects to hosts that are chosen at run time; name those that it may reach",
    "read": "It reads paths that are chosen at run time",
    "write": "It writes paths that are chosen at run time",
    "variable": "It reads variables whose names are chosen at run time",
    "program": "It starts programs that are chosen at run time, and they may need more",
}


@dataclass(frozen=True)
class Inference:
    manifest: Manifest
    notes: tuple[str, ...]  # what cannot be known without running it, in sentences
    findings: tuple[Finding, ...]  # the rights that it uses and is not given
    uses: tuple[Use, ...]


def infer(
    uses: Iterable[Use], command: Sequence[str], name: str = "extension", tools: Sequence[Tool] = ()
) -> Inference:
    """`name` is the extension's, for the folder of its data."""
    draft, distinct = _Draft(name), dict[tuple[str, str], Use]()
    for use in (*uses, *powers.uses(tools)):
        distinct.setdefault((use.kind, use.value), use)
    for _, use in sorted(distinct.items()):
        draft.add(use)
    manifest = draft.manifest(tuple(command)).replace(tools=Tools(effects=powers.effects(tools)))
    return Inference(manifest, tuple(draft.notes), tuple(draft.findings), (*distinct.values(),))


def startable(manifest: Manifest, expand: Callable[[str], str]) -> tuple[Manifest, list[str]]:
    """For this machine, with what was left out: nothing starts with a path missing.

    `expand` fills in `~` and `$PROJECT`. A folder to write in the home folder stays, and is for the
    caller to make.
    """
    notes = []

    def is_there(text: str, is_written: bool) -> bool:
        if text == PROJECT or within(text, DATA):
            return True
        first, slash, rest = text.partition("/")
        direct = os.path.realpath(expand(first or "/")).rstrip("/") + slash + rest
        is_folder = "." not in posixpath.basename(text)[1:]
        if not (os.path.exists(direct) or (is_written and first == "~" and is_folder)):
            notes.append(f"{text} is not there, so it is not granted.")
        elif os.path.realpath(direct) != direct:  # it could lead into a store
            notes.append(f"{text} goes through a link, so it is not granted.")
        else:
            return True
        return False

    options = manifest.options
    read = tuple(text for text in options.read if is_there(text, False))
    write = tuple(text for text in options.write if is_there(text, True))
    held = [name for name in options.env if looks_secret("", os.environ.get(name, ""))]
    notes += [f"{name} holds what looks like a secret, so it is left out." for name in held]
    env = tuple(name for name in options.env if name not in held)
    return manifest.replace(options=options.replace(read=read, write=write, env=env)), notes


class _Draft:
    def __init__(self, name: str) -> None:
        self.notes: list[str] = []
        self.findings: list[Finding] = []
        self._folder = f"{DATA}/{re.sub(r'[^A-Za-z0-9_-]+', '-', name).strip('-') or 'extension'}"
        self._lists: dict[str, list[str]] = {k: [] for k in ("host", "read", "write", "variable")}
        self._secrets: dict[str, list[str]] = {}  # the hosts of each; "" if it must see the value
        self._variables: dict[str, str] = {}
        self._doubtful: list[str] = []
        self._programs: set[str] = set()

    def add(self, use: Use) -> None:
        if use.kind == "program":
            self._programs.add(use.value)
        if not use.value:
            self._note(_UNKNOWN.get(use.kind, _UNKNOWN["variable"]), use)
        elif use.kind == "host":
            if host := self._host(use.value, use):
                self._lists["host"].append(host)
        elif use.kind in ("read", "write"):
            self._path(use)
        elif use.kind != "program":
            self._variable(use)
        else:
            settings = _SETTINGS.get(use.value, ())
            self._lists["read"] += (p for p in settings if os.path.isfile(os.path.expanduser(p)))

    def manifest(self, command: tuple[str, ...]) -> Manifest:
        if self._programs == {known.READABILITY}:
            self._variables["PATH"] = "/nonexistent"
            self.notes.append("PATH hides Node, or a library would try to install into itself.")
        write = _outermost(self._lists["write"], [])
        lists = {
            "read": _outermost(self._lists["read"], write),
            "write": write,
            "hosts": sorted(set(self._lists["host"])),
            "env": [name for name in self._lists["variable"] if name not in self._variables],
            "secrets": list(self._secrets),
        }
        for key, listed in lists.items():
            if len(listed) > MOST:
                self.notes.append(f"It uses {len(listed)} entries of {key}; {MOST} are listed.")
        kept = {key: tuple(listed[:MOST]) for key, listed in lists.items()}
        names = kept.pop("secrets")
        revealed = tuple(name for name in names if "" in self._secrets[name])
        swapped = [f"{n}@{host}" for n in names if n not in revealed for host in self._secrets[n]]
        if doubtful := ", ".join(self._doubtful[:MOST]):
            self.notes.append(f"These may hold secrets, and are not passed on: {doubtful}.")
        if names:
            self.notes.append("Each secret must have a value; take out those that you do not use.")
        kept["env"] = tuple(name for name in kept["env"] if name not in self._secrets)
        options = Options(ORIGIN, secrets=tuple(swapped)).replace(**kept)
        options = options.replace(hosts=options.hosts or None)
        spawn = bool(self._programs)
        return Manifest(options, command, None, None, self._variables, revealed, spawn)

    def _host(self, text: str, use: Use) -> str | None:
        try:
            if objection := limits.against_host(text):
                self._withhold(use, f"connects to {text}", objection, "network")
                return None
        except hosts.BadHost:
            return None
        rule = hosts.parse(text, ORIGIN)
        return rule.host if rule.port in hosts.WEB_PORTS and ":" not in rule.host else str(rule)

    def _path(self, use: Use) -> None:
        write, path = use.kind == "write", stores.usual(use.value)
        if path.partition("/")[0] == PROJECT:
            rest = posixpath.normpath("." + path.removeprefix(PROJECT))
            path = PROJECT if rest == "." else f"{PROJECT}/{rest}"
        elif not (path.startswith(("/", "~/")) or path == "~"):
            return  # a path of Windows, or of another user
        if not path.isprintable() or re.search(r"[*?$]", path.removeprefix(PROJECT)):
            self._note(_UNKNOWN[use.kind], use)
        elif objection := limits.against_path(path, write):
            self._withhold(use, f"{use.kind}s {path}", objection, "write" if write else "read")
        elif within(path, DATA):
            self._withhold(use, f"{use.kind}s {path}", ("low", "other extensions' data"), "read")
        elif not limits.is_free(path, write):
            self._lists[use.kind].append(path)
            if path == PROJECT:
                self._note(f"{_UNKNOWN[use.kind]}; $PROJECT stands in for them", use)

    def _variable(self, use: Use) -> None:
        name, mark, rest = use.value.partition("=" if "=" in use.value else "@")
        is_plain = _NAME.fullmatch(name) and not looks_secret("", name)
        if not is_plain or loads_code(name) or names_proxy(name) or _AMBIENT.fullmatch(name):
            return
        if mark == "=":
            if re.fullmatch(r"(?:\w[\w.-]{0,99})?", rest):
                self._variables[name] = f"{self._folder}/{rest}".rstrip("/")
                self._lists["write"].append(self._folder)
                self._note(f"Its code is read-only, so {name} moves its data elsewhere", use)
        elif use.kind == "variable" and not looks_secret(name, ""):
            self._lists["variable"].append(name)
        elif use.kind == "variable":
            self._doubtful.append(name)
        elif host := (self._host(rest, use) if rest else None):
            self._secrets.setdefault(name, []).append(host)
        elif not rest:
            self._secrets.setdefault(name, []).append("")

    def _note(self, sentence: str, use: Use) -> None:
        line = f":{use.place.line}" if use.place.line else ""
        self.notes.append(f"{sentence} ({use.place.path}{line}).")

    def _withhold(self, use: Use, does: str, objection: Objection, right: Right) -> None:
        severity, what = objection
        message = f"The code {does}, which is {what}."
        fix = "The inferred manifest leaves that out. Grant it yourself only if you mean to."
        found = Finding("withheld-right", severity, 250, message, use.place, fix, right)
        self.findings.append(replace(found, cause=use.place.path))


def _outermost(paths: list[str], wider: list[str]) -> list[str]:
    kept: set[str] = set(wider)
    for path in sorted(set(paths), key=len):
        parts = path.split("/")
        if not any("/".join(parts[:end]) in kept for end in range(1, len(parts) + 1)):
            kept.add(path)
    return sorted(kept.difference(wider))
