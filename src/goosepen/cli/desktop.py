"""`goosepen desktop`: a sandboxed backend for Goose Desktop."""

import os
import socket
import sys

from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.base.messages import say
from goosepen.cli import flags, output
from goosepen.cli.parser import Parser
from goosepen.policy import hosts
from goosepen.policy.model import OFF
from goosepen.policy.sources import gather
from goosepen.tools.goose import desktop

HELP = """\
usage: goosepen desktop [--port PORT] [POLICY FLAGS] [-- DESKTOP [ARGUMENT]...]
       goosepen desktop [--port PORT] --settings

Starts Goose in a sandbox for this project, as an external backend for Goose Desktop. It runs until
you stop it. Give Desktop's program, and that is started with the backend's address and key. Or else
enter in Desktop's settings, once, what --settings prints.

{flags}

examples:
  goosepen desktop
  goosepen desktop --settings
  goosepen desktop --sandbox-profile restrictive-closed -- /usr/lib/goose/Goose"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_argument("--port", default="3284", help="on 127.0.0.1 (default: 3284)")
    parser.add_switch("--settings", "only print what to enter in Desktop, with the secret key")
    parser.add_policy_flags()
    args = parser.read(arguments)
    if not (args.port.isdecimal() and 0 < int(args.port) < 65536):
        raise Refused("--port takes a number from 1 to 65535")
    options = flags.options(args.policy)
    if options.method == OFF:
        raise Refused("Goose Desktop needs no backend from goosepen to run with no sandbox")
    sources = gather(options, os.environ, current_folder())
    backend = desktop.Backend(desktop.identity(sources.folders), int(args.port), sources.folder)
    if args.settings:
        output.table(backend.settings(), indent="")
        return 0
    _check_free(backend.port)
    if args.operands:
        backend.start_when_ready(args.operands)
    else:
        say(
            f"starting a backend for Goose Desktop at {backend.url}, for {sources.folder}",
            f"`goosepen desktop --settings --port {backend.port}` prints what to enter in Desktop",
        )
    policy = [
        flag if flag in flags.SWITCHES and not value else f"{flag}={value}"
        for flag, values in ({"--sandbox": [""]} | args.policy).items()
        for value in values
    ]
    start = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
    command = [*start, "goose", *policy, *backend.arguments()]
    return os.execve(sys.executable, command, os.environ | backend.variables())


def _check_free(port: int) -> None:
    try:
        socket.create_server((hosts.LOCALHOST_ADDRESSES[0], port)).close()
    except OSError as error:
        raise Refused(
            f"cannot use port {port} ({os.strerror(error.errno or 0)}); stop the other backend,"
            " or choose another with --port"
        ) from None
