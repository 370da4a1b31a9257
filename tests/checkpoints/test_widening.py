"""A path that is granted while the session runs."""

import os

import pytest

from goosepen.helpers.checkpoints import widening
from goosepen.helpers.checkpoints.messages import Cover
from goosepen.policy.model import HIDE, Rule
from support.goose import Goose
from support.model import Model, shell
from support.patched import patched
from support.sandbox import CANARY
from support.trees import picture

# The pen can write `late` from the start, but checkpoints hear of it only by the file `cover`.
LATE = {
    "plan.pens": ("path in granted if not", "path in granted if '/late' not in path and not"),
    "monitor.session": """
async def _grants(self):
    while True:
        if await until(lambda: os.path.exists("cover"), 0.02):
            await self.cover(open("cover").read().split())
            os.unlink("cover")
_plain = Session.files_are_ready
def _watching(self, pen):
    _plain(self, pen)
    if pen.number == 1:
        self.loop.start(_grants(self))
Session.files_are_ready = _watching
""",
}


def grant(*paths):
    return (
        f"echo {' '.join(map(str, paths))} > c; mv c cover; while test -e cover; do sleep .02; done"
    )


@pytest.mark.parametrize(
    ("paths", "roots", "left_out"),
    [
        (["/h/p/src", "/h/a/b/c", "/dev/null"], [], []),
        (["/h/x", "/h/x/y"], ["/h/x"], ["/h/x/key"]),
        (["/h/a"], ["/h/a"], ["/h/a/b"]),
        (["/h"], ["/h"], ["/h/a/b", "/h/p", "/h/x/key"]),
        (["/h/p/.env", "/h/p/.env"], ["./.env"], []),
    ],
)
def test_each_new_path_is_a_root_that_leaves_out_the_rest(paths, roots, left_out):
    cover = Cover("/h/p", (".", "/h/a/b"), ("/h/a/b",), ("./.env",))
    wider = widening.wider(cover, paths, {"/h/x/key": Rule(HIDE, "/h/x/key", "")})
    assert wider.roots == (*cover.roots, *roots)
    assert wider.left_out == (*cover.left_out, *left_out)


def test_grants_in_the_middle_of_a_call_are_undone_with_the_rest(project):
    box, model = project.box, Model()
    Goose(box, model)
    late = box.outside / "late"
    for name in ("inner/old", "outer", "file"):
        box.file(late / name, "old\n")
    box.file(late / "key", CANARY)
    before = picture(late)
    script = [
        shell("touch first"),
        shell(
            f"touch a; {grant(late / 'inner', late / 'file')}; cd {late}; rm inner/old; : > file"
        ),
        shell(f"{grant(late)}; cd {late}; echo new > outer; rmdir inner; touch added"),
    ]
    model.script(*script)
    flags = ["--sandbox", "--allow-write", late, "--hide", late / "key"]
    done = box.bare([patched(LATE).goosepen, "goose", "run", "-t", "go", *flags])
    model.close()
    assert done.returncode == 0 and "undo does not" not in done.stderr, done.stderr
    assert len(project.report()["steps"]) == 3
    assert {"a", f"{late}/file", f"{late}/inner/old"} <= project.changes("--step", "2").keys()
    assert not project.holding(CANARY) and len(os.listdir(project.store / "sessions")) == 1
    project.undo()
    assert picture(late) == before and not project.picture()
