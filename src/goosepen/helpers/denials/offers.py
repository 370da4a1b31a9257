"""What may be put to the person, as a question or as advice.

A pen chooses what it is refused, and so what goosepen would suggest. Most people paste a suggestion
or say yes, so none may hand over a key or lead out of the sandbox. The person can still type any
flag. This runs in the journal's process, which can stat every path but read none, so it goes by
the policy's rules and by names.
"""

import os
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property

from goosepen.base.paths import ancestors, entries, follow, parent, within
from goosepen.helpers.denials.denial import Grant
from goosepen.helpers.denials.places import ENV, READ, SOCKET, WRITE, Places
from goosepen.policy import model, protected, sockets, stores, toolchains, watched
from goosepen.policy.home import dotfiles, harmless, kinds
from goosepen.policy.key_agents import gpg, ssh
from goosepen.policy.model import Policy, rule_for
from goosepen.policy.rules import Namer

MOST_NAMED = 5  # variables
_MOST_LISTED = 1000  # entries of a folder
_MOST_READ = 2000  # characters of a command

# Each starts programs outside, or reads and types what the user does. Matched against every name
# in a socket's path, in lower case.
_SOCKETS = {
    "controls containers or virtual machines": """
        docker* .docker podman* containerd* crio* cri-dockerd* buildkit* lxd incus libvirt .colima
        .lima .orbstack k3s kubelet""",
    "controls your desktop or the system's services": """
        bus dbus dbus-* system_bus_socket at-spi* systemd snapd* .x11-unix .ice-unix wayland-*
        sway-ipc* i3 hypr niri* pipewire* pulse ibus org.xquartz*""",
    "runs commands in a terminal or an editor": """
        tmux-* screen screens zellij* kitty* wezterm* alacritty* nvim* emacs* vscode-*""",
    "gives out passwords or manages keys": """
        keyring p11-kit *keepassxc* *1password* *bitwarden* rbw gnupg s.gpg-agent* s.scdaemon""",
    "is goosepen's own": "goosepen",
}
_VARIABLES_OF_SUCH_SOCKETS = """
    DOCKER_HOST CONTAINER_HOST DBUS_SESSION_BUS_ADDRESS TMUX NVIM KITTY_LISTEN_ON SWAYSOCK"""
_VARIABLES = {
    "it unlocks a password manager": ("BW_SESSION", "OP_SESSION", "OP_SERVICE_ACCOUNT_TOKEN"),
    "it leads to your desktop's services": ("DBUS_",),
    "it comes with its socket": ("SSH_AUTH_SOCK", "GPG_AGENT_INFO"),
    "it is goosepen's own": ("GOOSEPEN_",),
}
# The rest of /dev has disks, keyboards and other terminals.
_DEVICES = ("/dev/dri", "/dev/nvidia", "/dev/kfd", "/dev/accel", "/dev/kvm", "/dev/shm/")
_SERIAL_PORTS = ("/dev/ttyUSB", "/dev/ttyACM")
# What is looked for in a folder that cannot be listed from here.
_USUAL_LOGINS = ".env auth.json credentials credentials.json credentials.toml secrets.yaml token"
# Beside what `protected`, `toolchains` and `harmless` list.
_RUN_FROM_HOME = """
    bin .xinitrc .xsession .xsessionrc .pam_environment .forward .ipython .jupyter .cargo .m2
    .gradle .local/share/applications .local/share/systemd .local/share/dbus-1"""
_RUN_FROM_CONFIG = "autostart systemd environment.d i3 sway hypr nushell zed kitty wezterm"
_RUN_FROM_SYSTEM = ("/boot", "/var/spool", "/run/systemd", "/Library", "/Applications")
# Programs look for these without saying so.
_LIKELY = re.compile(r"(^|_)(DATABASE|DB|POSTGRES(QL)?|MYSQL|MONGO(DB)?|REDIS|AMQP)_(UR[LI]|DSN)$")
# What git, ssh and gpg are asked, or what they answer, when they lack a key.
_SIGNS = {
    sockets.SSH: re.compile(
        r"Permission denied \([\w,-]*publickey|Host key verification failed|authentication agent"
    ),
    sockets.SIGNING: re.compile(r"gpg failed to sign|failed to write commit object|unable to sign"),
}
_COMMANDS = {
    sockets.SSH: re.compile(r"\b(ssh|scp|sftp) |\bgit .*\b(push|pull|fetch|clone|ls-remote)\b"),
    sockets.SIGNING: re.compile(r"\bgit .*\b(commit|tag)\b"),
}


