"""The manifest that the code seems to need, beside the one that it has."""

from collections.abc import Iterator
from dataclasses import dataclass

from goosepen.base.paths import within
from goosepen.plan.extensions.drafting import DATA
from goosepen.policy import hosts
from goosepen.policy.manifest import Manifest
from goosepen.tools.audit.checks import stores
from goosepen.tools.audit.permissions.least import Inference
from goosepen.tools.audit.permissions.limits import PROJECT


@dataclass(frozen=True)
class Comparison:
    """Each entry is a key of the manifest and a value: `network.hosts: api.github.com`."""

    missing: tuple[str, ...]
    unused: tuple[str, ...]  # only where nothing that is chosen at run time could be using it


def compare(inference: Inference, declared: Manifest) -> Comparison:
    return Comparison((*_missing(inference.manifest, declared),), (*_unused(inference, declared),))


def paths_of(manifest: Manifest, write: bool) -> list[str]:
    texts = manifest.options.write + (() if write else manifest.options.read)
    return [_plain(text) for text in texts]


def hosts_of(manifest: Manifest) -> list[str]:
    of_secrets = (text.partition("@")[2] for text in manifest.options.secrets)
    return list(dict.fromkeys((*(manifest.options.hosts or ()), *of_secrets)))


def _missing(least: Manifest, declared: Manifest) -> Iterator[str]:
    for host in hosts_of(least):
        if not any(_grants(granted, host) for granted in hosts_of(declared)):
            yield f"network.hosts: {host}"
    for key, needed in (("read", least.options.read), ("write", least.options.write)):
        granted = paths_of(declared, key == "write")
        for path in needed:
            stands_in = path == PROJECT or within(path, DATA)  # any folder may be the one meant
            if not any(stands_in or within(path, each) for each in granted):
                yield f"files.{key}: {path}"
    given = {*declared.secret_names, *declared.options.env, *declared.variables}
    yield from (f"secrets: {name}" for name in least.secret_names if name not in given)
    yield from (f"process.env: {name}" for name in least.options.env if name not in given)
    if least.spawn and not declared.spawn:
        yield "process.spawn: true"


def _unused(inference: Inference, declared: Manifest) -> Iterator[str]:
    def used(*kinds: str) -> list[str]:
        return [use.value for use in inference.uses if use.kind in kinds]

    if declared.spawn and not used("program"):
        yield "process.spawn: true"
    if declared.spawn and "" in used("program"):
        return  # those programs may use anything
    if "" not in used("host"):
        for host in hosts_of(declared):
            if not host.startswith("@") and not any(_grants(host, one) for one in used("host")):
                yield f"network.hosts: {host}"
    for key, kinds in (("read", ("read", "write")), ("write", ("write",))):
        paths = [_plain(path) for path in used(*kinds)]
        for text in getattr(declared.options, key) if not {"", PROJECT} & {*paths} else ():
            if not any(within(path, _plain(text)) or within(_plain(text), path) for path in paths):
                yield f"files.{key}: {text}"
    names = {value.replace("=", "@").partition("@")[0] for value in used("variable", "secret")}
    if "" not in names:
        yield from (f"secrets: {name}" for name in declared.secret_names if name not in names)
        yield from (f"process.env: {name}" for name in declared.options.env if name not in names)


def _plain(path: str) -> str:
    return stores.usual(path.replace("${PROJECT}", PROJECT)).rstrip("/") or "/"


def _grants(granted: str, wanted: str) -> bool:
    if granted.startswith("@"):  # a preset, whose hosts depend on the user's settings
        return False
    try:
        return hosts.parse(granted, "").grants(hosts.parse_target(wanted, 443))
    except hosts.BadHost:
        return False
