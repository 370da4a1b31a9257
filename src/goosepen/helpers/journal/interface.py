"""What the planner tells the journal's process of each pen."""

from __future__ import annotations

from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from goosepen.helpers.journal.brokers import Brokered
    from goosepen.helpers.journal.endings import Advice
    from goosepen.policy.model import Policy


class Report(Record):
    label: str
    policy: Policy | None = None  # less its rules; None for a sibling that cannot be planned
    command: tuple[str, ...] = ()
    name: str | None = None  # of the session
    any_name: bool = False  # several may have it at once, as when clients share an extension
    own_work: bool = False
    explains: bool = False  # say why the command did not start, or was ended
    messages: tuple[tuple[str, ...], ...] = ()  # for before it starts
    records: tuple[tuple[str, Mapping[str, str]], ...] = ()
    advice: Advice | None = None  # for an extension
    brokered: Brokered | None = None
