"""What a pen, a model or a server says, and the rules that it is judged by."""

import functools
import json
import os
import posixpath
import ssl
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import unquote

from fuzz.registry import THEN, scratch, target
from goosepen.base.complaints import Complaints
from goosepen.base.errors import Refused
from goosepen.helpers.asking import failures, lacks, requested, screen
from goosepen.helpers.broker import canonical
from goosepen.helpers.checkpoints import sessions, steps
from goosepen.helpers.flows import addresses, calls, readings
from goosepen.helpers.flows.commands import Commands
from goosepen.helpers.flows.order import Reach
from goosepen.helpers.gate import heads, keystore, names, pem, requests
from goosepen.helpers.gate.refusal import Refusal
from goosepen.monitor.terminal import Terminal
from goosepen.policy import hosts, scopes
from goosepen.policy.model import Options
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import gather

HOST = hosts.Target("a.test", 443)
ONLY_READING = [hosts.parse("a.test/v1/*/ok:read", "fuzz")]


@target(
    b"a.test/v1/*/ok:GET,POST" + THEN + b"GET /v1/a%20b/ok/x?_method=get HTTP/1.1",
    b"*.a.test:8443/me/app.git:clone,push=a/*,b" + THEN + b"POST /me/app/git-upload-pack HTTP/1.1",
    b"[::1]:80-90:read,any-login" + THEN + b"GET /v1/a/ok/%2e;x HTTP/1.1\r\nX-Http-Method: PUT",
    b"a.test:audit" + THEN + b"POST /a/info/lfs/objects/batch HTTP/1.1\r\nContent-Length: 1",
)
def narrow_rules(data):
    written, _, sent = data.partition(THEN)
    rules = []
    with suppress(Refused):
        rules.append(hosts.parse(written.decode(errors="surrogateescape"), "fuzz"))
        assert hosts.parse(str(rules[0]), "fuzz") == rules[0]
    try:
        head = heads.Head(sent + b"\r\nHost: a.test\r\n\r\n")
        if head.is_connect:
            return
        request = requests.of(head, head.onward(HOST))
    except Refusal:
        return
    if scopes.allows(ONLY_READING, request):
        parts = posixpath.normpath(unquote(unquote(request.path))).split("/")
        assert (parts[1], parts[3]) == ("v1", "ok") and request.method in ("GET", "HEAD", "OPTIONS")
    if not scopes.allows(rules, request):
        assert "".join(scopes.why_not(rules, request, HOST)).isprintable()


QUESTION = b"id\1\0\0\1" + bytes(6)


@target(QUESTION + b"\1A\4test\0\0\1\0\1", QUESTION + b"\xc0\x0c\0\x1c\0\1", QUESTION + bytes(5))
def dns(data):
    asked = []
    answer = names.answer(data, lambda name: asked.append(name) or "127.0.0.1")
    assert all(hosts.canonical(name) == name for name in asked)
    if answer is not None:
        assert answer[:2] == data[:2] and len(answer) <= len(data) + 16
        assert names.answer(answer, asked.append) is None  # so two servers cannot loop


@functools.cache
def policy():
    for name in ("project", ".ssh", "notes"):
        (scratch("home") / name).mkdir()
    environment = {"HOME": str(scratch("home")), "PATH": "/usr/bin"}
    environment["SEATBELT_PROFILE"] = "restrictive-closed"
    return resolve(gather(Options("fuzz"), environment, str(scratch("home") / "project")), ())


@target(
    b"cd ../notes; x" + THEN + b"sh: 1: cannot create a.md: Read-only file system\n",
    b"cat" + THEN + b"cat: ~/.ssh/*: No such file\n\x1b[31mEACCES, mkdir:\n'../notes/a'",
    b'{"path": "file://~/notes%2f"}' + THEN + b"spawn /bin/a EPERM, 401 (rename \xe2\x80\x98/a')",
    b"goosepen request --allow-write=~/notes/a.md --allow-read '~/.ss' --allow-env A 2>&1",
    b"goosepen request --allow-socket @ssh --allow-host a.test --allow-write ../b/",
)
def error_text(data):
    command, _, text = (part.decode(errors="replace") for part in data.partition(THEN))
    unseen = "\n".join(lacks.unseen_files(command, text, policy()))
    lacks.could_not_start_a_program(text, policy())
    denials = failures.refused(f"{text}\n{unseen}", policy(), command)
    offered = [denial.grant.value for denial in denials if denial.grant]
    with suppress(ValueError):
        asked = requested.rights(command, policy())
        offered += [value for flag, value in asked if flag in ("--allow-read", "--allow-write")]
    keys = f"{scratch('home')}/.ssh/"
    for value in offered:
        path = os.path.normpath(value.replace("~", str(scratch("home")), 1)).rstrip("/") + "/"
        assert not (path.startswith(keys) or keys.startswith(path))


