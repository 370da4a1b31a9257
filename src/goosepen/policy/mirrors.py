"""Package-manager settings hold logins beside mirrors. A pen gets a copy with no logins."""

from __future__ import annotations

from goosepen.base.files import decode, read_bounded, read_if_possible
from goosepen.policy.model import COPY, Rule
from goosepen.policy.rules import Namer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator, Mapping

    from goosepen.policy.folders import Folders

MAX_BYTES = 64 * 1024
_ORIGIN = "registry settings, less their logins"

# Only what is known to be harmless is copied, so an unknown kind of login stays hidden.
_NPM = """
    registry cafile strict-ssl proxy https-proxy noproxy prefix fund audit update-notifier
    ignore-scripts save-exact save-prefix engine-strict legacy-peer-deps nodedir loglevel progress
    offline prefer-offline package-lock omit-lockfile-registry-resolved min-release-age"""
_PIP = """
    index-url extra-index-url find-links no-index trusted-host cert proxy timeout retries
    require-virtualenv require-hashes only-binary no-binary prefer-binary constraint
    disable-pip-version-check break-system-packages"""
_LOGIN_KEYS = ("token", "password", "secret-key", "credential")
_MIRROR_VARIABLES = """
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL
    NPM_CONFIG_REGISTRY YARN_REGISTRY GOPROXY"""


def copies(
    folders: Folders, namer: Namer, environment: Mapping[str, str] | None = None
) -> Iterator[Rule]:
    named = {name.upper(): value for name, value in (environment or {}).items()}
    cargo = named.get("CARGO_HOME", f"{folders.home}/.cargo")
    files = {  # with the keys to keep, or None for TOML
        f"{folders.home}/.npmrc": _NPM,
        f"{folders.config}/pnpm/rc": _NPM,
        named.get("NPM_CONFIG_USERCONFIG", ""): _NPM,
        f"{folders.home}/.pip/pip.conf": _PIP,
        f"{folders.config}/pip/pip.conf": _PIP,
        named.get("PIP_CONFIG_FILE", ""): _PIP,
        f"{folders.config}/uv/uv.toml": None,
        f"{cargo}/config.toml": None,
        f"{cargo}/config": None,
    }
    for path, keys in files.items():
        if path.startswith("/") and namer.exists(path):
            try:
                text = decode(read_bounded(path, MAX_BYTES))
            except (OSError, UnicodeError):
                continue  # it stays hidden
            if kept := without_logins(text, keys.split()) if keys else toml_without_logins(text):
                rule = namer(COPY, path, _ORIGIN)
                yield rule.replace(content=kept.encode())
    if namer.exists(path := f"{folders.home}/.m2/settings.xml"):
        text = (read_if_possible(path, MAX_BYTES) or b"").decode(errors="replace")
        yield namer(COPY, path, _ORIGIN).replace(content=maven_mirrors(text).encode())


def maven_mirrors(settings: str) -> str:
    """Maven's settings with only their mirrors. A profile's properties may hold any secret."""
    first, *commented = settings.split("<!--")
    settings = first + "".join(part.partition("-->")[2] for part in commented)
    kept = ""
    for mirror in settings.split("<mirror>")[1:]:
        kept += "<mirror>"
        for tag in ("id", "mirrorOf", "url", "blocked"):
            value = mirror.partition("</mirror>")[0].partition(f"<{tag}>")[2].partition("<")[0]
            if value:
                kept += f"<{tag}>{_urls_without_logins(value)}</{tag}>"
        kept += "</mirror>\n"
    return f"<settings><mirrors>\n{kept}</mirrors></settings>\n"


def variables(environment: Mapping[str, str], removed: Collection[str]) -> dict[str, str]:
    """The mirrors among the variables that were removed, less their logins."""
    names = (name for name in removed if name.upper() in _MIRROR_VARIABLES.split())
    return {name: _without_users(environment[name]) for name in names}


def toml_without_logins(text: str) -> str:
    """These files hold all of a tool's settings, so here it is the logins that are listed."""
    lines = []
    for line in text.splitlines():
        keys = [part.rpartition(",")[2].lower() for part in line.split("=")[:-1]]
        if not line.lstrip().startswith("#"):
            if not any(word in key for key in keys for word in _LOGIN_KEYS):
                lines.append(_without_users(line))
    return "".join(f"{line}\n" for line in lines)


def _without_users(text: str) -> str:
    first, *after_schemes = text.split("://")
    parts = (rest.partition("/") for rest in after_schemes)
    return "://".join(
        [first, *(place.rpartition("@")[2] + slash + path for place, slash, path in parts)]
    )


def without_logins(text: str, keys: list[str]) -> str:
    """The harmless `key = value` lines of an INI-like file, or nothing if it has none."""
    lines = []
    keeping = found = False
    for line in text.splitlines():
        words = line.strip()
        if not words or words[0] in "#;":
            continue
        key, equals, value = words.partition("=")
        if not equals or (": " in key):
            key, equals, value = words.partition(": ")
        name = key.strip().lower().replace("_", "-")
        if name in keys or (name.startswith("@") and name.endswith(":registry")):
            lines.append(f"{key.strip()}={_urls_without_logins(value)}")
            keeping = found = True
        elif keeping and line[0] in " \t" and words.startswith(("http://", "https://", "file:")):
            lines.append(f"    {_urls_without_logins(words)}")
        else:
            keeping = False
            if words[0] == "[" and words[-1] == "]" and words[1:-1].isalpha():
                lines.append(words)
    return "".join(f"{line}\n" for line in lines) if found else ""


def _urls_without_logins(value: str) -> str:
    words = []
    for word in value.split():
        if word[0] in "#;":
            break
        scheme, slashes, rest = word.rpartition("://")
        words.append(scheme.partition(":")[0] + slashes + rest.rpartition("@")[2].partition("?")[0])
    return " ".join(words)
