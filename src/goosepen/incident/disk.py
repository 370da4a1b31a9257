"""The collectors that need only the disk, and so work on every system."""

from __future__ import annotations

import os
from functools import partial
from typing import cast

from goosepen.agents.goose import history, places, program
from goosepen.base.errors import reason
from goosepen.base.paths import entries, follow
from goosepen.incident.bundle import layout
from goosepen.incident.scene import Collector, Scene
from goosepen.incident.trees import Tree
from goosepen.journal.files import open_regular
from goosepen.policy import sources
from goosepen.policy.model import Options

_OF_PROJECT = (sources.PROJECT_FILE, "goosepen.lock")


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
    """Those that are mounts are in the scene by now. These others are named for their hosts."""
    state, found = scene.folders.own_state, dict(scene.temporary)
    if scene.project and _of_session(scene, f"{state}/goose-config"):
        if folder := history.temporary(scene.folders, scene.project):
            found |= {f"tmp/{name}": f"{folder}/{name}" for name in ("shared", "agent")}
    scratches = _of_session(scene, f"{state}/pens")
    scratches += [f for top in ("/var/tmp", "/tmp") for f in _of_session(scene, top, "goosepen-")]
    found |= {f"tmp/{os.path.basename(folder)}": f"{folder}/tmp" for folder in scratches}
    seen = set()
    for name, path in found.items():
        if os.path.isdir(path) and not os.path.islink(path):
            if (identity := os.stat(path)[1:3]) not in seen:
                seen.add(identity)
                _tree(scene, path, name, f"a private {name}")
    if not seen:
        scene.miss("/tmp", "the suspect has no private one within reach")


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
    _tree(scene, scene.folders.own_config, "goosepen/config", None)
    for name in _OF_PROJECT:
        if scene.project and os.path.lexists(path := f"{scene.project}/{name}"):
            if not os.path.islink(path):
                _file(scene, path, f"goosepen/project/{name}")


def _goose_records(scene: Scene) -> None:
    where = places.find(scene.folders, scene.environment)
    stand_ins = _of_session(scene, f"{scene.folders.own_state}/goose-config")
    stand_ins = [folder for folder in stand_ins if not folder.endswith("-root")]
    if stand_ins and scene.project:
        _tree(
            scene, history.store(scene.folders, scene.project), "goose/history", "Goose's history"
        )
        _tree(scene, stand_ins[0], "goose/config-in-pen", "Goose's config folder in its pen")
    elif any(process.name in ("goose", "goosed") for process in scene.suspects):
        _tree(scene, f"{where.data}/sessions", "goose/history/data/sessions", None)
        _tree(scene, f"{where.state}/logs", "goose/history/state/logs", None)
    else:
        scene.miss("Goose's session records", "the suspect is not Goose")
    _tree(scene, where.config, "goose/config", None)


def _versions(scene: Scene) -> None:
    from goosepen.agents.goose import extensions
    from goosepen.extensions import census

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


def _tree(scene: Scene, top: str, name: str, shown: str | None) -> None:
    try:
        Tree(scene, top, name, shown).collect()
    except FileNotFoundError:
        pass
    except OSError as error:
        scene.miss(name, reason(error))


def _file(scene: Scene, path: str, name: str) -> None:
    try:
        scene.store_file(name, open_regular(path))
    except OSError as error:
        scene.miss(name, reason(error))
