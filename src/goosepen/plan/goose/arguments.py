"""Taking goosepen's flags out of Goose's command line."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from goosepen.base.errors import Refused
from goosepen.base.record import Record
from goosepen.plan.goose.options import ALIASES, GROUPS, VALUE_OPTIONS

_DASHES = "-\u2010\u2011\u2012\u2013\u2014\u2212"  # what word processors make of a hyphen
# The subcommands that never talk to a model, by their first word or in full.
_OFFLINE = ("completion", "help", "mcp", "recipe", "skills", "term info", "term log")
_OUR_STEMS = ("sandbox", "no-sandbox", "no-checkp", "allow-", "seatbelt")


class CommandLine(Record):
    policy: tuple[str, ...]  # goosepen's flags, with their values
    goose: tuple[str, ...]  # every other word, in its order
    subcommand: str  # such as "session list"; empty if there is none
    values: tuple[tuple[str, str], ...]  # Goose's options that were given a value
    asks_help: bool
    resumes: bool = False

    @property
    def session(self) -> str:
        """The name or id that it gives one."""
        return next(iter(self.given("-n", "--name", "--session-id")), "")

    @property
    def looks_for_sessions(self) -> bool:
        return not self.asks_help and (self.resumes or self.subcommand == "session list")

    @property
    def uses_model(self) -> bool:
        first, _, second = self.subcommand.partition(" ")
        if self.asks_help or self.goose in (("-V",), ("--version",)):
            return False
        offline = first in _OFFLINE or self.subcommand in _OFFLINE
        return not (offline or (first == "session" and second))

    @property
    def only_shows_recipe(self) -> bool:
        shows = {"--explain", "--render-recipe"} - {value for _, value in self.values}
        return not shows.isdisjoint(self.goose)

    def given(self, *options: str) -> list[str]:
        return [value for option, value in self.values if option in options]


def split(
    arguments: Sequence[str], value_flags: frozenset[str], switches: frozenset[str]
) -> CommandLine:
    """Sort the words into goosepen's and Goose's. `value_flags` are ours that take a value."""
    policy: list[str] = []
    goose: list[str] = []
    values: list[tuple[str, str]] = []
    subcommand, asks_help, resumes = "", False, False
    rest = list(reversed(arguments))
    while rest and rest[-1] != "--":
        word = rest.pop()
        name, equals, value = word.partition("=")
        theirs = VALUE_OPTIONS.get(subcommand, frozenset())
        if name in theirs and name.startswith("--"):
            goose.append(word)
            if not equals and rest and rest[-1] != "--":
                goose.append(value := rest.pop())
            values.append((name, value))
        elif name in switches or name in value_flags:
            policy.append(word)
            if name in value_flags and not equals and rest and rest[-1] != "--":
                policy.append(rest.pop())
        else:
            _refuse_near_miss(name, value_flags | switches)
            goose.append(word)
            asks_help |= word in ("-h", "--help")
            letters, option, value = _cluster(word, theirs)
            resumes |= word == "--resume" or "r" in letters
            if option:
                if not value and rest and rest[-1] != "--":
                    goose.append(value := rest.pop())
                values.append((option, value.removeprefix("=")))
            elif not word.startswith("-") and not subcommand:
                subcommand = ALIASES.get(word, word)
            elif not word.startswith("-") and subcommand in GROUPS:
                subcommand += f" {word}"
    goose += reversed(rest)
    asks_help |= subcommand == "help"
    resumes &= subcommand in ("run", "session")
    return CommandLine(tuple(policy), tuple(goose), subcommand, tuple(values), asks_help, resumes)


def with_values(words: Sequence[str], option: str, paths: Mapping[str, str | None]) -> list[str]:
    """Goose's arguments with these values of `option` replaced. None leaves the option out."""
    changed, rest = [], list(reversed(words))
    while rest and rest[-1] != "--":
        name, equals, value = (word := rest.pop()).partition("=")
        if name != option or not (equals or rest):
            changed.append(word)
            continue
        value = value if equals else rest.pop()
        changed += [option, path] if (path := paths.get(value, value)) is not None else []
    return [*changed, *reversed(rest)]


def _cluster(word: str, options: frozenset[str]) -> tuple[str, str, str]:
    """Of short options such as `-qt`: the switches, one that takes a value, and the word's rest."""
    if not word.startswith("-") or word.startswith("--"):
        return "", "", ""
    for place, letter in enumerate(word[1:], start=1):
        if f"-{letter}" in options:
            return word[1:place], f"-{letter}", word[place + 1 :]
    return word[1:], "", ""


def _refuse_near_miss(name: str, ours: frozenset[str]) -> None:
    """Stop at a mistyped flag of ours. Goose might take it for something else and run free."""
    bare = name.strip().lstrip(_DASHES)
    if bare == name.strip():
        return
    bare = bare.lower().replace("_", "-")
    flags = sorted(ours)
    if not (bare.startswith(_OUR_STEMS) or f"--{bare}" in flags):
        return
    nearest = get_close_matches(f"--{bare}", flags, n=1, cutoff=0)[0]
    raise Refused(f"{name} is not a flag of goosepen or Goose; did you mean {nearest}?")
