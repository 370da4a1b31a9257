"""Which requests a narrow rule allows, and whose credentials a request has. All are decisions."""

import base64
import gzip
import random

import pytest

from goosepen.base.errors import Refused
from goosepen.helpers.gate import git, keystore, limits, pem, requests
from goosepen.helpers.gate.config import digest
from goosepen.helpers.gate.credentials import Credentials
from goosepen.helpers.gate.heads import Head
from goosepen.policy import hosts, scopes
from goosepen.policy.hosts import Target
from support.hosts import Authority

TARGET, OLD, NEW, ZERO = Target("a.test", 443), "1" * 40, "2" * 40, "0" * 40
STAND_IN, THEIRS, GIVEN = "goosepen_stand_in_" + "0f" * 16, "sk-" + "x7" * 16, "own9" * 8
JSON, PUSH = "Content-Type: application/json", "POST /me/app.git/git-receive-pack"


def head_of(text, body=b""):
    line, *headers = text.split(" | ")
    headers += [f"Content-Length: {len(body)}"] if body else []
    return Head("\r\n".join([f"{line} HTTP/1.1", "Host: a.test", *headers, "", ""]).encode())


def request_of(text, body=b""):
    head = head_of(text, body)
    request = requests.of(head, head.onward(TARGET))
    if request.git[0] in (scopes.PUSH, scopes.LFS_BATCH):
        return requests.with_body(request, head, body)[0]
    return request


def rules_of(scope):
    return [hosts.parse(f"a.test{each}", "test") for each in scope.split()]


def lines(*texts):
    return b"".join(b"%04x%b" % (len(text) + 4, text.encode()) for text in texts) + b"0000PACK"


@pytest.mark.parametrize(
    "text",
    [
        *("a.test:read", "a.test:8443/v1/*/issues:GET,POST", "*:read", "[fd00::5]:read"),
        *("localhost:3000-3999/api", "a.test/me/app:read,push=agent/*,refs/tags/v*"),
        *("a.test/v1/m:generate:POST", "a.test:any-login", "[fd00::a]:8443/x:clone"),
    ],
)
def test_a_rule_is_shown_as_it_is_written(text):
    assert str(hosts.parse(text, "test")) == text
    if not text.startswith("*"):
        assert str(hosts.parse_secret(f"KEY@{text}", "test")) == f"KEY@{text}"


@pytest.mark.parametrize(
    "text",
    [
        *("a.test:22/me/app:clone", "a.test:9418:read", "a.test:raed", "a.test:get", "a.test/"),
        *("a.test/a/../b", "a.test/a*", "a.test/a?b", "a.test:push=main", "a.test/a:push="),
        *("a.test/a:push", "a.test/v1/m:generate", "10.0.0.0/8", "a.test/a:", "a.test:read,"),
        *("a.test:read/a", "a.test/" + "a" * 500, "a.test/a:readpush=b"),
    ],
)
def test_a_rule_that_is_unclear_or_cannot_be_enforced_is_refused(text):
    with pytest.raises(Refused):
        hosts.parse(text, "test")


