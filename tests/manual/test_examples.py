"""The manual's examples and links are true of the product."""

import re
from urllib.parse import unquote

import pytest

from goosepen.base.errors import Refused
from goosepen.plan.agents import profiles
from goosepen.policy import managed_file, manifest, settings
from goosepen.policy.sources import MANAGED_FILE
from support import command_lines
from support.manual import PAGES, ROOT, blocks, indented, prose
from support.sandbox import python

SETTINGS_PAGES = {"docs/policy.md", "docs/incident.md", "docs/first-hour.md"}  # else a manifest


def commands(page):
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    spans = [span.replace("\\|", "|") for span in spans if span.startswith("goosepen ")]
    texts = [*blocks(page, "sh"), *blocks(page, "console"), *indented(page), *spans]
    return [words for text in texts for words in command_lines.found_in(text)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_commands_are_accepted_by_their_own_readers(page):
    for words in commands(page):
        command_lines.read(words)


def test_commands_are_found_and_a_wrong_one_is_noticed():
    assert ["goose", "session", "--sandbox", "--ask"] in commands("README.md")
    assert commands("docs/extensions.md").count(["secret", "set", "GITHUB_TOKEN"]) == 2
    assert ["incident", "capture", "--pid", "PID"] in commands("docs/incident.md")
    for wrong in ("rn", "ext ad", "ps --al", "run --memory x -- ls", "goose --pids x"):
        with pytest.raises(Refused):
            command_lines.read(wrong.split())


def test_toml_is_loaded_by_the_real_readers():
    examples = [(page, text) for page in PAGES for text in blocks(page, "toml")]
    assert {page for page, _ in examples} > SETTINGS_PAGES
    for page, text in examples:
        if text.startswith(f"# {MANAGED_FILE}"):
            managed_file.parse(text.encode(), page)
        elif page == "docs/agents.md":
            profiles.parse(text.encode(), page, "example")
        elif page in SETTINGS_PAGES:
            settings.parse(text.encode(), page)
        else:
            whole = re.search(r"^(command|url) =", text, re.MULTILINE)
            manifest.parse((text if whole else f'command = ["server"]\n{text}').encode(), page)


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(page))):
        if "://" not in link:
            file, _, anchor = unquote(link).partition("#")
            target = ((ROOT / page).parent / file).resolve() if file else ROOT / page
            name = str(target.relative_to(ROOT.resolve()))
            if not target.exists() or (anchor and anchor not in anchors(name)):
                broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if "/" in page and f"]({page})" not in PAGES["README.md"]] == []


def test_see_for_yourself(user_box):
    for line in blocks("docs/troubleshooting.md", "sh")[0].splitlines():
        done = user_box.bare(line)
        assert done.returncode in ((1, 2) if line.endswith("# fails") else (0,)), done.stderr
        assert done.stdout == ("mine\n" if line.endswith("says mine") else "")


def test_from_a_denial_to_its_flag(user_box):
    session = blocks("docs/troubleshooting.md", "console")[0]
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE)
    assert len(steps) > 2
    for command, shown in steps:
        done = user_box.bare(f"exec 2>&1; {command}")
        said = re.sub("[\u2018\u2019]", "'", done.stdout)
        assert said == shown.replace("/home/me", str(user_box.home))


def test_the_python_api(user_box):
    [source] = blocks("docs/python.md", "python")
    user_box.must(python(source))
    assert (user_box.project / "out.txt").read_text() == "made\n"


def test_the_shell_script_that_checks_a_journal(user_box):
    [script] = blocks("docs/journal.md", "sh")
    user_box.pen("true")
    [journal] = user_box.home.glob(".local/state/goosepen/journal/*.jsonl")
    check = ["sh", "-c", script, "check", journal]
    assert user_box.must(check).strip() == journal.read_text()[-67:-3]
    journal.write_text(journal.read_text().replace("true", "else"))
    assert user_box.bare(check).stdout == "altered\n"


def test_the_secret_commands(user_box):
    gh = "gh() { echo made-up; }"
    _, script = blocks("docs/extensions.md", "sh")
    shown = user_box.must(f"set -e; {gh}\n{script}", input="typed\n")
    assert '"name": "GITHUB_TOKEN"' in shown and shown.endswith("removed GITHUB_TOKEN\n")
