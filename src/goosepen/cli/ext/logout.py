"""`goosepen ext logout`: forget a remote extension's tokens, and have its server revoke them."""

import os

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.ext import shared
from goosepen.cli.parser import Parser
from goosepen.helpers.logins.model import Failed
from goosepen.plan import gate
from goosepen.plan.extensions import Configured, inventory, launch, logins, remote
from goosepen.plan.extensions.places import Places
from goosepen.tools.logins import revoke, sign_out

HELP = """\
usage: goosepen ext logout NAME

Deletes the OAuth tokens of the remote extension NAME, and asks its server to revoke them. Sessions
that are running send no token from their next request on.

{flags}

examples:
  goosepen ext logout wiki"""


def main(arguments: list[str]) -> int:
    name, places = shared.one_name(Parser(HELP).read(arguments), "logout"), shared.here()
    folders, client = places.sources.folders, shared.of_goose(places.sources).get(name)
    if isinstance(client, Configured):
        name = launch.wrapped_name(client.command) or name
    folder = logins.folder_of(name, folders)
    if not (os.path.isdir(folder) or inventory.entry(name, client, places).is_remote):
        raise Refused(f"there is no remote extension {name!r}; see `goosepen ext list`")
    forget_tokens(name, places)
    return 0


def forget_tokens(name: str, places: Places) -> None:
    if (login := sign_out(logins.folder_of(name, places.sources.folders))) is None:
        output.line(f"goosepen has no tokens for {name}, and will use none that Goose has stored")
        return
    try:
        issuer = remote.launch(name, None, Configured((), url=login.issuer.token_url))
        revoke(login, gate.route(remote.policy_for(issuer, places)))
    except (Failed, Refused) as error:
        output.line(f"signed out of {name}; its tokens are deleted here, but not revoked: {error}")
    else:
        output.line(f"signed out of {name}; its tokens are deleted and revoked")
