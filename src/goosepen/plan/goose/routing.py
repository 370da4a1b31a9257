"""Sorts the extensions of one run: to pens of their own, or left with Goose."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from goosepen.base.errors import Refused
from goosepen.helpers.goose import brought, document
from goosepen.helpers.goose.document import Document, Table, list_at, text_at
from goosepen.plan.extensions import Configured, managed, shelf, team
from goosepen.plan.goose import extensions, plugins, remotes
from goosepen.plan.goose.arguments import CommandLine
from goosepen.plan.goose.extensions import PRIVATE_KEYS, by_shim, is_program, is_remote
from goosepen.plan.goose.places import Places
from goosepen.plan.goose.recipes import Recipe, part_with_extensions
from goosepen.plan.goose.settings import PROVIDER_SECRETS, Settings
from goosepen.policy.model import COPY, Policy, Rule
from goosepen.policy.rules import named
from goosepen.policy.sources import Sources


class Routing:
    def __init__(
        self, settings: Settings, line: CommandLine, policy: Policy, notes: list[str], mounts: bool
    ) -> None:
        self._mounts = mounts  # whether Goose can be shown a copy in place of a file
        self._settings, self._line, self._policy, self._notes = settings, line, policy, notes
        self.arguments = list(line.goose)
        self.programs: dict[str, Table] = {}
        self.remote: dict[str, Table] = {}  # those that Goose reaches by itself
        self._known_as: dict[str, str] = {}  # for each that is relayed: whose manifest it is under
        self.with_goose: list[Table] = []  # Goose itself needs the secrets of these
        self.copies: list[Rule] = []
        self._carried: dict[str, Table] = {}  # the project's, in place of the user's of that key

    def add_all(self, recipes: Sequence[Recipe], places: Places, sources: Sources) -> None:
        enabled: dict[str, Table] = {}
        if "--no-profile" not in self._line.goose:
            for key, name in team.for_session(sources, self._notes).items():
                self._carried[key] = {
                    "type": "stdio",
                    "cmd": "goosepen",
                    "args": ["ext", "run", name],
                }
            enabled = self._settings.enabled | self._carried
        options = remotes.in_options(self.arguments)
        every = [*enabled.values(), *(entry for _, _, entry in options)]
        every += [entry for recipe in recipes for entry in recipe.extensions]
        users, keyring = self._settings.extensions.values(), self._settings.uses_keyring
        self._tokens = remotes.stored_tokens(every, users, places.config, keyring)
        self._folders = sources.folders
        for key, entry in enabled.items():
            self._add(key, entry, key)
        self.arguments, given = extensions.from_options(self.arguments, self._taken())
        self.programs |= given
        for where, own, entry in reversed(options):
            if self._add(name := extensions.unique(own, self._taken()), entry, own):
                self.arguments[where] = [extensions.OPTION, extensions.option_by_shim(name, name)]
        for recipe in recipes:
            (self._add_projects_recipe if recipe.copies else self._add_recipe)(recipe)
        for entry in self.with_goose:
            if is_program(entry) or is_remote(entry):
                managed.check_unpenned(text_at(entry, "name"))
        for name in plugins.starting_programs(places, self._settings, (brought.SERVERS,)):
            managed.check_unpenned(f"of your plugin {name}")
        if names := plugins.starting_programs(places, self._settings):
            self._notes.append(
                f"Goose starts the hooks and servers of your own plugins by itself"
                f" ({', '.join(names[:5])}), so they share its own pen"
            )

    def configured(self, secrets: Mapping[str, str]) -> dict[str, Configured]:
        """What each pen is to start. `secrets` are by their names in upper case."""
        return {
            name: remotes.configured(
                own, entry, secrets, self._tokens.get(remotes.identity(entry), "")
            )
            if (own := self._known_as.get(name))
            else extensions.as_configured(entry, secrets, self._settings.search_paths)
            for name, entry in self.programs.items()
        }

    def config(self, own: Document | None) -> bytes:
        """The user's config.yaml with its extensions led to the shim, and no secret left idle."""
        patch = self._patch()
        in_file = patch and not self._settings.is_variable("EXTENSIONS")
        own = own or document.Document("config.yaml", b"")
        return own.edited(self._is_unwanted, {"extensions": patch} if in_file else {})

    def add_other_config(self, other: Document) -> None:
        """A weaker config file. The user's own overrides its commands."""
        path, content = os.path.abspath(other.path), other.edited(self._is_unwanted, {})
        if self._mounts:
            rule = named(COPY, path, "Goose's config, less what is its extensions'")
            self.copies.append(rule.replace(content=content))
        elif content != other.edited(lambda keys: False, {}):
            self._notes.append(f"with this method, Goose can read the secrets that are in {path}")

    def _is_unwanted(self, keys: tuple[str, ...]) -> bool:
        if len(keys) == 3 and keys[0] == "extensions":
            idle = keys[1] not in self._settings.enabled or self._settings.is_variable("EXTENSIONS")
            if idle or self._is_led(keys[1]):
                return keys[2] in PRIVATE_KEYS
        return len(keys) == 1 and keys[0].upper() in PROVIDER_SECRETS

    def _patch(self) -> dict[str, Table]:
        known = self._settings.extensions
        patch = {key: by_shim(key, entry) for key, entry in known.items() if self._is_led(key)}
        for key in self._carried:
            patch[key] = by_shim(key, {}) | {"enabled": True, "name": key, "description": ""}
        return patch

    def _is_led(self, key: str) -> bool:
        """Whether an entry of the config is to start the shim."""
        entry = self._carried.get(key) or self._settings.extensions[key]
        return is_program(entry) or (is_remote(entry) and key not in self.remote)

    def variables(self) -> dict[str, str]:
        """EXTENSIONS takes the place of the config's list, so it is led to the shim too."""
        if not self._settings.is_variable("EXTENSIONS"):
            return {}
        listed = dict(self._settings.extensions)
        for key, patch in self._patch().items():
            listed[key] = {k: v for k, v in listed.get(key, {}).items() if k not in PRIVATE_KEYS}
            listed[key] |= patch
        return {"EXTENSIONS": json.dumps(listed)}

    def _add(self, name: str, entry: Table, own: str, obstacle: str | None = None) -> bool:
        """Whether Goose is to start the shim. `own` is the name before it was made unique."""
        if is_program(entry):
            self.programs[name] = entry
            return True
        if is_remote(entry):
            obstacle = obstacle or remotes.obstacle(entry)
            if obstacle is None:
                self.programs[name], self._known_as[name] = entry, own
                return True
            if shelf.has(own, self._folders):  # the shim will find nothing to start
                self._notes.append(
                    f"extension {own}: not started: its manifest cannot be enforced, as {obstacle}"
                )
                return True
            self._notes.append(
                f"extension {own}: {obstacle}, so Goose reaches it by itself and its messages are"
                " not checked"
            )
            self.remote[name] = entry
        self.with_goose.append(entry)
        return False

    def _add_recipe(self, recipe: Recipe) -> None:
        if recipe.document is None:
            return
        path, patch = recipe.document.path, {}
        for number, entry in enumerate(recipe.extensions):
            name = extensions.unique(text_at(entry, "name") or "recipe", self._taken())
            own = remotes.key_of(text_at(entry, "name")) or name
            why = "is a template" if extensions.is_template(entry) else None
            why = why if self._mounts else "cannot be rerouted by this method"
            if why and is_program(entry):
                self.with_goose.append(entry)
                self._notes.append(f"{name} in {path} {why}, so it shares Goose's own pen")
            elif not self._mounts and is_remote(entry) and shelf.has(own, self._folders):
                raise Refused(f"{name} in {path} {why}, so its manifest would not be enforced")
            elif self._add(name, entry, own, why and f"its entry in {path} {why}"):
                patch[str(number)] = by_shim(name, entry)
        if patch:
            rule = named(COPY, path, "a recipe, with its extensions led to their own pens")
            self.copies.append(
                rule.replace(content=self._edited(recipe.document, recipe.keys, patch))
            )

    def _add_projects_recipe(self, recipe: Recipe) -> None:
        values: dict[str, str] = {}
        for path, text in reversed([*recipe.copies.items()]):  # the recipe's own come last
            with suppress(Refused):
                values |= brought.defaults(brought.plain_part(path, text, "parameters").table)
        values |= dict(each.partition("=")[::2] for each in self._line.given("--params"))
        for path, text in recipe.copies.items():
            part, content = part_with_extensions(path, text), text.encode()
            patch = {
                str(number): self._add_projects_server(entry, values)
                for number, entry in enumerate(part.extensions)
                if is_program(entry) or is_remote(entry)
            }
            if patch and part.document:
                edited = self._edited(part.document, part.keys, patch)
                content = content.replace(part.document.data, edited, 1)
            if recipe.is_plain:
                content = brought.sealed(path, content.decode()).encode()
            self.copies.append(Rule(COPY, path, "a project's recipe", content=content))

    def _add_projects_server(self, written: Table, values: Mapping[str, str]) -> Table:
        """It gets only the secrets that the user has named. Returns the changes to its entry."""
        label, entry = text_at(written, "name"), _filled(written, values)
        name = shelf.in_project(label, self._policy.project)
        if name in self.programs:
            name = shelf.in_project(f"{len(self.programs)}-{label}", self._policy.project)
        if extensions.is_template(entry):  # the shim will find nothing to start
            self._notes.append(
                f"extension {label}: not started: in a project's recipe, its entry may use only a"
                " plain {{ name }} that has a default or is given with --params"
            )
        else:
            keys = [key for key in list_at(entry, "env_keys") if str(key) in self._policy.allowed]
            self.programs[name] = entry | {"env_keys": keys, "client_secret_key": None}
            if is_remote(entry):
                self._known_as[name] = name
        tags = " ".join(re.findall(r"\{\{.*?\}\}", str(written)))  # Goose wants each one used
        return by_shim(name, entry) | ({"description": tags} if tags else {})

    @staticmethod
    def _edited(recipe: Document, keys: tuple[str, ...], routed: Table) -> bytes:
        def unwanted(path: tuple[str, ...]) -> bool:
            return path[:-2] == keys and path[-2] in routed and path[-1] in PRIVATE_KEYS

        patch = routed
        for key in reversed(keys):
            patch = {key: patch}
        return recipe.edited(unwanted, patch)

    def _taken(self) -> set[str]:
        return {*self._settings.extensions, *self.programs, *self.remote}


def _filled(entry: Table, values: Mapping[str, str]) -> Table:
    """With each plain `{{ name }}` replaced by its value."""

    def value(tag: re.Match[str]) -> str:
        return json.dumps(values.get(tag[1], tag[0]))[1:-1]

    filled: Table = json.loads(brought.TAG.sub(value, json.dumps(entry)))
    return filled
