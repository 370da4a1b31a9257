"""From the files that a command used to the few grants that it needs beyond a profile's."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from goosepen.backends import events
from goosepen.backends.events import Event
from goosepen.base.messages import quoted
from goosepen.base.paths import ancestors, follow, parent, within
from goosepen.helpers.denials.denial import NEW_FILE, Grant
from goosepen.helpers.denials.files import EXCEPTIONS, is_bytecode, real_path
from goosepen.helpers.denials.offers import Offers
from goosepen.helpers.denials.places import READ, WRITE, Places
from goosepen.policy import model, protected, verdict
from goosepen.policy.model import Policy, Rule, Survey, kind_at, rule_for

_MAX_NAMED = 5  # paths in one note


class Needs:
    """`rules` are what the pen will have with no grant; `policy` is what it was watched under."""

    def __init__(self, uses: Iterable[Event], rules: Mapping[str, Rule], policy: Policy) -> None:
        self._rules, self._policy, self._places = rules, policy, Places(policy)
        self._uses = [found for use in uses if (found := _as_outside(use, policy))]
        run_outside = protected.rules((), Survey(), policy.folders, lambda path: True)
        self._run_outside = {rule.path: rule for rule in run_outside}
        self._left_out: dict[str, dict[str, None]] = {}
        self._grants: dict[str, Grant] = {}  # by real path
        self._add_writes()
        self._add_reads()
        self._keep_safe()
        self.grants = sorted(self._through_links(), key=lambda grant: (grant.flag, grant.value))

    def notes(self) -> list[str]:
        found = []
        for why, paths in self._left_out.items():
            more = f" and {len(paths) - _MAX_NAMED} more" if len(paths) > _MAX_NAMED else ""
            found.append(f"{why}: {', '.join(map(quoted, list(paths)[:_MAX_NAMED]))}{more}")
        return found

    def _keep_safe(self) -> None:
        """What the user granted for this run is their own choice. The rest is advice."""
        offers = Offers(self._policy)
        for path, grant in list(self._grants.items()):
            rule = rule_for(path, self._policy.rules)
            if rule and rule.asked and (grant.flag == READ or rule.kind == model.WRITE):
                continue
            if rule and rule.kind == model.WRITE:
                continue  # the project, for a manifest
            if why := offers.why_not(grant.flag, path):
                self._leave_out(f"left out, since {why}", path)
                del self._grants[path]

    def _add_writes(self) -> None:
        writes = [use for use in self._uses if use.action in events.WRITES]
        passing = {use.subject for use in writes if use.action in (events.ADD, events.REMOVE)}
        found: dict[str, Grant] = {}
        beyond = []
        for use in filter(self._needs_write, writes):
            path = use.subject
            rule = rule_for(path, self._run_outside)
            if rule and not model.is_writable(path, self._policy.rules):
                self._leave_out(f"left out, since it is protected ({rule.origin})", path)
                continue
            # What it made in the project is there now, but may not be next time.
            made = use.action != events.CHANGE and path.startswith(self._policy.project + "/")
            action = events.ADD if made else use.action
            grant = self._places.to_write(action, path, self._inside(path))
            if grant is None or (grant.new == NEW_FILE and path in passing):
                beyond.append(path)
            else:
                found[grant.value] = grant
        for path in self._collapsed(found):
            self._grants[path] = found.get(path, Grant(WRITE, path))
        made_too = {folder for path in self._grants for folder in ancestors(path)}
        for path in beyond:
            if path not in made_too:
                self._leave_out("left out, since it would take all of the folder above", path)

    def _needs_write(self, use: Event) -> bool:
        path = use.subject
        if is_bytecode(path) or (use.action == events.CHANGE and not os.path.lexists(path)):
            return False
        if kind_at(path, self._rules) in (model.WRITE, model.CACHE):
            return False
        own = (model.TEMP, model.CACHE, model.OWN)
        return bool(use.error) or kind_at(path, self._policy.rules) not in own

    def _add_reads(self) -> None:
        reads = [use for use in self._uses if use.action in events.READS and self._needs_read(use)]
        wide = {use.subject for use in reads if self._places.is_wide(use.subject)}
        listed = {use.subject for use in reads if use.action == events.READ} & wide
        for folder in sorted(listed):
            self._leave_out("it listed these, which will show only what is granted", folder)
        found = {use.subject for use in reads if use.action != events.LOOK} - wide
        # A folder above a grant is there anyway. What was only seen in a listing goes with that.
        there = wide | {p for path in (*found, *self._grants) for p in ancestors(path)}
        there |= {
            p for r in self._rules.values() if r.kind in model.SHOWN for p in ancestors(r.path)
        }
        looked = {u.subject for u in reads if u.action == events.LOOK} - there
        looked = {path for path in looked if parent(path) not in listed}
        looked -= {folder for path in looked for folder in ancestors(path)}
        written = {use.subject for use in self._uses if use.action in events.WRITES}
        written |= {folder for path in written for folder in ancestors(path)}
        for path in self._collapsed(found | looked):
            # A read grant would make read-only a cache that was the pen's own.
            in_cache = kind_at(path, self._rules) == model.TEMP and path in written
            own = in_cache and kind_at(path, self._policy.rules) == model.CACHE
            self._grants.setdefault(path, Grant(WRITE if own else READ, path))

    def _needs_read(self, use: Event) -> bool:
        path = use.subject
        if kind_at(path, self._rules) in (*model.SHOWN, model.COPY) or not os.path.exists(path):
            return False
        return kind_at(path, self._policy.rules) != model.SOCKET and not self._grant_over(path)

    def _through_links(self) -> list[Grant]:
        """A pen has a link outside its grants only if one of them was named through it."""
        grants = {grant.value: grant for grant in self._grants.values()}
        known = {link for rule in self._rules.values() for link in rule.links}
        for spelled in {use.other for use in self._uses if use.other}:
            real, links = follow(spelled)
            unseen = [
                link
                for link in links
                if link not in known
                and kind_at(link, self._rules) not in (*model.SHOWN, model.OWN)
                and not self._grant_over(link)
            ]
            shown = kind_at(real, self._rules) == model.READ and os.path.exists(real)
            grant = self._grant_over(real) or (Grant(READ, real) if shown else None)
            if unseen and grant and not self._places.is_wide(grant.value):
                name = _named_through(grant.value, unseen)
                if follow(name)[0] == grant.value:
                    grants.pop(grant.value, None)
                    grants[name] = replace(grant, value=name)
                elif within(follow(name)[0], grant.value):
                    grants[name] = Grant(grant.flag, name)
        return list(grants.values())

    def _grant_over(self, path: str) -> Grant | None:
        inside = self._inside(path)
        above = (p for p in (path, *ancestors(path)) if within(p, inside))
        return next((self._grants[p] for p in above if p in self._grants), None)

    def _collapsed(self, paths: Iterable[str]) -> list[str]:
        parts: dict[str, list[str]] = {}
        for path in paths:
            parts.setdefault(self._inside(path), []).append(path)
        return [p for inside, part in parts.items() for p in self._places.collapse(part, inside)]

    def _inside(self, path: str) -> str:
        """A path that the user opened in a hidden or protected folder needs a grant in there."""
        rule = rule_for(path, self._rules)
        return rule.path if rule and rule.kind in EXCEPTIONS else "/"

    def _leave_out(self, why: str, path: str) -> None:
        self._left_out.setdefault(why, {})[path] = None


def _as_outside(use: Event, policy: Policy) -> Event | None:
    """The use of a real path that may be granted, if it is one.

    Under an overlay, the pen can put a folder of its own where the user has a link. A grant of
    that name would open wherever the link leads.
    """
    real = real_path(use)
    rule = verdict.deciding(real, policy, to_write=True)
    barred = EXCEPTIONS if use.action in events.WRITES else (model.HIDE, model.COPY)
    if rule and rule.kind in barred:
        return None
    if real == use.subject:
        return use
    return use.replace(subject=real, other=use.other or use.subject) if use.error else None


def _named_through(name: str, links: list[str]) -> str:
    for link in reversed(links):
        target = follow(link)[0]
        if within(name, target):
            name = link + name[len(target) :]
        elif within(target, follow(name)[0]):
            name = link
    return name