def why_not_offered(flag: str, value: str, policy: Policy) -> str:
    """Empty if the grant may be offered. Else the reason, as a clause such as "it is ..."."""
    return Offers(policy).why_not(flag, value)


def removed_worth_naming(
    policy: Policy, command: str, output: str, *, guess: bool = True
) -> list[str]:
    """The removed variables that a failed command mentions, or else a `guess` at a few."""
    names = [name for name in policy.removed if not _against_variable(name, policy)]
    words = set(re.findall(r"\w+", f"{command}\n{output}")) if names else set()
    mentioned = [name for name in names if name in words]
    return (mentioned or [name for name in names if guess and _LIKELY.search(name)])[:MOST_NAMED]


def agents_worth_naming(policy: Policy, command: str, output: str | None) -> list[Grant]:
    """The presets that a failed command seems to lack. With no `output`, it goes by the command."""
    signs, text = (_COMMANDS, command[:_MOST_READ]) if output is None else (_SIGNS, output)
    grants = [_agent(preset, policy) for preset, sign in signs.items() if sign.search(text)]
    # A guess is made only for one who has that agent running.
    return [grant for grant in grants if grant and not (output is None and grant.first)]


def in_place_of(path: str, policy: Policy) -> Grant | None:
    """The preset that lends the keys at a real path, or the agent there, with no key in the pen."""
    folders, given = policy.folders, policy.given
    agent = sockets.named_in(given.get("SSH_AUTH_SOCK", ""))
    if path == agent or any(within(path, follow(f"{home}/.ssh")[0]) for home in folders.homes):
        return _agent(sockets.SSH, policy)
    if within(path, follow(gpg.home_of(folders, given))[0]) or "/S.gpg-agent" in path:
        if os.path.isdir(gpg.home_of(folders, given)) and (
            grant := _agent(sockets.SIGNING, policy)
        ):
            return replace(grant, first="" if gpg.socket_of(folders, given) else gpg.START)
    return None


def _agent(preset: str, policy: Policy) -> Grant | None:
    """None if the pen has it already."""
    if any(rule.purpose == preset for rule in policy.rules.values()):
        return None
    has_ssh = sockets.is_socket(policy.given.get("SSH_AUTH_SOCK", ""))
    if preset == sockets.SSH:
        return Grant(SOCKET, preset, first="" if has_ssh else ssh.START)
    # Which agent signs is in git's settings, which cannot be read here.
    running = has_ssh or gpg.socket_of(policy.folders, policy.given)
    return Grant(SOCKET, preset, first="" if running else gpg.START)


