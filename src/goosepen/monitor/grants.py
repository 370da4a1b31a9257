"""Rights that the person gives while the session runs, by `goosepen allow` or by an answer.

They come over a socket in goosepen's hidden folder, which no pen and no confined helper can reach.
A host only has to be told to the gates. For anything else a new planner plans the pen again.
"""

from __future__ import annotations

import _socket
import os

from goosepen.base.errors import Refused, reason
from goosepen.base.files import make_private_folder
from goosepen.base.loop import until
from goosepen.monitor.peers import Peer
from goosepen.policy import folders
from goosepen.policy.plans import Job, PenPlan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.monitor.requests import Agent
    from goosepen.monitor.session import Session

_NEED_NO_NEW_PEN = ("--allow-host", "--allow-tool", "--allow-destination")


class Grants:
    def __init__(self, session: Session, agent: Agent | None) -> None:
        self._session, self._agent, self._busy = session, agent, False
        self._given: dict[str, list[list[str]]] = {}  # by a pen's label
        self._once: list[list[str]] = []  # for the shell's next command
        self._path = f"{folders.find(os.environ).own_state}/allow/{session.id}"
        self._listener, here = _socket.socket(_socket.AF_UNIX), os.open(".", os.O_RDONLY)
        try:
            make_private_folder(os.path.dirname(self._path))
            os.chdir(os.path.dirname(self._path))  # a socket's address is too short for some paths
            self._listener.bind(session.id)
            self._listener.listen(16)
            session.loop.readers[self._listener.fileno()] = self._accept
        except OSError:
            pass  # then there is no journal either, which the user has been told
        os.fchdir(here)
        os.close(here)

    def close(self) -> None:
        if self._session.loop.readers.pop(self._listener.fileno(), None):
            self._listener.close()
            if os.path.lexists(self._path):
                os.unlink(self._path)

    def _accept(self) -> None:
        loop = self._session.loop
        peer = Peer(loop, self._listener._accept()[0], "`goosepen allow`")  # type: ignore[attr-defined]
        peer.table = {"allow": (str, list, str, str)}  # a label, rights, sealed hosts, how long
        peer.on["allow"] = lambda *values: loop.start(self._allow(peer, *values))

    async def _allow(
        self, peer: Peer, label: str, rights: list[list[str]], rules: str, scope: str
    ) -> None:
        await until(lambda: not self._busy)
        self._busy, plans, journal = True, self._session.plans, self._session.journal
        try:
            if (
                plan := plans.get(label or ("shell" if self._agent else ""))
            ) is None or plan.refusal:
                raise Refused(f"this session runs no {label}")
            needed = [right for right in rights if right[0] not in _NEED_NO_NEW_PEN]
            if needed and plan.recipe:
                await self._widen(plan, needed, once=scope == "once")
            taken = [right for right in rights if plan.recipe or right not in needed]
            journal.send("granted", 0, plan.label, taken, rules, scope)
            await journal.expect("granted")
            del journal.heard["granted"]
            peer.send("done", plan.label, plan.owner, plan.gate is not None, bool(plan.recipe))
        except (Refused, OSError) as error:
            peer.send("failed", reason(error))
        self._busy = False

    async def _widen(self, old: PenPlan, rights: list[list[str]], *, once: bool) -> None:
        """What was given once, and is still unused, goes into one pen with all the rest."""
        session, agent = self._session, self._agent if old.label == "shell" else None
        unused = self._once if agent and agent.once else []
        given = [*self._given.get(old.label, ()), *rights, *(unused if once else ())]
        planner = session.watchdog.start("planner", {"plan": (PenPlan,)})
        (plan,) = await session.watchdog.give(planner, Job("planner", old.recipe), given).expect(
            "plan"
        )
        plan = plan.replace(recipe=old.recipe)
        if self._listener.fileno() < 0:
            raise Refused("the session has ended")
        if written := [path for flag, path in rights if flag == "--allow-write"]:
            await session.cover(written, plan.rules)
        if agent:
            await agent.add_shell(plan, once=once)
            self._once = [*unused, *rights] if once else unused
        else:
            for pen in session.pens.values():
                pen.renew(plan)
        if not once:
            session.plans[old.label], self._given[old.label] = plan, given
            if agent and agent.once:
                await self._widen(plan, [], once=True)
