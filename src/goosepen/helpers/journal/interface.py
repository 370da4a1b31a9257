"""What the planner tells the journal's process of each pen."""

from __future__ import annotations

from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from goosepen.helpers.flows.order import Order
    from goosepen.helpers.journal.brokers import Brokered
    from goosepen.helpers.journal.endings import Advice
    from goosepen.policy.hosts import HostRule
    from goosepen.policy.model import Policy


class Report(Record):
    label: str
    policy: Policy | None = None  # less its rules; None for a sibling that cannot be planned
    command: tuple[str, ...] = ()
    scratch: str = ""  # how the path of its scratch folder begins, if it has one
    name: str | None = None  # of the session
    any_name: bool = False  # several may have it at once, as when clients share an extension
    own_work: bool = False
    explains: bool = False  # say why the command did not start, or was ended
    lists_refusals: bool = False  # at the end, the writes that its errors show to be refused
    messages: tuple[tuple[str, ...], ...] = ()  # for before it starts
    records: tuple[tuple[str, Mapping[str, str]], ...] = ()
    advice: Advice | None = None  # for an extension
    brokered: Brokered | None = None
    flows: Order | None = None  # with the session's own pen, if there is to be a flow guard
    owner: str = ""  # of what the person allows it always; by default, the project
    always: tuple[tuple[str, str], ...] = ()  # an extension's rights of that kind
    registries: Mapping[str, tuple[HostRule, ...]] = {}  # by preset, for its questions
    renewable: bool = False  # it can be started anew with more rights
    is_again: bool = False  # and this is such a start
