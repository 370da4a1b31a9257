"""Profiles, methods and amounts, read from the words that people write for them."""

import os

from goosepen.base.errors import Refused
from goosepen.policy.model import FLOWS, METHODS, OFF, Profile

PROFILES = {
    profile.name: profile
    for profile in (
        Profile("permissive-open", network=True, reads_anywhere=True),
        Profile("permissive-closed", network=False, reads_anywhere=True),
        Profile("restrictive-open", network=True, reads_anywhere=False),
        Profile("restrictive-closed", network=False, reads_anywhere=False),
    )
}
DEFAULT_PROFILE = PROFILES["permissive-open"]

ON = "on"  # in place of a method: a sandbox, by whichever method a lower source names
_SWITCHES = {"1": ON, "true": ON, "0": OFF, "false": OFF, "": OFF}
_BYTES = {"": 1, "b": 1} | {
    letter + ending: 1024**power
    for power, letter in enumerate("kmgt", start=1)
    for ending in ("", "b", "i", "ib")
}
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}

MIN_MEMORY = 1 << 20
MAX_MEMORY = 1 << 60
MAX_PIDS = 1 << 22  # the kernel's own ceiling
MIN_CPUS = 0.01  # the kernel's shortest quota is 1 ms in each 100
MAX_CPUS = 65536
MAX_IMAGE = 512  # characters
MAX_SECONDS = 3650 * 86400


def profile(text: str, origin: str) -> Profile:
    found = PROFILES.get(text.strip().lower())
    if found is None:
        raise Refused(f"{origin}: unknown profile {text!r}; use {_either(tuple(PROFILES))}")
    return found


def stricter(one: Profile, other: Profile) -> Profile:
    """The profile that gives only what both do."""
    both = (one.network and other.network, one.reads_anywhere and other.reads_anywhere)
    return next(each for each in PROFILES.values() if (each.network, each.reads_anywhere) == both)


def method(text: str, origin: str) -> str:
    word = text.strip().lower()
    if word not in METHODS and word not in _SWITCHES:
        raise Refused(f"{origin}: unknown method {text!r}; use {_either(METHODS)}")
    return _SWITCHES.get(word, word)


def flows(text: str, origin: str) -> str:
    if (word := text.strip().lower()) not in FLOWS:
        raise Refused(f"{origin}: unknown mode {text!r}; use {_either(FLOWS)}")
    return word


def image(text: str, origin: str) -> str:
    """A name or an id. Nothing that an engine could take for a flag, or an address to fetch."""
    name = text.strip()
    plain = name.isascii() and all(c.isalnum() or c in "._-/:@" for c in name)
    if not (plain and name[:1].isalnum() and ":/" not in name and len(name) <= MAX_IMAGE):
        raise Refused(f"{origin}: {text[:80]!r} is not the name of an image, such as python:3.13")
    return name


def memory(text: str, origin: str) -> int:
    size = _amount(text, _BYTES)
    if size is None or not MIN_MEMORY <= size <= MAX_MEMORY:
        raise Refused(f"{origin}: {text!r} is not a size of 1M or more, such as 512M or 2G")
    return int(size)


def pids(text: str, origin: str) -> int:
    count = _amount(text, {"": 1})
    if count is None or count != int(count) or not 1 <= count <= MAX_PIDS:
        raise Refused(f"{origin}: {text!r} is not a whole number from 1 to {MAX_PIDS}")
    return int(count)


def default_pids() -> int:
    """Enough for a build or a browser that starts dozens of threads for each CPU."""
    return max(4096, 128 * (os.cpu_count() or 1))


def cpus(text: str, origin: str) -> float:
    count = _amount(text, {"": 1})
    if count is None or not MIN_CPUS <= count <= MAX_CPUS:
        raise Refused(f"{origin}: {text!r} is not a number of CPUs from 0.01 up, such as 2 or 0.5")
    return count


def timeout(text: str, origin: str) -> float:
    seconds = _amount(text, _SECONDS)
    if seconds is None or not 0 < seconds <= MAX_SECONDS:
        raise Refused(f"{origin}: {text!r} is not a time above zero, such as 90, 30s, 5m or 2h")
    return seconds


LIMITS = {"memory": memory, "pids": pids, "cpus": cpus, "timeout": timeout}


def variable(text: str, origin: str) -> str:
    if not text or "=" in text or "\0" in text:
        # Whatever follows an equals sign is likely a secret, so it is not repeated.
        raise Refused(f"{origin}: give only the name of a variable, with no value")
    return text


def path(text: str, origin: str) -> str:
    if not text or "\0" in text:
        raise Refused(f"{origin}: {text!r} is not a path")
    return text


def host(text: str, origin: str) -> str:
    """A host, or `@NAME` for a preset."""
    from goosepen.policy import hosts

    if not (text := text.strip()).startswith("@"):
        hosts.parse(text, origin)
    return text


def secret(text: str, origin: str) -> str:
    from goosepen.policy import hosts

    hosts.parse_secret(text, origin)
    return text


def published(text: str, origin: str) -> str:
    from goosepen.policy import hosts

    hosts.parse_publish(text, origin)
    return text


def show_size(size: int) -> str:
    for letter in "TGMK":
        if size % _BYTES[letter.lower()] == 0:
            return f"{size // _BYTES[letter.lower()]}{letter}"
    return str(size)


def _amount(text: str, units: dict[str, int] | dict[str, float]) -> float | None:
    word = text.strip().lower()
    number = word.rstrip("abcdefghijklmnopqrstuvwxyz")
    unit = units.get(word[len(number) :])
    number = number.rstrip()
    digits = number.replace(".", "", 1)
    if unit is None or not (digits.isascii() and digits.isdigit() and len(digits) <= 24):
        return None
    return float(number) * unit


def _either(words: tuple[str, ...]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}"
