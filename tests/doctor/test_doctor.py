import json

import pytest

from support.patched import patched
from support.sandbox import GOOSEPEN


def outcomes(done):
    return {test["name"]: test["outcome"] for test in json.loads(done.stdout)["tests"]}


def test_every_guarantee_holds_and_nothing_is_left(user_box):
    box = user_box  # tests/methods has root
    temporary = box.folder(box.outside / "tmp")
    done = box.goosepen("doctor", "--json", env={"TMPDIR": str(temporary)})
    assert done.returncode == 0, done.stdout
    found = outcomes(done)
    # These depend on the machine: it may refuse them outside a pen as well.
    optional = {"use_bpf", "use_io_uring", "use_userfaultfd", "push_keystroke"}
    optional |= {"exceed_memory", "exceed_pids"}
    assert {found[name] for name in found.keys() - optional} == {"ok"}
    assert list(temporary.iterdir()) == []
    assert sorted(path.name for path in box.home.iterdir()) == [".gitconfig", "work"]


@pytest.mark.parametrize(
    ("module", "layer", "failures"),
    [
        ("backends.linux.pen", "seccomp.install(program)", {"use_keyring", "make_user_namespace"}),
        ("backends.linux.common", "self.ruleset.restrict_self()", {"write_fifo"}),
    ],
)
def test_it_notices_a_missing_layer(user_box, module, layer, failures):
    box, broken = user_box, patched({module: (layer, "pass")})
    temporary = {"TMPDIR": str(box.folder(box.outside / "tmp"))}
    done = box.bare([broken.goosepen, "doctor", "--json"], env=temporary)
    assert done.returncode == 1
    assert failures <= {name for name, outcome in outcomes(done).items() if outcome == "FAILED"}


def test_where_no_pen_can_be_made_nothing_is_called_clean(user_box):
    done = user_box.pen([GOOSEPEN, "doctor", "--sandbox=linux"])
    assert done.returncode == 2
    assert "blocked" in done.stdout
    assert "could not be run" in done.stdout


def test_it_tests_the_method_that_the_settings_choose(user_box):
    settings = user_box.home / ".config/goosepen/config.toml"
    user_box.file(settings, 'version = 1\nsandbox = "seatbelt"\n')
    found = json.loads(user_box.goosepen("doctor", "--json").stdout)
    assert found["method"] == "seatbelt"
