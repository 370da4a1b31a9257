"""A policy for a method that cannot mount, and so cannot show one thing in place of another.

What would have been private, a copy, or found somewhere else lies in a store or a scratch folder,
and variables lead programs there. The real paths are then hidden, or read-only.
"""

from __future__ import annotations

import os

from goosepen.backends import flat_node, temporary
from goosepen.base.errors import Refused
from goosepen.base.files import read_bounded, read_if_possible
from goosepen.base.paths import ancestors, follow, parent, within
from goosepen.base.record import Record
from goosepen.policy.model import (
    CACHE,
    COPY,
    FOUND,
    HIDE,
    READ,
    SOCKET,
    TEMP,
    WRITE,
    Policy,
    Rule,
    is_writable,
    kind_at,
    rule_above,
)
from goosepen.policy.sockets import SSH

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

OWN = "/run/goosepen"  # how the paths begin that goosepen gives a pen, and that exist nowhere
_ORIGIN = "this pen's scratch folder"
_COPY_NAMED_BY = {
    ".npmrc": "NPM_CONFIG_USERCONFIG",
    "pip.conf": "PIP_CONFIG_FILE",
    "uv.toml": "UV_CONFIG_FILE",
    ".condarc": "CONDARC",
    "go/env": "GOENV",
    "mise/config.toml": "MISE_GLOBAL_CONFIG_FILE",
}
# These programs stop at settings that they can find and cannot read, but not at absent ones.
_STORE_NAMED_BY = {
    "GH_CONFIG_DIR": "{config}/gh",
    "DOCKER_CONFIG": "{home}/.docker",
    "KUBECONFIG": "{home}/.kube/config",
}
_LAYOUT = b" \t\r\n\"'"
_SIGNS_OF_A_LOGIN = (b"token", b"pass", b"secret", b"credential", b"auth", b"key", b"@")


class Flat(Record):
    policy: Policy  # no rule is TEMP, CACHE or COPY, or has a source
    command: Sequence[str]
    folders: tuple[str, ...]  # to be made in the scratch folder
    files: Mapping[str, bytes | None]  # there or in a store; None is one that must not be there
    links: tuple[tuple[str, str, str], ...] = ()  # a private folder, a path in it, and its target


def flatten(policy: Policy, command: Sequence[str], scratch: str) -> Flat:
    """Changes nothing."""
    return _Flattener(policy, scratch).flat(command)


def without_inner_caches(policy: Policy) -> Policy:
    """For `explain`. A cache in a private folder is only part of that, and yours is not shown."""
    home = follow(policy.folders.home)[0]
    stored = {path for path, rule in policy.rules.items() if rule.store and path != home}
    inner = {path for path in stored if not stored.isdisjoint(ancestors(path))}
    return policy.replace(rules={p: rule for p, rule in policy.rules.items() if p not in inner})


