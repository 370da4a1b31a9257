"""A remote extension: its pen runs the relay, and can reach only the host of its URL."""

import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from urllib.parse import quote

from goosepen.base.errors import Refused
from goosepen.helpers.broker import remote as relay
from goosepen.helpers.journal.masking import Mask
from goosepen.helpers.logins.model import Request
from goosepen.plan.extensions import confinement, logins
from goosepen.plan.extensions.configured import Configured
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.plan.secrets.store import get
from goosepen.policy import hosts, network, toolchains
from goosepen.policy.hosts import BadHost, HostRule
from goosepen.policy.manifest import MAX_BYTES, Manifest
from goosepen.policy.model import CONTAINERS, Options, Policy
from goosepen.policy.sources import Layer
from goosepen.policy.urls import rule_for_url
from goosepen.policy.variables import looks_secret

_NAMED = re.compile(r"\$\{(\w+)\}", re.ASCII)
_SCHEME = re.compile(r"(?i)((?:bearer|basic|token) +)?(.+)")
_IN_QUERY = re.compile(r"(?<=[?&])([^=&#]+)=([^&#]+)")
_PASSWORD = re.compile(r"^(\w+://[^/:@]*:)([^/@]+)(?=@)")
_USER = re.compile(r"^(\w+://)([^/?#:@]+)(?=:?@)")  # with no password
_IN_PATH = re.compile(r"(^\w+://[^/?#]*|[?#].*)|[^/?#]+")
_CLIENT = "the client's config"
_HEADER_LOGIN = "check the secret in its headers or URL"
_KEPT_IN_URL = "!$%&'()*+,/:;=?@[]~"


def is_key(label: str, value: str) -> bool:
    return looks_secret(label, value) or Mask({}, ()).text(value, MAX_BYTES) != value


def configured(
    name: str,
    url: str,
    headers: Mapping[str, str],
    secrets: Mapping[str, str],
    is_key: Callable[[str, str], bool] = is_key,
) -> Configured:
    """A client's entry, in which ${NAME} stands for one of `secrets`.

    What looks like a secret and is written out there gets a name too.
    """
    found = dict(secrets)

    def lifted(label: str, value: str) -> str:
        if _NAMED.search(value):
            return value
        variable = re.sub(r"[^A-Z0-9]", "_", f"MCP_{name}_{label}".upper())
        while found.setdefault(variable, value) != value:
            variable += "_"
        return f"${{{variable}}}"

    def in_header(header: str, value: str) -> str:
        parts = _SCHEME.fullmatch(value.strip())
        if parts and is_key(header, value):
            return (parts[1] or "") + lifted(header, parts[2])
        return value

    url = _PASSWORD.sub(lambda m: m[1] + lifted("password", m[2]), url.strip())
    url = _USER.sub(lambda m: m[1] + lifted("user", m[2]), url)
    url = _IN_PATH.sub(lambda m: m[0] if m[1] or not is_key("", m[0]) else lifted("url", m[0]), url)
    url = _IN_QUERY.sub(
        lambda m: f"{m[1]}={lifted(m[1], m[2])}" if is_key(m[1], m[2]) else m[0], url
    )
    headers = {header: in_header(header, value) for header, value in headers.items()}
    used = {name: found[name] for name in names_in(url, *headers.values()) if name in found}
    return Configured((), used, None, tuple(used), url, headers)


def names_in(*texts: str) -> list[str]:
    return list(dict.fromkeys(name for text in texts for name in _NAMED.findall(text)))


def is_for(manifest: Manifest, url: str, secrets: Mapping[str, str]) -> bool:
    """The manifest's own URL is the one that is used, so this only decides what is meant."""
    pattern = "[^/?&#]*".join(map(re.escape, _NAMED.split(manifest.url or "")[::2]))
    spellings = (url.strip(), _filled(url, secrets).strip())
    return bool(manifest.url) and any(re.fullmatch(pattern, each) for each in spellings)


