"""The command lines of npx, uvx and their kin, read and written."""

import re
from collections.abc import Sequence

from goosepen.base.errors import Refused
from goosepen.plan.supply import repositories, uv_run
from goosepen.plan.supply.wanted import NPM, PYPI, Package, Wanted, is_name, normal, release

# What an option means here. Those from _FROM down take a value.
_NOTHING = "changes nothing that is installed"
_SETTINGS = "names other settings or a list of files"
_FROM, _WITH, _PYTHON, _UNUSED = "the package", "a further package", "the Python", "unused"
_INDEX = "another registry"
_SCOPE = re.compile(r"--@[\w.-]+:registry", re.ASCII)
_URL = re.compile(r"(?:[\w-]+=)?https?://[\w.-]+(?::\d+)?(?:/[\w./~%+@-]*)?", re.ASCII)
_ALIASES = {"-i": "--index-url", "--default-index": "--index-url"}


def _table(meanings: dict[str, str]) -> dict[str, str]:
    return {option: meaning for meaning, listed in meanings.items() for option in listed.split()}


_NPX = _table(
    {
        _NOTHING: """-y --yes -q --quiet -s --silent --prefer-online --prefer-offline --offline
            --no-audit --no-fund --no-progress --no-update-notifier --ignore-existing""",
        _SETTINGS: "--userconfig",
        _INDEX: "--registry",
        _FROM: "-p --package",
        _UNUSED: "--loglevel --cache",
    }
)
_UVX = _table(
    {
        _NOTHING: """-q -qq --quiet -v --verbose -n --no-cache --isolated --refresh --reinstall -U
            --upgrade --offline --native-tls --system-certs --no-progress --no-config
            --compile-bytecode --no-python-downloads --no-env-file""",
        _SETTINGS: "-f --find-links",
        _INDEX: "--index --default-index -i --index-url --extra-index-url",
        _FROM: "--from",
        _WITH: "-w --with",
        _PYTHON: "-p --python",
        _UNUSED: "--color --cache-dir --link-mode --refresh-package -P --upgrade-package",
    }
)
_PIPX = _table(
    {
        _NOTHING: "-q --quiet -v --verbose --no-cache",
        _INDEX: "-i --index-url",
        _FROM: "--spec",
        _WITH: "--with",
        _PYTHON: "--python",
    }
)
_LAUNCHERS: dict[tuple[str, ...], tuple[str, dict[str, str]]] = {
    ("npx",): (NPM, _NPX),
    ("uvx",): (PYPI, _UVX),
    ("uv", "tool", "run"): (PYPI, _UVX),
    ("pipx", "run"): (PYPI, _PIPX),
}


def parse(text: str) -> Wanted:
    """`pypi:NAME[==VERSION]` or `npm:NAME[@VERSION]`."""
    ecosystem, _, rest = text.partition(":")
    if ecosystem.lower() not in (PYPI, NPM):
        raise Refused("a package is written pypi:NAME[==VERSION] or npm:NAME[@VERSION]")
    return Wanted(ecosystem.lower(), (package(ecosystem.lower(), rest),))


def package(ecosystem: str, text: str) -> Package:
    return repositories.package(ecosystem, text.strip()) or release(ecosystem, text)


def recognise(command: Sequence[str]) -> Wanted | None:
    """None for any other command. No error quotes an argument or an option's value."""
    folder, _, program = command[0].rpartition("/") if command else ("", "", "")
    for start, (ecosystem, options) in _LAUNCHERS.items():
        if (program, *command[1 : len(start)]) == start:
            given, operands = _read(" ".join(start), options, command[len(start) :])
            wanted = _wanted(ecosystem, given, operands)
            return wanted.replace(tools=folder if folder.startswith("/") else "")
    if (run := uv_run.read(command)) and run.is_of_registry:
        return _of_uv_run(run).replace(tools=folder if folder.startswith("/") else "")
    return None


def _of_uv_run(run: uv_run.Run) -> Wanted:
    """The extension is the package that the program is named after, or else the first."""
    texts = [each for text in run.values("--with") for each in split_packages(text)]
    texts.sort(key=lambda text: package(PYPI, text).name != normal(run.words[0]))
    given = {_FROM: texts[:1], _WITH: texts[1:], _PYTHON: run.values("--python")}
    return _wanted(PYPI, given, list(run.words))


