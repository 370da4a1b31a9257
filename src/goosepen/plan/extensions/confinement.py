"""An extension's policy. It starts from nothing: of the session it takes only what is hidden."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence

from goosepen.base.errors import Refused
from goosepen.base.paths import parent, within
from goosepen.plan.extensions import browsing, code, homes
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import NOWHERE, PROJECT, Places
from goosepen.plan.extensions.variables import Variables
from goosepen.policy import (
    allowed,
    grants,
    hidden,
    network,
    resolve,
    sockets,
    stores,
    toolchains,
    values,
)
from goosepen.policy import project as projects
from goosepen.policy.baseline import Baseline
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import (
    HIDE,
    OWN,
    PROTECT,
    READ,
    SHOWN,
    SOCKET,
    TEMP,
    USERS,
    WRITE,
    Options,
    Policy,
    Rule,
    Survey,
    is_writable,
    kind_at,
    rule_for,
)
from goosepen.policy.rules import Namer, named
from goosepen.policy.sources import Layer, Sources, limits_of, method_of

PROFILE = values.PROFILES["restrictive-closed"]
_ORIGIN = "every extension"


def policy_for(launch: Launch, places: Places, live: Sequence[tuple[str, str]] = ()) -> Policy:
    """`live` are the rights that the person has added since the session began."""
    sources, manifest = places.sources, launch.manifest
    options = manifest.options if manifest else Options(_ORIGIN)
    own = code.Code(launch, places)
    always = always_allowed(launch, sources)
    added = sources.replace(layers=()).widened(allowed.options(live, allowed.LIVE_ORIGIN))
    added = added.widened(allowed.options(always, allowed.ORIGIN))
    names = {name: each.origin for each in added.options for name in each.env}
    variables = Variables(launch, places, own.programs, names)
    folder = launch.folder or sources.folder
    notes = [*launch.notes, *own.notes]

    asked = [*(granted_by(manifest, places) if manifest else ()), *grants.asked_for(added)]
    granted = {rule.path: rule for rule in sorted(asked, key=lambda rule: rule.kind != READ)}
    rules = {
        path: rule
        for path, rule in granted.items()
        if not (rule.kind == READ and is_writable(parent(path), granted))
    }
    namer = Namer()
    Baseline(rules, sources, namer).add_system(PROFILE)
    homes.add(rules, launch, places)
    _keep_out_project(rules, granted, places)
    authorities = toolchains.certificates(sources.environment).items()
    for name, path in authorities:
        if variables.inside.get(name) == path and os.path.isfile(path) and not places.is_bent(path):
            _add_code(rules, [named(READ, path, f"named by {name}")])
    _add_code(rules, own.rules.values())
    # A client may start it in the client's own folder, which matters only if that is granted.
    judged = sources if _uses_project(options) else sources.replace(project=NOWHERE)
    resolve.hide_stores(rules, granted, judged, namer)
    resolve.hide_fully(rules, stores.own_folders(sources.folders), granted, judged.project)
    if launch.installed:  # of goosepen's own folders, it sees only its own code
        _add_code(rules, own.rules.values())
    if launch.code:
        _add_code(rules, [named(READ, launch.code, code.ORIGIN)])
    resolve.hide_fully(rules, list(_hidden(manifest, places)), {}, judged.project)
    survey = Survey()
    if any(rule.kind == WRITE for rule in rules.values()):
        survey = resolve.protect(rules, granted, sources, folder)
        notes += hidden.keep_from_git(rules, survey.work_trees)

    leading = sockets.variables(sources.environment, rules)
    method, method_origin = method_of(sources.options)
    if manifest and manifest.browser:
        _add_code(rules, browsing.downloads(places))
        rules |= {rule.path: rule for rule in [*browsing.covers(rules, method)]}
        leading |= browsing.VARIABLES
    leading = {n: v for n, v in leading.items() if not (manifest and n in manifest.variables)}
    limits, origins = limits_of([options])
    origins["method"] = method_origin
    revealed = manifest.revealed if manifest else ()
    policy = Policy(
        method,
        PROFILE,
        sources.project,
        folder,
        rules,
        survey,
        variables.inside | leading,
        tuple(name for name in variables.withheld if name not in leading),
        names | dict.fromkeys((*options.env, *revealed), options.origin),
        limits,
        origins | {"profile": _ORIGIN, "project": sources.project_origin},
        sources.folders,
        {**launch.variables, **sources.environment, **variables.secrets},
        tuple(notes),
        spawn=bool(manifest and manifest.spawn) or allowed.SPAWN in map(tuple, (*live, *always)),
        freeze_on_alarm=sources.freeze_on_alarm,
        checkpoints=sources.checkpoints,
        image=sources.image,
    )
    if launch.is_relay:
        return policy
    asks = next((each.ask for each in sources.options if each.ask is not None), True)
    # A secret that the person has let it see needs no stand-in, and its hosts stay granted.
    shown = [text for text in options.secrets if text.partition("@")[0] in names]
    hosts = (*(options.hosts or ()), *(text.partition("@")[2] for text in shown))
    bound = tuple(text for text in options.secrets if text not in shown)
    options = options.replace(hosts=hosts or None, secrets=bound)
    layer = Layer(options, sources.project, sources.project)
    return network.add_to(policy.replace(asks=asks), added.replace(layers=(layer, *added.layers)))


def owner_of(launch: Launch) -> str:
    """Of what the person allows it always. A package is the same in each of its versions."""
    if launch.manifest:
        return allowed.extension(launch.name)
    what = ascii(launch.package or launch.url or (launch.command, launch.folder))
    return allowed.extension(launch.name, hashlib.sha256(what.encode()).hexdigest()[:16])


def always_allowed(launch: Launch, sources: Sources) -> tuple[tuple[str, str], ...]:
    return () if launch.is_relay else tuple(allowed.read(sources.folders).get(owner_of(launch), ()))


def granted_by(manifest: Manifest, places: Places) -> Iterator[Rule]:
    """Reads before writes, so that the last rule for a path is the widest."""
    options = manifest.options
    for kind, key, texts in (
        (READ, "files.read", options.read),
        (WRITE, "files.write", options.write),
        (SOCKET, "network.sockets", options.sockets),
    ):
        origin = manifest.origin(key)
        for text in texts:
            if kind == SOCKET and text.startswith("@"):
                rules = grants.of_preset(text, origin, places.sources)
                yield from (
                    rule for rule in rules if not any(map(places.is_changeable, rule.links))
                )
                continue
            given = places.sources.environment
            path = sockets.filled_in(text, origin, given) if kind == SOCKET else text
            rule = grants.checked(named(kind, places.expand(path, origin), origin, USERS), text)
            grants.check_not_own(rule)
            _check_links(rule, places)
            yield rule
            if text.rstrip("/") in PROJECT:
                if repository := projects.outside_repository(rule.path)[0]:
                    yield Rule(
                        kind, repository, f"{origin}, the project's git repository", purpose=USERS
                    )


def _uses_project(options: Options) -> bool:
    texts = (*options.read, *options.write, *options.sockets)
    return any(text.partition("/")[0] in PROJECT for text in texts)


def _check_links(rule: Rule, places: Places) -> None:
    """A manifest outlasts sessions, and any of their pens may have left a link on the way."""
    for link in rule.links:
        if not places.is_steady(link):
            raise Refused(
                f"{rule.origin}: {link} is a link that a pen could have made, and it leads to "
                f"{rule.path}. If you mean that path, name it directly"
            )


def _keep_out_project(rules: dict[str, Rule], granted: dict[str, Rule], places: Places) -> None:
    """It may lie in a system folder, as /opt/app does, or in a private one, such as /tmp."""
    project = places.sources.project
    around = kind_at(project, rules)
    if places.has_project and around in (READ, TEMP) and not rule_for(project, granted):
        if not any(within(folder, project) for folder in toolchains.SYSTEM_FOLDERS):
            rules[project] = Rule(HIDE, project, "the project, which no key grants", sealed=True)


def _add_code(rules: dict[str, Rule], own: Iterable[Rule]) -> None:
    """Read-only even in a folder that it may write, unless that very folder is granted."""
    for rule in sorted(own, key=lambda rule: rule.path):
        kind, known = kind_at(rule.path, rules), rules.get(rule.path)
        if kind == OWN:
            continue
        if known and known.kind in SHOWN and (known.kind != WRITE or os.path.isdir(rule.path)):
            rules[rule.path] = known.replace(links=(*known.links, *rule.links))
        elif kind in (WRITE, PROTECT):
            rules[rule.path] = rule.replace(kind=PROTECT)
        else:
            rules[rule.path] = rule


def _hidden(manifest: Manifest | None, places: Places) -> Iterator[Rule]:
    for path, layer in places.named_by_session("hide"):
        yield named(HIDE, path, layer.origin("--hide"), USERS)
    if manifest:
        origin, project = manifest.origin("files.hide"), places.sources.project
        for text in manifest.options.hide:
            yield named(HIDE, os.path.join(project, places.expand(text, origin)), origin, USERS)