def launch(name: str, manifest: Manifest | None, client: Configured | None) -> Launch:
    """`client`'s variables have been looked up. Of two headers, the manifest's is sent."""
    client = client or Configured(())
    both = (*client.headers.items(), *(manifest.headers.items() if manifest else ()))
    script = os.path.join(os.path.dirname(os.path.abspath(relay.__file__)), "__main__.py")
    return Launch(
        name,
        manifest,
        (sys.executable, "-I", "-S", script),
        "/",
        client.variables,
        secrets=client.secrets,
        url=manifest.url if manifest else client.url,
        headers={header.lower(): value for header, value in both},
        oauth=client.oauth,
    )


def drafted(manifest: Manifest) -> Manifest:
    """With each ${NAME} named under [secrets], as narrowly as will work."""
    url, asked = manifest.url or "", manifest.options
    if asked.read or asked.write or asked.sockets or asked.publish or manifest.spawn:
        raise Refused("a remote extension can be granted no files, sockets, ports or programs")
    place = "/".join(url.split("/")[:3]).partition("?")[0].rpartition("@")[2]
    host = None if names_in(place) else _host(url, "the URL")
    swapped, revealed = list(manifest.options.secrets), list(manifest.revealed)
    for name in names_in(url, *manifest.headers.values()):
        if name in manifest.secret_names:
            continue
        if host and _is_private(url, host) and name not in names_in(url):
            swapped.append(f"{name}@{host}")
        else:
            revealed.append(name)
    options = manifest.options.replace(secrets=tuple(swapped))
    return manifest.replace(options=options, revealed=tuple(revealed))


def check(manifest: Manifest) -> None:
    if not set(names_in(manifest.url or "")) <= set(manifest.secret_names):
        raise Refused(f"{manifest.origin('url')}: each ${{NAME}} must be named under [secrets]")
    if not names_in(manifest.url or ""):
        _host(manifest.url or "", manifest.origin("url"))


def policy_for(launch: Launch, places: Places) -> Policy:
    """Of a manifest's rights the relay takes only hosts, for a name with a private address."""
    manifest, sources = launch.manifest, places.sources
    origin = manifest.origin("url") if manifest else _CLIENT
    values = _secrets(launch, places)
    url = _filled(launch.url or "", values).strip()
    host = _host(url, origin)
    for header, value in launch.headers.items():
        if not (re.fullmatch(r"[!-9;-~]+", header) and _filled(value, values).isprintable()):
            raise Refused(f"{origin}: a header's name is not valid, or its value is not one line")
    held = {name: why for name in values if (why := _unswappable(values[name], url, host))}
    if manifest:
        _check_secrets(manifest, values, held, host)

    headers, login, advice = dict(launch.headers), None, _HEADER_LOGIN
    if not _why_no_login(launch, url, host):
        login = logins.kept(launch.name, url, launch.url or "", launch.oauth, sources.folders)
        headers["authorization"] = f"Bearer ${{{logins.SECRET}}}"
        advice = f"{advice}, or {login.advice}" if values else f"to sign in, {login.advice}"
    setting = {
        "url": url,
        "headers": headers,
        "secrets": [*values, *([logins.SECRET] if login else [])],
        "advice": advice,
        "login": logins.command(launch.name) if login else None,
    }
    variables = {**toolchains.certificates(sources.environment), relay.SETTING: json.dumps(setting)}
    variables |= {name: values[name] for name in held}
    asked = manifest.options if manifest else Options(origin)
    bare = Manifest(Options(asked.origin, limits=asked.limits), variables=variables)
    own = Launch(launch.name, bare, launch.command, "/", {}, is_relay=True)
    policy = confinement.policy_for(own, places)
    plain = not _is_private(url, host) and values
    policy = policy.replace(
        # The relay is this machine's Python, and trusts this machine's authorities.
        method="auto" if policy.method in CONTAINERS else policy.method,
        allowed=dict.fromkeys(held, origin),
        given={**policy.given, **values},
        notes=(f"its secrets travel to {host} unencrypted, by plain HTTP",) if plain else (),
    )
    reach = Options(
        origin,
        hosts=(str(host), *(asked.hosts or ())),
        secrets=tuple(f"{name}@{host}" for name in values if name not in held),
    )
    layer = Layer(reach, sources.project, sources.project)
    policy = network.add_to(policy, sources.replace(layers=(layer,)))
    if login is None:
        return policy
    return policy.replace(
        secrets=(*policy.secrets, hosts.SecretRule(logins.SECRET, host, origin, login)),
        given={**policy.given, logins.SECRET: launch.oauth.token},
    )


