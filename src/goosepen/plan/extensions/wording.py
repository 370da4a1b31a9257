"""A manifest in plain words, and the difference between two."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from goosepen.helpers.journal.masking import Mask
from goosepen.plan.extensions.places import PROJECT
from goosepen.policy import hosts, values
from goosepen.policy.manifest import MAX_BYTES, Manifest
from goosepen.policy.sockets import SIGNING, SSH
from goosepen.policy.tool_rules import ArgumentRule

_CLIENT_FEATURES = {
    "sampling": "send prompts of its own to your model (sampling)",
    "elicitation": "put questions to you through your client (elicitation)",
    "roots": "ask your client which folders are open (roots)",
    "camera": "use your camera, in its apps",
    "microphone": "use your microphone, in its apps",
    "geolocation": "learn where you are, in its apps",
    "clipboard": "write to your clipboard, in its apps",
}

_PRESETS = {
    SSH: "log in with the keys in your SSH agent",
    SIGNING: "sign as you, with the keys in your GPG or SSH agent",
}


def command(words: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """Without any secret that is in it."""
    return Mask(environment, ()).words(words, MAX_BYTES)


def what_runs(manifest: Manifest, environment: Mapping[str, str]) -> str:
    if manifest.url:
        return f"connect to {Mask(environment, ()).text(manifest.url, MAX_BYTES)}"
    where = f" in {_path(manifest.folder)}" if manifest.folder else ""
    return f"run {shlex.join(command(manifest.command, environment))}{where}"


def permissions(manifest: Manifest) -> list[str]:
    """Each completes "It may"."""
    options = manifest.options
    uses = [text.partition("@") for text in options.secrets]
    return [
        *(f"read {_path(path)}" for path in options.read),
        *(f"read and change {_path(path)}" for path in options.write),
        *(f"connect to {_host(host)}" for host in options.hosts or ()),
        *(_PRESETS.get(path) or f"connect to the socket {_path(path)}" for path in options.sockets),
        *(f"serve this machine on port {port}" for port in options.publish),
        *(f"use the secret {name} on {host}, without seeing it" for name, _, host in uses),
        *(f"see the secret {name}" for name in manifest.revealed),
        *(f"see the variable {name}" for name in options.env),
        *(["start other programs, inside its pen"] if manifest.spawn else []),
        *(["start a browser, with no window, inside its pen"] if manifest.browser else []),
        *(_CLIENT_FEATURES[feature] for feature in manifest.client),
        *(f"be called by the browser extension {origin}" for origin in manifest.origins),
        *(
            f"be given file: URLs in {_scope(rule)}"
            for rule in manifest.arguments
            if "file" in (rule.schemes or ())
        ),
    ]


def terms(manifest: Manifest) -> list[str]:
    """The rest of it: what is set for it, and what holds it back."""
    limits, tools = manifest.options.limits, manifest.tools
    found = [f"with {name}={shlex.quote(value)}" for name, value in manifest.variables.items()]
    found += [f"with the header {name}: {value}" for name, value in manifest.headers.items()]
    found += [f"never seeing {_path(path)}" for path in manifest.options.hide]
    found += [f"in at most {values.show_size(m)} of memory" for m in [limits.memory] if m]
    found += [f"in at most {count} processes and threads" for count in [limits.pids] if count]
    found += [f"on at most {count:g} CPUs" for count in [limits.cpus] if count]
    found += [f"for at most {seconds:g} s" for seconds in [limits.timeout] if seconds]
    for rule, names in (("only", tools.allow), ("without", tools.deny), ("asking for", tools.ask)):
        if tools.restricted and (names or (rule == "only" and names is not None)):
            found.append(f"{rule} the tools [{', '.join(names)}]")
    words = {"only reading": tools.reads, "having effects": tools.effects, "trusted": tools.trusted}
    found += [f"with the tools [{', '.join(n)}] taken as {how}" for how, n in words.items() if n]
    return found + [line for rule in manifest.arguments for line in _argument_terms(rule)]


def denials(manifest: Manifest) -> str:
    options = manifest.options
    if manifest.url:
        return "It runs elsewhere, and gets nothing from this machine but what it is sent."
    return "It gets " + ", ".join(
        (
            "no other files" if options.read or options.write else "none of your files",
            "no other hosts" if options.hosts or options.secrets else "no network",
            "no other secrets" if manifest.secret_names else "no secrets",
        )
    ) + ("." if manifest.spawn else ", and cannot start programs.")  # fmt: skip


def in_full(manifest: Manifest, environment: Mapping[str, str]) -> list[str]:
    return [*(f"  {line}" for line in _lines(manifest, environment)), denials(manifest)]


def difference(old: Manifest, new: Manifest, environment: Mapping[str, str]) -> Iterator[str]:
    before, after = _lines(old, environment), _lines(new, environment)
    if before[0] == after[0] and (old.command, old.url) != (new.command, new.url):
        after[0] += " (a masked part has changed)"
    yield from (f"- {line}" for line in before if line not in after)
    yield from (f"{' ' if line in before else '+'} {line}" for line in after)
    yield denials(new)


def _lines(manifest: Manifest, environment: Mapping[str, str]) -> list[str]:
    return [what_runs(manifest, environment), *permissions(manifest), *terms(manifest)]


def _argument_terms(rule: ArgumentRule) -> Iterator[str]:
    paths = None if rule.paths is None else tuple(map(_path, rule.paths))
    for words, items in (
        ("only URLs of the schemes", rule.schemes),
        ("only URLs on the hosts", rule.hosts),
        ("only paths within", paths),
        ("only values like", rule.allow and tuple(map(repr, rule.allow))),
        ("no values like", tuple(map(repr, rule.deny)) if rule.deny else None),
    ):
        if items is not None:
            yield f"with {words} [{', '.join(items)}] in {_scope(rule)}"


def _scope(rule: ArgumentRule) -> str:
    names = f"the arguments [{', '.join(rule.names)}]" if rule.names else "any argument"
    return f"{names} of the tools [{', '.join(rule.tools)}]" if rule.tools else names


def _path(text: str) -> str:
    first, _, rest = text.partition("/")
    if first in PROJECT:
        return f"{rest} in the session's project" if rest else "the session's project"
    return {"~": "your whole home folder", "/": "every file"}.get(text, text)


def _host(text: str) -> str:
    if text == hosts.ANY_PUBLIC:
        return "any public web site, but not your own machine or network"
    if not text.startswith("@"):
        return text
    name, publishes, _ = text[1:].partition(":")
    return f"the {name} registry, or your mirror of it{', also to publish' if publishes else ''}"
