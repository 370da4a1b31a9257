"""All that the gate is told, once."""

from __future__ import annotations

from goosepen.base.record import Record
from goosepen.helpers.gate.upstream import Upstream
from goosepen.policy.hosts import HostRule, Target, granting
from goosepen.policy.model import OFF

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.policy.managed import Ceiling

_BETWEEN_WORDS = str.maketrans(dict.fromkeys(",;:=\"'", " "))


def words_of(text: str) -> list[str]:
    return text.translate(_BETWEEN_WORDS).split()


def digest(word: str) -> bytes:
    from hashlib import blake2b

    return blake2b(word.rstrip("=").encode(errors="replace"), digest_size=16).digest()


class Secret(Record):
    name: str
    stand_in: bytes
    value: bytes
    hosts: tuple[HostRule, ...]
    kept: bool = False  # it is a sign-in's token, and `value` serves only until there is one
    earlier: tuple[bytes, ...] = ()  # values that it has had
    reads_only: bool = False  # it is sent only with GET and HEAD

    def is_for(self, target: Target) -> bool:
        return granting(target, self.hosts) is not None

    def __repr__(self) -> str:
        return f"<Secret {self.name}>"


class Config(Record):
    rules: tuple[HostRule, ...]
    proxy_port: int  # on the pen's 127.0.0.1; 0 for any that is free on the host's
    channel: int = -1  # the descriptor that leads to the pen's first process
    keeper: int = -1  # the one that leads to the keeper of its sign-ins
    published: tuple[
        tuple[int, int], ...
    ] = ()  # the host's port, later its listener, and the pen's port
    secrets: tuple[Secret, ...] = ()
    upstream: Upstream = Upstream()
    trusted: tuple[str, ...] = ()  # the authorities that servers are verified against, as PEM
    authority_files: tuple[str, ...] = ()  # more of those, for the gate to read
    java_stores: tuple[str, ...] = ()  # and those that are in Java's form
    vouches_for: tuple[str, ...] = ()  # the hosts of rules for which it may end the pen's TLS
    own_logins: tuple[bytes, ...] = ()  # the `digest` of each word in the pen's variables
    any_host: bool = False  # the network is open, and the gate is there for the secrets alone
    asks: bool = False  # a target that no rule grants is put to the person
    flows: str = OFF  # the flow guard's mode, for a shell's gate
    ceiling: Ceiling | None = None  # it holds over all of these, and over what is granted later
