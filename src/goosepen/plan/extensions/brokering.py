"""What an extension's broker is told, and what becomes of its events."""

from __future__ import annotations

from goosepen.base.errors import Refused
from goosepen.base.messages import quoted
from goosepen.helpers.broker import settings
from goosepen.helpers.journal import masking, pins
from goosepen.helpers.journal.brokers import Broker
from goosepen.helpers.masker import spellings
from goosepen.policy.variables import looks_secret

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from goosepen.helpers.broker.wire import Event, Fields
    from goosepen.helpers.journal.brokers import Entry
    from goosepen.plan.extensions.launch import Launch
    from goosepen.plan.extensions.places import Places
    from goosepen.policy.model import Policy

_MOST_TOLD = {"alarm": 5, "flag": 5, "secret": 5, "dropped": 1}  # the journal has the rest
_MOST_FLAGS = 200
_LONGEST_COMMAND = 8192
_STORED = ("pin", "withheld", "listed", "flag")


class Brokering:
    """`launch` has the command from before any install, so that pins outlast a new version."""

    def __init__(
        self, launch: Launch, places: Places, policy: Policy, tell: Callable[..., None]
    ) -> None:
        self._name, self._policy, self._tell = launch.name, policy, tell
        self._room = dict(_MOST_TOLD)
        self._secrets = self._secrets_of(launch)
        given, folders = settings.Settings(launch.name), policy.folders
        if launch.manifest:
            given = settings.of_manifest(launch.name, launch.manifest, places.expand)
        self._pins = pins.Pins(launch.name, self._command_of(launch))
        if given.protocol == "mcp":
            self._pins = pins.load(launch.name, self._pins.command, folders)
            given = given.replace(
                pins=tuple(settings.Pin(*k, seen.digest) for k, seen in self._pins.pinned.items()),
                listed=self._pins.listed,
                others=tuple(pins.tools_of_others(launch.name, folders)),
            )
        self._given = given.replace(caller=launch.caller)
        self._known = set(self._pins.pinned)
        self.broker: Broker | None = None

    def start(self) -> Broker:
        self.broker = Broker(self._given, self._policy, self._secrets, self._hear)
        return self.broker

    def _secrets_of(self, launch: Launch) -> set[str]:
        """Those that the gate swaps in too, since a server can send one back."""
        policy, manifest = self._policy, launch.manifest
        named = {*launch.secrets, *(manifest.revealed if manifest else ())}
        named |= policy.allowed.keys() if launch.url else set()
        found = {
            name: value
            for name, value in policy.environment.items()
            if name in named or looks_secret(name, value)
        }
        found |= {rule.name: policy.given.get(rule.name, "") for rule in policy.secrets}
        for name in sorted(named & found.keys()):
            if not spellings.can_mask(found[name]):
                self._say("secret", f"the value of {name} is too short or too common to mask")
        parts = (part for each in found.items() for part in masking.parts(*each))
        return set(filter(spellings.can_mask, parts))

    def _command_of(self, launch: Launch) -> str:
        if launch.manifest:
            return ""
        mask = masking.Mask(self._policy.given, launch.secrets)
        words = [launch.url] if launch.url else launch.command
        return " ".join(map(quoted, mask.words(words, _LONGEST_COMMAND)))

    def _hear(self, events: Sequence[Event]) -> Iterator[Entry]:
        for kind, fields in events:
            if kind in ("call", "refusal", "answer"):
                yield kind, {**fields}
            elif kind == "ask":
                yield kind, {"tool": fields["tool"], "arguments": fields["arguments"]}
            elif kind == "dropped":
                yield "bad_message", {**fields}
                self._say(kind, "dropped a message from the {sender}: {reason}".format(**fields))
            elif kind == "flag":
                yield kind, {"what": _subject(fields), "reason": fields["reason"]}
            elif kind == "pin":
                self._known.add((fields["kind"], fields["name"]))
            elif kind == "withheld":
                yield self._alarm(fields)
        if stored := [event for event in events if event[0] in _STORED]:
            yield from self._store(stored)

    def _store(self, events: Sequence[Event]) -> Iterator[Entry]:
        disputed: list[Fields] = []

        def how(now: pins.Pins) -> pins.Pins:
            pinned, withheld, flags = {**now.pinned}, {**now.withheld}, dict.fromkeys(now.flags)
            for kind, fields in events:
                if kind == "listed":
                    now = now.replace(listed=True)
                    continue
                key = fields["kind"], fields["name"]
                if kind == "flag":
                    if (flag := (*key, fields["reason"])) not in flags and len(flags) < _MOST_FLAGS:
                        flags[flag] = None
                        self._say(kind, f"{_subject(fields)} {fields['reason']}")
                    continue
                seen = pins.Seen(fields["digest"], fields["text"])
                if kind == "pin" and not (now.listed and key[0] == settings.TOOL):
                    pinned.setdefault(key, seen)
                if key not in pinned or pinned[key].digest != seen.digest:
                    withheld[key] = seen
                    disputed.extend([fields] if kind == "pin" else [])
            return now.replace(pinned=pinned, withheld=withheld, flags=tuple(flags))

        pins.change(self._pins, self._policy.folders, how)
        if count := sum(kind == "pin" for kind, _ in events) - len(disputed):
            yield "pinned", {"count": count}
        yield from map(self._alarm, disputed)
        if disputed:  # this broker took it for first use, and has passed it on
            raise Refused("another session has meanwhile pinned other tools; start it again")

    def _alarm(self, fields: Fields) -> Entry:
        known = (fields["kind"], fields["name"]) in self._known
        why = f"{_subject(fields)} {'has changed' if known else 'is new'} since first use"
        how = f"`goosepen ext approve {quoted(self._name)}`"
        self._say("alarm", f"{why}, and is withheld; see {how}")
        return "alarm", {"what": "pin", "extension": self._name, "reason": why}

    def _say(self, kind: str, text: str) -> None:
        if self._room[kind]:
            self._room[kind] -= 1
            self._tell(f"extension {self._name}: {text}")


def _subject(fields: Fields) -> str:
    return pins.subject(fields["kind"], fields["name"])
