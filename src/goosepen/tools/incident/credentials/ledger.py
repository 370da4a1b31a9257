"""Every credential that a capture comes across, and where it was seen."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from goosepen.helpers.journal.masking import Mask
from goosepen.plan.gate.java import PASSWORD_OPTION
from goosepen.policy.variables import looks_secret
from goosepen.tools.incident.credentials.scanner import SHORTEST, Chunk, Scanner

# How a credential was exposed, worst first.
MEMORY, ENVIRONMENT, DISK, GRANTED = EXPOSURES = ("memory", "environment", "disk", "granted")
MOST = 400  # named credentials, and as many again that have only a shape
START_UP_FILES = (".profile", ".bash_profile", ".bashrc", ".zshenv", ".zprofile", ".zshrc")
_MOST_PLACES = 6
_STAND_IN = "goosepen_stand_in_"
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no", "on", "off")
_NO_SECRETS = ("DBUS_SESSION_BUS_ADDRESS", "GPG_AGENT_INFO", "EXTENSIONS")
_ASSIGNMENT = re.compile(
    r"""(?m)^[\ufeff \t]*(?:export[ \t]+)?(\w{1,128})[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|(\S*))"""
)
_LONGEST_SHOWN = 2048


@dataclass(repr=False)
class Credential:
    value: bytes | None
    names: dict[str, None] = field(default_factory=dict)
    places: dict[str, dict[str, None]] = field(default_factory=dict)  # by exposure
    pens: set[str] = field(default_factory=set)  # that have it in an environment

    def seen(self, exposure: str, place: str) -> None:
        places = self.places.setdefault(exposure, {})
        places[place if len(places) < _MOST_PLACES or place in places else "and more"] = None


class Ledger:
    def __init__(self) -> None:
        self.credentials: dict[bytes | str, Credential] = {}  # by value, else by name
        self.secret_names: set[str] = set()  # secret whatever they look like
        self.overflowed = False
        self.skimmed = False  # a stretch had too many look-alikes to try them all
        self._named = 0
        self._scanner: Scanner | None = None

    def know(self, name: str, value: str, *, trusted: bool = False) -> Credential:
        """A value to look for. No flood of the suspect's crowds out one from a `trusted` place."""
        data = os.fsencode(value.strip())
        credential = self.credentials.get(data) or Credential(data)
        if not credential.names:
            if self._named >= MOST * (1 + trusted):
                self.overflowed = True
                return credential
            self.credentials[data], self._scanner = credential, None
            self._named += 1
        if len(credential.names) < _MOST_PLACES:
            credential.names[name] = None
        return credential

    def secrets_in(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in variables.items() if self._is_secret(name, value)}

    def in_environment(self, variables: Mapping[str, str], pen: str, place: str) -> None:
        for name, value in self.secrets_in(variables).items():
            credential = self.know(name, value)
            credential.seen(ENVIRONMENT, place)
            credential.pens.add(pen)

    def by_name(self, name: str, exposure: str, place: str) -> None:
        """For one whose value is not at hand. It joins any of that name that was seen."""
        same = [each for each in self.credentials.values() if name in each.names and each.places]
        for credential in same or [
            self.credentials.setdefault(name, Credential(None, {name: None}))
        ]:
            credential.seen(exposure, place)

    def in_memory(self, chunks: Iterable[Chunk], pen: str, place: str) -> Iterator[Chunk]:
        def found(value: bytes) -> None:
            credential = self._of(value)
            if pen not in credential.pens:  # an environment is in memory too
                credential.seen(MEMORY, place)

        return self._scan().watch(chunks, found)

    def on_disk(self, chunks: Iterable[bytes], path: str) -> Iterator[bytes]:
        watched = self._scan().watch(chunks, lambda value: self._of(value).seen(DISK, path))
        for number, chunk in enumerate(watched):
            if number == 0 and is_env_file(path):
                for name, value in self.secrets_in(assignments(chunk)).items():
                    self.know(name, value).seen(DISK, path)
            yield chunk

    def masker(self) -> Callable[[str], str]:
        """What takes the known values out of a name or a path."""
        values = [os.fsdecode(each.value or b"") for each in self.credentials.values()]
        values = sorted((value for value in values if len(value) >= SHORTEST), key=len)[::-1]

        def mask(text: str) -> str:
            for value in values:
                text = text.replace(value, "[secret]")
            return text[:_LONGEST_SHOWN]

        return mask

    def text_masker(self) -> Callable[[str], str]:
        """The same for a line of any length, which may be one line of a value."""
        mask = self._mask()
        return lambda text: _unnamed(mask.values(text))

    def command_masker(self) -> Callable[[Sequence[str]], list[str]]:
        mask = self._mask()
        return lambda words: [_unnamed(word) for word in mask.words(words, _LONGEST_SHOWN)]

    def _mask(self) -> Mask:
        known = {
            f"{number}": os.fsdecode(each.value)
            for number, each in enumerate(self.credentials.values())
            if each.value
        }
        return Mask(known, known.keys())

    def _scan(self) -> Scanner:
        if self._scanner is None:
            named = (each.value for each in self.credentials.values() if each.names)
            self._scanner = Scanner([value for value in named if value], self._skim)
        return self._scanner

    def _skim(self) -> None:
        self.skimmed = True

    def _of(self, value: bytes) -> Credential:
        """In memory a token may be cut short, or run on into what lies next to it."""
        if credential := self.credentials.get(value):
            return credential
        if len(self.credentials) - self._named >= MOST:
            self.overflowed = True
            return Credential(value)
        for each in self.credentials.values():
            if each.value and len(each.value) >= 2 * SHORTEST:
                if value in each.value or value.startswith(each.value):
                    return each
        return self.credentials.setdefault(value, Credential(value))

    def _is_secret(self, name: str, value: str) -> bool:
        if _STAND_IN in value or value.strip().lower() in _SWITCHES or name in _NO_SECRETS:
            return False
        if name in self.secret_names:
            return True
        is_place = value.startswith("/") and os.path.lexists(os.path.dirname(value))
        value = value.replace(PASSWORD_OPTION, "")
        return looks_secret(name, value) and not (is_place and value.count("/") > 1)


def _unnamed(text: str) -> str:
    return re.sub(r"\[secret \d+\]", "[secret]", text)


def is_env_file(path: str) -> bool:
    name = os.path.basename(path).lower()
    is_model = name.endswith((".example", ".sample", ".template"))
    is_settings = name.startswith(".env") or name.endswith(".env") or name in START_UP_FILES
    return is_settings and not is_model


def assignments(data: bytes) -> dict[str, str]:
    found = _ASSIGNMENT.findall(os.fsdecode(data))
    pairs = ((name, "".join(values)) for name, *values in found)
    return {name: value for name, value in pairs if not value.startswith(("$", "`"))}
