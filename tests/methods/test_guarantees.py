"""The self-test under each method and kernel, and the tables in docs/methods.md against it."""

import json
import sys
from pathlib import Path

import pytest

from goosepen.backends import choice
from goosepen.backends.guarantees import WORDS
from support import kernels
from support.sandbox import GOOSEPEN

MANUAL = (Path(__file__).parents[2] / "docs/methods.md").read_text()
# The machine may refuse these outside a pen as well.
OPTIONAL = {"use_bpf", "use_io_uring", "use_userfaultfd", "push_keystroke"}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Landlock is Linux's")


def table(heading):
    lines = MANUAL[MANUAL.index(f"\n| {heading} |") :].strip().partition("\n\n")[0].splitlines()
    head, _, *rows = ([c.strip(" `") for c in line.strip("|").split("|")] for line in lines)
    return {row[0]: dict(zip(head[1:], row[1:], strict=True)) for row in rows}


def promised(method):
    return {g: table("Guarantee")[words][method] for g, words in WORDS.items()}


def measured(box, command):
    done = box.bare([*command, "--json"])
    report = json.loads(done.stdout)
    failed = [test["name"] for test in report["tests"] if test["outcome"] == "FAILED"]
    assert (done.returncode, report["problem"], failed) == (0, None, [])
    found = {}
    for guarantee in WORDS:
        tests = [t for t in report["tests"] if t["guarantee"] == guarantee]
        outcomes = {t["outcome"] for t in tests}
        if "not given" in outcomes:
            found[guarantee] = "no"
        else:
            found[guarantee] = "yes" if "ok" in outcomes else "not tested"
        skipped = {t["name"] for t in tests if t["outcome"] == "not tested"}
        assert skipped <= OPTIONAL | {"read_dotenv"} or report["method"] != "linux"
    if report["method"] == "seatbelt":  # it disclaims some things that no attempt can show
        return found | dict.fromkeys(report["lacks"], "no")
    assert {g for g, cell in found.items() if cell == "no"} == report["lacks"].keys()
    return found


def test_the_manual_says_what_each_method_gives(method_for_each_user):
    method = method_for_each_user
    found = measured(method.box, [GOOSEPEN, "doctor", *method.flags])
    expected = promised(method.name)
    tested = {g: cell for g, cell in found.items() if cell != "not tested"}
    assert {g: expected[g].removesuffix("?") for g in tested} == tested
    assert all(expected[g].endswith("?") for g in found.keys() - tested.keys())


def test_cells_that_no_run_has_shown_are_marked():
    assert all(cell.endswith("?") for cell in promised("seatbelt").values())
    assert list(next(iter(table("Guarantee").values()))) == list(choice._METHODS)


@on_linux
@pytest.mark.parametrize("name", ["linux", "landlock"])
@pytest.mark.parametrize("abi", [0, 1, 2, 4, 6])
def test_the_manual_says_what_an_older_kernel_loses(user_box, abi, name):
    cell = table("Landlock ABI")[str(abi or "none")][name]
    command = [*kernels.doctor(abi), f"--sandbox={name}"]
    if cell == "refused":
        done = user_box.bare(command)
        assert done.returncode == 2 and "needs Linux 5.13" in done.stdout
        return
    lost = {g: "no" for g, words in WORDS.items() if words in cell}
    assert lost or cell == "nothing"
    assert measured(user_box, command) == promised(name) | lost


@on_linux
def test_with_no_user_namespaces_auto_is_landlock_and_gives_as_much(user_box):
    command = [*kernels.without_namespaces(user_box), GOOSEPEN, "doctor"]
    untestable = {"privilege": "not tested"}  # the control has none to gain there
    assert measured(user_box, command) == promised("landlock") | untestable
