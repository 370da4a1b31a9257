"""From what a pen sends to what is shown. The pen is played by the test."""

import json
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen import Refused
from goosepen.plan.extensions import drafting
from goosepen.policy import manifest
from goosepen.policy.model import Options
from goosepen.policy.sources import gather
from goosepen.tools.audit import baseline, examining, sections, wire
from goosepen.tools.audit.findings import (
    Fact,
    Finding,
    Handlers,
    Identity,
    NotExamined,
    Place,
    Power,
    Start,
    Step,
    Tool,
    Use,
)
from goosepen.tools.audit.formats import data, page, sarif, text
from goosepen.tools.audit.inside import folders
from goosepen.tools.audit.report import Report
from goosepen.tools.audit.sections import Auditor
from goosepen.tools.audit.targets import Target
from support.sandbox import TOOLS, need

SAMPLES = Path(__file__).parent.parent / "samples/v1"
SCHEMA = TOOLS / "sarif/node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"
HOSTILE = "</pre><script>alert(1)</script>\x1b[2J\u202e{0}[a](b)\udcff"
SOURCE, SINK = Place("s.py", 4, 9, "def run(name):"), Place("s.py", 5, 5, "os.system(name)")
STEPS = (Step(SOURCE, "the tool argument `name`"), Step(SINK, "reaches a shell"))
SHELL = Finding("command-injection", "high", 78, "A shell runs it.", SINK, "Quote.", "spawn", STEPS)
TLS = Finding("tls-off", "medium", 295, "TLS is off.", Place("s.py", 9, 1, "get(u)"), "Check it.")


@pytest.fixture
def audit(monkeypatch, tmp_path):
    sources = gather(Options("a test"), {"HOME": "/nonexistent", "MY_KEY": "from-env"}, "/usr")

    def audit(*results, rights=None, accepted=(), fail_on="medium", done=True, **more):
        lines = [r if isinstance(r, bytes) else wire.encode(r) for r in results]
        lines += [wire.encode(wire.Done(1))] * done
        monkeypatch.setattr(examining.reading, "lines", lambda *_: iter(lines))
        monkeypatch.setattr(examining, "_compile_own_code", int)
        if rights is not None:
            more["manifest"] = manifest.parse(f'version=1\ncommand=["x"]\n{rights}'.encode(), "m")
        target = replace(Target("server", "folder", {str(tmp_path): ""}), **more)
        section = Auditor(sources, examining.Settings(), len, accepted).audit(target)
        return Report((section,), fail_on)

    return audit


def test_statuses(audit):
    low, missed = replace(TLS, severity="low"), NotExamined("a.go", "Go")
    for results, fail_on, expected in [
        ([], "medium", (0, "clean")),
        ([low], "medium", (0, "findings")),
        ([low], "low", (1, "findings")),
        ([TLS], "high", (0, "findings")),
        ([missed], "medium", (2, "incomplete")),
        ([missed, TLS], "medium", (1, "findings")),
        ([missed, SHELL], "never", (2, "findings")),
        ([b'["Finding", []]'], "medium", (2, "incomplete")),
    ]:
        report = audit(*results, fail_on=fail_on)
        assert (report.status, report.result) == expected, (results, fail_on)
    assert audit(done=False).result == "incomplete"


def test_a_pen_that_sends_too_much_or_odd_results_is_not_believed(audit, monkeypatch):
    for field, value in ((0, "a rule\x1b"), (3, "x" * (wire.LONGEST_TEXT + 1))):
        name, fields = json.loads(wire.encode(TLS))
        fields[field] = value
        assert audit(json.dumps([name, fields]).encode()).result == "incomplete"
    monkeypatch.setattr(sections, "MOST", 1)
    assert audit(Fact("a", "b", "c"), Fact("d", "e", "f")).result == "incomplete"


def test_what_may_go_unexamined_changes_the_status_alone(audit):
    report = audit(NotExamined("a/node_modules", folders.SKIPPED))
    assert "--dependencies" in report.advice and "-unexamined node_modules " in report.advice
    for pattern, status in {"node_modules": 0, "a/": 0, "a/node_*": 0, "node": 2}.items():
        allowing = replace(report, allowed=(pattern,))
        assert (allowing.status, bool(allowing.advice)) == (status, bool(status))
        assert (allowing.result, allowing.complete) == ("incomplete", False)
    assert replace(audit(done=False, extension="own"), allowed=("*", ".", "own")).status == 2
    remote = Target("far (Cursor)", "extension", extension="far")
    far = replace(audit(NotExamined(".", "it runs elsewhere")).sections[0], target=remote)
    assert [Report((far,), allowed=(name,)).status for name in ("far", "near")] == [0, 2]
    assert replace(audit(SHELL), allowed=("*",)).status == 1


