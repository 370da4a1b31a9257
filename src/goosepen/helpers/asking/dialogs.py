"""Asking through the desktop. The text goes on the program's stdin, never its command line."""

import os
import select
import subprocess
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from goosepen.base.messages import printable
from goosepen.helpers.asking.question import SECONDS
from goosepen.helpers.asking.screen import chosen

DESKTOP = (
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "XDG_CURRENT_DESKTOP"),
    *("DBUS_SESSION_BUS_ADDRESS", "HOME", "LANG", "LC_ALL"),
)
# Never PATH, which may lead into a project.
SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin")
_TITLE = "--title=goosepen"
_LONGEST_ON_MACOS = 1500  # its dialog does not scroll, and what is not seen cannot be agreed to


@dataclass(frozen=True)
class Dialog:
    program: str
    environment: Mapping[str, str]

    def ask(self, lines: Sequence[str], choices: Mapping[str, str], asker: int) -> str | None:
        """As `screen.ask`. In each, a key that was meant for another window cannot say yes."""
        text, (first, *others, _) = "\n".join(map(printable, lines)), choices
        keys = {words: key for key, words in choices.items()}

        def run(text: str, *arguments: str) -> tuple[int, str]:
            return self._run(text, arguments, asker)

        match os.path.basename(self.program):
            case "zenity":
                labels = ["--checkbox=I have read this", f"--ok-label={choices[first]}"]
                labels += ["--cancel-label=no", *(f"--extra-button={choices[k]}" for k in others)]
                status, said = run(
                    text, "--text-info", _TITLE, *labels, "--width=720", "--height=480"
                )
                return first if status == 0 else keys.get(said, "")
            case "kdialog":  # its one way to show a file has no second button
                menu = "; ".join(f"{key} for {words}" for key, words in choices.items())
                if run(text, _TITLE, "--textbox", "/dev/stdin", "720", "480")[0]:
                    return ""
                return chosen(run("", _TITLE, "--inputbox", f"Type {menu}")[1], choices)
            case _:
                quoted = text.replace("\\", "\\\\").replace('"', '\\"')
                items = ", ".join(f'"{words}"' for words in keys)
                script = (
                    f'choose from list {{{items}}} with title "goosepen" with prompt "{quoted}"'
                )
                return keys.get(run(script, "-")[1], "") if len(text) <= _LONGEST_ON_MACOS else ""

    def _run(self, text: str, arguments: Sequence[str], asker: int) -> tuple[int, str]:
        """Its status, and what it printed. It is closed if `asker` hangs up."""
        with subprocess.Popen(
            [self.program, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self.environment,
            cwd="/",
        ) as dialog:

            def close_when_unwanted() -> None:
                select.select([asker], [], [], SECONDS)
                dialog.kill()

            threading.Thread(target=close_when_unwanted, daemon=True).start()
            said = dialog.communicate(text.encode())[0]
        return dialog.returncode, said.decode(errors="replace").strip()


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
