"""The agent pen's network: its providers and remote extensions, with stand-ins for their keys."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

from goosepen.helpers.goose.document import table_at, text_at
from goosepen.helpers.goose.tokens import TOKEN_CACHES
from goosepen.plan import sessions
from goosepen.plan.goose import classifiers, endpoints, extensions, settings
from goosepen.plan.goose.arguments import CommandLine
from goosepen.plan.goose.needs import Needs
from goosepen.plan.goose.providers import Provider
from goosepen.policy import hosts
from goosepen.policy.hosts import BadHost, HostRule, Published, SecretRule
from goosepen.policy.model import CONTAINERS, Policy
from goosepen.policy.urls import is_private, rule_for_url

# Gives the hosts, and why a stand-in would not work there, which is empty if it would.
Finder = Callable[[], tuple[list[HostRule], str]]

# Goose signs with these, or takes them apart, so it must have the real ones.
_NOT_SENT_AS_IS = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "CHATGPT_CODEX_TOKEN"),
    *("GEMINI_OAUTH_TOKEN", "KIMI_CODE_TOKEN", "XAI_OAUTH_TOKEN"),
)
# These, and remote extensions, have a client of their own that ignores GOOSE_CA_CERT_PATH. It asks
# the system, which on Linux goes by SSL_CERT_FILE, and on macOS knows only the keychain.
_ASK_THE_SYSTEM = ("aws_bedrock", "github_copilot")
# Beside its key, Goose may send these a token that it got by itself and that the gate cannot know.
# The number is how many of their first hosts get only the key: Copilot's trades it for the token.
_OWN_TOKENS = {"github_copilot": 1, "huggingface": 0}
_NOT_PRIVATE = "is not reached by plain HTTPS"
_KEYCHAIN_ONLY = "trusts only the certificates that macOS does"
_SERVE_PORT = "3284"


def add_to(policy: Policy, needs: Needs, line: CommandLine) -> Policy:
    is_open, notes = policy.shares_network, []
    keychain = sys.platform == "darwin" and policy.method not in CONTAINERS
    rules: list[HostRule] = []
    secrets: list[SecretRule] = []
    headers = tuple(_headers(needs))
    for what, wanted, find in _servers(needs, keychain):
        names = [name for name in wanted if needs.variables.get(name, "").strip()]
        try:
            found, obstacle = find()
        except BadHost as error:
            found, obstacle = [], _NOT_PRIVATE
            if not is_open:
                notes.append(
                    f"cannot tell where {what} is: {error};"
                    " grant its host with --allow-host HOST[:PORT]"
                )
        rules += found
        found = [rule.replace(access=()) for rule in found]
        for name in names:
            if not obstacle and needs.variables[name].strip().isprintable():
                secrets += [SecretRule(name, rule, rule.origin, beside=headers) for rule in found]
            elif found:
                notes.append(f"{what} {obstacle or _NOT_PRIVATE}, so Goose holds the real {name}")
    policy = sessions.reaching(policy.replace(notes=(*policy.notes, *notes)), rules, secrets)
    return policy if policy.hosts is None else policy.replace(published=tuple(_served(line)))


def _servers(needs: Needs, keychain: bool) -> Iterator[tuple[str, list[str], Finder]]:
    """Each server, the secrets that go to it in a header, and how to find its hosts."""
    for provider in needs.providers:
        names = [name.upper() for name in provider.secrets if not name.endswith("_HEADERS")]
        names = [n for n in names if n not in _NOT_SENT_AS_IS and f"${{{n}}}" not in provider.url]
        yield (
            f"the provider {provider.name}",
            names,
            partial(_of_provider, provider, needs, keychain),
        )
    for token, url in classifiers.in_use(needs.settings).items() if needs.providers else ():
        yield (
            "the security classifier",
            [token],
            partial(_of_url, "Goose's classifier", url, keychain),
        )
    for key, entry in needs.remote.items():
        uri, headers = text_at(entry, "uri"), str(table_at(entry, "headers"))
        names = [n.upper() for n in settings.secrets_of(entry) if n in headers and n not in uri]
        url = extensions.expanded(uri, {**needs.variables, **extensions.own_variables(entry)})
        if not text_at(entry, "socket"):
            yield (
                f"the extension {key}",
                names,
                partial(_of_url, f"Goose's extension {key}", url, keychain),
            )


def _headers(needs: Needs) -> Iterator[str]:
    """Logins in these are the user's own, so the gate is not to take them for a stranger's."""
    for provider in needs.providers:
        yield from provider.headers
        yield from (needs.settings.get(n) for n in provider.secrets if n.endswith("_HEADERS"))
    for entry in needs.remote.values():
        variables = {**needs.variables, **extensions.own_variables(entry)}
        for value in table_at(entry, "headers").values():
            yield extensions.expanded(str(value), variables)


def _of_provider(provider: Provider, needs: Needs, keychain: bool) -> tuple[list[HostRule], str]:
    rules = endpoints.hosts_of(provider, needs.settings)
    urls = endpoints.urls_of(provider, needs.settings)
    # For Hugging Face, Goose prefers the token of a sign-in to the key, and has no other.
    has_only_key = (
        provider.name == "huggingface" and TOKEN_CACHES[provider.name] not in needs.signed_in
    )
    if provider.name in _OWN_TOKENS and not (provider.definition or has_only_key):
        kept = _OWN_TOKENS[provider.name]
        rules[kept:] = [rule.replace(access=(hosts.ANY_LOGIN,)) for rule in rules[kept:]]
    # The gate cannot show the user's certificate to a server that asks for one.
    if needs.settings.get("GOOSE_CLIENT_CERT_PATH") or not all(map(is_private, urls)):
        return rules, _NOT_PRIVATE
    return rules, _KEYCHAIN_ONLY if keychain and provider.name in _ASK_THE_SYSTEM else ""


def _of_url(origin: str, url: str, keychain: bool) -> tuple[list[HostRule], str]:
    rule = rule_for_url(url, origin)
    if rule is None:
        raise BadHost("its uri is not a URL")
    if not is_private(url):
        return [rule], _NOT_PRIVATE
    return [rule], _KEYCHAIN_ONLY if keychain and url.lower().startswith("https:") else ""


def _served(line: CommandLine) -> Iterator[Published]:
    if line.subcommand == "serve" and not line.asks_help:
        yield hosts.parse_publish([_SERVE_PORT, *line.given("--port")][-1], "goose serve --port")
