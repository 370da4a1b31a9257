"""The methods that this machine has, and the one that makes a pen."""

from __future__ import annotations

import os
import sys

from goosepen.base.errors import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import Method, Pen

OFF = "To run Goose with no sandbox, leave out --sandbox and unset GOOSE_SANDBOX"
_OFF_ON_WINDOWS = "To run Goose with no sandbox, start `goose` itself"
_PLATFORMS = {"linux": "Linux", "darwin": "macOS", "win32": "Windows"}
# Each method's package, and the platforms that have it. The first for a platform is its usual one.
_METHODS = {
    "linux": ("linux", ("linux",)),
    "landlock": ("landlock", ("linux",)),
    "seatbelt": ("seatbelt", ("darwin",)),
    "podman": ("container", ("linux",)),
    "docker": ("container", ("linux",)),
}


def available() -> list[str]:
    """The methods of this platform."""
    return [name for name, (_, platforms) in _METHODS.items() if sys.platform in platforms]


def choose(name: str) -> Method:
    """The method that will make the pen. There is no falling back to none."""
    here = available()
    if not here or name not in ("auto", *here):
        off = _OFF_ON_WINDOWS if sys.platform == "win32" else OFF
        raise Refused(f"{_why_not(name)}. {instead_of(name)}. {off}")
    if name == "auto":
        name = here[0] if _could_work(here[0]) else "landlock"
    module = __import__(f"{__package__}.{_METHODS[name][0]}.method", fromlist=["method"])
    method: Method = module.method(name)
    return method


def pen_class(name: str) -> type[Pen]:
    found: type[Pen] = __import__(f"{__package__}.{_METHODS[name][0]}.pen", fromlist=["Pen"]).Pen
    return found


def instead_of(name: str) -> str:
    if others := [other for other in available() if other != name and _could_work(other)]:
        return f"Here, --sandbox can be {', '.join(others)}"
    if sys.platform == "win32":
        return "Run goosepen and the agent inside WSL 2"
    return "No other method works here" if available() else "goosepen runs on Linux and macOS"


def _could_work(name: str) -> bool:
    if name == "linux":
        from goosepen.backends.linux.namespaces import are_usable

        return are_usable()
    if name == "landlock":
        from goosepen.backends.linux.landlock import abi

        return abi() > 0
    from goosepen.policy.toolchains import find_program

    return name == "seatbelt" or find_program(name, os.environ, "/") is not None


def _why_not(name: str) -> str:
    this = _PLATFORMS.get(sys.platform, sys.platform)
    if name not in _METHODS:
        return (
            f"no method makes a pen on {this}" if name == "auto" else f"there is no {name} method"
        )
    has_it = " and ".join(_PLATFORMS[platform] for platform in _METHODS[name][1])
    return f"the {name} method is for {has_it}, and this is {this}"
