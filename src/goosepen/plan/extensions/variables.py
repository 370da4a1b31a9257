"""An extension's environment: almost nothing, what is configured for it, and its own secrets."""

import os
from collections.abc import Collection, Sequence

from goosepen.base.errors import Refused
from goosepen.base.paths import within
from goosepen.plan.extensions import commands, managed
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.plan.secrets.store import get
from goosepen.policy import toolchains
from goosepen.policy.variables import looks_secret

_INHERITED = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME")
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
# With one of these, the command that a manifest names would run some other code.
_LOAD_CODE = (
    *("PATH", "HOME", "ENV", "BASH_ENV", "SHELLOPTS", "PS4", "CLASSPATH", "GCONV_PATH"),
    *("NODE_OPTIONS", "NODE_PATH", "RUBYOPT", "RUBYLIB", "PERLLIB", "PHPRC", "OPENSSL_CONF"),
    *("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "BROWSER", "EDITOR", "PAGER"),
)
_STARTS_LOAD_CODE = ("LD_", "PYTHON", "PERL5", "BASH_FUNC_", "GIT_", "XDG_", "DOTNET_", "BUN_")
_HARMLESS = ("PYTHONUNBUFFERED", "PYTHONIOENCODING", "PYTHONUTF8", "GIT_AUTHOR_", "GIT_COMMITTER_")


class Variables:
    def __init__(
        self, launch: Launch, places: Places, programs: Sequence[str], allowed: Collection[str] = ()
    ) -> None:
        self._launch, self._sources = launch, places.sources
        self.withheld: list[str] = []  # of those that the client has for it
        self.secrets: dict[str, str] = {}  # real values, also of those that the pen never sees
        minimal = self._minimal(places, programs)
        self.inside = dict(minimal)
        self._add_configured(places, allowed)
        managed.check_variables(
            {
                name: value
                for name, value in self.inside.items()
                if value != minimal.get(name) and loads_code(name) and not looks_secret(name, "")
            }
        )

    def _add_configured(self, places: Places, allowed: Collection[str]) -> None:
        launch = self._launch
        manifest, known = launch.manifest, {**self._sources.environment, **launch.variables}
        self.inside |= {name: known[name] for name in allowed if name in known}
        if manifest is None:
            self.inside |= launch.variables
            return
        named = {*manifest.options.env, *manifest.secret_names, *manifest.variables, *allowed}
        for name, value in launch.variables.items():
            if name in named:
                continue
            if looks_secret(name, value) or loads_code(name):
                self.withheld.append(name)
            else:
                self.inside[name] = value
        self.inside |= {name: known[name] for name in manifest.options.env if name in known}
        for name, value in manifest.variables.items():
            self.inside[name] = places.expand(value, manifest.origin("variables"))
        for name in manifest.secret_names:
            self.secrets[name] = self._secret(name, manifest.origin(f"secrets.{name}"))
        self.inside |= {name: self.secrets[name] for name in manifest.revealed}

    def _minimal(self, places: Places, programs: Sequence[str]) -> dict[str, str]:
        launch, given = self._launch, self._sources.environment
        users = commands.safe_search_path(given.get("PATH", os.defpath), places).split(":")
        system = [path for path in users if any(within(path, top) for top in ("/nix", "/run"))]
        inside = {name: given[name] for name in _INHERITED if name in given}
        inside["PATH"] = ":".join(dict.fromkeys((*programs, *_SYSTEM_PATH, *system)))
        inside |= {"HOME": self._sources.folders.home, "TMPDIR": "/tmp"}
        inside |= {} if launch.is_relay else toolchains.certificates(given)
        python = commands.is_python(launch.command[0])
        if python and not (launch.folder or commands.script_at(launch.command)):
            inside["PYTHONSAFEPATH"] = "1"  # or `python -m` would prefer a module of the project's
        return inside

    def _secret(self, name: str, origin: str) -> str:
        value = (
            self._launch.variables.get(name)  # one name may stand for several accounts
            or get(name, self._sources.folders)
            or self._sources.environment.get(name)
        )
        if not value:
            raise Refused(f"{origin}: has no value; store one with `goosepen secret set {name}`")
        return value


def loads_code(name: str) -> bool:
    return (name in _LOAD_CODE or name.startswith(_STARTS_LOAD_CODE)) and not name.startswith(
        _HARMLESS
    )
