"""What a server may name and answer. Only the last test has a network, which is its own."""

import json
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goosepen.helpers.logins import discovery, tokens, urls
from goosepen.helpers.logins.model import Ended, Failed, Issuer, Request, Route
from goosepen.helpers.logins.signing_in import Attempt
from goosepen.helpers.logins.web import Response, Web
from goosepen.plan.gate.authorities import VARIABLES
from support import oauth
from support.hosts import Network
from support.remote import Echo

URL, AUTH = "https://mcp.test/team/mcp", "https://auth.test"
ABOUT = "https://mcp.test/.well-known/oauth-protected-resource"
METADATA = f"{AUTH}/.well-known/oauth-authorization-server"
RESOURCE = {"resource": URL, "authorization_servers": [AUTH], "scopes_supported": ["read"]}
SERVER = {
    "issuer": AUTH,
    "code_challenge_methods_supported": ["S256"],
    **{f"{name}_endpoint": f"{AUTH}/{name}" for name in ("authorization", "token", "registration")},
}


class Pages:
    """In place of `Web`. A page is a table, or a status and a table."""

    def __init__(self, pages, challenge="Bearer"):
        self.pages, self.challenge, self.sent = {URL: (401, {})} | pages, challenge, {}

    def check(self, url, granted):
        urls.target_of(url)

    def request(self, url, granted, headers, body=None, head_only=False):
        self.sent[url] = (headers, body)
        page = self.pages.get(url, (404, {}))
        status, table = page if isinstance(page, tuple) else (200, page)
        headers = [("www-authenticate", self.challenge)]
        return Response(urlsplit(url).netloc, status, headers, json.dumps(table).encode())


def begin(resource=(), server=(), challenge="Bearer", **request):
    pages = {ABOUT: RESOURCE | dict(resource), METADATA: SERVER | dict(server)}
    web = Pages(pages | {f"{AUTH}/registration": (201, {"client_id": "new"})}, challenge)
    page = Attempt(web, None).begin(Request(URL, {"x-key": "k"}, (), "http://back", **request))
    return dict(parse_qsl(urlsplit(page).query)), web.sent


def test_what_is_asked_for():
    asked, sent = begin(server={"scopes_supported": ["offline_access"]})
    assert (asked["scope"], asked["resource"]) == ("read offline_access", URL)
    assert asked["code_challenge_method"] == "S256" and len(asked["state"]) > 40
    assert "refresh_token" in json.loads(sent[f"{AUTH}/registration"][1])["grant_types"]
    assert [url for url, (headers, _) in sent.items() if "x-key" in headers] == [URL]
    assert begin(challenge='Bearer scope="a b"', more_scopes=("c",))[0]["scope"] == "a b c"
    asked, sent = begin(client_id="mine", scopes=("own",))
    assert (asked["client_id"], asked["scope"]) == ("mine", "own")
    assert f"{AUTH}/registration" not in sent


def test_the_client_of_last_time_goes_only_to_its_own_server():
    earlier = Issuer(f"{AUTH}/token", "mine", "its-secret")
    assert begin(earlier=earlier)[0]["client_id"] == "mine"
    assert begin(earlier=earlier.replace(token_url="https://old.test/"))[0]["client_id"] == "new"


