"""Package-manager settings hold logins beside mirrors. A pen gets a copy with no logins."""

from __future__ import annotations

from goosepen.base.files import decode, read_bounded
from goosepen.policy import mirror_formats as formats
from goosepen.policy.model import COPY, Rule
from goosepen.policy.rules import Namer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterator, Mapping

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
    NPM_CONFIG_REGISTRY YARN_REGISTRY YARN_NPM_REGISTRY_SERVER PNPM_CONFIG_REGISTRY GOPROXY"""


def copies(
    folders: Folders, namer: Namer, environment: Mapping[str, str] | None = None
) -> Iterator[Rule]:
    named = {name.upper(): value for name, value in (environment or {}).items()}
    cargo = named.get("CARGO_HOME", f"{folders.home}/.cargo")
    gradle = named.get("GRADLE_USER_HOME", f"{folders.home}/.gradle")
    editors: dict[str, Callable[[str], str]] = {
        f"{folders.home}/.npmrc": _npm,
        f"{folders.config}/pnpm/rc": _npm,
        f"{folders.config}/pnpm/auth.ini": _npm,
        f"{folders.config}/pnpm/config.yaml": formats.yaml,
        named.get("NPM_CONFIG_USERCONFIG", ""): _npm,
        f"{folders.home}/.yarnrc": formats.yarn_1,
        f"{folders.home}/.yarnrc.yml": formats.yaml,
        f"{folders.home}/.pip/pip.conf": _pip,
        f"{folders.config}/pip/pip.conf": _pip,
        named.get("PIP_CONFIG_FILE", ""): _pip,
        f"{folders.config}/uv/uv.toml": toml_without_logins,
        f"{cargo}/config.toml": toml_without_logins,
        f"{cargo}/config": toml_without_logins,
        f"{folders.home}/.m2/settings.xml": formats.maven,
        f"{gradle}/gradle.properties": formats.gradle,
    }
    for path, edit in editors.items():
        if path.startswith("/") and namer.exists(path):
            try:
                kept = edit(decode(read_bounded(path, MAX_BYTES)))
            except (OSError, UnicodeError):
                continue  # it stays hidden
            if kept:
                yield namer(COPY, path, _ORIGIN).replace(content=kept.encode())


def _npm(text: str) -> str:
    return without_logins(text, _NPM.split())


def _pip(text: str) -> str:
    return without_logins(text, _PIP.split())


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
            lines.append(f"{key.strip()}={formats.urls_without_logins(value)}")
            keeping = found = True
        elif keeping and line[0] in " \t" and words.startswith(("http://", "https://", "file:")):
            lines.append(f"    {formats.urls_without_logins(words)}")
        else:
            keeping = False
            if words[0] == "[" and words[-1] == "]" and words[1:-1].isalpha():
                lines.append(words)
    return "".join(f"{line}\n" for line in lines) if found else ""
