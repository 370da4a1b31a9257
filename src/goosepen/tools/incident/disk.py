"""The collectors that need only the disk, and so work on every system."""

import os
from functools import partial
from typing import cast

from goosepen.base import projects
from goosepen.base.errors import reason
from goosepen.base.paths import ancestors, entries, follow, within
from goosepen.helpers.goose import history
from goosepen.helpers.journal.files import open_regular
from goosepen.plan.extensions import census
from goosepen.plan.goose import extensions, places, program
from goosepen.policy import sources
from goosepen.policy.model import AGENT_CACHES, CACHES, Options
from goosepen.tools.incident.bundle import layout
from goosepen.tools.incident.scene import Collector, Scene
from goosepen.tools.incident.trees import Tree

_OF_PROJECT = (sources.PROJECT_FILE, "goosepen.lock")
_MOST_LINKED_FOLDERS = 1  # one within another


def collectors(scene: Scene) -> list[Collector]:
    steps = {
        "temporary files": _temporary,
        "working directory": _working_directory,
        "goosepen's records": _own_records,
        "Goose's records": _goose_records,
        "versions": _versions,
    }
    return [Collector(kind, partial(step, scene)) for kind, step in steps.items()]


def _temporary(scene: Scene) -> None:
    """What would end with the suspect comes first. A Goose session's /tmp and caches would not."""
    state, lasting = scene.folders.own_state, {}
    if scene.project and _of_session(scene, f"{state}/goose-config"):
        if folder := history.temporary(scene.folders, scene.project):
            lasting = {f"tmp/{name}": f"{folder}/{name}" for name in ("shared", "agent")}
    lasting = _distinct(lasting)
    found = _distinct(lasting | scene.temporary | _in_scratch_folders(scene))
    with scene.fleeting("its temporary files"):
        for name, path in scene.out_of_reach.items():
            if name not in scene.temporary:
                scene.miss(name, f"its private {path} is out of reach")
        for name, path in found.items():
            if name not in lasting:
                _tree(scene, path, name, f"a private {name}")
    for name, path in lasting.items():
        _tree(scene, path, name, f"a private {name}")
    if not (found or scene.out_of_reach):
        scene.miss("/tmp", "the suspect has no private one within reach")
    if scene.account.project and os.path.isdir(scene.account.project):
        if own := projects.find(state, scene.account.project):
            for store in filter(os.path.isdir, (f"{own}/{CACHES}", f"{own}/{AGENT_CACHES}")):
                scene.miss(store, "the pens' caches stay on disk until `goosepen clean`")


def _in_scratch_folders(scene: Scene) -> dict[str, str]:
    """The private folders of the pens that have no mounts. They are named for their hosts."""
    scratches = _of_session(scene, f"{scene.folders.own_state}/pens")
    scratches += [f for top in ("/var/tmp", "/tmp") for f in _of_session(scene, top, "goosepen-")]
    found = {}
    for scratch in scratches:
        name = f"tmp/{os.path.basename(scratch)}"
        for entry in entries(scratch):
            found[name if entry.name == "tmp" else f"{name}-{entry.name}"] = entry.path
    return found


def _distinct(folders: dict[str, str]) -> dict[str, str]:
    """Those that are folders, each under the first of its names."""
    found: dict[tuple[int, int], tuple[str, str]] = {}
    for name, path in folders.items():
        if os.path.isdir(path) and not os.path.islink(path):
            status = os.stat(path)
            found.setdefault((status.st_dev, status.st_ino), (name, path))
    return dict(found.values())


def _working_directory(scene: Scene) -> None:
    if not (project := scene.project) or project == "/":
        scene.miss("the working directory", "it is not known, or is /; name one with --project")
        return
    project = follow(project)[0]
    readable = not scene.target.session or scene.account.could_read(project)
    if not (readable or scene.named_project):
        scene.miss(project, "no pen was granted it; to capture it, name it with --project")
        return
    tree = Tree(scene, project, "project", project if readable else None)
    try:
        tree.collect()
    finally:
        mask = scene.ledger.masker()
        files = [row | {"path": mask(row["path"])} for row in tree.changes]
        facts = {"folder": project, "since": scene.since, "count": tree.changed, "files": files}
        scene.record(layout.CHANGES, facts)


