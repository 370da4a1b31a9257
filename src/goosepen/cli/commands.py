"""The list of commands, and finding the one that was typed."""

from goosepen.base.errors import Refused

COMMANDS = {
    "run": "run a command in a pen",
    "goose": "run Goose, in a pen if --sandbox is given",
    "agent": "run Claude Code, Codex, Gemini CLI, OpenCode or another agent in pens",
    "desktop": "start a sandboxed backend for Goose Desktop",
    "diff": "show what a session changed",
    "undo": "take back what a session changed",
    "redo": "reverse the latest undo",
    "clean": "show and free checkpoints, caches and installs",
    "explain": "show the policy, where each part came from, or the verdict on a path",
    "doctor": "show what this machine supports, and test each guarantee",
    "ext": "add, list and run extensions, each in a pen of its own",
    "secret": "keep the secrets that extensions' manifests name",
    "ask": "answer the questions of sessions that have no terminal",
    "allow": "give a running session more rights, or all later ones",
    "request": "how a model asks you for a right",
    "audit": "examine an extension's code without running it",
    "lock": "record the hashes of the agent and every extension",
    "verify": "name what has changed since the lock",
    "incident": "freeze a suspect agent, capture evidence, and list what to rotate",
    "learn": "run a command, and print the smallest policy that it needs",
    "ps": "list the running sessions",
    "log": "show what a session did, and what it was refused",
    "approve": "apply held changes, and approve a project's settings, plugins and recipes",
    "completion": "print a shell's completion script",
}
_GROUPS = ("ext", "incident", "goose")


def dispatch(name: str, rest: list[str]) -> int:
    if name == "help" and rest:  # the word after `run` or `learn` would be a command to run
        name, rest = rest[0], [*(rest[1:2] if rest[0] in _GROUPS else ()), "--help"]
    if name in COMMANDS:
        try:
            status: int = __import__(f"goosepen.cli.{name}", fromlist=["main"]).main(rest)
        except SystemExit:  # argparse has printed the help
            return 0
        return status
    if name in ("--version", "-V"):
        from goosepen.base.version import __version__

        print(f"goosepen {__version__}")
    elif name in ("--help", "-h", "help"):
        print("goosepen confines AI agents and their commands at kernel level.\n")
        print("usage: goosepen COMMAND [ARGUMENTS]\n")
        print("\n".join(f"  {command:10} {what}" for command, what in COMMANDS.items()))
        print("\nStart with `goosepen doctor`, then try `goosepen run -- sh` in a project.")
        print("Each command has --help, with examples. --version prints the version.")
    else:
        raise unknown_command(name, COMMANDS)
    return 0


def unknown_command(name: str, known: dict[str, str], group: str = "") -> Refused:
    from difflib import get_close_matches

    near = get_close_matches(name.lower(), known, n=1)
    hint = f"did you mean {near[0]}?" if near else f"the commands are {', '.join(known)}"
    return Refused(f"unknown command {f'{group} {name}'.strip()!r}; {hint}")
