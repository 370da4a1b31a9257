"""What the user holds, and what the suspect was granted. No keyring is opened: it could prompt."""

import os
import stat
from collections.abc import Callable, Iterator
from functools import partial

from goosepen.base.errors import reason
from goosepen.base.files import read_bounded
from goosepen.base.paths import entries, follow, within
from goosepen.helpers.goose import document
from goosepen.helpers.goose.tokens import TOKEN_CACHES
from goosepen.helpers.journal.files import open_regular
from goosepen.plan.extensions import shelf
from goosepen.plan.goose import extensions, places
from goosepen.plan.secrets import store
from goosepen.policy import stores
from goosepen.policy.rules import Namer
from goosepen.policy.variables import looks_secret
from goosepen.tools.incident import trees
from goosepen.tools.incident.account import AGENT
from goosepen.tools.incident.bundle import keys
from goosepen.tools.incident.bundle.layout import CHUNK
from goosepen.tools.incident.credentials import ledger
from goosepen.tools.incident.scene import Scene, chunks_of

_LARGEST_SEARCHED = 1 << 20  # of the granted files, which are not captured
_EXTENSION = "extension "


def before(scene: Scene) -> None:
    """The values to look for, and the files that must stay out of the bundle."""
    scene.ledger.secret_names.update(*scene.account.gated.values())
    _each(scene, _keep_out, _stored, _of_goose, _of_project, _granted_names)


def after(scene: Scene) -> None:
    _each(scene, _granted, _readable_stores, _readable_files)


def _each(scene: Scene, *steps: Callable[[Scene], object]) -> None:
    for step in steps:
        try:
            step(scene)
        except Exception as error:
            scene.miss("a source of credentials", reason(error))


def _keep_out(scene: Scene) -> None:
    config = places.find(scene.folders, os.environ).config
    paths = dict.fromkeys(scene.account.hidden, "it was hidden from the suspect")
    own = [keys.path(scene.folders), store.path(scene.folders)]
    own += [f"{config}/{cache}" for cache in TOKEN_CACHES.values()]
    paths |= dict.fromkeys((*own, *_stores(scene)), "credential stores stay out of a bundle")
    paths[scene.bundle.path] = "it is this bundle"
    for path, why in paths.items():
        try:
            status = os.stat(path)
        except OSError:
            continue
        scene.off_limits[status.st_dev, status.st_ino] = why


def _stores(scene: Scene) -> list[str]:
    rules = stores.credential_stores(scene.folders, os.environ, Namer())
    found = sorted({rule.path for rule in rules if os.access(rule.path, os.R_OK)})
    return [path for path in found if scene.uid in (os.geteuid(), os.stat(path).st_uid)]


def _stored(scene: Scene) -> None:
    for name, where in store.listed(scene.folders).items():
        if where == store.FILE and (value := store.get(name, scene.folders)):
            scene.ledger.know(name, value, trusted=True)


def _of_goose(scene: Scene) -> None:
    file = document.load(f"{places.find(scene.folders, os.environ).config}/secrets.yaml")
    for name, value in file.table.items() if file else ():
        if isinstance(value, str) and value:
            scene.ledger.know(str(name).upper(), value, trusted=True)


def _of_project(scene: Scene) -> None:
    for entry in entries(scene.project) if scene.project else ():
        if ledger.is_env_file(entry.path) and entry.is_file(follow_symlinks=False):
            found = ledger.assignments(read_bounded(entry.path, CHUNK))
            for name, value in scene.ledger.secrets_in(found).items():
                scene.ledger.know(name, value)


def _granted_names(scene: Scene) -> None:
    scene.ledger.secret_names.update(name for _, name in _of_extensions(scene))


def _of_extensions(scene: Scene) -> Iterator[tuple[str, str]]:
    """Each pen that was started, with each secret that its manifest or Goose's config gives it."""
    if not (pens := [pen for pen in scene.account.gated if pen.startswith(_EXTENSION)]):
        return
    client = extensions.configured(scene.environment)
    for pen in pens:
        name, given = pen.removeprefix(_EXTENSION), set()
        if not isinstance(entry := client.get(name, ""), str):
            given |= {
                n for n, value in entry.variables.items() if not value or looks_secret(n, value)
            }
        if shelf.has(name, scene.folders):
            manifest = shelf.load(name, scene.folders)[0]
            given |= {*manifest.revealed, *(n for n in manifest.options.env if looks_secret(n, ""))}
        yield from ((pen, each) for each in sorted(given - scene.account.gated[pen].keys()))


def _granted(scene: Scene) -> None:
    """A process may have ended, or wiped its environment."""
    account, book = scene.account, scene.ledger
    secret = book.secrets_in(scene.environment)
    for name in account.allowed:
        if name not in account.gated.get(AGENT, ()) and (name in secret or looks_secret(name, "")):
            book.by_name(name, ledger.GRANTED, "allowed by the policy")
    for pen, name in _of_extensions(scene):
        book.by_name(name, ledger.GRANTED, pen)


def _readable_stores(scene: Scene) -> None:
    found = _stores(scene)
    if scene.target.session:  # only a grant of the store itself, or of a part, opens it
        asked = scene.account.asked.items()
        opened = {path: pen for path, pen in asked if any(within(path, top) for top in found)}
    else:
        opened = dict.fromkeys(filter(_may_hold_one, [*found, store.path(scene.folders)]), "")
    for path, pen in opened.items():
        if os.path.exists(path):
            who = f"granted to {pen}" if pen else "no sandbox hid it"
            scene.ledger.by_name(path, ledger.DISK, f"a credential store: {who}")


def _may_hold_one(path: str) -> bool:
    """Not if it is empty, or is the system's and open to all."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    is_public = status.st_uid == 0 and bool(status.st_mode & stat.S_IROTH)
    has_content = bool(entries(path) if stat.S_ISDIR(status.st_mode) else status.st_size)
    return has_content and not (is_public and path.startswith(("/etc/", "/var/", "/sys/")))


def _start_up_files(scene: Scene) -> Iterator[str]:
    """Keys are often set there, and a permissive profile hides none of them."""
    if scene.account.reads_anywhere or not scene.target.session:
        for name in ledger.START_UP_FILES:
            path = follow(f"{scene.folders.home}/{name}")[0]
            if not any(within(path, top) for top in scene.account.hidden):
                yield f"{scene.folders.home}/{name}"


def _readable_files(scene: Scene) -> None:
    for path in _start_up_files(scene):
        _search(scene, path, partial(open_regular, path))
    for top in scene.account.asked:
        if scene.project and within(top, scene.project):
            continue
        if os.path.isfile(top):
            _search(scene, top, partial(open_regular, top))
        elif os.path.isdir(top):
            for entry in trees.walk(scene, top, trees.ignore):
                if stat.S_ISREG(entry.status.st_mode):
                    _search(scene, f"{top}/{entry.path}", entry.open)


def _search(scene: Scene, path: str, opener: Callable[[], int]) -> None:
    try:
        fd = opener()
    except OSError:
        return  # nor could the suspect
    try:
        for _ in scene.ledger.on_disk(chunks_of(fd, _LARGEST_SEARCHED), path):
            pass
    finally:
        os.close(fd)
