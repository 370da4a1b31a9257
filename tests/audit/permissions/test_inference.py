"""From source to the least manifest, and what a manifest holds back. Nothing here connects."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goosepen.policy import manifest
from goosepen.policy.manifest_text import render
from goosepen.tools.audit import code
from goosepen.tools.audit.findings import Finding, Place, Use
from goosepen.tools.audit.permissions import compare, contains, infer, limits, startable, uses

HERE = Place("a.py", 1)
KINDS = ("host", "read", "write", "variable", "secret", "program")


def of_source(source, name="a.py"):
    analysis = code.analyse({name: source.encode()}, time.monotonic() + 60)
    return infer(uses.find(analysis.survey, analysis.modules), ["server"])


def rights(found):
    options = found.options
    lists = {key: getattr(options, key) for key in ("read", "write", "hosts", "env", "secrets")}
    lists |= {"revealed": found.revealed, "spawn": ("yes",) * found.spawn}
    return {key: " ".join(listed) for key, listed in lists.items() if listed}


def declared(text=""):
    return manifest.parse(f'version = 1\ncommand = ["server"]\n{text}'.encode(), "a test")


PYTHON = {
    "import httpx\nBASE = 'https://api.one.dev'\ndef f(x): httpx.get(f'{BASE}/v1/{x}')": {
        "hosts": "api.one.dev"
    },
    "DOCS_URL = 'https://docs.one.dev'\nprint('see https://one.dev')": {},
    "import socket\nsocket.create_connection(('db.one.dev', 5432))": {"hosts": "db.one.dev:5432"},
    "import openai\nopenai.OpenAI()": {
        "hosts": "api.openai.com",
        "secrets": "OPENAI_API_KEY@api.openai.com",
    },
    "import os\nos.getenv('LOG_LEVEL'); os.environ['DB_PASSWORD']; os.getenv('LD_PRELOAD')": {
        "env": "LOG_LEVEL",
        "revealed": "DB_PASSWORD",
    },
    "from pathlib import Path\n(Path.home() / '.notes' / 'a').write_text('')\nopen('/srv/b')": {
        "read": "/srv/b",
        "write": "~/.notes/a",
    },
    "open('/tmp/a', 'w'); open('/etc/hosts')": {},
    "import subprocess as s\ns.run(['ls'])": {"spawn": "yes"},
}
JAVASCRIPT = {
    "const API = 'https://api.two.dev'; fetch(`${API}/a`, {headers: {Authorization: "
    "process.env.TWO_TOKEN}})": {"hosts": "api.two.dev", "secrets": "TWO_TOKEN@api.two.dev"},
    "fetch(`https://api.two.dev/a?key=${process.env.TWO_KEY}`)": {
        "hosts": "api.two.dev",
        "revealed": "TWO_KEY",
    },
    "import {execFile} from 'node:child_process'; execFile('ls')": {"spawn": "yes"},
    "const fs = require('fs'); fs.writeFileSync('out/a.txt', '')": {"write": "$PROJECT/out/a.txt"},
}


def test_what_code_uses_becomes_its_manifest():
    for name, cases in {"a.py": PYTHON, "a.js": JAVASCRIPT}.items():
        assert {source: rights(of_source(source, name).manifest) for source in cases} == cases


def test_what_is_chosen_at_run_time_is_told_and_not_granted():
    found = of_source("import requests\ndef f(url, name): requests.get(url); open(name)")
    assert rights(found.manifest) == {}
    assert [note.split()[1] for note in found.notes] == ["connects", "reads"]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("read", "~ / ~/.ssh/id_rsa /home/someone/.aws ~/.config $PROJECT/.env $PROJECT/../a"),
        ("read", "~/a/../.ssh ~/.config/goosepen/extensions ~/.local/share/mcp-data/other"),
        ("write", "~/.bashrc ~/.local/bin/a /usr/bin/a $PROJECT/.git/hooks $PROJECT/goosepen.lock"),
        ("host", "localhost:80 127.0.0.1 10.0.0.1 169.254.169.254 [::1]:22 printer.local"),
    ],
)
def test_code_cannot_talk_itself_into_dangerous_rights(kind, values):
    for value in values.split():
        found = infer([Use(kind, value, HERE)], ["server"])
        assert rights(found.manifest) == {}, value
        assert [finding.rule for finding in found.findings] == ["withheld-right"], value


PIECES = ["~", "/", "$PROJECT", "..", "a", "B_KEY", "@", "=", ".", "dev", ":", "80", "*", '"', "\n"]
VALUES = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=6).map("".join)


@settings(max_examples=200)
@given(st.lists(st.tuples(st.sampled_from(KINDS), VALUES), max_size=5))
def test_any_uses_give_a_manifest_that_reads_back(pairs):
    found = infer([Use(kind, value, HERE) for kind, value in pairs], ["server"]).manifest
    assert rights(manifest.parse(render(found), "a test")) == rights(found)
    assert not any("*" in host for host in found.options.hosts or ())


def test_only_what_can_start_is_offered(tmp_path):
    (tmp_path / "there").mkdir()
    (tmp_path / "link").symlink_to("there")
    wanted = declared(
        '[files]\nread = ["~/there", "~/link", "~/absent"]\nwrite = ["~/new", "~/new.txt"]'
    )
    found, notes = startable(wanted, lambda text: text.replace("~", str(tmp_path)))
    assert rights(found) == {"read": "~/there", "write": "~/new"} and len(notes) == 3


def test_the_declared_manifest_is_compared_both_ways():
    found = of_source("import requests\nrequests.get('https://api.one.dev'); open('/srv/a/b')")
    wide = declared('[files]\nread = ["/srv/a", "/mnt"]\n[process]\nspawn = true')
    compared = compare(found, wide)
    assert compared.missing == ("network.hosts: api.one.dev",)
    assert compared.unused == ("process.spawn: true", "files.read: /mnt")
    assert compare(found, found.manifest) == type(compared)((), ())


@pytest.mark.parametrize(
    ("right", "text", "verdict"),
    [
        ("spawn", '[files]\nwrite = ["~"]', "yes"),
        ("spawn", '[files]\nwrite = ["$PROJECT"]\n[process]\nspawn = true', "partly"),
        ("write", '[files]\nread = ["~"]', "yes"),
        ("read", '[files]\nwrite = ["~"]', "no"),
        ("read", "[secrets]\nKEY = {}", "partly"),
        ("network", "", "yes"),
        ("network", '[secrets]\nKEY = { hosts = ["one.dev"] }', "partly"),
        ("none", "", "no"),
    ],
)
def test_containment(right, text, verdict):
    finding = Finding("a-rule", "high", 0, "", HERE, "", right)
    assert contains(declared(text), finding).verdict == verdict


def test_a_unix_socket_is_no_host():
    source = b"import socket\ns = socket.socket()\ns.connect('my.sock')\ns.connect(('a.dev', 1))\n"
    found = code.analyse({"a.py": source}, time.monotonic() + 60, len)
    assert [use.value for use in uses.find(found.survey, found.modules)] == ["a.dev:1"]


def test_a_folder_of_settings_is_withheld_and_is_grave_only_if_code_is_run_from_it():
    paths = ("~/.config/fast-notes", "~/.config/autostart/a", "~/.gitconfig")
    assert [limits.against_path(path, True)[0] for path in paths] == ["low", "medium", "medium"]
