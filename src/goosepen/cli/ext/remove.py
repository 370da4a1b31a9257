"""`goosepen ext remove`: forget a manifest, and delete an install that nothing else uses."""

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.ext import logout, shared
from goosepen.cli.parser import Parser
from goosepen.helpers.journal import pins
from goosepen.plan.extensions import inventory, logins, shelf
from goosepen.plan.extensions.places import Places
from goosepen.policy import allowed
from goosepen.policy.sources import Sources

HELP = """\
usage: goosepen ext remove NAME

Deletes NAME's manifest, pins and sign-in, and its install if nothing else uses that. Its secrets,
the files that it wrote and your clients' configs stay as they are.

{flags}

examples:
  goosepen ext remove git"""


def main(arguments: list[str]) -> int:
    args = Parser(HELP).read(arguments)
    forget(shared.one_name(args, "remove"), shared.here().sources)
    return 0


def forget(name: str, sources: Sources) -> None:
    folders, client = sources.folders, shared.of_goose(sources)
    if had_pins := pins.forget(name, folders):
        output.line(f"removed the pins of {name}")
    if rights := allowed.remove(folders, lambda owner, _: allowed.is_of_extension(owner, name)):
        output.line(f"took back what {name} was always allowed")
    status = logins.status(name, None, folders)
    if had_tokens := status is not None and status.state not in (logins.SIGNED_OUT, logins.WANTED):
        logout.forget_tokens(name, Places(sources))
    if not shelf.has(name, folders):
        if had_pins or rights or had_tokens:
            return
        raise Refused(f"{name!r} has no manifest to remove; see `goosepen ext list`")
    try:
        old = shelf.load(name, folders)[0]
    except Refused:
        old = None  # a broken manifest can be removed too
    shelf.remove(name, folders)
    output.line(f"removed {shelf.path_of(name, folders)}")
    if installed := inventory.tidy(old, folders, client):
        output.line(f"removed {installed.name} {installed.version}")
    if name in client:
        output.line(f"Goose's config still has {name}")
