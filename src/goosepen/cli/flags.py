"""The policy flags, and the reading of flags for `run`, `goose` and `ext run`.

`argparse` alone would take a fifth of the time that a run has for starting. The other commands use
it, through `cli.parser`. No flag may be abbreviated.
"""

from __future__ import annotations

from goosepen.base.errors import Refused
from goosepen.base.record import Record
from goosepen.policy import values
from goosepen.policy.model import METHODS, Limits, Options
from goosepen.policy.sources import FLAGS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Mapping, Sequence

    Given = Mapping[str, list[str]]  # each flag's values

_POLICY_FLAGS = {
    "--sandbox-profile PROFILE": "permissive-open (default), permissive-closed, restrictive-open\n"
    "or restrictive-closed",
    "--sandbox-image IMAGE": "for podman and docker: an image that the engine already has",
    "--project FOLDER": "the writable folder (default: the git work tree, else this folder)",
    "--allow-read PATH": "also let it read PATH, even in a credential store",
    "--allow-write PATH": "also let it write PATH, even a protected file",
    "--hide PATH": "hide PATH, such as .env",
    "--allow-host HOST[:PORT]": "reach only the hosts named: a name, *.suffix, an address,\n"
    "* for any public one, localhost:FIRST-LAST, or a preset\n"
    "such as @pypi or @npm. For less than a whole host, add\n"
    "/PATH, :read, :GET,POST, /REPO:clone or /REPO:push=BRANCH",
    "--ask": "ask you about each other host, and about paths that are refused",
    "--flows MODE": "ask (Goose's default), strict or off: when to ask before an\n"
    "action that text from outside may have led to",
    "--secret NAME@HOST[:PORT]": "let it use the variable NAME on HOST, without seeing its value",
    "--publish [OUTER:]PORT": "let programs on this machine reach that port of the pen",
    "--allow-socket PATH": "let it connect to an outside unix socket, or to @ssh or @signing",
    "--allow-env NAME": "keep a variable that looks like a secret",
    "--memory SIZE": "limit memory, swap included, such as 512M or 2G",
    "--pids COUNT": "limit processes and threads",
    "--cpus COUNT": "limit CPU time, such as 2 or 0.5",
    "--timeout TIME": "end it after 90, 30s, 5m or 2h, with status 124",
    "--no-checkpoint": "keep no copies, so that the session cannot be undone",
}
VALUE_FLAGS = frozenset(usage.split()[0] for usage in _POLICY_FLAGS if " " in usage)
SWITCHES = frozenset(usage for usage in _POLICY_FLAGS if " " not in usage) | {"--sandbox"}


class Line(Record):
    values: dict[str, list[str]]  # by flag; a switch has one empty value
    operands: list[str]

    def last(self, flag: str) -> str | None:
        return self.values[flag][-1] if flag in self.values else None


def read(
    words: Sequence[str],
    *,
    valued: Collection[str] = (),
    switches: Collection[str] = (),
    policy: bool = True,
    command_follows: bool = False,
) -> Line:
    """With `command_follows`, the first operand ends the flags."""
    valued = [*valued, *(VALUE_FLAGS if policy else ())]
    switches = [*switches, "--help", *(SWITCHES if policy else ())]
    found: dict[str, list[str]] = {}
    operands: list[str] = []
    remaining = iter(words)
    for word in remaining:
        flag, equals, value = ("--help" if word == "-h" else word).partition("=")
        if word == "--":
            operands += remaining
        elif not word.startswith("-") or word == "-":
            operands += [word, *remaining] if command_follows else [word]
        elif flag in valued:
            if not equals and (value := next(remaining, "--")).startswith("--"):
                raise Refused(f"{flag} needs a value")
            found.setdefault(flag, []).append(value)
        elif flag == "--sandbox" and flag in switches:  # its value comes only after an equals sign
            found.setdefault(flag, []).append(value if equals else "true")
        elif flag in switches and not equals:
            found[flag] = [""]
        else:
            raise Refused(unknown(flag, [*valued, *switches]))
    check_method(found, operands, words, command_began=command_follows and "--" not in operands)
    return Line(found, operands)


def check_method(
    given: Given, operands: Sequence[str], words: Sequence[str], *, command_began: bool
) -> None:
    """`run --sandbox docker ps` runs docker, but `run --sandbox docker -- ps` is a slip."""
    if "" in given.get("--sandbox", ()):
        raise Refused("--sandbox= needs a method after the equals sign")
    if "--sandbox" in given and operands and not command_began:
        if operands[0] in METHODS and f"--sandbox {operands[0]}" in " ".join(words):
            raise Refused(f"a method goes after an equals sign: --sandbox={operands[0]}")


def options(given: Given) -> Options:
    def each(flag: str, reader: Callable[[str, str], str] = values.path) -> tuple[str, ...]:
        return tuple(reader(text, flag) for text in given.get(flag, ()))

    methods = each("--sandbox", values.method)
    if methods[-1:] == (values.ON,):  # which keeps a method that an earlier flag names
        methods = (values.ON, *(method for method in methods if method in METHODS))
    flag = "--sandbox-profile"
    profiles = [values.profile(text, flag) for text in given.get(flag, ())]
    limits = Limits()
    for name, reader in values.LIMITS.items():
        for text in given.get(f"--{name}", ()):
            limits = limits.replace(**{name: reader(text, f"--{name}")})
    return Options(
        FLAGS,
        method=methods[-1] if methods else None,
        profile=profiles[-1] if profiles else None,
        project=(None, *each("--project"))[-1],
        read=each("--allow-read"),
        write=each("--allow-write"),
        hide=each("--hide"),
        sockets=each("--allow-socket"),
        env=each("--allow-env", values.variable),
        hosts=each("--allow-host", values.host) or None,
        secrets=each("--secret", values.secret),
        publish=each("--publish", values.published),
        limits=limits,
        checkpoint=False if "--no-checkpoint" in given else None,
        ask=True if "--ask" in given else None,
        flows=(None, *each("--flows", values.flows))[-1],
        image=(None, *each("--sandbox-image", values.image))[-1],
    )


def parse_policy(words: list[str]) -> Options:
    return options(read(words).values)


def policy_help() -> str:
    rows = {
        "--sandbox[=METHOD]": "auto (default), linux, landlock, seatbelt, podman or docker",
        **_POLICY_FLAGS,
    }
    lines = (f"  {usage:26} {what}".replace("\n", "\n" + " " * 29) for usage, what in rows.items())
    return "policy flags (those for paths, hosts and names may be repeated):\n" + "\n".join(lines)


def unknown(flag: str, known: list[str]) -> str:
    from difflib import get_close_matches

    if flag in known:
        return f"{flag} takes no value"
    near = [name for name in known if name.startswith(flag)] or get_close_matches(flag, known, n=1)
    hint = f"did you mean {' or '.join(sorted(near))}?" if near else "see --help"
    return f"unknown flag {flag!r}; {hint}"
