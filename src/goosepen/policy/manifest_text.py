"""A manifest as the TOML that a person would have written."""

from collections.abc import Iterable

from goosepen.base.errors import Refused
from goosepen.policy import settings, values
from goosepen.policy.manifest import MCP, Manifest
from goosepen.policy.tool_rules import ArgumentRule


def render(manifest: Manifest) -> bytes:
    options, tools, limits = manifest.options, manifest.tools, manifest.options.limits
    tables: dict[str, dict[str, str | None]] = {
        "": {
            "version": str(settings.VERSION),
            "command": _list(manifest.command),
            "url": manifest.url and _string(manifest.url),
            "protocol": None if manifest.protocol == MCP else _string(manifest.protocol),
            "origins": _list(manifest.origins),
            "folder": manifest.folder and _string(manifest.folder),
        },
        "headers": {_key(name): _string(value) for name, value in manifest.headers.items()},
        "variables": {_key(name): _string(value) for name, value in manifest.variables.items()},
        "files": {name: _list(getattr(options, name)) for name in ("read", "write", "hide")},
        "network": {n: _list(getattr(options, n) or ()) for n in ("hosts", "sockets", "publish")},
        "secrets": {_key(name): _secret(name, manifest) for name in manifest.secret_names},
        "process": {
            "spawn": "true" if manifest.spawn else None,
            "browser": "true" if manifest.browser else None,
            "env": _list(options.env),
            "memory": _string(values.show_size(limits.memory)) if limits.memory else None,
            **{name: _number(getattr(limits, name)) for name in ("pids", "cpus", "timeout")},
        },
        "client": dict.fromkeys(manifest.client, "true"),
        "tools": {
            "allow": None if tools.allow is None else _list(tools.allow) or "[]",
            "deny": _list(tools.deny),
            "ask": _list(tools.ask),
            "reads": _list(tools.reads),
            "effects": _list(tools.effects),
            "trusted": _list(tools.trusted),
        },
    }
    parts = []
    for table, keys in tables.items():
        if lines := [f"{key} = {value}\n" for key, value in keys.items() if value]:
            parts.append((f"[{table}]\n" if table else "") + "".join(lines))
    parts += map(_argument_rule, manifest.arguments)
    try:
        return "\n".join(parts).encode()
    except UnicodeError:
        raise Refused("a manifest is UTF-8 text, and one of these words is not") from None


def _argument_rule(rule: ArgumentRule) -> str:
    given = ((key, items) for key, items in vars(rule).items() if items is not None)
    return "[[arguments]]\n" + "".join(f"{key} = {_list(items) or '[]'}\n" for key, items in given)


def _secret(name: str, manifest: Manifest) -> str:
    uses = (text.partition("@") for text in manifest.options.secrets)
    hosts = _list(host for its_name, _, host in uses if its_name == name)
    return f"{{ hosts = {hosts} }}" if hosts else "{}"


def _list(items: Iterable[str]) -> str | None:
    inside = ", ".join(map(_string, items))
    return f"[{inside}]" if inside else None


def _key(name: str) -> str:
    return name if name.isascii() and name.replace("-", "_").isidentifier() else _string(name)


def _number(amount: float | None) -> str | None:
    return None if amount is None else f"{amount:f}".rstrip("0").rstrip(".")


def _string(text: str) -> str:
    return '"' + "".join(map(_character, text)) + '"'


def _character(c: str) -> str:
    if c in '"\\':
        return "\\" + c
    stray = "\ud800" <= c <= "\udfff"  # a byte that is not UTF-8, which `render` refuses
    return c if c.isprintable() or stray else f"\\U{ord(c):08x}"
