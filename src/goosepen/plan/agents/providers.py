"""An agent's keys and sign-ins, and the hosts that they are for.

A provider counts if the user has given it a key, a sign-in or a URL. Each key is found in a
variable or in a file of settings, and the pen finds a stand-in at the same place. A key goes to its
provider's URL if the user has set one, and else to the hosts that the profile names.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from goosepen.base import projects
from goosepen.base.paths import follow
from goosepen.base.record import Record
from goosepen.plan.agents.profiles import Login, Profile
from goosepen.plan.agents.settings import WITHHELD, Found, Settings
from goosepen.plan.clients import documents
from goosepen.plan.gate.standins import stand_in
from goosepen.policy import hosts
from goosepen.policy.folders import Folders
from goosepen.policy.hosts import BadHost, HostRule, Kept, LoginFile, SecretRule
from goosepen.policy.urls import is_private, rule_for_url

_SHORTEST_SOUGHT = 16  # a shorter key, such as a local server's, would be found by chance
_NEVER = 4_102_444_800_000  # in milliseconds. The keeper renews a sign-in, so the agent must not
_ECHO = re.compile(r"""echo +(?:-n +)?(['"]?)([\w.+/=-]+)\1""")


@dataclass(repr=False)
class Reach:
    hosts: list[HostRule] = field(default_factory=list)
    secrets: list[SecretRule] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)  # of its keys, by the secret's name
    variables: dict[str, str] = field(default_factory=dict)  # those that it gets as they are
    in_files: set[str] = field(default_factory=set)  # what its settings may show for them
    notes: list[str] = field(default_factory=list)

    def holders(self, environment: Mapping[str, str]) -> frozenset[str]:
        """The variables that have one of its keys, whatever they are called."""
        keys = [key.strip() for key in self.values.values() if len(key.strip()) >= _SHORTEST_SOUGHT]
        others = (name for name, text in environment.items() if any(key in text for key in keys))
        return frozenset((*self.values, *others))


class _Key(Record):
    found: Found
    provider: str
    hosts: tuple[str, ...] = ()
    login: Login | None = None
    before: str = ""  # what stands in front of it in its setting


def work_out(
    profile: Profile, settings: Settings, folders: Folders, program: str, seed: bytes
) -> Reach:
    """It puts the stand-ins in `settings`."""
    reach, origin = Reach(), f"a provider of {profile.name}"
    urls: dict[str, list[str]] = {}
    for found in settings.texts(*profile.providers["url"]):
        urls.setdefault(found.name, [settings.expanded(found.value)])
    # A provider of the user's own may take the key of the agent's usual one.
    shared = [u for f in settings.find(*profile.providers["shares"]) for u in urls.get(f.name, ())]
    is_moved = any(found.value in urls for found in settings.texts(*profile.providers["chosen"]))
    headers = [found.value for found in settings.texts(*profile.providers["headers"])]
    reach.in_files |= {*headers, *(f.value for f in settings.texts(*profile.providers["url"]))}
    # Logins in these are the user's own, so the gate is not to take them for a stranger's.
    beside = tuple(map(settings.expanded, headers))
    for url in (url for each in urls.values() for url in each):
        try:
            reach.hosts += filter(None, [rule_for_url(url, origin)])
        except BadHost as error:
            reach.notes.append(f"cannot tell where {origin} is: {error}; pass --allow-host HOST")
    for key in [*_keys(profile, settings)]:
        own = urls.get(key.provider, [])
        named = () if own or (is_moved and not key.provider) else key.hosts
        own = own if key.provider else [*own, *shared]
        rules = [hosts.parse(text, origin) for text in named]
        reach.hosts += rules
        try:
            rules += filter(None, (rule_for_url(url, origin) for url in own))
            can_stand_in = all(map(is_private, own))
        except BadHost:
            continue  # that has been said
        found = key.found
        name = _name(found)
        value = reach.values[name] = settings.expanded(found.value) if found.file else found.value
        if not (rules and value.strip()):
            if found.file:
                settings.put(found.file, found.keys, WITHHELD)
            continue
        if can_stand_in:
            kept = _kept(key, profile, settings, folders, program)
            reach.secrets += [
                SecretRule(name, rule, origin, kept, beside=beside, seed=seed) for rule in rules
            ]
            real, value = value.strip(), stand_in(name, seed)
            settings.replace_ends(real, value)
        else:
            reach.notes.append(f"{origin} is not reached by HTTPS, so it holds the real {name}")
        if found.file:
            _put(key, key.before + value, settings)
            reach.in_files.add(key.before + value)
        elif not can_stand_in:
            reach.variables[name] = value
    reach.hosts += [hosts.parse(text, profile.path) for text in profile.hosts]
    if not reach.hosts:
        reach.notes.append(
            f"found no key or sign-in of {profile.name}. Sign in with no sandbox first; if it"
            " gets its key in another way, name the provider with --allow-host HOST"
        )
    return reach


def _keys(profile: Profile, settings: Settings) -> Iterator[_Key]:
    usual: dict[str, tuple[str, ...]] = {}
    for name, secret in profile.secrets.items():
        usual.setdefault(secret.provider, secret.hosts)
        yield from (_Key(f, secret.provider, secret.hosts) for f in settings.texts(f"${name}"))
    for named in settings.texts(*profile.providers["variable"]):
        yield from (_Key(found, named.name) for found in settings.texts(f"${named.value}"))
    for found in settings.texts(*profile.providers["key"]):
        yield _Key(found, found.name, usual.get(found.name, ()))
    for found in settings.texts(*profile.providers["command"]):
        if said := _ECHO.fullmatch(found.value.strip()):
            yield _Key(found.replace(value=said[2]), "", usual.get("", ()), before="echo ")
    for login in profile.logins:
        yield from (
            _Key(f, login.provider, login.hosts, login) for f in settings.texts(login.access)
        )


def _name(found: Found) -> str:
    """The pen gets a variable of this name, so one from a file must mean nothing to the agent."""
    if not found.file:
        return found.keys[0]
    words = "_".join((found.file.strip(".").partition(".")[0], *found.keys)).upper()
    return "STORED_" + "".join(c if c.isascii() and c.isalnum() else "_" for c in words)


def _put(key: _Key, value: str, settings: Settings) -> None:
    file, keys, login = key.found.file, key.found.keys, key.login
    settings.put(file, keys, value, forced=keys[:-1] if login else keys)
    table = documents.entry_at(settings.tables[file], keys[:-1])
    if login and login.refresh in table:
        table[login.refresh] = WITHHELD
    if login and login.expires in table:
        table[login.expires] = _NEVER


def _kept(
    key: _Key, profile: Profile, settings: Settings, folders: Folders, program: str
) -> Kept | None:
    if not ((login := key.login) and login.token_url):
        return None
    path, (*table, access) = follow(settings.paths[key.found.file])[0], key.found.keys
    file = LoginFile(
        path,
        tuple(table),
        access,
        login.refresh,
        login.expires,
        login.token_url,
        login.client_id,
        login.sends_json,
        login.client_secret,
        os.path.dirname(follow(program)[0]),
    )
    advice = f"start {profile.name} with no sandbox, and sign in again"
    return Kept(f"{folders.own_state}/agents/{projects.digest(path)}", path, advice, file=file)