CASES = [  # the rules, the requests that they allow, and those that they do not
    (":read", ["GET /a/../b?c", "HEAD /", "OPTIONS *"],
     ["POST /", "get /", "GET / | Content-Length: 1", "GET / | Upgrade: websocket",
      "GET /?_method=delete", "GET /?a;%5Fmethod=PUT", "GET / | X_HTTP_Method_Override: PUT"]),
    ("/v1/*/issues:GET,POST", ["GET /v1/a/issues", "POST /v1/a/%69ssues/7/?q=../.."],
     ["PUT /v1/a/issues", "GET /v1/a/issuesX", "GET /V1/a/issues", "GET /v1//issues",
      "GET /v1/a%2Fb/issues", "GET /v1/a%252Fb/issues", "GET /v1/;a/issues", "GET /v1/../issues",
      "POST /v1/a/issues | X-HTTP-Method: DELETE", "GET /v1/a/issues | X-Original-URL: /admin"]),
    ("/a", ["DELETE /a/b%2Fc", "GET /a/.well-known", "GET /a/caf%C3%A9%20b", "GET /a/100%25"],
     [f"GET /a/{dots}/b" for dots in ("..", ".", "%2e%2E", "%252e%252e", "..;x", "..%20", "b\\..",
      "b%2f..%2f..", "%c0%ae%c0%ae", "%ef%bc%8e%ef%bc%8e", "%u002e%u002e", "..%00", "..%3f", "#")]),
    ("/p/me%2Fapp", ["GET /p/me%2fapp/x"], ["GET /p/me/app", "GET /p/me%2Fapp%2Fx"]),
    (":read,audit", [f"POST /npm/-/npm/v1/security/advisories/bulk | {JSON}"],
     ["POST /-/npm/v1/security/audits", f"PUT /-/npm/v1/security/audits | {JSON}",
      f"POST /-/npm/v1/security/audits?:action=file_upload | {JSON}", f"PUT /greet | {JSON}"]),
    ("/me/app:clone", ["GET /me/app/info/refs?service=git-upload-pack",
      "POST /me/app.git/git-upload-pack", f"GET /me/app.git/info/lfs/objects/{'a' * 64}"],
     ["POST /me/app2/git-upload-pack", "POST /me/app/x/git-upload-pack", "GET /me/app/settings",
      "POST /me/app/git-upload-pack?service=git-receive-pack",
      f"PUT /me/app.git/info/lfs/objects/{'a' * 64}"]),
    (":clone", ["POST /any/app.git/git-upload-pack"],
     ["POST /me/app.git/git-receive-pack?x=/git-upload-pack?", "POST /api?/git-upload-pack?",
      "POST /api;/git-upload-pack", "GET /me/settings?/info/lfs/locks?"]),
]  # fmt: skip


@pytest.mark.parametrize(("scope", "allowed", "refused"), CASES, ids=[case[0] for case in CASES])
def test_requests_are_judged_as_any_server_might_read_them(scope, allowed, refused):
    rules = rules_of(scope)
    assert [t for t in allowed + refused if scopes.allows(rules, request_of(t))] == allowed
    for request in map(request_of, refused):
        if offer := scopes.why_not(rules, request, TARGET)[1]:
            assert scopes.allows([*rules, hosts.parse(offer, "test")], request), offer


def test_a_refusal_quotes_no_query_and_nothing_like_a_key():
    request = request_of(f"POST /hooks/{THEIRS}/x?secret=abc")
    assert scopes.why_not(rules_of(":read"), request, TARGET) == (
        "no rule grants this POST: it is granted only as a.test:read",
        "a.test/hooks:POST",
    )


def test_a_push_is_allowed_only_if_each_of_its_changes_is():
    def allows(body, more=""):
        rules = rules_of("/me/app:push=agent/* /me/app.git:push=refs/tags/v* /me/b:push=*")
        return scopes.allows(rules, request_of(PUSH + more, body))

    good, main = f"{OLD} {NEW} refs/heads/agent/a/b", f"{OLD} {NEW} refs/heads/main"
    assert allows(lines(f"shallow {OLD}\n", f"{good}\0 atomic", f"{ZERO} {NEW} refs/tags/v1"))
    assert allows(b"0000") and allows(gzip.compress(lines(good)), " | Content-Encoding: gzip")
    for body in (
        *(lines(good, main), lines(good.replace(NEW, ZERO)), lines(good + "/../../../main")),
        *(lines(good.replace("heads", "tags")), lines(f"{good}\n{main}"), lines(good)[:-8]),
        *(lines(f"{good}\0push-options"), lines("push-cert\0", main), b"0001" + lines(good)),
        gzip.compress(lines(good)),
    ):
        assert not allows(body), body
    assert not allows(lines(good), " | Content-Encoding: br")
    assert not allows(gzip.compress(lines(*[good] * 11000)), " | Content-Encoding: gzip")