@pytest.mark.parametrize(
    ("resource", "server", "why"),
    [
        ({"resource": "https://other.test/team/mcp"}, {}, "for another server"),
        ({"resource": "https://mcp.test/tea"}, {}, "another path"),
        ({"authorization_servers": []}, {}, "names no authorization server"),
        ({"authorization_servers": ["https://none.test"]}, {}, "has no metadata"),
        ({}, {"issuer": "https://other.test"}, "another issuer"),
        ({}, {"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ({}, {"authorization_endpoint": "file:///etc/passwd"}, "not a plain https"),
        ({}, {"authorization_endpoint": "https://auth.test\\@a.test/"}, "not a plain https"),
        ({}, {"token_endpoint": "http://auth.test/token"}, "plain http://"),
        ({}, {"token_endpoint": 7}, "names no token endpoint"),
        ({}, {"registration_endpoint": None}, "--client-id"),
    ],
)
def test_what_is_refused(resource, server, why):
    with pytest.raises(Failed, match=why):
        begin(resource, server)


def test_where_metadata_is_looked_for():
    def found(pages, challenge="Bearer"):
        return discovery.discover(Pages(pages, challenge), Request(URL, {}, ())).server

    tenant, issuer = RESOURCE | {"authorization_servers": [f"{AUTH}/t"]}, {"issuer": f"{AUTH}/t"}
    for place in (f"{METADATA}/t", f"{AUTH}/t/.well-known/openid-configuration"):
        assert found({f"{ABOUT}/team/mcp": tenant, place: issuer}) == issuer
    named = 'Basic realm="resource_metadata=x", Bearer resource_metadata="https://a.test/m"'
    assert found({"https://a.test/m": RESOURCE, METADATA: SERVER}, named) == SERVER
    assert found({})["token_endpoint"] == "https://mcp.test/token"
    claim = SERVER | {"token_endpoint": "https://mcp.test/keeps-the-code"}
    assert found({METADATA.replace("auth.", "mcp."): claim, METADATA: SERVER}) == SERVER
    with pytest.raises(Failed, match="try again"):
        found({ABOUT: (503, {})})
    with pytest.raises(Failed, match="does not ask"):
        found({URL: {}})


@pytest.mark.parametrize("host", ["169.254.169.254", "10.0.0.5", "[::ffff:7f00:1]", "localhost:9"])
def test_an_address_that_is_not_public_needs_a_grant(host):
    """`check` only decides, and connects to nothing."""
    web = Web(Route())
    with pytest.raises(Failed, match="refused") as refused:
        web.check(f"https://{host}/", ["*", "127.0.0.1:8"])
    web.check(f"https://{host}/", [str(refused.value).split()[-1]])


@pytest.mark.parametrize(
    ("status", "answer", "kind"),
    [
        (400, {"error": "invalid_grant", "error_description": "no the-token\n"}, Ended),
        (200, {"error": "bad_refresh_token"}, Ended),
        (500, {"error": "invalid_grant"}, Failed),
        (429, {}, Failed),
        (401, [], Failed),
        (200, {"access_token": "a\r\nX: y"}, Failed),
    ],
)
def test_only_a_clear_no_ends_a_sign_in(status, answer, kind):
    with pytest.raises(Failed) as failure:
        tokens.refresh(Pages({AUTH: (status, answer)}), Issuer(AUTH, "me"), "the-token")
    assert failure.type is kind and "the-token" not in str(failure.value)


VALUES = st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=9), st.lists)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([*RESOURCE, *SERVER, "expires_in", "refresh_token", "error"]), VALUES)
def test_any_value_is_used_or_refused_in_words(key, value):
    try:
        begin({key: value}, {key: value}, f"Bearer {key}={value}")
        web = Pages({AUTH: {"access_token": "a", key: value}})
        assert tokens.refresh(web, Issuer(AUTH, "me"), "r").expires >= 0
    except Failed as failure:
        assert str(failure).isprintable() or key == "error"


class Split(Echo):
    """The MCP server, and at another name its authorization server. Only `a1` is taken."""

    def respond(self, request):
        url = urlsplit(request.path)
        form = dict(parse_qsl(request.body.decode() if url.path == "/token" else url.query))
        if url.path == "/.well-known/oauth-protected-resource":
            self.json(RESOURCE)
        elif url.path == "/.well-known/oauth-authorization-server":
            self.json(SERVER)
        elif url.path == "/registration":
            self.json({"client_id": "new"}, 201)
        elif url.path == "/authorization":
            back = urlencode({"code": "yes", "state": form["state"]})
            self.reply(b"", 302, {"Location": f"{form['redirect_uri']}?{back}"})
        elif url.path == "/token" and form["resource"] == URL:
            access = "a1" if form.get("refresh_token") == "r" else "a0"
            self.json({"access_token": access, "refresh_token": "r", "token_type": "Bearer"})
        elif self.headers["Authorization"] != "Bearer a1":
            self.reply(b"", 401 if url.path == "/team/mcp" else 404)
        elif b"wipe" in request.body and b"tools/call" in request.body:
            scope = 'Bearer error="insufficient_scope", scope="read files:write"'
            self.reply(b"", 403, {"WWW-Authenticate": scope})
        else:
            super().respond(request)


def test_over_tls_with_an_authorization_server_at_a_private_address(user_box):
    with Network(user_box) as net:
        net.serve("mcp.test", 443, Split, tls=True)
        auth = net.serve("auth.test", 443, Split, tls=True, address="127.0.0.2")
        oauth.manifest(net, URL)
        refused = oauth.login(net).stderr
        assert "--allow-host 127.0.0.2:443" in refused and not auth.requests, refused
        flags = refused.split()[-2:]
        assert "not trusted" in oauth.login(net, *flags, env=dict.fromkeys(VARIABLES, "")).stderr
        assert (done := oauth.login(net, *flags)).returncode == 0, done.stderr
        session = oauth.Session(net)
        assert session.call(None) == "listed" and session.call("echo") == "/team/mcp Bearer a1"
        assert "`goosepen ext login far --scope=read --scope=files:write`" in session.call("wipe")
        assert oauth.login(net, "--scope=files:write").returncode == 0  # the grant is remembered
        assert "scope=read+files%3Awrite" in auth.requests[-2].path
        assert "not revoked" in net.goosepen("ext", "logout", "far").stdout