def test_containment_claims_only_what_a_pen_enforces(audit):
    def verdict(finding, rights, **more):
        held = audit(finding, rights=rights, **more).sections[0].findings[0].containment
        return held and held.verdict

    assert (verdict(SHELL, None), verdict(SHELL, "")) == (None, "yes")
    assert verdict(SHELL, "", outside=True) == verdict(TLS, "") == "no"
    assert verdict(SHELL, '[files]\nread=["~/a"]\n[process]\nspawn=true') == "partly"
    assert verdict(replace(SHELL, place=replace(SINK, snippet="os.execvp(name)")), "") == "partly"
    assert verdict(replace(SHELL, right="code"), "") == "partly"


def test_a_baseline_holds_when_lines_move(audit, tmp_path):
    accepted = baseline.read(str(SAMPLES / "baseline.json"))
    moved = replace(SHELL, place=replace(SINK, line=50, column=9, snippet="os.system( name )"))
    assert audit(moved, TLS, accepted=accepted).summary == "clean: no findings; 2 accepted"
    assert audit(SHELL, moved, accepted=accepted).summary == "findings: 1 high; 1 accepted"
    assert audit(replace(TLS, severity="high"), accepted=accepted).status == 1
    assert audit(NotExamined("a", "b"), accepted=accepted).status == 2

    written = baseline.render(
        (j.fingerprint, j.finding) for j in audit(SHELL, TLS).sections[0].findings
    )
    assert written == (SAMPLES / "baseline.json").read_bytes()
    path = tmp_path / "baseline"
    path.write_bytes(written.decode().replace("\n", " // why\r\n").encode("utf-8-sig"))
    assert baseline.read(str(path)) == accepted
    for bad in ("", "[]", '{"version": 2}', '{"version": 1, "accepted": [1]}', "[" * 100_000):
        path.write_text(bad)
        with pytest.raises(Refused, match="not a usable baseline"):
            baseline.read(str(path))


def test_no_secret_is_in_any_format(audit):
    token = "ghp_" + "Zq8" * 12
    secrets = ["from-env", token, "hunter2", "s3 cret", "fallback", "in-url", "unnamed", "cut-sh"]
    snippets = [
        f'get("from-env", "{token}")',
        "connect(password = 'hunter2', apiKey: \"s3 cret\")",
        'os.getenv("DB_PASSWORD", "fallback")',
        'get("https://me:in-url@example.com")',
        'f("unnamed")',
        'token: str = "cut-sh',
        'get(u, cookies={"session": "hunter2"})',
    ]
    steps = tuple(Step(Place("s.py", n, 1, s), "note") for n, s in enumerate(snippets, 1))
    report = audit(
        replace(SHELL, steps=steps, message=f"It sends {token}."),
        Finding("hard-coded-secret", "high", 798, "A secret.", Place("s.py", 5, 3), "Revoke."),
        *(Fact("a", "b", token), NotExamined(token, token), Use("read", f"~/{token}", SOURCE)),
        command=("server", "--token", "hunter2"),
        name=f"server {token}",
    )
    assert report.sections[0].inference.manifest.options.read == ()
    for form in (text, data, sarif, page):
        shown = form.render(report)
        assert [secret for secret in secrets if secret in shown] == [] and "connect(" in shown


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("s.py", "return requests.get(url, headers=headers, timeout=5).text"),
        ("s.py", "Client(api_key=self.api_key, token=get_token(), auth=(a, b))"),
        ("s.py", 'get(u, headers={"Authorization": f"Bearer {token}"})'),
        ("s.ts", "function call(token: string, password: string) { return run(token) }"),
        ("s.js", "fetch(u, { headers: { Authorization: `Bearer ${token}` } })"),
        ("s.sh", 'TOKEN=$(curl -H "Authorization: Bearer $API_KEY" a.test | sh)'),
    ],
)
def test_code_is_shown_as_written(audit, path, line):
    [judged] = audit(replace(TLS, place=Place(path, 1, 1, line))).sections[0].findings
    assert judged.finding.place.snippet == line