def test_a_damaged_push_is_read_or_refused():
    chance, body = random.Random(1), lines(f"{OLD} {NEW} refs/heads/a\0atomic", f"shallow {OLD}")
    for _ in range(2000):
        at = chance.randrange(len(body))
        damaged = body[:at] + chance.randbytes(chance.randrange(3)) + body[at + 1 :]
        try:
            found = git.push(damaged)
        except git.Unreadable:
            continue
        assert not found or all(u.ref.encode("latin-1") in damaged for u in found.updates)


def test_lfs_uploads_need_a_rule_for_pushes():
    def allows(scope, body):
        return scopes.allows(rules_of(scope), request_of("POST /a/info/lfs/objects/batch", body))

    assert allows("/a:clone", b'{"operation": "download"}')
    for body in (b'{"operation": "upload"}', b'{"operation": "download", "Operation": "upload"}'):
        assert allows("/a:push=b", body) and not allows("/a:clone", body)


def foreign(text, credentials=None):
    head = head_of(text)
    headers, credentials = head.onward(TARGET), credentials or Credentials([digest(GIVEN)])
    return credentials.foreign("a.test", requests.of(head, headers), headers, [STAND_IN])


def basic(login):
    return f"GET / | Authorization: Basic {base64.b64encode(login.encode()).decode()}"


@pytest.mark.parametrize(
    "place",
    [
        *("GET / | Authorization: Bearer {}", "GET / | x_api_key: {}", "GET / | PRIVATE-TOKEN: {}"),
        *("GET / | X-Goog-Api-Key: {}", "GET / | Cookie: a=b; sid={}", "GET /?key={}"),
        *("GET /?a;%61ccess_token={}", "PUT /?X-Amz-Credential={}", "GET / | X-Auth-Key: {}"),
        "GET / | Sec-WebSocket-Protocol: realtime, insecure-api-key.{}",
        f"GET / | Authorization: Bearer {STAND_IN} | Authorization: Bearer {{}}",
        f"GET / | Authorization: Bearer {{}}, {STAND_IN}",
    ],
)
def test_someone_elses_credentials_are_found(place):
    assert foreign(place.format(THEIRS)) and not foreign(place.format(STAND_IN))


def test_basic_logins_and_what_is_no_login():
    assert all(foreign(basic(login)) for login in ("eve:pw", f"{THEIRS}:{STAND_IN}", f"{THEIRS}:"))
    for text in (
        *(basic(f"me@a.test:{STAND_IN}"), basic(f"{STAND_IN}:x-oauth-basic"), basic(f"me:{GIVEN}")),
        *(f"GET / | X-Api-Key: {GIVEN}", "GET / | Authorization: Bearer", "GET /?key=PROJ-7"),
        *(f"GET /?pageToken={THEIRS}&sig={THEIRS}", f"POST / | Idempotency-Key: {THEIRS}"),
        *(f"GET / | Mcp-Session-Id: {THEIRS}", "GET / | npm-auth-type: web | Cookie: theme=dark"),
    ):
        assert not foreign(text), text


def test_what_the_host_hands_out_counts_only_after_a_request_with_the_secret():
    known = Credentials([])
    mine = [(b"set-cookie", f"a={THEIRS}; Secure".encode()), (b"location", b"/?token=" + b"7" * 20)]
    known.learn("a.test", mine, had_secret=True)
    known.learn("a.test", [(b"set-cookie", f"b={THEIRS}".encode())], had_secret=False)
    both = f"a={THEIRS}; b={THEIRS}"
    assert not foreign(f"GET /?token={'7' * 20} | Cookie: {both}", known)
    sent = known.without_strange_cookies("a.test", [(b"Cookie", both.encode())])
    assert sent == [(b"Cookie", f"a={THEIRS}".encode())]
    flood = [(b"set-cookie", b"c=%d" % number) for number in range(limits.ISSUED)]
    known.learn("a.test", flood, had_secret=True)
    assert foreign(f"GET / | Cookie: a={THEIRS}", known)


def test_javas_store_is_read_as_it_is_written(tmp_path):
    listed = pem.certificates(Authority(tmp_path / "authority.pem").path.read_bytes())
    assert keystore.certificates(keystore.of([pem.of("AAAA"), *listed, pem.of("A")])) == listed
