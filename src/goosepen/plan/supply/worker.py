"""One install, from start to end, in a process of its own.

Three pens follow one another. The first learns the exact versions and the second asks OSV; neither
runs any of the package's code. Only the third does, and only it can write a folder. A git
repository is copied by one more pen before the third.
"""

import json
import os
import signal
import sys
import time
from dataclasses import replace

from goosepen.base.erasing import erase
from goosepen.base.errors import Refused, reason
from goosepen.plan.supply import choosing, git, osv, outputs, pens, records, store, upkeep
from goosepen.plan.supply.failures import OtherPython
from goosepen.plan.supply.installer import Installer
from goosepen.plan.supply.order import END, SAY, Order, unpack
from goosepen.plan.supply.wanted import GIT, PYPI, Wanted

INSTALL_SECONDS = 1200  # a build from source can be slow
_COPIES = "/tmp/repository-"  # where the install's pen moves them, the same on every machine


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    refusal = ""
    try:
        order = unpack(sys.stdin.buffer.readline())
        shelf = store.shelf(order.wanted, order.folders)
        with upkeep.locked(shelf, lambda: _say(f"waiting for another install of {order.wanted}")):
            upkeep.sweep(store.root(order.folders), shelf)
            _provide(order, shelf)
    except Exception as error:
        refusal = reason(error)
    _send(END, refusal)


def _provide(order: Order, shelf: str) -> None:
    wanted = order.wanted
    known = store.matching(wanted, order.folders)
    afresh = wanted.locked is not None
    if any(map(store.is_usable, known)) and not afresh:
        return
    installers = choosing.installers(order)
    if known:  # its interpreter has gone or changed, so it is made again at the same versions
        exact = wanted.replace(packages=known[0].packages)
    elif wanted.wheel:
        exact = wanted
    else:
        _say(f"looking up {wanted}")
        exact = choosing.exact(order, installers[0])
    same = store.matching(exact, order.folders)
    requests = (*(each for old in same for each in old.requests), store.request(wanted))
    usable = None if afresh else next(filter(store.is_usable, same), None)
    install = usable or _install_on_any(order, exact, installers, shelf)
    made = min(each.made for each in (install, *same))
    records.write(replace(install, made=made, requests=tuple(dict.fromkeys(requests))))
    for old in same:
        if old.folder != install.folder:
            upkeep.discard(old.folder)


def _install_on_any(
    order: Order, exact: Wanted, installers: list[Installer], shelf: str
) -> records.Install:
    screened = not exact.wheel and osv.screen(order, exact, _say)
    _say(f"installing {exact} in a pen")
    needs: list[OtherPython] = []
    for installer in installers:
        if needs:
            _say(f"{needs[-1]}; trying {installer.runtime.interpreter}")
        try:
            return replace(_install(order, exact, installer, shelf), screened=screened)
        except OtherPython as error:
            needs.append(error)
    if exact.python:
        raise Refused(f"{needs[-1]}; correct --python {exact.python}, or leave it out")
    raise Refused(f"{needs[-1]}; put such a Python on PATH, or get one with `uv python install`")


def _install(order: Order, exact: Wanted, installer: Installer, shelf: str) -> records.Install:
    folder = f"{shelf}/{(exact.version or '')[:64]}-{os.urandom(4).hex()}"
    os.mkdir(folder, 0o700)
    try:
        job = _job(order, exact, installer, folder)
        report = pens.run(order, job).checked()
        programs = outputs.programs(folder, report, exact.ecosystem)
        if exact.ecosystem == PYPI:
            outputs.restore_environment(folder, installer.runtime.interpreter)
        is_bound = exact.ecosystem != PYPI and outputs.needs_this_node(folder)
        install = records.Install(
            folder=folder,
            made=time.time_ns(),
            packages=exact.packages,
            python=exact.python,
            interpreter=installer.runtime.interpreter,
            runtime=installer.runtime.folders,
            programs=programs,
            screened=False,
            requests=(),
            registries=exact.registries,
            built_for=store.stamp(installer.runtime.interpreter) if is_bound else "",
        )
        store.described(install, exact)  # what cannot be started is not kept
        upkeep.flush(folder)
    except BaseException:
        erase(folder)
        raise
    return install


def _job(order: Order, exact: Wanted, installer: Installer, folder: str) -> pens.Job:
    """A repository is copied first, and the installer is given that copy."""
    hosts, requirements, moves = [*installer.job.hosts], [], {}
    for at, package in enumerate(exact.packages):
        name = package.name
        if package.is_repository:
            git.copy(order, package, copy := f"{folder}/repository-{at}")
            hosts.append(git.host_of(package))  # for its submodules, and dependencies beside it
            moves[copy] = f"{_COPIES}{at}"
            _, mark, fragment = name.partition("#")
            name = f"{GIT}file://{moves[copy]}{mark}{fragment}"
        requirements.append(package.replace(name=name).written(exact.ecosystem))
    job = installer.job.doing(
        "install",
        INSTALL_SECONDS,
        folder=folder,
        names=[each.name for each in exact.packages],
        requirements=requirements,
        locked=dict(exact.locked or ()),
        moves=moves,
        wheel=dict(exact.wheel),
    )
    return replace(job, hosts=tuple(dict.fromkeys(hosts)), writes=folder)


def _say(text: str) -> None:
    _send(SAY, text)


def _send(kind: str, text: str) -> None:
    print(json.dumps([kind, text]), flush=True)
