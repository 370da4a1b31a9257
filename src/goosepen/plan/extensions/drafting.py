"""From what the user named and the flags they gave to the manifest that they are asked about."""

import os
from collections.abc import Iterator, Sequence

from goosepen.base.errors import Refused, reason
from goosepen.base.paths import follow
from goosepen.plan import supply
from goosepen.plan.extensions import catalogue, commands, launch, shelf
from goosepen.plan.extensions.configured import Configured
from goosepen.plan.extensions.places import PROJECT, Places
from goosepen.policy import grants, sockets, values
from goosepen.policy.manifest import ANCHORS, Manifest
from goosepen.policy.model import READ, SOCKET, WRITE, Options
from goosepen.policy.rules import named
from goosepen.policy.tool_rules import CLIENT_FEATURES
from goosepen.policy.variables import looks_secret

ORIGIN = "the new manifest"
DATA = "~/.local/share/mcp-data"  # below it, each extension's own folder
_SQLITE = (".db", ".sqlite", ".sqlite3")
_PATH_FLAGS = (
    ("read", READ, "--allow-read"),
    ("write", WRITE, "--allow-write"),
    ("sockets", SOCKET, "--allow-socket"),
)


def usual_name(wanted: supply.Wanted) -> str:
    known = catalogue.for_package(wanted)
    return known[0] if known else shelf.checked(wanted.packages[0].short_name)


def of_package(
    wanted: supply.Wanted, old: Manifest | None, asked: Manifest, places: Places
) -> tuple[Manifest, supply.Wanted]:
    """The rights to start from, and the package with its arguments.

    Another version of what `old` runs keeps its rights.
    """
    before = commands.package_of(old.command) if old and old.command else None
    if old and before and before.identity == wanted.identity:
        return old, wanted.replace(arguments=wanted.arguments or before.arguments)
    known, paths = catalogue.for_package(wanted), (*asked.options.read, *asked.options.write)
    if not wanted.arguments and known and (usual := commands.package_of(known[1].command)):
        arguments = (each for word in usual.arguments for each in _instead(word, paths))
        wanted = wanted.replace(arguments=tuple(arguments))
    return offered(wanted, asked, places), wanted


def offered(wanted: supply.Wanted | None, asked: Manifest, places: Places) -> Manifest:
    """The rights that goosepen ships for a package. Paths of the user's replace the project."""
    known = catalogue.for_package(wanted) if wanted else None
    if known is None:
        return Manifest(Options(ORIGIN))
    options, own = known[1].options, asked.options.read or asked.options.write
    there = (places.expand(text, ORIGIN) for text in options.read)
    read = tuple(places.short(follow(path)[0]) for path in there if os.path.exists(path))
    write = tuple(text for text in options.write if not (own and text in PROJECT))
    return known[1].replace(options=options.replace(origin=ORIGIN, read=read, write=write))


def of_command(configured: Configured, asked: Manifest, places: Places) -> Manifest:
    """The program and script get their full paths, so that they mean the same in any session."""
    words, sources = configured.command, places.sources
    folder = asked.folder or (configured.folder and full_path(configured.folder, places))
    wanted = commands.package_of(words)
    launch.check_same_package(configured, places)
    if wanted is None:
        start = places.expand(folder, "--folder") if folder else sources.folder
        search_path = launch.search_path_of(configured, places)
        words = commands.located(words, start, search_path)
        at = commands.script_at(words)
        for word in (words[0], *([words[at]] if at else [])):
            if not (word.startswith(ANCHORS) or (word[0] == "/" and os.path.exists(word))):
                raise Refused(f"{word}: not found; for a package, write pypi:NAME or npm:NAME")
    base = offered(wanted, asked, places)
    if wanted and any(text in PROJECT for text in base.options.write):
        folders = [word for word in wanted.arguments if word[:1] == "/" and os.path.isdir(word)]
        if folders:  # those are what it works on
            write = tuple(places.short(follow(path)[0]) for path in folders)
            base = base.replace(options=base.options.replace(write=write))
    # What the client already gives it would otherwise be lost with the first manifest.
    given, taken = configured.variables.items(), {*asked.secret_names, *base.variables}
    kept = (
        name for name, value in given if name in configured.secrets or looks_secret(name, value)
    )
    secrets = [name for name in kept if name not in taken]
    passed = [name for name, _ in given if name not in (*taken, *secrets)]
    options = base.options.replace(env=tuple(passed))
    return base.replace(options=options, command=words, folder=folder, revealed=tuple(secrets))


