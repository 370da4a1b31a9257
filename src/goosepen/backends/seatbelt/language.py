"""Writing a Seatbelt profile. Its text holds only constants of goosepen's, and numbers.

Of the rules that match an operation, the last decides. A rule matches if any of its filters does.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

# `(deny default)` is reported not to cover these.
_OPEN_BY_DEFAULT = (
    "process-info* mach-priv* mach-task-name mach-task-read mach-task-inspect system-debug",
    "file-write* file-map-executable file-test-existence file-link file-clone file-ioctl",
    "nvram* iokit-get-properties",
)
_CHANGE_THROUGH_A_READER = (80, 110)  # F_MAKECOMPRESSED, F_TRANSFEREXTENTS
_FILTERS_IN_A_RULE = 32  # the compiler takes 64 KiB of paths in one rule, and a path is up to 1 KiB


class Profile:
    """Denies everything, until rules are added. `named` are parameters that it always has."""

    def __init__(self, named: Mapping[str, str]) -> None:
        self.parameters = dict(named)
        self._names = {value: name for name, value in reversed(self.parameters.items())}
        self._lines = ["(version 1)", "(deny default)"]
        for operations in _OPEN_BY_DEFAULT:
            self.deny(operations)
        self.deny("mach-lookup", ['(xpc-service-name-prefix "")'])  # those of a program's bundle
        self.deny("system-fcntl", numbers("fcntl-command", _CHANGE_THROUGH_A_READER))

    @property
    def text(self) -> str:
        return "\n".join(self._lines) + "\n"

    def allow(self, operations: str, filters: Iterable[str] | None = None) -> None:
        """Here and in `deny`, None is everywhere, and no filter at all is nowhere."""
        self._add("allow", operations, filters)

    def deny(self, operations: str, filters: Iterable[str] | None = None) -> None:
        self._add("deny", operations, filters)

    def at(self, paths: Iterable[str]) -> list[str]:
        """Filters for exactly these paths."""
        return [f"(literal {self.parameter(path)})" for path in paths]

    def below(self, paths: Iterable[str]) -> list[str]:
        """Filters for these paths and all that is in them."""
        return [f"(subpath {self.parameter(path)})" for path in paths]

    def parameter(self, value: str) -> str:
        if value not in self._names:
            self._names[value] = name = f"p{len(self.parameters)}"
            self.parameters[name] = value
        return f'(param "{self._names[value]}")'

    def _add(self, verb: str, operations: str, filters: Iterable[str] | None) -> None:
        if filters is None:
            self._lines.append(f"({verb} {operations})")
            return
        each = list(dict.fromkeys(filters))
        for at in range(0, len(each), _FILTERS_IN_A_RULE):
            self._lines.append(f"({verb} {operations}")
            self._lines += [f"  {one}" for one in each[at : at + _FILTERS_IN_A_RULE]]
            self._lines[-1] += ")"


def words(kind: str, constants: str) -> list[str]:
    return [f'({kind} "{word}")' for word in constants.split()]


def numbers(kind: str, values: Iterable[int]) -> list[str]:
    """Older compilers know few of their names."""
    return [f"({kind} {value:d})" for value in values]


def unix(end: str, paths: Iterable[str]) -> list[str]:
    """From filters for paths, those for the `local` or `remote` unix sockets there."""
    return [f"({end} unix-socket {path})" for path in paths]
