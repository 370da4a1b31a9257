"""What may be put to the person, as a question or as advice.

A pen chooses what it is refused, and so what goosepen would suggest. Most people paste a suggestion
or say yes, so none may hand over a key or lead out of the sandbox. The person can still type any
flag. This runs in the journal's process, which can stat every path but read none, so it goes by
the policy's rules and by names.
"""

import os
import re
import stat
from fnmatch import fnmatchcase

from goosepen.base.paths import ancestors, follow, parent, within
from goosepen.helpers.denials.places import ENV, READ, SOCKET, WRITE, Places
from goosepen.policy import model, protected, sockets, stores, toolchains, watched
from goosepen.policy.home import dotfiles, harmless, kinds
from goosepen.policy.model import Policy, rule_for
from goosepen.policy.rules import Namer

MOST_NAMED = 5  # variables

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
# Beside what `protected`, `toolchains` and `harmless` list.
_RUN_FROM_HOME = """
    bin .xinitrc .xsession .xsessionrc .pam_environment .forward .ipython .jupyter .cargo .m2
    .gradle .local/share/applications .local/share/systemd .local/share/dbus-1"""
_RUN_FROM_CONFIG = "autostart systemd environment.d i3 sway hypr nushell zed kitty wezterm"
_RUN_FROM_SYSTEM = ("/boot", "/var/spool", "/run/systemd", "/Library", "/Applications")
# Programs look for these without saying so.
_LIKELY = re.compile(r"(^|_)(DATABASE|DB|POSTGRES(QL)?|MYSQL|MONGO(DB)?|REDIS|AMQP)_(UR[LI]|DSN)$")


def why_not_offered(flag: str, value: str, policy: Policy) -> str:
    """Empty if the grant may be offered. Else the reason, as a clause such as "it is ..."."""
    if flag == ENV:
        return _against_variable(value, policy)
    if flag == SOCKET and value.startswith("@"):
        return "" if value in sockets.PRESETS else "there is no such preset"
    if flag not in (READ, WRITE, SOCKET) or not value.startswith("/") or "\0" in value:
        return "it is not a path that can be granted"
    path = follow(value)[0]
    if reason := _against_any_use(path, policy):
        return reason
    if flag == SOCKET:
        return _against_socket(path, policy)
    if sockets.is_socket(path):
        return f"it is a socket, which takes {SOCKET}"
    reason = _against_reading(path, policy)
    return _against_writing(path, policy) if flag == WRITE and not reason else reason


def removed_worth_naming(policy: Policy, command: str, output: str) -> list[str]:
    """The removed variables that a failed command mentions, or else a few that it may have used."""
    names = [name for name in policy.removed if not _against_variable(name, policy)]
    words = set(re.findall(r"\w+", f"{command}\n{output}")) if names else set()
    mentioned = [name for name in names if name in words]
    return (mentioned or [name for name in names if _LIKELY.search(name)])[:MOST_NAMED]


def _against_variable(name: str, policy: Policy) -> str:
    if any(secret.name == name for secret in policy.secrets):
        return "the pen has a stand-in for it"
    for reason, starts in _VARIABLES.items():
        if name.startswith(starts):
            return reason
    return "" if name in policy.given else "it was not set when goosepen started"


def _against_any_use(path: str, policy: Policy) -> str:
    above = [policy.rules[place] for place in (path, *ancestors(path)) if place in policy.rules]
    own = [*stores.own_folders(policy.folders), *(r for r in above if r.cause == model.OWN_FOLDER)]
    if any(within(path, rule.path) for rule in own):
        return "it is goosepen's own"
    if any(rule.kind == model.HIDE and rule.purpose == model.USERS for rule in above):
        return "you have hidden it"
    if any(rule.cause == model.STORE for rule in above) or _is_in_store(path, policy):
        return "it is in a credential store"
    if Places(policy).is_wide(path):
        return "it holds the files of many programs or projects"
    if within(path, "/proc"):
        return "a pen has its own /proc"
    if within(path, "/dev") and not path.startswith(_DEVICES + _SERIAL_PORTS):
        return "it is a device that may reach your disks or terminals"
    return ""


def _is_in_store(path: str, policy: Policy) -> bool:
    """One that was made since the pen started has no rule."""
    homes = [follow(home)[0] for home in policy.folders.homes]
    return any(
        within(path, store.path) and not any(within(home, store.path) for home in homes)
        for store in stores.credential_stores(policy.folders, policy.given, Namer())
    )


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


def _against_reading(path: str, policy: Policy) -> str:
    rule = rule_for(path, policy.rules)
    if rule and rule.kind in model.SHOWN:
        return ""
    if rule and rule.cause == model.FOUND and rule.purpose != model.UNSEARCHED:
        return "it holds a secret"
    # No search has been where the pen sees nothing.
    in_settings = any(path.startswith(f"{follow(home)[0]}/.") for home in policy.folders.homes)
    if os.path.exists(path) and kinds.may_be_secret(path, in_settings=in_settings):
        return "it looks like a key or a login"
    return ""


def _against_writing(path: str, policy: Policy) -> str:
    rule = rule_for(path, policy.rules)
    if rule and rule.kind == model.PROTECT:
        return f"it is protected ({rule.origin})"
    if watch := watched.covering(path, policy):
        return f"a program outside may run it ({watch.origin})"
    if "/.git/" in f"{path}/" or watched.is_listed(path):
        return "a program outside may run it"
    for place in _run_outside(policy):
        if within(path, place) or (within(place, path) and os.path.lexists(place)):
            return "programs outside run or obey what is there"
    if dotfiles.is_listed(path, policy.folders):
        return "programs outside run or obey what is there"
    # What a pen can write is not searched, so the secrets in it would be opened.
    found = [r.path for r in policy.rules.values() if r.cause == model.FOUND]
    if any(within(secret, path) and secret != path for secret in found) or _has_env_file(path):
        return "there is a secret in it"
    return ""


def _has_env_file(folder: str) -> bool:
    try:
        return stat.S_ISREG(os.stat(f"{folder}/.env").st_mode)
    except OSError:
        return False


def _run_outside(policy: Policy) -> set[str]:
    folders, given = policy.folders, policy.given
    places = [rule.path for rule in protected.of_the_user(folders)]
    places += [place for place in toolchains.SYSTEM_FOLDERS if place != "/opt"]
    places += [*_RUN_FROM_SYSTEM, *protected.own_install()]
    places += [*toolchains.of_user(folders, given), *toolchains.of_environment(given)]
    places += toolchains.caches(folders, given)
    for programs in toolchains.search_path(given):
        places += [programs, f"{parent(programs)}/lib"] if programs.endswith("/bin") else [programs]
    in_config = f"{_RUN_FROM_CONFIG} {harmless.SHELL_IN_CONFIG} {harmless.SETTINGS_IN_CONFIG}"
    for folder, names in (
        (folders.home, _RUN_FROM_HOME),
        (folders.config, in_config),
        (folders.data, harmless.PROGRAMS_IN_DATA),
        (folders.cache, harmless.IN_CACHE),
    ):
        places += [f"{folder}/{name}" for name in names.split()]
    return {follow(place)[0] for place in places}
