"""What a repository's own settings make git run. A clone brings none of them, but a folder that
was copied or unpacked does, and so does a bare repository that was committed inside another.
"""

import posixpath
from collections.abc import Iterator

from goosepen.base.errors import Refused
from goosepen.policy import gitconfig
from goosepen.policy.gitconfig import Setting
from goosepen.tools.audit.checks.reading import Text

# Not `credential.helper`, whose command often holds a password and so is never shown.
_HOLD_A_COMMAND = """
    fsmonitor sshcommand gitproxy askpass editor pager alternaterefscommand clean smudge process
    textconv external difffilter driver command cmd program defaultkeycommand uploadpack
    receivepack packobjectshook"""


def settings(text: Text) -> Iterator[Setting]:
    """Those that are not known to be harmless."""
    try:
        found = gitconfig.parse(text.data.decode(errors="replace"))
    except ValueError as error:
        raise Refused(f"git settings that cannot be read: {error}") from None
    return (each for each in found if not each.inert)


def command_of(setting: Setting) -> str:
    value = setting.value or ""
    if setting.section in ("alias", "submodule"):
        return value[1:] if value.startswith("!") else ""
    holds_one = setting.section == "pager" or setting.key in _HOLD_A_COMMAND.split()
    return value if holds_one and value not in ("true", "false") else ""


def included_by(setting: Setting, path: str) -> str:
    """A file that is named by its whole path is the machine's, and no part of the target."""
    value = setting.value or "/"
    if setting.section not in ("include", "includeif") or value.startswith(("/", "~")):
        return ""
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), value))


def hooks_folder(setting: Setting, path: str) -> str | None:
    """git takes it from the top of the work tree, or of a bare repository."""
    if setting.name != "core.hookspath" or not setting.value:
        return None
    top = posixpath.dirname(path).removesuffix(".git")
    return posixpath.normpath(posixpath.join(top, setting.value))
