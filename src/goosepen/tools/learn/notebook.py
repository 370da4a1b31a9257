"""What a watched command did, over all of its runs, and what its last run was refused."""

import errno
import os
import shlex
from collections.abc import Iterable, Mapping

from goosepen.backends import events
from goosepen.backends.events import Event
from goosepen.base.paths import ancestors
from goosepen.helpers.denials import Denials, places
from goosepen.helpers.denials.calls import HOST
from goosepen.helpers.denials.denial import Denial, Grant
from goosepen.policy import hosts, model, verdict
from goosepen.policy.model import THROWN_AWAY, Policy, rule_for
from goosepen.policy.sockets import PRESETS

MAX_WANTED = 200


class Notebook:
    """The pen chose every path and host here."""

    policy: Policy  # of the last run, before the overlays
    denials: Denials  # what stays out of the learned policy

    def __init__(self) -> None:
        self.uses: dict[Event, None] = {}  # of files
        self.hosts: dict[str, None] = {}
        self.sockets: dict[str, None] = {}
        self.spawned = False
        self.wanted: dict[Grant, None] = {}  # hosts and sockets that need the user's consent
        self.cut_short = False  # whether the learned policy has more than the last run had
        self._asked: set[Grant] = set()
        self._removed: set[str] = set()

    def begin(self, policy: Policy, pen: Policy) -> None:
        self.policy, self._pen = policy, pen
        # Files are judged without the overlays, but the network by the gate that this pen had.
        self.denials = Denials(policy.replace(hosts=pen.hosts))
        self.wanted, self.cut_short = {}, False

    def traced(self, text: str) -> None:
        event = events.decode(text)
        if event.action == events.SPAWN:
            self.spawned = True
        elif event.action == events.MOVE:
            if not self._is_overlay(event.subject):  # which refuses to rename any folder
                self.denials.add(text)
        elif event.action == events.MAY_WRITE:
            if not event.error:
                self._succeeded(event.replace(action=events.LOOK))
        elif event.error or not event.subject.startswith("/"):
            self._failed(event)
        else:
            self._succeeded(event)

    def at_gate(self, kind: str, fields: Mapping[str, object]) -> None:
        if fields.get("host") and fields.get("port"):
            self._asked_for(fields)
        if kind == "refusal":
            words = shlex.split(str(fields.get("flag") or ""))
            for flag, value in zip(words[::2], words[1::2], strict=False):
                if flag == HOST:
                    self._want(Grant(HOST, value))

    def undecided(self) -> list[Grant]:
        """What the user has not yet been asked about, and is about to be."""
        new = [grant for grant in self.wanted if grant not in self._asked]
        self._asked.update(new)
        return new

    def allow(self, grants: Iterable[Grant]) -> None:
        for grant in grants:
            del self.wanted[grant]
            (self.hosts if grant.flag == HOST else self.sockets)[grant.value] = None
            self.cut_short = True

    def _succeeded(self, event: Event) -> None:
        rule = verdict.deciding(event.subject, self.policy, to_write=True)
        if event.action == events.REMOVE:
            self._removed.add(event.subject)
        if rule and rule.purpose in PRESETS:
            self.sockets[str(rule.purpose)] = None
        elif event.action == events.CONNECT:
            if rule and rule.kind == model.SOCKET:
                self.sockets[event.other or event.subject] = None
        elif rule is None or rule.kind in (model.HIDE, model.COPY):
            # It read a blank, or an overlay took a write that any other pen would have refused.
            self._failed(event.replace(error=errno.EROFS if event.action in events.WRITES else 0))
        elif rule.kind not in (model.TEMP, model.OWN) or event.action in events.WRITES:
            self.uses[event] = None

    def _failed(self, event: Event) -> None:
        refusal = self.denials.explain(event)
        if self._was_the_overlay(event) or (refusal and _is_ordinary(refusal)):
            self.uses[event] = None
            self.cut_short = True
        elif refusal and refusal.grant and _needs_consent(refusal):
            self._want(refusal.grant)
        elif refusal:
            self.denials.keep(refusal)

    def _was_the_overlay(self, event: Event) -> bool:
        """Whether one could not be made, and is empty, or could not take a write."""
        if event.action not in events.READS + events.WRITES or not self._is_overlay(event.subject):
            return False
        path = event.subject
        if event.error == errno.ENOENT:
            return os.path.exists(path) and self._removed.isdisjoint((path, *ancestors(path)))
        return event.error in events.OF_OVERLAYS

    def _is_overlay(self, path: str) -> bool:
        rule = rule_for(path, self._pen.rules)
        return rule is not None and rule.purpose == THROWN_AWAY

    def _asked_for(self, fields: Mapping[str, object]) -> None:
        """A granted host belongs in the policy even if it was down."""
        port, granted = int(str(fields["port"])), self.policy.hosts or ()
        # A name that leads to a private address needs the grant of that address too.
        for host in filter(None, (fields["host"], fields.get("address"))):
            target = hosts.Target(str(host), port)
            if rule := hosts.granting(target, granted):
                self.hosts[hosts.join(target.host, port if rule.port else None)] = None

    def _want(self, grant: Grant) -> None:
        if len(self.wanted) < MAX_WANTED:
            self.wanted[grant] = None
        elif grant not in self.wanted:
            self.denials.gaps[f"only the first {MAX_WANTED} hosts and sockets are kept"] = None


def _is_ordinary(refusal: Denial) -> bool:
    """Whether no rule singles the path out: it was only beyond what this pen could offer."""
    grantable = refusal.grant is not None and refusal.grant.flag in (places.READ, places.WRITE)
    return grantable and (refusal.rule is None or refusal.rule.kind in (model.READ, model.TEMP))


def _needs_consent(refusal: Denial) -> bool:
    grant = refusal.grant
    # One whose agent is not running could not be granted to the next run.
    return grant is not None and grant.flag in (HOST, places.SOCKET) and not grant.first
