"""Immutable records that type checkers read as frozen dataclasses.

Importing `dataclasses` or `typing` takes as long as starting Python does.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ClassVar, Self, dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


KINDS: dict[str, type[Record]] = {}  # every kind that has been imported, for `wire`


@dataclass_transform(frozen_default=True)
class _Fields:
    """Tells type checkers that the annotations of each subclass are its constructor."""


class Record(_Fields):
    """A value whose fields are its class annotations; class attributes are their defaults."""

    _kind: ClassVar[str] = ""
    _names: ClassVar[tuple[str, ...]] = ()
    _blank: ClassVar[dict[str, object]] = {}  # every field, with its default
    _needed: ClassVar[int] = 0  # how many of the first fields have none

    def __init_subclass__(cls) -> None:
        cls._kind = f"{cls.__module__}:{cls.__name__}"
        KINDS[cls._kind] = cls
        cls._names = (*cls._names, *cls.__annotations__)
        cls._blank = {name: getattr(cls, name, None) for name in cls._names}
        cls._needed = sum(not hasattr(cls, name) for name in cls._names)

    if not TYPE_CHECKING:

        def __init__(self, *values, **named):
            names, fields = self._names, self.__dict__
            fields.update(self._blank)
            fields.update(zip(names, values))  # noqa: B905 - the rest are named, or defaults
            if named or not self._needed <= len(values) <= len(names):
                rest, needed = names[len(values) :], names[len(values) : self._needed]
                if len(values) > len(names) or not set(needed) <= named.keys() <= set(rest):
                    raise TypeError(f"{type(self).__name__} takes {', '.join(names)}")
                fields.update(named)

        def __setattr__(self, name, value):
            raise AttributeError(f"{type(self).__name__} is immutable")

    @classmethod
    def from_fields(cls, fields: dict[str, object]) -> Self:
        record = object.__new__(cls)
        record.__dict__.update(cls._blank, **fields)
        if len(record.__dict__) != len(cls._names):
            raise TypeError(f"{cls.__name__} takes {', '.join(cls._names)}")
        return record

    def to_fields(self) -> dict[str, object]:
        """The fields that do not have their defaults."""
        blank = self._blank
        return {name: value for name, value in self.__dict__.items() if value is not blank[name]}

    def replace(self, **changes: object) -> Self:
        return self.from_fields(self.__dict__ | changes)

    def _values(self) -> tuple[object, ...]:
        return tuple(self.__dict__[name] for name in self._names)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash(self._values())

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={self.__dict__[name]!r}" for name in self._names)
        return f"{type(self).__name__}({fields})"
