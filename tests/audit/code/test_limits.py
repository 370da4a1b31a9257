"""Odd, broken and hostile input: an answer, or a reason why there is none."""

import random
import re
import textwrap
import time
from types import SimpleNamespace

import pytest

from goosepen.tools.audit import code, wire
from goosepen.tools.audit.code.taint import entries, facts, machine, patterns, values
from goosepen.tools.audit.findings import File, NotExamined
from goosepen.tools.audit.inside import isolation
from support.code import analyse, findings, javascript, python

TOOL = "import os\n@mcp.tool()\ndef t(x):\n    os.system(x)\n"


@pytest.mark.parametrize(
    "source",
    [
        b"\xef\xbb\xbf" + TOOL.encode(),
        TOOL.replace("\n", "\r\n").encode(),
        TOOL.encode("utf-16"),
        TOOL.replace("(x)\n", "(x)  # nosec \udcff\n").encode(errors="surrogateescape"),
        TOOL.replace("os.system", "\uff4fs.system").encode(),
    ],
)
def test_other_spellings_read_alike(source):
    assert [(one.rule, one.place.line) for one in findings({"a.py": source})] == [
        ("command-injection", 4)
    ]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def (:\n", "syntax error"),
        ("a = " + "[" * 3000 + "]" * 3000, "nested more than"),
        (" " * (code.MAX_BYTES + 1), "larger than"),
    ],
    ids=["broken", "deep", "large"],
)
def test_a_bad_file_is_listed_and_the_others_are_read(source, reason):
    analysis = analyse({"a.py": TOOL, "bad.py": source})
    [skipped] = analysis.not_examined
    assert skipped.path == "bad.py" and reason in skipped.reason
    assert len(analysis.findings) == 1


def test_out_of_time():
    assert [one.reason for one in analyse({"a.py": TOOL}, -1).not_examined] == ["out of time"]


def test_time_that_runs_out_in_a_handler_is_listed(monkeypatch):
    monkeypatch.setattr(machine, "time", SimpleNamespace(monotonic=lambda: float("inf")))
    [skipped] = analyse({"a.py": TOOL}).not_examined
    assert skipped.reason == "out of time while data was followed"


def test_an_internal_error_costs_only_the_file_that_it_is_in(monkeypatch):
    run = entries.Starter.run

    def broken(starter, entry):
        assert entry.handler.frame.scope.module.path != "bad.py"
        return run(starter, entry)

    def check(files, deadline, progress):
        analysis = code.analyse({one.path: TOOL.encode() for one in files}, deadline, progress)
        return [*analysis.findings, *analysis.not_examined]

    monkeypatch.setattr(entries.Starter, "run", broken)
    files = [File(name, name, 0, 0) for name in ("a.py", "bad.py")]
    bounds = isolation.Bounds(time.monotonic() + 60, 60)
    skipped, found = map(wire.decode, isolation.run("code", check, files, bounds, len))
    assert skipped == NotExamined("bad.py", "the code check crashed")
    assert (found.rule, found.place.path) == ("command-injection", "a.py")


def test_a_tool_whose_handler_is_elsewhere_is_listed():
    [skipped] = analyse({"a.js": 'import { h } from "h";\ns.tool("t", {}, h);'}).not_examined
    assert skipped.reason == "the handler of the tool at line 2 was not found"


def chain(length, calls):
    links = (f"def f{n}(v): {f'f{n + 1}(v); ' * calls}\n" for n in range(length))
    return {"a.py": f"{''.join(links)}def f{length}(v): eval(v)\nmcp.add_tool(f0)"}


def test_calls_that_double_at_each_step_are_followed_to_the_end():
    assert [one.rule for one in findings(chain(40, 2))] == ["code-injection"]


def test_what_is_not_followed_to_the_end_is_listed(monkeypatch):
    assert "calls too much" in analyse(chain(60, 1)).not_examined[0].reason
    monkeypatch.setattr(entries, "STEPS", 10)
    assert "calls too much" in analyse(chain(20, 1)).not_examined[0].reason


def test_a_slow_handler_costs_only_itself(monkeypatch):
    monkeypatch.setattr(entries, "CPU_SECONDS", -1)
    found = analyse(chain(40, 20) | {"b.py": "@mcp.tool()\ndef t(v): eval(v)"})
    assert [one.path for one in found.not_examined] == ["a.py"]
    assert "b.py" in [one.place.path for one in found.findings]


