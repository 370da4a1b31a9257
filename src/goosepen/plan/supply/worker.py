"""One install, from start to end, in a process of its own.

Three pens follow one another. The first learns the exact versions and the second asks OSV; neither
runs any of the package's code. Only the third does, and only it can write a folder.
"""

import json
import os
import signal
import sys
import time
from dataclasses import replace

from goosepen.base.erasing import erase
from goosepen.base.errors import Refused, reason
from goosepen.plan.supply import npm, osv, outputs, pens, pypi, records, store, upkeep
from goosepen.plan.supply.installer import Installer
from goosepen.plan.supply.order import END, SAY, Order, unpack
from goosepen.plan.supply.wanted import NPM, PYPI, Wanted, is_version

_INSTALLERS = {PYPI: pypi.installer, NPM: npm.installer}
LOOKUP_SECONDS, INSTALL_SECONDS = 180, 1200  # a build from source can be slow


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
    installer = _INSTALLERS[wanted.ecosystem](order)
    # An install whose interpreter has gone is made again, at the versions that it had.
    exact = wanted.replace(packages=known[0].packages) if known else _exact(order, installer)
    same = store.matching(exact, order.folders)
    requests = (*(each for old in same for each in old.requests), store.request(wanted))
    usable = None if afresh else next(filter(store.is_usable, same), None)
    install = usable or _install(order, exact, installer, shelf)
    made = min(each.made for each in (install, *same))
    records.write(replace(install, made=made, requests=tuple(dict.fromkeys(requests))))
    for old in same:
        if old.folder != install.folder:
            upkeep.discard(old.folder)


def _exact(order: Order, installer: Installer) -> Wanted:
    wanted = order.wanted
    _say(f"looking up {wanted}")
    asked = [vars(each) for each in wanted.packages]
    job = installer.job.doing("look-up", LOOKUP_SECONDS, packages=asked)
    versions = pens.run(order, job).checked(installer.advice)
    if len(versions) != len(asked) or not all(map(is_version, versions)):
        raise Refused("the registry gave no usable version")
    pairs = zip(wanted.packages, versions, strict=True)
    return wanted.replace(packages=tuple(p.replace(version=v, range="") for p, v in pairs))


def _install(order: Order, exact: Wanted, installer: Installer, shelf: str) -> records.Install:
    screened = osv.screen(order, exact, _say)
    _say(f"installing {exact} in a pen")
    folder = f"{shelf}/{(exact.version or '')[:64]}-{os.urandom(4).hex()}"
    job = installer.job.doing(
        "install",
        INSTALL_SECONDS,
        folder=folder,
        names=[each.name for each in exact.packages],
        requirements=[each.written(exact.ecosystem) for each in exact.packages],
        locked=dict(exact.locked or ()),
    )
    os.mkdir(folder, 0o700)
    try:
        report = pens.run(order, replace(job, writes=folder)).checked(installer.advice)
        programs = outputs.programs(folder, report, exact.ecosystem)
        if exact.ecosystem == PYPI:
            outputs.restore_environment(folder, installer.runtime.interpreter)
        install = records.Install(
            folder=folder,
            made=time.time_ns(),
            packages=exact.packages,
            python=exact.python,
            interpreter=installer.runtime.interpreter,
            runtime=installer.runtime.folders,
            programs=programs,
            screened=screened,
            requests=(),
        )
        store.described(install, exact)  # what cannot be started is not kept
    except BaseException:
        erase(folder)
        raise
    return install


def _say(text: str) -> None:
    _send(SAY, text)


def _send(kind: str, text: str) -> None:
    print(json.dumps([kind, text]), flush=True)
