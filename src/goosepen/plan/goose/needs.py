"""What one run of Goose needs, worked out from its settings and command line."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from goosepen.base.errors import Refused
from goosepen.base.messages import debug
from goosepen.helpers.goose import document
from goosepen.helpers.goose.document import Document, Table
from goosepen.helpers.goose.tokens import TOKEN_CACHES
from goosepen.plan.extensions import Configured
from goosepen.plan.goose import (
    addresses,
    classifiers,
    credentials,
    providers,
    recipes,
    settings,
    token_command,
)
from goosepen.plan.goose.arguments import CommandLine, with_values
from goosepen.plan.goose.places import Places
from goosepen.plan.goose.providers import Provider
from goosepen.plan.goose.recipes import Recipe
from goosepen.plan.goose.routing import Routing
from goosepen.plan.goose.settings import Settings
from goosepen.plan.goose.trust import ignored, in_reach
from goosepen.policy.model import Policy, Rule
from goosepen.policy.sources import Sources

# Settings that are no secret, though their names look like one.
_HARMLESS = (
    "GOOSE_CLIENT_KEY_PATH",
    "GOOSE_CLI_NEWLINE_KEY",
    "GOOSE_TLS_KEY_PATH",
    "GITHUB_COPILOT_TOKEN_URL",
)
# An extension may name one of these among its secrets, but every program needs them.
_EVERYDAY = {"HOME", "LANG", "LOGNAME", "PATH", "PWD", "SHELL", "TERM", "TMPDIR", "TZ", "USER"}
_OF_PROVIDERS = ("GOOSE_", "AWS_", "AZURE_", "GCP_")  # the same, for the settings that Goose needs
_SHORTEST_SOUGHT = 8  # a shorter secret would be found in a file by chance


@dataclass(frozen=True)
class Needs:
    settings: Settings
    providers: tuple[Provider, ...]
    files: Mapping[str, bytes]  # what to copy into the config folder, by their paths in it
    caches: frozenset[str]  # token caches, by their paths in the config folder
    signed_in: frozenset[str]  # those of them that hold something
    variables: Mapping[str, str]  # for Goose itself
    arguments: Sequence[str]
    programs: Mapping[str, Configured]  # the extensions that get pens of their own
    remote: Mapping[str, Table]  # those that Goose reaches by itself
    copies: Sequence[Rule]  # of the recipes and other config files that start such extensions
    private: frozenset[str]  # the variables that are Goose's or an extension's alone
    unspoken: Sequence[str]  # the extensions' secrets, which must not reach the journal
    notes: tuple[str, ...]

    def __repr__(self) -> str:  # the variables are secrets
        return f"<Needs {', '.join(self.variables)}>"


def work_out(
    line: CommandLine, sources: Sources, places: Places, policy: Policy, *, mounts: bool
) -> Needs:
    """`policy` says what a pen can write, and so which files are not to be believed."""
    environment = sources.environment
    notes: list[str] = []
    config, others, merged = read_settings(places, environment, policy, notes)

    libraries = recipes.libraries(places, environment)
    mains, helpers, line = _recipes(line, libraries, policy, notes)
    notes += [recipe.note for recipe in (*mains, *helpers) if recipe.note]

    routing = Routing(merged, line, policy, notes, mounts)
    active: list[Provider] = []
    names = [name for options in sources.options for name in options.env]
    if line.uses_model:
        choices = (*line.given("--provider"), *(main.provider for main in mains), merged.provider)
        chosen = [next(filter(None, choices), ""), merged.get("GOOSE_SUBAGENT_PROVIDER")]
        chosen += [helper.provider for helper in helpers]
        active = [_provider(name, places, policy, notes) for name in dict.fromkeys(chosen) if name]
        moved_by = [addresses.API[p.name][0] for p in active if p.name in addresses.API]
        names += [n for n in moved_by if n in addresses.MAY_BE_SECRET and not merged.get(n)]
        names += classifiers.in_use(merged)
        routing.add_all([*mains, *helpers], places, sources)
        names += [name for entry in routing.with_goose for name in settings.secrets_of(entry)]
    # The gate takes these values, and leaves stand-ins in their place.
    names += [rule.name for rule in policy.secrets if rule.name.isupper()]
    if line.subcommand == "serve":
        names.append("GOOSE_SERVER__SECRET_KEY")
    theirs = [name for entry in routing.programs.values() for name in settings.secrets_of(entry)]
    found = credentials.collect(
        active, names + theirs, environment, places.config, merged.uses_keyring
    )
    definitions = {}
    for provider in active:
        if path := provider.definition:
            definitions[path] = document.read(f"{places.config}/{path}") or b""
            if provider.has_command:
                token, definitions[path] = token_command.fetch(provider, definitions[path], policy)
                found[provider.secrets[0]] = token
    own = {name.upper() for name in (*names, *(n for provider in active for n in provider.secrets))}
    secrets = {name: value for name, value in found.items() if name in own}
    debug(f"Goose's provider: {', '.join(provider.name for provider in active) or 'none'}")
    debug(f"Goose's secrets: {', '.join(sorted(secrets)) or 'none'}")
    notes += _about(active, secrets)

    for other in others:
        routing.add_other_config(other)
    files = {"config.yaml": routing.config(config)}
    if permissions := document.read(f"{places.config}/permission.yaml"):
        files["permission.yaml"] = permissions
    files |= definitions
    _refuse_copies({**environment, **secrets}, files, places, policy)
    caches = frozenset(filter(None, (TOKEN_CACHES.get(p.name) for p in active)))
    plain = {name: environment[name] for name in _HARMLESS if name in environment}
    every = [*merged.extensions.values(), *routing.with_goose, *routing.programs.values()]
    private = {name.upper() for entry in every for name in settings.secrets_of(entry)}
    starts = (*_OF_PROVIDERS, *(f"{provider.name.upper()}_" for provider in active))
    moving = {setting for setting, _ in addresses.API.values()}
    private = {name for name in private - moving if not name.startswith(starts)}
    private |= {name.upper() for provider in active for name in provider.secrets}
    return Needs(
        settings=merged.with_variables(secrets),
        providers=tuple(active),
        files=files,
        caches=caches,
        signed_in=frozenset(c for c in caches if glob.glob(f"{c}/*", root_dir=places.config)),
        variables=plain | secrets | routing.variables() | {"GOOSE_DISABLE_KEYRING": "1"},
        arguments=routing.arguments,
        programs=routing.configured(found),
        remote=routing.remote,
        copies=routing.copies,
        private=frozenset((private | {"EXTENSIONS"}) - _EVERYDAY),
        unspoken=[value for name, value in found.items() if name not in own],
        notes=tuple(notes),
    )


def _recipes(
    line: CommandLine, libraries: list[str], policy: Policy, notes: list[str]
) -> tuple[list[Recipe], list[Recipe], CommandLine]:
    """The recipe, its sub-recipes, and a command line that names exactly those."""
    if not line.uses_model or line.only_shows_recipe:
        return [], [], line
    mains = [recipes.read(name, libraries, policy) for name in line.given("--recipe")]
    helpers, paths = [], dict[str, str | None]()
    for name in line.given("--sub-recipe"):
        try:
            helpers.append(helper := recipes.read(name, libraries, policy))
            paths[name] = helper.path or name
        except recipes.NotApproved as error:
            notes.append(str(error))
            paths[name] = None
    chosen = {n: main.path or n for n, main in zip(line.given("--recipe"), mains, strict=True)}
    words = with_values(line.goose, "--recipe", chosen)
    words = with_values(words, "--sub-recipe", paths)
    return mains, helpers, line.replace(goose=tuple(words))


def read_settings(
    places: Places, environment: Mapping[str, str], policy: Policy, notes: list[str]
) -> tuple[Document | None, list[Document], Settings]:
    """The user's config.yaml, the other config files that are trusted, and their settings."""
    *others, own = settings.files(places.config, environment)
    config = document.load(own)
    layers = []
    for path in (*others, own):
        if os.path.exists(path) and in_reach(path, policy):
            notes.append(ignored(f"{path} is in a folder that the sandbox can write"))
        elif layer := (config if path == own else document.load(path)):
            layers.append(layer)
    merged = settings.Settings([layer.table for layer in layers], environment)
    return config, [layer for layer in layers if layer is not config], merged


