"""Asking through the desktop. The text goes on the program's stdin, never its command line."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from goosepen.helpers.asking.questions import DESKTOP

# Never PATH, which may lead into a project.
SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin")
_TITLE = "--title=goosepen"
_LONGEST_ON_MACOS = 1500  # its dialog does not scroll, and what is not seen cannot be agreed to


@dataclass(frozen=True)
class Dialog:
    program: str
    environment: Mapping[str, str]

    def allows(self, lines: Sequence[str]) -> bool:
        """In each, a key that was meant for another window cannot allow the call."""
        text = "\n".join(lines)
        match os.path.basename(self.program):
            case "zenity":
                labels = ("--checkbox=Allow this call", "--ok-label=Allow", "--cancel-label=Deny")
                size = ("--width=720", "--height=480")
                return self._run(text, "--text-info", _TITLE, *labels, *size) is not None
            case "kdialog":  # its one way to show a file has no second button
                question = "Type allow to allow the call that was just shown"
                shown = self._run(text, _TITLE, "--textbox", "/dev/stdin", "720", "480") is not None
                return shown and self._run("", _TITLE, "--inputbox", question) == "allow"
            case _:
                quoted = text.replace("\\", "\\\\").replace('"', '\\"')
                script = (
                    f'button returned of (display dialog "{quoted}" with title "goosepen" '
                    'buttons {"Allow", "Deny"} default button "Deny")'
                )
                return len(text) <= _LONGEST_ON_MACOS and self._run(script, "-") == "Allow"

    def _run(self, text: str, *arguments: str) -> str | None:
        """What it printed, if it succeeded."""
        done = subprocess.run(
            [self.program, *arguments],
            input=text.encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self.environment,
            cwd="/",
        )
        return done.stdout.decode(errors="replace").strip() if done.returncode == 0 else None


def find(
    environment: Mapping[str, str], platform: str, folders: Iterable[str] = SYSTEM_FOLDERS
) -> Dialog | None:
    kept = {name: environment[name] for name in DESKTOP if name in environment}
    if not kept.get("DISPLAY", ":").startswith(":"):
        del kept["DISPLAY"]  # a display over TCP is one that a pen with a network can reach
    names: tuple[str, ...] = ()
    if platform == "darwin":
        names = ("osascript",)
    elif kept.get("DISPLAY") or kept.get("WAYLAND_DISPLAY"):
        names = ("zenity", "kdialog")
    paths = (f"{folder}/{name}" for folder in folders for name in names)
    return next((Dialog(path, kept) for path in paths if _is_the_systems(path)), None)


def _is_the_systems(path: str) -> bool:
    try:
        found = [os.stat(each) for each in (path, os.path.dirname(path))]
    except OSError:
        return False
    return all(info.st_uid == 0 and not info.st_mode & 0o002 for info in found)