class Offers:
    """`why_not_offered`, for many grants under one policy."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self.places = policy, Places(policy)
        self._homes = [follow(home)[0] for home in policy.folders.homes]

    def why_not(self, flag: str, value: str) -> str:
        if flag == ENV:
            return _against_variable(value, self._policy)
        ceiling = self._policy.ceiling
        if flag == SOCKET and value.startswith("@"):
            if ceiling and not ceiling.allows(flag, value, self._policy):
                return ceiling.forbids
            return "" if value in sockets.PRESETS else "there is no such preset"
        if flag not in (READ, WRITE, SOCKET) or not value.startswith("/") or "\0" in value:
            return "it is not a path that can be granted"
        path = follow(value)[0]
        if ceiling and not ceiling.allows(flag, path, self._policy):
            return ceiling.forbids
        if reason := self._against_any_use(path):
            return reason
        if flag == SOCKET:
            return _against_socket(path, self._policy)
        if sockets.is_socket(path):
            return f"it is a socket, which takes {SOCKET}"
        reason = self._against_reading(path, flag)
        return self._against_writing(path) if flag == WRITE and not reason else reason

    def is_final(self, why_not: str) -> bool:
        """Whether the person could not type the flag either."""
        return (ceiling := self._policy.ceiling) is not None and why_not == ceiling.forbids

    def _against_any_use(self, path: str) -> str:
        places, rules = (path, *ancestors(path)), self._policy.rules
        above = [rules[place] for place in places if place in rules]
        if not self._own.isdisjoint(places):
            return "it is goosepen's own"
        if any(rule.kind == model.HIDE and rule.purpose == model.USERS for rule in above):
            return "you have hidden it"
        if not self._stores.isdisjoint(places):
            return "it is in a credential store"
        if self.places.is_wide(path):
            return "it holds the files of many programs or projects"
        if within(path, "/proc"):
            return "a pen has its own /proc"
        if within(path, "/dev") and not path.startswith(_DEVICES + _SERIAL_PORTS):
            return "it is a device that may reach your disks or terminals"
        return ""

    def _against_reading(self, path: str, flag: str) -> str:
        rule = rule_for(path, self._policy.rules)
        if rule and rule.kind in model.SHOWN:
            return ""
        if rule and rule.cause == model.FOUND and rule.purpose != model.UNSEARCHED:
            return "it holds a secret"
        # No search has been where the pen sees nothing.
        in_settings = any(path.startswith(f"{home}/.") for home in self._homes)
        if kinds.may_be_secret(path, in_settings=in_settings):
            return "it looks like a key or a login"
        # Only a folder of documents that is granted for reading is searched.
        if os.path.isdir(path) and (in_settings or flag == WRITE):
            listed = [entry.name for entry in entries(path)[:_MOST_LISTED]]
            for name in listed or _USUAL_LOGINS.split():
                if kinds.may_be_secret(f"{path}/{name}", in_settings=in_settings):
                    return "there seems to be a key or a login in it"
        return ""

    def _against_writing(self, path: str) -> str:
        policy = self._policy
        rule = rule_for(path, policy.rules)
        if rule and rule.kind == model.PROTECT:
            return f"it is protected ({rule.origin})"
        if watch := watched.covering(path, policy):
            return f"a program outside may run it ({watch.origin})"
        if "/.git/" in f"{path}/" or watched.is_listed(path):
            return "a program outside may run it"
        if dotfiles.is_listed(path, policy.folders) or any(
            within(path, place) or (within(place, path) and os.path.lexists(place))
            for place in self._run_outside
        ):
            return "programs outside run or obey what is there"
        # What a pen can write is not searched, so the secrets in it would be opened.
        found = (r.path for r in policy.rules.values() if r.cause == model.FOUND)
        if any(secret.startswith(f"{path}/") for secret in found) or os.path.isfile(f"{path}/.env"):
            return "there is a secret in it"
        return ""

    def _with_cause(self, cause: str) -> set[str]:
        return {rule.path for rule in self._policy.rules.values() if rule.cause == cause}

    @cached_property
    def _own(self) -> set[str]:
        usual = {rule.path for rule in stores.own_folders(self._policy.folders)}
        return usual | self._with_cause(model.OWN_FOLDER)

    @cached_property
    def _stores(self) -> set[str]:
        """One that was made since the pen started has no rule. A variable may name the home."""
        known = stores.credential_stores(self._policy.folders, self._policy.given, Namer())
        usual = {s.path for s in known if not any(within(home, s.path) for home in self._homes)}
        return usual | self._with_cause(model.STORE)

    @cached_property
    def _run_outside(self) -> set[str]:
        folders, given = self._policy.folders, self._policy.given
        places = [rule.path for rule in protected.of_the_user(folders)]
        places += [place for place in toolchains.SYSTEM_FOLDERS if place != "/opt"]
        places += [*_RUN_FROM_SYSTEM, *protected.own_install()]
        places += [*toolchains.of_user(folders, given), *toolchains.of_environment(given)]
        places += [*toolchains.caches(folders, given), *toolchains.caches_if_present(folders)]
        for programs in toolchains.search_path(given):
            places.append(programs)
            if programs.endswith("/bin"):
                places.append(f"{parent(programs)}/lib")
        in_config = f"{_RUN_FROM_CONFIG} {harmless.SHELL_IN_CONFIG} {harmless.SETTINGS_IN_CONFIG}"
        for folder, names in (
            (folders.home, _RUN_FROM_HOME),
            (folders.config, in_config),
            (folders.data, harmless.PROGRAMS_IN_DATA),
        ):
            places += [f"{folder}/{name}" for name in names.split()]
        return {follow(place)[0] for place in places}


def _against_variable(name: str, policy: Policy) -> str:
    if any(secret.name == name for secret in policy.secrets):
        return "the pen has a stand-in for it"
    for reason, starts in _VARIABLES.items():
        if name.startswith(starts):
            return reason
    return "" if name in policy.given else "it was not set when goosepen started"


def _against_socket(path: str, policy: Policy) -> str:
    if not sockets.is_socket(path):
        return "it is not a socket"
    for name in _VARIABLES_OF_SUCH_SOCKETS.split():
        if sockets.named_in(policy.given.get(name, "")) == path:
            return f"it is the socket of {name}, which can start programs outside"
    names = path.lower().split("/")[-3:]
    for what, patterns in _SOCKETS.items():
        if any(fnmatchcase(name, pattern) for name in names for pattern in patterns.split()):
            return f"that socket {what}"
    return ""
