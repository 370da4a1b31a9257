"""`goosepen ext`: extensions, their manifests and their pens. One module for each subcommand."""

from goosepen.cli.commands import unknown_command

SUBCOMMANDS = {
    "add": "install or name an extension, and grant it what it needs",
    "list": "every extension, with its version, permissions and state",
    "show": "one extension's permissions in plain words",
    "run": "start one in its pen, on stdio, for any MCP client",
    "approve": "approve its changed tools, or a manifest that is linked in from elsewhere",
    "login": "sign in to a remote one with OAuth",
    "logout": "delete and revoke its tokens",
    "outdated": "which have a newer version, and what that would change",
    "upgrade": "move one to its newest version",
    "sync": "give a manifest the command that its client's config now has",
    "share": "put its manifest and its hashes into the project, for your team",
    "remove": "forget one, and delete its install",
    "protect": "make other clients start their servers through goosepen",
    "restore": "undo protect",
}


def main(arguments: list[str]) -> int:
    name, *rest = arguments or ["--help"]
    if name in SUBCOMMANDS:
        status: int = __import__(f"{__name__}.{name}", fromlist=["main"]).main(rest)
        return status
    if name not in ("--help", "-h", "help"):
        raise unknown_command(name, SUBCOMMANDS, "ext")
    print("usage: goosepen ext COMMAND [ARGUMENTS]\n")
    print("Each extension runs in a pen of its own, with only what its manifest grants.\n")
    print("\n".join(f"  {command:9} {what}" for command, what in SUBCOMMANDS.items()))
    print("\nexamples:\n  goosepen ext add time\n  goosepen ext list")
    return 0
