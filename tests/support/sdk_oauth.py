"""An MCP server that is its own authorization server, both by the official SDK: sdk_oauth.py

It prints its port. Whoever comes to sign in is let in. As strict servers do, it takes a refresh
token once, and ends the whole sign-in if one comes again. A POST to /control changes its settings,
and returns what it has seen.
"""

import secrets
import socket
import time

import anyio
import uvicorn
from mcp.server.auth import provider as sdk
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.requests import Request
from starlette.responses import JSONResponse

USUAL = {
    "life": 3600,  # of an access token, as the client is told
    "refreshes": True,
    "rotates": True,
    "delay": 0,  # between retiring a refresh token and answering
    "down": None,  # a status for the token endpoint
    "deaf": False,  # it takes no access token at all
    "denies": False,
    "registers": True,
}
settings, seen, issued = dict(USUAL), [], []
listener = socket.create_server(("127.0.0.1", 0))
TOP = f"http://127.0.0.1:{listener.getsockname()[1]}"


class Provider:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh, self.spent = {}, {}, {}, {}, set()

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        if not settings["registers"]:
            raise sdk.RegistrationError("invalid_client_metadata", "by invitation only")
        seen.append("register")
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if settings["denies"]:
            raise sdk.AuthorizeError("access_denied", "not today")
        code, given = secrets.token_hex(), params.model_dump(exclude={"state"})
        self.codes[code] = sdk.AuthorizationCode(
            code=code, expires_at=time.time() + 60, client_id=client.client_id, **given
        )
        back = {"code": code, "state": params.state, "iss": TOP}
        return sdk.construct_redirect_uri(str(params.redirect_uri), **back)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        seen.append("code")
        renews = "refresh_token" in client.grant_types
        renews &= "offline_access" in authorization_code.scopes
        return self.issue(authorization_code, renews and settings["refreshes"])

    async def load_refresh_token(self, client, refresh_token):
        if refresh_token in self.spent:
            seen.append("reuse")
            self.access.clear()
            self.refresh.clear()
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        seen.append("refresh")
        if settings["rotates"]:
            self.spent.add(self.refresh.pop(refresh_token.token).token)
        await anyio.sleep(settings["delay"])
        return self.issue(refresh_token, settings["rotates"])

    async def load_access_token(self, token):
        return None if settings["deaf"] else self.access.get(token)

    async def revoke_token(self, token):
        seen.append("revoke")
        self.access.pop(token.token, None)
        self.refresh.pop(token.token, None)

    def issue(self, grant, renews):
        about = grant.model_dump(include={"client_id", "scopes", "resource"})
        access, refresh = secrets.token_hex(), secrets.token_hex() if renews else None
        self.access[access] = sdk.AccessToken(token=access, **about)
        if refresh:
            self.refresh[refresh] = sdk.RefreshToken(token=refresh, **about)
        issued.extend(filter(None, (access, refresh)))
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=settings["life"])


provider = Provider()
scopes = ["read", "write", "offline_access"]
auth = AuthSettings(
    issuer_url=TOP,
    resource_server_url=f"{TOP}/mcp",
    validate_token_resource=True,
    required_scopes=["read"],
    client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=scopes),
    revocation_options=RevocationOptions(enabled=True),
)
server = MCPServer("guarded", auth_server_provider=provider, auth=auth, log_level="CRITICAL")


@server.tool()
def whoami() -> str:
    token = get_access_token()
    return f"{' '.join(token.scopes)}: {token.token}"


@server.tool()
def expire() -> str:
    """Every access token stops working."""
    provider.access.clear()
    return "expired"


@server.tool()
def banish() -> str:
    """Every token stops working."""
    provider.access.clear()
    provider.refresh.clear()
    return "banished"


async def control(request):
    asked = await request.json()
    if asked.pop("reset", False):
        provider.__init__()
        settings.update(USUAL)
        del seen[:], issued[:]
    if asked.pop("expire", False):
        provider.access.clear()
    if client := asked.pop("client", None):
        provider.clients[client["client_id"]] = OAuthClientInformationFull(**client)
    settings.update(asked)
    return JSONResponse({"seen": seen, "issued": issued})


inner = server.streamable_http_app()


async def app(scope, receive, send):
    if scope.get("path") == "/control":
        await (await control(Request(scope, receive)))(scope, receive, send)
    elif scope.get("path") == "/token" and settings["down"]:
        seen.append("down")
        await JSONResponse({"error": "temporarily_unavailable"}, settings["down"])(
            scope, None, send
        )
    else:
        await inner(scope, receive, send)


print(listener.getsockname()[1], flush=True)
config = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=0, interface="asgi3")
uvicorn.Server(config).run([listener])