def _provider(name: str, places: Places, policy: Policy, notes: list[str]) -> Provider:
    found = providers.find(name, places.config)
    if found.definition and in_reach(path := f"{places.config}/{found.definition}", policy):
        notes.append(ignored(f"{path} is in a folder that the sandbox can write"))
        return providers.Provider(name, definition=found.definition)
    return found


def _refuse_copies(
    values: Mapping[str, str], files: Mapping[str, bytes], places: Places, policy: Policy
) -> None:
    """A stand-in is no use to a pen that also gets the real value in a file."""
    for rule in policy.secrets:
        value = os.fsencode(values.get(rule.name, "").strip())
        for name, content in files.items():
            if len(value) >= _SHORTEST_SOUGHT and value in content:
                raise Refused(
                    f"{rule.origin}: the value of {rule.name} is also in {places.config}/{name},"
                    " which the pen can read; have that file name the variable, as in env_keys"
                )


def _about(active: list[Provider], secrets: Mapping[str, str]) -> list[str]:
    """What the user should hear now, because Goose's own error would not explain it."""
    notes = []
    for provider in active:
        login = providers.OTHER_LOGINS.get(provider.name)
        if not provider.known:
            notes.append(
                f"goosepen does not know which key the provider {provider.name} uses;"
                " pass it with --allow-env NAME"
            )
        elif login and not any(name in secrets for name in provider.secrets):
            notes.append(
                f"the provider {provider.name} signs in through {login}, whose files are hidden"
                " unless you name them with --allow-read PATH"
            )
    return notes