def command_line(wanted: Wanted) -> tuple[str, ...]:
    """The npx or uvx command that `recognise` reads as `wanted`."""
    first, *others = (each.written(wanted.ecosystem) for each in wanted.packages)
    if wanted.ecosystem == NPM:
        words = ["npx", "-y"]
        for each in (first, *others) if wanted.program else ():
            words += ["--package", each]
    else:
        words = ["uvx", *(["--python", wanted.python] if wanted.python else [])]
        words += ["--from", first] if wanted.program else []
        for each in others:
            words += ["--with", each]
    words += map("=".join, wanted.registries)
    return (*words, wanted.program or first, *wanted.arguments)


def _read(
    launcher: str, options: dict[str, str], words: Sequence[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """The values of the options, by meaning, and the words after them."""
    given: dict[str, list[str]] = {_FROM: [], _WITH: [], _PYTHON: [], _UNUSED: [], _INDEX: []}
    operands: list[str] = []
    remaining = iter(words)
    for word in remaining:
        option, equals, value = word.partition("=")
        meaning = options.get(option)
        if word == "--" or not word.startswith("-"):
            operands = [*remaining] if word == "--" else [word, *remaining]
        elif meaning == _INDEX or (launcher == "npx" and _SCOPE.fullmatch(option)):
            url = _registry(launcher, option, value if equals else next(remaining, ""))
            given[_INDEX].append(f"{_ALIASES.get(option, option)}={url}")
        elif meaning == _SETTINGS:
            raise Refused(
                f"cannot pin `{launcher} {option}`, which {_SETTINGS}. Leave it out, and put that "
                "in your own settings for npm, pip or uv"
            )
        elif meaning is None:
            shown = option if option.startswith("--") else option[:2]
            raise Refused(
                f"cannot pin `{launcher} {shown}`. Leave that option out, or install the package "
                "yourself and give the command that starts it"
            )
        elif meaning != _NOTHING:
            given[meaning].append(value if equals else next(remaining, ""))
    if not operands:
        raise Refused(f"`{launcher}` needs the name of what it should run")
    return given, operands


def _registry(launcher: str, option: str, url: str) -> str:
    """A login would be copied into the manifest, and shown."""
    if not _URL.fullmatch(url):
        raise Refused(
            f"cannot pin `{launcher} {option}` with that value. Give an https URL with no login in "
            "it, and keep the login in your own settings: ~/.netrc, or .npmrc"
        )
    return url


def _wanted(ecosystem: str, given: dict[str, list[str]], operands: list[str]) -> Wanted:
    first, *arguments = operands
    named = given[_FROM] if ecosystem == NPM else given[_FROM][-1:]
    texts = [*(named or [first]), *(each for text in given[_WITH] for each in split_packages(text))]
    packages = tuple(dict.fromkeys(package(ecosystem, text) for text in texts))
    if named and not is_name(first):
        raise Refused(f"after the options, give just the name of a program of {packages[0].name}")
    if not named and ecosystem == PYPI and packages[0].name == "python":
        raise Refused("cannot pin `python` by itself; name the extension's package with --from")
    if len({each.name for each in packages}) < len(packages):
        raise Refused("a package is named twice, in different ways; name it once")
    own = ecosystem == PYPI and normal(first) == first == packages[0].name
    program = first if named and not own else None
    python = python_version(given[_PYTHON][-1]) if given[_PYTHON] else ""
    registries = tuple(text.partition("=")[::2] for text in given.get(_INDEX, ()))
    return Wanted(ecosystem, packages, program, tuple(arguments), python, registries=registries)


def split_packages(text: str) -> list[str]:
    """At the commas between packages, and not those in extras or a range."""
    found: list[str] = []
    for part in text.split(","):
        unclosed = found and found[-1].count("[") > found[-1].count("]")
        if found and (unclosed or not part.strip()[:1].isalnum()):
            found[-1] += f",{part}"
        else:
            found.append(part)
    return found


def python_version(text: str) -> str:
    numbers = text.removeprefix("c").removeprefix("python").lstrip("@=").split(".")
    if numbers[0] != "3" or not all(n.isascii() and n.isdigit() for n in numbers):
        raise Refused("give --python as a version, such as 3.12, or leave it out")
    return ".".join(numbers[:2]) if numbers[1:] else ""
