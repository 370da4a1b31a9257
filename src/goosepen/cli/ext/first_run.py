"""The questions before Goose starts: what the project brings, and extensions with no manifest.

When the planner finds such a thing, and a person may be there, it makes no plan. `goosepen goose`
then runs this program, which installs, audits and asks, and after that starts itself anew.
"""

import os
from collections.abc import Mapping, Sequence

from goosepen.base.errors import Refused, reason
from goosepen.base.messages import say
from goosepen.cli import goose_start
from goosepen.cli.ext import offering, rehearsal
from goosepen.helpers.asking.prompt import Person
from goosepen.helpers.asking.question import ALWAYS, NO, NOBODY, SILENCE
from goosepen.helpers.goose.brought import RECIPE, Item
from goosepen.plan.extensions import Configured, newcomers, wording
from goosepen.plan.extensions.places import Places
from goosepen.plan.goose import confine
from goosepen.policy import approvals
from goosepen.policy.sources import Sources

_CHOICES = {"a": "allow, from now on", "n": "no, and do not ask again"}
_EITHER_WAY = "Anything else that it needs is asked for then. After a no, it starts with no rights."
_MOST_STARTS = 3


def main(*arguments: str) -> None:
    try:
        line, sources, _ = goose_start.read(list(arguments))
        terminal = goose_start.terminal_for(line)
        if sources and ask_about_project(confine.brought(line, sources), sources, terminal):
            new = newcomers.among(confine.programs(line, sources), sources.folders)
            ask_about(new, Places(sources), terminal)
    except KeyboardInterrupt:
        os._exit(goose_start.INTERRUPTED)
    except (Refused, OSError) as error:
        say(f"cannot ask about the new extensions: {reason(error)}")


def ask_about_project(items: Sequence[Item], sources: Sources, terminal: int | None) -> bool:
    """Returns whether there is any use in more questions."""
    person = Person(os.pipe()[0], terminal, own_screen=True)
    for item in items:
        answer = person.ask(item.description(), {"a": "approve", "n": "no, do not load it"})
        if answer == ALWAYS:
            approvals.approve(sources.folders, item.path, item.content)
        elif answer == NO and item.kind != RECIPE:
            approvals.decline(sources.folders, item.path, item.content)
        else:
            return False
    return True


def ask_about(new: Mapping[str, Configured], places: Places, terminal: int | None) -> None:
    if terminal is None and not goose_start.may_be_asked_elsewhere(places.sources):
        return  # as in the background, where an audit would be for nobody
    if next((each.ask for each in places.sources.options if each.ask is not None), True) is False:
        return
    person, folders = Person(os.pipe()[0], terminal, own_screen=True), places.sources.folders
    # All the slow work comes before the first question or after the last, so the person waits once.
    offers, added = [], []
    for name, configured in new.items():
        say(f"extension {name}: is new here; finding out what it needs")
        try:
            offers.append(offering.prepare(name, offering.without_unset(configured), places))
        except Refused as error:
            say(f"extension {name}: {error}")
    for offer in offers:
        name, answer = offer.name, person.ask([*offer.lines, "", _EITHER_WAY], _CHOICES)
        if answer == ALWAYS:
            offering.store(name, offer.manifest, places)
            added.append(offer)
        elif answer == NO:
            newcomers.decline(name, new[name], folders)
        elif answer in (NOBODY, SILENCE):
            break
        else:
            say(f"extension {name}: not added, since the answer was not `a` on the last page")
    for offer in added:
        _see_it_start(offer, offering.without_unset(new[offer.name]), places, person)
        say(f"extension {offer.name}: added; see `goosepen ext show {offer.name}`")


def _see_it_start(
    offer: offering.Offer, configured: Configured, places: Places, person: Person
) -> None:
    name, manifest = offer.name, offer.manifest
    for _ in range(_MOST_STARTS):
        try:
            wider = rehearsal.widened(name, manifest, configured, places)
        except Refused:
            return  # the session meets the same, and says so
        has = wording.permissions(manifest)
        if not (more := [f"  {text}" for text in wording.permissions(wider) if text not in has]):
            return
        lines = [f"The extension {name} failed as it started. It also asks to:", *more]
        if person.ask(lines, {"a": _CHOICES["a"], "n": "no"}) != ALWAYS:
            return
        offering.store(name, manifest := offering.checked(wider, places), places)