class _Flattener:
    def __init__(self, policy: Policy, scratch: str) -> None:
        self._policy, self._scratch = policy, scratch
        self._rules = dict(policy.rules)
        self._environment = dict(policy.environment)
        self._moved: dict[str, str] = {}  # private folders, by the path that they stand for
        self._folders: list[str] = []
        self._files: dict[str, bytes | None] = {}
        self._renamed: list[tuple[str, str]] = []  # the starts of goosepen's own paths

    def flat(self, command: Sequence[str]) -> Flat:
        policy, rules = self._policy, self._rules
        for rule in policy.rules.values():
            if rule.source not in (None, rule.path) and rule.kind not in (TEMP, CACHE, HIDE):
                self._from_elsewhere(rule)
            elif rule.kind in (TEMP, CACHE):
                rules[rule.path] = rule.replace(
                    kind=HIDE if rule.kind == TEMP else READ, source=None
                )
            elif rule.source:
                rules[rule.path] = rule.replace(source=None)
        self._renamed.append((OWN, f"{self._scratch}/run/goosepen"))
        self._lead_to_private_folders()
        for rule in policy.of_kind(COPY):
            self._copy(rule)
        if any(rule.cause == FOUND for rule in policy.of_kind(COPY)):
            self._lead_git()
            command = self._lead_shells(command)
        self._lead_past_stores()
        if any(path.startswith(OWN) for path in policy.rules):
            rules[f"{self._scratch}/run"] = Rule(READ, f"{self._scratch}/run", _ORIGIN)
            command = [self._rename(word) for word in command]
            self._environment = {n: self._rename(text) for n, text in self._environment.items()}
        home = self._environment.get("HOME")
        if home == policy.folders.home:
            self._lead_node()
        if home == policy.folders.home and kind_at(follow(f"{home}/.gitconfig")[0], rules) == HIDE:
            # git gives up at a file that it can find and cannot read.
            self._environment.setdefault("GIT_CONFIG_GLOBAL", os.devnull)
        folder = self._moved.get(follow(policy.folder)[0], policy.folder)
        flat = policy.replace(rules=rules, environment=self._environment, folder=folder)
        return Flat(flat, command, tuple(self._folders), self._files, self._links())

    def _lead_git(self) -> None:
        from goosepen.backends import flat_git

        folder = f"{self._scratch}/git-settings"
        if files := flat_git.copies(self._policy, folder):
            self._files |= files
            self._rules[folder] = Rule(READ, folder, _ORIGIN)
            self._environment["GIT_CONFIG_GLOBAL"] = f"{folder}/{flat_git.FIRST}"

    def _lead_shells(self, command: Sequence[str]) -> Sequence[str]:
        from goosepen.backends.flat_shells import Shells

        shells = Shells(self._policy, folder := f"{self._scratch}/shells")
        self._environment |= shells.variables()
        command = shells.command(command)
        if shells.files:
            self._files |= shells.files
            self._rules[folder] = Rule(READ, folder, _ORIGIN)
        return command

    def _lead_node(self) -> None:
        folder = f"{self._scratch}/node"
        if files := flat_node.files(self._policy, folder):
            self._files |= files
            self._rules[folder] = Rule(READ, folder, _ORIGIN)
            options = self._environment.get("NODE_OPTIONS", "")
            self._environment["NODE_OPTIONS"] = (
                f"--require {folder}/{flat_node.SCRIPT} {options}".strip()
            )

    def _lead_past_stores(self) -> None:
        folders, rules = self._policy.folders, self._policy.rules
        for variable, usual in _STORE_NAMED_BY.items():
            path = usual.format(home=folders.home, config=folders.config)
            if os.path.exists(path := self._environment.get(variable, path)):
                real = follow(path)[0]
                opened = any(r.kind != HIDE and within(r.path, real) for r in rules.values())
                if kind_at(real, rules) == HIDE and not opened:
                    self._environment[variable] = f"{self._scratch}/absent/{variable.lower()}"

    def _lead_maven(self, settings: Rule) -> None:
        """Before 3.9 it has no variable for its settings, so it gets another home folder."""
        home, real = f"{self._scratch}/maven-home", parent(settings.path)
        self._rules[home] = Rule(READ, home, _ORIGIN)
        self._files[f"{home}/.m2/settings.xml"] = settings.content
        if toolchains := read_if_possible(f"{real}/toolchains.xml", 1 << 20):
            if kind_at(follow(f"{real}/toolchains.xml")[0], self._policy.rules) == READ:
                self._files[f"{home}/.m2/toolchains.xml"] = toolchains
        first = f"-Duser.home={home} -Dmaven.repo.local={real}/repository"  # a later one wins
        self._environment["MAVEN_OPTS"] = f"{first} {self._environment.get('MAVEN_OPTS', '')}"

    def _lead_ssh(self, settings: Rule) -> None:
        """With a gate, git is led to the gate's settings, which include these."""
        if (
            self._policy.hosts is None
            and (copy := f"{self._scratch}/ssh_config") not in self._files
        ):
            self._files[copy], self._rules[copy] = settings.content, Rule(READ, copy, _ORIGIN)
            command = self._environment.get("GIT_SSH_COMMAND", "ssh")
            self._environment["GIT_SSH_COMMAND"] = f"{command} -F {copy}"

    def _from_elsewhere(self, rule: Rule) -> None:
        source = rule.source or rule.path
        self._rules[rule.path] = rule.derived(HIDE, rule.path)
        self._rules[source] = rule.derived(rule.kind, source)
        if rule.path.startswith(OWN):
            self._renamed.append((rule.path, source))

    def _lead_to_private_folders(self) -> None:
        folders, environment = self._policy.folders, self._environment
        usual = {
            "TMPDIR": "/tmp",
            "HOME": folders.home,
            "XDG_CACHE_HOME": folders.cache,
            "XDG_CONFIG_HOME": folders.config,
            "XDG_DATA_HOME": folders.data,
            "XDG_STATE_HOME": folders.state,
            "npm_config_cache": f"{folders.home}/.npm",
            "GRADLE_USER_HOME": f"{folders.home}/.gradle",
            "YARN_GLOBAL_FOLDER": f"{folders.home}/.yarn/berry",
            "UV_PYTHON_INSTALL_DIR": f"{folders.data}/uv/python",
            "UV_TOOL_DIR": f"{folders.data}/uv/tools",
        }
        named = {name: path for name, path in environment.items() if path.startswith("/")}
        for name, path in (usual | named).items():
            if name not in ("PWD", "OLDPWD"):
                real = follow(path)[0] if name in usual else path.rstrip("/")
                if private := self._private(real, name):
                    environment[name] = private
        self._private(follow("/tmp")[0], "TMPDIR")  # a sibling's may be shared with it
        if environment.get("TMPDIR") in self._moved.values():
            environment |= temporary.lead_to(environment["TMPDIR"], environment)
        if store := self._private(follow(f"{folders.data}/pnpm/store")[0], "pnpm"):
            for name in ("npm_config_store_dir", "pnpm_config_store_dir"):
                environment.setdefault(name, store)
            if self._private(follow(f"{folders.data}/pnpm/.tools")[0], "pnpm-tools"):
                environment["PNPM_HOME"] = parent(store)
        self._lead_cargo()
        go = environment.get("GOPATH") or f"{folders.home}/go"
        if packages := self._downloads(f"{go.partition(':')[0]}/pkg", "go"):
            environment.setdefault("GOMODCACHE", f"{packages}/mod")
            if packages.endswith("/pkg"):  # the checksum database's cache has no variable
                environment["GOPATH"] = f"{parent(packages)}:{go}"
                environment.setdefault("GOBIN", f"{go.partition(':')[0]}/bin")
        maven = f"{folders.home}/.m2"
        if os.path.isdir(maven) and (private := self._downloads(f"{maven}/repository", "maven")):
            options = environment.get("MAVEN_OPTS", "")
            environment["MAVEN_OPTS"] = f"{options} -Dmaven.repo.local={private}".strip()

    def _lead_cargo(self) -> None:
        """Its caches have no variables of their own. So it gets a read-only home around them."""
        real = self._environment.get("CARGO_HOME") or f"{self._policy.folders.home}/.cargo"
        real = follow(real)[0]
        rule = self._policy.rules.get(f"{real}/registry")
        if rule and rule.source and (registry := self._downloads(rule.path, "cargo")):
            home = self._environment["CARGO_HOME"] = self._moved[real] = parent(registry)
            self._rules[home] = Rule(READ, home, _ORIGIN)
            self._files |= dict.fromkeys((f"{home}/config", f"{home}/config.toml"))
            for other in self._policy.of_kind(CACHE):
                if parent(other.path) == real and other.source:
                    self._private(other.path, "cargo")

    def _downloads(self, path: str, name: str) -> str | None:
        """With no network the user's own are of more use, and their tools only read them."""
        policy = self._policy
        closed = not (policy.shares_network or policy.hosts or policy.any_host)
        return None if closed and os.path.isdir(path) else self._private(follow(path)[0], name)

    def _private(self, path: str, name: str) -> str | None:
        rule = self._policy.rules.get(path)
        if path in self._moved:
            return self._moved[path]
        if rule is None:
            above = rule_above(path, self._policy.rules)
            if (
                above
                and above.source
                and (above.kind == CACHE or (above.kind == TEMP and above.store))
            ):
                return f"{self._private(above.path, name)}{path[len(above.path) :]}"
        elif rule.kind in (TEMP, CACHE):
            place = rule.source or f"{self._scratch}/{name.lower().removesuffix('dir')}"
            self._moved[path] = place
            # With a source, it is not taken for a folder of the user's.
            self._rules[place] = Rule(WRITE, place, _ORIGIN, source=place if rule.store else None)
            self._folders += [] if rule.source else [place]
        elif rule.kind == HIDE and rule.source:  # a home that only holds private folders
            self._moved[path] = rule.source
            self._rules[rule.source] = Rule(READ, rule.source, _ORIGIN)
            for other in self._policy.of_kind(TEMP):
                if other.store == rule.store:
                    self._private(other.path, name)
        return self._moved.get(path)

    def _links(self) -> tuple[tuple[str, str, str], ...]:
        """What is granted below a private folder is still found there: ~/notes, in a new home."""
        rules, temporary = self._policy.rules, self._environment.get("TMPDIR")
        links = []
        for rule in self._policy.of_kind(READ, WRITE, SOCKET):
            above = rule_above(rule.path, rules) if rule.source in (None, rule.path) else None
            if above and (place := self._moved.get(above.path)) and place != temporary:
                if above.store or place in self._folders:
                    links.append((place, rule.path[len(above.path) + 1 :], rule.path))
        return tuple(links)

    def _copy(self, rule: Rule) -> None:
        path, name = rule.path, os.path.basename(rule.path)
        del self._rules[path]
        if path.startswith(OWN):
            self._files[self._scratch + path] = os.fsencode(self._rename(os.fsdecode(rule.content)))
            return
        if is_writable(parent(path), self._policy.rules):
            if path.endswith("/info/exclude"):
                return  # it only keeps git from adding what is hidden
            raise Refused(f"the {self._policy.method} method cannot show a changed {path}")
        harmless = rule.cause != FOUND and _lacks_nothing_secret(rule)
        harmless = harmless and not path.endswith(flat_node.WRITTEN_AT_LOGIN)
        self._rules[path] = rule.derived(READ if harmless else HIDE, path)
        private = self._moved.get(parent(path))
        if private and (private in self._folders or self._rules[private].kind == READ):
            self._files[f"{private}/{name}"] = rule.content
        elif name == "gradle.properties" and rule.cause != FOUND:  # it has another home here
            for line in rule.content.decode().splitlines():
                key, _, value = line.partition("=")
                if key.isidentifier():
                    self._environment.setdefault(f"ORG_GRADLE_PROJECT_{key}", value)
        elif rule.purpose == SSH:
            self._lead_ssh(rule)
        elif not harmless and path.endswith("/.m2/settings.xml"):
            self._lead_maven(rule)
        elif not harmless and (variable := _variable_for(path)):
            copy = f"{self._scratch}/{name}"
            self._environment.pop(variable.lower(), None)
            self._environment[variable], self._files[copy] = copy, rule.content
            self._rules[copy] = Rule(READ, copy, _ORIGIN)
            if variable == "MISE_GLOBAL_CONFIG_FILE":  # it also looks in each folder above
                ignored = [self._environment.get("MISE_IGNORED_CONFIG_PATHS"), path]
                self._environment["MISE_IGNORED_CONFIG_PATHS"] = ":".join(filter(None, ignored))

    def _rename(self, text: str) -> str:
        # Each in one pass, since a new path may itself hold the old one.
        return _replaced(text, self._renamed)


def _variable_for(path: str) -> str | None:
    return next((name for end, name in _COPY_NAMED_BY.items() if path.endswith(f"/{end}")), None)


def _replaced(text: str, pairs: Sequence[tuple[str, str]]) -> str:
    (old, new), *rest = pairs
    return new.join(_replaced(part, rest) if rest else part for part in text.split(old))


def _lacks_nothing_secret(copy: Rule) -> bool:
    """Whether the file differs from its copy only in its layout and in plain comments."""
    try:
        original = read_bounded(copy.path, 1 << 20)
    except OSError:
        return False
    kept = copy.content.translate(None, _LAYOUT)
    left_out = (line for line in original.splitlines() if line.translate(None, _LAYOUT) not in kept)
    return all(
        line.lstrip()[:1] in (b"", b"#", b";")
        and not any(sign in line.lower() for sign in _SIGNS_OF_A_LOGIN)
        for line in left_out
    )
