"""`goosepen secret`: the secrets that manifests can name. No message quotes an argument that
might be a value."""

import getpass
import os
import sys

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.parser import Parser
from goosepen.plan.secrets import ring, store
from goosepen.policy import folders as user_folders
from goosepen.policy.folders import Folders

HELP = """\
usage: goosepen secret set [--no-keyring] NAME
       goosepen secret list [--json]
       goosepen secret remove NAME

Keeps secrets in the OS keyring, or where there is none, in a file that only you can read. An
extension gets only those that its manifest names.

  set            asks for the value, or reads it from a pipe; it is never an argument
  --no-keyring   use the file even if there is a keyring
  list           shows names, never values

examples:
  goosepen secret set GITHUB_TOKEN
  goosepen secret set --no-keyring API_TOKEN < token.txt
  goosepen secret list --json
  goosepen secret remove GITHUB_TOKEN"""

_LONGEST_LINE = 4095  # bytes; a terminal drops the rest without a word
# Each action's switch, and how many operands it takes.
SUBCOMMANDS = {"set": ("--no-keyring", 1), "list": ("--json", 0), "remove": (None, 1)}
_USAGE = (
    "usage: goosepen secret set [--no-keyring] NAME | list [--json] | remove NAME. A value is "
    "typed at the prompt or piped in, and is never an argument"
)


def main(arguments: list[str]) -> int:
    if arguments[:1] in ([], ["help"]) or {"--help", "-h"} & {*arguments}:
        print(HELP)
        return 0
    action, *rest = arguments
    try:
        switch, operands = SUBCOMMANDS[action]
        parser = Parser(HELP)
        if switch:
            parser.add_argument(switch, action="store_true")
        args = parser.read(rest)
    except (KeyError, Refused):
        raise Refused(_USAGE) from None
    if len(args.operands) != operands:
        raise Refused(_USAGE)
    folders = user_folders.find(os.environ)
    if action == "set":
        _set(args.operands[0], folders, args.no_keyring)
    elif action == "list":
        _list(store.listed(folders), args.json)
    elif store.remove(args.operands[0], folders):
        output.line(f"removed {args.operands[0]}")
    else:
        raise Refused("there is no secret of that name; see `goosepen secret list`")
    return 0


def _set(name: str, folders: Folders, in_file: bool) -> None:
    store.check_name(name)
    before = store.listed(folders).get(name)
    place = store.put(name, _value(name), folders, in_file=in_file)
    if place == store.KEYRING:
        output.line(f"stored {name} in the keyring")
        return
    output.line(f"stored {name} in {store.path(folders)}, unencrypted; only you can read it")
    if before == store.KEYRING:
        try:
            ring.remove(name)
        except (ring.Absent, Refused):
            output.line(
                "its old value stays in the keyring, which is locked or out of reach. Remove it "
                f"from your desktop session: `keyring del {ring.SERVICE} {name}`"
            )


def _list(places: dict[str, str], as_json: bool) -> None:
    if as_json:
        output.as_json([{"name": name, "in": place} for name, place in places.items()])
    elif places:
        output.table([["NAME", "IN"], *places.items()], "")
    else:
        output.line("no secret is stored")


def _value(name: str) -> str:
    try:
        if os.isatty(0):
            typed = getpass.getpass(f"Value of {name} (not shown): ")
            if len(typed.encode()) >= _LONGEST_LINE:
                raise Refused("the terminal may have cut that value short; pipe it in")
            return typed
        data = sys.stdin.buffer.read(store.LONGEST_VALUE + 3)  # too long even without a line end
        return (data[:-2] if data.endswith(b"\r\n") else data.removesuffix(b"\n")).decode()
    except EOFError:
        return ""
    except UnicodeError:
        raise Refused("a secret must be UTF-8 text; encode other data, as with base64") from None
