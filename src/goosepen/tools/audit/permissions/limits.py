"""What an inferred manifest never grants. The code is untrusted, and so is what it asks for."""

import posixpath
import re

from goosepen.base.paths import within
from goosepen.helpers.gate.addresses import special
from goosepen.policy import hosts
from goosepen.policy.toolchains import SYSTEM_FOLDERS
from goosepen.tools.audit.checks import stores
from goosepen.tools.audit.findings import Severity

PROJECT = "$PROJECT"
Objection = tuple[Severity, str]  # the text says what the host or path is

_LOCAL_NAMES = (".localhost", ".local", ".internal", ".lan", ".home", ".corp", ".home.arpa")
_OF_EVERY_PEN = ("/tmp", "/var/tmp", "/dev", "/proc")
_OF_OTHERS = ("/run", "/var/run", "/var/spool", "/boot", "/Library", "/System", "/Applications")
# Below the home folder: what shells, editors, desktops and toolchains take code from.
_RUN_LATER = re.compile(
    r"(?i)~/(?:\.(?!config/)[^/]*(?:rc|profile|env|login|logout|aliases|config|\.conf)"
    r"|bin|go|sdk|\w*conda3?|miniforge3|micromamba|Desktop|Library/Launch\w+"
    r"|\.(?:vim|emacs\.d|emacs|vscode|cursor|agents|goose|oh-my-zsh|bashrc\.d|cargo|rustup|pyenv|nvm"
    r"|volta|bun|deno|asdf|rbenv|sdkman|npm|m2|gradle|conda|virtualenvs|ipython|jupyter|xsession)"
    r"|\.config/(?:git|fish|zsh|nushell|autostart|systemd|environment\.d|nvim|tmux|direnv|mise|zed"
    r"|i3|sway|hypr|agents|pip|uv)|\.cache/(?:pip|uv|pre-commit|node)"
    r"|\.local/(?:bin|lib|share/(?:applications|systemd|dbus-1|nvim|uv|pipx|pnpm|mise|fish)))(?:/|$)"
)


def against_host(text: str) -> Objection | None:
    """`text` is HOST[:PORT]. Raises BadHost if it is no host at all."""
    host = hosts.canonical(hosts.split(text)[0])
    if hosts.is_address(host):
        kind = special(host, lambda _: False)
        is_metadata = kind and ("link-local" in kind or "metadata" in kind)
        return ("medium" if is_metadata else "low", kind) if kind else None
    if host == hosts.LOCALHOST:
        return "low", "a loopback address"
    if "." not in host or host.endswith(_LOCAL_NAMES):
        return "low", "a name on a private network"
    return None


def against_path(path: str, write: bool) -> Objection | None:
    """`path` is as `stores.usual` gives it, or begins with $PROJECT."""
    parts = path.split("/")
    if ".." in parts:
        return "low", "outside the folder that it starts from"
    if parts[0] == PROJECT:
        is_hidden = any(part.startswith(".") for part in parts)
        is_settings = posixpath.basename(path) in ("goosepen.lock", "opencode.json", "mise.toml")
        if is_hidden or (write and is_settings):
            return "low", "one of the project's settings"
        return None
    if store := stores.store_at(path):
        return "medium", f"a place for {stores.places()[store]}"
    if path in ("~", "/", "/home", "/Users"):
        return "medium" if write else "low", "the home folder, or more"
    if not is_free(path, write) and stores.holds_a_store(path):
        return "low", "a folder with credential stores in it"
    if write and _RUN_LATER.match(path):
        return "medium", "a place from which other programs take code"
    if write and path.lower().startswith("~/.config/"):
        return "low", "a program's settings, and may be another's"
    outside = _OF_OTHERS + SYSTEM_FOLDERS if write else _OF_OTHERS
    if any(within(path, folder) for folder in outside):
        return "medium" if write else "low", "the system's"
    return None


def is_free(path: str, write: bool) -> bool:
    """Whether every pen has the path, or its own in place of it, with no grant."""
    folders = _OF_EVERY_PEN if write else _OF_EVERY_PEN + SYSTEM_FOLDERS
    return any(within(path, folder) for folder in folders)
