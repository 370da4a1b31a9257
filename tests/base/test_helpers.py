import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.backends.linux import aliases
from goosepen.base import messages, paths
from goosepen.base.record import Record
from goosepen.policy.rules import Namer, named


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree")
    (root / "a/b").mkdir(parents=True)
    for link, target in {
        "up": "a/b/..",
        "a/far": root / "a/b",
        "lost": "x/y",
        "a/b/top": "../..",
    }.items():
        (root / link).symlink_to(target)
    return root


@given(
    st.lists(
        st.sampled_from(["a", "b", "up", "far", "lost", "top", "x", ".", "..", ""]), max_size=6
    )
)
def test_paths_resolve_as_the_standard_library_has_it(tree, names):
    path = "/".join([str(tree), *names])
    real, links = paths.follow(path)
    assert real == os.path.realpath(path)
    assert all(map(os.path.islink, links))
    assert Namer()("read", path, "") == named("read", path, "")


def test_a_loop_of_links_ends(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert paths.follow(f"{tmp_path}/loop")[0] == f"{tmp_path}/loop"


@given(st.text(st.characters()))
def test_any_text_can_be_shown(text):
    assert messages.printable(text).isprintable()


@pytest.mark.parametrize(
    ("value", "on"),
    [("debug", 1), ("TRACE", 1), ("info,goosepen=debug", 1), ("debug,goosepen=off", 0), ("", 0)],
)
def test_rust_log(value, on):
    assert messages.debugging(value) == on


def test_records():
    class Point(Record):
        x: int
        y: int = 2

    assert {Point(1), Point(y=2, x=1), Point(1, 3).replace(y=2)} == {Point(1, 2)}
    for wrong in (
        Point,
        lambda: Point(1, 2, 3),
        lambda: Point(1, x=1),
        lambda: Point(1, z=1),
    ):
        with pytest.raises(TypeError):
            wrong()
    with pytest.raises(AttributeError):
        Point(1).x = 5


def test_mount_points_with_odd_names():
    line = b"1 2 8:1 /a\\040b /c\\134040\\012 rw shared:1 - ext4 /dev/x rw\n"
    assert aliases.parse(line) == [("8:1", "/a b", "/c\\040\n", "ext4")]


@pytest.mark.parametrize("change", ["pass", "os.posix_spawn = lacking"])
def test_a_program_is_started_in_its_own_session(user_box, change):
    source = f"""if True:
        import os, sys
        from goosepen.plan.inside.shell import spawn
        def lacking(*_, **__):
            raise NotImplementedError
        {change}
        child = "import os; print(os.getsid(0) == os.getpid(), input(), os.environ['A'])"
        streams = [*map(os.dup, (0, 1, 2))]
        os.waitpid(spawn([sys.executable, "-c", child], dict(A="b"), streams), 0)"""
    done = user_box.bare([sys.executable, "-c", source], input="typed\n")
    assert (done.stdout, done.stderr) == ("True typed b\n", "")
