"""A process that takes one question to the person, and carries out a yes.

It ends when the asker hangs up. With a terminal it is on the path of a waiting connection, so it
loads the other ways of asking only when it needs them.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Mapping, Sequence

from goosepen.base import wire
from goosepen.base.errors import Refused, reason
from goosepen.base.messages import say
from goosepen.helpers.asking import screen
from goosepen.helpers.asking.question import (
    ALWAYS,
    MOST_NOES_IN_A_ROW,
    NO,
    NOBODY,
    ONCE,
    SECONDS,
    SESSION,
    WITHDRAWN,
    Question,
    answer_for,
)
from goosepen.policy import allowed, folders


def main(monitor: wire.Channel, own_screen: bool, fds: list[int]) -> None:
    """`fds` are the asker, and the session's terminal if that can be used."""
    asker = wire.Channel(fds[0], trusted=False)
    question = asker.receive()[1][0]
    person = Person(asker.fileno(), fds[1] if fds[1:] else None, own_screen)
    try:
        if question.held_since is not None:
            answer = _about_held(question, person)
        elif (answer := person.ask(question.lines(), question.choices())) in (
            ONCE,
            SESSION,
            ALWAYS,
        ):
            asker.send("heard")
            monitor.send("done")  # with the terminal
            answer = _carry_out(question, answer)
    except (Refused, OSError) as error:
        asker.send("failed", reason(error))
    else:
        asker.send(answer)


class Person:
    def __init__(self, asker: int, terminal: int | None, own_screen: bool) -> None:
        self._asker, self._terminal, self._own_screen = asker, terminal, own_screen

    def ask(self, lines: Sequence[str], choices: Mapping[str, str]) -> str:
        if self._terminal is None:
            return self._elsewhere(lines, choices)
        key = screen.ask(
            self._terminal,
            lines,
            choices,
            SECONDS,
            unless=[self._asker],
            own_screen=self._own_screen,
        )
        return answer_for(key)

    def _elsewhere(self, lines: Sequence[str], choices: Mapping[str, str]) -> str:
        from goosepen.helpers.asking import desk, dialogs

        state = folders.find(os.environ).own_state
        if (answer := desk.put(lines, choices, state, self._asker)) != NOBODY:
            return answer
        dialog = dialogs.find(os.environ, sys.platform)
        return answer_for(dialog.ask(lines, choices, self._asker)) if dialog else NOBODY


def _carry_out(question: Question, answer: str) -> str:
    """Returns for how long it holds. Only a new pen takes the monitor; the asker does the rest."""
    from goosepen.helpers.asking import granting

    signal.alarm(SECONDS)
    own, rights = folders.find(os.environ), granting.prepared(question.rights)
    if for_a_pen := [right for right in rights if right[0] in allowed.NEED_A_NEW_PEN]:
        granting.deliver(own, question.session, question.label, for_a_pen, (), answer)
    if answer == ALWAYS:
        try:
            allowed.add(own, question.owner, rights)
        except Refused as error:
            say(f"{error}. It is allowed for this session only")
            return SESSION
    return answer


def _about_held(question: Question, person: Person) -> str:
    """As `goosepen approve` does. An earlier question may have dealt with all of them."""
    from goosepen.base import projects
    from goosepen.helpers.guard.review import Review

    state = projects.find(folders.find(os.environ).own_state, question.project)
    review, answer = Review(state or "", question.project), WITHDRAWN
    noes = 0
    for proposal in review.proposals() if state else ():
        if (held := proposal.held).time >= (question.held_since or 0):
            lines = [
                f"A change to {held.path} ({held.origin}) is held: {held.why}.",
                "",
                *([f"  during:   {question.during}", ""] if question.during else []),
                *(f"  {line}".expandtabs(4) for line in proposal.difference()),
            ]
            answer = person.ask(lines, {"o": "OK, apply it", "n": "no, keep it held"})
            noes = noes + 1 if answer == NO else 0
            if answer == ONCE:
                try:
                    review.apply(proposal)
                except OSError as error:
                    say(f"cannot apply the change to {held.path}: {error.strerror}")
            elif answer != NO or noes == MOST_NOES_IN_A_ROW:
                break
    return answer
