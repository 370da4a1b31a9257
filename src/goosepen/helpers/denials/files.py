"""Whether it was the pen that refused a path, judged by the policy and by the files outside."""

import errno
import os
from dataclasses import replace

from goosepen.backends import events
from goosepen.backends.events import Event
from goosepen.backends.linux import plan as plans
from goosepen.base.paths import ancestors, child, follow, parent, within
from goosepen.helpers.denials import offers, places
from goosepen.helpers.denials.denial import NEW_FILE, NEW_FOLDER, Denial, Grant
from goosepen.policy import model, verdict
from goosepen.policy.model import Policy, rule_for
from goosepen.policy.sockets import is_socket

_ON_THE_NAME = (events.ADD, events.REMOVE)  # and not on where a link there leads
_MAKING = (events.WRITE, events.MAKE, events.ADD)
_WITHOUT_MOUNTS = ("landlock", "seatbelt")
_VERBS = {events.RUN: "run", events.REMOVE: "remove"}
EXCEPTIONS = (model.HIDE, model.PROTECT, model.COPY)  # which a grant above does not lift


class Judge:
    def __init__(self, policy: Policy) -> None:
        self._policy, plan = policy, plans.make(policy)
        self._fixed = {step.path for step in plan.steps}.union(*plan.pins.values())
        self.offers = offers.Offers(policy)
        self.places = self.offers.places

    def explain(self, event: Event) -> Denial | None:
        denial = self._explain(event)
        return denial and self._with_safe_advice(denial, event)

    def _with_safe_advice(self, denial: Denial, event: Event) -> Denial:
        grant = denial.grant
        if grant is None or grant.flag not in (places.READ, places.WRITE, places.SOCKET):
            return denial
        why_not = self.offers.why_not(grant.flag, grant.value)
        if agent := offers.in_place_of(real_path(event), self._policy):
            return replace(denial, grant=agent, withheld=why_not)
        if not why_not:
            return denial
        if self.offers.is_final(why_not):
            return replace(denial, grant=None, reason=f"{denial.reason}; {why_not}")
        if grant.flag == places.WRITE and event.action in (events.WRITE, events.MAKE):
            # Its folder cannot be offered, but perhaps the one new thing can.
            new = NEW_FILE if event.action == events.WRITE else NEW_FOLDER
            path = real_path(event)
            if not os.path.lexists(path) and not self.offers.why_not(places.WRITE, path):
                return replace(denial, grant=Grant(places.WRITE, path, new))
        return replace(denial, grant=None, withheld=why_not)

    def _explain(self, event: Event) -> Denial | None:
        if event.action == events.MOVE:
            return self._move(event)
        path = real_path(event)
        # What the pen found may be a link that is not there outside, or the other way round.
        kind = model.kind_at(event.subject, self._policy.rules)
        if event.action == events.CONNECT:
            return self._connection(event, path, kind)
        if event.error == errno.ENOENT and kind in model.SHOWN:
            return None
        if not event.error and (kind != model.HIDE or event.action == events.LOOK):
            return None
        if event.action in events.READS:
            return self._read(event, path, kind)
        return self._write(event, path, kind)

    def _read(self, event: Event, path: str, kind: str) -> Denial | None:
        if is_socket(path):  # many clients look before they connect
            return self._connection(event, path, kind) if event.error == errno.ENOENT else None
        what = _VERBS.get(event.action, "read")
        needed = {events.LOOK: os.F_OK, events.READ: os.R_OK, events.RUN: os.X_OK}[event.action]
        if not os.access(path, needed) or (kind == model.OWN and event.error != errno.ENOENT):
            return None
        if _takes_privilege(path, needed):
            return _for_root(what, path)
        if kind not in (model.HIDE, model.TEMP, model.OWN) or within(path, "/proc"):
            return None
        if kind == model.TEMP and event.error != errno.ENOENT and not self._is_moved(kind):
            return None  # the pen's own file of the same name
        rule = rule_for(path, self._policy.rules)
        grant: Grant | None = Grant(places.READ, event.subject)
        if self.places.is_wide(path):
            wider = self._policy.profile.name.replace("restrictive", "permissive")
            grant = None if rule else Grant("--sandbox-profile", wider)
        return self._refusal(what, path, grant, event.subject)

    def _write(self, event: Event, path: str, kind: str) -> Denial | None:
        what, exists = _VERBS.get(event.action, "write"), os.path.lexists(path)
        if is_bytecode(path) or not (exists or event.action in _MAKING):
            return None
        in_place = exists and event.action not in _ON_THE_NAME
        changed = path if in_place else parent(path)
        while event.error != errno.ENOENT and not os.path.lexists(changed):
            changed = parent(changed)  # git names the file for which it could not make folders
        if not _may_change(changed, event.action):
            return None
        if event.error == errno.EBUSY and path in self._fixed:
            return self._held(event, path)
        if event.action != events.CHANGE and _takes_privilege(changed, os.W_OK):
            return _for_root(what, path)
        if event.error == errno.EACCES and self._is_moved(kind):
            return self._elsewhere(event, what, path)
        if kind in (model.WRITE, model.CACHE) or event.error == errno.EBUSY:
            return None
        if kind == model.TEMP and event.error != errno.ENOENT:
            return None
        if within(path, "/proc") and event.error != errno.EROFS:
            return None
        rule = verdict.deciding(path, self._policy, to_write=True)
        inside = rule.path if rule and rule.kind in EXCEPTIONS else "/"
        grant = self.places.to_write(event.action, path, inside)
        if grant is None:
            return self._refusal(what, path, None, more=f"; it would take all of {changed}")
        return self._refusal(what, path, replace(grant, value=spelled(grant.value, event.subject)))

    def _is_moved(self, kind: str) -> bool:
        """Whether the pen's own folder of this kind is at another path."""
        return self._policy.method in _WITHOUT_MOUNTS and kind in (model.TEMP, model.CACHE)

    def _elsewhere(self, event: Event, what: str, path: str) -> Denial:
        rule, pen = rule_for(path, self._policy.rules), f"a {self._policy.method} pen"
        if rule and rule.purpose == model.TOOL_CACHE:
            reason = f"{pen} has its own caches, which variables such as $XDG_CACHE_HOME name"
            return Denial(
                what, "path", path, reason, self.places.to_write(event.action, path), rule
            )
        reason = f"{pen} has its own temporary folder, so use $TMPDIR in place of this one"
        return Denial(what, "path", path, reason, rule=rule, has_a_way=True)

    def _held(self, event: Event, path: str) -> Denial:
        what = "remove" if event.action == events.REMOVE else "replace"
        rule = self._policy.rules.get(path)
        if rule and rule.kind in EXCEPTIONS and not os.path.isdir(path):
            return self._refusal(what, path, Grant(places.WRITE, path))
        reason = "held in place, since a rule names it or something in it"
        return Denial(what, "path", path, reason, rule=rule_for(path, self._policy.rules))

    def _connection(self, event: Event, path: str, kind: str) -> Denial | None:
        # A socket that the pen made and left behind answers ECONNREFUSED.
        own = kind in (model.WRITE, model.TEMP) and event.error == errno.ECONNREFUSED
        if not event.error or own or kind == model.SOCKET or not os.access(path, os.W_OK):
            return None
        if not is_socket(path):
            return None
        found = verdict.on(path, self._policy)
        grant = Grant(places.SOCKET, event.subject) if places.SOCKET in found.allow else None
        reason = "an outside socket" + (f" ({found.origin})" if kind == model.HIDE else "")
        rule = rule_for(path, self._policy.rules)
        return Denial("connect to", "path", path, reason, grant, rule)

    def _move(self, event: Event) -> Denial | None:
        """Not onto a folder, which `mv` tries first, and which fails outside too."""
        if os.path.isdir(event.subject) or _device(event.subject) != _device(event.other):
            return None
        reason = "the two folders are separate mounts in a pen; a program must copy, as mv does"
        return Denial("rename or link to", "path", event.subject, reason)

    def _refusal(
        self, what: str, path: str, grant: Grant | None, seen: str = "", *, more: str = ""
    ) -> Denial:
        found = verdict.on(path, self._policy)
        if not found.allow and not found.read:
            grant, more = None, ""
        if seen not in ("", path) and found.read:  # it is the link that is out of sight
            rule = rule_for(seen, self._policy.rules)
            return Denial(what, "path", seen, "behind a link that the pen cannot see", grant, rule)
        reason = f"{found.verdict} ({found.origin}){more}"
        rule = verdict.deciding(path, self._policy, to_write=True)
        return Denial(what, "path", path, reason, grant, rule)


