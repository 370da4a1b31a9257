"""A proposal as flags, as a settings file or as a manifest."""

from collections.abc import Callable, Iterable, Mapping

from goosepen.base.errors import Refused
from goosepen.base.messages import quoted
from goosepen.base.paths import follow, within
from goosepen.policy import values
from goosepen.policy.model import Limits
from goosepen.policy.settings import VERSION
from goosepen.tools.learn.proposal import Proposal


def as_flags(proposal: Proposal) -> str:
    options = proposal.options
    flags: dict[str, Iterable[str]] = {
        "--sandbox-profile": [options.profile.name] if options.profile else [],
        "--project": [options.project] if options.project else [],
        "--allow-read": options.read,
        "--allow-write": options.write,
        "--hide": options.hide,
        "--allow-host": options.hosts or (),
        "--secret": options.secrets,
        "--publish": options.publish,
        "--allow-socket": options.sockets,
        "--allow-env": options.env,
        **{f"--{name}": [value] for name, value in _limits(options.limits).items()},
    }
    return " ".join(f"{flag} {quoted(v)}" for flag, each in flags.items() for v in each) + "\n"


def as_settings(proposal: Proposal) -> str:
    profile = proposal.options.profile
    return _document(proposal, {"profile": _string(profile.name)} if profile else {}, {})


def as_manifest(proposal: Proposal) -> str:
    command = f"[{', '.join(map(_string, proposal.command))}]"
    return _document(proposal, {"command": command}, {"spawn": str(proposal.spawn).lower()})


FORMATS: dict[str, Callable[[Proposal], str]] = {
    "flags": as_flags,
    "settings": as_settings,
    "manifest": as_manifest,
}


def _document(proposal: Proposal, top: Mapping[str, str], process: Mapping[str, str]) -> str:
    def paths(each: Iterable[str]) -> str:
        return _list(_portable(path, proposal) for path in each)

    options = proposal.options
    secrets: dict[str, list[str]] = {}
    for name, _, host in (secret.partition("@") for secret in options.secrets):
        secrets.setdefault(name, []).append(_string(host))
    limits = {name: _string(value) for name, value in _limits(options.limits).items()}
    tables: dict[str, Mapping[str, str]] = {
        "": {"version": str(VERSION), **top},
        "files": {name: paths(getattr(options, name)) for name in ("read", "write", "hide")},
        "network": {
            "hosts": _list(options.hosts or ()),
            "publish": _list(options.publish),
            "sockets": paths(options.sockets),
        },
        "secrets": {name: f"{{ hosts = [{', '.join(each)}] }}" for name, each in secrets.items()},
        "process": {**process, "env": _list(options.env), **limits},
    }
    parts = []
    for name, table in tables.items():
        if rows := "".join(f"{key} = {value}\n" for key, value in table.items() if value):
            parts.append(f"[{name}]\n{rows}" if name else rows)
    return "\n".join(parts)


def _limits(limits: Limits) -> dict[str, str]:
    return {
        name: values.show_size(value) if name == "memory" else f"{value:f}".rstrip("0").rstrip(".")
        for name, value in vars(limits).items()
        if value is not None
    }


def _portable(path: str, proposal: Proposal) -> str:
    for name, folder in ("$PROJECT", proposal.project), ("~", follow(proposal.home)[0]):
        if folder != "/" and within(path, folder):
            return name + path[len(folder) :]
    return path


def _list(items: Iterable[str]) -> str:
    """Empty for no items."""
    strings = [_string(item) for item in items]
    if len(strings) > 1:
        return "[\n" + "".join(f"    {string},\n" for string in strings) + "]"
    return f"[{strings[0]}]" if strings else ""


def _string(text: str) -> str:
    if any("\ud800" <= c <= "\udfff" for c in text):
        raise Refused(f"{quoted(text)} is not UTF-8, which TOML must be; use --format flags")
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08X}" for c in text) + '"'