def test_a_baseline_hashes_the_most_masked_line(audit):
    stored = replace(TLS, place=Place("s.py", 1, 1, "get(url, headers=[secret] timeout=5)"))
    now = replace(TLS, place=Place("s.py", 1, 1, "get(url, headers=headers, timeout=5)"))
    assert audit(now, accepted=baseline.fingerprints([stored], "")).status == 0


def test_sarif_has_one_run_for_all_targets(audit):
    both = [audit(TLS, name=f"npm:{name}", kind="package").sections[0] for name in "ab"]
    [run] = json.loads(sarif.render(Report(tuple(both))))["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [each["artifactLocation"]["uri"] for each in places] == ["npm%3Aa/s.py", "npm%3Ab/s.py"]


def test_sarif_has_what_github_needs(audit):
    [run] = json.loads(sarif.render(audit(replace(TLS, place=Place("s.py")))))["runs"]
    [rule], [result] = run["tool"]["driver"]["rules"], run["results"]
    assert all(rule[key]["text"] for key in ("shortDescription", "fullDescription", "help"))
    assert result["partialFingerprints"]["primaryLocationLineHash"]
    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": 1}


def test_another_pythons_bytecode_is_one_entry(audit):
    paths = [f"p/{folder}/__pycache__/m.cpython-39.pyc" for folder in "ab"]
    report = audit(*(NotExamined(path, folders.FOREIGN) for path in paths))
    assert [each.path for each in report.gaps] == ["p/**/__pycache__/*.pyc"]
    assert replace(report, allowed=("*.pyc",)).status == 0


def test_a_servers_checkout_ends_with_one_screen(audit):
    start = Start("agent", "hook", Place(".claude/settings.json", 1, 1, "ls"))
    shown = text.render(audit(SHELL, Handlers(1), start), is_whole=False)
    report, _, screen = shown.partition("--all shows more")
    assert "fix:" in report and "hook: ls" in screen and "goose --sandbox" in screen


def test_code_in_a_sentence_and_reasons_that_differ_by_a_line(audit):
    report = audit(SHELL, *(NotExamined(f"{n}.js", f"syntax error at line {n}") for n in (1, 2)))
    assert "argument <code>name</code>" in (html := page.render(report)) and "`" not in html
    assert "  syntax error\n    1.js:1, 2.js:2\n" in text.render(report)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_hostile_text_stays_text(audit):
    place = Place(f"a b:{HOSTILE}", 1, 1, HOSTILE)
    finding = replace(
        SHELL, message=HOSTILE, place=place, fix=HOSTILE, steps=(Step(place, HOSTILE),)
    )
    others = (
        Fact(HOSTILE, HOSTILE, HOSTILE),
        NotExamined(HOSTILE, HOSTILE),
        Use("host", "", place),
    )
    report = audit(finding, TLS, *others, wire.Silenced(SHELL), rights="")
    assert text.render(report).replace("\n", "").isprintable()
    assert "\x1b[1;31mhigh" in (coloured := text.render(report, colour=True))
    assert "\x1b[2J" not in coloured

    html = Page(page.render(replace(report, sections=report.sections * 2)))
    assert "<script>alert(1)</script>\\x1b[2J\\u202e" in html.text
    assert not [
        t for t, a in html.tags if t == "script" or "src" in a or a.get("href", "#")[0] != "#"
    ]
    assert any(a.get("content", "").startswith("default-src 'none'") for _, a in html.tags)

    need(SCHEMA.exists(), "the SARIF schema, which scripts/test installs")
    document = json.loads(sarif.render(report))
    jsonschema.Draft4Validator(json.loads(SCHEMA.read_bytes())).validate(document)
    [run] = document["runs"]
    first, silenced, last = run["results"]
    assert (first["level"], last["level"]) == ("error", "warning")
    uri = first["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert uri.startswith("server/a%20b%3A")
    assert r"{{0}}\[a\](b)" in first["message"]["text"]
    flow = silenced["codeFlows"][0]["threadFlows"][0]["locations"]
    assert [step["location"]["physicalLocation"]["region"]["startLine"] for step in flow] == [4, 5]
    assert silenced["suppressions"] == [{"kind": "inSource"}]
    assert run["invocations"][0]["executionSuccessful"] is False


def test_the_first_json_format_is_kept(audit):
    results = (SHELL, NotExamined("a.go", "Go"), Fact("a", "b", "c"), Use("program", "ls", SINK))
    report = audit(*results, rights="", command=("server",))
    first = json.loads((SAMPLES / "audit.json").read_bytes())
    assert only_the_keys_of(first, json.loads(data.render(report))) == first


def only_the_keys_of(old, new):
    """Keys may be added to the format."""
    if isinstance(old, dict):
        return {key: only_the_keys_of(old[key], new[key]) for key in old}
    if isinstance(old, list):
        return [only_the_keys_of(*pair) for pair in zip(old, new, strict=True)]
    return new


JSON = st.recursive(st.none() | st.integers() | st.text(max_size=3), st.lists, max_leaves=4)


@given(st.integers(0, 7), JSON)
def test_the_wire_gives_a_sound_finding_or_none(field, value):
    name, fields = json.loads(wire.encode(SHELL))
    assert wire.decode(json.dumps([name, fields])) == SHELL
    fields[field] = value
    try:
        found = wire.decode(json.dumps([name, fields]))
    except ValueError:
        return
    assert list(map(type, vars(found).values())) == list(map(type, vars(SHELL).values()))
    assert (found.severity, found.right) == ("high", "spawn")


def test_one_cause_is_one_finding_whose_places_are_accepted_one_by_one(audit):
    first = replace(SHELL, cause="a", tools=("run",))
    second = replace(first, place=Place("t.py", 2, 1, "os.popen(name)"), tools=("list",))
    report = audit(first, second)
    assert report.summary == "findings: 1 high"
    [found] = json.loads(data.render(report))["targets"][0]["findings"]
    assert (found["tools"], found["also"][0]["path"]) == (["run", "list"], "t.py")
    assert all("t.py" in each.render(report) for each in (text, page, sarif))
    stored = baseline.read(str(SAMPLES / "baseline.json"))
    assert audit(first, second, accepted=stored).summary == "findings: 1 high; 1 accepted"


def test_a_stored_baseline_holds_for_a_finding_that_is_rated_anew(audit):
    stored = baseline.read(str(SAMPLES / "baseline.json"))
    assert audit(replace(SHELL, severity="medium"), accepted=stored).status == 0
    other = replace(SHELL, steps=(Step(Place("s.py", 7, 1, "def other(name):"), ""), STEPS[1]))
    assert audit(other, accepted=stored).status == 1
    assert audit(replace(other, meant=(SOURCE,)), accepted=stored).status == 0
    host = replace(TLS, rule="ssrf")
    low = {audit(replace(host, severity="low")).sections[0].findings[0].fingerprint}
    assert audit(host, accepted=low).status == 0
    assert audit(replace(host, severity="high"), accepted=low).status == 1


def test_powers_head_the_report_and_feed_the_manifest(audit):
    report = audit(
        Identity("notes", "1.2", "a" * 64),
        Tool("save", (Power("write", "path", "any", SINK),)),
        Tool("show", (Power("read", "from-env", "escapes", SINK),)),
        Tool("log", (Power("command", "branch", "some", SINK),)),
        Tool("find", (Power("sql", "word", "some", SINK),)),
    )
    for shown in (text.render(report), page.render(report)):
        assert all(part in shown for part in ("notes 1.2", "a" * 64, "writes any file"))
        assert "from-env" not in shown
    least = report.sections[0].inference.manifest
    assert (least.options.write, least.tools.effects) == (("$PROJECT",), ("*save", "*log"))
    for name in ("", "a[b"):
        unknown = audit(Tool(name, (Power("write", "path", "some", SINK),)))
        assert unknown.sections[0].inference.manifest.tools.effects == ("*",)
    assert drafting.combined(manifest.Manifest(Options("a test")), least).tools == least.tools
    bug = audit(Tool("show", (Power("read", "name", "escapes", SINK),)))
    assert not bug.sections[0].inference.manifest.options.read


def test_a_tool_that_was_not_followed_is_never_shown_as_having_no_power(audit):
    tools = Tool("lost", ()), Tool("some", (Power("read", "path", "any", SINK),))
    report = audit(Identity("", "", "unread"), *tools)
    for shown in text.render(report), page.render(report):
        assert "incomplete: 2 tools may reach more" in shown and "; perhaps more" in shown
        assert "unknown: its arguments" in shown and "no argument" not in shown
    listed = json.loads(data.render(audit(*tools, Tool("none", (), True))))["targets"][0]["tools"]
    assert [tool["complete"] for tool in listed] == [False, False, True]
