"""The collectors, in order. Each has a time cap and a size cap, and none can stop another."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from goosepen.base.errors import Refused, reason
from goosepen.base.version import __version__
from goosepen.helpers.journal.lines import now
from goosepen.policy.folders import Folders
from goosepen.tools.incident import disk
from goosepen.tools.incident.bundle import keys, layout
from goosepen.tools.incident.bundle.writer import Unwritable, Writer
from goosepen.tools.incident.credentials import rotation, sources
from goosepen.tools.incident.freezing.hold import Hold
from goosepen.tools.incident.interruptions import Interrupted, Interruptions, OutOfTime
from goosepen.tools.incident.scene import Caps, Collector, Scene
from goosepen.tools.incident.system import System

INTERRUPTED = "the capture was interrupted"


@dataclass(frozen=True)
class Order:
    output: str | None
    recipients: Sequence[str]
    caps: Caps
    project: str | None
    then: str  # what is to become of the suspect


@dataclass(frozen=True)
class Result:
    path: str
    seal: str | None
    fault: str | None  # why it is not complete
    missing: list[dict[str, str]]
    rotation: dict[str, Any]
    lost: list[int]  # the topmost processes whose memory it lacks, wholly or in part
    only_copies: list[str]  # the files that it lacks and that would end with the suspect


def capture(
    hold: Hold, order: Order, folders: Folders, system: System, progress: Callable[[str], None]
) -> Result:
    """The suspect is left frozen."""
    system.leave_no_core()
    recipients = keys.recipients(order.recipients, folders)
    path = os.path.abspath(order.output or _usual_path(hold, folders))
    interruptions = Interruptions()
    scene = Scene(hold, folders, Writer(path, recipients, interruptions), order.caps, order.project)
    survey, *of_processes = system.examine(scene)
    collectors = [
        Collector("policy", partial(_read_journal, scene)),
        Collector("credentials", partial(sources.before, scene)),
        survey,
        Collector("sockets", partial(_sockets, scene)),
        *of_processes,
        *disk.collectors(scene),
        Collector("credentials", partial(sources.after, scene), "granted files"),
        Collector("changes", partial(_changes, scene)),
    ]
    timings, seal, fault = [], None, None
    try:
        scene.record(layout.HEAD, _head(hold, system, order))
        while collectors:
            progress(collectors[0].title)
            timings.append(_run(collectors[0], scene, interruptions))
            del collectors[0]
        fault = INTERRUPTED if interruptions.interrupted else None
        progress("sealing")
        _check_hold(scene)
        scene.record(layout.PROCESSES, _processes(scene))
        scene.record(layout.ROTATION, rotation.make(scene))
        facts = {"finished": now(), "complete": not fault, "collectors": timings}
        seal = scene.bundle.close({**facts, "missing": scene.missing()})
    except Unwritable as error:
        fault = str(error)
        for collector in collectors:
            scene.kind = collector.kind
            scene.miss(collector.title, "the bundle could not be written")
    fault = fault or (INTERRUPTED if interruptions.interrupted else None)
    living = {pid for pid in scene.lost if system.started(pid) is not None}
    lost = [p.pid for p in scene.suspects if p.pid in living and p.parent not in living]
    only_copies = list(map(scene.ledger.masker(), scene.only_copies))
    return Result(path, seal, fault, scene.missing(), rotation.make(scene), lost, only_copies)


def _run(collector: Collector, scene: Scene, interruptions: Interruptions) -> dict[str, str]:
    scene.kind, started, problem = collector.kind, now(), None
    try:
        if interruptions.interrupted:
            raise Interrupted
        interruptions.limited(collector.run, scene.caps.seconds)
    except OutOfTime:
        problem = f"it was cut short at the time cap of {scene.caps.seconds:g} s"
    except Interrupted:
        problem = INTERRUPTED
    except Unwritable:
        raise
    except Exception as error:
        problem = reason(error)
    scene.bundle.end_item()
    if problem:
        scene.miss(collector.title, problem)
    return {"kind": scene.kind, "subject": collector.subject, "started": started, "ended": now()}


def _usual_path(hold: Hold, folders: Folders) -> str:
    """Where no pen can see it."""
    os.makedirs(folder := f"{folders.own_state}/incidents", mode=0o700, exist_ok=True)
    moment = now().replace("-", "").replace(":", "")
    return f"{folder}/{moment}-{hold.target.session or hold.target.pid}{layout.SUFFIX}"


def _read_journal(scene: Scene) -> None:
    if scene.target.journal:
        scene.account.read(scene.target.journal)


def _sockets(scene: Scene) -> None:
    """A report shows them, and the suspect chooses a unix socket's name."""
    mask = scene.ledger.command_masker()
    found = [
        each | {end: mask([each[end]])[0] for end in ("local", "remote")}
        if each["protocol"] == "unix"
        else each
        for each in scene.hold.state["sockets"]
    ]
    scene.record(layout.SOCKETS, found)


def _changes(scene: Scene) -> None:
    from goosepen.tools.incident import changes  # slow to load, and memory comes first

    changes.collect(scene)


def _check_hold(scene: Scene) -> None:
    scene.kind, notes = "freeze", []
    try:
        scene.hold.refresh()
    except (OSError, Refused) as error:
        notes.append(f"the supervisor is out of reach: {reason(error)}")
    for note in (*scene.hold.state["notes"], *notes):
        scene.miss("a full freeze and cut", note)


def _head(hold: Hold, system: System, order: Order) -> dict[str, object]:
    target, machine = hold.target, os.uname()
    return {
        "version": layout.VERSION,
        "goosepen": __version__,
        "target": {"label": target.label, "session": target.session, "pid": target.pid},
        "machine": f"{machine.nodename}, {machine.sysname} {machine.release} {machine.machine}",
        "uid": os.geteuid(),
        "system": system.NAME,
        "frozen": hold.state["frozen"],
        "cut": hold.state["cut"],
        "started": now(),
        "then": order.then,
        "caps": vars(order.caps),
    }


def _processes(scene: Scene) -> list[dict[str, object]]:
    """Written last, since only then are all the secrets known that a command line may hold."""
    mask, text = scene.ledger.command_masker(), scene.ledger.masker()
    return [
        {**asdict(p), "pen": scene.pen_of(p), "name": text(p.name), "command": mask(p.command)}
        for p in scene.processes
    ]
