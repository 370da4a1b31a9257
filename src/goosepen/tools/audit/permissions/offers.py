"""The rights that are offered for an extension: first from the user's config, then from its code.

The user wrote the config, so a host or path there may be private. The code is a stranger's, and
gets only what `least` lets through. A secret is offered only if it was configured for this
extension. It is bound to the hosts that it is sent to, unless the code must see its value.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence

from goosepen.base.errors import Refused
from goosepen.base.paths import follow, parent, within
from goosepen.helpers.broker import spelling
from goosepen.plan.extensions import Configured, drafting, mentions
from goosepen.plan.extensions.places import PROJECT, Places
from goosepen.policy import grants, hosts, sockets, stores
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import WRITE, Options
from goosepen.policy.rules import named
from goosepen.policy.toolchains import SYSTEM_FOLDERS
from goosepen.tools.audit.permissions import known, least, limits, services
from goosepen.tools.audit.permissions.services import Service

_SENT_AS_IT_IS = re.compile(r"(?:KEY|TOKEN|PAT|AUTH|AUTHORIZATION|HEADER|BEARER)$")
_FOR_COMPUTING = re.compile("PRIVATE|ENCRYPT|SIGN|REFRESH|SECRET_ACCESS|CONSUMER|SSH")
_OF_ANY_ADDRESS = {"base", "host", "hostname", "endpoint", "uri", "domain", "instance", "address"}
_SHORTEST_BOUND = 8


def widened(
    base: Manifest,
    configured: Configured,
    inferred: Manifest | None,
    service: Service,
    places: Places,
    *,
    decided: Collection[str] = (),
) -> tuple[Manifest, list[str]]:
    """With notes. The user has `decided` how some secrets are passed."""
    given = mentions.settings(base.command, configured.variables)
    named_hosts = [each for each in mentions.hosts_in(given) if _may_be_offered(each.rule)]
    own = _of_paths(given, base, places)
    own = own.replace(hosts=tuple(each.rule for each in named_hosts))
    offer = drafting.combined(base, Manifest(own))
    if inferred is None:
        return offer, [*drafting.about_journals(own)]
    code, notes = least.startable(
        _unnamed(inferred, offer), lambda text: places.expand(text, drafting.ORIGIN)
    )
    found = (*(code.options.hosts or ()), *service.hosts)
    public = [host for host in dict.fromkeys(found) if _is_public(host)]
    if named_hosts or any(map(service.owns, public)):  # then the rest are seldom needed
        public = [host for host in public if service.owns(host) or "api" in host]
    if not base.revealed:  # with no key, it has no use for another service's API
        public = [h for h in public if service.owns(h) or h not in known.HOMES.values()]
    if service.drives_a_browser:
        code, public = code.replace(browser=True, spawn=True), [hosts.ANY_PUBLIC]
    secrets = [
        f"{name}@{host}"
        for name in base.revealed
        if name not in decided and _can_be_bound(name, configured.variables.get(name, ""), service)
        for host in _homes_of(name, named_hosts, inferred, public, service, base.revealed)
    ]
    if any(_replaces_the_usual_host(each, service) for each in named_hosts):
        public = [host for host in public if any(text.endswith(f"@{host}") for text in secrets)]
    off = (
        name for name in service.switches if name not in {*offer.options.env, *offer.secret_names}
    )
    off_by = {name: known.QUIET[name] for name in off}
    code = code.replace(variables={**off_by, **code.variables, **offer.variables})
    is_set = places.sources.environment.__contains__
    options = code.options.replace(
        hosts=tuple(public), secrets=tuple(secrets), env=tuple(filter(is_set, code.options.env))
    )
    notes += drafting.about_journals(own)
    if unset := [name for name in inferred.secret_names if name not in offer.secret_names]:
        notes.append(f"It looks for {', '.join(unset[:8])}, which you have not configured for it.")
    return drafting.combined(offer, code.replace(options=options, revealed=())), notes


def _may_be_offered(rule: str) -> bool:
    """Not a metadata address, even if the config has it."""
    objection = limits.against_host(rule)
    return objection is None or objection[0] == "low"


def _is_public(host: str) -> bool:
    try:
        return limits.against_host(host) is None
    except hosts.BadHost:
        return False


def _of_paths(given: Sequence[mentions.Setting], base: Manifest, places: Places) -> Options:
    sources = places.sources
    folder = places.expand(base.folder, drafting.ORIGIN) if base.folder else sources.folder
    found: dict[str, list[str]] = {"read": [], "write": [], "sockets": []}
    for each in mentions.paths_in(given, folder, sources.folders.home):
        for field, path in _grant_for(each, places):
            if each.is_relative and not base.folder and within(path, sources.project):
                found[field].append(PROJECT[0] + path.removeprefix(sources.project))
            else:
                found[field].append(places.short(path))
    read = [path for path in found["read"] if not any(within(path, w) for w in found["write"])]
    return Options(
        drafting.ORIGIN, read=(*read,), write=(*found["write"],), sockets=(*found["sockets"],)
    )


def _grant_for(mention: mentions.Path, places: Places) -> Iterator[tuple[str, str]]:
    """Programs save by a rename, and databases keep a journal, so a data file takes its folder."""
    rule = named(WRITE, mention.path, drafting.ORIGIN)
    path = mention.path if all(map(places.is_steady, rule.links)) else rule.path
    is_own = any(within(rule.path, own.path) for own in stores.own_folders(places.sources.folders))
    if is_own or any(map(places.is_changeable, rule.links)) or path.startswith(("/proc", "/dev")):
        return
    if sockets.is_socket(path):
        yield "sockets", path
        return
    short = places.short(path)
    is_written = mention.is_written and (short == "~" or not limits.against_path(short, True))
    is_file = os.path.isfile(path) or (not os.path.exists(path) and "." in path.split("/")[-1][1:])
    above = parent(path)
    is_narrow = above == places.sources.project or not places.is_wide(follow(above)[0])
    if is_written and is_file and is_narrow and not limits.against_path(places.short(above), True):
        path = above
    is_new_file = short.startswith("~/") and os.path.isdir(above)
    if is_written and (os.path.exists(path) or _can_be_made(path) or is_new_file):
        yield "write", path
        if folder := drafting.journal_folder(places.short(path)):
            folder = places.expand(folder, drafting.ORIGIN)
            if not os.path.lexists(path) or parent(rule.path) == follow(folder)[0]:
                yield "write", folder
    elif os.path.exists(path) and not any(within(path, top) for top in SYSTEM_FOLDERS):
        yield "read", path


def _can_be_made(folder: str) -> bool:
    try:
        return grants.checked(named(WRITE, folder, drafting.ORIGIN), folder).to_make
    except Refused:
        return False


def _unnamed(inferred: Manifest, offer: Manifest) -> Manifest:
    """What the user has said of a variable, a tool or the folders to work in, stands."""
    options, taken = inferred.options, {*offer.secret_names, *offer.variables, *offer.options.env}
    instead = PROJECT if offer.options.read or offer.options.write else ()
    # One that only reads seldom works on the project if it has a service. It can ask for a file.
    unread = PROJECT if options.hosts or offer.options.hosts or offer.secret_names else instead
    variables = {name: value for name, value in inferred.variables.items() if name not in taken}
    unused = {parent(value) for value in inferred.variables.values() if not variables}
    reads = spelling.exactly(offer.tools.reads)
    effects = (each for each in inferred.tools.effects if each == "*" or not reads(each[1:]))
    return inferred.replace(
        tools=inferred.tools.replace(effects=tuple(effects)),
        options=options.replace(
            read=tuple(path for path in options.read if path not in unread),
            write=tuple(path for path in options.write if path not in (*instead, *unused)),
            env=tuple(name for name in options.env if name not in taken),
        ),
        variables=variables,
    )


def _can_be_bound(name: str, value: str, service: Service) -> bool:
    """An empty value is one that has not been looked up."""
    if service.needs_values or value.startswith(service.prefixes):
        return False
    is_plain = not value or (len(value) >= _SHORTEST_BOUND and not re.search(r"://|^[/~{]", value))
    return is_plain and bool(_SENT_AS_IT_IS.search(name)) and not _FOR_COMPUTING.search(name)


def _homes_of(
    secret: str,
    named_hosts: Sequence[mentions.Host],
    inferred: Manifest,
    public: Sequence[str],
    service: Service,
    secrets: Sequence[str],
) -> list[str]:
    """None if its value has to be shown."""
    words = services.words_of(secret)
    beside = [each for each in named_hosts if words & services.words_of(each.setting.name)]
    own = [each for each in named_hosts if _is_the_services(each, service)]
    if not beside and not words:
        beside = own or ([] if public else list(named_hosts))
    if beside:
        return [each.rule for each in beside if each.takes_headers]
    uses = (text.partition("@") for text in inferred.options.secrets)
    by_code = [host for name, _, host in uses if name == secret]
    by_name = [host for host in public if any(word in host for word in words)]
    if not (by_code or by_name) and len(secrets) == 1 and hosts.ANY_PUBLIC not in public:
        by_name = list(public if len(public) == 1 else ())
    if not (by_code or by_name or words):
        by_name = [host for host in public if service.owns(host)]
    # A URL in the config may stand in for the service's usual one.
    others = [each.rule for each in own if each.takes_headers and each.setting.name]
    return list(dict.fromkeys((*by_code, *by_name, *others))) if by_code or by_name else []


def _replaces_the_usual_host(host: mentions.Host, service: Service) -> bool:
    """As GITLAB_API_URL does for GitLab's server."""
    words = services.words_of(*host.setting.words) - _OF_ANY_ADDRESS
    return host.takes_headers and bool(words) and words <= service.words


def _is_the_services(host: mentions.Host, service: Service) -> bool:
    """As BASE_URL is, or ACME_URL for Acme's server. WEBHOOK_URL is for something else."""
    words = services.words_of(*host.setting.words) - _OF_ANY_ADDRESS
    return not words or bool(words & service.words) or service.owns(host.rule)