def _own_records(scene: Scene) -> None:
    if scene.target.journal:
        _file(scene, scene.target.journal, layout.JOURNAL)
    else:
        scene.miss("the policy and the journal", "goosepen did not start this process")
    _settings(scene, scene.folders.own_config, "goosepen/config")
    for name in _OF_PROJECT:
        if scene.project and os.path.lexists(path := f"{scene.project}/{name}"):
            item, real = f"goosepen/project/{name}", os.path.realpath(path)
            if not os.path.islink(path):
                _file(scene, path, item)
            elif scene.target.session and not scene.account.could_read(real):
                scene.miss(item, f"it is a link to {real}, which no pen was granted")
            elif _may_follow(scene, real, item):
                _file(scene, real, item)


def _goose_records(scene: Scene) -> None:
    where = places.find(scene.folders, scene.environment)
    stand_ins = _of_session(scene, f"{scene.folders.own_state}/goose-config")
    stand_ins = [folder for folder in stand_ins if not folder.endswith("-root")]
    if stand_ins and scene.project:
        _tree(
            scene, history.store(scene.folders, scene.project), "goose/history", "Goose's history"
        )
        with scene.fleeting("Goose's config in its pen"):
            _tree(scene, stand_ins[0], "goose/config-in-pen", "Goose's config folder in its pen")
    elif any(process.name in ("goose", "goosed") for process in scene.suspects):
        _tree(scene, f"{where.data}/sessions", "goose/history/data/sessions", None)
        _tree(scene, f"{where.state}/logs", "goose/history/state/logs", None)
    else:
        scene.miss("Goose's session records", "the suspect is not Goose")
    _settings(scene, where.config, "goose/config")


def _versions(scene: Scene) -> None:
    if scene.uid != os.geteuid():  # measuring writes a cache, which must not become root's
        scene.miss("versions", "they are another user's; run `goosepen verify` as that user")
        return
    environment, client, problems = scene.environment, {}, []
    try:
        client = extensions.configured(environment)
    except Exception as error:  # the suspect may have written it
        problems.append(f"Goose's extensions are unknown: {reason(error)}")
        scene.miss("Goose's extensions", reason(error))
    project = scene.project or "/"
    try:
        found = sources.gather(Options("the incident", project=project), environment, project)
    except Exception as error:
        problems.append(f"the project's lock and settings were passed over: {reason(error)}")
        found = sources.gather(Options("the incident"), environment, "/")
    goose = program.find(environment)
    snapshot = census.snapshot(found, client, goose.path if goose else None)
    others = cast(list[str], snapshot["problems"])
    scene.record(layout.VERSIONS, {**snapshot, "problems": [*problems, *others]})


def _of_session(scene: Scene, folder: str, prefix: str = "") -> list[str]:
    starts = tuple(f"{prefix}{p.pid}-" for p in scene.processes)
    found = (entry for entry in entries(folder) if entry.name.startswith(starts))
    return sorted(e.path for e in found if e.stat(follow_symlinks=False).st_uid == scene.uid)


def _settings(scene: Scene, top: str, name: str, depth: int = 0) -> None:
    """A folder of the user's own, in which a manager of dot-files may have put links."""
    for link in _tree(scene, top, name, None):
        item, real = layout.name_for(name, link), os.path.realpath(f"{top}/{link}")
        if not _may_follow(scene, real, item):
            continue
        if not os.path.isdir(real):
            _file(scene, real, item)
        elif depth < _MOST_LINKED_FOLDERS and not within(os.path.realpath(top), real):
            _settings(scene, real, item, depth + 1)
        else:
            scene.miss(item, f"it is a link to the folder {real}")


def _may_follow(scene: Scene, real: str, item: str) -> bool:
    try:
        why = next(filter(None, (scene.why_not(os.stat(p)) for p in (real, *ancestors(real)))), "")
    except OSError as error:
        why = error.strerror or reason(error)
    if why:
        scene.miss(item, f"it is a link to {real}: {why}")
    return not why


def _tree(scene: Scene, top: str, name: str, shown: str | None) -> list[str]:
    """Returns the links in it, which were only listed."""
    tree = Tree(scene, top, name, shown)
    try:
        tree.collect()
    except FileNotFoundError:
        pass
    except OSError as error:
        scene.miss(name, reason(error))
    return tree.links


def _file(scene: Scene, path: str, name: str) -> None:
    try:
        scene.store_file(name, open_regular(path))
    except OSError as error:
        scene.miss(name, reason(error))
