"""`--allow-socket @ssh` and `@signing`: the use of the user's keys, with no key in the pen.

An agent holds the keys and signs what it is asked to. Its socket is not enough, because a client
also wants public keys, known hosts and settings, and those lie beside the private keys. So each
preset is the socket and just those files. Every rule has its preset as its purpose.
"""

from collections.abc import Mapping

from goosepen.base.errors import Refused
from goosepen.policy import protected, repositories
from goosepen.policy.folders import Folders
from goosepen.policy.key_agents import gpg, ssh
from goosepen.policy.model import Rule
from goosepen.policy.sockets import PRESETS, SSH, Absent


def rules(
    preset: str, origin: str, folders: Folders, environment: Mapping[str, str], project: str
) -> list[Rule]:
    """Raises `Absent` if the agent is not running."""
    if preset not in PRESETS:
        raise Refused(
            f"{origin}: the presets for sockets are {' and '.join(PRESETS)}; "
            "for a file whose name begins with @, write ./ before it"
        )
    origin = f"{origin} {preset}"
    if preset == SSH:
        found = ssh.for_logins(origin, folders, environment)
    else:
        found = _for_signing(origin, folders, environment, project)
    return [rule.replace(purpose=preset) for rule in found]


def _for_signing(
    origin: str, folders: Folders, environment: Mapping[str, str], project: str
) -> list[Rule]:
    """Only the agent that git would ask. With conditional settings, that may be either."""
    named = environment.get("GIT_CONFIG_GLOBAL")
    files = [named] if named else protected.user_git_files(folders)
    files.append(f"{repositories.checkout_at(project).common}/config")
    settings = protected.git_settings(files, folders.home)[1]

    def values(name: str) -> list[str]:
        return [each.value for each in settings if each.name == name and each.value]

    def paths(name: str) -> list[str]:
        return [protected.git_path(value, project, folders.home) for value in values(name)]

    formats, found, absent = values("gpg.format"), [], []
    if "ssh" in formats:
        public = paths("user.signingkey") + paths("gpg.ssh.allowedsignersfile")
        try:
            found += ssh.for_signing(origin, environment, public)
        except Absent as error:
            absent.append(error)
    if "ssh" not in formats or "openpgp" in formats:
        try:
            found += gpg.for_signing(origin, folders, environment)
        except Absent as error:
            absent.append(error)
    if not found:
        raise absent[0]
    return found
