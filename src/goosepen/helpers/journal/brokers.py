"""Listens to an extension's broker: its calls, pins and questions. None of it is trusted."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from goosepen.base import wire as lines
from goosepen.base.errors import Refused
from goosepen.base.loop import until
from goosepen.base.messages import quoted
from goosepen.base.record import Record
from goosepen.helpers.broker import limits, settings, wire
from goosepen.helpers.journal import handing, pins
from goosepen.helpers.masker import masking, spellings
from goosepen.policy import allowed
from goosepen.policy.model import OFF, READ, USERS, WRITE, Policy

if TYPE_CHECKING:
    from goosepen.helpers.flows.holds import Hold
    from goosepen.helpers.journal.pens import Pen

Entry = tuple[str, Mapping[str, str | int]]

_READ_BYTES = 256 * 1024
_MOST_TOLD = {"alarm": 5, "flag": 5, "trimmed": 5, "dropped": 1}  # the journal has the rest
_MOST_FLAGS = 200
_STORED = ("pin", "withheld", "listed", "surveyed", "flag")
_UNMASKED = ("kind", "digest", "listing")
_LAST_EVENTS_SECONDS = 0.2


class Brokered(Record):
    settings: settings.Settings  # with no pins yet
    command: str  # that its pins are kept under
    secrets: tuple[str, ...]  # values, to be masked
    handover: handing.Handover | None = None


class BrokerEvents:
    def __init__(self, pen: Pen, fd: int, brokered: Brokered, policy: Policy) -> None:
        self._pen, self._loop, self._folders = pen, pen.session.loop, policy.folders
        self._socket, self._reader = socket.socket(fileno=fd), wire.Reader()
        self._name, self._ready, self._gone = brokered.settings.name, False, False
        self._room, self._taking = dict(_MOST_TOLD), False
        covers = spellings.in_text(brokered.secrets)
        self._mask = masking.Text(covers | spellings.in_messages(covers)) if covers else None
        self._awaited: dict[str, object] = {}  # the calls and failures that wait, by their numbers
        given, self._pins = brokered.settings, pins.Pins(self._name, brokered.command)
        if given.protocol == "mcp":
            self._pins = pins.load(self._name, brokered.command, self._folders)
            given = given.replace(
                pins=tuple(settings.Pin(*k, s.digest, s.text) for k, s in self._pins.approved),
                listed=self._pins.listed,
                surveyed=self._pins.surveyed,
                others=tuple(pins.tools_of_others(self._name, self._folders)),
            )
        self._handing = None
        if where := brokered.handover:
            self._handing = handing.Handing(where, self._mask.whole if self._mask else bytes)
        granted = (r.path for r in policy.of_kind(READ, WRITE) if r.purpose == USERS or r.asked)
        given = given.replace(files=tuple(granted), temporary=where.seen_at if where else "")
        self._known = set(self._pins.pinned)
        self._socket.setblocking(False)
        self._unsent = lines.frame("settings", given)
        if given.flows != OFF:
            assert pen.session.flows
            guard = pen.session.flows.line_for(self._name, may_vouch=bool(given.tools.trusted))
            with suppress(OSError):  # it has gone, which is heard next
                socket.send_fds(self._socket, [lines.frame("guard", descriptors=1)], [guard])
            pen.session.flows.let_go(guard)
        self._loop.readers[fd] = self._receive
        self._send()

    async def close(self) -> None:
        await until(lambda: self._gone, _LAST_EVENTS_SECONDS)
        self._hang_up()

    def catch_up(self) -> None:
        """The broker tells of a call before the server gets it, but it may not have been read."""
        if not self._gone:
            self._receive()

    def _receive(self) -> None:
        try:
            data = self._socket.recv(_READ_BYTES)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        self._taking = True
        try:
            events = [self._take(*event) for event in self._reader.feed(data)]
            for kind, fields in self._entries(events):
                self._pen.record(kind, fields)
        except ValueError as error:
            self._fail(f"the broker broke its protocol ({error})")
        except Refused as error:
            self._fail(str(error))
        self._taking = False
        if not data:
            self._hang_up()

    def _take(self, kind: str, fields: wire.Fields) -> wire.Event:
        if kind == "failed":
            how = "the broker failed" if self._ready else "cannot start the broker"
            raise Refused(f"{how}: {self._masked(fields['reason'])}")
        if self._ready == (kind == "ready"):
            raise ValueError(f"{kind} came out of turn")
        self._ready, number = True, fields.get("number", "")
        masked = {k: v if k in _UNMASKED else self._masked(v) for k, v in fields.items()}
        if kind in ("call", "ask", "held"):
            self._pen.asker.begin("the call {tool} {arguments}".format(**masked))
        if kind == "call":
            self._pen.asker.call_began(fields["tool"])
        if kind == "held":
            _hold_in(fields)
        if kind in ("ask", "erred", "named", "held"):
            if number in self._awaited or len(self._awaited) >= 2 * limits.ASKS:
                raise ValueError("one question too many")
            self._awaited[number] = mark = object()
            self._loop.start(self._answer(kind, fields, lambda: self._awaited.get(number) is mark))
        elif kind == "withdrawn":
            self._awaited.pop(number, None)
        elif kind == "idle":
            self._pen.asker.end()
        elif kind == "renewed":
            self._pen.session.monitor.send("renewed", self._pen.number)
        return kind, masked

    def _masked(self, text: str) -> str:
        return self._mask.whole(text.encode()).decode(errors="replace") if self._mask else text

    async def _answer(self, kind: str, fields: wire.Fields, wants: Callable[[], bool]) -> None:
        number, asker = fields["number"], self._pen.asker
        await until(lambda: not self._taking)  # a question is journaled before its answer
        if kind in ("erred", "named"):
            text = self._masked(fields["text"])
            handed = self._handing.lines_for(text) if self._handing else ()
            told = "".join(f"goosepen: {line}\n" for line in handed)
            if kind == "erred":
                told += await self._pen.explain("", text, wants, failed=True)
            answer = wire.encode("explained", number=number, text=told.rstrip())
        elif kind == "held":
            tool, hold = (allowed.TOOL, fields["tool"]), _hold_in(fields)
            refusal = await asker.flow(hold, tool, wants, fields["arguments"])
            answer = wire.encode("deny" if refusal else "allow", number=number, reason=refusal)
        else:
            refusal = await asker.tool(fields["tool"], fields["arguments"], wants)
            answer = wire.encode("deny" if refusal else "allow", number=number, reason=refusal)
            if wants():
                self._pen.record(
                    "answer", {"tool": self._masked(fields["tool"]), "reason": refusal}
                )
        if wants():
            del self._awaited[number]
            self._unsent += answer
            self._send()
            if len(self._unsent) > limits.ASKS * _READ_BYTES:
                self._fail("the broker broke its protocol (it reads no answers)")

    def await_idleness(self) -> None:
        """Have the broker say when no call is under way."""
        if not self._gone:
            self._unsent += wire.encode("await_idleness")
            self._send()

    def may_name(self, path: str) -> None:
        """It has been granted since the start, so a file: URL may lead there."""
        self._unsent += wire.encode("granted", path=path)
        if not self._gone:
            self._send()

    async def renew(self, fds: list[int]) -> None:
        """Give the broker its lines to a new start of the server."""
        await until(lambda: not self._unsent or self._gone)
        with suppress(OSError):  # it has gone, which is heard next
            socket.send_fds(self._socket, [wire.encode("renew")], fds)
        for fd in fds:
            os.close(fd)

    def _send(self) -> None:
        """Never waits for the broker to read."""
        self._loop.writers.pop(self._socket.fileno(), None)
        try:
            self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent = b""  # it has gone, which is heard next
        if self._unsent:
            self._loop.writers[self._socket.fileno()] = self._send

    def _fail(self, why: str) -> None:
        self._pen.session.monitor.send("refused", self._pen.number, why)
        self._hang_up()

    def _hang_up(self) -> None:
        self._gone = True
        self._awaited.clear()
        for table in (self._loop.readers, self._loop.writers):
            table.pop(self._socket.fileno(), None)
        self._socket.close()

    def _entries(self, events: Sequence[wire.Event]) -> Iterator[Entry]:
        for kind, fields in events:
            if kind in ("call", "refusal"):
                yield kind, {**fields}
            elif kind == "ask":
                yield kind, {"tool": fields["tool"], "arguments": fields["arguments"]}
            elif kind == "dropped":
                yield "bad_message", {**fields}
                self._say(kind, "dropped a message from the {sender}: {reason}".format(**fields))
            elif kind == "trimmed":
                yield "refusal", {**fields}
                self._say(kind, "refused {what}: {reason}".format(**fields))
            elif kind == "flag":
                yield kind, {"what": _subject(fields), "reason": fields["reason"]}
            elif kind == "pin":
                self._known.add((fields["kind"], fields["name"]))
            elif kind == "withheld":
                yield self._alarm(fields)
        if stored := [event for event in events if event[0] in _STORED]:
            yield from self._store(stored)

    def _store(self, events: Sequence[wire.Event]) -> Iterator[Entry]:
        disputed: list[wire.Fields] = []

        def how(now: pins.Pins) -> pins.Pins:
            pinned, withheld, flags = {**now.pinned}, {**now.withheld}, dict.fromkeys(now.flags)
            for kind, fields in events:
                if kind == "listed":
                    now = replace(now, listed=True)
                    continue
                if kind == "surveyed":
                    now = replace(now, surveyed=tuple(sorted({*now.surveyed, fields["listing"]})))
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
                is_pinned = key in pinned and pinned[key].digest == seen.digest
                if not (is_pinned or (kind == "pin" and now.covers(key, seen))):
                    withheld[key] = seen
                    disputed.extend([fields] if kind == "pin" else [])
            return replace(now, pinned=pinned, withheld=withheld, flags=tuple(flags))

        pins.change(self._pins, self._folders, how)
        if count := sum(kind == "pin" for kind, _ in events) - len(disputed):
            yield "pinned", {"count": count}
        yield from map(self._alarm, disputed)
        if disputed:  # this broker took it for first use, and has passed it on
            raise Refused("another session has meanwhile pinned other tools; start it again")

    def _alarm(self, fields: wire.Fields) -> Entry:
        known = (fields["kind"], fields["name"]) in self._known
        why = f"{_subject(fields)} {'has changed' if known else 'is new'} since first use"
        how = f"`goosepen ext approve {quoted(self._name)}`"
        self._say("alarm", f"{why}, and is withheld; see {how}")
        return "alarm", {"what": "pin", "extension": self._name, "reason": why}

    def _say(self, kind: str, text: str) -> None:
        if self._room[kind]:
            self._room[kind] -= 1
            self._pen.tell(f"extension {self._name}: {text}")


def _hold_in(fields: wire.Fields) -> Hold:
    """Raises ValueError."""
    from goosepen.helpers.flows import holds

    return holds.read(fields["text"])


def _subject(fields: wire.Fields) -> str:
    return pins.subject(fields["kind"], fields["name"])