def anchored(asked: Manifest, places: Places) -> Manifest:
    """The paths of the flags, as a manifest keeps them."""
    fields = {"hide": tuple(full_path(text, places) for text in asked.options.hide)}
    for field, kind, flag in _PATH_FLAGS:
        texts = list(getattr(asked.options, field))
        for at, given in enumerate(texts):
            if kind == SOCKET and sockets.is_word(given):
                continue
            text = texts[at] = full_path(given, places)
            if text.partition("/")[0] not in PROJECT:
                rule = named(kind, places.expand(text, flag), flag)
                grants.checked(rule, text)
                if not all(map(places.is_steady, rule.links)):
                    texts[at] = places.short(rule.path)  # so the user is asked about the real one
        fields[field] = tuple(texts)
    folder = asked.folder and full_path(asked.folder, places)
    return asked.replace(options=asked.options.replace(**fields), folder=folder)


def full_path(text: str, places: Places) -> str:
    if text.partition("/")[0] in ANCHORS:
        return text
    return places.short(os.path.normpath(os.path.join(places.sources.folder, text)))


def combined(base: Manifest, asked: Manifest) -> Manifest:
    """Lists add up; for anything else the flags decide."""
    lists = {
        field: _both(getattr(base.options, field) or (), getattr(asked.options, field) or ())
        for field in ("read", "write", "hide", "sockets", "env", "hosts", "secrets", "publish")
    }
    # To ask for one kind of secret is to give up the other.
    swapped = {text.partition("@")[0] for text in asked.options.secrets}
    revealed = tuple(name for name in _both(base.revealed, asked.revealed) if name not in swapped)
    lists["secrets"] = tuple(s for s in lists["secrets"] if s.partition("@")[0] not in revealed)
    lists["env"] = tuple(name for name in lists["env"] if name not in (*revealed, *swapped))
    limits = base.options.limits
    for name in values.LIMITS:
        if (limit := getattr(asked.options.limits, name)) is not None:
            limits = limits.replace(**{name: limit})
    return base.replace(
        options=base.options.replace(limits=limits, **lists),
        folder=asked.folder or base.folder,
        variables={**base.variables, **asked.variables},
        revealed=revealed,
        spawn=base.spawn or asked.spawn,
        browser=base.browser or asked.browser,
        tools=base.tools.replace(effects=_both(base.tools.effects, asked.tools.effects)),
        arguments=tuple(dict.fromkeys((*base.arguments, *asked.arguments))),
        client=tuple(name for name in CLIENT_FEATURES if name in (*base.client, *asked.client)),
        headers={**base.headers, **asked.headers},
        protocol=asked.protocol if asked.origins else base.protocol,
        origins=_both(base.origins, asked.origins),
    )


def journal_folder(text: str) -> str | None:
    """Where a new SQLite database really lies, if `text` puts it directly in the home folder.

    SQLite makes and removes its journal beside the real file, which no pen can do in that folder.
    """
    above, _, name = text.rpartition("/")
    return f"{DATA}/{name}" if above == "~" and name.endswith(_SQLITE) else None


def about_journals(options: Options) -> Iterator[str]:
    """What the person should know of each database that is granted without its folder."""
    for text in options.write:
        if (folder := journal_folder(text)) in options.write:
            yield f"{text} is kept in {folder}, with a link to it, so that SQLite has a journal."
        elif text.endswith(_SQLITE) and not text.startswith(f"{DATA}/"):
            yield (
                f"It cannot make a journal beside {text}, so SQLite will fail to change that. "
                "Move the file into a folder of its own, and name it there in the config."
            )


def make_missing(manifest: Manifest, places: Places) -> None:
    """The places for a server's data. A pen's start would make a plain folder, but no file."""
    usual = {text for each in catalogue.shipped().values() for text in each.options.write}
    for text in (text for text in manifest.options.write if text.startswith("~/")):
        path = places.expand(text, ORIGIN)
        try:
            if text in usual or text.rpartition("/")[0] == DATA:
                os.makedirs(path, mode=0o700, exist_ok=True)
            elif "." in os.path.basename(path)[1:] and not os.path.lexists(path):
                if (folder := journal_folder(text)) and folder in manifest.options.write:
                    real = places.expand(f"{folder}/{os.path.basename(path)}", ORIGIN)
                    os.makedirs(os.path.dirname(real), mode=0o700, exist_ok=True)
                    os.symlink(real, path)
                    path = real
                if not os.path.lexists(path):
                    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        except OSError as error:
            raise Refused(f"cannot make {reason(error)}") from None


def _instead(word: str, paths: Sequence[str]) -> Sequence[str]:
    return paths if word in PROJECT and paths else [word]


def _both(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*first, *second)))