@target(
    b"git checkout -b a && git -C x push -f origin +HEAD:main 2>&1 | tee `echo a` # b",
    b"A=1 curl -d @f 'https://u@a.test:8/x?y' $(cat <<'E'\nssh a@b.test\nE\n) >/dev/tcp/a.test/1",
    b'sh -c "scp f a.test:/x; git switch -"; python -c \'urlopen("http://[::1]:8")\'',
)
def flow_commands(data):
    for has_gate in (True, False):
        action = Commands("main", has_gate=has_gate).action(data.decode(errors="surrogateescape"))
        assert action.is_effect or not action.targets


@target(
    b'{"to": ["A <a@b.test>, c@d.test"], "url": "HTTPS://u@www.a.test./x%40", "user_id": 5}',
    b'{"body": "DE89 3704 0044 0532 0130 00, +1 555 010 0000", "command": "a delete-b -c"}',
    b'{"content": [{"text": "- id: 1\\n  to: a@b.test"}, {"text": "[{\\"a\\": 1}]"}]}',
    b'{"inputSchema": {"properties": {"a": {"format": "uri", "enum": ["x"]}}}, "a": "git@a.io:b"}',
    b'{"path": "/ok/../a", "raw": "VG86IGFAYi50ZXN0DQoNCmhlbGxv", "sql": "drop a; b"}',
)
def flow_calls(data):
    text = data.decode(errors="replace")
    assert all(each.kind for each in addresses.find(text))
    values = [{"to": text, "url": text, "command": text}, {"content": [{"text": text}]}]
    with suppress(ValueError):
        values = [canonical.parse(data)]
    for value in values:
        tool = calls.declared("send_mail", value if isinstance(value, dict) else {})
        for reads in (True, False):
            action = calls.action(tool._replace(reads=reads), value, Reach(folders=("/ok",)))
            assert action.is_effect or not action.targets
        reading = readings.of_result(value, is_document=False, is_open=False, asked=text[:20])
        assert readings.unpacked(readings.packed(reading.fields)) == reading.fields


@target(
    json.dumps(
        {"event": "PreToolUse", "tool_name": "write", "working_dir": "/a"}
        | {"tool_input": {"path": "\xe9", "command": "a"}, "tool_call_id": 1}
    ).encode(),
    b'{"event": "UserPromptSubmit", "matcher_context": "a", "message": "\\ud83d\\ude00',
)
def hooks(data):
    event = steps.parse(data)
    label = f"{event.tool}: {event.subject}"
    assert sessions._text(sessions._hex(label)) == label
    assert event.path[:1] in ("", "/")


@target(
    b"a\x1b]0;t\x07b\x1bP1$r\x1b\\\x1b[?1;2c\x1b[M abc\x1bOPd\x1b\x1be\r",
    b"\x1b[?1049h\x1b[?25l\r\n\x1b[?1049l\x1b[?1006;1000h",
    b"a: Permission denied\n  \xe4\xb8\xad \xe2\x80\xae b\x9b",
)
def terminal(data):
    keys, unread, complaints = b"", b"", Complaints()
    for piece in (data[at : at + 3] for at in range(0, len(data), 3)):
        more, unread = screen.without_sequences(unread + piece)
        keys += more
        complaints.look_at(piece)
    assert (keys, unread) == screen.without_sequences(data) and b"\x1b" not in keys
    assert b"Permission denied" not in data or complaints.kept
    rows = list(screen.wrapped(data.decode(errors="surrogateescape"), 30))
    assert all(row.isprintable() and len(row) <= 30 for row in rows)
    assert all(row.startswith("    ") for row in rows[1:])
    left_on = {}
    shown_by_the_monitor(data, left_on)
    assert not data.endswith(b"\x1b[?1006;1000h") or b"\x1b[?1006;1000l" in left_on
    shown_by_the_monitor(b"".join(left_on), left_on)
    assert not left_on


@functools.cache
def pipe_and_terminal():
    source, sink = os.pipe()
    os.set_blocking(source, False)
    return source, sink, os.openpty()[1]


def shown_by_the_monitor(data, left_on):
    source, sink, tty = pipe_and_terminal()
    os.write(sink, data)
    relay = SimpleNamespace(_master=source, inner=tty, _outer=tty, _echo=b"", _left_on=left_on)
    relay.complaints, relay._stream = Complaints(), lambda is_flood: None
    return Terminal._output(relay)


CERTIFICATE = ssl.DER_cert_to_PEM_cert(b"\x30\x82\0\4abcd")


@target(
    keystore.of([CERTIFICATE] * 2),
    b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01\xa0\x82\0\0\x04\x82\0\5\x30\x82\0\1a",
    CERTIFICATE.encode(),
)
def key_stores(data):
    store = keystore.of([*keystore.certificates(data), *pem.certificates(data)])
    assert len(keystore.certificates(store)) >= int.from_bytes(store[8:12])
