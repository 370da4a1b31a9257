"""The variables and secrets that code reads, and where each secret goes if that is clear."""

import re
from collections.abc import Collection, Iterator, Sequence

from goosepen.policy.variables import looks_secret
from goosepen.tools.audit.code.form import HOLE, Module, last_name
from goosepen.tools.audit.code.survey import Invocation, Mention, Survey
from goosepen.tools.audit.findings import Use
from goosepen.tools.audit.permissions import known

_VARIABLE = re.compile(r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+")
_DECLARES = {"envvar", "validation_alias", "env"}  # click's and pydantic's
# These hold a login, though their names do not say so.
_CONNECTION = re.compile(
    r"(?:DATABASE|DB|POSTGRES\w*|MYSQL|MONGO\w*|REDIS|AMQP)_UR[LI]$|CONNECTION_STRING$"
)
# Other names with such a word in them are settings about a secret: TOKEN_URL, USE_AUTH.
_IS_ONE = re.compile(
    r"(?i)(?:TOKEN|SECRET|KEY|PASS(?:WORD|WD|PHRASE)?|_PWD|_PAT|CREDENTIALS|COOKIES?|HEADERS|DSN"
    r"|JWT|WEBHOOK(?:_URL)?|KEY_ID)\d*$"
)
_IN_HEADER = re.compile(rb"""authorization["']?\]?\s?[:=,]|["']x-[\w-]{0,30}(?:key|token)["']""")
_ELSEWHERE = re.compile(
    rb"""[?&](?:api_?key|key|token|access_token|appid)=|hmac|\bjwt\b"""
    rb"""|["'](?:api_?key|key|token|access_token|appid)["']\s?[:,\]]"""
    rb"""|(?:api_key|access_token|appid): (?!str|optional)"""
)


def mentions(survey: Survey, calls: Sequence[Invocation]) -> Iterator[Mention]:
    yield from survey.variables()
    for mention, value in survey.settings(_DECLARES):
        if isinstance(value, str) and _VARIABLE.fullmatch(value):
            yield Mention(mention.module, mention.at, value)
    for call in calls:  # the code's own helpers, as in requireEnv("API_KEY")
        if "env" in last_name(call.node).lower() and call.node.arguments:
            if isinstance(name := call.arguments[0], str) and _VARIABLE.fullmatch(name):
                yield Mention(call.module, call.node.at, name)


def uses(found: Sequence[Mention], hosts: Collection[str], code: Sequence[Module]) -> Iterator[Use]:
    secrets = {mention.text for mention in found if _is_secret(mention.text)}
    # The gate swaps a stand-in only in headers.
    texts = [module.source.lower() for module in code] if secrets and hosts else []
    only_headers = any(map(_IN_HEADER.search, texts)) and not any(map(_ELSEWHERE.search, texts))
    for mention in found:
        name = mention.text
        if name not in secrets:
            yield Use("variable", "" if HOLE in name else name, mention.place)
        elif name in known.HOMES:
            yield Use("secret", f"{name}@{known.HOMES[name]}", mention.place)
        else:
            own = _hosts_of(name, hosts, len(secrets) == 1) if only_headers else []
            for value in [f"{name}@{host}" for host in own] or [name]:
                yield Use("secret", value, mention.place)


def _is_secret(name: str) -> bool:
    is_named_so = looks_secret(name, "") and bool(_IS_ONE.search(name))
    return HOLE not in name and (is_named_so or bool(_CONNECTION.search(name)))


def _hosts_of(secret: str, hosts: Collection[str], is_alone: bool) -> list[str]:
    if not secret.endswith(("KEY", "TOKEN")) or re.search("PRIVATE|ENCRYPT|SIGN|REFRESH", secret):
        return []
    words = set(secret.lower().split("_")) - {"api"}
    named = [host for host in sorted(hosts) if words.intersection(host.split(".")[:-1])]
    return named or (list(hosts) if is_alone and len(hosts) == 1 else [])