@pytest.mark.parametrize(
    "body",
    [
        "a = [x]\n" + "a = a + a\n" * 60 + "eval(a[0])",
        "a = x\n" + "a = a + a\n" * 60 + "eval(a)",
        "a = {}\na['a'] = a\na.update(a)\na['b'] = x\neval(a['a']['a']['b'])",
        "def f(v): return g(v)\ndef g(v): return f(v) or v\neval(f(x))",
        "class A(A): pass\nA(x).b.c()\neval(x)",
        "re.match('(a*)*' * 300 + '(', x)\neval(x)",
        "a = 1\n" + "if x == 'a': a = x\n" * 300 + "eval(x)",
    ],
    ids=["lists", "texts", "dicts", "functions", "classes", "patterns", "branches"],
)
def test_growth_and_cycles(body):
    assert "code-injection" in {one.rule for one in findings(python(body))}


ATOMS = [
    "x",
    "x",
    "x",
    "BASE",
    "0",
    "1",
    "'-'",
    "'..'",
    "'/'",
    "[]",
    "[x]",
    "{}",
    "{'a':x}",
    "os",
    "path",
    "re",
    "z",
    "db",
    "fs",
    "server",
    "Object",
]
METHODS = [
    "get",
    "push",
    "join",
    "split",
    "replace",
    "format",
    "map",
    "some",
    "startsWith",
    "startswith",
    "match",
    "test",
    "resolve",
    "assign",
    "parse",
    "object",
    "refine",
    "call",
    "apply",
    "bind",
    "then",
    "slice",
    "insert",
    "concat",
    "system",
    "exec",
    "run",
    "sub",
    "tool",
    "relative_to",
    "indexOf",
    "entries",
    "update",
    "array",
    "union",
    "extend",
    "query",
    "reduce",
]
FUNCTIONS = [
    "open",
    "eval",
    "spawn",
    "dict",
    "any",
    "Path",
    "exec",
    "isinstance",
    "zip",
    "Promise",
    "Map",
    "URL",
    "f",
    "super",
    "map",
]


def expression(pick, depth):
    if not depth:
        return pick(ATOMS)
    a, b, c = (expression(pick, pick(range(depth))) for _ in range(3))
    given = pick(["", a, f"{a}, {b}", f"{b}, {c}, x"])
    return pick(
        [
            f"({c}).{pick(METHODS)}({given})",
            f"({a}).{pick(METHODS)}({given})",
            f"{pick(FUNCTIONS)}({given})",
            f"({a} {pick(['+', '==', 'in', '/', '%', '|'])} {b})",
            f"({a})[{b}]",
            f"[{a}, {b}]",
        ]
    )


@pytest.mark.parametrize("server", [python, javascript])
def test_random_programs_are_read_to_the_end(server):
    pick = random.Random(1).choice
    for _ in range(12):
        lines = (f"{pick(['a', 'b', 'x.a'])} = {expression(pick, 3)};" for _ in range(25))
        assert "code-injection" in {
            f.rule for f in findings(server("\n".join([*lines, "eval(x)"])))
        }


@pytest.mark.parametrize("server", [python, javascript])
def test_damaged_programs_raise_nothing(server):
    body = "for (a of [x]) { try { f(...a, {b: `${a}`}) } catch (e) { class A extends B {} } }"
    if server is python:
        body = textwrap.dedent("""\
            with a as b, c: match x:
                case [a, *b] if a: yield {k: v for k, v in x if (w := f"{k!r}")}
            class A(B): a: int = lambda *b, **c: x[1:] if b else None""")
    [(path, text)] = server(body).items()
    chance, listed = random.Random(2), 0
    for _ in range(40):
        at = chance.randrange(len(text) - len(body) - 60, len(text))
        listed += len(analyse({path: text[:at] + text[at + chance.randrange(1, 9) :]}).not_examined)
    assert listed


def test_what_a_pattern_is_said_to_keep_out_never_matches():
    pick = random.Random(3).choice
    pieces = [
        "a",
        "-",
        ";",
        r"\w",
        ".",
        "[a-]",
        "[^a]",
        "(a|;)",
        "(?:a|)",
        r"\d",
        "(?!-)",
        "|",
        "^",
        "$",
    ]
    texts = [a + b + c for a in "a-;" for b in ("", *"a-;1") for c in ("", *"a;")]
    proved = 0
    for _ in range(800):
        middle = "".join(
            pick(pieces) + pick(["", "", "+", "*", "?"]) for _ in range(pick([1, 2, 3]))
        )
        source = pick(["^", "^", ""]) + middle + pick(["$", "$", ""])
        safe = patterns.if_matched(values.Pattern(source), False, False)
        if safe and safe != facts.ALL:
            proved += 1
            for text in filter(re.compile(source).search, texts):
                assert not (safe & facts.SHELL and ";" in text), (source, text)
                assert not (safe & facts.OPTION and text[0] == "-"), (source, text)
    assert proved > 50


def test_a_slice_among_several_indexes():
    source = (
        b"import os\n@mcp.tool()\ndef first(rows, name):\n os.system(name)\n return rows[:, 0]\n"
    )
    found = code.analyse({"s.py": source}, time.monotonic() + 60).findings
    assert [each.rule for each in found] == ["command-injection"]
