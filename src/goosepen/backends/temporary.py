"""Variables for the programs that ignore TMPDIR, and would fail where they write instead."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_JAVA_OPTIONS, _JAVA_TEMP = "JAVA_TOOL_OPTIONS", "-Djava.io.tmpdir="


def lead_to(folder: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to add, for a pen whose temporary folder is `folder`. The user's own stand."""
    places = [place for place in environment.get("PATH", "").split(":") if place.startswith("/")]

    def is_installed(program: str) -> bool:
        return any(os.access(f"{place}/{program}", os.X_OK) for place in places)

    found = {}
    # Headless too, it makes a profile in ~/.config. The user's own is hidden.
    if any(map(is_installed, ("chromium", "chromium-browser", "google-chrome"))):
        found["CHROME_CONFIG_HOME"] = f"{folder}/chrome"
    if is_installed("screen"):
        found["SCREENDIR"] = f"{folder}/screen"
    if folder != "/tmp" and is_installed("tmux"):
        found["TMUX_TMPDIR"] = folder
    found = {name: value for name, value in found.items() if name not in environment}
    options = environment.get(_JAVA_OPTIONS, "")
    if folder != "/tmp" and _JAVA_TEMP not in options and '"' not in folder:
        if "JAVA_HOME" in environment or is_installed("java"):
            found[_JAVA_OPTIONS] = f'{options} {_JAVA_TEMP}"{folder}"'.lstrip()
    return found