def real_path(event: Event) -> str:
    """What the subject names outside the pen."""
    if event.action in _ON_THE_NAME:
        return child(follow(parent(event.subject))[0], os.path.basename(event.subject))
    return follow(event.subject)[0]


def is_bytecode(path: str) -> bool:
    """Python tries to write it beside every module, and does as well without."""
    return "/__pycache__/" in f"{path}/"


def spelled(place: str, path: str) -> str:
    """`place`, named through the links in `path` if it can be, so that a pen has those too."""
    return next((p for p in (path, *ancestors(path)) if follow(p)[0] == place), place)


def _may_change(path: str, action: str) -> bool:
    """Whether the user could, outside any pen. An owner can chmod what it cannot write."""
    try:
        owned = action == events.CHANGE and os.stat(path).st_uid == os.geteuid()
        return os.access(path, os.W_OK) or (owned and not os.statvfs(path).f_flag & os.ST_RDONLY)
    except OSError:
        return False


def _takes_privilege(path: str, needed: int) -> bool:
    """Whether only root's capabilities get past the modes of a path."""
    if os.geteuid() != 0:
        return False
    for place, bits in (path, needed), *((folder, os.X_OK) for folder in ancestors(path)):
        try:
            info = os.stat(place)
        except OSError:
            return False
        in_group = info.st_gid in (os.getegid(), *os.getgroups())
        if bits & ~(info.st_mode >> (6 if info.st_uid == 0 else 3 if in_group else 0)):
            return True
    return False


def _for_root(what: str, path: str) -> Denial:
    return Denial(what, "path", path, "its mode forbids it, and root has no privilege in a pen")


def _device(path: str) -> int:
    for folder in ancestors(path):
        try:
            return os.stat(folder).st_dev
        except OSError:
            continue
    return 0
