"""`goosepen ext login`: sign in to a remote extension with OAuth."""

import os
import sys
import threading
import webbrowser
from argparse import Namespace
from urllib.parse import urlsplit

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.ext import shared
from goosepen.cli.parser import Parser
from goosepen.helpers.logins import store
from goosepen.helpers.logins.model import Failed, Request
from goosepen.plan import gate
from goosepen.plan.extensions import launch, logins, managed, remote, shelf
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.plan.goose import remotes
from goosepen.plan.secrets import store as secrets
from goosepen.policy import hosts
from goosepen.tools.logins import sign_in

HELP = """\
usage: goosepen ext login NAME [FLAGS]

Signs in to the remote extension NAME with OAuth, in your browser. goosepen keeps the tokens outside
every pen, and renews them. `goosepen ext list` shows who is signed in.

{flags}

examples:
  goosepen ext login wiki
  goosepen ext login wiki --client-id my-app --port 8456"""

_PORT_SETTING = "GOOSE_OAUTH_CALLBACK_PORT"
_HAS_BROWSER = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")  # else Python would start one for text


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_argument("--client-id", metavar="ID", help="a client that you have made there")
    parser.add_argument("--client-secret", metavar="NAME", help="the name of that client's secret")
    parser.add_argument("--port", metavar="PORT", help="of 127.0.0.1, to which the browser returns")
    parser.add_repeated("--scope", "SCOPE", "ask for this scope too")
    parser.add_repeated("--allow-host", "HOST", "a private address that the sign-in may use")
    parser.add_switch("--no-browser", "only print the address to open")
    args = parser.read(arguments)
    name, places = shared.one_name(args, "login"), shared.here()
    try:
        chosen = _chosen(name, places)
        policy, request = remote.for_login(chosen, places)
        folder = logins.folder_of(chosen.name, policy.folders)
        sign_in(
            folder,
            logins.audience(remote.url_of(chosen, places)),
            _with_flags(request, args, places),
            gate.route(policy),
            _port(args.port),
            lambda page: _visit(page, urlsplit(request.url).netloc, args),
        )
    except (Failed, Refused) as error:
        raise Refused(f"no sign-in to {name} was made: {error}") from None
    if status := logins.status(chosen.name, None, policy.folders):
        output.line(f"{name}: {status.state}{status.detail}")
    output.line(f"the tokens are in {store.path(folder)}, unencrypted; only you can read it")
    return 0


def _chosen(name: str, places: Places) -> Launch:
    folders = places.sources.folders
    client = shared.of_goose(places.sources).get(name)
    if isinstance(client, str):
        raise Refused("it is behind a unix socket, which goosepen cannot reach")
    if client and client.url:
        client = remotes.with_secrets(client, places.sources.environment)
    elif client is None and not shelf.has(name, folders):
        if (client := logins.wanted(name, folders)) is None:
            add = f"goosepen ext add {shelf.checked(name)} URL"
            raise Refused(f"there is no such extension; add it with `{add}`")
        if remote.names_in(client.url or ""):
            raise Refused(
                f"its URL holds a secret; add it with `goosepen ext add {name} URL` first"
            )
    chosen = launch.choose(name, client, places)
    if not chosen.url:
        raise Refused("it is a program on this machine, and only a server at a URL has a sign-in")
    managed.check((), chosen.url)
    return chosen


def _with_flags(request: Request, args: Namespace, places: Places) -> Request:
    granted = [str(hosts.parse(text, "--allow-host")) for text in args.allow_host]
    scopes = tuple(" ".join(args.scope).split())
    request = request.replace(hosts=(*request.hosts, *granted), more_scopes=scopes)
    if args.client_id:
        request = request.replace(client_id=args.client_id, client_secret="")
    if name := args.client_secret:
        secrets.check_name(name)
        if not request.client_id:
            raise Refused("--client-secret goes with --client-id")
        if not (value := secrets.get(name, places.sources.folders) or os.environ.get(name)):
            raise Refused("--client-secret takes a name that you gave to `goosepen secret set`")
        request = request.replace(client_secret=value)
    return request


def _port(flag: str | None) -> int:
    text = flag or os.environ.get(_PORT_SETTING, "")
    try:
        return hosts.parse_port(text) if text not in ("", "0") else 0
    except hosts.BadHost as error:
        raise Refused(f"{'--port' if flag else _PORT_SETTING}: {error}") from None


def _visit(page: str, server: str, args: Namespace) -> None:
    opens = not args.no_browser and (sys.platform == "darwin" or any(map(os.getenv, _HAS_BROWSER)))
    how = "your browser is opening" if opens else "open"
    output.line(f"To sign in to {server}, {how} this page of {urlsplit(page).netloc}:")
    output.line(f"  {page}")
    if os.isatty(0):
        output.line("If the browser is on another machine, paste here the address that it ends at.")
    sys.stdout.flush()
    if opens:  # the command in $BROWSER may not return until the browser is closed
        threading.Thread(target=webbrowser.open, args=(page,), daemon=True).start()
