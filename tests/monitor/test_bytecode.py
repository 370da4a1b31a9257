"""Some installers, such as uv, write no bytecode."""

import shutil

from support.patched import Install
from support.sandbox import wait_for


def test_the_first_run_compiles_what_only_confined_processes_load(box):
    install = Install()
    for folder in list(install.package.rglob("__pycache__")):
        shutil.rmtree(folder)
    for folder in (install.package, *install.package.rglob("*/")):
        box.own(folder)
    assert box.bare([install.goosepen, "run", "true"]).returncode == 0
    wait_for(lambda: list(install.package.glob("plan/__pycache__/pens.*.pyc")), 60)