def url_of(launch: Launch, places: Places) -> str:
    """With the values of its secrets."""
    return _filled(launch.url or "", _secrets(launch, places)).strip()


def for_login(launch: Launch, places: Places) -> tuple[Policy, Request]:
    """The relay's policy, and what it takes to sign in to its server."""
    policy, values = policy_for(launch, places), _secrets(launch, places)
    url, client = url_of(launch, places), launch.oauth
    if why := _why_no_login(launch, url, _host(url, _CLIENT)):
        raise Refused(why)
    scheme, _, rest = url.partition("#")[0].partition(":")
    return policy, Request(
        f"{scheme.lower()}:{quote(rest, _KEPT_IN_URL)}",
        {header: _filled(value, values) for header, value in launch.headers.items()},
        tuple(map(str, policy.hosts or ())),
        client_id=client.client_id,
        client_secret=client.secret,
        scopes=client.scopes,
    )


def _why_no_login(launch: Launch, url: str, host: HostRule) -> str | None:
    if "authorization" in launch.headers or "@" in re.split("[/?#]", url)[2]:
        return "it has a login of its own, in an Authorization header or its URL; remove that first"
    if not _is_private(url, host):
        return "its URL is plain http://, where anyone could read a token"
    return None


def _secrets(launch: Launch, places: Places) -> dict[str, str]:
    """goosepen's own store answers only for the names in a manifest."""
    manifest, sources, found = launch.manifest, places.sources, {}
    for name in names_in(launch.url or "", *launch.headers.values()):
        value = launch.variables.get(name)
        if manifest and name in manifest.secret_names:
            value = value or get(name, sources.folders) or sources.environment.get(name)
            if not value:
                raise Refused(
                    f"{manifest.origin(f'secrets.{name}')}: has no value; store one with"
                    f" `goosepen secret set {name}`"
                )
        elif name in launch.secrets and not value:
            raise Refused(f"the client has no value for its secret {name}; set that variable")
        if value:
            found[name] = value.strip()
    return found


def _unswappable(value: str, url: str, host: HostRule) -> str | None:
    if value in url:
        return "it is in the URL"
    return None if _is_private(url, host) else "the URL is plain HTTP"


def _check_secrets(
    manifest: Manifest, used: Mapping[str, str], held: Mapping[str, str], host: HostRule
) -> None:
    """A secret with hosts goes to no other, and its value into no pen."""
    for name in used:
        origin = manifest.origin(f"secrets.{name}")
        rules = [hosts.parse_secret(text, origin) for text in manifest.options.secrets]
        own = [rule.host for rule in rules if rule.name == name]
        targets = [hosts.Target(host.host, port) for port in host.ports]
        if own and not any(rule.grants(target) for rule in own for target in targets):
            raise Refused(f'{origin}: is not for the URL\'s host; add "{host}" to its hosts')
        if own and name in held:
            raise Refused(
                f"{origin}: the gate cannot swap it in, since {held[name]}. To let the relay hold"
                f" the value, write {name} = {{}}"
            )


def _host(url: str, origin: str) -> HostRule:
    try:
        web = url.lower().startswith(("https://", "http://"))
        rule = rule_for_url(url, origin) if web else None
    except BadHost as error:
        raise Refused(f"{origin}: cannot use the URL: {error}") from None
    if rule is None:
        raise Refused(f"{origin}: the URL must begin with https:// or http://")
    return rule


def _is_private(url: str, host: HostRule) -> bool:
    """Whether the gate would put a secret into a request for it."""
    return url.lower().startswith("https:") or hosts.is_loopback(host.host)


def _filled(text: str, values: Mapping[str, str]) -> str:
    return _NAMED.sub(lambda match: values.get(match[1]) or match[0], text)
