"""What a session changed is shown in the right order, as text, and without secrets."""

import html.parser
import re
import subprocess

import pytest

from support.sandbox import CANARY, GOOSEPEN
from support.terminal import Terminal

HOSTILE = "<script>document.title='run'</script><img src=x>\x1b[2J\u202e"


def test_what_will_run_later_comes_first_then_deletions(project):
    project.file("a.txt", "one\ntwo\n")
    project.file("b.txt", "gone\n")
    project.file("old", "the same\n")
    project.pen(
        "sed -i s/two/2/ a.txt; rm b.txt; mv old renamed; mkdir -p z/.github/workflows empty;"
        "echo ci > z/.github/workflows/x.yml; echo > z/uv.lock; echo > z/tool; chmod +x z/tool"
    )
    shown = project.goosepen("diff")
    assert re.findall(r"(?m)^(?:added|changed|deleted|moved) +(\S+)", shown) == [
        *("z/.github/workflows/x.yml", "z/tool", "z/uv.lock", "b.txt"),
        *("a.txt", "empty/", "renamed"),
    ]
    assert "@@ -1,2 +1,2 @@\n one\n-two\n+2\n" in shown and "(from old)" in shown
    stat = project.goosepen("diff", "--stat")
    assert "a.txt  (+1 -1)" in stat and "-two" not in stat


def test_no_secret_and_no_control_character_is_shown(project):
    key = f"-----BEGIN PRIVATE KEY-----\n{'QUJD' * 8}\n-----END PRIVATE KEY-----\n"
    for name, text in {".env": f"API={CANARY}\n", "deploy": key, "a": "tok-0123456789\n"}.items():
        project.file(name, text)
    project.file("\x1b[2Jname", HOSTILE)
    project.pen("rm ./* .env")
    shown = project.goosepen("diff", env={"MY_TOKEN": "tok-0123456789"})
    assert not re.search(f"{CANARY}|QUJD|tok-0|\x1b|\u202e", shown)
    assert "-API=[secret]" in shown and r"\x1b[2Jname" in shown


def test_a_terminal_gets_a_summary_colour_and_a_pager_that_no_pen_left(project):
    project.box.need("less")
    project.box.env["PATH"] = f"{project / 'bin'}:{project.box.env['PATH']}"
    project.file("a")
    script = "rm a; seq 99 > b; mkdir bin; echo echo planted > bin/less; chmod +x bin/less"
    with Terminal(project.box) as terminal:
        terminal.type(f"{GOOSEPEN} run -- true; echo over$?; {GOOSEPEN} run -- sh -c '{script}'\n")
        assert "goosepen:" not in terminal.expect("over0")
        terminal.expect("2 files added, 1 deleted. See `goosepen diff`; `goosepen undo` takes it")
        terminal.type(f"{GOOSEPEN} diff\n")
        assert "+98" not in terminal.expect(r"\x1b\[32m\+3\x1b\[m[\s\S]*\n:")
        terminal.type("q")
        terminal.expect("ready> ")
        assert terminal.status() == 0


def test_in_a_browser_the_projects_text_stays_text(project):
    box = project.box
    box.need("chromium")
    project.file("source", HOSTILE)
    refused = "curl -s http://refused.test/ || true"
    project.pen(f"cat source > '<b onclick=x>'; {refused} # </code><script>", "--allow-host=a.test")
    page = box.file(box.outside / "page.html", project.goosepen("diff", "--format", "html"))
    quiet = "--disable-background-networking --disable-component-update --disable-sync"
    flags = f"--headless --no-sandbox --disable-gpu --no-first-run {quiet} --dump-dom".split()
    dom = box.must(["unshare", "-rn", "chromium", *flags, f"file://{page}"])
    tags, words, parser = set(), [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = words.append
    parser.feed(dom)
    assert not tags & {"script", "img", "b"}
    for text in ("+<script>document.title='run'</script>", "<b onclick=x>", "refused.test"):
        assert text in "".join(words)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--step", "2"], "made its changes in 1 step"),
        (["--step", "-1"], "takes a step's number"),
        (["--format", "pdf"], "text, json or html"),
        (["nobody"], "no session with the id or name 'nobody'"),
    ],
)
def test_bad_input_names_its_cause(project, arguments, said):
    assert "no session has checkpoints" in project.box.goosepen("diff").stderr
    project.pen("touch a")
    done = project.box.goosepen("diff", *arguments, stdout=subprocess.DEVNULL)
    assert done.returncode == 125 and said in done.stderr
